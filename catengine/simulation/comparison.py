"""A joint test beside separate tests of the same lengths, for everyone and for those high on one domain alone.

Each person's separate test of a domain is as long as their part of the joint test. Any other split would count the
joint test's way of sharing out its items as a gain from the correlations.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catengine.cat.plan import Plan
from catengine.cat.predict import totals_of
from catengine.cat.scale_plan import ScalePlan
from catengine.cat.score import full_scores
from catengine.cat.state import ABOVE, SKIPPED, TIE, UNASKED
from catengine.cat.walk import walk_all
from catengine.compute.arrays import Bools, Floats, Ints, Levels
from catengine.scoring.classes import classes_of
from catengine.simulation.runner import Runner
from catengine.spec.protocol import Protocol

MOST_COMPARED = 16_000  # respondents, about
HIGH, APART = 0.5, 1.0  # "high alone": a full-form θ above the first, and above the other domains' mean by the second
SAME_SE = 0.005  # mean SEs that differ by less than this are taken as equal
EVERYONE, HIGH_ALONE = "everyone", "high alone"


class Comparison(NamedTuple):
    table: pd.DataFrame  # one row for each domain, group and test
    separate_items: float | None  # how many items separate tests need for the joint test's mean SE; None if over all

    @property
    def gain(self) -> dict[str, float | None]:
        """Both measures of what joining the domains gains, as means over the domains."""
        means = self.table[self.table.group == EVERYONE].groupby("test")[["mean_se", "correlation"]].mean()
        figures = {f"{test}_{name}": float(means[name][test]) for name in means for test in means.index}
        return figures | {"separate_items_for_same_se": self.separate_items}


class _Taken(NamedTuple):
    """One scale's part of some tests."""

    given: Levels  # [person, item] the answers that count
    scores: Floats  # [person, 2] θ and its SE


class _Separate:
    """One domain's own adaptive test, which can be stopped after any number of answers."""

    def __init__(self, scale: ScalePlan, levels: Levels) -> None:
        self._scale, self._levels = scale, levels
        protocol = scale.protocol
        always = [scale.bank.ids[j] for j in scale.always]
        rules = Protocol(prior=protocol.prior, always=always, ask_critical=False, follow_gate=protocol.follow_gate)
        tests = walk_all(Plan(scale.bank, rules), levels)
        people, places = np.nonzero(np.arange(levels.shape[1]) < tests.shown[:, None])
        n_answers = (np.take_along_axis(levels, tests.path, axis=1) >= 0).cumsum(axis=1)
        self._length_with = np.full(levels.shape, np.inf)  # how many answers there are once an item is asked
        self._length_with[people, tests.path[people, places]] = n_answers[people, places]

    def after(self, length: Ints) -> _Taken:
        given = np.where(self._length_with <= length[:, None], self._levels, np.int8(UNASKED))
        return _Taken(given, full_scores(self._scale.tables, np.maximum(self._scale.past_gate(given), SKIPPED)))


def _mean(values: Any, rows: Bools) -> float:
    return float(np.mean(values[rows])) if rows.any() else np.nan


def _figures(
    scale: ScalePlan, levels: Levels, full_theta: Floats, taken: _Taken, groups: dict[str, Bools]
) -> Iterator[dict[str, Any]]:
    """Yield each group's figures for one test, against the full form with these `levels` and `full_theta`.

    Classes are taken here as at the end of a test with no stopping rule, so that both tests are treated alike.
    """
    theta, se = taken.scores.T
    counted = np.maximum(scale.past_gate(taken.given), SKIPPED)
    totals = totals_of(scale, counted)
    full_totals = totals_of(scale, levels)
    is_above = classes_of(scale, counted, full_scores(scale.tables, counted))[0] == ABOVE
    is_case = levels.clip(0).sum(axis=1) >= scale.cut_levels if scale.cut_levels else full_theta > scale.rules.cut + TIE
    is_covered = (totals.low <= full_totals.observed) & (full_totals.observed <= totals.high)
    for group, members in groups.items():
        rows = members & ~np.isnan(theta)
        varies = rows.sum() > 2 and np.ptp(theta[rows]) > 0 and np.ptp(full_theta[rows]) > 0
        yield {
            "group": group,
            "n": int(rows.sum()),
            "mean_items": _mean((taken.given >= 0).sum(axis=1), rows),
            "mean_se": _mean(se, rows),
            "correlation": np.corrcoef(theta[rows], full_theta[rows])[0, 1] if varies else np.nan,
            "bias": _mean(theta - full_theta, rows),
            "sum_covered": _mean(is_covered, rows & ~np.isnan(full_totals.observed)),
            "band_agreement": _mean(totals.band == full_totals.band, rows) if scale.band_names else np.nan,
            "sensitivity": _mean(is_above, rows & is_case),
        }


def compare(runner: Runner) -> Comparison:
    """Compare the first respondents' joint tests with separate ones."""
    chunks = [runner.run(span) for span in runner.spans if span.start < MOST_COMPARED]
    scales = runner.plans[0].scales
    given = np.vstack([chunk.given for chunk in chunks])
    outcomes = np.vstack([chunk.tests.scales for chunk in chunks])
    full_thetas = pd.DataFrame(np.hstack([chunk.full[:, :, 0] for chunk in chunks]).T, columns=list(scales))
    took_part = np.asarray((given >= 0).any(axis=1))
    largest = max(len(scale.bank) for scale in scales.values())
    extra_items = [0, *np.unique(np.geomspace(1, largest, 14).round().astype(int))]
    n_items, errors = np.zeros((2, len(extra_items)))  # of all the separate tests, with so many more items in each
    rows = []
    for number, (name, scale) in enumerate(scales.items()):
        levels = np.vstack([chunk.scale_levels[number] for chunk in chunks])
        theta = full_thetas[name].to_numpy()
        others = full_thetas.drop(columns=name).mean(axis=1).to_numpy()
        groups = {EVERYONE: ~np.isnan(theta), HIGH_ALONE: (theta > HIGH) & (theta - others >= APART)}
        lengths = outcomes["n_answered"][:, number]
        joint = _Taken(scale.columns_of(given), np.column_stack([outcomes[key][:, number] for key in ("theta", "se")]))
        separate = _Separate(scale, levels)
        for test, taken in (("joint", joint), ("separate", separate.after(lengths))):
            rows += [{"domain": name, "test": test} | row for row in _figures(scale, levels, theta, taken, groups)]
        for step, extra in enumerate(extra_items):
            longer = separate.after(lengths + extra)
            n_items[step] += _mean((longer.given >= 0).sum(axis=1), took_part)
            errors[step] += _mean(longer.scores[:, 1], lengths > 0) / len(scales)
    table = pd.DataFrame(rows).sort_values("group", kind="stable", ignore_index=True)
    joint_se = table.mean_se[(table.group == EVERYONE) & (table.test == "joint")].mean()
    is_reached = np.isfinite(errors).all() and errors[-1] <= joint_se + SAME_SE
    return Comparison(table, float(np.interp(-joint_se, -errors, n_items)) if is_reached else None)
