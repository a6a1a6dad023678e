"""Moves that change a shadow test's planned items while it still meets the blueprint.

A row's *excess* is how far its total lies outside its limits. A shadow test is feasible when no row has any.
"""

import math

import numpy as np

from catengine.cat.state import LEFT_OUT, NO_ITEM, PLANNED, TIE, BlueprintRows, Shadow, ShadowState
from catengine.compute.arrays import Bools, Index
from catengine.compute.jit import helper, large_helper

_NO_ROW = -1


@helper
def add_to_totals(rows: BlueprintRows, shadow: Shadow, j: Index, sign: float) -> None:
    entries = rows.by_item
    for entry in range(entries.starts[j], entries.starts[j + 1]):
        shadow.totals[entries.indices[entry]] += sign * entries.amounts[entry]


@helper
def excess_change(rows: BlueprintRows, shadow: Shadow, j: Index, sign: float) -> float:
    """Return how the rows' excess would change if item j came in (sign 1) or left (sign −1)."""
    entries = rows.by_item
    change = 0.0
    for entry in range(entries.starts[j], entries.starts[j + 1]):
        row = entries.indices[entry]
        low, high, before = shadow.low[row], shadow.high[row], shadow.totals[row]
        after = before + sign * entries.amounts[entry]
        change += max(low - after, after - high, 0.0) - max(low - before, before - high, 0.0)
    return change


@large_helper
def move(rows: BlueprintRows, shadow: Shadow, j: Index) -> None:
    """Plan an item that is left out, or leave out one that is planned."""
    state: ShadowState = shadow.state[0]
    if shadow.status[j] == LEFT_OUT:
        add_to_totals(rows, shadow, j, 1.0)
        shadow.status[j] = PLANNED
        shadow.planned[state.n_planned] = j
        state.n_planned += 1
        return
    add_to_totals(rows, shadow, j, -1.0)
    shadow.status[j] = LEFT_OUT
    state.n_planned -= 1
    for place in range(state.n_planned):
        if shadow.planned[place] == j:
            shadow.planned[place] = shadow.planned[state.n_planned]


@large_helper
def mark_tight_rows(rows: BlueprintRows, shadow: Shadow) -> None:
    """Note the marked rows that are at a limit. Most exchanges can then be ruled out by their bits alone."""
    at_low = at_high = np.uint64(0)
    for row in range(np.uint64(rows.first_marked), np.uint64(shadow.totals.size)):
        bit = np.uint64(row - np.uint64(rows.first_marked))
        at_low |= np.uint64(shadow.totals[row] <= shadow.low[row]) << bit
        at_high |= np.uint64(shadow.totals[row] >= shadow.high[row]) << bit
    shadow.state[0].at_low, shadow.state[0].at_high = at_low, at_high


@helper
def can_join(rows: BlueprintRows, shadow: Shadow, j: Index) -> bool:
    """Return whether item j can come in with no other change."""
    return not rows.marks[j] & shadow.state[0].at_high and excess_change(rows, shadow, j, 1.0) <= TIE


@helper
def lightest_partner(rows: BlueprintRows, shadow: Shadow, j: Index, lighter_than: float) -> int:
    """Return the planned item of least weight whose place item j can take, or NO_ITEM."""
    state: ShadowState = shadow.state[0]
    must_have = rows.marks[j] & state.at_high
    must_lack = ~rows.marks[j] & state.at_low
    partner = NO_ITEM
    for place in range(state.n_planned):
        planned = np.uint64(shadow.planned[place])
        if rows.marks[planned] & (must_have | must_lack) != must_have or shadow.weights[planned] >= lighter_than:
            continue
        excess = excess_change(rows, shadow, j, 1.0)
        add_to_totals(rows, shadow, j, 1.0)
        excess += excess_change(rows, shadow, planned, -1.0)
        add_to_totals(rows, shadow, j, -1.0)
        if excess <= TIE:
            partner, lighter_than = shadow.planned[place], shadow.weights[planned]
    return partner


@helper
def first_broken_row(shadow: Shadow) -> int:
    for row in range(shadow.totals.size):
        if max(shadow.low[row] - shadow.totals[row], shadow.totals[row] - shadow.high[row]) > TIE:
            return row
    return _NO_ROW


@helper
def is_feasible(shadow: Shadow) -> bool:
    return first_broken_row(shadow) == _NO_ROW


@helper
def _best_move(rows: BlueprintRows, shadow: Shadow, is_open: Bools, row: int, n_moved: int) -> int:
    """Return the item whose move helps a broken row with the least excess elsewhere, and then the most weight."""
    entries = rows.by_row
    is_short = shadow.totals[row] < shadow.low[row]
    best: Index = NO_ITEM
    least_change, most_gain = math.inf, -math.inf
    for entry in range(entries.starts[row], entries.starts[row + 1]):
        j = entries.indices[entry]
        comes_in = is_short == (entries.amounts[entry] > 0)
        if shadow.status[j] != (LEFT_OUT if comes_in else PLANNED) or not is_open[j]:
            continue
        sign = 1.0 if comes_in else -1.0
        change, gain = excess_change(rows, shadow, j, sign), sign * shadow.weights[j]
        is_better = change < least_change - TIE or (change <= least_change + TIE and gain > most_gain)
        if is_better:
            for earlier in shadow.moved[:n_moved]:
                is_better &= earlier != j
        if is_better:
            best, least_change, most_gain = np.int64(j), change, gain
    return int(best)


@large_helper
def repair(rows: BlueprintRows, shadow: Shadow, is_open: Bools, forced: Index, least_gain: float) -> bool:
    """Move the item `forced`, unless it is NO_ITEM, and then others until no row is broken (an ejection chain).

    If that fails, or gains no more weight than `least_gain`, undo the moves and return False.
    """
    n_moved, gain = 0, 0.0
    j = forced
    while True:
        if j != NO_ITEM:
            move(rows, shadow, j)
            gain += float(shadow.weights[j] if shadow.status[j] == PLANNED else -shadow.weights[j])
            shadow.moved[n_moved] = j
            n_moved += 1
        row = first_broken_row(shadow)
        if row == _NO_ROW or n_moved == shadow.moved.size:
            break
        j = _best_move(rows, shadow, is_open, row, n_moved)
        if j == NO_ITEM:
            break
    if row == _NO_ROW and gain > least_gain and shadow.state[0].n_planned <= rows.start.size:
        return True
    for place in range(n_moved - 1, -1, -1):
        move(rows, shadow, shadow.moved[place])
    return False
