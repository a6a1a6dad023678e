"""The one step of an adaptive test. Sessions, the simulator and the tree export all call it."""

import math

import numpy as np

from catengine.arrays import Index, Levels
from catengine.cat.estimate import eap, estimate
from catengine.cat.select import balance_content, best_items, mark_open, next_in_block
from catengine.cat.state import BLOCKS, NO_CLASS, UNASKED, Kernel, Outcome, Reason, Work
from catengine.cat.stop import classify, clear_without_a_test, follow_tree, settled_by_sum, side_of
from catengine.jit import kernel


@kernel
def _se_without(plan: Kernel, answers: Levels, j: int, work: Work) -> float:
    level, answers[j] = answers[j], UNASKED
    mean, sd = eap(plan.tables, answers, work.posterior)
    se = estimate(plan.tables, plan.estimator, answers, mean, sd)[1]
    answers[j] = level
    return se


@kernel
def _candidates(plan: Kernel, answers: Levels, answered: int, theta: float, by_tree: int, work: Work) -> int:
    mark_open(plan.select, answers, work)
    if by_tree >= 0 and work.open[by_tree]:
        work.best[0] = by_tree
        return 1
    if plan.select.kind == BLOCKS:
        return next_in_block(plan.tables, plan.select, answers, work)
    if plan.select.shares.size > 0:
        balance_content(plan.select, answers, work)
    return best_items(plan, answered, theta, work)


@kernel
def step(plan: Kernel, answers: Levels, last: Index, work: Work) -> Outcome:
    """From the answers so far to the items that may come next, or to the reason to stop.

    `last` is the item that was answered last, or −1. The order of the checks here is the precedence.
    """
    stop = plan.stop
    answered: Index = np.int64(0)  # a literal would make numba compile each callee twice
    for level in answers:
        answered += level >= 0
    former_se = _se_without(plan, answers, last, work) if stop.se_gain > 0 and answered > 1 else math.nan
    mean, sd = eap(plan.tables, answers, work.posterior)
    theta = se = math.nan
    if answered > 0:
        theta, se = estimate(plan.tables, plan.estimator, answers, mean, sd)

    for j in plan.select.opening:
        if answers[j] == UNASKED:
            work.best[0] = j
            return Outcome(1, Reason.GO_ON.value, theta, se, NO_CLASS, False)

    by_sum = settled_by_sum(plan.tables.levels, stop.cut_levels, answers)
    by_tree, side = follow_tree(stop, answers)
    reason = Reason.GO_ON.value
    if answered >= stop.min_items:
        if stop.curtail and by_sum != NO_CLASS:
            reason = Reason.CURTAIL.value
        elif side != NO_CLASS:
            reason = Reason.TREE.value
        elif by_tree < 0:  # the other rules wait while a tree has a question to ask
            reason, side = classify(plan, answers, theta, se, mean, sd, work.posterior)
            if reason == Reason.GO_ON.value and se < stop.se:
                reason = Reason.SE.value
            elif reason == Reason.GO_ON.value and abs(former_se - se) < stop.se_gain:
                reason = Reason.SE_GAIN.value
        if reason == Reason.GO_ON.value and answered >= stop.max_items:
            reason = Reason.MAX_ITEMS.value

    if reason == Reason.GO_ON.value:
        count = _candidates(plan, answers, answered, theta if math.isfinite(theta) else mean, by_tree, work)
        if count > 0:
            return Outcome(count, reason, theta, se, NO_CLASS, False)
        reason = Reason.EXHAUSTED.value
        if answered < stop.min_items:
            return Outcome(0, reason, theta, se, NO_CLASS, False)

    if by_sum != NO_CLASS:
        side = by_sum
    if side != NO_CLASS:
        return Outcome(0, reason, theta, se, side, True)
    return Outcome(0, reason, theta, se, side_of(theta, stop.cut), clear_without_a_test(stop, theta, se))
