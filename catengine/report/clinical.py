"""The reports of a validation, a regression and a ranking."""

import numpy as np
import pandas as pd

from catengine.clinical.baserates import BaseRates, rate_lines
from catengine.clinical.ranking import FOLDS, Ranking
from catengine.clinical.regression import Regression
from catengine.clinical.result import Validation
from catengine.report.page import Page

_SHOWN = 15
_CARRIED = "The rarer the outcome, the fewer of those flagged are cases. Sensitivity and specificity are held fixed."
_RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}


def _with_intervals(frame: pd.DataFrame, **styles: str) -> pd.DataFrame:
    """Each named column as text, with its interval in brackets."""

    def text(style: str, value: float, low: float, high: float) -> str:
        interval = f"\n({low:{style}}–{high:{style}})".replace("%", "") if np.isfinite(low) else ""
        return f"{value:{style}}{interval}" if np.isfinite(value) else "∞" if value > 0 else ""

    worded = frame.copy()
    for name in styles.keys() & set(frame):
        figures = frame.reindex(columns=[name, f"{name}_low", f"{name}_high"]).to_numpy(float)
        worded[name] = [text(styles[name], *row) for row in figures]
    return worded


def _one_score(page: Page, result: Validation, name: str) -> None:
    found, percents = result.summary["scores"][name], dict.fromkeys(_RATES, ".1%")
    page.heading(name)
    page.facts(result.lines(name))
    cutoffs = result.cutoffs[
        (result.cutoffs.score == name) & (np.isfinite(result.cutoffs.threshold) | result.cutoffs.chosen)
    ]
    shown = cutoffs[(np.arange(len(cutoffs)) % (len(cutoffs) // _SHOWN + 1) == 0) | cutoffs.chosen]
    columns = {
        "threshold": "Flag above" if found["direction"] == "higher" else "Flag below",
        "chosen": "Chosen",
        **_RATES,
    }
    columns |= {"lr_positive": "LR+", "lr_negative": "LR−", "flagged_per_case": "Flagged per case"}
    page.text("Cut-offs, with 95% intervals." + (" cutoffs.csv has more." if len(shown) < len(cutoffs) else ""))
    page.table(
        _with_intervals(shown, **percents, lr_positive=".1f", lr_negative=".2f", flagged_per_case=".1f"),
        columns,
        threshold=".4g",
    )
    page.text("The outcome in each risk category.")
    columns = {"lowest": "From", "highest": "To", "mean": "Mean", "n": "Rows", "cases": "Cases", "rate": "Rate"}
    categories = _with_intervals(result.categories[result.categories.score == name], rate=".2%")
    page.table(
        categories,
        columns | {"share_of_cases": "Of all cases"},
        lowest=".4g",
        highest=".4g",
        mean=".4g",
        share_of_cases=".0%",
    )
    page.facts(rate_lines(result.base_rates[result.base_rates.score == name]))
    if found["subgroups"]:
        page.text(f"By {result.summary['by']}, at the thresholds of the whole sample.")
        extra = {f"sensitivity_cut_{n}": f"Sensitivity, {n}% cut" for n in (95, 99)} if "brier" in found else {}
        own = _with_intervals(
            result.subgroups.query("score == @name"), auc=".3f", **percents, **dict.fromkeys(extra, ".1%")
        )
        page.table(own, {"group": "Group", "n": "Rows", "cases": "Cases", "auc": "AUC", **_RATES, **extra})


def validation_page(result: Validation) -> Page:
    s = result.summary
    page = Page(f"Predicting {s['outcome']} = {s['positive']}", s, result.figures())
    page.text(*result.notes)
    page.warnings(s["warnings"])
    page.heading("Discrimination")
    page.figure("curves", "Dots mark the chosen cut-offs, and dashes what chance gives.")
    page.facts(result.comparison_lines())
    page.text(
        "The AUC is the chance that a case outscores a non-case. Its intervals and tests are DeLong's. A cut-off that "
        "is chosen on these rows will do a little worse on new ones.",
        f"Bootstrap intervals rest on {s['bootstrap']:,} samples." if s["bootstrap"] else "",
        f"Intervals allow for several rows per {s['cluster']}, except in the tables of cut-offs and categories."
        if s["cluster"]
        else "",
    )
    page.figure("base-rates", _CARRIED)
    page.figure("calibration", "Observed rates, with 95% intervals. Below the dashes, the model overstates the risk.")
    for name in s["scores"]:
        _one_score(page, result, name)
    return page


def base_rate_page(result: BaseRates) -> Page:
    title = f"A test with sensitivity {100 * result.sensitivity:g}% and specificity {100 * result.specificity:g}%"
    page = Page(title, result.summary, result.figures())
    page.facts(rate_lines(result.table))
    page.figure("base-rates", _CARRIED)
    return page


def regression_page(result: Regression) -> Page:
    page = Page(f"What predicts {result.summary['outcome']}", result.summary, result.figures())
    page.text(*result.sentences(), *result.notes)
    page.warnings(result.summary["warnings"])
    columns = {"part": "Part", "term": "Term", "estimate": "Estimate", "se": "SE", "p": "p"}
    columns |= {"ratio": "Ratio (95% CI)", "ratio_per_sd": "Per SD (95% CI)"}
    page.table(_with_intervals(result.coefficients, ratio=".3f", ratio_per_sd=".2f"), columns, p="p")
    page.figure("predictions", "Predictions along each predictor with 95% bands, with the others at their means.")
    return page


def ranking_page(result: Ranking) -> Page:
    page = Page(f"Which variables matter for {result.summary['outcome']}", result.summary, result.figures())
    page.text(*result.notes)
    page.figure(
        "accuracy",
        f"The mean of sensitivity and specificity of a linear SVM, with the ranking redone in each of {FOLDS} folds. "
        "The band is a rough 95% interval for the first method. The highest of many points is partly luck.",
    )
    page.heading("Each variable's place, on all rows")
    page.table(result.ranks)
    return page
