"""Small tables of settings, such as items' attributes or a blueprint, from a text or Excel file."""

from collections.abc import Sequence
from pathlib import Path

from catengine.errors import InputError
from catengine.inputs.cells import unguarded
from catengine.inputs.formats.text import filled, from_header, read_text, split_rows
from catengine.spec.schema import name_key


def read_rows(path: Path, headings: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """Return each row's number, and its cells by their columns' normalised names. The header has some `headings`."""
    if path.suffix.lower() == ".xlsx":
        from catengine.inputs.formats.readers import excel_rows

        rows, separator = excel_rows(path, headings), ""
    else:
        rows, separator = split_rows(read_text(path), str(path), headings)
    (_, header), *body = from_header(rows, str(path), headings, separator)
    names = list(map(name_key, header))
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InputError(f"{path} has the column '{name}' more than once. Remove the duplicate.")
    table = []
    for line, cells in body:
        if filled(cells):
            padded = [*cells, *[""] * (len(names) - len(cells))]
            texts = ["" if cell.strip() == "NA" else unguarded(cell.strip()) for cell in padded]
            table.append((line, dict(zip(names, texts, strict=True))))
    if not table:
        raise InputError(f"{path} has no rows under its header.")
    return table
