"""Predictive values at other base rates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from catengine.files.analysis import Analysis
from catengine.files.output import Content, as_csv, as_json
from catengine.spec.arguments import checks_arguments
from catengine.spec.provenance import provenance
from catengine.stats.predictive import predictive_values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_RATES = (0.001, 0.01, 0.05, 0.1, 0.25)


def rate_lines(table: pd.DataFrame) -> list[tuple[str, str]]:
    """Return a table of predictive values as labelled lines."""

    def share(value: float) -> str:
        return "not defined" if np.isnan(value) else f"{value:.1%}"

    return [
        (
            f"At a base rate of {100 * row.base_rate:.3g}%",
            f"PPV {share(row.ppv)}, NPV {share(row.npv)}. {row.in_counts}",
        )
        for row in table.itertuples()
    ]


def rate_text(table: pd.DataFrame) -> str:
    """Return a table of predictive values as text, with a line for each base rate."""
    return "\n".join(f"{label}: {text}" for label, text in rate_lines(table))


@dataclass(frozen=True, repr=False)
class BaseRates(Analysis):
    """The result of `base_rates`.

    Attributes
    ----------
    sensitivity, specificity : float
        As they were given.
    table : DataFrame
        The predictive values at each base rate.

    Examples
    --------
    >>> len(ce.base_rates(0.9, 0.8, [0.01, 0.1]).table)
    2
    """

    command = "validate"

    sensitivity: float
    specificity: float
    table: pd.DataFrame

    def __repr__(self) -> str:
        return rate_text(self.table)

    @property
    def summary(self) -> dict[str, Any]:
        given = {"sensitivity": self.sensitivity, "specificity": self.specificity}
        return given | {"base_rates": self.table.to_dict("records")} | provenance()

    def files(self) -> dict[str, Content]:
        return {"base-rates.csv": as_csv(self.table), "summary.json": as_json(self.summary)}

    def _figures(self) -> "dict[str, Figure]":
        from catengine.clinical.plots import base_rate_plot

        return {"base-rates": base_rate_plot({"": (self.sensitivity, self.specificity)})}


@checks_arguments
def base_rates(sensitivity: float, specificity: float, rates: Sequence[float] = DEFAULT_RATES) -> BaseRates:
    """Give a test's positive and negative predictive values at each base rate, by Bayes' rule.

    Parameters
    ----------
    sensitivity, specificity : float
        Those of the test, as proportions.
    rates : list of float
        The shares of people who are cases.

    Returns
    -------
    BaseRates
        One row for each base rate.

    Examples
    --------
    >>> ce.base_rates(0.9, 0.9, [0.1]).table.ppv.round(2).tolist()
    [0.5]
    """
    return BaseRates(sensitivity, specificity, predictive_values(sensitivity, specificity, rates))
