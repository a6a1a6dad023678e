"""The work done on each chunk of respondents: their adaptive tests, and their full forms."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from catengine.cat.earlier import Histories
from catengine.cat.exposure import with_exposure_limit
from catengine.cat.plan import Plan
from catengine.cat.sampling import drawn_for_full_form
from catengine.cat.scale_plan import ScalePlan
from catengine.cat.score import FullForm
from catengine.cat.state import UNASKED
from catengine.cat.stepper import NO_STEERING, Steering
from catengine.cat.stop import settled_side, side_of
from catengine.cat.totals import sum_range
from catengine.cat.walk import Tests, Walker
from catengine.compute.arrays import Floats, Ints, Levels
from catengine.compute.jit import kernel
from catengine.compute.threads import spans
from catengine.simulation.people import Drawn, People, Replayed
from catengine.spec.protocol import Protocol


@dataclass(frozen=True)
class Chunk:
    """Some people, with their adaptive tests and each scale's own full form."""

    span: slice
    people: People
    tests: Tests
    scale_levels: list[Levels]  # each scale's columns of `people.levels`
    full: Floats  # [scale, person, 2] θ and its SE
    reference: Levels  # [scale, person] the full form's class

    @property
    def given(self) -> Levels:
        """The answers that the tests asked for, as [person, item]."""
        levels = self.people.levels
        return np.where(self.tests.asked(levels.shape[1]), levels, np.int8(UNASKED))


@kernel
def _sides(sizes: Ints, cut_levels: int, cut: float, levels: Levels, full: Floats, rows: Ints, out: Levels) -> None:
    for p in rows:
        if cut_levels > 0:
            given, room = sum_range(sizes, levels[p])
            out[p] = settled_side(cut_levels, given, room)
        else:
            out[p] = side_of(full[p, 0], cut)


def reference_sides(scale: ScalePlan, levels: Levels, full: Floats, rows: Ints, out: Levels) -> None:
    """Write the full form's class: by the observed sum under a cut-off on the sum, and otherwise by its θ."""
    _sides(scale.tables.levels, scale.cut_levels, scale.rules.cut, levels, full, rows, out)


class Runner:
    """Runs any chunk of a source, on any thread. `plans` has one plan for each group.

    Generated people can be tested on several occasions, of which the last is the one that `run` returns.
    """

    def __init__(self, plans: list[Plan], source: Drawn | Replayed, n_occasions: int = 1) -> None:
        self.plans, self.source, self.n_occasions = plans, source, n_occasions
        self.spans = spans(source.n, source.chunk_size)
        self._full_forms = [[FullForm(scale.tables, source.n) for scale in plan.scales.values()] for plan in plans]
        self._thread = threading.local()

    def under(self, protocol: Protocol) -> "Runner":
        """Return a runner of the same people under other rules."""
        return Runner([plan.under(protocol) for plan in self.plans], self.source, self.n_occasions)

    def _walker(self, plan: Plan, share: float = 1.0, have_priors: bool = False) -> Walker:
        """Return this thread's walker for a plan, which about so large a share of the people take."""
        walkers: dict[tuple[Plan, bool], Walker] = vars(self._thread).setdefault("walkers", {})
        if (plan, have_priors) not in walkers:
            n_people = math.ceil(share * self.source.n)
            walkers[plan, have_priors] = Walker(plan, n_people, with_bands=True, have_priors=have_priors)
        return walkers[plan, have_priors]

    def _test(self, people: People, steering: Steering) -> Tests:
        """Test people: by the full form if they are drawn for it, and otherwise adaptively."""
        first_plan = self.plans[0]
        n_people, n_items = people.levels.shape
        keeps_limit = isinstance(self.source, Drawn) and not first_plan.protocol.full_form_share  # and has no skips
        tests = Tests.empty(n_people, first_plan.max_items if keeps_limit else n_items, len(first_plan.scales))
        for group, plan in enumerate(self.plans):
            rows = people.in_group(group)
            if share := plan.protocol.full_form_share:
                is_drawn = drawn_for_full_form(plan.protocol, people.seeds[rows])
                self._walker(plan.full_form, share).walk(people.levels, people.seeds, rows[is_drawn], tests)
                rows = rows[~is_drawn]
            walker = self._walker(plan, have_priors=steering.priors.size > 0)
            walker.walk(people.levels, people.seeds, rows, tests, with_exposure_limit(plan, steering, people.seeds))
        return tests

    def occasions(self, span: slice) -> Iterator[tuple[People, Tests]]:
        """Test one chunk of people on each occasion, as sessions that are given their earlier results would."""
        people = self.source[span]
        tests = self._test(people, NO_STEERING)
        yield people, tests
        if not isinstance(self.source, Drawn) or self.n_occasions == 1:
            return
        histories = Histories(self.plans[0], len(people.levels))
        for occasion in range(1, self.n_occasions):
            histories.add(tests)
            people = self.source.again(span, people, occasion)
            tests = self._test(people, histories.steering)
            yield people, tests

    def run(self, span: slice) -> Chunk:
        """Test one chunk of people, and score their full forms."""
        people, tests = deque(self.occasions(span), maxlen=1).pop()
        first_plan = self.plans[0]
        n_people, n_scales = tests.scales.shape
        scale_levels = [scale.columns_of(people.levels) for scale in first_plan.scales.values()]
        full = np.empty((n_scales, n_people, 2))
        reference = np.empty((n_scales, n_people), np.int8)
        for group, plan in enumerate(self.plans):
            rows = people.in_group(group)
            for number, scale in enumerate(plan.scales.values()):
                levels = scale_levels[number]
                self._full_forms[group][number].score(plan.arrays.estimator, levels, rows, full[number])
                reference_sides(scale, levels, full[number], rows, reference[number])
        return Chunk(span, people, tests, scale_levels, full, reference)
