"""Read a table of constraints, as the R package TestDesign defines it, into a protocol."""

import ast
import re
from itertools import product
from pathlib import Path
from typing import Any

from catengine.errors import InputError, listed
from catengine.files.tables import read_rows
from catengine.inputs.cells import number
from catengine.spec.blueprint import BlueprintRule
from catengine.spec.protocol import Protocol
from catengine.spec.schema import name_key

Where = list[dict[str, dict[str, Any]]]
"""Alternatives, each with its tests by column, as `BlueprintRule.where` takes them."""

_HEADINGS = ("type", "what", "condition", "lb", "ub")
_TYPES = ("Number", "Count", "Sum", "Order", "Enemy", "Include", "Exclude", "AllOrNone")
_FIXED_SETTINGS: dict[str, dict[str, Any]] = {
    "enemy": {"max": 1},
    "include": {"min": "all"},
    "exclude": {"max": 0},
    "allornone": {"all_or_none": True},
}
_LONGEST_CONDITION, _MOST_ALTERNATIVES = 100_000, 1000
# Python ranks these operators as R does, so its parser can read a condition once they are spelt its way.
_OPERATORS = {"%in%": " in ", "&&": " and ", "&": " and ", "||": " or ", "|": " or ", "!": " not "}
_TOKEN = re.compile(r"""("[^"]*"|'[^']*'|!=)|(%in%|&&?|\|\|?|!)|(?<![\w.])([^\W\d][\w.]*)""")
_TESTS = {ast.GtE: "at_least", ast.LtE: "at_most", ast.Gt: "above", ast.Lt: "below"}
_OPPOSITES = {"at_least": "below", "below": "at_least", "at_most": "above", "above": "at_most"}
_DOT = "ǂ"  # a letter that stands in for the dots of R's names


class _UnsupportedError(Exception):
    """A part of a condition that has no meaning here."""


def _in_python(token: re.Match[str]) -> str:
    kept, operator, name = token.groups()
    return kept or _OPERATORS.get(operator) or "_" + name.replace(".", _DOT)  # the prefix keeps keywords out


def _name(node: ast.expr) -> str:
    if not isinstance(node, ast.Name):
        raise _UnsupportedError
    return name_key(node.id[1:].replace(_DOT, "."))


def _values(node: ast.expr) -> list[Any]:
    """Return the values of a constant, or of c(…)."""
    match node:
        case ast.Constant(str() | int() | float() as value):
            return [value]
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return [-value]
        case ast.Name("_TRUE" | "_FALSE" as name):
            return [name[1:]]
        case ast.Call(ast.Name("_c"), arguments, []):
            return [value for argument in arguments for value in _values(argument)]
    raise _UnsupportedError


def _comparison(operator: ast.cmpop, values: list[Any], is_negated: bool) -> dict[str, Any]:
    """Return one column's test. As in R, an empty cell passes no comparison, but does pass !(x %in% …)."""
    if isinstance(operator, ast.In):
        return {"not" if is_negated else "is": values}
    if len(values) != 1:
        raise _UnsupportedError
    if isinstance(operator, ast.Eq | ast.NotEq):
        return {"is": values} if isinstance(operator, ast.Eq) != is_negated else {"not": [*values, ""]}
    if type(operator) not in _TESTS:
        raise _UnsupportedError
    test = _TESTS[type(operator)]
    return {_OPPOSITES[test] if is_negated else test: values[0]}


def _all_of(tables: tuple[dict[str, dict[str, Any]], ...]) -> dict[str, dict[str, Any]]:
    merged: dict[str, dict[str, Any]] = {}
    for table in tables:
        for column, tests in table.items():
            known = merged.get(column, {})
            if known.keys() & tests.keys() - {"not"}:
                raise _UnsupportedError
            excluded = [*known.get("not", ()), *tests.get("not", ())]
            merged[column] = known | tests | ({"not": excluded} if excluded else {})
    return merged


def _where(node: ast.expr, is_negated: bool = False) -> Where:
    """Return a condition in disjunctive normal form."""
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            return _where(operand, not is_negated)
        case ast.Call(ast.Name(), [column], []) if _name(node.func) == "is.na":
            return [{_name(column): {"not" if is_negated else "is": [""]}}]
        case ast.Compare(column, [operator], [values]):
            return [{_name(column): _comparison(operator, _values(values), is_negated)}]
        case ast.BoolOp(operator, operands):
            where = _where(operands[0], is_negated)
            for operand in operands[1:]:
                more = _where(operand, is_negated)
                is_any = isinstance(operator, ast.Or) != is_negated
                if len(where) * len(more) > _MOST_ALTERNATIVES:
                    raise _UnsupportedError
                where = where + more if is_any else list(map(_all_of, product(where, more)))
            return where
    raise _UnsupportedError


def _items(condition: str, place: str) -> dict[str, Any]:
    """Return the fields of a rule that say which items meet a condition."""
    if not condition:
        return {}
    try:
        if len(condition) > _LONGEST_CONDITION:
            raise _UnsupportedError
        where = _where(ast.parse(_TOKEN.sub(_in_python, " ".join(condition.split())).strip(), mode="eval").body)
    except (_UnsupportedError, SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"{place}: the condition {condition[:100]} is not supported. Compare a column with values by ==, !=, <, "
            "<=, >, >=, %in% c(…) or is.na(), and join such parts by &, | and !. Give each level of a column a row."
        ) from None
    if len(where) == 1 and list(where[0]) == ["id"] and list(where[0]["id"]) == ["is"]:
        return {"items": where[0]["id"]["is"]}
    return {"where": where[0] if len(where) == 1 else where}


def _limits(cells: dict[str, str], place: str) -> dict[str, Any]:
    limits = {}
    for column, key in (("lb", "min"), ("ub", "max")):
        limit = number(cells.get(column, ""))
        if limit is None:
            raise InputError(f"{place} needs a number in {column.upper()}.")
        limits[key] = int(limit) if limit.is_integer() else limit
    return limits


def _rule(cells: dict[str, str], name: str, place: str) -> BlueprintRule:
    kind, condition = name_key(cells["type"]).replace("_", ""), cells["condition"]
    if name_key(cells["what"]) != "item":
        raise InputError(f"{place} is for '{cells['what']}', which is not supported. Only rules for Item are.")
    if kind == "order":
        fields = {"order_by": condition}
    elif kind in ("number", "count"):
        fields = _items("" if name_key(condition) == "per_test" else condition, place) | _limits(cells, place)
    elif kind == "sum":
        column, _, condition = condition.partition(",")
        fields = {"sum": column.strip()} | _items(condition.strip(), place) | _limits(cells, place)
    elif kind in _FIXED_SETTINGS:
        fields = _items(condition, place) | _FIXED_SETTINGS[kind]
    else:
        raise InputError(f"{place} has the type '{cells['type']}', which is not supported. Use {listed(_TYPES, 10)}.")
    if not cells["condition"] and kind not in ("number", "count"):
        raise InputError(f"{place} needs a CONDITION.")
    return BlueprintRule.checked(fields | {"name": name}, place)


def read_constraints(path: Path) -> Protocol:
    """Return a test that follows the table's rules. It has no stopping rule, so it is as long as they allow."""
    rows = read_rows(path, _HEADINGS)
    if absent := [column.upper() for column in _HEADINGS[:3] if column not in rows[0][1]]:
        raise InputError(
            f"{path} is no table of TestDesign's constraints: it lacks {listed(absent)}. Any other protocol is a TOML "
            "file."
        )
    for column in rows[0][1].keys() - {"onoff"}:
        if any(name_key(cells[column]) == "off" for _, cells in rows):
            raise InputError(f"{path} turns rules off in the column {column.upper()}. Name it ONOFF.")
    rules = []
    for line, cells in rows:
        name = cells.get("constraint_id") or cells.get("constraint") or ""
        place = f"{path}, row {line}, constraint {name}".removesuffix(", constraint ")
        switch = name_key(cells.get("onoff", ""))
        if switch not in ("", "on", "off"):
            raise InputError(f"{place}: ONOFF must be ON, OFF or empty, not '{cells['onoff']}'.")
        if switch != "off":
            rules.append(_rule(cells, name, place))
    lengths = [rule.max for rule in rules if rule.max and not (rule.items or rule.where or rule.sum)]
    return Protocol.checked({"blueprint": rules, "max_items": min(lengths, default=None)}, str(path))
