"""A protocol's blueprint for one bank: its rules as linear constraints, and a first test that meets them."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from catengine.cat.assembly import Row, assembled, best_test, counting, matrix_of
from catengine.cat.scale_plan import ItemRules, ScalePlan
from catengine.cat.shadow import HORIZON
from catengine.cat.state import NO_ITEM, SKIPPED, UNASKED, BlueprintRows, Sparse
from catengine.compute.arrays import Array, Floats, Ints, Levels
from catengine.errors import InputError, listed
from catengine.findings import Finding
from catengine.irt.models import parameters, precision_curves
from catengine.spec.bank import Bank
from catengine.spec.blueprint import BlueprintRule, Columns, titles
from catengine.spec.schema import digest_of

_N_MARKS = 64
_MOVES, _MOVES_PER_BUNDLED_ITEM = 6, 3  # of one repair
_MOST_ENTRIES = 5_000_000


class ResolvedRule(NamedTuple):
    """A rule with the items that it is about. For `order_by`, the amounts are their places in the order."""

    rule: BlueprintRule
    row: Row

    @property
    def rows(self) -> list[Row]:
        """Its linear constraints."""
        if self.rule.order_by:
            return []
        if self.rule.all_or_none:  # each item equals the next
            return [
                Row(self.row.rule, np.array(pair), np.array([1.0, -1.0]), 0, 0) for pair in pairwise(self.row.items)
            ]
        unit = self.row.amounts.mean() if self.row.items.size else 1.0  # so that all rows are in about the same units
        return [Row(self.row.rule, self.row.items, self.row.amounts / unit, self.row.low / unit, self.row.high / unit)]


def _resolved(rule: BlueprintRule, title: str, columns: Columns) -> ResolvedRule:
    members = columns.members(rule)
    amounts = members.astype(float)
    if rule.order_by:
        return ResolvedRule(rule, Row(title, np.flatnonzero(members), columns.ranks(rule.order_by), 0, math.inf))
    if rule.sum:
        amounts = np.where(members, columns.numbers(rule.sum, among=members), 0)
        if amounts.min() < 0:
            raise InputError(f"The column {rule.sum} has negative numbers, which cannot be summed.")
    items = np.flatnonzero(amounts)
    low = amounts.sum() if rule.min == "all" else rule.min or 0
    high = amounts.sum() if rule.max is None else min(rule.max, amounts.sum())
    return ResolvedRule(rule, Row(title, items, amounts[items], float(low), float(high)))


class Blueprint:
    """The rules of a blueprint, for a bank's items by their positions."""

    def __init__(self, bank: Bank, rules: Sequence[BlueprintRule]) -> None:
        columns = Columns(bank)
        self.rules = []
        n_entries = 0
        for rule, title in zip(rules, titles(rules), strict=True):
            try:
                self.rules.append(_resolved(rule, title, columns))
            except InputError as error:
                raise InputError(f"The blueprint's {title}: " + error.message) from None
            n_entries += len(self.rules[-1].row.items)
            if n_entries > _MOST_ENTRIES:
                raise InputError(f"The rules of a blueprint can be about {_MOST_ENTRIES:,} items in all.")
        self.warnings = []
        if absent := list(dict.fromkeys(columns.absent)):
            message = f"The blueprint names {listed(absent)}, which no item has. Check the spelling."
            self.warnings.append(Finding("blueprint_value_absent", message))
        if empty := [row.rule for _, row in self.rules if not row.items.size]:
            self.warnings.append(Finding("blueprint_rule_empty", f"No item falls under {listed(empty, 3)}."))
        orders = [resolved.row.amounts for resolved in self.rules if resolved.rule.order_by]
        self.order: Ints = orders[0].astype(np.int64) if orders else np.zeros(len(bank), np.int64)
        self.bundle_of = np.arange(len(bank))  # the first item of those that each is asked with, all or none
        for rule, row in self.rules:
            if rule.all_or_none and row.items.size:
                is_joined = np.isin(self.bundle_of, self.bundle_of[row.items])
                self.bundle_of[is_joined] = self.bundle_of[is_joined].min()

    @property
    def rows(self) -> list[Row]:
        return [row for resolved in self.rules for row in resolved.rows]

    @property
    def digest(self) -> str:
        """A digest of what the bank's columns make of the rules."""
        return digest_of([(row.items.tolist(), row.amounts.tolist()) for _, row in self.rules])


def _sparse(matrix: Any) -> Sparse:
    return Sparse(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data)


class ShadowPlan:
    """A blueprint together with the test's other limits, as the step takes them. It refuses what cannot be met."""

    def __init__(self, blueprint: Blueprint, test: ItemRules, scales: dict[str, ScalePlan]) -> None:
        self._test = test
        ids = test.bank.ids
        self._order = blueprint.order.copy()
        self._order[test.opening] = 0  # they come first in any case
        self._step_position = np.argsort(np.concatenate([scale.members for scale in scales.values()]))
        uneven = [row for resolved in blueprint.rules if resolved.rule.all_or_none for row in resolved.rows]
        uneven += [row for resolved in blueprint.rules if resolved.rule.sum for row in resolved.rows]
        counts = [row for rule, row in blueprint.rules if not (rule.sum or rule.all_or_none or rule.order_by)]
        for names in test.protocol.select.never_together:
            counts.append(counting(f"never_together ({listed(names)})", sorted(set(test.bank.indices(names))), 0, 1))
        # A repair mends the narrowest rule first, and the widest rules rule out the most exchanges.
        self._rules = uneven + sorted(counts, key=lambda row: len(row.items))
        parts: dict[str, ItemRules] = {f" of domain {name}": scale for name, scale in scales.items() if name}
        self._lengths = [
            counting(
                f"the length{which} ({part.min_items} to {part.max_items} items)",
                part.members if isinstance(part, ScalePlan) else range(len(ids)),
                part.min_items,
                part.max_items,
            )
            for which, part in (parts | {"": test}).items()
        ]
        self._opening = [counting(f"asking {ids[j]} of everyone", [j], 1, 1) for j in test.opening]
        self._weights = self._starting_weights()
        start = assembled([*self._opening, *self._lengths, *self._rules], self._weights)
        self._start = start
        self._n_places = min(max(HORIZON, 2 * len(start)), test.max_items)
        self.arrays = self._arrays(len(uneven), start, blueprint.bundle_of)

    @cached_property
    def unavoidable(self) -> list[int]:
        """The items that every test has, whatever its length: those that the rules name or imply."""
        rows = [*self._opening, *self._rules, self._lengths[-1]._replace(high=math.inf)]
        suspects = self._start
        while True:
            is_suspect = np.isin(range(len(self._order)), suspects).astype(float)
            kept = np.intersect1d(suspects, assembled(rows, -is_suspect))
            if len(kept) == len(suspects):
                return list(kept.tolist())
            suspects = kept

    def _starting_weights(self) -> Floats:
        """Return each item's information at the start. In a long test, only the best few are worth planning."""
        test = self._test
        theta = test.prior.mean if test.protocol.select.start_theta is None else test.protocol.select.start_theta
        information = precision_curves(parameters(test.bank.items), np.array([float(theta)])).information[:, 0]
        if test.max_items <= HORIZON:
            return information
        return np.asarray(information - np.sort(information)[-HORIZON - 1] - 1e-3)

    def _planned(self, items: Ints, fixed: Sequence[int]) -> Array:
        """Return the items that are not fixed, as `Shadow.carried` holds them."""
        planned = self._step_position[np.setdiff1d(items, fixed)][: self._n_places]
        return np.pad(planned, (0, self._n_places - len(planned)), constant_values=NO_ITEM).astype(np.int16)

    def _arrays(self, first_count: int, start: Ints, bundle_of: Ints) -> BlueprintRows:
        rows = [row._replace(items=self._step_position[row.items]) for row in (*self._rules, *self._lengths)]
        n_items = len(self._order)
        first_marked = max(first_count, len(rows) - _N_MARKS)
        marks = np.zeros(n_items, np.uint64)
        for bit, row in enumerate(rows[first_marked:]):
            marks[row.items] |= np.uint64(1 << bit)
        matrix = matrix_of(rows, n_items)
        sizes = np.bincount(bundle_of)
        firsts = np.flatnonzero(sizes > 1)
        next_in_bundle = np.arange(n_items)
        for first in firsts:
            members = self._step_position[bundle_of == first]
            next_in_bundle[members] = np.roll(members, 1)
        return BlueprintRows(
            by_item=_sparse(matrix.tocsc()),
            by_row=_sparse(matrix),
            low=np.array([row.low for row in rows], float),
            high=np.array([row.high for row in rows], float),
            first_count=first_count,
            first_length=len(self._rules),
            first_marked=first_marked,
            marks=marks,
            order=self._order[np.argsort(self._step_position)],
            start=self._planned(start, self._test.opening),
            bundles=self._step_position[firsts],
            next_in_bundle=next_in_bundle,
            most_moves=_MOVES + _MOVES_PER_BUNDLED_ITEM * int(sizes[firsts].max(initial=0)),
        )

    def solved_after(self, answers: Levels) -> Array:
        """Return planned items for [item] answers that the step did not ask for, or none if they break the rules."""
        shown = np.flatnonzero(answers != UNASKED)
        fixed = sorted({*shown.tolist(), *self._test.opening})
        passed = np.setdiff1d(np.flatnonzero(self._order < self._order[shown].max()), fixed)
        rows = [*self._rules, counting("", fixed, len(fixed), len(fixed)), counting("", passed, 0, 0)]
        lengths = [row._replace(high=row.high + np.sum(answers[row.items] == SKIPPED)) for row in self._lengths]
        test = best_test(rows + lengths, self._weights)
        if test is None:
            test = best_test(rows, -np.ones(len(answers)))
        return self._planned(shown if test is None else test, fixed)
