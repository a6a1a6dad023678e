"""The jobs of `validate`, `regress` and `rank`. Their `options` are keyword arguments of the function of that name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from catengine.clinical import ranking, regression, validation
from catengine.clinical.baserates import DEFAULT_RATES, base_rates, rate_text
from catengine.clinical.risk import COEFFICIENT_HEADERS, coefficients_of
from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.jobs.shared import ReadingOptions, as_text
from catengine.spec.schema import names_of

_SUBGROUP_COLUMNS = ["score", "group", "n", "cases", "auc", "sensitivity", "specificity", "ppv"]


def carry_to_base_rates(
    listener: Listener = QUIET, *, sensitivity: float, specificity: float, rates: Sequence[float] = ()
) -> JobResult:
    """Give the predictive values of a test whose sensitivity and specificity are known."""
    result = base_rates(sensitivity, specificity, rates or DEFAULT_RATES)
    return JobResult.of(result, [repr(result)])


def _read_coefficients(path: Path, reading: ReadingOptions) -> dict[str, float]:
    reading = reading.model_copy(update={"header": None, "sheet": None})  # those describe the data's file
    return coefficients_of(reading.table(path, list(COEFFICIENT_HEADERS)))


def validate(
    listener: Listener = QUIET,
    *,
    file: Path,
    reading: ReadingOptions,
    outcome: str,
    scores: str = "",
    risk: str = "",
    coefficients: Path | None = None,
    rates: Sequence[float] = (),
    **options: Any,
) -> JobResult:
    """Validate a file's scores against its outcome. The summary lists predictive values only if `rates` are given."""
    result = validation.validate(
        reading.table(file, [outcome, *names_of(scores), *names_of(risk)]),
        outcome,
        scores,
        risk=risk,
        coefficients=_read_coefficients(coefficients, reading) if coefficients else None,
        rates=rates or DEFAULT_RATES,
        missing=reading.missing,
        as_is=reading.as_is,
        progress=listener.progress,
        **options,
    )
    listener.announce(result.notes, ())
    blocks = [repr(result)]
    if result.summary["by"]:
        blocks.append(as_text(result.subgroups.reindex(columns=_SUBGROUP_COLUMNS)))
    if rates:
        blocks += [f"{score}\n{rate_text(rows)}" for score, rows in result.base_rates.groupby("score", sort=False)]
    return JobResult.of(result, blocks)


def regress(
    listener: Listener = QUIET, *, file: Path, reading: ReadingOptions, outcome: str, predictors: str, **options: Any
) -> JobResult:
    """Regress a file's outcome on some of its columns."""
    table = reading.table(file, [outcome, *names_of(predictors)])
    result = regression.regress(table, outcome, predictors, missing=reading.missing, as_is=reading.as_is, **options)
    listener.announce(result.notes, ())
    return JobResult.of(result, [repr(result)])


def rank(
    listener: Listener = QUIET,
    *,
    file: Path,
    reading: ReadingOptions,
    outcome: str,
    variables: str,
    keep: int | None = None,
    **options: Any,
) -> JobResult:
    """Rank a file's columns by what they say about its outcome. With `keep`, the files include a short form."""
    result = ranking.rank(
        reading.table(file, [outcome, *names_of(variables)]),
        outcome,
        variables,
        keep=keep,
        missing=reading.missing,
        as_is=reading.as_is,
        progress=listener.progress,
        **options,
    )
    listener.announce(result.notes, ())
    return JobResult.of(result, [repr(result)])
