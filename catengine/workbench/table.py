"""The user's file, which is read once for each way of reading it, and again if it changes."""

from functools import lru_cache
from pathlib import Path

from catengine.inputs.formats.readers import read_table
from catengine.inputs.table import Table
from catengine.workbench.bench import Bench
from catengine.workbench.state import Choices


@lru_cache(2)
def _read(path: Path, contents: str, encoding: str | None, header: bool | None, sheet: str | None) -> Table:
    return read_table(path, encoding=encoding, header=header, sheet=sheet)


def data_table(bench: Bench, choices: Choices | None = None) -> Table:
    choices = choices or bench.choices
    contents = bench.contents_of([choices.data])
    return _read(bench.folder / choices.data, contents, choices.encoding, choices.header, choices.sheet)
