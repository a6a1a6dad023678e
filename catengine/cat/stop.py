"""The stopping rules of one scale, and its class at the end of a test. They rest on that scale's own answers."""

import math

from catengine.cat.bands import bands_of, has_likely_band
from catengine.cat.card import follow_card
from catengine.cat.estimate import eap, estimate, log_likelihood_in_limit, solve
from catengine.cat.floor import floor_probability
from catengine.cat.select import after_answer, hold_on, next_hold
from catengine.cat.state import (
    ABOVE,
    BELOW,
    BY_PROBABILITY,
    FIRST_ITEM_ROW,
    GO_ON,
    MLE,
    NO_CLASS,
    NO_ITEM,
    TIE,
    TREE_ABOVE,
    TREE_BELOW,
    UNASKED,
    AllBands,
    Ratio,
    Reason,
    ScaleOutcome,
    ScaleRules,
    StepArrays,
    Stopping,
    TreeNodes,
    Work,
)
from catengine.compute.arrays import Index, Ints, Levels
from catengine.compute.jit import CompileSwitch, helper, large_helper, merged_helper
from catengine.irt.models import any_log_probabilities
from catengine.irt.tables import Tables
from catengine.irt.vector import dot

Z95 = 1.959963984540054


@merged_helper
def settled_side(cut_levels: int, given: int, room: int) -> int:
    """Return the side of a cut-off on the sum that holds whatever the unanswered items add (curtailment)."""
    return ABOVE if given >= cut_levels else BELOW if given + room < cut_levels else NO_CLASS


@helper
def _settled_by_sum(rules: ScaleRules, levels: Ints, counted: Ints, answers: Levels) -> int:
    if rules.cut_levels == 0:
        return NO_CLASS
    given, room = 0, rules.highest_levels
    for j in counted:
        given += answers[j]
        room -= levels[j] - 1
    return settled_side(rules.cut_levels, given, room)


@helper
def side_of(theta: float, cut: float) -> int:
    """Return θ's side of a cut-off, or NO_CLASS if either is NaN."""
    return ABOVE if theta > cut + TIE else BELOW if theta <= cut + TIE else NO_CLASS


@helper
def follow_tree(tree: TreeNodes, answers: Levels) -> tuple[int, int, int]:
    """Return the item that the tree asks next, its class, and the number of answers on the way.

    There is neither an item nor a class without a tree, or once the rules have taken over.
    """
    if tree.item.size == 0:
        return NO_ITEM, NO_CLASS, 0
    node = depth = 0
    while node >= 0:
        j = tree.item[node]
        if answers[j] < 0:
            return (j if answers[j] == UNASKED else NO_ITEM), NO_CLASS, depth
        node = tree.following[node, answers[j]]
        depth += 1
    return NO_ITEM, BELOW if node == TREE_BELOW else ABOVE if node == TREE_ABOVE else NO_CLASS, depth


@helper
def _beyond(value: float, lower: float, upper: float) -> int:
    return ABOVE if value >= upper else BELOW if value <= lower else NO_CLASS


@large_helper
def _ratio_test(
    tables: Tables, cut: float, rule: Ratio, counted: Ints, answers: Levels, peak: float, work: Work
) -> int:
    """Compare the likelihood on each side of the indifference region, as near to `peak` as each side gets."""
    finite_peak = peak if math.isfinite(peak) else cut
    work.thetas[0] = max(finite_peak, cut + rule.delta)
    work.thetas[1] = min(finite_peak, cut - rule.delta)
    above = below = 0.0
    for j in counted:
        any_log_probabilities(tables.items, j, work.thetas, work.log_p)
        category = tables.category[j, answers[j]]
        above += work.log_p[category, 0]
        below += work.log_p[category, 1]
    if peak == math.inf:  # an unbounded MLE
        above = log_likelihood_in_limit(tables, counted, answers, peak > 0)
    if peak == -math.inf:
        below = log_likelihood_in_limit(tables, counted, answers, peak > 0)
    return _beyond(above - below, rule.lower, rule.upper)


@helper
def _by_likelihood_ratio(
    stop: Stopping,
    cut: float,
    tables: Tables,
    counted: Ints,
    answers: Levels,
    mean: float,
    sd: float,
    work: Work,
) -> tuple[int, int]:
    """Return the likelihood ratio test that decides, if any, and its side. `mean` and `sd` are the posterior's."""
    if stop.sprt.delta > 0 and not math.isnan(cut):
        side = _ratio_test(tables, cut, stop.sprt, counted, answers, cut, work)
        if side != NO_CLASS:
            return Reason.SPRT.value, side
    if stop.glr.delta > 0 and not math.isnan(cut):
        mle = solve(tables, int(MLE), counted, answers, mean, sd)[0]
        side = _ratio_test(tables, cut, stop.glr, counted, answers, mle, work)
        if side != NO_CLASS:
            return Reason.GLR.value, side
    return GO_ON, NO_CLASS


@helper
def _band_is_likely(
    all_bands: AllBands, plan: StepArrays, scale: Index, levels: Ints, answers: Levels, at_floor: float, work: Work
) -> bool:
    """Return whether one of a scale's bands is as likely as its rule asks."""
    bands, model = bands_of(all_bands, scale, plan.first_item[scale], plan.first_item[scale + 1])
    wanted = plan.stop.rules[scale].band
    return has_likely_band(bands, model, levels, answers, work.posterior[scale], at_floor, wanted, work.sums)  # type: ignore[arg-type]


@helper
def _se_before(estimator: int, scale: Index, tables: Tables, counted: Ints, answers: Levels, work: Work) -> float:
    """Return a scale's standard error without its last answer."""
    last = work.states[scale].last_answered
    earlier = work.counted[-1][: counted.size - 1]
    place = 0
    for j in counted:
        if j != last:
            earlier[place] = j
            place += 1
    level = answers[last]
    answers[last] = UNASKED
    mean, sd = eap(tables, answers, work.posterior[-1])
    answers[last] = level
    return estimate(True, tables, estimator, earlier, answers, mean, sd)[1]


@helper
def _no_item_would_help(plan: StepArrays, scale: Index, sd: float, least_gain: float, work: Work) -> bool:
    """Return whether a scale has open items, and none is expected to lower its posterior's `sd` by `least_gain`."""
    tables = plan.tables
    has_open_item = False
    hold = next_hold(plan, scale, -1, work)  # an item that is held back further will not be the next
    for j in range(plan.first_item[scale], plan.first_item[scale + 1]):
        if not work.open[j] or hold_on(j, scale, work) != hold:
            continue
        has_open_item = True
        expected_variance = 0.0
        for category in range(tables.items.size[j]):
            p = plan.factors[FIRST_ITEM_ROW + j * tables.log_p.shape[1] + category]
            chance, variance = after_answer(work.posterior[scale], p, tables.nodes)
            expected_variance += chance * variance
        if sd - math.sqrt(max(expected_variance, 0.0)) >= least_gain:
            return False
    return has_open_item


@merged_helper
def _is_precise(wanted_se: float, prior_mean: float, outcome: ScaleOutcome) -> bool:
    """Where other scales pull a high θ down, their information must not finish this scale early."""
    pulled_down = outcome.own_theta > prior_mean and outcome.own_theta - outcome.theta > outcome.se / 2
    return outcome.se < wanted_se and (outcome.own_se < wanted_se or not pulled_down)


@merged_helper
def _by_statistical_rules(
    uncommon: CompileSwitch,
    bands: AllBands | None,
    plan: StepArrays,
    scale: Index,
    tables: Tables,
    counted: Ints,
    answers: Levels,
    mean: float,
    sd: float,
    work: Work,
    outcome: ScaleOutcome,
) -> tuple[int, int]:
    """Return the first statistical rule that holds, or GO_ON, and its side if it gives one."""
    stop = plan.stop
    rules: ScaleRules = stop.rules[scale]
    if rules.z > 0:
        side = _beyond((outcome.own_theta - rules.cut) / outcome.own_se, -rules.z, rules.z)
        if side != NO_CLASS:
            return Reason.INTERVAL.value, side
    at_floor = 0.0
    if uncommon is not None and (rules.probability > 0 or rules.band > 0):
        at_floor = floor_probability(tables, counted, answers)
    if rules.probability > 0:
        chance_above = (1 - at_floor) * dot(work.posterior[scale], stop.above[scale])
        side = _beyond(chance_above, 1 - rules.probability, rules.probability)
        if side != NO_CLASS:
            return Reason.POSTERIOR.value, side
    if uncommon is not None:
        reason, side = _by_likelihood_ratio(stop, rules.cut, tables, counted, answers, mean, sd, work)
        if reason != GO_ON:
            return reason, side
    if (
        bands is not None
        and rules.band > 0
        and _band_is_likely(bands, plan, scale, tables.levels, answers, at_floor, work)
    ):
        return Reason.BAND.value, NO_CLASS
    if _is_precise(rules.se, stop.prior_mean, outcome):
        return Reason.SE.value, NO_CLASS
    if uncommon is not None and rules.se_gain > 0 and outcome.n_answered > 1:
        former_se = _se_before(plan.estimator, scale, tables, counted, answers, work)
        if abs(former_se - outcome.own_se) < rules.se_gain:
            return Reason.SE_GAIN.value, NO_CLASS
    if (
        uncommon is not None
        and rules.predicted_gain > 0
        and _no_item_would_help(plan, scale, sd, rules.predicted_gain, work)
    ):
        return Reason.PREDICTED_GAIN.value, NO_CLASS
    return GO_ON, NO_CLASS


@merged_helper
def reason_to_stop(
    uncommon: CompileSwitch,
    bands: AllBands | None,
    plan: StepArrays,
    scale: Index,
    tables: Tables,
    counted: Ints,
    answers: Levels,
    mean: float,
    sd: float,
    work: Work,
    outcome: ScaleOutcome,
) -> tuple[int, int, int]:
    """Return why a scale is finished or GO_ON, the side that a rule gave, and a designed test's next item.

    The order of the checks is their precedence. `tables`, `counted` and `answers` are the scale's own, and `mean` and
    `sd` are those of its posterior.
    """
    rules: ScaleRules = plan.stop.rules[scale]
    card = plan.stop.card
    if card.items.size > 0:
        row, side = follow_card(card, tables.levels, rules.min_items, answers)
        if side != NO_CLASS:
            return Reason.CARD.value, side, NO_ITEM
        if answers[card.items[row]] != UNASKED:
            return Reason.EXHAUSTED.value, NO_CLASS, NO_ITEM
        return GO_ON, NO_CLASS, card.items[row]

    tree_item, side, _ = follow_tree(plan.stop.tree, answers)
    if outcome.n_answered < rules.min_items:
        return GO_ON, side, tree_item
    reason = GO_ON
    if rules.curtail and _settled_by_sum(rules, tables.levels, counted, answers) != NO_CLASS:
        reason = Reason.CURTAIL.value
    elif side != NO_CLASS:
        reason = Reason.TREE.value
    elif tree_item == NO_ITEM:  # the other rules wait while a tree has a question to ask
        reason, side = _by_statistical_rules(
            uncommon, bands, plan, scale, tables, counted, answers, mean, sd, work, outcome
        )
    if reason == GO_ON and outcome.n_answered >= rules.max_items:
        reason = Reason.MAX_ITEMS.value
    return reason, side, tree_item


@merged_helper
def final_class(plan: StepArrays, scale: Index, work: Work, outcome: ScaleOutcome) -> tuple[int, bool]:
    """Return a scale's side at the end of the test, and whether it is decided rather than forced.

    Answers that settle the sum come first, and then the side that a rule gave, which is in `outcome`.
    """
    rules: ScaleRules = plan.stop.rules[scale]
    has_too_few = outcome.n_answered + work.states[scale].n_gated < rules.min_items
    card_ran_out = plan.stop.card.items.size > 0 and outcome.side == NO_CLASS
    if has_too_few or card_ran_out:
        return NO_CLASS, False
    start = plan.first_item[scale]
    counted = work.counted[scale][: work.states[scale].n_counted]
    by_sum = _settled_by_sum(rules, plan.tables.levels[start:], counted, work.answers[start:])
    if by_sum != NO_CLASS:
        return by_sum, True
    if outcome.side != NO_CLASS:
        return outcome.side, True
    if rules.by_probability:
        return BY_PROBABILITY, False
    # Where no rule of the protocol can decide, a class counts as decided if its 95% interval clears the cut-off.
    is_clear = math.isfinite(outcome.own_se) and abs(outcome.own_theta - rules.cut) >= Z95 * outcome.own_se
    return side_of(outcome.own_theta, rules.cut), is_clear and not rules.has_test
