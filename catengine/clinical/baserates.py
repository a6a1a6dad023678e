"""What a sensitivity and a specificity come to at another base rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from catengine.errors import InputError
from catengine.provenance import provenance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_RATES = (0.001, 0.01, 0.05, 0.1, 0.25)


def in_counts(sensitivity: float, specificity: float, rate: float) -> str:
    people = 10 ** max(3, math.ceil(math.log10(10 / rate) - 1e-9))
    cases, caught = round(people * rate), round(people * rate * sensitivity)
    flagged = max(round(people * (rate * sensitivity + (1 - rate) * (1 - specificity))), caught)
    found = f"Of {people:,} screened, {flagged:,} are flagged, and {caught:,} of them are cases."
    return f"{found} Missed: {cases - caught:,}."


def predictive_values(sensitivity: float, specificity: float, rates: Sequence[float]) -> pd.DataFrame:
    """Bayes' rule. It takes the sensitivity and specificity to carry over, which a milder population can undo."""
    if not (0 <= sensitivity <= 1 and 0 <= specificity <= 1 and all(1e-9 <= rate < 1 for rate in rates)):
        raise InputError("--sensitivity, --specificity and --base-rate are proportions, as in 0.05 for 5%.")
    rate = pd.Series(rates, dtype=float)
    flagged = rate * sensitivity + (1 - rate) * (1 - specificity)
    table = {"base_rate": rate, "flagged": flagged, "ppv": rate * sensitivity / flagged}
    table["npv"] = (1 - rate) * specificity / (rate * (1 - sensitivity) + (1 - rate) * specificity)
    return pd.DataFrame(table).assign(in_counts=[in_counts(sensitivity, specificity, one) for one in rates])


def rate_lines(table: pd.DataFrame) -> list[tuple[str, str]]:
    def share(value: float) -> str:
        return "not defined" if np.isnan(value) else f"{value:.1%}"

    return [
        (
            f"At a base rate of {100 * row.base_rate:.3g}%",
            f"PPV {share(row.ppv)}, NPV {share(row.npv)}. {row.in_counts}",
        )
        for row in table.itertuples()
    ]


@dataclass(frozen=True, repr=False)
class BaseRates:
    sensitivity: float
    specificity: float
    table: pd.DataFrame

    def __repr__(self) -> str:
        return "\n".join(": ".join(line) for line in rate_lines(self.table))

    @property
    def summary(self) -> dict[str, Any]:
        given = {"sensitivity": self.sensitivity, "specificity": self.specificity}
        return given | {"base_rates": self.table.to_dict("records")} | provenance()

    def figures(self) -> "dict[str, Figure]":
        from catengine.clinical.plots import base_rate_plot

        return {"base-rates": base_rate_plot({"": (self.sensitivity, self.specificity)})}


def base_rates(sensitivity: float, specificity: float, rates: Sequence[float] = DEFAULT_RATES) -> BaseRates:
    """The PPV and NPV of a test at each base rate."""
    return BaseRates(sensitivity, specificity, predictive_values(sensitivity, specificity, rates))
