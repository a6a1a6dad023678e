"""Test assembly as an integer programme, solved by HiGHS."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array

from catengine.compute.arrays import Floats, Ints
from catengine.errors import InputError

_MOST_NODES = 5000  # of branch and bound. Unlike a limit on time, it gives the same test on every machine
_GAP = 0.005
_INFEASIBLE = 2  # a status of `milp`


class Row(NamedTuple):
    """A linear constraint: the amounts of those of its items that a test has must add up to within its limits."""

    rule: str  # how messages name the rule that it comes from
    items: Ints
    amounts: Floats
    low: float
    high: float


def counting(rule: str, items: Sequence[int] | Ints, low: float, high: float) -> Row:
    """Return a row that limits how many of some items a test has."""
    return Row(rule, np.array(items, np.int64), np.ones(len(items)), low, min(high, len(items)))


def matrix_of(rows: Sequence[Row], n_items: int) -> csr_array:
    """Return the rows' amounts as [row, item]."""
    starts = np.cumsum([0, *(len(row.items) for row in rows)])
    amounts = np.concatenate([row.amounts for row in rows])
    return csr_array((amounts, np.concatenate([row.items for row in rows]), starts), (len(rows), n_items))


def best_test(rows: Sequence[Row], weights: Floats) -> Ints | None:
    """Return the items of a test that meets the rows with nearly the most weight, or None if no test meets them."""
    limits = LinearConstraint(matrix_of(rows, len(weights)), [row.low for row in rows], [row.high for row in rows])
    options = {"node_limit": _MOST_NODES, "mip_rel_gap": _GAP}
    solved = milp(-weights, integrality=np.ones(len(weights)), bounds=Bounds(0, 1), constraints=limits, options=options)
    if solved.status == _INFEASIBLE:
        return None
    if solved.x is None:
        raise InputError("No test that meets the blueprint was found in time. Loosen its exact totals, if it has any.")
    return np.flatnonzero(solved.x > 0.5)


def conflicting_rules(rows: Sequence[Row], n_items: int) -> list[str]:
    """Return rules that no test meets together, although one does without any of them (QuickXplain, Junker 2004)."""

    def can_be_met(rules: list[str]) -> bool:
        named = set(rules)
        return not rules or best_test([row for row in rows if row.rule in named], np.zeros(n_items)) is not None

    def needed(kept: list[str], suspects: list[str]) -> list[str]:
        """Return the suspects that a conflict needs, given that all of them conflict with the rules `kept`."""
        if not can_be_met(kept):
            return []
        if len(suspects) == 1:
            return suspects
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        of_second = needed(kept + first, second)
        return needed(kept + of_second, first) + of_second

    return needed([], list(dict.fromkeys(row.rule for row in rows)))


def assembled(rows: Sequence[Row], weights: Floats) -> Ints:
    """Return `best_test`. Refuse rows that no test meets, and name a small set of rules that conflict."""
    test = best_test(rows, weights)
    if test is not None:
        return test
    rules = conflicting_rules(rows, len(weights))
    if len(rules) == 1:
        raise InputError(f"No test can meet the blueprint: the bank's items cannot meet {rules[0]}. Loosen it.")
    raise InputError(f"No test can meet the blueprint, because these conflict: {'; '.join(rules)}. Loosen one.")
