"""The blueprint's part of the step: keep a shadow test that meets it (van der Linden and Reese 1998).

Only an item of some feasible shadow test is asked, and the test is over only when no item is planned. So the
blueprint always holds. The shadow test is not solved afresh for each item. It is carried from the last step, and
improved by local search.
"""

import math

import numpy as np

from catengine.cat.exchange import (
    add_to_totals,
    can_join,
    excess_change,
    is_feasible,
    lightest_partner,
    mark_tight_rows,
    move,
    repair,
)
from catengine.cat.ranking import nearest_stretch
from catengine.cat.state import (
    FIXED,
    LEFT_OUT,
    NO_ITEM,
    PLANNED,
    SKIPPED,
    TIE,
    UNASKED,
    BlueprintRows,
    Shadow,
    ShadowState,
    StepArrays,
    Work,
)
from catengine.compute.arrays import Array, Bools, Floats, Index, record_type
from catengine.compute.jit import helper, large_helper

HORIZON = 50  # items are planned beyond this number only where a rule needs them
_N_CHAINS = 16  # in each step, for the heaviest items that no single exchange lets in
_N_PASSES = 3
_HOLD_DISCOUNT = 1000.0
_COST_OF_ASKING = 100.0  # an item of a finished scale, in weight


def empty_shadow(rows: BlueprintRows) -> Shadow:
    """Return scratch space for the shadow test."""
    n_items, n_rows = len(rows.order), len(rows.low)
    return Shadow(
        carried=rows.start[None],
        state=np.zeros(1, record_type(ShadowState)),
        planned=np.empty(len(rows.start) + rows.most_moves, np.int64),
        status=np.empty(n_items, np.int8),
        weights=np.empty(n_items),
        totals=np.empty(n_rows),
        low=np.empty(n_rows),
        high=np.empty(n_rows),
        n_skipped=np.empty(n_rows),
        moved=np.empty(rows.most_moves, np.int64),
    )


@helper
def _fix_items(rows: BlueprintRows, plan: StepArrays, path: Array, work: Work, shadow: Shadow) -> int:
    """Begin the shadow test with the items shown and the opening items. Return the highest order among them."""
    for row in range(shadow.totals.size):
        shadow.totals[row] = shadow.n_skipped[row] = 0
    for j in range(shadow.status.size):
        shadow.status[j] = LEFT_OUT
    highest_order = 0
    for position in path:
        j = plan.step_position[position]
        shadow.status[j] = FIXED
        add_to_totals(rows, shadow, j, 1.0)
        highest_order = max(highest_order, rows.order[j])
        if work.answers[j] == SKIPPED:
            for entry in range(rows.by_item.starts[j], rows.by_item.starts[j + 1]):
                shadow.n_skipped[rows.by_item.indices[entry]] += 1
    for j in plan.select.opening:
        if work.answers[j] == UNASKED:
            shadow.status[j] = FIXED
            add_to_totals(rows, shadow, j, 1.0)
    return highest_order


@large_helper
def take_up_shadow(rows: BlueprintRows, plan: StepArrays, path: Array, person: Index, work: Work) -> None:
    """Rebuild a person's shadow test, and close the items that those shown have ruled out."""
    shadow: Shadow = work.shadow  # type: ignore[assignment]
    is_open, status = work.open, shadow.status
    highest_order = _fix_items(rows, plan, path, work, shadow)
    for j in range(is_open.size):
        is_open[j] &= (rows.order[j] >= highest_order) | (status[j] == FIXED)
    for row in range(rows.first_count, rows.first_length):
        if shadow.totals[row] >= rows.high[row]:
            for entry in range(rows.by_row.starts[row], rows.by_row.starts[row + 1]):
                j = rows.by_row.indices[entry]
                is_open[j] &= status[j] == FIXED
    shadow.state[0].n_planned = 0
    for j in shadow.carried[person]:
        if j != NO_ITEM and is_open[j] and status[j] == LEFT_OUT:
            move(rows, shadow, np.int64(j))


@helper
def weigh_items(plan: StepArrays, scale: Index, is_wanted: bool, work: Work) -> None:
    """Weigh a scale's items by their information at its θ. Unless more of them are wanted, each is a loss."""
    shadow: Shadow = work.shadow  # type: ignore[assignment]
    start, end = plan.first_item[scale], plan.first_item[scale + 1]
    stretch = nearest_stretch(plan.select.ranking, work.states[scale].theta)
    ranked, information = plan.select.ranking.items[stretch], plan.select.ranking.bounds[stretch]
    weights = shadow.weights[start:end]
    for place in range(np.uint64(start), np.uint64(end)):
        weights[np.uint16(ranked[place])] = information[place]
    if work.holds.size > 0:
        holds = work.holds[work.states[scale].person][start:end]
        for j in range(weights.size):
            weights[j] /= 1 + _HOLD_DISCOUNT * holds[j] * holds[j]
    if not is_wanted:
        for j in range(weights.size):
            weights[j] = weights[j] / (1 + weights[j]) - _COST_OF_ASKING


@helper
def close_passed_scales(plan: StepArrays, work: Work) -> None:
    """Where each scale's items are asked together, let the plan take up no item of a scale that is left behind."""
    shadow: Shadow = work.shadow  # type: ignore[assignment]
    is_passed = False
    for scale in range(work.states.size - 1, -1, -1):
        if is_passed and not work.states[scale].is_eligible:
            for j in range(plan.first_item[scale], plan.first_item[scale + 1]):
                work.open[j] &= shadow.status[j] != LEFT_OUT
        is_passed |= work.states[scale].n_shown > 0


@helper
def _share_weights(rows: BlueprintRows, weights: Floats) -> None:
    """Give the items of each bundle their mean weight, since they come and go together."""
    for first in rows.bundles:
        total, size, j = weights[first], 1, rows.next_in_bundle[first]
        while j != first:
            total, size, j = total + weights[j], size + 1, rows.next_in_bundle[j]
        for _ in range(size):
            weights[j] = total / size
            j = rows.next_in_bundle[j]


@helper
def _set_limits(rows: BlueprintRows, shadow: Shadow, is_open: Bools) -> None:
    """Make room for the item that was asked last, if it was not a planned one."""
    for row in range(shadow.totals.size):
        shadow.low[row], shadow.high[row] = rows.low[row], rows.high[row]
    for row in range(rows.first_length, shadow.totals.size):  # a skip is no answer
        shadow.high[row] += shadow.n_skipped[row]
    if repair(rows, shadow, is_open, np.int64(NO_ITEM), -math.inf):
        return
    # A skip that was changed to an answer can leave no room for the items that the rules still need. The rules win.
    for row in range(rows.first_length, shadow.totals.size):
        shadow.high[row] = max(shadow.high[row], shadow.totals[row])
    if repair(rows, shadow, is_open, np.int64(NO_ITEM), -math.inf):
        return
    # Only a log from elsewhere can have broken a rule. Then it is broken no further.
    for row in range(shadow.totals.size):
        shadow.low[row] = min(shadow.low[row], shadow.totals[row])
        shadow.high[row] = max(shadow.high[row], shadow.totals[row])


@helper
def _replace_skips(rows: BlueprintRows, shadow: Shadow, is_open: Bools) -> None:
    """Raise each minimum by its skipped items, one at a time, as far as the other rules leave room."""
    for row in range(rows.first_count, shadow.totals.size):
        if shadow.n_skipped[row] == 0:
            continue
        wanted = min(rows.low[row] + shadow.n_skipped[row], shadow.high[row])
        shadow.low[row] = min(wanted, shadow.totals[row])
        while shadow.low[row] < wanted:
            shadow.low[row] += 1
            if not repair(rows, shadow, is_open, np.int64(NO_ITEM), -math.inf):
                shadow.low[row] -= 1
                break


@helper
def _drop_losses(rows: BlueprintRows, shadow: Shadow) -> None:
    """Leave out the planned items of finished scales: all at once or, if a rule needs some, one by one."""
    state: ShadowState = shadow.state[0]
    n_planned = state.n_planned
    for place in range(n_planned - 1, -1, -1):
        j = shadow.planned[place]
        if shadow.weights[j] < 0:
            move(rows, shadow, j)
            shadow.planned[state.n_planned] = j  # just past the list, where it can be found again
    if state.n_planned == n_planned or is_feasible(shadow):
        return
    while state.n_planned < n_planned:
        move(rows, shadow, shadow.planned[state.n_planned])
    place = 0
    while place < state.n_planned:
        j = shadow.planned[place]
        if shadow.weights[j] < 0 and excess_change(rows, shadow, j, -1.0) <= TIE:
            move(rows, shadow, j)
        else:
            place += 1


@helper
def _push_out(rows: BlueprintRows, work: Work) -> None:
    """Try a chain of moves for each planned item that is a loss, or is held back."""
    shadow: Shadow = work.shadow  # type: ignore[assignment]
    place = shadow.state[0].n_planned
    while place > 0:  # a chain reorders the list, which may put an item off until the next step
        place = min(place, shadow.state[0].n_planned) - 1
        j = shadow.planned[max(place, 0)]
        is_held = work.holds.size > 0 and work.holds[work.states[0].person, j] > 0
        if shadow.status[j] == PLANNED and (is_held or shadow.weights[j] < 0):
            repair(rows, shadow, work.open, j, 0.0)


@helper
def _least_useful_weight(rows: BlueprintRows, shadow: Shadow) -> float:
    """Return the weight that an item must exceed to improve the shadow test."""
    n_planned = shadow.state[0].n_planned
    has_room = n_planned < min(HORIZON, rows.start.size) and shadow.totals[-1] < shadow.high[-1]
    least = 0.0 if has_room else math.inf
    for j in shadow.planned[:n_planned]:
        least = min(least, shadow.weights[j])
    return least


@helper
def _enters_simply(rows: BlueprintRows, shadow: Shadow, j: Index) -> bool:
    """Plan item j if it can be added, or can replace a lighter item. Return whether it could."""
    has_room = shadow.state[0].n_planned < min(HORIZON, rows.start.size)
    if not (shadow.weights[j] > 0 and has_room and can_join(rows, shadow, j)):
        partner = lightest_partner(rows, shadow, j, float(shadow.weights[j]))
        if partner == NO_ITEM:
            return False
        move(rows, shadow, partner)
    move(rows, shadow, np.int64(j))
    return True


@helper
def _improve_with(rows: BlueprintRows, plan: StepArrays, scale: Index, n_chains: int, work: Work) -> bool:
    """Try a scale's other items in the shadow test, the most informative first. Return whether any came in."""
    shadow: Shadow = work.shadow  # type: ignore[assignment]
    start, end = plan.first_item[scale], plan.first_item[scale + 1]
    stretch = nearest_stretch(plan.select.ranking, work.states[scale].theta)
    ranked, information = plan.select.ranking.items[stretch], plan.select.ranking.bounds[stretch]
    least = _least_useful_weight(rows, shadow)
    has_improved = False
    for place in range(np.uint64(start), np.uint64(end)):
        if information[place] <= least:
            break
        j = np.uint64(start + ranked[place])
        if not (work.open[j] & (shadow.status[j] == LEFT_OUT) & (shadow.weights[j] > least)):
            continue
        if rows.next_in_bundle[j] != np.int64(j):
            continue
        if not _enters_simply(rows, shadow, j):
            n_chains -= 1
            may_try = n_chains >= 0 or shadow.state[0].n_planned == 0
            if not (may_try and repair(rows, shadow, work.open, np.int64(j), TIE)):
                continue
        has_improved = True
        mark_tight_rows(rows, shadow)
        least = _least_useful_weight(rows, shadow)
    return has_improved


@helper
def _improve_with_bundles(rows: BlueprintRows, work: Work) -> bool:
    """Try each bundle that is left out in the shadow test. Return whether any came in."""
    shadow: Shadow = work.shadow  # type: ignore[assignment]
    has_improved = False
    for j in rows.bundles:
        if work.open[j] and shadow.status[j] == LEFT_OUT and shadow.weights[j] > _least_useful_weight(rows, shadow):
            has_improved |= repair(rows, shadow, work.open, j, 0.0)
    return has_improved


@helper
def _due_bundle(rows: BlueprintRows, shadow: Shadow) -> int:
    state: ShadowState = shadow.state[0]
    for j in shadow.planned[: state.n_planned]:
        other = rows.next_in_bundle[j]
        while other != j and shadow.status[other] != FIXED:
            other = rows.next_in_bundle[other]
        if other != j and rows.order[j] == state.lowest_order:
            return int(j)
    return NO_ITEM


@helper
def _are_bundled(rows: BlueprintRows, first: Index, second: Index) -> bool:
    j = rows.next_in_bundle[first]
    while j != first and j != second:
        j = rows.next_in_bundle[j]
    return bool(j == second)


@large_helper
def update_shadow(rows: BlueprintRows, plan: StepArrays, work: Work, planned: Array) -> None:
    """Bring the shadow test in line with the last answer and with the weights. Write its items to `planned`."""
    shadow: Shadow = work.shadow  # type: ignore[assignment]
    state: ShadowState = shadow.state[0]
    _share_weights(rows, shadow.weights)
    _set_limits(rows, shadow, work.open)
    _replace_skips(rows, shadow, work.open)
    for number in range(_N_PASSES):
        _drop_losses(rows, shadow)
        _push_out(rows, work)
        has_improved = _improve_with_bundles(rows, work)
        mark_tight_rows(rows, shadow)
        for scale in range(work.states.size):
            has_improved |= _improve_with(rows, plan, scale, _N_CHAINS if number == 0 else 0, work)
        if not has_improved:
            break
    state.lowest_order = rows.order.size
    for place in range(planned.size):
        planned[place] = NO_ITEM
        if place < state.n_planned:
            planned[place] = shadow.planned[place]
            state.lowest_order = min(state.lowest_order, rows.order[shadow.planned[place]])
    state.due_bundle = _due_bundle(rows, shadow)


@helper
def has_planned_items(plan: StepArrays, scale: Index, work: Work) -> bool:
    shadow: Shadow = work.shadow  # type: ignore[assignment]
    has_any = False
    for j in shadow.planned[: shadow.state[0].n_planned]:
        has_any |= plan.scale_of[j] == scale
    return has_any


@helper
def may_ask(rows: BlueprintRows, plan: StepArrays, j: Index, work: Work) -> bool:
    """Return whether the open item j is planned, or could be by one move. A loss may replace only another loss.

    A scale finishes a bundle before it goes on, or each early item could commit the test to another.
    """
    shadow: Shadow = work.shadow  # type: ignore[assignment]
    if rows.order[j] > shadow.state[0].lowest_order or shadow.status[j] == FIXED:
        return False
    due = shadow.state[0].due_bundle
    if due != NO_ITEM and plan.scale_of[due] == plan.scale_of[j] and not _are_bundled(rows, due, np.int64(j)):
        return False
    is_gain = shadow.weights[j] > 0
    if shadow.status[j] == PLANNED or (is_gain and can_join(rows, shadow, j)):
        return True
    return lightest_partner(rows, shadow, j, math.inf if is_gain else 0.0) != NO_ITEM


@helper
def item_still_due(rows: BlueprintRows, plan: StepArrays, work: Work) -> int:
    """Return an opening or a planned item, for when no selector has offered one, or NO_ITEM if the test may end."""
    shadow: Shadow = work.shadow  # type: ignore[assignment]
    for j in plan.select.opening:
        if work.answers[j] == UNASKED:
            return int(j)
    for j in range(shadow.status.size):
        if shadow.status[j] == PLANNED and rows.order[j] == shadow.state[0].lowest_order:
            return j
    return NO_ITEM
