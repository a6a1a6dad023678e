"""The result of a validation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from catengine.display.text import aligned, number, paragraph
from catengine.files.analysis import Analysis
from catengine.files.output import Content, as_csv, as_json
from catengine.findings import joined
from catengine.stats.intervals import percent
from catengine.stats.predictive import in_counts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AUC_WORDS = ((0.9, "very well"), (0.8, "well"), (0.7, "moderately"))  # each from this AUC up
_CALIBRATION_LABELS = {
    "brier": "Brier score",
    "ece": "Calibration error",
    "observed_to_expected": "Observed / expected",
}


def is_risk(measures: Mapping[str, Any]) -> bool:
    """Whether a score's measures are those of a predicted probability, whose calibration was checked."""
    return "brier" in measures


def estimate(measures: Mapping[str, Any], name: str, style: str = ".3f") -> str:
    """Format a measure, with its interval if it has one."""
    if measures.get(name) is None or not math.isfinite(measures[name]):
        return "not defined"
    low, high = measures.get(f"{name}_ci") or (math.nan, math.nan)
    interval = f" (95% CI {low:{style}} to {high:{style}})" if math.isfinite(low) else ""
    return f"{measures[name]:{style}}{interval}"


def flagged_scores(measures: Mapping[str, Any], threshold: float) -> str:
    """The scores that a threshold flags. It is never rounded, since that could make it another rule."""
    higher = measures["direction"] == "higher"
    if not math.isfinite(threshold):
        return "every score" if (threshold < 0) == higher else "no score"
    if measures["whole_numbers"]:
        return f"{math.floor(threshold) + 1:,} or more" if higher else f"{math.ceil(threshold) - 1:,} or less"
    return f"{'above' if higher else 'below'} {number(threshold, 12)}"


def comparison_text(test: Mapping[str, Any]) -> str:
    """Describe DeLong's test of two AUCs."""
    if math.isnan(test["p"]):
        p = "p not defined"
    elif test["p"] < 0.001:
        p = "p < .001"
    else:
        p = f"p = {test['p']:.3f}"
    return f"AUC difference {estimate(test, 'difference', '+.3f')}, {p}, on {test['n']:,} rows"


def _as_columns(measures: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten a subgroup's measures to one row, with the two ends of each interval in columns of their own."""
    row = {}
    for key, value in measures.items():
        if key.endswith("_ci"):
            name = key.removesuffix("_ci")
            row[f"{name}_low"], row[f"{name}_high"] = value or (None, None)
        elif key != "bootstrap":
            row[key] = value
    return row


@dataclass(frozen=True, repr=False)
class Validation(Analysis):
    """The result of `validate`.

    Attributes
    ----------
    summary : dict
        The figures, as in ``summary.json``.
    notes : list of str
        How the table was read.
    cutoffs : DataFrame
        Sensitivity, specificity, predictive values and likelihood ratios at each cut-off of each score.
    categories : DataFrame
        The outcome rate in each category of each score.
    base_rates : DataFrame
        The predictive values at each base rate.

    Examples
    --------
    >>> table = responses.assign(case=responses.sum(axis=1) >= 10)
    >>> bool(ce.validate(table, "case", "phq2").cutoffs.sensitivity.is_monotonic_decreasing)
    True
    """

    command = "validate"

    summary: dict[str, Any]
    notes: list[str]
    cutoffs: pd.DataFrame
    categories: pd.DataFrame
    base_rates: pd.DataFrame

    def __repr__(self) -> str:
        blocks = [paragraph(self.conclusion)]
        blocks += [aligned([("Score", name), *self.lines(name)]) for name in self.summary["scores"]]
        if self.summary["comparisons"]:
            blocks.append(aligned(self.comparison_lines()))
        blocks += ["Warning: " + warning for warning in self.summary["warnings"]]
        return joined(blocks, "\n\n")

    @property
    def subgroups(self) -> pd.DataFrame:
        """Each subgroup at the overall thresholds."""
        rows = [
            {"score": name} | _as_columns(subgroup)
            for name, measures in self.summary["scores"].items()
            for subgroup in measures["subgroups"]
        ]
        return pd.DataFrame(rows)

    def rule(self, name: str) -> str:
        """Return a score's chosen cut-off in words, as in "flag 10 or more"."""
        measures = self.summary["scores"][name]
        return f"flag {flagged_scores(measures, measures['threshold'])}"

    @property
    def conclusion(self) -> list[str]:
        """How well the score with the highest AUC does, in sentences."""
        scores = self.summary["scores"]
        name = max(scores, key=lambda score: scores[score]["auc"])
        best = scores[name]
        how = next((words for least, words in _AUC_WORDS if best["auc"] >= least), "poorly")
        subject = f"The score {name}, the best of those compared," if len(scores) > 1 else f"The score {name}"
        return [
            f"{subject} tells cases ({self.summary['outcome']} = {self.summary['positive']}) from others {how}: a case "
            f"has the more alarming score in {best['auc']:.0%} of pairs.",
            f"The rule “{self.rule(name)}” misses {1 - best['sensitivity']:.1%} of the cases, and wrongly flags "
            f"{1 - best['specificity']:.1%} of the others.",
            in_counts(best["sensitivity"], best["specificity"], best["cases"] / best["n"]),
        ]

    def comparison_lines(self) -> list[tuple[str, str]]:
        """Return the comparison of each pair of scores as labelled lines."""
        return [
            (f"{test['first']} against {test['second']}", comparison_text(test)) for test in self.summary["comparisons"]
        ]

    def lines(self, name: str) -> list[tuple[str, str]]:
        """Return one score's measures as labelled lines."""
        measures = self.summary["scores"][name]
        base_rate = measures["cases"] / measures["n"]
        left_out = f"; {measures['left_out']:,} left out for a missing score or outcome" if measures["left_out"] else ""
        lines = [
            ("Rows", f"{measures['n']:,}, with {measures['cases']:,} cases ({number(100 * base_rate, 3)}%){left_out}"),
            ("AUC", f"{estimate(measures, 'auc')}; Cohen's d {estimate(measures, 'cohens_d', '.2f')}"),
            ("PR-AUC", f"{estimate(measures, 'pr_auc', '#.3g')}, where chance gives {base_rate:#.3g}"),
            ("Cut-off", f"{self.rule(name)}, by {self.summary['chosen_by']}"),
            *((label, percent(measures, label.lower())) for label in ("Sensitivity", "Specificity", "PPV", "NPV")),
            ("In counts", in_counts(measures["sensitivity"], measures["specificity"], base_rate)),
        ]
        if is_risk(measures):
            lines += [
                (f"At {n}% specificity", f"sensitivity {estimate(measures, f'sensitivity_at_{n}', '.1%')}")
                for n in (95, 99)
            ]
            lines += [(label, estimate(measures, key, "#.3g")) for key, label in _CALIBRATION_LABELS.items()]
        return lines

    def files(self) -> dict[str, Content]:
        tables = {"cutoffs.csv": self.cutoffs, "categories.csv": self.categories, "base-rates.csv": self.base_rates}
        if self.summary["by"]:
            tables["subgroups.csv"] = self.subgroups
        return {"summary.json": as_json(self.summary), **{name: as_csv(table) for name, table in tables.items()}}

    def _figures(self) -> "dict[str, Figure]":
        from catengine.clinical import plots

        scores = self.summary["scores"]
        tests = {name: (measures["sensitivity"], measures["specificity"]) for name, measures in scores.items()}
        figures = {"curves": plots.curves_plot(self.cutoffs, scores), "base-rates": plots.base_rate_plot(tests)}
        if risks := [name for name, measures in scores.items() if is_risk(measures)]:
            figures["calibration"] = plots.calibration_plot(self.categories[self.categories.score.isin(risks)])
        return figures
