"""How well each fitted item behaves: S-X², the separation of its answers, and local dependence by Q3.

The tables of S-X² are [sum, category, (observed, expected)]. Their sparse cells are merged as mirt does, in this order:

1. The lowest and highest sums are dropped. Next to them, the sums that rule some answer out are pooled.
2. A sum with under two people joins the next.
3. Within a sum, an answer expected less than once joins its rarer neighbour, down to two cells.
4. The last column joins the one before it while it is expected less than once in ten sums, or is filled in under 5% of
  them.
5. A sum that still has a cell expected less than once joins its smaller neighbour.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from catengine.calibration.fitting.items import categories_of
from catengine.calibration.fitting.models import FIT_MODELS
from catengine.calibration.fitting.result import Fit
from catengine.compute.arrays import Floats, Ints, Levels
from catengine.errors import InputError
from catengine.findings import Finding
from catengine.irt.models import log_curves, parameters
from catengine.irt.sums import sum_distribution
from catengine.irt.tables import level_probabilities
from catengine.spec.item import Item
from catengine.stats.intervals import Z95

ENOUGH_IN_CATEGORY = 30  # with fewer answers, a category's interval is too wide to show anything
_LEAST_ROWS = 50
_OBSERVED, _EXPECTED = range(2)
_LEAST_EXPECTED = 1.0  # in a cell
_LEAST_PEOPLE = 2  # with one sum
_LEAST_FILLED_SHARE = 0.05  # of the cells of the last category


def _each_left_out(items: list[Floats], others: Floats) -> Iterator[Floats]:
    """Yield the sum's distribution, as [sum, node], without each item in turn. Halving shares the work between them."""
    if len(items) == 1:
        yield others
        return
    half = len(items) // 2
    left = items[:half]
    right = items[half:]
    yield from _each_left_out(left, sum_distribution(right, others))
    yield from _each_left_out(right, sum_distribution(left, others))


def _join(cells: list[Floats], index: int, into: int) -> None:
    cells[into] = cells[into] + cells[index]
    del cells[index]


def _n_people(row: Floats) -> float:
    return float(row[:, _OBSERVED].sum())


def _merge_rare_sums(table: Floats) -> Floats:
    """Drop the two extreme sums, which say nothing. Join those next to them, where some answers are impossible."""
    width = table.shape[1]
    if len(table) < 2 * width:
        return np.array([table[1:-1].sum(axis=0)])
    rows: list[Floats] = []
    for row in [table[1:width].sum(axis=0), *table[width:-width], table[-width:-1].sum(axis=0)]:
        if rows and _n_people(rows[-1]) < _LEAST_PEOPLE:
            rows[-1] = rows[-1] + row
        else:
            rows.append(row)
    if len(rows) > 1 and _n_people(rows[-1]) < _LEAST_PEOPLE:
        _join(rows, len(rows) - 1, len(rows) - 2)
    return np.array(rows)


def _merge_sparse_categories(table: Floats) -> Floats:
    """In each row, join the sparsest category to its sparser neighbour until none is sparse. Zeros fill the end."""
    rows = np.arange(len(table))  # those that are still sparse
    places = np.arange(table.shape[1])
    for n_categories in range(table.shape[1], 2, -1):
        rows = rows[table[rows, :n_categories, _EXPECTED].min(axis=1) < _LEAST_EXPECTED]
        each = np.arange(len(rows))
        expected = table[rows, :n_categories, _EXPECTED]
        sparsest = expected.argmin(axis=1)
        fenced = np.pad(expected, ((0, 0), (1, 1)), constant_values=np.inf)
        below = fenced[each, sparsest]
        above = fenced[each, sparsest + 2]
        table[rows, np.where(below <= above, sparsest - 1, sparsest + 1)] += table[rows, sparsest]
        with_zeros = np.pad(table[rows], ((0, 0), (0, 1), (0, 0)))
        table[rows] = with_zeros[each[:, None], np.where(places < sparsest[:, None], places, places + 1)]
    return table


def _merge_last_categories(table: Floats) -> Floats:
    """Join the last category to the one before it, while few rows have anyone left in it."""
    columns = list(table.swapaxes(0, 1))
    while len(columns) > 2 and columns[-1][:, _EXPECTED].sum() < _LEAST_EXPECTED * np.ceil(len(table) / 10):
        _join(columns, len(columns) - 1, len(columns) - 2)
    while len(columns) > 2 and (columns[-1][:, _EXPECTED] > 0).mean() < _LEAST_FILLED_SHARE:
        _join(columns, len(columns) - 1, len(columns) - 2)
    return np.array(columns).swapaxes(0, 1)


def _merge_sparse_sums(table: Floats) -> Floats:
    """Join each row that still has a sparse cell to its smaller neighbour."""
    rows = list(table)
    index = 0
    while len(rows) > 1 and index < len(rows):
        if not any(0 < expected < _LEAST_EXPECTED for expected in rows[index][:, _EXPECTED].tolist()):
            index += 1
            continue
        before = _n_people(rows[index - 1]) if index > 0 else np.inf
        after = _n_people(rows[index + 1]) if index + 1 < len(rows) else np.inf
        if before <= after:
            _join(rows, index, index - 1)
            index -= 1
        else:
            _join(rows, index, index + 1)
    return np.array(rows)


def _observed_and_expected(sums: Ints, categories: Ints, p: Floats, rest: Floats) -> Floats:
    """Return one item's merged table, from each row's sum and answer.

    `p` is the item's probabilities as [category, node], and `rest` the joint distribution of the others' sum and θ.
    """
    table = np.zeros((len(rest) + len(p) - 1, len(p), 2))
    np.add.at(table[:, :, _OBSERVED], (sums, categories), 1)
    for k, with_rest in enumerate(p @ rest.T):
        table[k : k + len(rest), k, _EXPECTED] = with_rest
    n_with_sum, p_of_sum = table.sum(axis=1).T
    table[:, :, _EXPECTED] *= (n_with_sum / np.maximum(p_of_sum, 1e-300))[:, None]
    for merge in (_merge_rare_sums, _merge_sparse_categories, _merge_last_categories, _merge_sparse_sums):
        table = merge(table)
    return table


class _Judged(NamedTuple):
    """The items and the rows of a fit in which these statistics are valid."""

    items: list[Item]
    levels: Levels
    theta: Floats

    @classmethod
    def of(cls, fit: Fit) -> "_Judged":
        rows, columns, _ = fit.answers.full_forms()
        return cls([fit.analysed.items[j] for j in columns], fit.levels[rows].take(columns, axis=1), fit.theta[rows])


def _n_fitted_parameters(fit: Fit, item: Item) -> int:
    """Count the parameters that these rows have set. Full forms among adaptive rows set next to none."""
    if fit.answers.is_adaptive or fit.answers.questions[fit.answers.ids.index(item.id)].anchor:
        return 0
    n_thresholds = len(item.b) + (item.lower > 0)  # a lower asymptote counts as one
    return n_thresholds if FIT_MODELS[fit.model].one_slope else n_thresholds + 1


def s_x2(fit: Fit) -> pd.DataFrame:
    """Return Orlando and Thissen's (2000) item fit, for ordered answers (Kang and Chen 2008), on complete rows."""
    items, levels, _ = _Judged.of(fit)
    categories = categories_of(items, levels[(levels >= 0).all(axis=1)]).astype(np.int64)
    n = len(categories)
    if n < _LEAST_ROWS:
        message = f"S-X² needs at least {_LEAST_ROWS} complete rows, and there are {n}."
        raise InputError(Finding("too_few_complete_rows", message))
    padded = np.exp(log_curves(parameters(items), fit.nodes))
    probabilities = [p[: len(item.b) + 1] for p, item in zip(padded, items, strict=True)]
    sums = categories.sum(axis=1)
    rows = []
    for j, rest in enumerate(_each_left_out(probabilities, fit.weights[None])):
        cells = _observed_and_expected(sums, categories[:, j], probabilities[j], rest)
        observed, expected = cells[cells[:, :, _EXPECTED] > 0].T
        statistic = ((observed - expected) ** 2 / expected).sum()
        df = len(expected) - len(cells) - _n_fitted_parameters(fit, items[j])
        test = (statistic, df, chdtrc(df, statistic)) if df > 0 else (np.nan, np.nan, np.nan)
        rows.append((items[j].id, *test))
    table = pd.DataFrame(rows, columns=["item", "s_x2", "s_x2_df", "s_x2_p"])
    return table.assign(rmsea=np.sqrt((table.s_x2 / table.s_x2_df - 1).clip(lower=0) / (n - 1)))


def _modal_levels(item: Item) -> Ints:
    """Return the levels that are the most likely one at some θ."""
    thetas = np.linspace(min(item.b) - 5 / item.a, max(item.b) + 5 / item.a, 801)
    return np.asarray(np.unique(level_probabilities([item], thetas)[0].argmax(axis=0)))


def _item_answer_means(item: Item, levels: Levels, theta: Floats) -> pd.DataFrame:
    """Return a row for each answer that was given, from the level and θ of those who answered the item."""
    n = np.bincount(levels)
    mean = np.bincount(levels, theta) / np.maximum(n, 1)
    squares = np.bincount(levels, (theta - mean[levels]) ** 2)
    margin = np.where(n > 1, Z95 * np.sqrt(squares / np.maximum(n * (n - 1), 1)), np.inf)
    used = np.flatnonzero(n)
    n = n[used]
    mean = mean[used]
    margin = margin[used]
    low = mean - margin
    high = mean + margin
    overlaps_next = (high[:-1] >= low[1:]) & (np.minimum(n[:-1], n[1:]) >= ENOUGH_IN_CATEGORY)
    return pd.DataFrame(
        {
            "item": item.id,
            "answer": np.array(item.codes_by_level)[used],
            "n": n,
            "mean_theta": mean,
            "low": low,
            "high": high,
            "never_most_likely": ~np.isin(used, _modal_levels(item)),
            "overlaps": np.append(overlaps_next, False) | np.append(False, overlaps_next),
        }
    )


def answer_means(fit: Fit) -> pd.DataFrame:
    """Return the mean θ of those who gave each answer, and whether the answer stands apart from its neighbours.

    Where answers chose the items, those who were asked one are alike, so its answers are never said to overlap.
    """
    tables = []
    for item, levels in zip(fit.analysed.items, fit.levels.T, strict=True):
        is_answered = levels >= 0
        tables.append(_item_answer_means(item, levels[is_answered], fit.theta[is_answered]))
    table = pd.concat(tables, ignore_index=True).replace([np.inf, -np.inf], np.nan)
    return table.assign(overlaps=False) if fit.answers.is_adaptive else table


def q3(fit: Fit) -> pd.DataFrame:
    """Return Yen's (1984) Q3 for each pair: the correlation of two items' answers less those expected at each θ.

    It is 0 for a pair that few rows answer both of.
    """
    items, levels, theta = _Judged.of(fit)
    p = level_probabilities(items, fit.nodes)
    expected_by_node = np.arange(p.shape[1]) @ p
    expected = np.column_stack([np.interp(theta, fit.nodes, curve) for curve in expected_by_node])
    is_answered = levels >= 0
    residuals = np.where(is_answered, levels - expected.astype(np.float32), 0)
    answered = is_answered.astype(np.float32)
    squares = (residuals**2).T @ answered  # of the first item, among those who answer the second too
    correlations = residuals.T @ residuals / np.sqrt(np.maximum(squares * squares.T, 1e-12))
    ids = [item.id for item in items]
    return pd.DataFrame(np.where(answered.T @ answered >= _LEAST_ROWS, correlations, 0).astype(float), ids, ids)
