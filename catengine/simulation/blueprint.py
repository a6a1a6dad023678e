"""How the simulated tests met each rule of a blueprint. It is counted from the items shown, apart from the step."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from catengine.cat.plan import Plan
from catengine.cat.sampling import drawn_for_full_form
from catengine.compute.arrays import Array, Floats, Ints
from catengine.simulation.runner import Chunk

_ROUNDING = 1e-6  # in a summed column, as a share of its limit


class Extremes(NamedTuple):
    """Totals that are combined by their minimum and maximum, and not by their sum."""

    least: Floats
    most: Floats


class RuleTally(NamedTuple):
    """Each rule's totals. They are empty without a blueprint."""

    sums: Floats  # [3, rule] the people's weight, their weighted totals, and the number of tests that broke it
    extremes: Extremes


def _falls_in_order(plan: Plan, path: Array, n_shown: Array) -> Array:
    """Return whether an item comes after one of a higher order in each test. The opening items are exempt."""
    order: Ints = plan.blueprint.order[path]
    counts = (np.arange(path.shape[1]) < n_shown[:, None]) & ~np.isin(path, plan.opening)
    highest = np.maximum.accumulate(np.where(counts, order, 0), axis=1)
    return np.asarray((counts & (order < highest)).any(axis=1))


def rule_tally(plan: Plan, chunk: Chunk, weights: Floats) -> RuleTally:
    """Return the totals of one chunk. Those who are drawn for the full form are outside the blueprint."""
    n_rules = len(plan.protocol.blueprint)
    tally = RuleTally(np.zeros((3, n_rules)), Extremes(np.full(n_rules, np.inf), np.full(n_rules, -np.inf)))
    if not n_rules:
        return tally
    tests = chunk.tests
    people = np.flatnonzero(~drawn_for_full_form(plan.protocol, chunk.people.seeds))
    shown, weights = np.ascontiguousarray(tests.asked(len(plan.bank), people).T), weights[people]
    for number, (rule, row) in enumerate(plan.blueprint.rules):
        if rule.order_by:
            path = tests.path[people, : tests.shown.max()]
            tally.sums[2, number] = _falls_in_order(plan, path, tests.shown[people]).sum()
            continue
        totals = row.amounts @ shown[row.items] if rule.sum else shown[row.items].sum(axis=0, dtype=np.int16)
        is_broken = (totals < row.low * (1 - _ROUNDING)) | (totals > row.high * (1 + _ROUNDING))
        if rule.all_or_none:
            is_broken = (totals > 0) & (totals < len(row.items))
        tally.sums[:, number] = weights.sum(), weights @ totals, is_broken.sum()
        if people.size:
            tally.extremes.least[number], tally.extremes.most[number] = totals.min(), totals.max()
    return tally


def rule_table(plan: Plan, tally: RuleTally) -> pd.DataFrame:
    """Return a row for each rule."""
    rules = plan.protocol.blueprint
    weight, total, broken = tally.sums
    has_totals = weight > 0
    columns = {
        "rule": [rule.name or str(number) for number, rule in enumerate(rules, 1)],
        "demands": [rule.describe() for rule in rules],
        "fewest": np.where(has_totals, tally.extremes.least, np.nan),
        "mean": total / np.where(has_totals, weight, np.nan),
        "most": np.where(has_totals, tally.extremes.most, np.nan),
        "broken": broken.astype(int),
    }
    return pd.DataFrame(columns)
