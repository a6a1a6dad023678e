"""Warn of a scale that seems to ask about self-harm, and has no critical item."""

import re

from catengine.errors import listed
from catengine.findings import Finding, advice
from catengine.inputs.rows.sheet import Sheet
from catengine.spec.bank import Bank
from catengine.spec.schema import name_key

_TOPIC = re.compile(r"su[iï][cz]id|self.?harm|(harm|hurt|kill)\w* (my|your)sel|\bharm\b|\bdead\b|death|\bdie\b|dying")
# Scales that have such an item, by the usual start of their items' names.
_SCALES = re.compile(
    r"(?<![a-z])(phq|dpq|bdi|bss|bsi|ssi|sbq|c.?ssrs|epds|ham.?d|hdrs|hrsd|madrs|q?ids|mdi|scl|core|cdi|mfq)(?![a-z])"
)


def unmarked_self_harm(bank: Bank, sheet: Sheet) -> list[Finding]:
    """Judge by the items' names and by any question texts. Names such as q1 give no sign."""
    if bank.critical_ids:
        return []
    texts = {name_key(name): text for name, text in (sheet.table.descriptions | sheet.reading.questions).items()}
    described = {item.id: f"{item.id} {item.label} {texts.get(name_key(item.id), '')}" for item in bank.items}
    on_topic = [item for item, text in described.items() if _TOPIC.search(text.casefold().replace("_", " "))]
    of_scale = [item for item in bank.ids if _SCALES.search(item.casefold())]
    if not (on_topic or of_scale):
        return []
    message = (
        f"{listed(on_topic, 3) or f'The scale of {of_scale[0]}'} may ask about self-harm, but no item is marked "
        "critical. So no answer raises a flag, and an adaptive test may leave that question out. "
    )
    return [Finding("no_critical_item", message + advice("Name it with {critical}."), listed(on_topic))]
