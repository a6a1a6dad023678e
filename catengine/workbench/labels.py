"""Answers that are words: the points that the user gives each, and the wording file that follows from them."""

from collections.abc import Mapping, Sequence
from functools import cache

import tomli_w

from catengine.errors import InputError, listed
from catengine.files.banks import load_bank
from catengine.files.output import write_files
from catengine.files.shipped import shipped
from catengine.inputs.survey import WordedAnswers
from catengine.spec.schema import digest_of, name_key
from catengine.workbench.bench import Bench
from catengine.workbench.pages import DATA_FOLDER
from catengine.workbench.state import Labels

NO_ANSWER = "none"
UNCHOSEN = "(nobody chose this answer)"  # stands in for a word between two that the data have


def field_of(group: WordedAnswers, key: str) -> str:
    """Name the form's field for one word of a group."""
    return f"points-{digest_of([group.columns[0], key])}"


@cache
def _shipped_scales() -> list[dict[str, int]]:
    items = (item for name in shipped("bank") for item in load_bank(name).items)
    return [dict(zip(map(name_key, item.options), item.codes, strict=True)) for item in items if item.options]


def shown_points(group: WordedAnswers, points: Mapping[str, str]) -> dict[str, str]:
    """Return each word's points as chosen. Until then, the answers of a shipped scale have that scale's."""
    known = next((scale for scale in _shipped_scales() if scale.keys() <= group.words.keys()), {})
    return {key: points.get(field_of(group, key), str(known.get(key, ""))) for key in group.words}


def _in_order(group: WordedAnswers, points: Mapping[str, str]) -> tuple[int | None, list[str], list[str]]:
    """Return a group's lowest points, its words from there up, and those that mean no answer."""
    chosen = {group.words[key]: value for key, value in shown_points(group, points).items()}
    if lacking := [f"“{word}”" for word, value in chosen.items() if value != NO_ANSWER and not value.isdecimal()]:
        raise InputError(
            f"Some answers are words. Under “Answers that are words”, give the points of {listed(lacking)}."
        )
    by_points: dict[int, str] = {}
    for word, value in chosen.items():
        if value != NO_ANSWER and by_points.setdefault(int(value[:2]), word) != word:
            raise InputError(
                f"“{word}” and “{by_points[int(value[:2])]}” have the same points. If one is a typing error, "
                "correct it in your file and choose the file again."
            )
    codes = range(min(by_points), max(by_points) + 1) if by_points else range(0)
    words = [by_points.get(code, f"{code} {UNCHOSEN}") for code in codes]
    return min(codes, default=None), words, [word for word, value in chosen.items() if value == NO_ANSWER]


def labels_for(bench: Bench, groups: Sequence[WordedAnswers]) -> Labels:
    """Write the wording file that the commands read the words by. Refuse if any word lacks its points."""
    items: dict[str, dict[str, list[str]]] = {}
    first_codes: set[int] = set()
    missing: list[str] = []
    for group in groups:
        first_code, words, no_answers = _in_order(group, bench.choices.points)
        missing += no_answers
        if first_code is not None:
            first_codes.add(first_code)
            items |= {column: {"options": words} for column in group.columns}
    if len(first_codes) > 1:
        raise InputError("Give the lowest answer the same points for every item: 0 for all, or 1 for all.")
    if not items:
        return Labels(missing=tuple(missing))
    name = f"labels-{digest_of(items)[:8]}.toml"
    write_files(bench.folder / DATA_FOLDER, {name: tomli_w.dumps({"items": items})})
    return Labels(file=f"{DATA_FOLDER}/{name}", first_code=first_codes.pop(), missing=tuple(dict.fromkeys(missing)))
