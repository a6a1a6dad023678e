"""The one step of an adaptive test: from the answers so far to the items that may come next, or to the result."""

import math

import numpy as np

from catengine.cat.constraints import close_enemies, close_gate, keep_blocks_and_content
from catengine.cat.domains import ANY_SCALE, borrow, choose_eligible, expected_gain, select_on_borrowed, whole_reason
from catengine.cat.estimate import eap_by_product, estimate
from catengine.cat.select import NO_HOLD, aim, best_items, next_hold
from catengine.cat.shadow import (
    close_passed_scales,
    has_planned_items,
    item_still_due,
    take_up_shadow,
    update_shadow,
    weigh_items,
)
from catengine.cat.state import (
    GO_ON,
    NO_CLASS,
    NO_ITEM,
    TIE,
    UNASKED,
    AllBands,
    BlueprintRows,
    Domains,
    Outcomes,
    Reason,
    ScaleOutcome,
    ScaleState,
    StepArrays,
    TestOutcome,
    Work,
)
from catengine.cat.stop import final_class, reason_to_stop
from catengine.compute.arrays import Array, Bools, Index, Ints, Levels, Records
from catengine.compute.jit import CompileSwitch, helper, kernel, merged_helper
from catengine.irt.tables import tables_between


@merged_helper
def _take_answers(
    uncommon: CompileSwitch, plan: StepArrays, path: Array, given: Levels, work: Work, scales: Records
) -> None:
    """Enter one person's answers in `work`, and count them for each scale."""
    for scale in range(scales.size):
        work.states[scale].n_shown = work.states[scale].n_counted = work.states[scale].n_gated = 0
    for position in range(path.size):
        level = given[position]
        if level == UNASKED:
            continue
        j = np.uint64(plan.step_position[np.uint16(path[position])])
        work.answers[j] = level
        work.open[j] = False
        scale = plan.scale_of[j]
        state: ScaleState = work.states[np.uint64(scale)]
        state.n_shown += 1
        if level < 0:
            continue
        state.last_answered = np.int64(j) - plan.first_item[np.uint64(scale)]
        counted = work.counted[np.uint64(scale)]
        place = state.n_counted
        # Random picks can give the same answers in any order, and those must round alike.
        while plan.select.width > 1 and place > 0 and counted[place - 1] > state.last_answered:
            counted[place] = counted[place - 1]
            place -= 1
        counted[np.uint64(place)] = state.last_answered
        state.n_counted += 1
    for scale in range(scales.size):
        scales[scale].n_answered = work.states[scale].n_counted
        if uncommon is not None:
            work.states[scale].n_gated = close_gate(plan, scale, work)


@helper
def _clear_answers(is_constrained: bool, step_position: Ints, path: Array, answers: Levels, is_open: Bools) -> None:
    """Leave every item unasked and open again."""
    for position in range(answers.size if is_constrained else path.size):
        j = np.uint64(position if is_constrained else step_position[np.uint16(path[position])])
        answers[j] = UNASKED
        is_open[j] = True


@helper
def _any(values: Bools) -> bool:
    for value in values:  # noqa: SIM110 (numba has no generators)
        if value:
            return True
    return False


@helper
def _assess(
    uncommon: CompileSwitch,
    bands: AllBands | None,
    plan: StepArrays,
    scale: Index,
    has_borrowed: bool,
    work: Work,
    outcome: ScaleOutcome,
) -> None:
    """Score one scale on its own answers, find whether it is finished, and leave open the items that it may ask."""
    start, end = plan.first_item[scale], plan.first_item[scale + 1]
    tables = tables_between(plan.tables, start, end)
    answers = work.answers[start:end]
    state: ScaleState = work.states[scale]

    counted = work.counted[scale][: state.n_counted]
    mean, sd = eap_by_product(tables, plan.factors, start, counted, answers, work.factor_rows, work.posterior[scale])
    theta, se = estimate(uncommon, tables, plan.estimator, counted, answers, mean, sd)
    outcome.own_theta, outcome.own_se = theta, se
    if not has_borrowed:
        outcome.theta, outcome.se = theta, se
    state.theta = theta if math.isfinite(theta) else mean
    if outcome.n_answered == 0:
        state.theta = plan.select.start_theta

    reason, side, designed_item = reason_to_stop(
        uncommon, bands, plan, scale, tables, counted, answers, mean, sd, work, outcome
    )
    if designed_item != NO_ITEM and plan.stop.card.items.size == 0 and not work.open[designed_item]:
        designed_item = NO_ITEM  # an enemy of the tree's item was shown
    if uncommon is not None:
        keep_blocks_and_content(plan.select, scale, start, tables, answers, work)
    if reason == GO_ON and designed_item == NO_ITEM and not _any(work.open[start:end]):
        reason = Reason.EXHAUSTED.value
    outcome.reason, outcome.side = reason, side
    state.designed_item = designed_item
    state.is_eligible = reason == GO_ON


@helper
def _follow_blueprint(
    blueprint: BlueprintRows,
    domains: Domains | None,
    plan: StepArrays,
    whose_turn: int,
    work: Work,
    scales: Records,
    planned: Array,
) -> int:
    """Update the shadow test, and take up again the scales whose items it needs. Return whose turn it then is."""
    for scale in range(scales.size):
        is_to_come = ANY_SCALE < whose_turn < scale and scales[scale].reason == GO_ON
        weigh_items(plan, scale, work.states[scale].is_eligible or is_to_come, work)
    if domains is not None and domains.together:
        close_passed_scales(plan, work)
    update_shadow(blueprint, plan, work, planned)
    for scale in range(scales.size):
        work.states[scale].is_eligible |= has_planned_items(plan, scale, work)
    if domains is None or not domains.together:
        return whose_turn
    first_eligible = ANY_SCALE
    for scale in range(scales.size):
        if first_eligible == ANY_SCALE and work.states[scale].is_eligible:
            first_eligible = scale
        work.states[scale].is_eligible = scale == first_eligible
    return whose_turn if first_eligible == ANY_SCALE else first_eligible


@merged_helper
def _least_held_items(
    uncommon: CompileSwitch,
    bands: AllBands | None,
    blueprint: BlueprintRows | None,
    plan: StepArrays,
    scale: Index,
    outcome: ScaleOutcome,
    work: Work,
) -> int:
    """Put the best of a scale's items that are least held back in `work.best`. Return their number."""
    hold = 0
    while True:
        n_best = best_items(uncommon, bands, blueprint, plan, scale, outcome.n_answered, hold, work)
        if uncommon is None or n_best > 0:
            return n_best
        hold = next_hold(plan, scale, hold, work)
        if hold == NO_HOLD:
            return n_best


@helper
def _choose(
    uncommon: CompileSwitch,
    bands: AllBands | None,
    domains: Domains | None,
    blueprint: BlueprintRows | None,
    plan: StepArrays,
    work: Work,
    out: Outcomes,
    row: int,
) -> None:
    """Write the items that may come next: an opening item, a designed test's item, or one scale's best items."""
    scales, candidates = out.scales[row], out.candidates[row]
    test: TestOutcome = out.tests[row]
    whose_turn = ANY_SCALE
    if domains is not None:
        whose_turn = choose_eligible(domains, plan, work, scales)
    for scale in range(scales.size):
        if blueprint is None and not work.states[scale].is_eligible:
            continue
        if domains is not None:
            select_on_borrowed(domains, plan, scale, work)
        aim(uncommon, plan, scale, work)
    if blueprint is not None:
        whose_turn = _follow_blueprint(blueprint, domains, plan, whose_turn, work, scales, out.planned[row])
    test.n_candidates = test.turn = 0
    for j in plan.select.opening:
        may_open = whose_turn == ANY_SCALE or plan.first_item[whose_turn] <= j < plan.first_item[whose_turn + 1]
        if work.answers[j] == UNASKED and may_open:
            candidates[0] = plan.bank_position[j]
            test.n_candidates = 1
            return

    best_gain = 0.0
    for scale in range(scales.size):
        state: ScaleState = work.states[scale]
        if not state.is_eligible:
            continue
        if state.designed_item == NO_ITEM:
            n_best = _least_held_items(uncommon, bands, blueprint, plan, scale, scales[scale], work)
        else:
            n_best = 1
            work.best[0] = state.designed_item
        if n_best == 0:
            if blueprint is not None and scales[scale].reason == GO_ON:
                scales[scale].reason = Reason.EXHAUSTED.value
            continue
        gain = 0.0
        if domains is not None:
            gain = expected_gain(domains, plan, scale, n_best, work, scales)
        if test.n_candidates == 0 or gain - TIE * abs(gain) > best_gain:
            best_gain = gain
            test.n_candidates, test.turn = n_best, state.n_shown
            for place in range(n_best):
                candidates[place] = plan.bank_position[plan.first_item[scale] + work.best[place]]
    if blueprint is not None and test.n_candidates == 0:
        due = item_still_due(blueprint, plan, work)
        if due != NO_ITEM:
            test.n_candidates, candidates[0] = 1, plan.bank_position[due]


@merged_helper
def _conclude(domains: Domains | None, plan: StepArrays, work: Work, scales: Records, test: TestOutcome) -> None:
    """Give each scale its class if the test is over, and none if it goes on."""
    test.reason = GO_ON
    for scale in range(scales.size):
        outcome: ScaleOutcome = scales[scale]
        if test.n_candidates > 0:
            outcome.side, outcome.decided = NO_CLASS, False
            continue
        if outcome.reason == GO_ON:  # the whole test reached its limit
            outcome.reason = Reason.MAX_ITEMS.value
        outcome.side, outcome.decided = final_class(plan, scale, work, outcome)
        test.reason = outcome.reason
    if domains is not None and test.n_candidates == 0:
        test.reason = whole_reason(domains, plan.first_item, scales)


def plan_arguments(
    plan: StepArrays,
) -> tuple[CompileSwitch, AllBands | None, Domains | None, BlueprintRows | None, StepArrays]:
    """Return the first arguments of `step_rows`."""
    return plan.uncommon, plan.bands, plan.domains, plan.blueprint, plan


@kernel
def step_rows(
    uncommon: CompileSwitch,
    bands: AllBands | None,
    domains: Domains | None,
    blueprint: BlueprintRows | None,
    plan: StepArrays,
    paths: Array,
    given: Levels,
    n_shown: int,
    people: Ints,
    work: Work,
    out: Outcomes,
) -> None:
    """Take the step for each of `people`, and write the outcomes to the first rows of `out`.

    uncommon, bands, domains, blueprint : the plan's own. Numba leaves out code for None in an argument, not in a field
    paths : [person, position] int16: the items' positions in the bank, in the order shown
    given : [person, position] their levels, or SKIPPED. An item that is UNASKED here is passed over
    n_shown : how many positions count
    """
    for row in range(people.size):
        person = np.uint64(people[row])
        path = paths[person][:n_shown]
        scales = out.scales[row]
        _take_answers(uncommon, plan, path, given[person], work, scales)
        close_enemies(plan.select, work.answers, work.open)
        if uncommon is not None:
            for scale in range(scales.size):
                work.states[scale].person = people[row]
        if blueprint is not None:
            take_up_shadow(blueprint, plan, path, person, work)
        if domains is not None:
            borrow(domains, plan, work, scales)
        for scale in range(scales.size):
            _assess(uncommon, bands, plan, scale, domains is not None, work, scales[scale])
        _choose(uncommon, bands, domains, blueprint, plan, work, out, row)
        _conclude(domains, plan, work, scales, out.tests[row])
        _clear_answers(plan.select.is_constrained, plan.step_position, path, work.answers, work.open)
