"""A user's table, with what is needed to point at one of its cells."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from catengine.compute.arrays import Array, Bools, Floats, Ints, Levels
from catengine.errors import InputError, listed, suggest
from catengine.findings import advice
from catengine.inputs.cells import TRUTH_VALUES, as_text, is_missing, number, unguarded
from catengine.inputs.identity import canonical_id
from catengine.inputs.small_numbers import Tally, tally_small_numbers
from catengine.spec.schema import name_key

_SYNONYMS = {"true": "1", "false": "0", "1": "true", "0": "false"}
_CASE_IS_SECOND = (["0", "1"], ["false", "true"], ["no", "yes"])
_PLAIN = re.compile(r"[0-9.eE+-]*")
MAX_SUBGROUPS = 100
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def level_key(value: object) -> str:
    """Normalise a category for comparison: 1, 1.0 and "1" are the same, and so are "Poor" and "poor"."""
    figure = number(str(value))
    return name_key(value if figure is None else as_text(figure))


def _part_key(part: str) -> str:
    """An item's id has an underscore where its column's name has a space after a comma."""
    return name_key(part).strip("_")


def _category(cell: str) -> tuple[float, str]:
    """Return what a category is compared and sorted by: numbers by their value, and then words."""
    value = number(cell)
    return (np.inf, name_key(cell)) if value is None else (value, "")


@dataclass(frozen=True)
class Table:
    """The cells of a file or a DataFrame, as `read_table` returns them.

    Attributes
    ----------
    frame : DataFrame
        The cells. A file's rows are indexed by their numbers as a spreadsheet shows them.
    source : str
        The file's path, for messages.
    notes : tuple of str
        What was done to the cells on reading, such as rows that were left out.
    descriptions : dict
        The question text or variable label of each column, where the file has one.
    value_labels : dict
        For each column of a statistics file, the label of each answer code.
    has_header : bool
        False if the file did not name its columns.
    omits_blanks : bool
        True for results in JSON, which have no column for a question that nobody answered.
    long_answers : Table or None
        If this was a long table whose answers had value labels, their column as it was.

    Examples
    --------
    >>> _ = Path("answers.csv").write_text("id;phq1;phq1\\n007;2;0\\n")
    >>> ce.read_table("answers.csv").names
    ['id', 'phq1#1', 'phq1#2']
    """

    frame: pd.DataFrame
    source: str = "The table"
    from_file: bool = False
    separator: str = ""
    notes: tuple[str, ...] = ()
    descriptions: dict[str, str] = field(default_factory=dict)
    value_labels: dict[str, dict[int, str]] = field(default_factory=dict)
    has_header: bool = True
    omits_blanks: bool = False
    long_answers: "Table | None" = None

    @classmethod
    def of(cls, data: "Table | pd.DataFrame") -> "Table":
        """Return a DataFrame as a table, and a table as it is."""
        if not isinstance(data, Table | pd.DataFrame):
            raise InputError("Give the data as a pandas DataFrame, or as read_table(path).")
        return data if isinstance(data, Table) else cls(data)

    def __len__(self) -> int:
        return len(self.frame)

    def only(self, rows: Bools) -> "Table":
        return self if rows.all() else replace(self, frame=self.frame[rows])

    def noting(self, note: str) -> "Table":
        return replace(self, notes=(*self.notes, note))

    @cached_property
    def headers(self) -> list[str]:
        return [str(name).strip() for name in self.frame.columns.tolist()]

    @cached_property
    def keys(self) -> list[str]:
        """The `name_key` of each header."""
        return [name_key(header) for header in self.headers]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        """The places of the columns that answer to each name, by its `name_key`."""
        positions: dict[str, list[int]] = {}
        for position, key in enumerate(self.keys):
            positions.setdefault(key, []).append(position)
        numbered = {f"{key}#{n}": [place] for key, places in positions.items() for n, place in enumerate(places, 1)}
        return positions | numbered

    @cached_property
    def names(self) -> list[str]:
        """Each column's own name: its header or, where that occurs more than once, ``HEADER#1``, ``HEADER#2``, …"""
        names = []
        for position, header in enumerate(self.headers):
            places = self._positions[self.keys[position]]
            names.append(header if len(places) == 1 else f"{header}#{places.index(position) + 1}")
        return names

    @cached_property
    def _position_of(self) -> dict[str, int]:
        """The place of each column whose header is its name, to spare the usual look-up its `name_key`."""
        places = [self._positions[key] for key in self.keys]
        return {header: first for header, (first, *others) in zip(self.headers, places, strict=True) if not others}

    @cached_property
    def header_of(self) -> dict[str, str]:
        return dict(zip(self.names, self.headers, strict=True))

    def has(self, name: str) -> bool:
        return name_key(name) in self._positions

    def first_of(self, names: Iterable[str]) -> str | None:
        """Return the first of these columns that the table has, as the table spells it."""
        return next((self.name_of(name) for name in names if self.has(name)), None)

    def repeated(self, name: str) -> InputError:
        """Return the refusal of a name that several columns have."""
        first, second, *_ = self._positions[name_key(name)]
        return InputError(
            f"{self.source} has the column '{name}' more than once (columns {first + 1} and {second + 1}). Write "
            f"'{name}#1' for the first and '{name}#2' for the second; "
            + advice("{items} takes the first of each.", items="*#1")
        )

    def position(self, name: str) -> int:
        """Return the place of a column, which may be named in any letter case."""
        if name in self._position_of:
            return self._position_of[name]
        places = self._positions.get(name_key(name))
        if places is None:
            raise InputError(f"{self.source} has no column '{name}'. {suggest(name, filter(None, self.names))}")
        if len(places) > 1:
            raise self.repeated(name)
        return places[0]

    def name_of(self, name: str) -> str:
        """Return a column's name as the table spells it."""
        return self.names[self.position(name)]

    def column(self, name: str) -> pd.Series:
        """Return a column's cells as they are stored."""
        return self.frame.iloc[:, self.position(name)]

    def rejoined(self, parts: Iterable[str]) -> list[str]:
        """Join again the parts of a list that are one column's name with commas in it."""
        by_parts = {tuple(map(_part_key, name.split(","))): name for name in self.names if "," in name}
        waiting = list(parts)
        if not by_parts:
            return waiting
        names = []
        while waiting:
            keys = tuple(map(_part_key, waiting))
            longest = max((key for key in by_parts if keys[: len(key)] == key), key=len, default=None)
            if longest is None:
                names.append(waiting.pop(0))
            else:
                names.append(by_parts[longest])
                del waiting[: len(longest)]
        return names

    def _matching_pattern(self, pattern: str) -> list[str]:
        """Letter case is set aside only if it must be, so that 'R*' does not take in 'race'."""
        spellings = {name: name for name in self.names}
        if pattern.endswith("#1"):  # a column that occurs once is also its own first occurrence
            spellings |= {name: f"{name}#1" for name, header in self.header_of.items() if name == header}
        in_same_case = [name for name, text in spellings.items() if fnmatchcase(text, pattern)]
        return in_same_case or [
            name for name, text in spellings.items() if fnmatchcase(name_key(text), name_key(pattern))
        ]

    def matching(self, patterns: Iterable[str]) -> list[str]:
        """Return the columns that match names or patterns such as 'R*', pattern by pattern."""
        names: list[str] = []
        for pattern in self.rejoined(patterns):
            if not self.has(pattern) and (matches := self._matching_pattern(pattern)):
                names += matches
            else:
                names.append(self.name_of(pattern))
        return list(dict.fromkeys(names))

    @property
    def file_name(self) -> str:
        """The name of the file without its folder, or nothing for a DataFrame."""
        return Path(self.source).name if self.from_file else ""

    def where(self, row: int, column: str) -> str:
        """Name a cell, by its row's number as the user sees it."""
        return f"{self.source}, row {self.frame.index[row] if self.from_file else row + 1}, column {column}"

    def distinct(self, name: str) -> tuple[Ints, list[str]]:
        """Return a column's different cells as text, and which of them each row holds. The last is the empty cell.

        Cells that differ only in how Unicode writes their accents take the spelling of the first.
        """
        which, values = pd.factorize(self.column(name))
        spellings: dict[str, str] = {}
        texts = map(as_text, values.tolist())
        cells = [text if text.isascii() else spellings.setdefault(canonical_id(text), text) for text in texts]
        cells.append("")
        return which.astype(np.min_scalar_type(-len(cells) - 1)), cells

    def tallies(self, names: Iterable[str]) -> dict[str, Tally]:
        """Return what `distinct` does for each of these columns, with the number of rows that hold each cell."""
        positions = {name: self.position(name) for name in names}
        of_numbers = tally_small_numbers(self.frame, list(positions.values()))
        return {name: of_numbers.get(position) or self._tally(name) for name, position in positions.items()}

    def _tally(self, name: str) -> Tally:
        which, cells = self.distinct(name)
        n_empty, *n_rows = np.bincount(which + 1, minlength=len(cells)).tolist()
        return Tally(which, cells, [*n_rows, n_empty])

    def text(self, name: str) -> Array:
        """Return a column's cells as text, which is empty for a missing value."""
        which, cells = self.distinct(name)
        return np.array([unguarded(cell) for cell in cells], dtype=object)[which]

    def gaps(self, name: str) -> Bools:
        """Mark the rows where a column is empty, or holds a usual word for that, such as NA."""
        which, cells = self.distinct(name)
        return np.asarray(np.array([is_missing(cell) for cell in cells], bool)[which])

    def groups(self, name: str, missing: Iterable[object] = ()) -> tuple[Ints, list[str]]:
        """Return each row's category, which is −1 where it is missing, and the column's sorted categories."""
        which, cells = self.distinct(name)
        categories = [_category(cell) for cell in cells]
        declared = {_category(str(code)) for code in missing}
        spellings: dict[tuple[float, str], str] = {}
        for cell, category in zip(cells, categories, strict=True):
            value, word = category
            if not is_missing(cell) and category not in declared:
                spellings.setdefault(category, cell if word else as_text(value))
        rank = {category: place for place, category in enumerate(sorted(spellings))}
        by_cell = np.array([rank.get(category, -1) for category in categories])
        return by_cell[which], [spellings[category] for category in rank]

    def subgroups(self, name: str | None) -> tuple[Ints, list[str]]:
        """Like `groups`, with a last group for the rows that have no value. With no name, there are none."""
        member, names = self.groups(name) if name else (np.zeros(len(self), np.int64), [])
        if len(names) > MAX_SUBGROUPS:
            raise InputError(
                advice("{by} has ", by=name)
                + f"{len(names):,} values, and the limit is {MAX_SUBGROUPS}. Group them first."
            )
        if (member < 0).any():
            return np.where(member < 0, len(names), member), [*names, "(missing)"]
        return member, names

    def binary(self, name: str, positive: object = None, missing: Iterable[object] = ()) -> tuple[Levels, str]:
        """Return an outcome as 1 for a case, 0 for the others and −1 where it is missing, and a case's value."""
        which, values = self.groups(name, missing)
        outcome = f"{self.source}: the outcome {name}"
        if len(values) != 2:
            count = "only one value" if len(values) == 1 else f"{len(values)} values"
            recode = advice("Recode it as case or not, and name the codes for 'unknown' in {missing}.")
            cure = recode if len(values) > 2 else "Check the column."
            raise InputError(f"{outcome} has {count} ({listed(values)}), and needs exactly two. " + cure)
        keys = [name_key(value) for value in values]
        either = " or ".join(values)
        if positive is None and keys not in _CASE_IS_SECOND:
            raise InputError(f"{outcome} is {either}. " + advice("Say which marks a case with {positive}."))
        wanted = keys[1] if positive is None else level_key(positive)
        if wanted not in keys:
            wanted = _SYNONYMS.get(wanted, wanted)
        if wanted not in keys:
            raise InputError(f"{outcome} is {either}, never '{positive}'. " + advice("Correct {positive}."))
        case = keys.index(wanted)
        return np.where(which < 0, -1, which == case).astype(np.int8), values[case]

    def numbers(self, name: str) -> Floats:
        """Return a column of numbers, NaN where it is missing."""
        column = self.column(name)
        if pd.api.types.is_numeric_dtype(column):
            values: Floats = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            values = self._parsed(name)
        if np.isinf(values).any():
            raise InputError(
                f"{self.where(int(np.isinf(values).argmax()), name)}: not a finite number. Empty the cell."
            )
        return values

    def _parsed(self, name: str) -> Floats:
        """Read a column of text as numbers. Refuse a comma that may separate either decimals or thousands."""
        text = self.column(name).tolist()
        with suppress(TypeError, ValueError):  # a million plain numbers need no look at each cell
            if _PLAIN.fullmatch("".join(text)):
                return np.array([cell or "nan" for cell in text], dtype=float)
        which, cells = self.distinct(name)

        def refuse(cell: str, why: str) -> InputError:
            return InputError(f"{self.where(int(np.argmax(which == cells.index(cell))), name)}: '{cell}' {why}")

        values = [np.nan if is_missing(cell) else TRUTH_VALUES.get(cell.lower(), number(cell)) for cell in cells]
        if None in values:
            raise refuse(cells[values.index(None)], "is not a number. Correct it, or empty the cell.")
        with_comma = [cell for cell in cells if "," in cell]
        has_points = any("." in cell and not is_missing(cell) for cell in cells)
        may_be_thousands = self.separator != ";" and all(map(_THOUSANDS.fullmatch, with_comma))
        if with_comma and (has_points or may_be_thousands):
            raise refuse(
                with_comma[0], "could have a decimal comma or a thousands separator. Write decimal points only."
            )
        return np.array(values, dtype=float)[which]
