"""What the step does between the scales of a test that has several: θ borrows, and the scales take turns.

A scale's θ borrows from the correlated scales. Its class, band and sum never do, so that a person who is high on one
scale and low on the rest is not hidden.
"""

import math

from catengine.cat.select import BAYESIAN_SELECTORS, MPWI
from catengine.cat.state import GO_ON, UNASKED, Domains, Reason, ScaleOutcome, ScaleRules, StepArrays, Work
from catengine.compute.arrays import Floats, Index, Ints, Records
from catengine.compute.jit import helper, merged_helper
from catengine.irt.propagation import Belief, propagate, under_prior
from catengine.irt.vector import add, clear, fill

ANY_SCALE = -1
_TOLERANCE = 5e-3  # of a sweep; the next one would change θ by about a tenth of that


@helper
def borrow(domains: Domains, plan: StepArrays, work: Work, scales: Records) -> None:
    """Write each scale's θ and SE given the answers to all scales."""
    belief: Belief = work.belief  # type: ignore[assignment]
    tables = plan.tables
    for scale in range(scales.size):
        clear(belief.log_likelihood[scale])
        clear(belief.sites[scale])
        belief.informed[scale] = scales[scale].n_answered > 0
        for counted in work.counted[scale][: work.states[scale].n_counted]:
            j = plan.first_item[scale] + counted
            add(belief.log_likelihood[scale], tables.log_p[j, tables.category[j, work.answers[j]]])
    propagate(belief, tables.nodes, domains.mean, domains.covariance, belief.sites, _TOLERANCE)
    for scale in range(scales.size):
        outcome: ScaleOutcome = scales[scale]
        outcome.theta = outcome.se = math.nan  # no score rests on other scales alone
        if belief.informed[scale]:
            outcome.theta = belief.mean[scale]
            outcome.se = math.sqrt(belief.covariance[scale, scale])


@helper
def _n_required_items(plan: StepArrays, scale: Index, work: Work, outcome: ScaleOutcome) -> int:
    """Count the items that a scale must still be asked: all of its opening ones, and up to its minimum."""
    n_opening = 0
    for j in plan.select.opening:
        is_in_scale = plan.first_item[scale] <= j < plan.first_item[scale + 1]
        n_opening += is_in_scale and work.answers[j] == UNASKED
    if outcome.reason != GO_ON:
        return n_opening
    return max(n_opening, int(plan.stop.rules[scale].min_items - outcome.n_answered))


@merged_helper
def _whose_turn(domains: Domains, plan: StepArrays, n_answered: int, work: Work, scales: Records) -> int:
    """Return the scale whose turn it is when each scale's items are asked together, or ANY_SCALE at the end.

    An earlier scale is taken up again only after a changed answer. Its SE also moves with the later scales' answers,
    so that rule alone cannot reopen it.
    """
    furthest_begun = 0
    for scale in range(scales.size):
        if work.states[scale].n_shown > 0:
            furthest_begun = scale
    n_left = domains.max_items
    for scale in range(scales.size):
        outcome: ScaleOutcome = scales[scale]
        rules: ScaleRules = plan.stop.rules[scale]
        if _n_required_items(plan, scale, work, outcome) > 0:
            return scale
        n_reserved = most_later = 0
        for later in range(scale + 1, scales.size):
            n_reserved += work.states[later].n_shown + _n_required_items(plan, later, work, scales[later])
            most_later += plan.stop.rules[later].max_items
        # Each scale may use an equal share of the items that are left, and whatever the later ones cannot use.
        equal_share = math.ceil(n_left / (scales.size - scale))
        allowance = min(max(equal_share, n_left - most_later), n_left - n_reserved)
        is_passed = scale < furthest_begun
        if outcome.reason == GO_ON and outcome.n_answered < allowance and (not is_passed or rules.se == 0):
            return scale
        can_go_on = outcome.reason < Reason.MAX_ITEMS.value and outcome.n_answered < rules.max_items
        if not is_passed and can_go_on and n_answered + most_later < domains.min_items:
            return scale
        n_left -= outcome.n_answered
    return ANY_SCALE


@helper
def select_on_borrowed(domains: Domains, plan: StepArrays, scale: Index, work: Work) -> None:
    """Give the selector a scale's θ, and its posterior, with what the other scales say about it."""
    belief: Belief = work.belief  # type: ignore[assignment]
    if belief.informed[scale] or not domains.has_start_theta:
        work.states[scale].theta = belief.mean[scale]
    if plan.select.kind not in BAYESIAN_SELECTORS:
        return
    if belief.informed[scale]:
        fill(work.posterior[scale], belief.posterior[scale])
    else:
        mean: float = belief.mean[int(scale)]
        variance: float = belief.covariance[int(scale), int(scale)]
        under_prior(belief.log_likelihood[scale], plan.tables.nodes, mean, variance, work.posterior[scale])


@helper
def choose_eligible(domains: Domains, plan: StepArrays, work: Work, scales: Records) -> int:
    """Mark the scales that the next item may come from, under the limits of the whole test.

    Return the scale whose opening items may be asked, or ANY_SCALE.
    """
    n_answered = n_required = n_unfinished = 0
    for scale in range(scales.size):
        n_answered += scales[scale].n_answered
        n_required += _n_required_items(plan, scale, work, scales[scale])
        n_unfinished += scales[scale].reason == GO_ON
    whose_turn = _whose_turn(domains, plan, n_answered, work, scales) if domains.together else ANY_SCALE
    is_over = n_answered >= domains.max_items or (n_unfinished == 0 and n_answered >= domains.min_items)
    for scale in range(scales.size):
        outcome: ScaleOutcome = scales[scale]
        if is_over:
            is_eligible = False
        elif domains.together:
            is_eligible = scale == whose_turn
        elif n_answered + n_required >= domains.max_items:
            is_eligible = _n_required_items(plan, scale, work, outcome) > 0
        elif n_unfinished == 0:  # the whole test is still under its minimum
            is_eligible = outcome.n_answered < plan.stop.rules[scale].max_items
        else:
            is_eligible = outcome.reason == GO_ON
        work.states[scale].is_eligible = is_eligible
    return whose_turn


@merged_helper
def _interpolated(curve: Floats, nodes: Floats, theta: float) -> float:
    place = min(max((theta - nodes[0]) / (nodes[1] - nodes[0]), 0), nodes.size - 1.001)
    q = int(place)
    return float(curve[q] + (place - q) * (curve[q + 1] - curve[q]))


@helper
def expected_gain(
    domains: Domains, plan: StepArrays, scale: Index, n_best: Index, work: Work, scales: Records
) -> float:
    """Return how much one of a scale's best items would reduce the variance of the unfinished scales.

    The scale that gains most is asked. In fixed blocks, the item that is listed first wins instead.
    """
    if plan.select.places.size > 0:
        return float(work.merit[0])
    belief: Belief = work.belief  # type: ignore[assignment]
    is_weighted = plan.select.kind == MPWI and (belief.informed[scale] or plan.select.from_prior)
    information = 0.0
    for place in range(n_best):
        if is_weighted:
            information += work.merit[place] / n_best
        else:
            curve = plan.select.information[plan.first_item[scale] + work.best[place]]
            information += _interpolated(curve, plan.tables.nodes, work.states[scale].theta) / n_best
    squared_covariances = 0.0
    for other in range(scales.size):
        if other == scale or scales[other].reason == GO_ON:
            squared_covariances += belief.covariance[scale, other] ** 2
    return float(squared_covariances * information / (1 + information * belief.covariance[scale, scale]))


@helper
def whole_reason(domains: Domains, first_item: Ints, scales: Records) -> int:
    """Return why the whole test stopped: the last of its scales' reasons, or its own limit before running out."""
    n_answered = reason = 0
    for scale in range(scales.size):
        outcome: ScaleOutcome = scales[scale]
        n_answered += outcome.n_answered
        reason = max(reason, outcome.reason)
        has_no_item_left = outcome.n_answered == first_item[scale + 1] - first_item[scale]
        if outcome.reason == Reason.MAX_ITEMS.value and has_no_item_left:  # a higher limit would not help
            reason = Reason.EXHAUSTED.value
    return min(reason, Reason.MAX_ITEMS.value) if n_answered >= domains.max_items else reason
