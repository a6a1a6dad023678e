"""Turn a message that names options into words and buttons, and a pressed button into a choice."""

import json
import os
import re
from typing import Any, NamedTuple

from catengine.errors import InputError, listed
from catengine.findings import Option
from catengine.inputs.read_answers import id_of_column
from catengine.workbench.bench import Bench
from catengine.workbench.state import Said

# The options that a button can set, with its label. Some have a button only for certain values.
_BUTTONS: dict[str, str | dict[object, str]] = {
    "first_code": "The lowest answer is {}",
    "last_code": "The highest answer is {}",
    "missing": "{} means no answer",
    "reverse": "Reverse {}",
    "not_asked": "{} was not asked",
    "drop": "Drop {}",
    "untick": "Leave out {}",
    "encoding": "Read it as {}",
    "sheet": "Use the sheet {}",
    "as_is": "The file is right as it is",
    "header": {True: "That row names the columns", False: "No row names the columns"},
    "id": {"none": "Number the rows"},
    "latent": {"floor": "Fit with a floor", "estimated": "Estimate the distribution", "normal": "Fit a normal curve"},
}
# Where the user sets an option for which a message has no value.
_FIELDS = {
    "items": "the Item ticks of step 1",
    "rename": "the bank's own names as your file's headings",
    "reverse": "the Reversed ticks of step 1",
    "critical": "the Critical ticks of step 1",
    "missing": "“Codes for no answer” in step 1",
    "first_code": "“Lowest answer” in step 1",
    "last_code": "“Highest answer” in step 1",
    "id": "“Columns that name a row” in step 1",
    "long": "“Long table” in step 1",
    "labels": "the points of step 1",
    "latent": "the choice of distribution",
    "max_items": "“Most questions”",
    "se": "“Standard error to stop at”",
    "cut_sum": "“Cut-off”",
    "sensitivity": "the share of cases to catch",
    "specificity": "the share of the others to clear",
    "shape": "“Kind of screener”",
    "in_order": "“Its first questions are my items”",
    "language": "“Language to take”",
    "email": "an email address",
    "flags_watched": "the tick under it",
}
_ADDED_TO = ("missing", "reverse", "not_asked", "drop")
_KEEPS_DIRECTIONS = "Reverse no item by itself"  # what `as_is` does about these findings:
_ON_DIRECTION = ("reversed_by_fit", "direction_unclear")
_NO_ITEM = ("total_among_items", "named_unlike_an_item")  # findings whose place is a column to leave out


class Button(NamedTuple):
    label: str
    value: str  # the options that it sets, as JSON


class Question(NamedTuple):
    text: str
    buttons: list[Button]


def _label(option: Option, code: str = "") -> str | None:
    if option.name == "as_is" and code in _ON_DIRECTION:
        return _KEEPS_DIRECTIONS
    label = _BUTTONS.get(option.name)
    if label is None or option.value is None:
        return None
    if isinstance(label, dict):
        return None if isinstance(option.value, list) else label.get(option.value)
    return label.format(listed(option.value) if isinstance(option.value, list) else option.value)


def button(*options: Option, code: str = "") -> Button:
    return Button("; ".join(_label(option, code) or "" for option in options), json.dumps(dict(options)))


def question_of(said: Said, bench: Bench) -> Question:
    """Options that a message joins with "and" share a button."""
    text = ""
    groups: list[list[Option]] = [[Option("untick", [said.place])]] if said.code in _NO_ITEM else []
    for part in said.message.parts:
        if isinstance(part, str):
            text += part
        elif label := _label(part, said.code):
            if text.endswith("” and ") and groups:
                groups[-1].append(part)
                text = text.removesuffix("” and ") + f"; {label}”"
            else:
                groups.append([part])
                text = (
                    re.sub(r"\b(?:(g)|G)ive $", lambda verb: "choose " if verb[1] else "Choose ", text) + f"“{label}”"
                )
        elif part.name in _FIELDS:
            text = re.sub(r"\b(?:(g)|G)ive $", lambda verb: "use " if verb[1] else "Use ", text) + _FIELDS[part.name]
        else:
            text += f"{part.as_flag()} (on the command line)"
    buttons = dict.fromkeys(button(*group, code=said.code) for group in groups)
    return Question(text.replace(f"{bench.folder}{os.sep}", ""), list(buttons))


def answer(bench: Bench, pressed: str) -> None:
    """Set the options of a button."""
    try:
        options = [Option(*pair) for pair in json.loads(pressed).items()]
    except (ValueError, AttributeError):
        options = []
    if not options or not all(map(_label, options)):
        raise InputError("That is none of this page's buttons.")
    changes: dict[str, Any] = {}
    for name, value in options:
        names = [str(entry) for entry in value] if isinstance(value, list) else [str(value)]
        if name == "untick":
            for field in ("items", "reverse", "critical"):
                changes[field] = [column for column in getattr(bench.choices, field) or () if column not in names]
        elif name in _ADDED_TO:
            if name == "reverse":  # a message names the bank's items, and the ticks their columns
                columns = {id_of_column(column): column for column in bench.choices.items or ()}
                names = [columns.get(item, item) for item in names]
            changes[name] = list(dict.fromkeys([*getattr(bench.choices, name), *names]))
        else:
            changes[name] = value
    with bench.lock:
        was_checked = bench.choices.is_checked
        bench.choose(**changes)
        if was_checked:  # the next command reads the file again
            bench.choose(checked_as=bench.choices.reading_digest)
