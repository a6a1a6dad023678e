"""Simulate a battery: each test as it is alone, for the people whom its conditions let through."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catengine.cat.conditions import ConditionPlan
from catengine.cat.plan import Plan
from catengine.cat.state import UNASKED
from catengine.cat.walk import Tests
from catengine.compute.arrays import Array, Bools, Ints
from catengine.compute.threads import Progress, silent, spans
from catengine.errors import InputError, listed
from catengine.findings import advice
from catengine.inputs.reading import Reading
from catengine.inputs.table import Table
from catengine.simulation.battery_people import DEFAULT_CORRELATION, DrawnTogether, Traits
from catengine.simulation.people import People
from catengine.simulation.runner import Chunk, Runner
from catengine.simulation.simulator import Simulator
from catengine.simulation.tally import Tally, added_up, tally_of
from catengine.spec.bank import Bank
from catengine.spec.battery import Battery
from catengine.spec.protocol import Normal, Protocol
from catengine.spec.schema import name_key

Rules = Mapping[str, tuple[Bank, Protocol]]


class _ChunkOutcomes(NamedTuple):
    """One test's results for a chunk of people, as a condition reads them."""

    plan: Plan
    chunk: Chunk
    blanks_are_skips: bool = True

    def flagged(self) -> Bools:
        flagged = np.zeros(len(self.chunk.people.levels), bool)
        for item, least in self.plan.flag_levels.items():
            levels = self.level(item)
            flagged |= (levels != UNASKED) & ((levels < 0) | (levels >= least))
        return flagged

    def _field(self, name: str, scale: str) -> Array:
        return np.asarray(self.chunk.tests.scales[name][:, list(self.plan.scales).index(scale)])

    def side(self, scale: str) -> Array:
        return self._field("side", scale)

    def band(self, scale: str) -> Array:
        return self._field("band", scale)

    def level(self, item: int) -> Array:
        tests = self.chunk.tests
        was_shown = np.zeros(len(tests.shown), bool)
        for position in range(tests.shown.max(initial=0)):
            was_shown |= (tests.path[:, position] == item) & (position < tests.shown)
        if not self.blanks_are_skips:
            was_shown &= self.chunk.people.levels[:, item] >= 0
        return np.where(was_shown, self.chunk.people.levels[:, item], np.int8(UNASKED))


def _only(chunk: Chunk, chosen: Bools) -> Chunk:
    """Return the part of a chunk that some of its people make up."""
    if chosen.all():
        return chunk
    rows = np.flatnonzero(chosen)
    levels, theta, seeds, group = chunk.people
    theta = theta.take(rows, axis=1) if theta.size else theta
    people = People(levels.take(rows, axis=0), theta, seeds[rows], None if group is None else group[rows])
    tests = Tests(*(field.take(rows, axis=0) for field in chunk.tests))
    scale_levels = [scale.take(rows, axis=0) for scale in chunk.scale_levels]
    return Chunk(chunk.span, people, tests, scale_levels, chunk.full.take(rows, axis=1), chunk.reference.take(rows, 1))


class Taken(NamedTuple):
    """One test of a chunk of people: what it would give everyone, and who is asked it."""

    chunk: Chunk
    is_asked: Bools


def n_answers(taken: Mapping[str, Taken]) -> Ints:
    """Return each person's number of answers, in all the tests that they are asked."""
    by_test = [
        chunk.tests.scales["n_answered"].sum(axis=1, dtype=np.int64) * is_asked for chunk, is_asked in taken.values()
    ]
    return np.asarray(np.sum(by_test, axis=0))


class BatteryTally(NamedTuple):
    lengths: Ints  # [answers given in all]
    n_asked: Ints  # [test]
    n_asked_by_blanks: Ints  # [test] those whom only a blank critical item lets through
    asked: tuple[Tally, ...]  # each test's totals over those who are asked it
    kept_out: tuple[Tally, ...]  # and over the others, had they been asked


def _reading_for(test: str, rules: Rules, table: Table, reading: Reading) -> Reading:
    """Return the options that concern one test. An id that another bank has too needs the column ``TEST:ITEM``."""
    bank = rules[test][0]
    own = {name_key(item.id) for item in bank.all_items}
    others = [other for other, _ in rules.values() if not _shares_a_scale(bank, other)]
    foreign = {name_key(item.id) for other, _ in rules.values() for item in other.all_items} - own
    elsewhere = {name_key(item) for other in others for item in other.ids}
    shared = {f"{test}:{item}": item for item in bank.ids if name_key(item) in elsewhere}
    if absent := [column for column in shared if not table.has(column)]:
        raise InputError(
            f"Test {test} shares the item ids {listed(shared.values())} with another bank, so their columns could be "
            f"either's. Name the columns as in {absent[0]}."
        )
    renamed = {column: item for column, item in reading.rename.items() if name_key(item) not in foreign}
    named = {
        option: tuple(item for item in getattr(reading, option) if name_key(item) not in foreign)
        for option in ("reverse", "not_asked")
    }
    return reading.model_copy(update={"rename": renamed | shared, **named})


def _shares_a_scale(bank: Bank, other: Bank) -> bool:
    def metrics(of: Bank) -> set[str]:
        return {of.part(domain).metric for domain in of.domains} or {of.metric}

    return bool(metrics(bank) & metrics(other))


class BatterySimulator:
    """A battery's simulation that is checked and ready. `rules` has each test's bank and protocol."""

    def __init__(
        self,
        battery: Battery,
        rules: Rules,
        data: pd.DataFrame | Table | None = None,
        *,
        n: int | None = None,
        seed: int = 1,
        population: Normal | None = None,
        correlation: float | None = None,
        group: str | None = None,
        reading: Reading | None = None,
    ) -> None:
        self.battery, self.seed = battery, seed
        table, reading = None if data is None else Table.of(data), reading or Reading()
        if reading.items:
            raise InputError(advice("A battery finds its columns by name. Give {rename} in place of {items}."))
        if table is not None and correlation is not None:
            raise InputError(advice("{correlation} describes generated respondents. Drop it, or the responses."))
        any_has_groups = any(bank.groups for bank, _ in rules.values())
        self.simulators: dict[str, Simulator] = {}
        for test, (bank, protocol) in rules.items():
            try:
                options: dict[str, Any] = {"n": n, "seed": seed, "population": population}
                options["group"] = group if bank.groups or not any_has_groups else None
                options["reading"] = reading if table is None else _reading_for(test, rules, table, reading)
                self.simulators[test] = Simulator(bank, protocol, table, **options)
            except InputError as error:
                raise InputError(f"Test {test}: " + error.message) from None
        self.runners = {test: simulator.runner for test, simulator in self.simulators.items()}
        self.plans = {test: runner.plans[0] for test, runner in self.runners.items()}
        self.conditions = {
            part.test: [(when.test, ConditionPlan(when, self.plans[when.test])) for when in part.when]
            for part in battery.tests
        }
        first = next(iter(self.simulators.values()))
        self.n, self.responses = first.runner.source.n, first.responses
        self.correlation = None
        if table is None:
            self.correlation = DEFAULT_CORRELATION if correlation is None else correlation
            self.notes = self._generate(self.correlation, population)
        else:
            self._refuse_other_rows()
            self._refuse_absent_items()
            self.notes = self._of_each_test("notes")
        self.spans = spans(self.n, min(runner.source.chunk_size for runner in self.runners.values()))
        of_conditions = [fault for plans in self.conditions.values() for _, plan in plans for fault in plan.faults]
        self.faults = [*self._of_each_test("faults"), *of_conditions]
        self.warnings = [*self._of_each_test("warnings"), *of_conditions]

    def _of_each_test(self, kind: str) -> list[str]:
        return [f"{test}: " + text for test, simulator in self.simulators.items() for text in getattr(simulator, kind)]

    def _generate(self, correlation: float, population: Normal | None) -> list[str]:
        """Give the tests the same generated people, and return the notes on them."""
        traits = Traits(list(self.plans.values()), correlation, self.seed, population)
        self.runners = {test: Runner([plan], DrawnTogether(plan, self.n, traits)) for test, plan in self.plans.items()}
        notes = [
            f"{self.n:,} respondents generated from the models (seed {self.seed}; θ from "
            f"{'; '.join(dict.fromkeys(own.describe() for own in traits.distributions))})."
        ]
        if len(traits.metrics) > 1:
            notes.append(
                f"The banks do not say how their scales go together, so θ is taken to correlate {correlation:g} "
                + advice("between tests ({correlation}), and each bank's θ = 0 to describe the same people. ")
                + "What a condition keeps out depends on both, so check it on real responses."
            )
        return notes

    def _refuse_other_rows(self) -> None:
        (first, ids), *others = (
            (test, simulator.responses.sheet.ids) for test, simulator in self.simulators.items() if simulator.responses
        )
        for test, own_ids in others:
            if not np.array_equal(ids, own_ids):
                raise InputError(
                    f"The answers to tests {first} and {test} stand in different rows. A battery needs one row for "
                    "each person, with the answers to all of its tests."
                )

    def _refuse_absent_items(self) -> None:
        """An item with no column reads as skipped by everyone, which would let all through, or nobody."""
        for read, condition in (pair for conditions in self.conditions.values() for pair in conditions):
            responses = self.simulators[read].responses
            if responses and (absent := [item for item in condition.items_read if item in responses.absent]):
                raise InputError(
                    f"A condition on test {read} reads {listed(absent)}, for which {responses.sheet.table.source} has "
                    "no column. So the file cannot show whom that condition keeps out."
                )

    def _let_through(self, test: str, taken: Mapping[str, Taken], n: int, blanks_are_skips: bool = True) -> Bools:
        is_asked = np.full(n, not self.conditions[test])
        for read, condition in self.conditions[test]:
            outcomes = _ChunkOutcomes(self.plans[read], taken[read].chunk, blanks_are_skips)
            is_asked |= taken[read].is_asked & condition.is_met(outcomes)
        return is_asked

    def take(self, span: slice) -> dict[str, Taken]:
        """Give the battery to one chunk of people."""
        taken: dict[str, Taken] = {}
        for test, runner in self.runners.items():
            taken[test] = Taken(runner.run(span), self._let_through(test, taken, span.stop - span.start))
        return taken

    def took_part(self, taken: Mapping[str, Taken]) -> Bools:
        """Return who has any answer at all."""
        if self.responses is None:
            return np.ones(len(next(iter(taken.values())).is_asked), bool)
        return np.asarray(np.any([(chunk.people.levels >= 0).any(axis=1) for chunk, _ in taken.values()], axis=0))

    def _tally(self, span: slice) -> BatteryTally:
        taken = self.take(span)
        took_part = self.took_part(taken)
        lengths = n_answers(taken)
        n_items = sum(len(plan.bank) for plan in self.plans.values())
        asked, kept_out = [], []
        for test, (chunk, is_asked) in taken.items():
            plans = self.runners[test].plans
            asked.append(tally_of(plans, _only(chunk, is_asked)))
            kept_out.append(tally_of(plans, _only(chunk, ~is_asked)))
        n_asked = np.array([np.count_nonzero(is_asked & took_part) for _, is_asked in taken.values()])
        n_by_answers = n_asked
        if self.responses is not None:
            by_answers = (self._let_through(test, taken, len(took_part), blanks_are_skips=False) for test in taken)
            n_by_answers = np.array([np.count_nonzero(is_asked & took_part) for is_asked in by_answers])
        counts = np.bincount(lengths[took_part], minlength=n_items + 1)
        return BatteryTally(counts, n_asked, n_asked - n_by_answers, tuple(asked), tuple(kept_out))

    def run(self, threads: int | None = None, progress: Progress = silent) -> BatteryTally:
        """Test everyone, chunk by chunk, and return the totals."""
        return added_up(self._tally, self.spans, threads, progress)
