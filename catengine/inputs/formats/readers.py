"""The one reader of users' tables: CSV and its kin, Excel, SPSS, Stata and SAS."""

import zipfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from catengine.errors import InputError, listed, require, suggest
from catengine.findings import advice, joined, option
from catengine.inputs.cells import as_text
from catengine.inputs.formats.headers import read_header, refuse_line_in_one_cell
from catengine.inputs.formats.statistics_files import STATISTICS_FORMATS, read_statistics_file
from catengine.inputs.formats.survey_results import result_rows
from catengine.inputs.formats.text import (
    HEAD,
    LARGE,
    Row,
    check_size,
    cut_to_width,
    filled,
    open_text,
    read_json,
    stream_rows,
)
from catengine.inputs.table import Table
from catengine.spec.arguments import checks_arguments
from catengine.spec.schema import name_key

_WORKBOOKS = (".xlsx", ".xlsm")
_MOST_SHEETS_OFFERED = 12
_SHARED_TEXTS = 2**14  # the number of recent cells whose text is stored once, however often it occurs


@checks_arguments
def read_table(
    path: str | Path,
    wanted: Sequence[str] = (),
    *,
    encoding: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
) -> Table:
    """Read a table from a CSV, Excel, SPSS, Stata, SAS or JSON file.

    Parameters
    ----------
    path : str or Path
        The file. Its separator, and any title rows above its header, are found from its content.
    wanted : list of str, optional
        Columns that it should have, which help to find its header or its sheet.
    encoding : str, optional
        The encoding of a text file that is not UTF-8, such as ``"cp1252"`` or ``"utf-16"``.
    header : bool, optional
        Whether a row names the columns. If not, they are called V1, V2 and so on. By default a header is expected,
        and one that looks like a row of answers is refused.
    sheet : str, optional
        The sheet of a workbook that has several.

    Returns
    -------
    Table
        The cells, which every function that takes a DataFrame takes too. Messages then name the file's own rows.

    Examples
    --------
    >>> _ = Path("answers.csv").write_text("Wave 1\\n\\nid;phq1;phq2\\n007;2;0\\n")
    >>> ce.read_table("answers.csv").frame.id.tolist()
    ['007']
    """
    if not isinstance(path, str | PathLike):
        raise InputError(f"Give the table by its path, not as a {type(path).__name__}.")
    path = Path(path)
    suffix = path.suffix.lower()
    check_size(path, LARGE)
    if sheet is not None and suffix not in _WORKBOOKS:
        raise InputError(f"{path} is no Excel workbook, " + advice("so leave out {sheet}."))
    if suffix in STATISTICS_FORMATS:
        return read_statistics_file(path, encoding)
    if suffix == ".json":
        results = result_rows(read_json(path, LARGE, encoding or "utf-8"), str(path))
        frame = pd.DataFrame(results, range(1, len(results) + 1), dtype=object)
        return Table(frame.fillna(""), str(path), from_file=True, omits_blanks=True)
    if suffix in (".xls", ".ods", ".rds", ".rda", ".rdata"):
        raise InputError(f"{path}: {suffix} files cannot be read. Save the table as .csv or .xlsx.")
    if suffix in _WORKBOOKS:
        return _table_of(iter(excel_rows(path, wanted, sheet, may_choose=True)), str(path), wanted, "", header)
    cure = advice("Excel on Windows usually needs {encoding}, ", encoding="cp1252")
    cure += advice("and Qualtrics' TSV {encoding}. ", encoding="utf-16")
    with open_text(path, LARGE, encoding or "utf-8", cure) as lines:
        rows, separator = stream_rows(lines, str(path), wanted)
        return _table_of(rows, str(path), wanted, separator, header)


def _table_of(rows: Iterator[Row], source: str, wanted: Sequence[str], separator: str, header: bool | None) -> Table:
    head = list(islice(rows, 2 * HEAD))
    names, questions, n_header_rows = read_header(head, source, wanted, separator, header)
    frame = _frame_of(chain(head[n_header_rows:], rows), names, source)
    table = Table(frame, source, from_file=True, separator=separator, has_header=header is not False)
    return replace(table, descriptions=dict(zip(table.names, questions, strict=False)))


def _frame_of(rows: Iterable[Row], names: list[str], source: str) -> pd.DataFrame:
    """Store rows as they are parsed, in one pointer for each cell.

    pandas' own reader fills a short row with empty cells, which would hide values under the wrong columns.
    """
    width = len(names)
    row_numbers = array("q")

    def whole_rows() -> Iterator[list[str]]:
        for row in rows:
            line, cells = row
            if len(cells) >= width:
                row_numbers.append(line)
                yield cells if len(cells) == width else cut_to_width(row, width, source)
            elif filled(cells):
                refuse_line_in_one_cell(row, source)
                raise InputError(
                    f"{source}, row {line} has {len(cells)} of the header's {width} cells, so its values could be "
                    "under the wrong columns. Give each missing value an empty cell, or remove the row if it is a note."
                )

    shared = lru_cache(_SHARED_TEXTS)(str)
    body = np.fromiter(map(shared, chain.from_iterable(whole_rows())), dtype=object)
    return pd.DataFrame(body.reshape(-1, width), np.asarray(row_numbers), names, dtype=object, copy=False)


def _filled_rows(sheet: pd.DataFrame) -> list[Row]:
    rows = ([as_text(value) for value in row] for row in sheet.to_numpy())
    return [(line, cells) for line, cells in enumerate(rows, 1) if filled(cells)]


def excel_sheets(path: Path) -> dict[str, list[Row]]:
    """Return the rows that are not empty, of each sheet that has any."""
    check_size(path, LARGE)
    require("files", "openpyxl")
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        if unpacked > LARGE:
            raise ValueError(f"it unpacks to more than {LARGE // 10**6:,} MB")
        book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(f"{path} cannot be read as an Excel workbook: {error}. Save it as CSV.") from None
    return {name: _filled_rows(sheet) for name, sheet in book.items() if sheet.size}


def excel_rows(path: Path, wanted: Sequence[str], sheet: str | None = None, may_choose: bool = False) -> list[Row]:
    """Return the rows of the named sheet, or else of the only one with data or with the wanted columns.

    `may_choose` says that the user has an option to name one.
    """
    sheets = excel_sheets(path)
    if sheet is not None:
        by_key = {name_key(name): rows for name, rows in sheets.items()}
        if name_key(sheet) not in by_key:
            raise InputError(f"{path} has no sheet '{sheet}' with data. {suggest(sheet, sheets)}")
        return by_key[name_key(sheet)]
    keys = {name_key(name) for name in wanted}
    hits = {
        name: max((len(keys.intersection(map(name_key, cells))) for _, cells in rows[:HEAD]), default=0)
        for name, rows in sheets.items()
    }
    best = [name for name in sheets if hits[name] == max(hits.values())]
    if len(best) > 1:
        offers = joined([option("sheet", name) for name in best[:_MOST_SHEETS_OFFERED]], " or ")
        cure = "Give " + offers + "." if may_choose else "Save one alone."
        raise InputError(f"{path} has several sheets that could be meant: {listed(best)}. " + cure)
    return sheets[best[0]] if best else []
