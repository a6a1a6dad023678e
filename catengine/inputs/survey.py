"""A first look at a table, so that a person can say which columns are items and what their words stand for."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from catengine.inputs.cells import is_missing, number
from catengine.inputs.codes.columns import unknown_words
from catengine.inputs.codes.families import family_names
from catengine.inputs.rows.sheet import Sheet
from catengine.spec.item import MAX_CODES
from catengine.spec.schema import name_key

_MOST_LIKELY_ANSWERS = 13  # a scale from 0 to 10, and two codes for no answer


def answers_in(sheet: Sheet, name: str) -> list[str]:
    """Return a column's different cells: numbers in their order, and then words."""
    cells = {cell for cell in sheet.table.distinct(name)[1] if not is_missing(cell)}
    return sorted(cells, key=lambda cell: (number(cell) is None, number(cell) or 0, cell))


def likely_items(sheet: Sheet) -> list[str]:
    """Suggest the items: the columns with few different answers that form a numbered series, or else share answers."""
    answers = {name: frozenset(map(name_key, answers_in(sheet, name))) for name in sheet.candidates}
    answers = {name: cells for name, cells in answers.items() if 1 < len(cells) <= _MOST_LIKELY_ANSWERS}
    *series, others = family_names(list(answers))
    if series or not others:
        return max(series, key=len, default=[])
    ((usual, _),) = Counter(answers.values()).most_common(1)
    return [name for name, cells in answers.items() if len(cells & usual) > len(cells | usual) / 2]


class WordedAnswers(NamedTuple):
    """Columns that share their answers' words."""

    columns: list[str]
    words: dict[str, str]  # in their most frequent spelling, by their `name_key`


def worded_answers(sheet: Sheet, names: Iterable[str]) -> list[WordedAnswers]:
    """Group the columns whose answers are words. A column of free text is left for the checks to refuse."""
    groups: list[WordedAnswers] = []
    for name in names:
        words = {name_key(word): word for word in reversed(unknown_words(sheet, name))}
        if not 0 < len(words) <= MAX_CODES:
            continue
        for group in groups:
            if len(words.keys() & group.words.keys()) > min(len(words), len(group.words)) / 2:
                group.columns.append(name)
                group.words.update(words | group.words)
                break
        else:
            groups.append(WordedAnswers([name], words))
    return groups
