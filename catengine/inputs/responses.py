"""A table's answers as levels of a bank's items."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import pandas as pd

from catengine.compute.arrays import Bools, Ints, Levels
from catengine.errors import InputError, listed
from catengine.findings import Finding, advice
from catengine.inputs.cells import number
from catengine.inputs.checks.first_code import absent_lowest_answers, other_first_code
from catengine.inputs.checks.missing_values import item_labels_like_no_answer
from catengine.inputs.checks.reversal_findings import reversed_in_responses
from catengine.inputs.checks.verdict import refuse_or_warn
from catengine.inputs.codes.bank_columns import BankColumns, items_to_reverse
from catengine.inputs.codes.coding import Coding, read_coding
from catengine.inputs.codes.columns import Column, known_labels, read_columns
from catengine.inputs.codes.levels import NO_ANSWER
from catengine.inputs.codes.matching import item_columns
from catengine.inputs.codes.pretest import pretest_levels
from catengine.inputs.reading import Reading
from catengine.inputs.rows.sheet import Sheet
from catengine.inputs.table import Table
from catengine.spec.bank import Bank
from catengine.spec.flags import flag_levels
from catengine.spec.item import PretestItem
from catengine.spec.protocol import Protocol
from catengine.spec.schema import name_key

_MOST_ABSENT = 0.2  # of the items; with more, a cut-off on the sum is likely meant for a shorter form


@dataclass(frozen=True)
class Groups:
    """Whose parameters apply to each row."""

    member: Ints  # [row] an index into `names`
    names: list[str | None]  # the bank's groups; None, the first, stands for its ordinary rows
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Responses:
    """A table's answers to a bank's items, with how they were read."""

    bank: Bank  # with its first codes settled
    levels: Levels  # [row, item]
    sheet: Sheet
    notes: list[str]  # how the table was read
    warnings: list[str] = field(default_factory=list)  # what may have been read otherwise than it was meant
    absent: list[str] = field(default_factory=list)  # the items that have no column
    are_full_forms: bool = False  # whether that is known already

    def __len__(self) -> int:
        return len(self.levels)

    def only(self, rows: Bools) -> "Responses":
        return replace(self, levels=self.levels[rows], sheet=self.sheet.only(rows))

    @property
    def critical_pretest(self) -> dict[PretestItem, Levels]:
        """The answers to the critical pretest items, which count toward no score but raise flags."""
        return pretest_levels([item for item in self.bank.pretest if item.critical is not None], self.sheet)

    def part(self, domain: str) -> "Responses":
        """Return the answers to one domain of the bank."""
        bank = self.bank.part(domain)
        levels = np.ascontiguousarray(self.levels[:, self.bank.members(domain)])
        absent = [item for item in self.absent if item in bank.ids]
        return replace(self, bank=bank, levels=levels, absent=absent if len(absent) < len(bank) else [])

    def groups(self, column: str | None) -> Groups:
        """Read each row's group from `column`, by default the one that the bank names. "none" ignores groups."""
        bank = self.bank
        table = self.sheet.table
        by = bank.group_by
        if column is None and bank.groups and by and table.has(by):
            column = by
        if column is not None and column != "none":
            return _read_groups(bank, table, column)
        notes = []
        if bank.groups:
            notes.append(f"The bank has parameters by {by}; " + advice("with no {group}, everyone's are used."))
        return Groups(np.zeros(len(self), np.int64), [None], notes)

    def check_cut_sum(self, cut_sum: int | None) -> None:
        """Refuse a cut-off on the bank's sum if the table's items suggest that a sum of fewer items is meant."""
        size = len(self.bank)
        is_another_form = bool(self.sheet.reading.items) or len(self.absent) / size > _MOST_ABSENT
        if cut_sum is not None and self.absent and is_another_form:
            raise InputError(
                f"The cut-off of {cut_sum} would be on the sum of all {size} items of bank {self.bank.name}, but only "
                f"{size - len(self.absent)} of them are read from {self.sheet.table.source}. For the sum of those, use "
                "a bank of them alone, such as the linked.csv of a calibration with anchors. For the sum of all, give "
                f"the table an empty column for each of {listed(self.absent, 4)}."
            )

    def faults(self, protocol: Protocol) -> list[str]:
        """Name the critical items that have no column, since their flags would be lost without a word."""
        not_asked = self.bank.indices(self.sheet.reading.not_asked)
        critical = [self.bank.ids[j] for j in flag_levels(self.bank, protocol) if j not in not_asked]
        lost = [item for item in critical if item in self.absent]
        if not lost:
            return []
        message = (
            f"{self.sheet.table.source} has no column for the critical item {listed(lost)}, so no answer to it can "
            "raise a flag. "
        ) + advice(
            "If its column has another name, give {rename}. If it was not asked, as in the PHQ-8, give {not_asked}.",
            rename={"COLUMN": lost[0]},
            not_asked=lost,
        )
        return [Finding("critical_item_absent", message, listed(lost))]

    def log_warnings(self, groups: Groups, faults: Sequence[str] = ()) -> None:
        """Log the warnings, for a caller whose result has no place for them."""
        for text in (*faults, *self.warnings, *groups.warnings):
            logging.getLogger("catengine").warning(text)

    def framed(self, columns: dict[str, object], rows: slice = slice(None)) -> pd.DataFrame:
        """Put results beside their ids. Those of a DataFrame keep its index."""
        table = self.sheet.table
        index = pd.RangeIndex(len(self))[rows] if table.from_file else table.frame.index[rows]
        return pd.DataFrame({"id": self.sheet.ids[rows], **columns}, index, copy=False)


def _refuse_other_spellings(bank: Bank, column: str, group_of: dict[str, str | None]) -> None:
    """A value such as 'female' or 2 must not pass for a further group when the bank has 'f'.

    Nor must groups that are numbered from 0 where the bank's start at 1, or the other way round.
    """
    unknown = [value for value, group in group_of.items() if group is None]
    unused = [group for group in bank.groups if group not in group_of.values()]
    in_table = np.array([number(value) for value in group_of], float)
    in_bank = np.array([number(group) for group in bank.groups], float)
    are_shifted = any(np.isin(in_table + shift, in_bank).all() for shift in (-1, 1))
    for value, group in product(unknown, unused):
        group_is_number = number(group) is not None
        value_is_number = number(value) is not None
        shorter, longer = sorted(map(name_key, (group, value)), key=len)
        is_abbreviated = longer.startswith(shorter) and not group_is_number
        if are_shifted or is_abbreviated or group_is_number != value_is_number:
            raise InputError(
                f"Column {column} has the value '{value}', and bank {bank.name} has parameters for '{group}', which "
                "no row has. " + advice("Spell the groups alike, or give {group}.", group="none")
            )


def _read_groups(bank: Bank, table: Table, column: str) -> Groups:
    """Match a column's values to the bank's groups. Any other value gets the bank's ordinary rows."""
    which, values = table.groups(column)
    known = {name_key(spelling): group for group in bank.groups for spelling in (group, f"{bank.group_by}={group}")}
    group_of = {value: known.get(name_key(value)) for value in values}
    notes = [f"Each row has the parameters of its group in column {column}."]
    if unknown := [value for value, group in group_of.items() if group is None]:
        if not bank.groups:
            bank.group_named(unknown[0])  # refuses, since the bank has none
        _refuse_other_spellings(bank, column, group_of)
        notes.append(f"The bank has no rows for {listed(unknown)}, so its ordinary rows apply there.")
    warnings: list[str] = []
    if name_key(column) != name_key(bank.group_by):
        message = f"The bank's groups are by {bank.group_by}, " + advice("but {group} names ") + f"{column}."
        warnings.append(Finding("other_group_column", message, column))
    names = list(dict.fromkeys([None, *group_of.values()]))
    by_value = [names.index(group_of[value]) for value in values]
    return Groups(np.array([*by_value, 0])[which], names, notes, warnings)  # a missing value picks the last


def _apply_gate(bank: Bank, levels: Levels) -> list[str]:
    """Give the lowest answer to the items behind a closed gate, in rows that leave them blank, and say so."""
    if (gate := bank.about.gate) is None:
        return []
    gated = bank.indices(gate.opens)
    is_closed = (levels[:, bank.indices(gate.any_of)] == 0).all(axis=1)
    # A critical item may have been asked in spite of the gate.
    highest_if_skipped = [NO_ANSWER if bank.items[j].critical is None else 0 for j in gated]
    were_skipped = (levels[:, gated] <= highest_if_skipped).all(axis=1) & (levels[:, gated] < 0).any(axis=1)
    rows = is_closed & were_skipped
    if not rows.any():
        return []
    levels[np.ix_(rows, gated)] = 0
    return [
        f"In {rows.sum():,} rows, {listed(gate.any_of)} have the lowest answer and the {len(gated)} items behind that "
        "gate are blank. As the scale prescribes, those count as the lowest answer."
    ]


def _checked_coding(matched: BankColumns, warnings: list[str]) -> Coding:
    """Read the columns of one scale, and then diagnose that reading."""
    coding = read_coding(matched)
    findings = [*reversed_in_responses(coding), *absent_lowest_answers(coding), *other_first_code(coding)]
    warnings += refuse_or_warn(findings, matched.sheet.reading.as_is)
    return coding


def _code_domains(
    bank: Bank, sheet: Sheet, columns: dict[int, Column], turned: list[int], warnings: list[str]
) -> tuple[Bank, Levels, str]:
    """Read each domain by itself, since scales differ in their coding and need not rise together."""
    items = list(bank.coded_from(0).items)
    levels = np.full((len(sheet.table), len(bank)), NO_ANSWER, np.int8)
    descriptions = []
    for domain in bank.domains:
        members = bank.members(domain)
        place_of = {j: place for place, j in enumerate(members)}
        domain_columns = {place: columns[j] for j, place in place_of.items() if j in columns}
        if not domain_columns:
            continue
        domain_turned = [place_of[j] for j in turned if j in place_of]
        coding = _checked_coding(BankColumns(bank.part(domain), sheet, domain_columns, domain_turned, domain), warnings)
        levels[:, members] = coding.levels
        for j, item in zip(members, coding.bank.items, strict=True):
            items[j] = item
        descriptions.append(f"{domain}: {coding.describe()}")
    coded = bank.coded_from(items[0].first_code).model_copy(update={"items": tuple(items)})
    return coded, levels, "; ".join(descriptions)


def code_columns(
    bank: Bank, sheet: Sheet, names: dict[int, str], reverse: Sequence[str], warnings: list[str]
) -> tuple[Bank, Levels, str]:
    """Return the bank with its first codes settled, the named columns as its levels, and their coding in words.

    `names` has each item's column, by the item's position in the bank. `reverse` names the items to reverse.
    """
    reading = sheet.reading
    labels = {name: known_labels(reading, bank.items[j].id, bank.items[j].options) for j, name in names.items()}
    warnings += refuse_or_warn(item_labels_like_no_answer(sheet.table, labels, reading.missing), reading.as_is)
    has_fractions = any(code % 1 for item in bank.items for code in item.recorded_as)
    by_name = read_columns(sheet, labels, has_fractions)
    columns = {j: by_name[name] for j, name in names.items()}
    turned = items_to_reverse(bank, columns, reverse)
    if bank.domains:
        return _code_domains(bank, sheet, columns, turned, warnings)
    coding = _checked_coding(BankColumns(bank, sheet, columns, turned), warnings)
    return coding.bank, coding.levels, coding.describe()


def code_responses(bank: Bank, data: Table | pd.DataFrame | Responses, reading: Reading | None = None) -> Responses:
    """Read a table's answers as levels of the bank's items."""
    if isinstance(data, Responses):
        return data
    notes: list[str] = []
    warnings: list[str] = []
    sheet = Sheet.of(data, reading or Reading(), bank.ids)
    names = item_columns(bank, sheet, notes, warnings)
    sheet = sheet.holding(list(names.values()))
    bank, levels, coding = code_columns(bank, sheet, names, sheet.reading.reverse, warnings)
    notes += _apply_gate(bank, levels)
    absent = [item for j, item in enumerate(bank.ids) if j not in names]
    return Responses(bank, levels, sheet, [*sheet.notes(coding), *notes], warnings, absent)
