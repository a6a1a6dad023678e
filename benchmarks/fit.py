"""Fits with standard errors beside PyPI's mirt, and the command that calibrates. Needs: pip install mirt

With --large, mirt also fits 50,000 rows, which takes long.
"""

import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
from measure import DATA, command, command_row, row, seconds

import catengine as ce
from catengine.inputs.read_answers import read_answers
from catengine.irt.draw import Respondents

ANXIETY = DATA / "data/promis-anxiety.csv"


def generated_bank(n_items, n_categories, model="grm"):
    rng = np.random.default_rng(1)
    steps = np.linspace(-1.5, 1.5, n_categories - 1) if n_categories > 2 else np.zeros(1)
    slopes = rng.uniform(1, 2.5, n_items)
    if model == "gpcm":  # its slope counts once for each step
        slopes /= max(n_categories / 4, 1)
    items = [ce.Item(id=f"q{j}", model=model, a=a, b=rng.normal(0, 0.7) + steps) for j, a in enumerate(slopes)]
    return ce.Bank(items=items)


def generated_answers(n_rows, *shape):
    rng = np.random.default_rng(2)
    levels = Respondents(generated_bank(*shape).items).answers(rng.normal(size=n_rows), rng)
    return pd.DataFrame(levels.astype(int)).add_prefix("q")


def commands(out):
    calibrate = ("calibrate", ANXIETY, "--items", "R*", "--dif", "age,gender,education", "--out", out)
    command(*calibrate)  # to warm up
    command_row("`calibrate`, PROMIS anxiety, three DIF columns, report", *calibrate)
    rng = np.random.default_rng(1)
    for n_rows in (25_000, 100_000):
        frame = generated_answers(n_rows, 100, 5).astype("Int8")
        frame.mask(rng.random(frame.shape) < 0.5).to_csv(f"{out}/large.csv", index=False)
        command_row(f"`calibrate`, {n_rows:,} × 100, half empty", "calibrate", f"{out}/large.csv", "--out", out)
    times = []
    for n_items in (30, 300):
        generated_answers(1000, n_items, 5).to_csv(f"{out}/wide.csv", index=False)
        took, memory = command("calibrate", f"{out}/wide.csv", "--out", out, "--no-report")
        times.append(took)
        row(f"`calibrate`, 1,000 × {n_items}, no report", f"{took:.1f} s, {memory:.2f} GiB", ratio=took / times[0])


def populations():
    """A fit with a floor, with groups or with weights, beside a plain one."""
    pasis = pd.read_csv(DATA / "data/pasis.csv").filter(like="pasis").dropna()
    nhanes = pd.read_csv(DATA / "data/nhanes-phq9.csv")
    nhanes = nhanes[nhanes.filter(like="phq").isin(range(4)).all(axis=1)]
    for name, table, items, options in (
        ("PASIS, a floor", pasis, "pasis*", {"latent": "floor"}),
        ("NHANES, a floor", nhanes, "phq*", {"latent": "floor"}),
        ("NHANES, groups", nhanes, "phq*", {"latent_by": "sex"}),
        ("NHANES, weights", nhanes, "phq*", {"weights": "exam_weight"}),
    ):
        plain, ours = (seconds(partial(ce.fit, table, items=items, **given), 5) for given in ({}, options))
        row(name, f"{1000 * ours:.0f} ms", f"{1000 * plain:.0f} ms", ours / plain)


def races(large=False):
    import mirt

    frames = {
        "PROMIS anxiety": pd.read_csv(ANXIETY).filter(regex=r"^R\d") - 1,
        "NHANES PHQ-9": pd.read_csv(DATA / "data/nhanes-phq9.csv").filter(like="phq"),
    }
    shapes = [(500, 9, 4), (500, 20, 2), (1000, 29, 5), (5000, 20, 2), (5000, 20, 5)]
    if large:
        shapes += [(50_000, 20, 2), (50_000, 20, 5)]
    for shape in shapes:
        frames["{:,} × {}, {} categories".format(*shape)] = generated_answers(*shape)
    for name, frame in frames.items():
        codes = frame.fillna(-1).to_numpy(int)
        model = "GRM" if codes.max() > 1 else "2PL"
        ours = seconds(partial(ce.fit, frame), 3)
        peer = seconds(partial(mirt.fit_mirt, codes, model=model, n_quadpts=121, accelerate="squarem"), 1)
        reading = seconds(partial(read_answers, frame), 3)
        row(
            f"fit with SEs, {name}",
            f"{ours:.3f} s, of which {reading:.4f} to read and check",
            f"{peer:.2f} s",
            peer / ours,
        )


def drift():
    """100,000 sessions of 8 items on a bank of 100, with one pretest item each, and with some anchors shifted."""
    bank = generated_bank(100, 5)
    new = [item.model_copy(update={"id": f"new{j}"}) for j, item in enumerate(bank.items[:5])]
    anchors = ce.Bank(items=bank.items, pretest=list(map(ce.PretestItem.of, new))).coded_from(0)
    rules = ce.Protocol(min_items=8, max_items=8).override(randomesque=3)
    by_use = ce.simulate(bank, rules).exposure.sort_values("asked", ascending=False).item.tolist()
    for n_shifted in (0, 1, 3, 10):
        shifted = set(by_use[: 3 * n_shifted : 3])
        items = [dict(item) | {"b": np.add(item.b, 0.4 * (item.id in shifted))} for item in bank.items]
        full = ce.generate(ce.Bank(items=[*items, *new]), 100_000)
        asked = ce.simulate(bank, rules, full).respondents["items"].str.split().explode()
        kept = np.zeros((len(full), len(bank)), bool)
        kept[asked.index, bank.indices(asked)] = True
        answers = full[bank.ids].astype(float).where(kept)
        answers = answers.assign(**{item.id: full[item.id].where(full.index % 5 == j) for j, item in enumerate(new)})
        plain, tested = (
            seconds(partial(ce.fit, answers, anchors=anchors, fix_anchors=fix), 1) for fix in (True, False)
        )
        found = set(ce.fit(answers, anchors=anchors).drifted)
        what = f"drift tests, {n_shifted} shifted; {len(found & shifted)} of {len(found)} freed are those"
        row(what, f"{tested:.2f} s", f"{plain:.2f} s with fixed anchors", tested / plain)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:  # first, since a child's peak memory starts from its parent's
        commands(folder)
    populations()
    races("--large" in sys.argv)
    drift()
