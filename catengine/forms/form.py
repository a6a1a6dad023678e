"""A scorecard or a fixed form with its wording, as every export needs it."""

import re
from dataclasses import dataclass
from typing import Any

from catengine.cat.card import card_rows
from catengine.cat.plan import Plan
from catengine.cat.sampling import refuse_sampling
from catengine.cat.state import CardRows
from catengine.errors import InputError, listed
from catengine.findings import advice
from catengine.spec.provenance import provenance
from catengine.spec.rules import FixedOrder
from catengine.spec.schema import name_key
from catengine.spec.wording import Wording

_RESERVED_BY_TOOL = {
    "REDCap": "action case catch class continue document elements enum event_id focus hidden_edit_flag instance new "
    "record_id return submit super switch throw",
    # REDCap turns its logic into JavaScript, and has reserved more of these words from release to release.
    "JavaScript": "break const debugger default delete do else export extends false finally for function if import in "
    "instanceof null this true try typeof var void while with",
    "XLSForm": "data meta",
    "KoboToolbox": "deviceid end formhub phonenumber simserial start subscriberid today username",
    "SurveyJS": "correctanswers correctedanswercount correctedanswers incorrectanswers incorrectedanswercount "
    "incorrectedanswers locale pagecount pageno questioncount",
}
_RESERVED = {name for names in _RESERVED_BY_TOOL.values() for name in names.split()}


@dataclass(frozen=True)
class Question:
    """One row of a form."""

    item: str
    field: str  # its name in a survey tool
    text: str
    options: dict[int, str]  # each code's label
    codes: tuple[int, ...]  # from the least severe, so that a code's position is its points
    flagging: tuple[int, ...]  # the codes that raise a flag
    in_gate: bool  # whether it helps to open the gate
    gated: bool
    below: int | None  # the bounds that a total can reach
    above: int | None
    rest: int  # the most points that later rows can add

    @property
    def max_points(self) -> int:
        return len(self.codes) - 1

    @property
    def is_reversed(self) -> bool:
        return self.codes[0] > self.codes[-1]


@dataclass(frozen=True)
class Form:
    """Questions in a fixed order, with the totals at which the form stops."""

    name: str
    prefix: str  # of every field
    questions: list[Question]
    total: int | None  # the points that are above the cut-off; None without one
    first: int  # the first row that may stop
    min_items: int
    wording: Wording
    record: dict[str, Any]  # the provenance

    def extra_field(self, name: str) -> str:
        """Return the name of a field that is not an item."""
        return f"{self.prefix}cat_{name}"

    def heading(self, row: int) -> str:
        return self.wording.instructions.strip() or self.wording.interface.question.replace("{n}", str(row + 1))

    @property
    def title(self) -> str:
        return f"{self.wording.title} (preview, not for patients)" if self.wording.preview else self.wording.title

    @property
    def has_flags(self) -> bool:
        return any(question.flagging for question in self.questions)

    @property
    def renamed(self) -> dict[str, str]:
        """The fields that `score` would not match to their items."""
        return {
            question.field: question.item
            for question in self.questions
            if name_key(question.field) != name_key(question.item)
        }


def _identifier(name: str) -> str:
    """Spell a name with the characters that every tool accepts, and unlike the form's calculated fields."""
    plain = re.sub("[^a-z0-9_]+", "_", name.lower()).strip("_")
    return plain if re.match("[a-z]", plain) and not plain.startswith("cat_") else f"q_{plain}"


def _field(name: str, form_name: str) -> str:
    """Rename a field whose name a survey tool keeps for itself."""
    added_by_redcap = name.startswith("redcap_") or name in (f"{form_name}_complete", f"{form_name}_timestamp")
    return f"q_{name}" if added_by_redcap or name in _RESERVED else name


def _items_and_card(plan: Plan) -> tuple[list[int], CardRows | None]:
    """Return the items in order, and their bounds if there is a cut-off. Refuse a protocol that needs the engine."""
    protocol = plan.protocol
    refuse_sampling(protocol, "An exported form")
    if protocol.card:
        return plan.scale.card.items.tolist(), plan.scale.card
    fixed_order = plan.blocks[0] if plan.blocks else ()
    items = list(dict.fromkeys([*plan.opening, *fixed_order]))[: plan.max_items]
    stops_early = protocol.tree or any(rule.kind != "curtail" for rule in protocol.stop) or plan.enemies
    if not isinstance(protocol.select, FixedOrder) or stops_early:
        raise InputError(
            "Only a scorecard or a fixed form runs without the engine, and this protocol is neither. "
            "'catengine design --shape scorecard' makes one."
        )
    if not protocol.has_cut:
        return items, None
    total = plan.scale.cut_levels
    if not total or len(items) < len(plan.bank):
        raise InputError(
            "This fixed form takes its class from θ, which a survey tool cannot calculate. Use the form that "
            "'catengine design --fixed N' writes, or remove the cut-off and classify with 'catengine score'."
        )
    # A bound of the whole total stops nobody early, but it marks the row from which a settled sum does.
    first = max(len(plan.opening), plan.min_items) - 1 if protocol.stop else len(items) - 1
    above = [total if row >= first else None for row in range(len(items))]
    below = [None] * (len(items) - 1) + [total - 1]
    return items, card_rows(items, below, above, plan.scale.tables.levels, first)


def form_of(plan: Plan, wording: Wording, prefix: str = "") -> Form:
    """Return a scorecard or a fixed form with its texts, and with field names that every survey tool accepts."""
    if prefix and not re.fullmatch("[a-z][a-z0-9_]{0,15}", prefix):
        raise InputError(advice("{prefix} takes up to 16 small letters, digits or _, with a letter first, as in t1_."))
    items, card = _items_and_card(plan)
    form_name = f"{prefix}{_identifier(plan.bank.name)}_card"
    questions = []
    max_total = 0
    for row, j in enumerate(items):
        item = plan.bank.items[j]
        worded = wording.items[item.id]
        max_total += len(item.codes) - 1
        questions.append(
            Question(
                item=item.id,
                field=_field(prefix + _identifier(item.id), form_name),
                text=worded.text,
                options=dict(zip(item.codes, worded.options, strict=True)),
                codes=tuple(item.codes_by_level),
                flagging=tuple(item.codes_by_level[plan.flag_levels.get(j, len(item.codes)) :]),
                in_gate=j in plan.gate,
                gated=j in plan.gated,
                below=int(card.below[row]) if card and card.below[row] >= 0 else None,
                above=int(card.above[row]) if card and card.above[row] <= max_total else None,
                rest=int(card.rest[row]) if card else 0,
            )
        )
    fields = [question.field for question in questions]
    if alike := [question.item for question in questions if fields.count(question.field) > 1]:
        raise InputError(
            f"Survey tools take only a to z, digits and _ in names, which makes {listed(alike)} alike. Rename them."
        )
    total, first = (card.total, card.first) if card else (None, len(items) - 1)
    record = provenance(plan.bank, plan.protocol)
    return Form(form_name, prefix, questions, total, first, plan.min_items, wording, record)
