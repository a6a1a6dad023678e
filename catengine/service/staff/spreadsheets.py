"""The CSV files that staff download, in a form that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable

from catengine.inputs.cells import guarded

BYTE_ORDER_MARK = "\ufeff"  # by which Excel knows that a file is UTF-8


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(["" if cell is None else guarded(str(cell)) for cell in row] for row in rows)
    return text.getvalue()
