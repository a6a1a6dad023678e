"""Measure a screener on a validation sample, with the results that the engine's own step gives."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from catengine.cat.card_results import card_results
from catengine.cat.plan import Plan
from catengine.cat.score import full_scores
from catengine.cat.state import ABOVE, BELOW, NO_CLASS, TIE, CardRows, TreeNodes
from catengine.cat.walk import walk_all
from catengine.compute.arrays import Bools, Floats, Ints, Levels, Records
from catengine.compute.jit import kernel
from catengine.compute.patterns import Patterns
from catengine.designer.evaluation.performance import Performance
from catengine.designer.evaluation.shortcut import complete_card_results, tree_results
from catengine.simulation.misses import Misses

N_PARTS = 50  # of the responses; nested cross-validation leaves out one at a time
_MEMO_BYTES = 2_000_000
_SLOT_BITS = 19  # which is also room for a length and a class
_SLOT_MASK = 2**_SLOT_BITS - 1
_TOTALS = np.dtype([(field, float) for field in Performance._fields])


Screener = TreeNodes | CardRows


class _Cells(NamedTuple):
    """The rows, joined where they have the same group and pattern."""

    group: Ints  # [cell]
    pattern: Ints
    cases: Floats  # the expected number
    others: Floats
    severe: Floats


@kernel
def _add_up(cells: _Cells, length: Ints, side: Levels, totals: Records) -> None:
    """Add to each group's record of `Performance`, from each pattern's length and class."""
    for cell in range(cells.group.size):
        group = totals[cells.group[cell]]
        n_items = length[cells.pattern[cell]]
        given_class = side[cells.pattern[cell]]
        cases, others, severe = cells.cases[cell], cells.others[cell], cells.severe[cell]
        group.n += cases + others
        group.items += (cases + others) * n_items
        group.squared_items += (cases + others) * n_items * n_items
        if given_class == NO_CLASS:
            continue
        group.cases += cases
        group.caught += cases * (given_class == ABOVE)
        group.case_items += cases * n_items
        group.others += others
        group.cleared += others * (given_class == BELOW)
        group.other_items += others * n_items
        group.severe += severe
        group.severe_caught += severe * (given_class == ABOVE)


class _Endings:
    """The lengths and classes of tests that left a tree, by their exit keys. Most trees are left in the same ways.

    It is a direct-mapped hash table. An entry is one integer, so that a thread never reads half of another's write:
    the key's high bits, then the length, then a byte for the class. The key's low bits give the slot.
    """

    def __init__(self) -> None:
        self._entries = np.zeros(2**_SLOT_BITS, np.int64)

    def look_up(self, keys: Ints) -> tuple[Bools, Ints, Levels]:
        """Return whether each key is known, and if so its length and class."""
        entries = self._entries[keys & _SLOT_MASK]
        is_known = entries >> _SLOT_BITS == keys >> _SLOT_BITS
        length, side = np.divmod(entries & _SLOT_MASK, 256)
        return is_known, length, side.astype(np.int8)

    def add(self, keys: Ints, length: Ints, side: Levels) -> None:
        self._entries[keys & _SLOT_MASK] = (keys & ~_SLOT_MASK) + 256 * length + side.view(np.uint8)


class ValidationSet:
    """Respondents on whom screeners are measured. Each distinct pattern is run only once.

    Parameters
    ----------
    levels : int8 array, shape (n_rows, n_items)
        Negative where unanswered.
    case_chance, severe_chance : float arrays, shape (n_rows,)
        The probability of being a case, and a severe case. It is 0 or 1 where that is known.
    part : int array, shape (n_rows,), optional
        Which of the `N_PARTS` each row is in. Totals are kept for each part.
    n_pilot : int
        The number of rows in `pilot`, a smaller set that rules out a poor screener quickly.
    weights : float array, shape (n_rows,), optional
        How many respondents each row counts as. The default is 1.
    """

    def __init__(
        self,
        levels: Levels,
        case_chance: Floats,
        severe_chance: Floats,
        part: Ints | None = None,
        n_pilot: int = 0,
        weights: Floats | None = None,
    ) -> None:
        self.pilot: ValidationSet | None = None
        if n_pilot:
            self.pilot = ValidationSet(levels[:n_pilot], case_chance[:n_pilot], severe_chance[:n_pilot])
        patterns = Patterns.of(levels)
        self.levels = patterns.categories
        self.part = part
        self._pattern_of_row = patterns.of_row
        self._weights = np.ones(len(levels)) if weights is None else weights
        self._case_chance = case_chance
        self._severe_chance = severe_chance
        self._is_complete = bool((levels >= 0).all())
        self._endings: dict[Plan, _Endings] = {}
        self._n_parts = 1 if part is None else N_PARTS
        self._cells = self._cells_of(np.zeros(len(levels), np.int64) if part is None else part)

    @cached_property
    def _levels_by_item(self) -> Levels:
        return np.ascontiguousarray(self.levels.T)

    def subset(self, rows: Bools) -> "ValidationSet":
        return ValidationSet(
            self.levels[self._pattern_of_row[rows]],
            self._case_chance[rows],
            self._severe_chance[rows],
            weights=self._weights[rows],
        )

    def first_rows(self, n_per_class: int) -> "ValidationSet":
        """Return the first rows, until the rarer class has this many."""
        n_in_rarer_class = np.minimum(self._case_chance.cumsum(), (1 - self._case_chance).cumsum())
        return self.subset(n_in_rarer_class <= n_per_class)

    def _cells_of(self, group: Ints) -> _Cells:
        n_patterns = len(self.levels)
        keys, cell_of_row = np.unique(group.astype(np.int64) * n_patterns + self._pattern_of_row, return_inverse=True)
        chances = self._case_chance, 1 - self._case_chance, self._severe_chance
        cases, others, severe = (np.bincount(cell_of_row, self._weights * chance).astype(float) for chance in chances)
        return _Cells(keys // n_patterns, keys % n_patterns, cases, others, severe)

    def totals(self, length: Ints, side: Levels, group: Ints | None = None, n_groups: int = 1) -> Floats:
        """Return a `Performance`'s fields for each part or group, from each pattern's length and class."""
        cells, n_groups = (self._cells, self._n_parts) if group is None else (self._cells_of(group), n_groups)
        totals = np.zeros(n_groups, _TOTALS)
        _add_up(cells, length, side, totals)
        return totals.view(float).reshape(n_groups, -1)

    def measure(self, plan: Plan, screener: Screener | None = None) -> Floats:
        """Return a screener's `totals`. Without one, the protocol's own rules run."""
        return self.totals(*self.run(plan, screener))

    def run(self, plan: Plan, screener: Screener | None = None) -> tuple[Ints, Levels]:
        """Return each pattern's number of answered items, and its class."""
        if isinstance(screener, CardRows):
            if self._is_complete and not plan.gate.size:
                return complete_card_results(screener, self._levels_by_item)
            _, side, length = card_results(plan.scale, screener, self.levels)
            return length, side
        if screener is None:
            return self._step_through(plan, None, self.levels)
        length, side, exit_key = tree_results(plan, screener, self.levels)
        unfinished = np.flatnonzero(side == NO_CLASS)
        keys = exit_key[unfinished]
        if plan not in self._endings:
            self._endings[plan] = _Endings()
        endings = self._endings[plan]
        is_known, length[unfinished], side[unfinished] = endings.look_up(keys)
        new = unfinished[~is_known]
        if new.size:
            length[new], side[new] = self._step_through(plan, screener, self.levels.take(new, axis=0))
            endings.add(exit_key[new], length[new], side[new])
        return length, side

    def _step_through(self, plan: Plan, tree: TreeNodes | None, levels: Levels) -> tuple[Ints, Levels]:
        """Like `run`, for some of the patterns and by the engine's step."""
        tests = walk_all(plan, levels, tree, _MEMO_BYTES)
        length = tests.shown if self._is_complete else (tests.asked(levels.shape[1]) & (levels >= 0)).sum(axis=1)
        return length.astype(np.int64), np.ascontiguousarray(tests.scales["side"][:, 0], np.int8)

    def classes_above_cut(self, plan: Plan, screener: Screener) -> Floats:
        """Count the people whose full-form θ is above the plan's cut-off, by the screener's class + 1."""
        above = full_scores(plan.scale.tables, self.levels)[:, 0] > plan.scale.rules.cut + TIE
        _, side = self.run(plan, screener)
        weights = self._weights * above[self._pattern_of_row]
        return np.bincount(side[self._pattern_of_row] + 1, weights, 3).astype(float)

    def add_misses(self, plan: Plan, screener: Screener, misses: Misses) -> None:
        """Add to `misses` the cases that get a class."""
        n_cases = np.bincount(self._pattern_of_row, self._weights * self._case_chance, len(self.levels))
        levels = self.levels[n_cases > 0]
        weight = n_cases[n_cases > 0]
        if isinstance(screener, CardRows):
            last_row, side, _ = card_results(plan.scale, screener, levels)
            asked = np.zeros(levels.shape, bool)
            asked[:, screener.items] = np.arange(len(screener.items)) <= last_row[:, None]
            asked[np.ix_(plan.closed_gate(levels), plan.gated)] = False
        else:
            tests = walk_all(plan, levels, screener, _MEMO_BYTES)
            side = tests.scales["side"][:, 0]
            asked = tests.asked(levels.shape[1])
        has_class = side != NO_CLASS
        missed = side == BELOW
        theta = full_scores(plan.scale.tables, levels[has_class])[:, 0]
        misses.add(plan.scale, levels[has_class], theta, weight[has_class], missed[has_class], asked[missed])
