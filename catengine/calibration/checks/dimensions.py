"""How many dimensions the answers have: parallel analysis of the polychoric correlations, and a rotated solution.

Parallel analysis (Horn 1965) compares the eigenvalues of the polychoric correlations with those of up to 20 tables in
which each item's answers are shuffled. Their mean plus 1.645 SD stands for the 95th percentile. Large banks get fewer
shuffles, and at least 3. Loadings come from principal axis factoring with a direct oblimin rotation.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from catengine.calibration.checks.polychoric import polychoric_matrix
from catengine.calibration.pairs import Z_ONE_SIDED_95
from catengine.compute.arrays import Floats, Ints, Levels
from catengine.compute.threads import in_order

_MOST_FACTORS = 10
_LEAST_ITEMS = 3  # of a suggested domain
_FEWEST_SHUFFLES, _MOST_SHUFFLES = 3, 20
_CORRELATIONS_TO_SHUFFLE = 25_000  # in all shuffles together, which bounds their time
_LARGEST_COMMUNALITY = 0.995


@dataclass(frozen=True)
class Dimensions:
    """The result of parallel analysis."""

    eigenvalues: Floats
    by_chance: Floats  # the 95th percentile of each eigenvalue among shuffled answers
    shuffles: int
    factors: int
    loadings: pd.DataFrame | None  # rotated, where there are several factors
    correlations: Floats | None
    suggested: dict[str, list[str]]  # each domain to try, with its items
    options: str  # the same, as command-line options

    @property
    def summary(self) -> dict[str, Any]:
        shown = self.factors + 3
        return {
            "factors": self.factors,
            "eigenvalues": self.eigenvalues[:shown].tolist(),
            "by_chance": self.by_chance[:shown].tolist(),
            "suggested": self.suggested,
        }

    @property
    def text(self) -> str:
        if self.factors == 0:
            return "Parallel analysis finds no factor: the items are no more related than shuffled answers are."
        if self.factors == 1:
            return "Parallel analysis finds one factor, so one dimension describes these answers."
        return (
            f"Parallel analysis finds {self.factors} factors, so one dimension does not describe these answers fully."
        )


def principal_axes(correlations: Floats, n_factors: int) -> Floats:
    """Return unrotated loadings as [item, factor], by iterated principal axis factoring."""
    communalities = np.abs(correlations - np.eye(len(correlations))).max(axis=1)
    for _ in range(100):
        values, vectors = np.linalg.eigh(correlations - np.diag(1 - communalities))
        loadings = vectors[:, ::-1][:, :n_factors] * np.sqrt(values[::-1][:n_factors].clip(1e-6))
        previous = communalities
        communalities = (loadings**2).sum(axis=1).clip(0, _LARGEST_COMMUNALITY)
        if np.abs(communalities - previous).max() < 1e-4:
            break
    return np.asarray(loadings)


def _quartimin(unrotated: Floats, rotation: Floats) -> tuple[float, Floats, Floats]:
    """Return the criterion, its gradient along the rotations whose columns keep length 1, and the loadings."""
    inverse = np.linalg.inv(rotation)
    loadings = unrotated @ inverse.T
    on_other_factors = (loadings**2).sum(axis=1, keepdims=True) - loadings**2
    gradient = -(loadings.T @ (loadings * on_other_factors) @ inverse).T
    projected = gradient - rotation * (rotation * gradient).sum(axis=0)
    return float((loadings**2 * on_other_factors).sum() / 4), projected, loadings


def oblimin(unrotated: Floats) -> tuple[Floats, Floats]:
    """Return the loadings and the factors' correlations under direct oblimin, by gradient projection (Jennrich 2002).

    The largest factor comes first, and each runs with its items.
    """
    rotation = np.eye(unrotated.shape[1])
    step = 1.0
    criterion, gradient, loadings = _quartimin(unrotated, rotation)
    for _ in range(5000):
        squared_gradient = (gradient**2).sum()
        if squared_gradient < 1e-10:
            break
        candidate = rotation - step * gradient
        candidate /= np.linalg.norm(candidate, axis=0)
        at_candidate = _quartimin(unrotated, candidate)
        if criterion - at_candidate[0] > step * squared_gradient / 2:  # Armijo's condition
            rotation = candidate
            criterion, gradient, loadings = at_candidate
            step *= 2
        else:
            step /= 2
    order = np.argsort(-(loadings**2).sum(axis=0))
    sign = np.where(loadings[:, order].sum(axis=0) < 0, -1, 1)
    correlations = (rotation.T @ rotation)[np.ix_(order, order)]
    return loadings[:, order] * sign, correlations * sign * sign[:, None]


def _factor_of_each_item(loadings: Floats) -> Ints:
    """Give each item to the factor that it loads on most, among those that then have enough items."""
    size = np.abs(loadings)
    while True:
        factor: Ints = size.argmax(axis=1)
        used, n_items = np.unique(factor, return_counts=True)
        if n_items.min() >= _LEAST_ITEMS or len(used) == 1:
            return factor
        size[:, used[n_items.argmin()]] = -1


def _stem(name: str) -> str:
    """Return the part of an item's name before its number."""
    return re.split(r"\d", name, maxsplit=1)[0]


def _suggested_domains(ids: Sequence[str], loadings: Floats) -> dict[str, list[str]]:
    """Group the items by factor, if that gives several groups. Each is named after its commonest stem if it can be."""
    factor = _factor_of_each_item(loadings)
    used = np.unique(factor)
    if len(used) == 1:
        return {}
    stems_differ = len(set(map(_stem, ids))) > 1
    domains: dict[str, list[str]] = {}
    for k in used:
        items = [ids[j] for j in np.flatnonzero(factor == k).tolist()]
        stems = list(map(_stem, items))
        name = max(stems, key=stems.count).strip("_.-")
        if not (stems_differ and name.isalnum()) or name in domains:
            name = f"factor{k + 1}"
        domains[name] = items
    return domains


def _domain_option(name: str, items: Sequence[str], ids: Sequence[str]) -> str:
    """Return the command line's option for a domain, with a pattern for each stem whose items it has all of."""
    whole_stems = []
    for stem in dict.fromkeys(map(_stem, items)):
        has_all = all(item in items for item in ids if item.startswith(stem))
        if stem and has_all and stem not in items:  # 'tense*' would also take a column 'tense_before'
            whole_stems.append(stem)
    patterns = [f"{stem}*" for stem in whole_stems] + [item for item in items if _stem(item) not in whole_stems]
    return f"--domain {shlex.quote(name + '=' + ','.join(patterns))}"


def _shuffled_eigenvalues(categories: Levels, rng: np.random.Generator) -> Floats:
    """Each column is shuffled by itself, which keeps its answers and its gaps."""
    shuffled = categories.copy()
    for column in shuffled.T:
        is_answered = column >= 0
        column[is_answered] = rng.permutation(column[is_answered])
    return np.asarray(np.linalg.eigvalsh(polychoric_matrix(shuffled))[::-1])


def dimensions(categories: Levels, ids: Sequence[str], correlations: Floats) -> Dimensions:
    """Do Horn's parallel analysis of answers, as [row, item], that have these polychoric correlations."""
    cost_of_shuffle = len(ids) ** 2 / 2 * (1 + len(categories) / 10_000)  # in correlations of a small sample
    n_shuffles = int(np.clip(_CORRELATIONS_TO_SHUFFLE / cost_of_shuffle, _FEWEST_SHUFFLES, _MOST_SHUFFLES))
    generators = np.random.default_rng(0).spawn(n_shuffles)
    shuffled = np.array(list(in_order(partial(_shuffled_eigenvalues, categories), generators)))
    by_chance = shuffled.mean(axis=0) + Z_ONE_SIDED_95 * shuffled.std(axis=0, ddof=1)
    eigenvalues = np.linalg.eigvalsh(correlations)[::-1].astype(float)
    n_factors = int(np.argmin(np.append(eigenvalues > by_chance, False)))  # up to the first that chance explains
    if n_factors < 2:
        return Dimensions(eigenvalues, by_chance, n_shuffles, n_factors, None, None, {}, "")
    loadings, factor_correlations = oblimin(principal_axes(correlations, min(n_factors, _MOST_FACTORS)))
    table = pd.DataFrame({"item": ids} | {f"factor{k}": column for k, column in enumerate(loadings.T, 1)})
    suggested = _suggested_domains(ids, loadings)
    options = " ".join(_domain_option(name, items, ids) for name, items in suggested.items())
    return Dimensions(eigenvalues, by_chance, n_shuffles, n_factors, table, factor_correlations, suggested, options)
