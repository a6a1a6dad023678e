"""Take many people through the step. People with the same answers so far share its result (memoisation)."""

from typing import NamedTuple

import numpy as np

from catengine.cat.classes import likeliest_bands
from catengine.cat.lowering import with_tree
from catengine.cat.plan import Plan
from catengine.cat.select import pick
from catengine.cat.state import Outcomes, ScaleOutcome, TestOutcome, TreeNodes, Work
from catengine.cat.step import plan_arguments, step_rows
from catengine.cat.stepper import (
    NO_STEERING,
    Steering,
    as_columns,
    for_people,
    force_classes,
    outcome_rows,
    outcomes_in,
    row_bytes,
    starting_plans,
    workspace,
)
from catengine.compute.arrays import Array, Bools, Index, Ints, Levels, Records, record_type
from catengine.compute.jit import kernel, specialised

MEMO_BYTES = 64_000_000  # for each thread
_CACHED_SLOTS = 2**17  # a table of this size stays in the processor's cache
_BATCH = 8192  # people who are walked together
_MULTIPLIER = 0x5851F42D4C957F2D  # odd, so that no two keys become one
_WORTH_SPECIALISING = 20_000  # people
_PERSON, _LOW, _HIGH, _ROW = range(4)  # the columns of the queue: who, the two halves of their key, and their step


class Memo(NamedTuple):
    """A direct-mapped hash table of steps already taken, followed by rows for the steps of the present pass.

    A set of answers is known by the XOR of 128 random bits for each answer (Zobrist hashing), so the order in
    which they were given does not matter, and two sets never share a key in practice. A shadow test does depend on that
    order, so under a blueprint the key is multiplied before each answer.
    """

    bits: Ints  # [item, level + 1, 2]; the last row of each item marks it as the one that its scale had answered last
    claims: Array  # [slot] the latest step of the present pass that belongs in this slot
    rows: Ints  # [row] each begins with its key
    outcomes: Outcomes  # views of the same rows, so that a look-up reads one cache line
    scale_of: Ints  # [item]
    order_matters: bool  # whether a rule looks at which answer came last


class Tests(NamedTuple):
    """Each person's finished test."""

    path: Array  # [person, position] the items shown
    given: Levels  # [person, position] their levels
    shown: Array  # [person] their number
    reason: Levels
    scales: Records  # [person, scale] records of `ScaleOutcome`

    @classmethod
    def empty(cls, n_people: int, longest: int, n_scales: int) -> "Tests":
        return cls(
            path=np.zeros((n_people, longest), np.int16),
            given=np.zeros((n_people, longest), np.int8),
            shown=np.empty(n_people, np.int16),
            reason=np.empty(n_people, np.int8),
            scales=np.empty((n_people, n_scales), record_type(ScaleOutcome)),
        )

    def asked(self, n_items: int, people: Ints | slice = slice(None)) -> Bools:
        """Return whether each item was shown, as [person, item]."""
        path, shown = self.path[people], self.shown[people]
        rows, places = np.nonzero(np.arange(shown.max(initial=0)) < shown[:, None])
        asked = np.zeros((len(path), n_items), bool)
        asked[rows, path[rows, places]] = True
        return asked


@kernel
def _look_up(queue: Ints, rows: Ints, claims: Array, new_people: Ints) -> int:
    """Find the row of each person's next step in a `Memo`. List a person for each new step, and count those."""
    n_slots = claims.size
    n_new = 0
    for place in range(len(queue)):
        low, high = queue[place, _LOW], queue[place, _HIGH]
        slot = np.uint64(low & (n_slots - 1))
        row: Index = slot
        if rows[row, 0] != low or rows[row, 1] != high:
            row = np.uint64(n_slots + claims[slot])
            if claims[slot] >= n_new or rows[row, 0] != low or rows[row, 1] != high:
                claims[slot] = n_new
                row = np.uint64(n_slots + n_new)
                rows[row, 0], rows[row, 1] = low, high
                new_people[n_new] = queue[place, _PERSON]
                n_new += 1
        queue[place, _ROW] = row
    return n_new


@kernel
def _carry_plans(queue: Ints, planned: Array, carried: Array) -> None:
    """Give each person the shadow test of their step, and make their key depend on the order of their answers."""
    for entry in queue:
        for place in range(carried.shape[1]):
            carried[entry[_PERSON], place] = planned[entry[_ROW], place]
        entry[_LOW] *= _MULTIPLIER
        entry[_HIGH] *= _MULTIPLIER


@kernel
def _advance(levels: Levels, seeds: Ints, shown: int, queue: Ints, memo: Memo, n_new: int, out: Tests) -> int:
    """Give each person their next item or their result, and file the new steps. Return how many people go on."""
    bits, rows, outcomes = memo.bits, memo.rows, memo.outcomes
    n_going_on = 0
    for place in range(len(queue)):
        person = np.uint64(queue[place, _PERSON])
        row = np.uint64(queue[place, _ROW])
        test: TestOutcome = outcomes.tests[row]
        if test.n_candidates == 0:
            out.shown[person], out.reason[person] = shown, test.reason
            for scale in range(out.scales.shape[1]):
                out.scales[person, scale] = outcomes.scales[row, scale]
            continue
        j = np.uint16(outcomes.candidates[row, np.uint64(pick(test.n_candidates, seeds[person], test.turn))])
        level = levels[person, j]
        out.path[person, np.uint64(shown)] = j
        out.given[person, np.uint64(shown)] = level
        answer = np.uint8(level + 1)
        low = queue[place, _LOW] ^ bits[j, answer, 0]
        high = queue[place, _HIGH] ^ bits[j, answer, 1]
        if memo.order_matters and answer > 0:  # move the scale's mark from its last answer to this one
            low ^= bits[j, -1, 0]
            for position in range(shown - 1, -1, -1):
                earlier = out.path[person, position]
                if levels[person, earlier] >= 0 and memo.scale_of[earlier] == memo.scale_of[j]:
                    low ^= bits[earlier, -1, 0]
                    break
        entry = queue[np.uint64(n_going_on)]
        entry[_PERSON], entry[_LOW], entry[_HIGH] = person, low, high
        n_going_on += 1
    n_slots = memo.claims.size
    for new_row in range(np.uint64(n_slots), np.uint64(n_slots + n_new)):
        slot = np.uint64(rows[new_row, 0] & (n_slots - 1))
        for column in range(rows.shape[1]):
            rows[slot, column] = rows[new_row, column]
    return n_going_on


class Walker:
    """Tests people under one plan, on one thread, and remembers the steps that it has taken.

    `n_people` is about how many will come. A `tree` is followed in addition to the plan's rules, and `with_bands` adds
    each scale's most likely band to the results. People whose `steering` differs share no step, and it must be said
    beforehand whether any of them `have_priors`.
    """

    def __init__(
        self,
        plan: Plan,
        n_people: int,
        *,
        with_bands: bool = False,
        have_priors: bool = False,
        tree: TreeNodes | None = None,
        memo_bytes: int = MEMO_BYTES,
    ) -> None:
        self._plan, self._with_bands = plan, with_bands
        arrays = plan.arrays if tree is None else with_tree(plan.arrays, tree)
        self._arrays = arrays = arrays._replace(uncommon=True) if have_priors else arrays
        self._n_keyed = 0  # people who have had a key of their own
        wanted_slots = 32 * n_people
        # A fixed path revisits few states. A step with bands or domains costs more than any cache miss.
        if arrays.select.width == 1 and arrays.bands is None and arrays.domains is None and arrays.blueprint is None:
            wanted_slots = min(wanted_slots, _CACHED_SLOTS)
        if plan.protocol.select.max_exposure < 1:  # nobody shares a step
            wanted_slots = 1
        n_slots = 2 ** max(min(memo_bytes // row_bytes(arrays), wanted_slots).bit_length() - 1, 0)
        self._batch = min(n_people, _BATCH)
        rows = outcome_rows(arrays, n_slots + self._batch)
        self._memo = Memo(
            bits=np.random.default_rng(0).integers(
                2**63, size=(len(plan.bank), arrays.tables.category.shape[1] + 2, 2)
            ),
            claims=np.zeros(n_slots, np.uint16),
            rows=rows.view(np.int64),
            outcomes=outcomes_in(rows, arrays),
            scale_of=np.array(plan.scale_numbers),
            order_matters=bool(arrays.stop.rules["se_gain"].any()),
        )
        self._new_outcomes = outcomes_in(rows[n_slots:], arrays)
        self._work = workspace(arrays)
        self._new_people = np.empty(self._batch, np.int64)
        self._step_rows = step_rows
        if n_people > _WORTH_SPECIALISING:
            example = Tests.empty(1, 1, 1)
            arguments = example.path, example.given, 0, self._new_people, self._work, self._new_outcomes
            self._step_rows = specialised(step_rows, *plan_arguments(arrays), *arguments)

    def walk(self, levels: Levels, seeds: Ints, people: Ints, out: Tests, steering: Steering = NO_STEERING) -> None:
        """Test these rows of [person, item] levels. A missing response is a skip, exactly as in a session."""
        carried = starting_plans(self._arrays, len(levels))
        work = for_people(self._work, self._arrays, steering, carried)
        for start in range(0, len(people), max(self._batch, 1)):
            batch = people[start : start + self._batch]
            queue = np.zeros((len(batch), 4), np.int64)
            queue[:, _PERSON] = batch
            queue[:, _LOW] = 1  # an empty slot's key is 0
            if steering.is_personal:
                queue[:, _LOW] += 1 + self._n_keyed + np.arange(len(batch))
                self._n_keyed += len(batch)
            shown = 0
            while len(queue):  # everyone takes their first step, then their second, so that look-ups overlap in time
                n_new = _look_up(queue, self._memo.rows, self._memo.claims, self._new_people)
                if n_new:
                    self._take_steps(out, shown, self._new_people[:n_new], work)
                if carried.size:
                    _carry_plans(queue, self._memo.outcomes.planned, carried)
                queue = queue[: _advance(levels, seeds, shown, queue, self._memo, n_new, out)]
                shown += 1

    def _take_steps(self, tests: Tests, shown: int, people: Ints, work: Work) -> None:
        def answers_of(rows: Ints) -> Levels:
            chosen = people[rows]
            return as_columns(tests.path[chosen, :shown], tests.given[chosen, :shown], len(self._plan.bank))

        outcomes = self._new_outcomes
        self._step_rows(*plan_arguments(self._arrays), tests.path, tests.given, shown, people, work, outcomes)
        force_classes(self._plan, answers_of, outcomes.scales[: len(people)])
        for number, scale in enumerate(self._plan.scales.values()):
            if not (self._with_bands and scale.band_names):
                continue
            ended = np.flatnonzero(outcomes.tests["n_candidates"][: len(people)] == 0)
            if ended.size:
                levels = scale.past_gate(scale.columns_of(answers_of(ended)))
                outcomes.scales["band"][ended, number] = likeliest_bands(scale, levels)


def walk_all(plan: Plan, levels: Levels, tree: TreeNodes | None = None, memo_bytes: int = MEMO_BYTES) -> Tests:
    """Test every row of [person, item] levels under a plan that picks nothing at random."""
    tests = Tests.empty(len(levels), len(plan.bank), len(plan.scales))
    everyone = np.arange(len(levels))
    Walker(plan, len(levels), tree=tree, memo_bytes=memo_bytes).walk(levels, everyone, everyone, tests)
    return tests
