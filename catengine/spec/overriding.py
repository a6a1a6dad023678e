"""Apply the options that override a protocol to its fields."""

import re
from typing import Any

from catengine.errors import InputError
from catengine.findings import advice
from catengine.spec.options import Overrides, Sampling
from catengine.spec.rules import Selection

Fields = dict[str, Any]
"""A protocol as `model_dump` gives it."""


def overridden(protocol: Fields, given: Overrides, other_fields: Fields) -> Fields:
    """Return a protocol's fields with the options applied. `other_fields` replace those of their names."""
    fields = protocol | _cut_off(protocol, given) | _limits(protocol, given)
    fields |= (
        given.model_dump(include={"estimator", "together", *Sampling.model_fields}, exclude_none=True) | other_fields
    )
    fields["select"] = _selector(protocol["select"], fields["select"], given)
    fields["stop"] = _stopping_rules(fields["stop"], given)
    fields["domains"] = _domain_rules(fields["domains"], fields["stop"], given)
    # Naming an item adds to those already asked: dropping a safety item takes the word "none".
    named = _without_none(given.always)
    if len(named) < len(given.always):
        fields |= {"always": (), "ask_critical": False}
    fields["always"] = list(dict.fromkeys([*fields["always"], *named]))
    return fields


def _without_none(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if name.casefold() != "none"]


def _cut_off(protocol: Fields, given: Overrides) -> Fields:
    if given.cut is None and given.cut_sum is None:
        return {}
    is_designed = protocol["tree"] or protocol["card"]
    if is_designed and (given.cut, given.cut_sum) != (protocol["cut"], protocol["cut_sum"]):
        shape = "tree" if protocol["tree"] else "scorecard"
        raise InputError(f"This protocol's {shape} was designed for another cut-off. Design a new one.")
    open_sum_cut = protocol["open_sum_cut"] if given.cut_sum == protocol["cut_sum"] else None
    return {"cut": given.cut, "cut_sum": given.cut_sum, "open_sum_cut": open_sum_cut}


def _limits(protocol: Fields, given: Overrides) -> Fields:
    """A limit that is given moves the other, unless that is given too."""
    limits = {}
    if given.max_items:
        limits["min_items"] = min(protocol["min_items"], max(1, given.max_items))
    if given.min_items and protocol["max_items"] is not None:
        limits["max_items"] = max(protocol["max_items"], given.min_items)
    return limits | given.model_dump(include={"min_items", "max_items"}, exclude_none=True)


def _selector(former: Fields, select: Fields, given: Overrides) -> Fields:
    if given.select not in (None, former["kind"]):
        select = {"kind": given.select} | {key: former[key] for key in Selection.model_fields}
    settings = {"randomesque", "start_theta", "max_exposure", "avoid_repeats"}
    select = select | given.model_dump(include=settings, exclude_none=True)
    if given.first:
        select["first"] = _without_none(given.first)
    return select


def _stopping_rules(stop: list[Fields], given: Overrides) -> list[Fields]:
    """Return the rules with the given ones added or replaced, and without those that are 0 or False."""
    if given.confidence and not 0.5 <= given.confidence < 1:
        raise InputError(advice("{confidence} is a proportion from 0.5 to under 1, as in 0.95."))
    rules = {rule["kind"]: rule for rule in stop}
    changes: dict[str, tuple[float | None, Fields]] = {
        "se": (given.se, {"below": given.se}),
        "interval": (given.confidence, {"confidence": given.confidence}),
        "band": (given.band, {"probability": given.band}),
        "curtail": (given.curtail, {}),
    }
    for kind, (value, settings) in changes.items():
        if value:
            rules[kind] = {"kind": kind, **settings}
        elif value is not None:
            rules.pop(kind, None)
    if given.band and given.se is None:  # the SE rule would end tests whose band is still open
        rules.pop("se", None)
    return list(rules.values())


def _domain_rules(former: dict[str, Any], stop: list[Fields], given: Overrides) -> dict[str, Fields]:
    domains = {name: dict(rules) for name, rules in former.items()}
    if given.curtail is False:
        domains = {name: rules | {"curtail": False} for name, rules in domains.items()}
    for setting in given.per_domain:
        written_out = f"{setting}=true" if setting.endswith(".curtail") else setting
        parts = re.fullmatch(r"([^=]+)\.([\w-]+)=(.+)", written_out)
        if parts is None:
            raise InputError(
                advice("Write {per_domain} as NAME.RULE=VALUE, as in bdi.cut_sum=14") + f", not '{setting}'."
            )
        name, rule, value = parts.groups()
        if rule == "curtail" and value.casefold() != "true" and {"kind": "curtail"} in stop:
            raise InputError(
                advice("{curtail} holds for all domains. Leave it out, and name each that it is for in {per_domain}.")
            )
        domains.setdefault(name, {})[rule.replace("-", "_")] = value
    return domains
