"""Call the step from Python. Sessions, the simulator, `score` and the tree export all come through here."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from catengine.cat.classes import probable_sides
from catengine.cat.plan import Plan
from catengine.cat.plans import once_per_plan
from catengine.cat.shadow import empty_shadow
from catengine.cat.state import (
    BY_PROBABILITY,
    UNASKED,
    Outcomes,
    ScaleOutcome,
    ScaleState,
    StepArrays,
    TestOutcome,
    Work,
)
from catengine.cat.step import plan_arguments, step_rows
from catengine.cat.totals import sum_work
from catengine.compute.arrays import CACHE_LINE, Array, Floats, Ints, Levels, Records, aligned_zeros, record_type
from catengine.compute.jit import specialised
from catengine.compute.threads import in_order, spans
from catengine.irt.propagation import empty_belief
from catengine.irt.vector import ROWS_IN_A_PASS

_KEY_BYTES = 16  # at the start of each row of outcomes, for the simulator's hash table
_ROWS_AT_ONCE = 8192
_ONLY_PERSON = np.zeros(1, np.int64)
_NO_PRIORS, _NO_HOLDS = np.empty((0, 0)), np.empty((0, 0), np.int16)


class Steering(NamedTuple):
    """What steers each person's selection besides their answers. None of it enters a score."""

    priors: Floats = _NO_PRIORS  # [person, 2] the mean and SD of a normal prior for selection, or NaN
    holds: Array = _NO_HOLDS  # [person, position in the bank], as `Work.holds`

    @property
    def is_personal(self) -> bool:
        return self.priors.size > 0 or self.holds.size > 0


NO_STEERING = Steering()


def _n_places(arrays: StepArrays) -> int:
    return 0 if arrays.blueprint is None else len(arrays.blueprint.start)


def starting_plans(arrays: StepArrays, n_people: int) -> Array:
    """Return `Shadow.carried` for people who have answered nothing."""
    if arrays.blueprint is None:
        return np.empty((n_people, 0), np.int16)
    return np.tile(arrays.blueprint.start, (n_people, 1))


def for_people(work: Work, arrays: StepArrays, steering: Steering, carried: Array | None) -> Work:
    """Return the scratch space with the rows of some people."""
    holds = steering.holds.take(arrays.bank_position, axis=1) if steering.holds.size else steering.holds
    shadow = None if work.shadow is None or carried is None else work.shadow._replace(carried=carried)
    earlier = _NO_PRIORS
    if steering.priors.size:
        earlier = -0.5 * ((arrays.tables.nodes - steering.priors[:, :1]) / steering.priors[:, 1:]) ** 2
    return work._replace(earlier=earlier, holds=holds, shadow=shadow)


def workspace(arrays: StepArrays) -> Work:
    """Return scratch space for one thread. Its steps follow the answers alone, until `for_people` adds more."""
    tables, width = arrays.tables, arrays.select.width
    n_scales = len(arrays.stop.rules)
    n_items = len(tables.levels)
    return Work(
        answers=np.full(n_items, UNASKED, np.int8),
        spare_answers=np.empty(n_items, np.int8),
        open=np.ones(n_items, np.bool_),
        counted=np.empty((n_scales + 1, n_items), np.int64),
        states=np.empty(n_scales, record_type(ScaleState)),
        posterior=np.empty((n_scales + 1, len(tables.nodes))),
        factor_rows=np.empty(n_items + ROWS_IN_A_PASS, np.uint64),
        best=np.empty(width, np.int64),
        merit=np.empty(width),
        thetas=np.empty(2),
        log_p=np.empty((tables.log_p.shape[1], 2)),
        sums=None if arrays.bands is None else sum_work(tables, len(arrays.bands.bands.starts)),
        earlier=_NO_PRIORS,
        holds=_NO_HOLDS,
        shadow=None if arrays.blueprint is None else empty_shadow(arrays.blueprint),
        belief=None if arrays.domains is None else empty_belief(n_scales, len(tables.nodes)),
    )


def _offsets(arrays: StepArrays) -> tuple[int, int, int]:
    """Return where a row's candidates and its scales begin, and its size, in bytes."""
    candidates = _KEY_BYTES + record_type(TestOutcome).itemsize
    scales = candidates + 2 * (arrays.select.width + _n_places(arrays))
    scales += -scales % 8
    size = scales + len(arrays.stop.rules) * record_type(ScaleOutcome).itemsize
    return candidates, scales, size + -size % CACHE_LINE


def row_bytes(arrays: StepArrays) -> int:
    """Return the size of one outcome: whole cache lines, of which the first says how the test goes on."""
    return _offsets(arrays)[2]


def outcome_rows(arrays: StepArrays, n_rows: int) -> Floats:
    """Return zeroed memory for outcomes, with one row to spare."""
    return aligned_zeros((n_rows + 1, row_bytes(arrays) // 8))  # views of a single row would be another type to numba


def outcomes_in(rows: Floats, arrays: StepArrays) -> Outcomes:
    """Return the fields of `outcome_rows`, or of its last rows."""
    candidates, scales, size = _offsets(arrays)
    scale_type = record_type(ScaleOutcome)
    n_scales = len(arrays.stop.rules)
    return Outcomes(
        np.ndarray(len(rows), record_type(TestOutcome), rows, _KEY_BYTES, (size,)),
        np.ndarray((len(rows), arrays.select.width), np.int16, rows, candidates, (size, 2)),
        np.ndarray((len(rows), _n_places(arrays)), np.int16, rows, candidates + 2 * arrays.select.width, (size, 2)),
        np.ndarray((len(rows), n_scales), scale_type, rows, scales, (size, scale_type.itemsize)),
    )


def as_columns(paths: Array, given: Levels, n_items: int) -> Levels:
    """Return [person, position] answers as [person, item]."""
    answers = np.full((len(paths), n_items), UNASKED, np.int8)
    answers[np.arange(len(paths))[:, None], paths] = given
    return answers


def force_classes(plan: Plan, answers_of: Callable[[Ints], Levels], scales: Records) -> None:
    """Give the more probable side to the scales that the step left with an undetermined total.

    `answers_of` gives some rows of `scales` as [row, item]. Outside the step, only the tests that need this compile it.
    """
    for number, scale in enumerate(plan.scales.values()):
        if not scale.rules.by_probability:
            continue
        outcomes = scales[:, number]
        forced = (outcomes["side"] == BY_PROBABILITY).nonzero()[0]
        if forced.size:
            levels = scale.past_gate(scale.columns_of(answers_of(forced)))
            sides, is_clear = probable_sides(scale, levels)
            outcomes["side"][forced] = sides
            outcomes["decided"][forced] = is_clear & (not scale.rules.has_test)


def take_steps(
    plan: Plan, arrays: StepArrays, paths: Array, given: Levels, carried: Array | None = None, classifies: bool = True
) -> Outcomes:
    """Take the step for each row of [row, position] answers. Without `classifies`, forced classes are left open.

    Under a blueprint, `carried` has each row's `Outcomes.planned` of the step before.
    """
    work = for_people(workspace(arrays), arrays, NO_STEERING, carried)
    n_rows, n_shown = paths.shape
    outcomes = outcomes_in(outcome_rows(arrays, n_rows), arrays)
    step_rows(*plan_arguments(arrays), paths, given, n_shown, np.arange(n_rows), work, outcomes)
    outcomes = Outcomes(*(field[:n_rows] for field in outcomes))
    if classifies:
        force_classes(plan, lambda rows: as_columns(paths[rows], given[rows], len(plan.bank)), outcomes.scales)
    return outcomes


def borrowed_scores(plan: Plan, answers: Levels, threads: int | None = None) -> Floats:
    """Return each scale's θ and SE given all of a row's answers, as [row, scale, 2]."""
    arrays = plan.full_length_arrays
    scores = np.empty((len(answers), len(plan.scales), 2))

    def score_span(span: slice) -> None:
        given = np.ascontiguousarray(answers[span])
        paths = np.tile(np.arange(len(plan.bank), dtype=np.int16), (len(given), 1))
        scales = take_steps(plan, arrays, paths, given, classifies=False).scales
        scores[span, :, 0] = scales["theta"]
        scores[span, :, 1] = scales["se"]

    list(in_order(score_span, spans(len(answers), _ROWS_AT_ONCE), threads))
    return scores


@once_per_plan
def _single_step(plan: Plan, has_earlier: bool, is_past_limit: bool) -> tuple[StepArrays, Callable[..., None]]:
    """Return a plan's arrays, and the step under them, for the other arguments of a `Stepper`."""
    arrays = plan.with_blueprint(plan.full_length_arrays) if is_past_limit else plan.arrays
    if has_earlier:
        arrays = arrays._replace(uncommon=True)
    paths, given = np.empty((1, 0), np.int16), np.empty((1, 0), np.int8)
    outcomes = outcomes_in(outcome_rows(arrays, 1), arrays)
    step = specialised(step_rows, *plan_arguments(arrays), paths, given, 0, _ONLY_PERSON, workspace(arrays), outcomes)
    return arrays, partial(step, *plan_arguments(arrays))


class Stepper:
    """Takes the step for one person, whose `steering` has one row.

    `answers` has their levels in the bank's order, and changes only through `record`.
    """

    def __init__(self, plan: Plan, steering: Steering = NO_STEERING) -> None:
        self._plan, self._steering = plan, steering
        self.answers: Levels = np.full(len(plan.bank), UNASKED, np.int8)
        self._path = np.empty((1, len(plan.bank)), np.int16)
        self._given = np.empty((1, len(plan.bank)), np.int8)
        self._places: dict[int, int] = {}  # of the items shown, in the path
        self._log: list[tuple[int, int]] = []
        self._test: TestOutcome | None = None  # the outcome for the present answers, once the step is taken
        self._carried = starting_plans(plan.arrays, 1) if plan.protocol.blueprint else None
        self._has_strayed = False  # whether an item was recorded that the step had not offered
        self._prepare(is_past_limit=False)

    def _prepare(self, is_past_limit: bool) -> None:
        self._is_past_limit = is_past_limit
        self._arrays, self._step_rows = _single_step(self._plan, self._steering.priors.size > 0, is_past_limit)
        self._work = workspace(self._arrays)
        if self._steering.is_personal or self._carried is not None:
            self._work = for_people(self._work, self._arrays, self._steering, self._carried)
        self._outcomes = outcomes_in(outcome_rows(self._arrays, 1), self._arrays)
        self.candidates: Array = self._outcomes.candidates[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Stepper, (self._plan, self._steering), (self._log,)  # copies of views would come apart

    def __setstate__(self, state: tuple[list[tuple[int, int]]]) -> None:
        for j, level in state[0]:
            self.record(j, level)

    def record(self, j: int, level: int) -> None:
        """Enter a level or SKIPPED for the item at j in the bank. An item that was shown before keeps its place."""
        # A shadow test depends on every step so far, so a resumed session must take each of them once.
        if self._carried is not None and not self._has_strayed:
            n_offered = self.take().n_candidates
            self._has_strayed = j not in self._places and j not in self.candidates[:n_offered]
        place = self._places.setdefault(j, len(self._places))
        self._path[0, place] = j
        self._given[0, place] = self.answers[j] = level
        self._log.append((j, level))
        self._test = None

    def take(self) -> TestOutcome:
        """Take the step if the answers have changed. Its items are in `candidates`, and its results in `scales`."""
        if self._test is not None:
            return self._test
        n_shown, limit = len(self._places), self._plan.max_items
        is_past_limit = n_shown > limit and np.count_nonzero(self.answers >= 0) > limit
        if is_past_limit != self._is_past_limit:
            self._prepare(bool(is_past_limit))
        if self._carried is not None and self._has_strayed:
            self._carried[0] = self._plan.shadow_plan.solved_after(self.answers)
        self._step_rows(self._path, self._given, n_shown, _ONLY_PERSON, self._work, self._outcomes)
        if self._carried is not None:
            self._carried[0] = self._outcomes.planned[0]
        self._test = TestOutcome(*self._outcomes.tests.item(0))
        if self._test.n_candidates == 0:
            force_classes(self._plan, lambda _: self.answers[None], self.scales)
        return self._test

    @property
    def scales(self) -> Records:
        """The last step's records of `ScaleOutcome`, as [1, scale]."""
        return self._outcomes.scales[:1]

    def scale_outcome(self, number: int = 0) -> ScaleOutcome:
        """Return one scale's result of the last step."""
        return ScaleOutcome(*self._outcomes.scales.item(0, number))
