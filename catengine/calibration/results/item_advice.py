"""The few items that matter, each with its reason, the size of its problem and what to do about it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from catengine.calibration.checks.assumptions import Assumptions
from catengine.calibration.checks.bifactor import LOGISTIC_SCALE
from catengine.calibration.checks.dif import NEGLIGIBLE_DIF, Dif
from catengine.calibration.checks.itemfit import q3
from catengine.calibration.fitting.result import Fit
from catengine.calibration.results.verdict import BEND, MISFIT, bent, misfitting
from catengine.irt.models import parameters, precision_curves

DROP, MERGE, KEEP = "drop", "merge categories", "keep"
MOST_LISTED = 5  # unless more should be dropped
STEEP = 5.0
_WEAK_LOADING = 0.4
_REPEATING_Q3 = 0.5
_COPY_POLYCHORIC = 0.9
_COPY_SLOPE = 2.5  # as a multiple of the median slope
_MODERATE_DIF = 0.035  # Jodoin and Gierl (2001)
_SEVERE_MISFIT = 0.1  # RMSEA
_SEVERE_BEND = 0.3  # points
_CLOSE_MEANS = 0.1  # of θ, in two neighbouring categories


class Problem(NamedTuple):
    """What is wrong with one item. Code tells problems apart by their `kind` and `action`."""

    item: str
    kind: str
    reason: str
    size: str
    action: str
    weight: float  # for ranking: the size over that at which an item should go


def _unrelated(fit: Fit, loadings: Mapping[str, float]) -> Iterator[Problem]:
    """Yield the items whose slopes are too low."""
    items = fit.analysed.items
    information = precision_curves(parameters(items), fit.nodes).information @ fit.weights
    for item, share in zip(items, information / np.median(information), strict=True):
        loading = np.nan if item.asymptotes else loadings.get(item.id, np.nan)  # guessing lowers the correlations
        loading = item.a / np.hypot(item.a, LOGISTIC_SCALE) if np.isnan(loading) else abs(loading)
        size = f"slope {item.a:.2f}, factor loading {loading:.2f}; {share:.0%} of the typical item's information"
        if loading < _WEAK_LOADING:
            reason = "It is hardly related to the other items, so it does not measure the same trait."
            yield Problem(item.id, "unrelated", reason, size, DROP, 1 + 4 * (1 - loading / _WEAK_LOADING))


class _Pair(NamedTuple):
    """Two locally dependent items."""

    weaker: str
    stronger: str
    strength: float
    size: str


def _dependent_pairs(fit: Fit, assumptions: Assumptions | None) -> Iterator[_Pair]:
    """Yield the locally dependent pairs, the most dependent first."""
    if not fit.answers.has_full_forms:
        return
    residual_correlations = q3(fit)
    ids = list(residual_correlations.index)
    items = [fit.analysed.items[j] for j in fit.analysed.indices(ids)]
    slopes = np.array([item.a for item in items])
    strength = np.triu(residual_correlations, 1)
    are_copies = np.zeros(strength.shape, bool)
    if assumptions:
        # In a short scale two near copies take over θ. They leave no residuals, but get far steeper than the rest.
        polychoric = assumptions.polychoric.reindex(index=ids, columns=ids).abs().to_numpy()
        both_steep = np.minimum.outer(slopes, slopes) > _COPY_SLOPE * np.median(slopes)
        are_copies = np.triu(both_steep & (polychoric > _COPY_POLYCHORIC), 1)
        strength = np.where(are_copies, polychoric, strength)
    dependent = np.argwhere(strength > _REPEATING_Q3).tolist()
    for i, j in sorted(dependent, key=lambda pair: -strength[pair[0], pair[1]]):
        weaker, stronger = (i, j) if slopes[i] < slopes[j] else (j, i)
        measure = "" if are_copies[i, j] else " beyond the trait (Q3)"
        size = f"the two correlate {strength[i, j]:.2f}{measure}"
        yield _Pair(items[weaker].id, items[stronger].id, strength[i, j], size)


def _dependent(pairs: Iterable[_Pair], staying: dict[str, str], faulty: set[str]) -> list[Problem]:
    """Advise dropping one item of each pair of near copies, and add the other to `staying`, with the reason.

    The one to go is an item that is free to go: one that is `faulty` in another way too, or else the weaker.
    """
    dependent = []
    dropped: set[str] = set()
    for pair in pairs:
        members = (pair.weaker, pair.stronger)
        if dropped.intersection(members):
            continue
        item, partner = sorted(members, key=lambda name: (name in staying, name not in faulty))
        reason = f"It nearly repeats {partner} (local dependence), so the pair counts the same content twice."
        if item not in staying:
            dropped.add(item)
            staying.setdefault(partner, f"Judge it again without {item}, which nearly repeats it.")
        dependent.append(Problem(item, "local dependence", reason, pair.size, DROP, pair.strength / _REPEATING_Q3))
    return dependent


def _biased(step: Dif) -> Iterator[Problem]:
    table = step.not_negligible
    for item, change in zip(table.item, table.mcfadden_total, strict=True):
        reason = (
            f"People with the same trait level answer it differently by {step.by} (differential item functioning, DIF)."
        )
        size = f"change in R² {change:.3f}; under {NEGLIGIBLE_DIF} is negligible"
        yield Problem(item, "DIF", reason, size, DROP, change / _MODERATE_DIF)


def _misfitting(item_fit: pd.DataFrame) -> Iterator[Problem]:
    table = misfitting(item_fit)
    for item, rmsea in zip(table.item, table.rmsea, strict=True):
        reason = "Its answers do not follow the fitted curves."
        size = f"RMSEA {rmsea:.3f}; under {MISFIT} is good"
        yield Problem(item, "misfit", reason, size, DROP, rmsea / _SEVERE_MISFIT)


def _bent(curve_fit: pd.DataFrame) -> Iterator[Problem]:
    table = bent(curve_fit)
    for item, effect in zip(table.item, table.curve_effect, strict=True):
        reason = "Its answers do not follow the fitted curves."
        size = f"its expected score is off by {effect:.2f} points; under {BEND} is good"
        yield Problem(item, "misfit", reason, size, KEEP, min(effect / _SEVERE_BEND, 1))


def _indistinct(answers: pd.DataFrame) -> Iterator[Problem]:
    """Yield each item's first pair of neighbouring categories that the same kind of people choose."""
    for item, categories in answers.groupby("item", sort=False):
        overlaps = categories.overlaps.to_numpy()
        # An overlap may only mean few answers, so the two means must also be close.
        are_close = np.diff(categories.mean_theta.to_numpy()) < _CLOSE_MEANS
        indistinct = np.flatnonzero(overlaps[:-1] & overlaps[1:] & are_close)
        if indistinct.size:
            low = categories.iloc[indistinct[0]]
            high = categories.iloc[indistinct[0] + 1]
            reason = (
                f"Response categories {low.answer} and {high.answer} are chosen by people with the same trait level."
            )
            size = f"mean θ {low.mean_theta:.2f} and {high.mean_theta:.2f}"
            yield Problem(str(item), "categories", reason, size, MERGE, weight=0.6)


def _must_stay(fit: Fit) -> dict[str, str]:
    """Return the items that are never advised to go, each with the reason."""
    bank = fit.bank
    critical = [item.id for item in bank.all_items if item.critical is not None]
    reasons = dict.fromkeys(critical, "It stays because it is a critical item.")
    if bank.about.anchors:
        reasons |= dict.fromkeys(bank.ids, "It stays as it is, because the crosswalk holds only for the whole scale.")
    if fit.answers.anchors:
        reasons |= dict.fromkeys(fit.answers.anchors.ids, "It stays as it is, because it is an anchor.")
    return reasons


def problems(
    fit: Fit,
    assumptions: Assumptions | None,
    item_fit: pd.DataFrame | None,
    curve_fit: pd.DataFrame | None,
    answers: pd.DataFrame,
    dif: Mapping[str, Dif],
) -> list[Problem]:
    """Return each item's worst problem, those to drop first. Smaller problems show only under the criteria."""
    loadings = dict(zip(assumptions.items.item, assumptions.items.loading, strict=True)) if assumptions else {}
    candidates = [
        *_unrelated(fit, loadings),
        *(problem for step in dif.values() for problem in _biased(step)),
        *(() if item_fit is None else _misfitting(item_fit)),
        *(() if curve_fit is None else _bent(curve_fit)),
        *_indistinct(answers),
    ]
    candidates = [problem for problem in candidates if problem.weight >= 1 or problem.action == MERGE]
    staying = _must_stay(fit)
    faulty = {problem.item for problem in candidates if problem.action == DROP}
    candidates += _dependent(_dependent_pairs(fit, assumptions), staying, faulty)
    # Merging categories changes a linked scale's sums, just as dropping an item does.
    ruled_out = (DROP, MERGE) if fit.answers.anchors else (DROP,)
    worst: dict[str, Problem] = {}
    for problem in sorted(candidates, key=lambda problem: -problem.weight):
        if problem.action in ruled_out and problem.item in staying:
            problem = problem._replace(action=KEEP, reason=f"{problem.reason} {staying[problem.item]}")
        worst.setdefault(problem.item, problem)
    ranked = sorted(worst.values(), key=lambda problem: problem.action != DROP)
    return ranked[: max(MOST_LISTED, sum(problem.action == DROP for problem in ranked))]
