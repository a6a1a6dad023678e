"""Find out, before anyone is tested or scored, whether a bank and a protocol can work as meant.

Every command and `Session` use this one review. A fault gives wrong results, so it is refused unless forced.
"""

import math
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from catengine.cat.exposure import eligibility, sampling_error
from catengine.cat.plan import Plan
from catengine.cat.plans import once_per_plan
from catengine.cat.scale_plan import ScalePlan
from catengine.cat.score import full_scores
from catengine.cat.state import ABOVE, BELOW, NO_CLASS, SIDES, ScaleOutcome
from catengine.cat.stepper import Stepper
from catengine.cat.stop import side_of
from catengine.errors import listed
from catengine.findings import Finding, advice, option
from catengine.irt.models import precision_curves
from catengine.spec.failures import failures, refuse_faults
from catengine.spec.rules import FixedOrder

_ENDS = {BELOW: "lowest", ABOVE: "highest"}
_FEW_ITEMS_PER_DOMAIN = 3


class Use(Enum):
    """What a bank and a protocol are wanted for."""

    SCORING = auto()  # of answers that were given already
    SESSION = auto()  # in a program, which supplies the answer codes itself
    PREVIEW = auto()  # with topic labels
    PATIENTS = auto()  # with real wording


class Review(NamedTuple):
    faults: tuple[Finding, ...]
    warnings: tuple[Finding, ...]

    def refuse_faults(self, force: bool = False) -> list[str]:
        """Raise `InputError` for a fault, unless `force` is set. Return all that the user should still be told."""
        refuse_faults(self.faults, force=force)
        return [*self.faults, *self.warnings]


def _extreme_outcomes(plan: Plan, side: int) -> dict[str, ScaleOutcome]:
    """Return each scale's result for someone who gives the lowest, or the highest, answer to everything."""
    stepper = Stepper(plan)
    while stepper.take().n_candidates:
        j = int(stepper.candidates[0])
        stepper.record(j, len(plan.bank.items[j].codes) - 1 if side == ABOVE else 0)
    return {name: stepper.scale_outcome(number) for number, name in enumerate(plan.scales)}


def _extreme_full_form(scale: ScalePlan, side: int) -> float:
    """Return the θ of the lowest, or the highest, answers to all items."""
    levels = scale.tables.levels - 1 if side == ABOVE else np.zeros_like(scale.tables.levels)
    # The MLE of such answers is infinite, and would pass any cut-off that nobody else can reach.
    estimator = "wle" if scale.protocol.estimator == "mle" else scale.protocol.estimator
    return float(full_scores(scale.tables, levels[None].astype(np.int8), estimator, 1)[0, 0])


def _the_cut_off(domain: str) -> str:
    return f"the cut-off of domain {domain}" if domain else "the cut-off"


def _out_of_reach(domain: str, scale: ScalePlan, side: int, theta: float) -> Finding:
    cut, bank = scale.protocol.cut, scale.bank
    cure = advice("Move the cut-off, raise {max_items}, or use another estimator.")
    if cut is not None and cut.is_integer() and bank.lowest_sum < cut <= bank.highest_sum:
        on_sum = option("per_domain", f"{domain}.cut_sum={cut:g}") if domain else option("cut_sum", int(cut))
        cure = f"This cut-off is on θ. For a sum of {cut:g} or more, give " + on_sum + " in its place."
    cause = (
        f"Nobody can be {SIDES[side]} {_the_cut_off(domain)}: even the {_ENDS[side]} answer to every item gives "
        f"θ = {theta:.2f}. "
    )
    return Finding("cut_off_out_of_reach", cause + cure, domain)


def _never_confident(domain: str, side: int, outcome: ScaleOutcome) -> Finding:
    estimate = f"θ = {outcome.own_theta:.2f} (SE {outcome.own_se:.2f})"
    if math.isinf(outcome.own_theta):
        estimate = "an unbounded θ"
    message = (
        f"Nobody can be confidently {SIDES[side]} {_the_cut_off(domain)}: even the {_ENDS[side]} answer to every item "
        f"ends undecided, with {estimate}. Such people take the longest test, and their class is forced. "
        "'catengine design' finds a test without this fault."
    )
    return Finding("never_confident", message, domain)


def _review_cut_offs(plan: Plan, use: Use) -> Review:
    """Check that each cut-off has people on both sides of it."""
    scales = {name: scale for name, scale in plan.scales.items() if scale.cut is not None}
    # One path through a random test says little of the others, so its full form stands for it.
    is_adaptive = bool(scales) and use != Use.SCORING and not plan.protocol.is_random
    faults, warnings = [], []
    for side in _ENDS:
        outcomes = _extreme_outcomes(plan, side) if is_adaptive else {}
        for name, scale in scales.items():
            outcome = outcomes.get(name)
            if scale.protocol.cut is not None and (outcome is None or math.isinf(outcome.own_theta)):
                theta = _extreme_full_form(scale, side)
                if side_of(theta, scale.protocol.cut) != side:
                    faults.append(_out_of_reach(name, scale, side, theta))
                    continue
            if outcome is None or outcome.side == NO_CLASS:
                continue
            if outcome.side != side:
                faults.append(_out_of_reach(name, scale, side, outcome.own_theta))
            elif scale.rules.has_test and not outcome.decided:
                warnings.append(_never_confident(name, side, outcome))
    return Review(tuple(faults), tuple(warnings))


def _longest_tree_path(scale: ScalePlan) -> int:
    """Return the most items that a designed tree asks, with those that are asked of everyone before it."""
    items, following = scale.tree.item.tolist(), scale.tree.following.tolist()
    n_from_node = [0] * len(items)
    for node in reversed(range(len(items))):
        n_after = max((n_from_node[to] for to in following[node] if to > node), default=0)
        n_from_node[node] = n_after + (items[node] not in scale.opening)
    return len(scale.opening) + n_from_node[0]


def _cut_short(plan: Plan) -> Iterator[Finding]:
    """Find a tree or a listed form that is longer than the limit. The bank in its own order promises no length."""
    if plan.protocol.tree and (depth := _longest_tree_path(plan.scale)) > plan.max_items:
        yield Finding(
            "tree_cut_short",
            f"The tree asks up to {depth} items, but max_items cuts it off at {plan.max_items}, so its promised "
            "sensitivity no longer holds. Remove the limit, or give it to the design with 'catengine design "
            "--max-items'.",
        )
    select = plan.protocol.select
    is_whole_bank = isinstance(select, FixedOrder) and not select.items
    length = max(plan.form_lengths, default=0)
    if length > plan.max_items and not is_whole_bank:
        yield Finding(
            "form_cut_short",
            f"The fixed form has {length} items, but max_items cuts it off at {plan.max_items}. Remove the limit, or "
            "list fewer items.",
        )


def always_shown(plan: Plan) -> set[int]:
    """Return the items that every test shows, unless the scale's own gate leaves them out."""
    protocol, opening = plan.protocol, set(plan.opening)
    if protocol.card:
        card = plan.scale.card
        return opening | set(card.items[: card.first + 1].tolist())
    scales = plan.scales.values()
    is_limited_by_domain = plan.has_domains and any(scale.max_items < len(scale.bank) for scale in scales)
    if protocol.blueprint:
        return set(plan.shadow_plan.unavoidable)
    if is_limited_by_domain or plan.enemies:
        return opening
    stops_early = protocol.tree or any(scale.protocol.stop for scale in scales)
    sure_length = plan.min_items if stops_early else plan.max_items
    order = list(dict.fromkeys([*plan.opening, *(plan.blocks[0] if plan.blocks else range(len(plan.bank)))]))
    keeps_order = plan.blocks and not (plan.has_domains or protocol.is_random or protocol.tree)
    if keeps_order:
        return opening | set(order[:sure_length])
    may_leave_routing = plan.has_domains and len(plan.blocks) > 1  # a domain can finish while another goes on
    return set(order) if sure_length >= len(order) and not may_leave_routing else opening


def _unasked_critical(plan: Plan) -> Iterator[Finding]:
    shown = always_shown(plan)
    if unasked := [plan.bank.ids[j] for j in plan.flag_levels if j not in shown]:
        cure = "Set ask_critical = true in the protocol"
        if plan.protocol.tree or plan.protocol.card:
            cure = "Design it again with the critical items"
        yield Finding(
            "critical_not_asked",
            f"The protocol can end without asking the critical items ({listed(unasked)}), so a patient who would "
            f"endorse one may raise no flag. {cure}, or choose a protocol that asks them.",
            " ".join(unasked),
        )


def _unknown_codes(plan: Plan) -> Iterator[Finding]:
    if plan.codes_assumed:
        yield Finding(
            "codes_undeclared",
            f"Bank {plan.bank.name} does not say whether its answers are coded from 0 or from 1, and the wrong choice "
            "shifts every score. Load it with first_code=0 or first_code=1, or give its file a 'first_code' column.",
        )


def _late_on_card(plan: Plan) -> Iterator[Finding]:
    """Warn of a scorecard that was designed before one of its later items had to be asked of everyone."""
    if plan.protocol.card is None:
        return
    rows, card = plan.protocol.card.rows, plan.scale.card
    first_bound = next(n for n, row in enumerate(rows) if row.below is not None or row.above is not None)
    if late := [rows[n].item for n in range(first_bound + 1, len(rows)) if card.items[n] in plan.opening]:
        yield Finding(
            "card_lengthened",
            f"Everyone must be asked {listed(late)}, so the scorecard cannot stop before row {card.first + 1}, "
            "and its stated length no longer holds. Design it again with this bank.",
            " ".join(late),
        )


def _imprecise(plan: Plan) -> Iterator[Finding]:
    """Warn of a standard error that the best items of a test without domains cannot give."""
    if plan.has_domains or plan.scale.rules.se == 0:
        return
    wanted = plan.scale.rules.se
    by_item = precision_curves(plan.arrays.tables.items, plan.arrays.tables.nodes).information
    information = np.sort(by_item, axis=0)[-plan.max_items :].sum(axis=0).max()
    if plan.protocol.estimator in ("eap", "map"):
        information += plan.protocol.prior.sd**-2
    if (least := 1 / math.sqrt(information)) > wanted:
        yield Finding(
            "se_out_of_reach",
            f"Hardly anyone can reach SE < {wanted:g}: the best {plan.max_items} items give about {least:.2f}. "
            + advice("Raise {se} or {max_items}."),
        )


def _spread_thin(plan: Plan) -> Iterator[Finding]:
    n_each = plan.max_items / len(plan.scales)
    if plan.has_domains and n_each < _FEW_ITEMS_PER_DOMAIN and plan.max_items < len(plan.bank):
        yield Finding(
            "few_items_per_domain",
            f"max_items counts the whole test, so {plan.max_items} items leave {n_each:.1f} for each of "
            f"{len(plan.scales)} domains. "
            + advice("Raise {max_items} for scores that are precise enough for single people."),
        )


def _pretest_mismatch(plan: Plan) -> Iterator[Finding]:
    """Warn of pretest items that nobody is asked, and of a protocol that asks for more than there are."""
    pretest, wanted = plan.bank.pretest, plan.protocol.pretest_items
    if pretest and not wanted:
        names = listed(item.id for item in pretest)
        cure = advice("To collect answers to them, give {pretest_items}.", pretest_items=1)
        yield Finding("pretest_not_asked", f"Nobody is asked the bank's pretest items ({names}). " + cure)
    elif wanted > len(pretest):
        message = f"The protocol has pretest_items = {wanted}, but bank {plan.bank.name} has {len(pretest) or 'none'}."
        yield Finding("too_few_pretest_items", message)


def _overexposed(plan: Plan) -> Iterator[Finding]:
    limit = plan.protocol.select.max_exposure
    if limit == 1:
        return
    rates = eligibility(plan).rates
    over = [j for j in np.argsort(-rates) if rates[j] > limit + 3 * sampling_error(limit)]
    if over:
        yield Finding(
            "exposure_out_of_reach",
            f"The bank has too few items to keep each under max_exposure = {limit:g}: "
            f"{listed(plan.bank.ids[j] for j in over)} would still be shown to up to {rates.max():.0%}. "
            + advice("Raise {max_exposure}, or lower {max_items}."),
        )


@once_per_plan
def review(plan: Plan, use: Use) -> Review:
    """Return the faults of a bank and a protocol for this use, and what else may not work as meant."""
    cut_offs = _review_cut_offs(plan, use)
    faults = [*failures(plan.bank, plan.protocol), *_cut_short(plan), *cut_offs.faults]
    if use == Use.SCORING:
        return Review(tuple(faults), ())
    plan.arrays  # noqa: B018 (refuses a blueprint that cannot be met, even if faults are forced)
    faults += _overexposed(plan)
    if use == Use.SESSION:
        faults += _unknown_codes(plan)
    if use == Use.PATIENTS:
        faults += _unasked_critical(plan)
    warnings = [*_late_on_card(plan), *cut_offs.warnings, *_imprecise(plan), *_spread_thin(plan)]
    warnings += plan.blueprint.warnings if plan.protocol.blueprint else []
    return Review(tuple(faults), (*warnings, *_pretest_mismatch(plan)))
