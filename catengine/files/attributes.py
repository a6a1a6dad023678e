"""Read a table of further columns for a bank's items, such as TestDesign's item attributes."""

from pathlib import Path

from catengine.errors import InputError, listed
from catengine.files.bank_layouts import ID_COLUMNS, id_column
from catengine.files.tables import read_rows
from catengine.spec.bank import AnyItem, Bank
from catengine.spec.schema import name_key


def _by_item(path: Path) -> dict[str, dict[str, str]]:
    rows = read_rows(path, ID_COLUMNS[:-1])
    named_by = id_column(list(rows[0][1]))
    if named_by is None:
        raise InputError(f"{path} needs a column 'item' or 'ID', to say which item each row describes.")
    by_item: dict[str, dict[str, str]] = {}
    for line, cells in rows:
        name = cells[named_by]
        if name_key(name) in by_item:
            raise InputError(f"{path}, row {line}: item {name} appears more than once. Keep one row.")
        by_item[name_key(name)] = {
            column: text for column, text in cells.items() if text and column not in ("", named_by)
        }
    return by_item


def with_attributes(bank: Bank, path: Path) -> Bank:
    """Return the bank with the table's columns added to its items. The table may describe other items too."""
    by_item = _by_item(path)
    if absent := [item.id for item in bank.items if name_key(item.id) not in by_item]:
        raise InputError(f"{path} has no row for {listed(absent)}. Give every item of bank {bank.name} one.")

    def described(item: AnyItem) -> AnyItem:
        attributes = dict(item.attributes) | by_item.get(name_key(item.id), {})
        return item.model_copy(update={"attributes": tuple(attributes.items())})

    items, pretest = tuple(map(described, bank.items)), tuple(map(described, bank.pretest))
    return bank.model_copy(update={"items": items, "pretest": pretest})
