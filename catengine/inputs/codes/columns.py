"""Read a column's cells as answer codes, and look those up among an item's response categories."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from catengine.compute.arrays import Floats, Ints, Levels
from catengine.errors import InputError, listed
from catengine.findings import advice
from catengine.inputs.cells import LETTERED, MISSING, TRUTH_VALUES, number
from catengine.inputs.codes.levels import NO_ANSWER, OUT_OF_RANGE
from catengine.inputs.codes.value_labels import doubtful_codes, value_labels
from catengine.inputs.reading import Reading
from catengine.inputs.rows.layouts import REDCAP_MISSING
from catengine.inputs.rows.sheet import Sheet
from catengine.spec.schema import name_key

KnownLabels = Mapping[str, int]  # the place of each of an item's answers, by the `name_key` of its label
_CODE = r"(?P<code>[-+]?[0-9]{1,3})"
# "0 = Never", "(0) Never", "0 Never" and "Never (0)", but not "2 days" or "1 - 2 days".
_CODE_IN_LABEL = [
    re.compile(rf"{_CODE}\s*[=:.)–-]\s*(?P<label>[^\W\d].*)"),
    re.compile(rf"[(\[]{_CODE}[)\]]\s*(?P<label>\S.*)"),
    re.compile(rf"(?P<label>.*\S)\s*[(\[]{_CODE}[)\]]"),
    re.compile(rf"{_CODE}\s+(?P<label>[A-ZÀ-Þ(][^0-9]*)"),
]


@dataclass(frozen=True)
class Column:
    """One item's answers. Each different cell is a code, a labelled answer's position, or a missing response."""

    name: str
    which: Ints  # [row] an index into `cells`
    cells: list[str]
    n_rows: list[int]  # by cell
    codes: dict[int, int] = field(default_factory=dict)  # by cell
    places: dict[int, int] = field(default_factory=dict)  # by cell, counted from 0 whatever the first code is
    labels: dict[int, str] = field(default_factory=dict)  # by code, where the file itself gives them
    fractions: dict[int, float] = field(default_factory=dict)  # by cell, the codes that are no whole numbers

    @property
    def lettered(self) -> bool:
        """Whether the codes are LimeSurvey's A1, A2 and so on."""
        return any(LETTERED.fullmatch(self.cells[cell]) for cell in self.codes)

    @property
    def numbers(self) -> Mapping[int, float]:
        """The codes by cell, whole or not."""
        return {**self.codes, **self.fractions} if self.fractions else self.codes

    def row_of(self, cell: int) -> int:
        """Return the first row that holds a cell."""
        return int(np.argmax(self.which == cell))

    def counts(self) -> Counter[int]:
        """Count how often each code occurs."""
        by_code = Counter[int]()
        for cell, code in self.codes.items():
            by_code[code] = by_code.get(code, 0) + self.n_rows[cell]
        return by_code

    def misfit(self, codes: Sequence[float]) -> int | None:
        """Return the first cell that is none of an item's `codes`, if there is one."""
        if not self.places and all(map(codes.__contains__, self.numbers.values())):
            return None
        misfits = [cell for cell, code in self.numbers.items() if code not in codes]
        misfits += [cell for cell, place in self.places.items() if not 0 <= place < len(codes)]
        return min(misfits, default=None)

    def levels(self, codes: Sequence[float], reverse: bool = False, rows: slice = slice(None)) -> Levels:
        """Return each row's level, given the item's codes in this file."""
        top = len(codes) - 1
        by_level = codes[::-1] if reverse else codes
        by_cell = [NO_ANSWER] * len(self.cells)
        for cell, code in self.numbers.items():
            by_cell[cell] = by_level.index(code) if code in codes else OUT_OF_RANGE
        for cell, place in self.places.items():
            level = top - place if reverse else place
            by_cell[cell] = level if 0 <= place <= top else OUT_OF_RANGE
        return np.array(by_cell, np.int8).take(self.which[rows])


def code_values(columns: Sequence[Column], rows: slice = slice(None)) -> Floats:
    """Return the codes as [row, column], with NaN for a missing response."""
    values = np.empty((len(columns), len(columns[0].which[rows])))
    for j, column in enumerate(columns):
        by_cell = np.array([column.numbers.get(cell, np.nan) for cell in range(len(column.cells))])
        values[j] = by_cell.take(column.which[rows])
    return values.T


def where_cell(sheet: Sheet, column: Column, cell: int) -> str:
    """Name the file, the row and the column where a cell first occurs."""
    return sheet.where(column.row_of(cell), column.name)


def known_labels(reading: Reading, item: str, options: Sequence[str] = ()) -> KnownLabels:
    """Return an item's answer labels: its `options` in the bank, and those that the user gave."""
    if not options and not reading.labels:
        return {}
    by_item = {name_key(name): labels for name, labels in reading.labels.items()}
    given = by_item.get(name_key(item)) or by_item.get("", ())
    return {name_key(label): place for labels in (options, given) for place, label in enumerate(labels)}


def _code_in_label(text: str) -> tuple[int, str] | None:
    for pattern in _CODE_IN_LABEL:
        if match := pattern.fullmatch(text):
            return int(match["code"]), match["label"]
    return None


def _file_labels(sheet: Sheet, name: str, known: KnownLabels) -> dict[int, str]:
    """Return the value labels of answers. A label such as "Refused" is one only if the file is right as it is."""
    if name not in sheet.table.value_labels:
        return {}
    labels = value_labels(sheet.table, name, sheet.reading.missing)
    no_answers = [] if sheet.reading.as_is else doubtful_codes(labels, known)
    return {code: label for code, label in labels.items() if code not in no_answers}


def _add_labelled_code(sheet: Sheet, column: Column, cell: int, code: int, label: str) -> None:
    earlier = column.labels.setdefault(code, label)
    if name_key(earlier) != name_key(label):
        raise InputError(
            f"{where_cell(sheet, column, cell)}: the code {code} has two labels, '{label[:60]}' and "
            f"'{earlier[:60]}'. Give each answer one code."
        )
    column.codes[cell] = code


class _Meaning(NamedTuple):
    """What a cell's text says, whichever column it is in."""

    key: str
    value: float | None  # of a number or a truth value
    is_number: bool


def _meaning(text: str) -> _Meaning:
    key = name_key(text)
    value = number(text)
    return _Meaning(key, TRUTH_VALUES.get(key, value), value is not None)


def _read_cells(
    sheet: Sheet, column: Column, known: KnownLabels, meaning: Callable[[str], _Meaning], fractions: bool
) -> list[int]:
    """Fill in a column's codes, places and fractions. Return its cells that could not be read."""
    missing = sheet.reading.missing
    declared = {*map(name_key, missing), *map(number, missing)} - {None} if missing else ()
    blank = MISSING | REDCAP_MISSING if sheet.layout == "REDCap" else MISSING
    unreadable = []
    for cell, text in enumerate(column.cells):
        key, value, is_number = meaning(text)
        if key in declared or value in declared:
            continue
        if key in known and not is_number:
            column.places[cell] = known[key]
        elif value is not None and value.is_integer():
            column.codes[cell] = int(value)
        elif value is not None and fractions:
            column.fractions[cell] = value
        elif not key:
            continue
        elif lettered := LETTERED.fullmatch(key):
            if lettered["option"]:
                column.places[cell] = int(lettered["number"]) - 1
            else:
                column.codes[cell] = int(lettered["number"])
        elif value is None and (labelled := _code_in_label(text)):
            code, label = labelled
            if code not in declared and name_key(label) not in declared:
                _add_labelled_code(sheet, column, cell, code, label)
        elif key not in blank:
            unreadable.append(cell)
    # Labels that the bank knows say more than their codes, which can start anywhere or run backwards.
    if known and all(name_key(column.labels.get(code, "")) in known for code in column.codes.values()):
        column.places.update({cell: known[name_key(column.labels[code])] for cell, code in column.codes.items()})
        column.codes.clear()
    return unreadable


def unknown_words(sheet: Sheet, name: str) -> list[str]:
    """Return a column's cells that are neither codes nor missing, and so need labels, the most frequent first."""
    column = Column(name, *sheet.table.tallies([name])[name], labels=_file_labels(sheet, name, {}))
    unreadable = _read_cells(sheet, column, {}, _meaning, fractions=True)
    return [column.cells[cell] for cell in sorted(unreadable, key=lambda cell: -column.n_rows[cell])]


def read_columns(sheet: Sheet, labels: Mapping[str, KnownLabels], fractions: bool = False) -> dict[str, Column]:
    """Read each column that `labels` names. One refusal lists every cell that cannot be read.

    With `fractions`, codes such as 0.5 are read too.
    """
    columns = {}
    unreadable = []
    meaning = cache(_meaning)  # the columns have the same few cells
    for name, tally in sheet.table.tallies(labels).items():
        columns[name] = Column(name, *tally, labels=_file_labels(sheet, name, labels[name]))
        cells = _read_cells(sheet, columns[name], labels[name], meaning, fractions)
        unreadable += [(columns[name], cell) for cell in cells]
    if unreadable:
        first, *others = dict.fromkeys(f"'{column.cells[cell][:60]}'" for column, cell in unreadable)
        nor_others = f", and neither are {listed(others, 12)}" if others else ""
        raise InputError(
            f"{where_cell(sheet, *unreadable[0])}: {first} is not a whole number or a known answer label{nor_others}. "
            + advice(
                "Name what means no answer in {missing}, and give labels in the bank's 'options' column or with "
                "{labels}. If the column is no item, name the items with {items}."
            )
        )
    return columns
