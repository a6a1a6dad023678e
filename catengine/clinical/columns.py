"""Get a user's table ready for an analysis against an outcome."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from catengine.arrays import Bools, Ints
from catengine.cells import is_missing, number
from catengine.errors import InputError, listed
from catengine.schema import name_key, names_of
from catengine.table import Table

TOTAL = "total"
Names = str | Sequence[str]


def prepared(
    data: pd.DataFrame | Table, used: Sequence[str], sum_of: Names = (), missing: Names = ()
) -> tuple[Table, list[str]]:
    """The table without empty rows, with `missing` codes as gaps and any sum as a column, and notes on that."""
    table, notes = Table.of(data), []
    frame = table.frame
    if table.from_file:
        suspect = frame[np.array([not str(cell).strip() for cell in frame.iloc[:, 0].tolist()], bool)]
        empty = suspect.index[suspect.map(lambda cell: not str(cell).strip()).all(axis=1).to_numpy(bool)]
        frame = frame.drop(empty) if len(empty) else frame
    if len(frame) == 0:
        raise InputError(f"{table.source} has no rows under its header.")
    table, summed = replace(table, frame=frame.copy(deep=False)), table.matching(names_of(sum_of))
    if codes := names_of(missing):
        declared = {name_key(code) for code in codes} | {number(code) for code in codes} - {None}
        for name in {*summed, *table.matching(name for name in used if not (summed and name_key(name) == TOTAL))}:
            which, cells = table.distinct(name)
            kept = ["" if name_key(cell) in declared or number(cell) in declared else cell for cell in cells]
            table.frame.isetitem(table.position(name), np.array(kept, object)[which])
    if summed:
        if table.has(TOTAL):
            raise InputError(f"--sum makes a column named {TOTAL}, and {table.source} has one already. Rename that.")
        values = np.column_stack([table.numbers(name) for name in summed])
        table = replace(table, frame=table.frame.assign(**{TOTAL: values.sum(axis=1)}))
        span = f"{np.nanmin(values, initial=np.inf):g} to {np.nanmax(values, initial=-np.inf):g}"
        notes.append(f"{TOTAL} is the sum of {listed(summed, 4)} (values {span}), for the rows that have them all.")
    return table, notes


def clusters(table: Table, name: str) -> Ints:
    """Each row's patient, as a number."""
    which, cells = table.distinct(name)
    absent = np.array([is_missing(cell) for cell in cells])[which]
    if absent.any():
        raise InputError(
            f"{table.where(int(absent.argmax()), name)} is empty. With --cluster, each row needs its patient."
        )
    return np.asarray(pd.factorize(np.array([cell.casefold() for cell in cells], object))[0][which])


def check_classes(case: Bools, what: str, least: int = 1) -> None:
    cases, others = int(case.sum()), int((~case).sum())
    if min(cases, others) < least:
        raise InputError(
            f"The rows with {what} hold {cases:,} cases and {others:,} others; each class needs at least {least}. "
            "Check the columns for missing values, or collect more rows."
        )
