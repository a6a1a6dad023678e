"""Sentences for the reports' methods paragraphs, written from a run's own settings."""

from catengine.cat.plan import Plan
from catengine.cat.scale_plan import ItemRules, ScalePlan
from catengine.irt.models import MODELS
from catengine.spec.bank import Bank
from catengine.spec.protocol import Protocol
from catengine.spec.rules import SELECTORS, Rule

_ESTIMATORS = {
    "eap": "its posterior mean (EAP; Bock and Mislevy 1982)",
    "map": "its posterior mode (MAP)",
    "mle": "maximum likelihood",
    "wle": "weighted likelihood (Warm 1989)",
}


def model_of(bank: Bank) -> str:
    models = dict.fromkeys(MODELS[name] for name in sorted({item.model for item in bank.items}))
    return " and ".join(f"the {model.TITLE} ({model.CITATION})" for model in models)


def estimation(protocol: Protocol, bank: Bank) -> str:
    how = _ESTIMATORS[protocol.estimator]
    if protocol.estimator in ("eap", "map"):
        how += f", with {protocol.prior_for(bank).describe()} as the prior"
    return f"θ was estimated by {how}."


def _rule(rule: Rule) -> str:
    match rule.kind:
        case "se":
            return f"the standard error fell below {rule.below:g}"
        case "se-gain":
            return f"an answer changed the standard error by less than {rule.below:g}"
        case "predicted-gain":
            return f"no item was predicted to reduce the standard error by {rule.below:g} (Choi, Grady and Dodd 2011)"
        case "interval":
            return f"the {100 * rule.confidence:g}% interval of θ excluded the cut-off"
        case "posterior":
            return f"one side of the cut-off had a posterior probability of {rule.probability:g}"
        case "band":
            return f"one severity band had a probability of {rule.probability:g}"
        case "curtail":
            return "the answers settled the cut-off on the sum"
    return f"a sequential likelihood ratio test ({rule.kind.upper()}) decided"


def _stopping(protocol: Protocol) -> str:
    return " or ".join(map(_rule, protocol.stop))


def _selection(plan: Plan) -> str:
    select = plan.protocol.select
    how = SELECTORS[select.kind]
    if select.randomesque > 1:
        how += f", at random among the best {select.randomesque}"
    if select.content:
        how += ", with content balancing"
    if plan.has_domains and not plan.blocks and select.kind != "random":
        how += ", weighed by how much each reduced the posterior variance of the unfinished domains"
    if plan.has_domains and plan.protocol.together:
        how += ", one domain after another"
    return f"Items were selected {how}."


def _constraints(protocol: Protocol) -> list[str]:
    select, sentences = protocol.select, []
    if protocol.blueprint:
        sentences.append(
            "Each item came from a shadow test that met a blueprint (van der Linden and Reese 1998), and that was "
            "improved by local search after each answer."
        )
    if select.max_exposure < 1:
        sentences.append(
            f"Exposure was limited to {select.max_exposure:g} by random item eligibility (van der Linden and Veldkamp "
            "2004), with probabilities found by simulation."
        )
    if select.avoid_repeats:
        last = f"{select.avoid_repeats} sessions" if select.avoid_repeats > 1 else "session"
        sentences.append(f"The items of a person's last {last} were avoided while others were left.")
    return sentences


def _domain_limits(name: str, scale: ScalePlan) -> str:
    rule = _stopping(scale.protocol)
    early = f", and was finished early if {rule}" if rule else ""
    return f"Domain {name} could get {scale.min_items} to {scale.max_items} items{early}."


def _limits(plan: Plan) -> list[str]:
    most = min(max(plan.form_lengths, default=plan.max_items), plan.max_items)
    rule = _stopping(plan.protocol)
    if plan.has_domains:
        domains = [_domain_limits(name, scale) for name, scale in plan.scales.items()]
        return [f"The test was allowed {min(plan.min_items, most)} to {most} items in all.", *domains]
    if not rule:
        return [f"The test was limited to {most} items."]
    least = min(max(plan.min_items, len(plan.opening)), most)
    return [f"The test was allowed {least} to {most} items, and stopped early if {rule}."]


def gate(plan: ItemRules) -> str:
    """What the gate leaves out, if the protocol follows one."""
    if not plan.gated.size:
        return ""
    names = ", ".join(plan.bank.ids[j] for j in plan.gate)
    return (
        f"The test followed the scale's gate: after the lowest answers to {names}, {plan.gated.size} items were not "
        "asked and counted as the lowest."
    )


def rules(plan: Plan) -> str:
    """How items were chosen and when the test stopped."""
    protocol = plan.protocol
    if protocol.card:
        rows = len(protocol.card.rows)
        sentences = [f"Items were asked in the order of a scorecard of {rows} rows, until a bound was met."]
    elif protocol.tree:
        sentences = [f"Items were chosen by a designed decision tree of {len(protocol.tree.nodes):,} nodes."]
        if protocol.stop:
            when = "After a skip, and in rare close cases," if protocol.tree.hands_over else "After a skip,"
            sentences.append(f"{when} the test asked on until {_stopping(protocol)}.")
    else:
        sentences = [_selection(plan), *_constraints(protocol), *_limits(plan)]
    if plan.always:
        sentences.append(f"Everyone was asked {', '.join(plan.bank.ids[j] for j in plan.always)}.")
    if protocol.full_form_share:
        sentences.append(f"A random {100 * protocol.full_form_share:g}% of respondents were asked every item.")
    return " ".join([*sentences, gate(plan)]).strip()
