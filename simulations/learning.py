"""The figures of docs/benchmarks.md: how well a bank learns from adaptive answers. All but NHANES's are generated.

python simulations/learning.py [drift] [real] [dif] [pretest] [calibration_error] [recognition]
"""

import logging
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import catengine as ce
from catengine.calibration.checks.curve_fit import curve_fit
from catengine.calibration.results.calibration_error import calibration_error as added_error
from catengine.inputs.checks.adaptive import answers_chose_items

SHARED = Path(os.environ.get("CATENGINE_SHARED", Path(__file__).parents[2] / "shared"))
DEPRESSION = ce.load_bank(SHARED / "data/promis-depression-bank.csv", first_code=1)
PHQ9, PRECISION = ce.load_bank("phq9"), ce.load_protocol("precision")
PATIENTS = ce.Normal(mean=0.8)
RUNS = 20


def as_asked(bank, protocol, responses):
    """Keep only the answers that the test asks for."""
    asked = ce.simulate(bank, protocol, responses).respondents["items"].str.get_dummies(" ")
    return responses[bank.ids].astype(float).where(asked.reindex(columns=bank.ids, fill_value=0).to_numpy(bool))


def shifted(bank, name, shift):
    moved = {item.id: dict(item) | {"b": np.add(item.b, shift * (item.id == name))} for item in bank.items}
    return ce.Bank(items=list(moved.values()))


def live_answers(truth, n, seed, population=PATIENTS):
    """Answers to the depression bank's test, from people who follow the bank `truth`."""
    return as_asked(DEPRESSION, PRECISION, ce.generate(truth, n, population=population, seed=seed))


def drift():
    opening = ce.Session(DEPRESSION, PRECISION).next_item().id
    for name, shift in ((opening, 0.3), (opening, 0), ("EDDEP22", 0.3)):
        truth = shifted(DEPRESSION, name, shift)
        fits = [ce.fit(live_answers(truth, 2000, seed), anchors=DEPRESSION) for seed in range(RUNS)]
        n_right = sum(fit.drifted == ([name] if shift else []) for fit in fits)
        errors = np.array([fit.population[0] - PATIENTS.mean for fit in fits])
        bent = pd.concat(map(curve_fit, fits)).curve_p.dropna()
        print(
            f"{name} shifted by {shift}: exactly right in {n_right} of {RUNS}; the mean is off by {errors.mean():+.3f} "
            f"on average, and within .05 in {(np.abs(errors) <= 0.05).sum()}; curves with p < .01: "
            f"{(bent < 0.01).sum()} of {len(bent)}"
        )


def real():
    nhanes = pd.read_csv(SHARED / "data/nhanes-phq9.csv")
    for protocol in ("phq9-bands", "phq9-card", "phq9-short"):
        asked = as_asked(PHQ9, ce.load_protocol(protocol), nhanes)
        samples = [asked[:5000], *(asked.sample(5000, random_state=seed) for seed in range(1, RUNS))]
        n_quiet = sum(not ce.fit(sample, anchors=PHQ9).drifted for sample in samples)
        results = [ce.calibrate(sample) for sample in samples]
        n_sound = sum(result.usable and not result.to_drop for result in results)
        print(f"NHANES, {protocol}: no drift in {n_quiet} of {RUNS}; fit for use with no item to drop in {n_sound}")


def dif():
    def tested(second_bank, seed):
        groups = live_answers(DEPRESSION, 1000, seed, ce.Normal()), live_answers(second_bank, 1000, RUNS + seed)
        return ce.find_dif(pd.concat(groups, keys=["a", "b"], names=["group"]).reset_index(level=0), "group")

    p = pd.concat(tested(DEPRESSION, seed).table.p_total for seed in range(RUNS)).dropna()
    print(f"No DIF: {(p < 0.01).sum()} of {len(p)} tests flagged at .01; {(p < 0.05).mean():.1%} under .05")
    for name in ("EDDEP29", "EDDEP22"):
        flagged = [tested(shifted(DEPRESSION, name, 0.3), seed).flagged for seed in range(RUNS // 2)]
        n_found = sum(name in names for names in flagged)
        print(f"DIF of 0.3 in {name}: found in {n_found} of {len(flagged)}; {sum(map(len, flagged)) - n_found} others")


def pretest():
    slopes_and_places = [(1.2, 0.3), (1.8, 1.2), (2.4, 0.6), (3.0, 1.0)]
    new = [
        ce.Item(id=f"new{j}", a=a, b=place + np.array([-0.9, -0.3, 0.3, 0.9]), first_code=1)
        for j, (a, place) in enumerate(slopes_and_places)
    ]
    bank = ce.Bank(items=DEPRESSION.items, pretest=[ce.PretestItem.of(item) for item in new])
    errors, covered = [], []
    for seed in range(5 * RUNS):
        full = ce.generate(ce.Bank(items=[*DEPRESSION.items, *new]), 2000, population=PATIENTS, seed=seed)
        answers = as_asked(DEPRESSION, PRECISION, full)
        for j, item in enumerate(new):
            answers[item.id] = full[item.id].where(full.index % len(new) == j)
        fitted = ce.fit(answers, anchors=bank).bank.items[-len(new) :]
        error = np.array([[item.a, *item.b] for item in fitted]) - [[item.a, *item.b] for item in new]
        errors.append(error)
        covered.append(np.abs(error) <= 1.96 * np.array([item.se for item in fitted]))
    bias, coverage = np.mean(errors, axis=0), np.mean(covered, axis=0)
    print(
        f"Pretest items: the largest bias is {np.abs(bias[:, 0]).max():.3f} in a slope and "
        f"{np.abs(bias[:, 1:]).max():.3f} in a threshold; intervals cover {coverage.mean():.1%}"
    )


def calibration_error():
    truth = ce.load_bank(SHARED / "reference/promis-anxiety/grm.csv", first_code=1)
    for n in (150, 2000):
        stated, observed = [], []
        for seed in range(2 * RUNS):
            fit = ce.fit(ce.generate(truth, n, seed=seed), items=truth.ids, first_code=1, last_code=5)
            if error := added_error(fit):
                stated.append(np.interp(1.5, error.table.theta, error.table.coverage))
                people = ce.generate(truth, 500, population=ce.Normal(mean=1.5, sd=0.05), seed=1000 + seed)
                scores = ce.score(fit.bank, people[truth.ids], first_code=1, as_is=True, force=True)
                observed.append(((scores.theta - 1.5).abs() <= 1.96 * scores.se).mean())
        print(f"Calibrated on {n}: at θ = 1.5, intervals cover {np.mean(observed):.1%}; stated {np.mean(stated):.1%}")


def recognition():
    """How often answers are taken for adaptive ones: wrongly, in real files and with gaps added; and rightly."""
    rng = np.random.default_rng(1)
    wrong = []
    for path in sorted(SHARED.glob("data/*.csv")):
        frame = pd.read_csv(path).select_dtypes("number").filter(regex=r"\d")
        frame = frame.loc[:, frame.nunique().between(2, 7)]
        if frame.shape[1] < 5 or len(frame) < 100:
            continue
        levels = (frame - frame.min()).fillna(-1).to_numpy(np.int8)
        if answers_chose_items(levels):
            print(f"{path.name} is taken for adaptive")
        for n_rows in (30, 100, 1000):
            for _ in range(RUNS):
                sample = levels[rng.integers(len(levels), size=n_rows)]
                left_at = np.where(rng.random(n_rows) < 0.3, rng.integers(sample.shape[1], size=n_rows), 10_000)
                has_left = np.arange(sample.shape[1]) >= left_at[:, None]
                for gaps in (False, rng.random(sample.shape) < 0.2, has_left):
                    wrong.append(answers_chose_items(np.where(gaps, np.int8(-1), sample)))
    print(f"Real answers, as they are, with random gaps or with dropouts: {sum(wrong)} of {len(wrong):,} samples")
    tests = {name: (PHQ9, ce.load_protocol(name)) for name in ("phq9-bands", "phq9-card", "phq9-short")}
    tests |= {"precision": (DEPRESSION, PRECISION), "best 5": (DEPRESSION, PRECISION.override(randomesque=5))}
    for name, (bank, protocol) in tests.items():
        levels = as_asked(bank, protocol, ce.generate(bank, 1000 * RUNS)).fillna(-1).to_numpy(np.int8)
        found = {n: sum(answers_chose_items(part[:n]) for part in np.split(levels, RUNS)) for n in (100, 300, 1000)}
        print(f"{name}: recognised in {found} of {RUNS}, by the number of rows")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in (drift, real, dif, pretest, calibration_error, recognition):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
