"""What a design costs, how near the heuristic search comes to the exact one, and whether promises hold."""

import tempfile

import pandas as pd
from measure import DATA, command, command_row

import catengine as ce

NHANES, PASIS, ANXIETY = (DATA / f"data/{name}.csv" for name in ("nhanes-phq9", "pasis", "promis-anxiety"))
ANXIETY_BANK = DATA / "reference/promis-anxiety/grm.csv"
FIGURES = ["mean_items", "sensitivity", "specificity"]


def costs(out):
    command("calibrate", PASIS, "--items", "pasis*", "--out", out, "--no-report")
    designs = {
        "bss-nl, θ > −1": ("bss-nl", "--cut", -1, "--sensitivity", 0.991, "--specificity", 0.999),
        "bss-nl, sum ≥ 3": ("bss-nl", "--cut-sum", 3, "--sensitivity", 0.99, "--specificity", 0.98),
        "phq9 on NHANES": ("phq9", NHANES, "--cut-sum", 10),
        "PASIS, sum ≥ 8": (f"{out}/bank.csv", PASIS, "--cut-sum", 8),
        "PROMIS anxiety, θ > 1": (ANXIETY_BANK, ANXIETY, "--cut", 1),
    }
    for warm_up in (("phq9", "--cut-sum", 10), ("bss-nl", "--cut", -1)):
        command("design", *warm_up, "--out", out)
    for name, arguments in designs.items():
        command_row(f"`design`, {name}", "design", *arguments, "--out", out)


def searches():
    banks = {
        "phq9": (ce.load_bank("phq9"), 10),
        "bss-nl, first 10": (ce.Bank(items=ce.load_bank("bss-nl").items[:10]), 3),
    }
    for name, (bank, cut_sum) in banks.items():
        for search in ("exact", "heuristic"):
            s = ce.design(bank, cut_sum=cut_sum, always="none", search=search).summary
            print(name, search, *(f"{s[key]:.3f}" for key in FIGURES), sep=" | ", flush=True)


def halves(splits=8):
    """The bank and the tree come from one half, and the figures from the other."""
    for path, items, target in ((PASIS, "pasis*", {"cut_sum": 8}), (ANXIETY, "R*", {"cut": 1})):
        rows = []
        for seed in range(splits):
            people = pd.read_csv(path).sample(frac=1, random_state=seed)
            bank = ce.fit(people[::2], items=items, last_code=4 if path == PASIS else 5).bank
            design = ce.design(bank, people[::2], **target)
            new = ce.simulate(bank, design.protocol, people[1::2]).summary
            rows.append(
                {f"promised {key}": design.summary[key] for key in FIGURES} | {key: new[key] for key in FIGURES}
            )
        print(path.name, pd.DataFrame(rows).agg(["mean", "min"]).round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        costs(folder)
    searches()
    halves()
