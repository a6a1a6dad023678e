"""How much of its margin the approximation in `cat/tails.py` uses, on generated banks that are meant to be hard for it.

python simulations/sum_tails.py [BANKS]
"""

import sys

import numpy as np

import catengine as ce
from catengine.cat.plan import Plan
from catengine.cat.state import SHORT_RANGE
from catengine.cat.tails import approximate_chances
from catengine.cat.totals import predicted_sums
from catengine.irt.draw import Respondents

PEOPLE = 40


def hard_bank(rng):
    """Items that may be steep, rare, of mixed lengths, or with middle answers that hardly occur."""
    most_steps = rng.choice([1, 2, 4, 6, 10])
    is_mixed = rng.random() < 0.3
    steepest = rng.choice([1, 2.5, 5, 10])
    widest_gap = rng.choice([0.02, 0.3, 1.2])
    centre, spread = rng.choice([0, 2]), rng.choice([0.1, 1])
    model = rng.choice(["grm", "gpcm"])
    points = SHORT_RANGE * rng.choice([1.05, 1.5, 3, 8])
    items = []
    while sum(len(item["b"]) for item in items) < points:
        steps = rng.integers(1, most_steps + 1) if is_mixed else most_steps
        b = np.cumsum(rng.uniform(0.1, 1, steps)) * widest_gap
        b += rng.normal(centre, spread) - b.mean()
        if model == "gpcm" and rng.random() < 0.5:
            b = b[::-1]
        a = rng.uniform(0.3, 1) * steepest / (steps if model == "gpcm" else 1) ** 0.5
        items.append({"id": f"q{len(items)}", "a": a, "b": b, "model": model, "first_code": 0})
    return ce.Bank(items=items)


def shares_of_the_margin(rng):
    """Each generated person's error over their margin, at a few cut-offs near their expected sum."""
    scale = Plan(hard_bank(rng), ce.Protocol()).scale
    levels = Respondents(scale.bank.items).answers(rng.normal(0.5, 1.3, PEOPLE), rng)
    levels[rng.random(levels.shape) > rng.choice([0.03, 0.2, 0.5, 0.9], (PEOPLE, 1))] = -1
    sums = predicted_sums(scale.tables, scale.sums, levels)[0]
    exact = sums[:, ::-1].cumsum(axis=1)[:, ::-1]
    shares = []
    for start in np.unique((exact > rng.uniform(0.01, 0.99, (PEOPLE, 1))).sum(axis=1).clip(max=sums.shape[1] - 1)):
        chances, margins = approximate_chances(scale.tables, scale.sums, np.array([start]), levels)
        shares.append(np.abs(chances[:, 0] - exact[:, start]) / margins)
    return np.concatenate(shares)


if __name__ == "__main__":
    n_banks = int(sys.argv[1]) if sys.argv[1:] else 1000
    shares = np.concatenate([shares_of_the_margin(np.random.default_rng(seed)) for seed in range(n_banks)])
    print(f"{len(shares):,} chances on {n_banks:,} banks; the largest error is {shares.max():.2f} of its margin")
