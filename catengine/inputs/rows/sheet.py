"""A table with one row for each respondent, and the ids of those rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pandas as pd

from catengine.compute.arrays import Array, Bools
from catengine.errors import InputError
from catengine.findings import advice
from catengine.inputs.reading import Reading
from catengine.inputs.rows.form_results import with_unanswered
from catengine.inputs.rows.full_forms import FULL_FORM_COLUMN
from catengine.inputs.rows.ids import id_columns, row_ids
from catengine.inputs.rows.layouts import (
    own_instrument_only,
    respondents_only,
    survey_tool,
    tool_columns,
    without_empty_rows,
)
from catengine.inputs.rows.long import widened
from catengine.inputs.table import Table


@dataclass(frozen=True)
class Sheet:
    """The respondents' rows, with the options that they are read by."""

    table: Table
    reading: Reading
    layout: str  # the survey tool, or "long table"
    id_columns: list[str]
    kept_ids: Array | None = None  # of a part of the rows, which keep their numbers

    @classmethod
    def of(cls, data: Table | pd.DataFrame, reading: Reading, expected: Sequence[str] = ()) -> Self:
        """Find the rows of answers. `expected` names the items to look for, if they are known."""
        table = respondents_only(Table.of(data))
        if reading.reverse:
            reading = reading.model_copy(update={"reverse": tuple(table.rejoined(reading.reverse))})
        ids = id_columns(table, reading.id)
        first_look = table
        if ids:  # without ids, an empty row is a person who gave no answers
            table = without_empty_rows(table)
        if len(table) == 0:
            raise InputError(" ".join([f"{table.source} has no rows of answers under its header.", *table.notes]))
        table = with_unanswered(table, expected, reading.rename, ids)
        table, person = widened(table, reading, expected)
        if person is not None:
            return cls(table, reading, "long table", person)
        return cls(table, reading, survey_tool(table), ids if table is first_look else id_columns(table, reading.id))

    def holding(self, items: list[str]) -> Self:
        """Return the sheet without the rows of instruments that hold none of these columns."""
        person = self.id_columns[0] if self.id_columns else self.table.names[0]
        table = own_instrument_only(self.table, items, person)
        if table is self.table:
            return self
        return replace(self, table=table, id_columns=id_columns(table, self.reading.id))

    @cached_property
    def ids(self) -> Array:
        return row_ids(self.table, self.id_columns) if self.kept_ids is None else self.kept_ids

    def only(self, rows: Bools) -> Self:
        return replace(self, table=self.table.only(rows), kept_ids=self.ids[rows])

    @cached_property
    def candidates(self) -> list[str]:
        """The columns that may be items: those that were named, or all but the ids and the survey tool's own."""
        marks = self.table.first_of([FULL_FORM_COLUMN])
        if self.reading.items:
            return [name for name in self.table.matching(self.reading.items) if name != marks]
        taken = {*self.id_columns, *tool_columns(self.table), marks}
        return [name for name, header in self.table.header_of.items() if header and name not in taken]

    def where(self, row: int, column: str) -> str:
        """Name a cell, with its row's id."""
        place = self.table.where(row, column)
        return f"{place} (id {self.ids[row]})" if self.id_columns else place

    def notes(self, answers: str) -> list[str]:
        """Say how the table was read. `answers` describes its coding."""
        layout = f" ({self.layout})" if self.layout else ""
        count = "1 row" if len(self.ids) == 1 else f"{len(self.ids):,} rows"
        notes = [f"{self.table.source}{layout}: {count}, {answers}."]
        if self.table.from_file and self.id_columns:
            columns = " and ".join(self.table.header_of[name] or "(unnamed)" for name in self.id_columns)
            notes.append(f"The ids are from column {columns}.")
        elif self.table.from_file:
            notes.append(advice("The rows are numbered, as no column gives ids. {id} names one."))
        return [*notes, *self.table.notes]
