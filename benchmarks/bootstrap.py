"""1,000 bootstrap samples of AUROC and PR-AUC on generated rows, beside a loop over scikit-learn."""

import tempfile
from functools import partial

import numpy as np
import pandas as pd
from measure import command_row, row, seconds
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

import catengine as ce

ROWS, PATIENTS, ROUNDS = 1_623_232, 835_616, 1000


def main():
    rng = np.random.default_rng(1)
    risk = expit(rng.normal(-7.06, 1.2, ROWS))
    case = (rng.random(ROWS) < risk).astype(int)
    frame = pd.DataFrame({"case": case, "risk": risk, "patient": rng.permutation(ROWS) % PATIENTS})
    print(f"{case.mean():.2%} positive")
    with tempfile.TemporaryDirectory() as out:
        frame.to_csv(f"{out}/rows.csv", index=False)
        common = ("validate", f"{out}/rows.csv", "--outcome", "case", "--bootstrap", ROUNDS, "--out", out)
        command_row("`validate --score`, from CSV, with the report", *common, "--score", "risk")
        command_row("`validate --risk --cluster`, likewise", *common, "--risk", "risk", "--cluster", "patient")

    def one_round():
        rows = rng.integers(ROWS, size=ROWS)
        return roc_auc_score(case[rows], risk[rows]), average_precision_score(case[rows], risk[rows])

    peer = ROUNDS * seconds(one_round)
    for name, options in (
        ("a score", {"scores": "risk"}),
        ("a score, by patient", {"scores": "risk", "cluster": "patient"}),
        ("a risk, with calibration", {"risk": "risk"}),
    ):
        ours = seconds(partial(ce.validate, frame, "case", rounds=ROUNDS, **options), 1)
        row(name, f"{ours:.1f} s", f"{peer:.0f} s", peer / ours)


if __name__ == "__main__":
    main()
