"""Regression that a clinician can read: odds ratios, and predicted probabilities."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr

from catengine.clinical import models
from catengine.clinical.design_matrix import (
    DesignMatrix,
    Factor,
    binary_factor,
    coded_predictor,
    complete_rows,
    counts,
    factor,
    is_numeric,
    ordered_factor,
)
from catengine.compute.arrays import Floats, Ints
from catengine.display.text import number as number_text
from catengine.errors import InputError, listed, require
from catengine.files.analysis import Analysis
from catengine.files.output import Content, as_csv, as_json
from catengine.findings import Finding, advice, joined
from catengine.inputs.outcomes import Columns, measured, prepared
from catengine.inputs.table import Table
from catengine.spec.arguments import checks_arguments
from catengine.spec.provenance import provenance
from catengine.spec.schema import name_key, names_of
from catengine.stats.intervals import Z95

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Kind = Literal["logistic", "ordinal", "multinomial", "zinb", "zip"]
COUNT_MODELS = {"zinb": "zero-inflated negative binomial", "zip": "zero-inflated Poisson"}
MAX_PARAMETERS = 500
_UNBOUNDED_SE = 25  # in log odds per SD; past it, an estimate is on its way to infinity
_LEAST_EVENTS_PER_TERM = 10
_DRAWS = 1000
_RANDOM_STREAM = 7  # keeps these draws apart from others with the same seed


@dataclass(frozen=True, repr=False)
class Regression(Analysis):
    """The result of `regress`.

    Attributes
    ----------
    summary : dict
        The figures, as in ``summary.json``.
    notes : list of str
        How the table was read.
    coefficients : DataFrame
        Each term's estimate, standard error, p-value and ratio, with a Wald interval.
    predictions : DataFrame
        Predictions along each predictor, with the others at their means.

    Examples
    --------
    >>> table = responses.assign(case=responses.sum(axis=1) >= 10)
    >>> ce.regress(table, "case", "phq1").summary["n"]
    600
    """

    command = "regress"

    summary: dict[str, Any]
    notes: list[str]
    coefficients: pd.DataFrame
    predictions: pd.DataFrame

    def __repr__(self) -> str:
        columns = ["part", "term", "estimate", "se", "p", "ratio", "ratio_low", "ratio_high", "ratio_per_sd"]
        table = self.coefficients[columns].to_string(index=False, na_rep="", float_format=number_text)
        warnings = ["Warning: " + warning for warning in self.summary["warnings"]]
        return joined([*self.sentences(), "", table, *warnings], "\n")

    def sentences(self) -> list[str]:
        """Describe the model, its rows and its fit."""
        summary = self.summary
        ratios = "Ratios are odds ratios"
        if summary["model"] in COUNT_MODELS:
            ratios = "In the zero part, ratios are odds ratios of a certain zero; in the count part, ratios of means"
        kind = COUNT_MODELS.get(summary["model"], summary["model"])
        return [
            f"The {kind} model of {summary['outcome']}, on {summary['n']:,} rows.",
            f"{summary['left_out']:,} rows with a missing value are left out.",
            f"Log-likelihood {summary['log_likelihood']:.2f}, AIC {summary['aic']:.1f}.",
            f"{ratios}, for one unit and for one SD, with the other predictors held fixed.",
        ]

    @property
    def modelled(self) -> str:
        """The outcome and, in a logistic model, its value that marks a case."""
        return " = ".join(self.summary[key] for key in ("outcome", "positive") if key in self.summary)

    @property
    def conclusion(self) -> list[str]:
        """Which predictors are related to the outcome, in sentences."""
        slopes = self.coefficients[self.coefficients.ratio.notna()]
        clear = list(dict.fromkeys(slopes.term[slopes.p < 0.05]))
        unclear = [term for term in dict.fromkeys(slopes.term) if term not in clear]
        related = f"is related to {listed(clear, 12)} (p < .05)" if clear else "is not clearly related to any predictor"
        sample = f"{self.summary['data']} ({self.summary['n']:,} rows)"
        sentences = [f"In {sample}, {self.modelled} {related}, with the other predictors held fixed."]
        if clear and unclear:
            sentences.append(f"These data show no clear relation to {listed(unclear, 12)}.")
        sentences.append("A relation does not show a cause, or that the prediction is good enough for single patients.")
        return sentences

    def files(self) -> dict[str, Content]:
        return {
            "coefficients.csv": as_csv(self.coefficients),
            "predictions.csv": as_csv(self.predictions),
            "summary.json": as_json(self.summary),
        }

    def _figures(self) -> "dict[str, Figure]":
        from catengine.clinical.plots import prediction_plot

        return {
            "predictions": prediction_plot(
                self.predictions, self.summary["outcome"], self.summary["model"] in COUNT_MODELS
            )
        }


def _outcome(table: Table, name: str, kind: Kind, positive: object, order: tuple[str, ...]) -> tuple[Ints, list[str]]:
    """Return each row's level or count, with −1 for a missing value, and the levels' names. Counts have none."""
    if (positive is not None and kind != "logistic") or (order and kind not in ("ordinal", "multinomial")):
        raise InputError(advice("{positive} is for a logistic model, and {levels} for an ordinal or multinomial one."))
    if kind == "logistic":
        return binary_factor(table, name, positive)
    if kind == "ordinal":
        return ordered_factor(table, name, order)
    if kind == "multinomial":
        return factor(table, name, order)
    return counts(table, name), []


def _reference_levels(table: Table, categorical: Columns) -> dict[str, tuple[str, ...]]:
    """Return the columns that are declared categorical, each with any reference level given as COLUMN=LEVEL."""
    references: dict[str, tuple[str, ...]] = {}
    for declaration in names_of(categorical):
        pattern, _, level = declaration.partition("=")
        references |= dict.fromkeys(table.matching([pattern]), names_of([level]))
    return references


def _separating_term(fit: models.Fitted, y: Ints, design: DesignMatrix) -> str:
    """Name the term that is most to blame for estimates that run to infinity."""
    if np.isfinite(fit.information).all() and fit.information.max() > 1:
        flattest_direction = np.linalg.eigh(fit.information)[1][:, 0]
        blame = np.zeros(len(design.terms))
        for index, column in _slope_columns(fit).items():
            blame[column] += flattest_direction[index] ** 2
    else:  # the likelihood is flat in every direction, so take the term that goes most with the outcome
        blame = np.abs(design.standardised.T @ (y - y.mean()))
    return design.terms[int(blame.argmax())]


def _slope_columns(fit: models.Fitted) -> dict[int, int]:
    """Return the design matrix's column for each parameter that is a slope, by the parameter's index."""
    return {
        index: parameter.term
        for index, parameter in enumerate(fit.parameters)
        if isinstance(parameter.term, int) and parameter.term != models.INTERCEPT
    }


def _fit(kind: Kind, y: Ints, levels: list[str], design: DesignMatrix) -> tuple[models.Fitted, Floats]:
    """Return the fit and the covariance of its estimates. Refuse a model whose estimates do not exist."""
    n_equations = len(levels) - 1 if kind == "multinomial" else 2
    n_terms = len(design.terms)
    if (n_terms + 1) * n_equations > min(MAX_PARAMETERS, len(y)):
        raise InputError(
            f"{n_terms} terms are too many for {len(y):,} rows, or for {MAX_PARAMETERS} parameters. Use fewer."
        )
    design.refuse_collinearity()
    with np.errstate(all="ignore"):
        if kind in COUNT_MODELS:
            fit = models.zero_inflated(y, design.standardised, dispersed=kind == "zinb")
        elif kind == "ordinal":
            fit = models.ordinal(y, design.standardised, levels)
        else:
            fit = models.multinomial(y, design.standardised, levels)
    is_finite = np.isfinite(fit.information).all()
    if fit.converged and is_finite and np.linalg.eigvalsh(fit.information)[0] > _UNBOUNDED_SE**-2:
        return fit, np.linalg.inv(fit.information).astype(float)
    suspect = _separating_term(fit, y, design)
    other = " The outcome may also have no excess of zeros to model." if kind in COUNT_MODELS else ""
    raise InputError(
        f"The model has no finite estimates: the predictors, most of all {suspect}, give perfect separation of some "
        f"outcomes.{other} Leave that predictor out, merge its rare categories, or collect more rows."
    )


def _to_original_units(fit: models.Fitted, design: DesignMatrix) -> Floats:
    """Return the matrix that turns estimates for standardised terms into those for the terms' own units."""
    slopes = _slope_columns(fit)
    transform = np.eye(len(fit.estimates))
    for slope, column in slopes.items():
        transform[slope, slope] = 1 / design.sd[column]
        for index, parameter in enumerate(fit.parameters):
            if index not in slopes and parameter.part == fit.parameters[slope].part:  # its equation's constants
                transform[index, slope] = -parameter.sign * design.mean[column] / design.sd[column]
    return transform


def _coefficients(fit: models.Fitted, covariance: Floats, design: DesignMatrix) -> pd.DataFrame:
    """Return the table of coefficients. Each slope also has its ratio for one unit and for one SD, with intervals."""
    transform = _to_original_units(fit, design)
    estimate = transform @ fit.estimates
    se = np.sqrt(np.diag(transform @ covariance @ transform.T))
    terms = ["(Intercept)" if parameter.term == models.INTERCEPT else parameter.term for parameter in fit.parameters]
    one_unit = np.full(len(terms), np.nan)
    one_sd = np.full(len(terms), np.nan)
    for index, column in _slope_columns(fit).items():
        terms[index] = design.terms[column]
        one_unit[index] = 1
        one_sd[index] = design.sd[column]
    table = {"part": [parameter.part for parameter in fit.parameters], "term": terms, "estimate": estimate, "se": se}
    table["p"] = 2 * ndtr(-np.abs(estimate / se))
    with np.errstate(over="ignore"):
        for name, change in (("ratio", one_unit), ("ratio_per_sd", one_sd)):
            table[name] = np.exp(estimate * change)
            table[f"{name}_low"] = np.exp((estimate - Z95 * se) * change)
            table[f"{name}_high"] = np.exp((estimate + Z95 * se) * change)
    return pd.DataFrame(table)


def _predictions(fit: models.Fitted, covariance: Floats, design: DesignMatrix, seed: int) -> pd.DataFrame:
    """Predict along each predictor. A band is the middle 95% under estimates drawn from their normal distribution."""
    rng = np.random.default_rng([seed, _RANDOM_STREAM])
    draws = rng.multivariate_normal(fit.estimates, covariance, _DRAWS, method="eigh")
    curves = []
    for predictor in design.predictors:
        rows = design.along(predictor)
        predicted = fit.predict(fit.estimates, rows)
        with np.errstate(all="ignore"):
            low, high = np.quantile([fit.predict(draw, rows) for draw in draws], [0.025, 0.975], axis=0).clip(0)
        values = pd.Series(list(predictor.grid_labels), dtype=object)
        for index, curve in enumerate(fit.curves):
            band = {"predicted": predicted[:, index], "low": low[:, index], "high": high[:, index]}
            curves.append(pd.DataFrame({"predictor": predictor.name, "value": values, "curve": curve} | band))
    return pd.concat(curves, ignore_index=True)


def _warnings(kind: Kind, y: Ints, outcome: str, n_terms: int) -> list[Finding]:
    rarest = int(np.bincount(y > 0 if kind in COUNT_MODELS else y).min())
    if rarest >= _LEAST_EVENTS_PER_TERM * n_terms:
        return []
    message = (
        f"The rarest outcome has {rarest} rows for {n_terms} terms; under {_LEAST_EVENTS_PER_TERM} a term can inflate "
        "ratios."
    )
    return [Finding("few_events_per_term", message, outcome)]


@checks_arguments
def regress(
    data: pd.DataFrame | Table,
    outcome: str,
    predictors: Columns,
    *,
    model: Kind = "logistic",
    positive: object = None,
    levels: Columns = (),
    categorical: Columns = (),
    sum_of: Columns = (),
    reverse: Columns = (),
    missing: Columns = (),
    as_is: bool = False,
    seed: int = 1,
) -> Regression:
    """Regress an outcome on predictors, over the complete rows.

    Parameters
    ----------
    data : DataFrame or Table
        One row for each person.
    outcome : str
        The column to predict.
    predictors : str or list of str
        Columns or patterns. Text columns are dummy-coded.
    model : {"logistic", "ordinal", "multinomial", "zinb", "zip"}
        The last two are the zero-inflated negative binomial and Poisson models.
    positive : optional
        The value of `outcome` that marks a case, where that is not 1, "yes" or the like.
    levels : list of str, optional
        The outcome's levels, lowest first.
    categorical : str or list of str, optional
        Numeric predictors to dummy-code. ``"site=3"`` also names the reference level.
    sum_of : str or list of str, optional
        Columns or patterns whose sum becomes the column ``total``.
    reverse : str or list of str, optional
        The items of that sum that are scored the other way.
    missing : list, optional
        Codes or words that mean no value.
    as_is : bool
        Says that the table is right as it is, so that no statistical check refuses it.
    seed : int
        The seed of the random draws.

    Returns
    -------
    Regression
        Coefficients, odds ratios and predicted probabilities.

    Examples
    --------
    >>> table = responses.assign(case=responses.sum(axis=1) >= 10)
    >>> ce.regress(table, "case", ["phq1", "phq2"]).coefficients.term.tolist()[1:]
    ['phq1', 'phq2']
    """
    require("clinical", "statsmodels")
    table, notes = prepared(data, [outcome, *names_of(predictors)], sum_of, missing, reverse, as_is)
    names = table.matching(names_of(predictors))
    references = _reference_levels(table, categorical)
    if not names or name_key(outcome) in map(name_key, names) or not set(references) <= set(names):
        raise InputError(
            advice("Name the predictors with {predictors}: those in {categorical} too, but not the outcome.")
        )
    if model in ("ordinal", *COUNT_MODELS) and is_numeric(table, outcome) and not levels:
        measured(table, outcome, missing, notes, bool(sum_of), as_is)  # refuses an undeclared missing-value code
    y, outcome_levels = _outcome(table, outcome, model, positive, names_of(levels))
    columns: dict[str, Factor | Floats] = {}
    for name in names:
        if name in references or not is_numeric(table, name):
            columns[name] = factor(table, name, references.get(name, ()))
        else:
            columns[name] = measured(table, name, missing, notes, bool(sum_of), as_is)

    rows = complete_rows(y, columns)
    if model in COUNT_MODELS:
        y = y[rows]
    else:
        y, outcome_levels = Factor(y, outcome_levels).only(rows)
    if len(np.unique(y)) < 2 or (model in COUNT_MODELS and y.min() > 0):
        raise InputError(
            f"In the {rows.sum():,} complete rows, {outcome} has one value or, as a count, no zeros. Check the columns."
        )
    design = DesignMatrix([coded_predictor(name, column, rows) for name, column in columns.items()])
    fit, covariance = _fit(model, y, outcome_levels, design)

    summary: dict[str, Any] = {"model": model, "outcome": outcome, "n": len(y), "left_out": int((~rows).sum())}
    if model == "logistic":
        summary["positive"] = outcome_levels[-1]
    summary |= {
        "log_likelihood": fit.log_likelihood,
        "aic": 2 * len(fit.estimates) - 2 * fit.log_likelihood,
        "warnings": _warnings(model, y, outcome, len(design.terms)),
        **provenance(seed=seed),
        "data": table.source,
    }
    notes = [f"{table.source}: {len(table):,} rows.", *notes]
    for predictor in design.predictors:
        notes += predictor.notes
    coefficients = _coefficients(fit, covariance, design)
    return Regression(summary, notes, coefficients, _predictions(fit, covariance, design, seed))
