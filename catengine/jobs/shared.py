"""What several jobs need: the options for reading a table, and a bank or a table as text."""

from pathlib import Path
from typing import TYPE_CHECKING

from catengine.files.wordings import reading_aids
from catengine.inputs.reading import Reading
from catengine.spec.bank import Bank
from catengine.spec.options import described

if TYPE_CHECKING:
    import pandas as pd

    from catengine.inputs.table import Table


class ReadingOptions(Reading):
    """`Reading`, and the options that name files."""

    wording: Path | None = described(None, "FILE", "A wording file with the answer labels or the question texts.")
    encoding: str | None = described(None, "NAME", "Of a text file that is not UTF-8, as in cp1252 or utf-16.")
    header: bool | None = described(None, "", "Whether a row names the columns. If not, they are V1, V2, …")
    sheet: str | None = described(None, "NAME", "The sheet of a workbook that has several.")

    @property
    def resolved(self) -> Reading:
        """These options with what the wording file adds."""
        return Reading.merged(self, reading_aids(self.wording) if self.wording else {})

    def table(self, path: Path, wanted: list[str]) -> "Table":
        """Read a file that is expected to have the `wanted` columns."""
        from catengine.inputs.formats.readers import read_table

        return read_table(path, wanted, encoding=self.encoding, header=self.header, sheet=self.sheet)


def describe(bank: Bank) -> str:
    """Return a bank in one sentence."""
    domains = f" in the domains {', '.join(bank.domains)}" if bank.domains else ""
    pretest = f", and {len(bank.pretest)} to pretest" if bank.pretest else ""
    return f"Bank {bank.label}: {len(bank)} items{domains}{pretest}; {bank.scoring}."


def as_text(table: "pd.DataFrame") -> str:
    """Return a table in aligned columns, with three decimals."""
    numbers = table.infer_objects().fillna(float("nan"))
    return str(numbers.to_string(index=False, na_rep="", float_format="{:.3f}".format))
