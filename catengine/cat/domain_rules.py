"""Which of a protocol's rules hold for each domain of a bank."""

from collections.abc import Iterable, Mapping
from typing import Any

from catengine.cat.scale_plan import ItemRules, ScalePlan
from catengine.errors import InputError, listed
from catengine.findings import advice
from catengine.spec.bank import Bank
from catengine.spec.protocol import DomainRules, Protocol
from catengine.spec.rules import CLASSIFYING, FixedOrder, TwoStage


def domain_protocols(bank: Bank, protocol: Protocol) -> dict[str, Protocol]:
    """Return each domain's rules as a protocol of its own, by its name. A bank without domains has none."""
    if not bank.domains:
        if protocol.domains:
            raise InputError(
                f"The protocol has rules for the domains {listed(protocol.domains)}, but bank {bank.name} has none. "
                + advice("For one scale, give the rules themselves, such as {cut_sum}.")
            )
        return {}
    _refuse_rules_for_one_scale(bank, protocol)
    named = {bank.domain_named(name): rules for name, rules in protocol.domains.items()}
    if len(named) < len(protocol.domains):
        raise InputError(f"The protocol names a domain twice among {listed(protocol.domains)}. Keep one.")
    protocols = {name: _domain_protocol(bank, protocol, name, named.get(name, DomainRules())) for name in bank.domains}
    used = {rule.kind for rules in protocols.values() for rule in rules.stop}
    for rule in protocol.stop:
        if rule.kind not in (*used, "se"):
            raise _unused_rule(bank, rule.kind)
    return protocols


def _unused_rule(bank: Bank, kind: str) -> InputError:
    if kind == "band":
        return InputError("No domain has the bands that the rule band needs. Add 'bands' to the bank's TOML file.")
    cure = advice("Give one, as in {per_domain}.", per_domain=f"{next(iter(bank.domains))}.cut_sum=10")
    return InputError(f"No domain has the cut-off that the rule {kind} needs. " + cure)


def _refuse_rules_for_one_scale(bank: Bank, protocol: Protocol) -> None:
    first_domain = next(iter(bank.domains))
    if protocol.tree or protocol.card:
        refused = "a designed tree or scorecard"
    elif protocol.estimator != "eap":  # only a posterior can borrow from the other domains
        refused = f"the estimator {protocol.estimator}"
    elif protocol.cut_sum is not None:
        raise InputError(
            advice(
                "Each domain has its own sum, so name the domain of a cut-off on the sum, as in {per_domain}.",
                per_domain=f"{first_domain}.cut_sum={protocol.cut_sum}",
            )
        )
    else:
        return
    raise InputError(
        f"A test of several domains cannot use {refused}. "
        + advice("Change the protocol, or test one domain with {domain}.", domain=first_domain)
    )


def _items_of(bank: Bank, domain: str, names: Iterable[str]) -> list[str]:
    """Return those of the named items that belong to a domain."""
    return [bank.items[j].id for j in bank.indices(names) if bank.items[j].domain == domain]


def _domain_selector(bank: Bank, protocol: Protocol, name: str) -> dict[str, Any]:
    """Return the protocol's selector with one domain's items alone. Constraints stay with the whole test."""
    select = protocol.select
    settings = select.model_dump(exclude={"never_together", "max_exposure", "avoid_repeats"})
    settings["first"] = _items_of(bank, name, select.first)
    if isinstance(select, FixedOrder) and select.items:
        settings["items"] = _items_of(bank, name, select.items)
        if not settings["items"]:
            raise InputError(f"Every domain gets at least one item, but the fixed form has none of {name}.")
    if isinstance(select, TwoStage):
        settings["routing"] = _items_of(bank, name, select.routing)
        settings["blocks"] = [_items_of(bank, name, block) for block in select.blocks]
        if not settings["routing"]:
            raise InputError(f"Each domain is routed by its own answers, but the routing block has no item of {name}.")
    return settings


def _domain_protocol(bank: Bank, protocol: Protocol, name: str, domain_rules: DomainRules) -> Protocol:
    """Return one domain's rules. A stopping rule holds for each domain that has the cut-off or the bands it needs."""
    domain = bank.domains[name]
    cut_offs = [(domain_rules.cut, domain_rules.cut_sum), (protocol.cut, None), (domain.cut, domain.cut_sum)]
    cut, cut_sum = next((pair for pair in cut_offs if pair != (None, None)), (None, None))
    applies = dict.fromkeys(CLASSIFYING, cut is not None or cut_sum is not None)
    applies |= {"curtail": cut_sum is not None, "band": bool(domain.bands)}
    gate = bank.about.gate
    fields = protocol.model_dump(include={"prior", "scale", "ask_critical"}) | {
        "cut": cut,
        "cut_sum": cut_sum,
        "always": _items_of(bank, name, protocol.always),
        "follow_gate": protocol.follow_gate and gate is not None and bool(_items_of(bank, name, gate.any_of)),
        "select": _domain_selector(bank, protocol, name),
        "stop": [rule for rule in protocol.stop if applies.get(rule.kind, True)],
    }
    try:
        overrides = domain_rules.model_dump(exclude={"cut", "cut_sum"}, exclude_defaults=True)
        return Protocol.checked(fields, "Its rules").override(**overrides)
    except InputError as error:
        raise InputError(f"Domain {name}: " + error.message) from None


def check_domain_limits(test: ItemRules, scales: Mapping[str, ScalePlan]) -> None:
    """Refuse limits of the whole test that its domains' own limits cannot meet."""
    least = sum(max(scale.min_items, len(scale.opening)) for scale in scales.values())
    if least > test.max_items:
        raise InputError(
            "Every domain gets at least one item. With the critical items and the domains' minimums that makes "
            f"{least}, but max_items is {test.max_items}. " + advice("Raise {max_items}.")
        )
    for name, scale in scales.items():
        first_items = scale.members[scale.blocks[0]] if scale.blocks else scale.members
        if not scale.opening and set(first_items) <= set(test.barred):
            raise InputError(
                f"Every domain gets at least one item, but 'never_together' bars those that {name} could begin with."
            )
    most = sum(scale.max_items for scale in scales.values())
    if most < test.min_items:
        raise InputError(f"The domains allow {most} items in all, " + advice("so lower {min_items} to that or less."))
