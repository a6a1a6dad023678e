"""The table and two plots of De Beurs and others (2014), on generated respondents: the patients' are not public.

python simulations/bss_2014.py [out/bss-2014]
"""

import sys
from pathlib import Path

import pandas as pd

import catengine as ce

N = 200_000
# The least and most items, and the paper's mean length, its SD, and its count above the cut-off of 505 patients.
PUBLISHED = {(19, 19): (19, 0, 345), (3, 19): (9.7, 7.7, 343), (3, 6): (4.2, 1.4, 336)}


def main(out="out/bss-2014"):
    bank, rule, rows = ce.load_bank("bss-nl"), ce.load_protocol("bss-2014"), []
    for (least, most), (mean, sd, above) in PUBLISHED.items():
        items = f"{least}–{most}" if least < most else str(most)
        rows.append([items, "paper, MLE, 505 patients", mean, sd, above / 505, None, None])
        for estimator in ("eap", "mle"):
            s = ce.simulate(bank, rule.override(estimator=estimator, min_items=least, max_items=most), n=N).summary
            figures = [s["mean_items"], s["sd_items"], s["above"] / N, s["missed_share"], s["false_alarm_share"]]
            rows.append([items, f"generated, {estimator.upper()}", *figures])
    table = pd.DataFrame(rows, columns=["items", "source", "mean", "sd", "above", "missed", "false_alarms"])
    print(table.to_string(index=False, na_rep="", float_format="{:.3f}".format))

    Path(out).mkdir(parents=True, exist_ok=True)
    table.to_csv(Path(out, "table.csv"), index=False)
    figures = ce.simulate(bank, rule, n=N).figures()
    figures["length"].suptitle(f"3 to 6 items, {N:,} generated respondents")
    for name in ("length", "tree"):
        figures[name].savefig(Path(out, f"{name}.png"), dpi=160)


if __name__ == "__main__":
    main(*sys.argv[1:])
