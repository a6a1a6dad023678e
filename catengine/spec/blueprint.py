"""A blueprint: rules on which items a test may hold, and the items of a bank that each rule is about."""

import operator
from collections.abc import Sequence
from numbers import Real
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from catengine.compute.arrays import Bools, Floats
from catengine.errors import InputError, listed, suggest
from catengine.findings import advice
from catengine.spec.bank import Bank
from catengine.spec.schema import Frozen, Names, name_key

MAX_RULES = 20_000
Amount = int | float
_MOST = 1e9
COMPARISONS = {"at_least": operator.ge, "at_most": operator.le, "above": operator.gt, "below": operator.lt}
_TESTS = ("is", "not", *COMPARISONS)
_OWN_COLUMNS = {"id": "id", "item": "id", "content": "content", "domain": "domain", "label": "label"}


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _tests_of(condition: Any) -> dict[str, Any]:
    """Return a column's condition as a table of tests. A bare value, or a list of them, is the test "is"."""
    return condition if isinstance(condition, dict) else {"is": condition}


def _check_condition(column: str, condition: Any) -> None:
    tests = _tests_of(condition)
    if not tests:
        raise ValueError(f"'where' needs a value for the column {column}")
    for test, wanted in tests.items():
        if test not in _TESTS:
            raise ValueError(f"'where' has the unknown test '{test}' for the column {column}. Use {listed(_TESTS)}")
        if test in COMPARISONS and not isinstance(wanted, int | float):
            raise ValueError(f"'{test}' needs a number for the column {column}")
        values = _as_list(wanted)
        if not values or not all(isinstance(value, str | int | float) for value in values):
            raise ValueError(f"'where' needs a value, or a list of values, for the column {column}")


class BlueprintRule(Frozen):
    """One rule of a blueprint. It is about the `items`, or those that `where` describes, or else all items."""

    name: str = ""
    items: Annotated[Names, Field(min_length=1)] | None = None
    where: Any = None  # a table of conditions by column, which must all hold; or a list of such tables, for any one
    min: Amount | Literal["all"] | None = None
    max: Amount | None = None
    sum: str = ""  # the column whose total the limits are for, in place of the number of items
    all_or_none: bool = False
    order_by: str = ""

    @field_validator("min", "max", mode="before")
    @classmethod
    def _sound_limit(cls, limit: Any, field: ValidationInfo) -> Any:
        if field.field_name == "min" and isinstance(limit, str) and name_key(limit) == "all":
            return "all"
        if limit is not None and not (isinstance(limit, Real) and 0 <= float(limit) <= _MOST):
            raise ValueError(f"'{field.field_name}' must be a number of 0 or more, not {limit!r}")
        return limit

    @field_validator("where")
    @classmethod
    def _sound_conditions(cls, where: Any) -> Any:
        if where is None:
            return None
        tables = _as_list(where)
        if not tables or not all(isinstance(table, dict) and table for table in tables):
            raise ValueError("write 'where' as a table of columns and values, as in { subdomain = \"impact\" }")
        for table in tables:
            for column, condition in table.items():
                _check_condition(column, condition)
        return where

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        has_limits = self.min is not None or self.max is not None
        has_set = bool(self.items) or self.where is not None
        if self.items and self.where is not None:
            raise ValueError("a rule names its items by 'items' or by 'where', not by both")
        if has_limits + self.all_or_none + bool(self.order_by) != 1 or (self.sum and not has_limits):
            raise ValueError("a rule needs either limits ('min', 'max'), or 'all_or_none', or 'order_by'")
        if self.order_by and has_set:
            raise ValueError("'order_by' holds for all items, so its rule takes no 'items' or 'where'")
        if self.all_or_none and not has_set:
            raise ValueError("'all_or_none' needs its items. Give the rule 'items' or 'where'")
        numbers = [limit for limit in (self.min, self.max) if isinstance(limit, int | float)]
        if numbers != sorted(numbers):
            raise ValueError(f"min = {self.min} is above max = {self.max}. Change one")
        if not self.sum and any(limit % 1 for limit in numbers):
            raise ValueError("'min' and 'max' count items, so they are whole numbers. For a total, name its 'sum'")
        return self

    def describe(self) -> str:
        """The rule in words."""
        if self.order_by:
            return f"items in rising order of {self.order_by}"
        which = "items"
        if self.items:
            which = f"of {listed(self.items, 6)}"
        elif self.where is not None:
            which = "items with " + " or ".join(map(_table_in_words, _as_list(self.where)))
        if self.all_or_none:
            return f"all or none {which}" if self.items else f"all or none of the {which}"
        if self.sum:
            return f"a total {self.sum} of {self._limits_in_words()}" + ("" if which == "items" else f" for {which}")
        return f"{self._limits_in_words()} {which}"

    def _limits_in_words(self) -> str:
        if self.max is None:
            return "all" if self.min == "all" else f"at least {self.min:g}"
        if self.min == self.max or self.max == 0:
            return f"exactly {self.max:g}"
        return f"{self.min} to {self.max:g}" if self.min else f"at most {self.max:g}"


def checked_rule(given: Any, number: int) -> BlueprintRule:
    """Validate one rule of a protocol, so that a fault names it."""
    try:
        return BlueprintRule.checked(given, f"the blueprint's rule {number}")
    except InputError as error:
        raise ValueError(error.message) from None


def _table_in_words(table: dict[str, Any]) -> str:
    parts = []
    for column, condition in table.items():
        for test, wanted in _tests_of(condition).items():
            values = listed((str(value) or "empty" for value in _as_list(wanted)), 6)
            parts.append(f"{column} {'=' if test == 'is' else test.replace('_', ' ')} {values}")
    return " and ".join(parts)


def titles(blueprint: Sequence[BlueprintRule]) -> list[str]:
    """Return how messages name each rule."""
    return [f"rule {rule.name or number} ({rule.describe()})" for number, rule in enumerate(blueprint, 1)]


def _value_key(value: object) -> float | str:
    """Return what a cell is compared by, so that 3 equals 3.0 and 3,0, and Impact equals impact."""
    try:
        number = float(str(value).replace(",", "."))
    except ValueError:
        return name_key(value)
    return number if np.isfinite(number) else name_key(value)


class Columns:
    """A bank's columns, for finding the items that rules are about. `absent` gathers the values that no item has."""

    def __init__(self, bank: Bank) -> None:
        self._bank = bank
        self._attributes = [dict(item.attributes) for item in bank.items]
        self._names = {name: None for attributes in self._attributes for name in attributes}
        self._positions = {name_key(item.id): j for j, item in enumerate(bank.items)}
        self._read: dict[str, list[float | str]] = {}
        self.absent: list[str] = []

    def _cells(self, column: str) -> list[float | str]:
        key = name_key(column)
        if key not in self._read:
            if key in self._names:
                texts = [attributes.get(key, "") for attributes in self._attributes]
            elif key in _OWN_COLUMNS:
                texts = [getattr(item, _OWN_COLUMNS[key]) for item in self._bank.items]
            else:
                cure = advice("Add it to the bank's file, or give a table of the items' columns as {attributes}.")
                if self._names:
                    cure = suggest(column, self._names)
                raise InputError(f"Bank {self._bank.name} has no column '{column}'. " + cure)
            self._read[key] = list(map(_value_key, texts))
        return self._read[key]

    def numbers(self, column: str, among: Bools) -> Floats:
        """Return a column's numbers, with NaN for the empty cells. The items `among` must all have one."""
        cells = self._cells(column)
        for item, cell, is_needed in zip(self._bank.items, cells, among, strict=True):
            if isinstance(cell, str) and (cell or is_needed):
                has = f"'{cell}'" if cell else "nothing"
                raise InputError(f"The column {column} must hold numbers, but item {item.id} has {has}.")
        return np.array([np.nan if isinstance(cell, str) else cell for cell in cells])

    def ranks(self, column: str) -> Floats:
        """Return each item's place in a column's rising order, which is alphabetical for text."""
        cells = self._cells(column)
        if "" in cells:
            raise InputError(f"Item {self._bank.ids[cells.index('')]} has nothing in the column {column}.")
        in_order = sorted(set(cells), key=lambda cell: (isinstance(cell, str), cell))
        places = {cell: place for place, cell in enumerate(in_order)}
        return np.array([places[cell] for cell in cells], float)

    def _having(self, column: str, wanted: Any) -> Bools:
        cells = self._cells(column)
        keys = {_value_key(value): value for value in _as_list(wanted)}
        present = set(cells)
        self.absent += [f"{column} = {value}" for key, value in keys.items() if key not in present and key != ""]
        return np.array([cell in keys for cell in cells])

    def _meeting(self, table: dict[str, Any]) -> Bools:
        meets = np.ones(len(self._bank), bool)
        for column, condition in table.items():
            for test, wanted in _tests_of(condition).items():
                if test in COMPARISONS:
                    meets &= COMPARISONS[test](self.numbers(column, np.zeros_like(meets)), wanted)
                else:
                    meets &= self._having(column, wanted) == (test == "is")
        return meets

    def members(self, rule: BlueprintRule) -> Bools:
        """Return whether the rule is about each item."""
        members = np.full(len(self._bank), not rule.items and rule.where is None)
        for name in rule.items or ():
            j = self._positions.get(name_key(name))
            members[self._bank.indices([name]) if j is None else j] = True  # `indices` refuses an unknown name
        n_absent = len(self.absent)
        for table in [] if rule.where is None else _as_list(rule.where):
            members |= self._meeting(table)
        if not members.any() and len(self.absent) > n_absent:
            raise InputError(f"No item of bank {self._bank.name} has {listed(self.absent[n_absent:])}.")
        return members
