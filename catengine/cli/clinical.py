"""`catengine validate`, `regress` and `rank`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from catengine.cli import options as o
from catengine.cli import steps
from catengine.cli.groups import Group
from catengine.errors import InputError
from catengine.inputs.cells import number
from catengine.spec.schema import names_of

_FILE = "A table with one row per person or visit: CSV, Excel, SPSS, Stata or SAS."
File = Annotated[Path, Argument(metavar="FILE", help=_FILE)]
Values = Annotated[
    o.ReadingOptions, Group("Reading the file", only=("missing", "as_is", "encoding", "header", "sheet"))
]
Outcome = Annotated[str, Option(metavar="COLUMN", help="The column to predict.")]
Sum = Annotated[str, Option("--sum", metavar="'phq*',…", help="Add these columns up, as a column named total.")]
Reverse = Annotated[str, Option(metavar="ITEM,…", help="The items of --sum that are scored the other way.")]
Cluster = Annotated[str | None, Option(metavar="COLUMN", help="The patient's id, where patients have several rows.")]


def _numbers(text: str, flag: str) -> list[float]:
    """Read numbers with commas between them. One that ends in % is divided by 100."""
    values = []
    for part in names_of(text):
        value = number(part.removesuffix("%"))
        if value is None:
            raise InputError(f"{flag} takes numbers with commas between them, as in 0.01,0.05.")
        values.append(value / 100 if part.endswith("%") else float(value))
    return values


def validate(
    file: Annotated[Path | None, Argument(metavar="[FILE]", help=_FILE)] = None,
    outcome: o.Outcome = None,
    positive: o.Positive = None,
    score: Annotated[str, Option(metavar="COLUMN,…", help="The scores. A higher one points to a case.")] = "",
    lower: Annotated[str, Option(metavar="COLUMN,…", help="The scores for which a lower one does.")] = "",
    sum_of: Sum = "",
    reverse: Reverse = "",
    risk: Annotated[
        str, Option(metavar="COLUMN,…", help="Predicted probabilities; their calibration is checked.")
    ] = "",
    coefficients: Annotated[Path | None, Option(metavar="FILE", help="A logistic model: term, estimate.")] = None,
    sensitivity: Annotated[float | None, Option(metavar="P", help="Pick the cut-off that catches this share.")] = None,
    specificity: Annotated[float | None, Option(metavar="P", help="Pick the cut-off that clears this share.")] = None,
    miss_cost: Annotated[float | None, Option(metavar="N", help="Pick by cost: a miss is N false alarms.")] = None,
    categories: Annotated[str, Option(metavar="5,10,15", help="The scores at which risk categories start.")] = "",
    base_rate: Annotated[str, Option(metavar="0.01,0.05", help="Carry PPV and NPV to these base rates.")] = "",
    by: o.By = None,
    cluster: Cluster = None,
    bootstrap: Annotated[int | None, Option(metavar="N", help="Default: 1,000 for a risk or with --cluster.")] = None,
    seed: o.Seed = 1,
    *,
    reading: Values,
    writing: o.Reported,
) -> None:
    """Check how well scores predict an outcome.

    Without FILE, carry --sensitivity and --specificity to other base rates.
    """
    from catengine.jobs import clinical

    output = steps.Output(writing, "validate", [file, coefficients], ["summary.json"])
    rates = _numbers(base_rate, "--base-rate")
    if file is None and sensitivity is not None and specificity is not None and not (outcome or score):
        job = partial(clinical.carry_to_base_rates, sensitivity=sensitivity, specificity=specificity, rates=rates)
    elif file is None or outcome is None:
        raise InputError("Give FILE with --outcome and --score, or else just --sensitivity and --specificity.")
    else:
        job = partial(
            clinical.validate,
            file=file,
            reading=reading,
            outcome=outcome,
            scores=score,
            positive=positive,
            lower=lower,
            sum_of=sum_of,
            reverse=reverse,
            risk=risk,
            coefficients=coefficients,
            sensitivity=sensitivity,
            specificity=specificity,
            miss_cost=miss_cost,
            categories=_numbers(categories, "--categories"),
            rates=rates,
            by=by,
            cluster=cluster,
            rounds=bootstrap,
            seed=seed,
        )
    output.run(job)


def regress(
    file: File,
    outcome: Outcome,
    predictors: Annotated[str, Option(metavar="COLUMN,…", help="The score, and any covariates.")],
    model: Annotated[
        Literal["logistic", "ordinal", "multinomial", "zinb", "zip"],
        Option(case_sensitive=False, help="zinb and zip: zero-inflated negative binomial and Poisson."),
    ] = "logistic",
    positive: o.Positive = None,
    levels: Annotated[str, Option(metavar="LOW,…,HIGH", help="The order of the outcome's levels.")] = "",
    categorical: Annotated[str, Option(metavar="COLUMN[=REFERENCE],…", help="Predictors that are categories.")] = "",
    sum_of: Sum = "",
    reverse: Reverse = "",
    seed: o.Seed = 1,
    *,
    reading: Values,
    writing: o.Reported,
) -> None:
    """Regress an outcome on a score and covariates."""
    from catengine.jobs import clinical

    output = steps.Output(writing, "regress", [file], ["summary.json"])
    job = partial(
        clinical.regress,
        file=file,
        reading=reading,
        outcome=outcome,
        predictors=predictors,
        model=model,
        positive=positive,
        levels=levels,
        categorical=categorical,
        sum_of=sum_of,
        reverse=reverse,
        seed=seed,
    )
    output.run(job)


def rank(
    file: File,
    outcome: Outcome,
    items: Annotated[str, Option(metavar="'R*',…", help="The columns to rank: names or patterns.")],
    positive: o.Positive = None,
    methods: Annotated[
        str, Option(metavar="NAME,…", help="Default: forward, fisher, ks, mutual-information, svm-rfe, forest.")
    ] = "",
    keep: Annotated[int | None, Option(metavar="N", help="Save the first method's N best as a protocol.")] = None,
    cluster: Cluster = None,
    seed: o.Seed = 1,
    *,
    reading: Values,
    writing: o.Reported,
) -> None:
    """Rank items or other columns by what they say about an outcome."""
    from catengine.jobs import clinical

    output = steps.Output(writing, "rank", [file], ["summary.json"])
    if keep is not None and writing.out is None:
        raise InputError("--keep needs --out, the folder to write the protocol to.")
    job = partial(
        clinical.rank,
        file=file,
        reading=reading,
        outcome=outcome,
        variables=items,
        positive=positive,
        methods=methods,
        keep=keep,
        cluster=cluster,
        seed=seed,
    )
    output.run(job)
