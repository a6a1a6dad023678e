"""Generated banks and blueprints, and a slow, obvious check of a test against them."""

import numpy as np

import catengine as ce


def pool(shared, name):
    """One of TestDesign's pools, with its specification."""
    folder = shared / "data/pools"
    bank = ce.load_bank(folder / f"itempool_{name}.csv", attributes=folder / f"itemattrib_{name}.csv", first_code=0)
    return bank, ce.load_protocol(folder / f"constraints_{name}.csv")


def described_bank(rng, size, domains="", critical=()):
    items = []
    for j in range(size):
        attributes = {"topic": "xyz"[j % 3], "words": int(rng.integers(1, 9)), "part": int(rng.integers(3))}
        item = {"id": f"q{j}", "a": rng.uniform(0.7, 3), "b": rng.normal() + np.array([-0.5, 0.5]), "first_code": 0}
        item |= {"attributes": attributes, "critical": 1 if j in critical else None}
        items.append(item | {"domain": domains[j % len(domains)] if domains else ""})
    return ce.Bank(items=items)


def generated_rule(rng, bank):
    named = {"items": list(rng.choice(bank.ids, rng.integers(2, len(bank) // 2 + 1), replace=False))}
    which = named if rng.random() < 0.6 else {"where": {"topic": list(rng.choice(list("xyz"), rng.integers(1, 3)))}}
    low, kind = int(rng.integers(3)), rng.integers(6)
    if kind == 0:
        return {"items": named["items"][:3], "all_or_none": True}
    if kind == 1:
        return {"sum": "words", "min": 4 * low, "max": 4 * low + int(rng.integers(2, 5 * len(bank) // 2))}
    return which | [{"min": low}, {"max": low + 1}, {"min": low, "max": low}, {"min": low, "max": low + 2}][kind - 2]


def members(bank, rule):
    if rule.where:
        return {item.id for item in bank.items if dict(item.attributes)["topic"] in rule.where["topic"]}
    return set(rule.items or bank.ids)


def broken_rules(bank, protocol, shown, opening=()):
    """The rules that a test with these items, in this order, breaks."""
    columns = {item.id: dict(item.attributes) for item in bank.items}
    broken = [names for names in protocol.select.never_together if len(set(names) & set(shown)) > 1]
    for rule in protocol.blueprint:
        about = members(bank, rule)
        total = sum(int(columns[name][rule.sum]) if rule.sum else 1 for name in shown if name in about)
        if rule.order_by:
            order = [columns[name][rule.order_by] for name in shown if name not in opening]
            holds = order == sorted(order)
        elif rule.all_or_none:
            holds = total in (0, len(about))
        else:
            holds = (rule.min or 0) <= total and (rule.max is None or total <= rule.max)
        if not holds:
            broken.append(rule)
    return broken
