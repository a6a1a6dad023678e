"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

BankName = Annotated[str, Argument(metavar="BANK", help="A bank file, or the name of a shipped bank.")]
_RESPONSES = Argument(metavar="RESPONSES", help="A table of answers: CSV, Excel, SPSS, Stata or SAS.")
ResponsesFile = Annotated[Path, _RESPONSES]
MaybeResponses = Annotated[Path | None, Argument(metavar="[RESPONSES]", help=_RESPONSES.help)]
ProtocolName = Annotated[str, Option("--protocol", metavar="P", help="A protocol file, or a shipped one's name.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Write the results to this folder.")]
Figures = Annotated[Literal["png", "svg", "pdf"] | None, Option(help="Also write each figure alone, in this format.")]
Report = Annotated[bool, Option(help="With --out, write report.html.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same result.")]
Threads = Annotated[int | None, Option(min=1, max=1024, metavar="N", help="Default: every core.")]

Model = Annotated[
    Literal["grm", "gpcm"] | None,
    Option(case_sensitive=False, help="The bank's model, if its file does not say."),
]
Scaling = Annotated[float | None, Option(metavar="D", help="1.7 if the bank's slopes are on the normal metric.")]

Id = Annotated[str, Option("--id", metavar="COLUMN,…", help="What names a row; 'none' numbers the rows.")]
FirstCode = Annotated[int | None, Option(metavar="N", help="The code of the lowest answer, as in 0 or 1.")]
Missing = Annotated[str, Option(metavar="7,9", help="Codes or words that mean no answer.")]
Items = Annotated[str, Option(metavar="'R*',…", help="The item columns: names or patterns.")]
Map = Annotated[str, Option("--map", metavar="COLUMN=ITEM,…", help="Columns that are named unlike their items.")]
Wording = Annotated[Path | None, Option(metavar="FILE", help="A wording file, with questions and answer labels.")]
Group = Annotated[
    str | None, Option(metavar="COLUMN", help="Whose parameters apply. Default: the column that the bank names.")
]
By = Annotated[str | None, Option(metavar="COLUMN", help="Also give results for each subgroup of this column.")]
Outcome = Annotated[str | None, Option(metavar="COLUMN", help="A column with two values, such as a diagnosis.")]
Positive = Annotated[str | None, Option(metavar="VALUE", help="The outcome's value that marks a case.")]

Estimator = Annotated[
    Literal["eap", "map", "mle", "wle"] | None, Option(case_sensitive=False, help="How θ is estimated.")
]
MaxItems = Annotated[int | None, Option(metavar="N", help="Ask at most this many items.")]
Cut = Annotated[float | None, Option(metavar="THETA", help="Classify as above the cut-off when θ exceeds this.")]
CutSum = Annotated[int | None, Option(metavar="N", help="Classify against a full-form sum of N or more.")]
Always = Annotated[
    str,
    Option(metavar="ITEM,…", help="Also ask these first, and flag endorsements; 'none' drops the critical items."),
]
