"""Score every answer that each person gave: the full form."""

import logging
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catengine.arrays import Floats, Ints, Levels, aligned_zeros
from catengine.bank import Bank, Scale
from catengine.cat.estimate import eap, estimate
from catengine.cat.state import ESTIMATORS
from catengine.irt.tables import Tables, tabulate
from catengine.jit import dense_kernel, kernel
from catengine.protocol import Protocol
from catengine.responses.coding import Responses, code_responses
from catengine.responses.reading import Reading
from catengine.table import Table
from catengine.threads import in_order, spans

_TABLE_BYTES = 16_000_000


class Bundles(NamedTuple):
    """Likelihoods multiplied beforehand over every answer pattern of a few neighbouring items."""

    likelihood: Floats  # [pattern, node], each with a peak of 1. The first bundle holds the prior
    first_item: Ints  # [bundle + 1], padded with empty bundles to a multiple of five
    blank_row: Ints  # [bundle] the row for no answers
    stride: Ints  # [item] rows per level


def bundle(tables: Tables) -> Bundles:
    nodes, items = len(tables.nodes), len(tables.levels)
    most = min(256, 3 * _TABLE_BYTES // (8 * nodes * items))
    blocks, first_item, stride = [tables.log_prior[None]], [0], np.ones(items, np.int64)
    for j, levels in enumerate(tables.levels):
        item = np.vstack([np.zeros(nodes), tables.log_p[j, tables.category[j, :levels]]])  # a gap comes first
        if j > 0 and len(blocks[-1]) * len(item) > most:
            blocks.append(item)
            first_item.append(j)
        else:
            stride[j] = len(blocks[-1])
            blocks[-1] = (item[:, None] + blocks[-1]).reshape(-1, nodes)
    padding = -len(blocks) % 5
    blocks += [np.zeros((1, nodes))] * padding
    logs = np.vstack(blocks)
    likelihood = np.exp(logs - logs.max(axis=1, keepdims=True), out=aligned_zeros(logs.shape))
    blank_row = np.cumsum([0, *map(len, blocks[:-1])])
    return Bundles(likelihood, np.array(first_item + [items] * (padding + 1)), blank_row, stride)


@kernel
def _row(bundles: Bundles, answers: Levels, b: int) -> int:
    row = bundles.blank_row[b]
    for j in range(np.uint64(bundles.first_item[b]), np.uint64(bundles.first_item[b + 1])):
        row += bundles.stride[j] * (answers[j] + 1)
    return int(row)


@dense_kernel
def _bundled_moments(bundles: Bundles, nodes: Floats, answers: Levels, product: Floats) -> tuple[float, float, float]:
    """The posterior's unscaled mass, and its first two moments times that mass."""
    table, bundle_count = bundles.likelihood, bundles.blank_row.size
    mass = first = second = 0.0
    for b in range(0, bundle_count, 5):  # five rows to a pass spare loads and stores of the product
        r0, r1 = table[_row(bundles, answers, b)], table[_row(bundles, answers, b + 1)]
        r2, r3 = table[_row(bundles, answers, b + 2)], table[_row(bundles, answers, b + 3)]
        r4 = table[_row(bundles, answers, b + 4)]
        if b + 5 < bundle_count:
            for q in range(nodes.size):
                product[q] = r0[q] * r1[q] * r2[q] * r3[q] * r4[q] * (product[q] if b else 1.0)
        else:
            for q in range(nodes.size):
                weight = r0[q] * r1[q] * r2[q] * r3[q] * r4[q] * (product[q] if b else 1.0)
                mass, first, second = (
                    mass + weight,
                    first + weight * nodes[q],
                    second + weight * nodes[q] ** 2,
                )
    return mass, first, second


@kernel
def score_rows(
    tables: Tables, bundles: Bundles, estimator: int, levels: Levels, rows: Ints, scratch: Floats, out: Floats
) -> None:
    """Write θ and its SE to `out[row]`."""
    for p in rows:
        answers = levels[p]
        out[p, 0] = out[p, 1] = math.nan
        for level in answers:
            if level >= 0:
                break
        else:
            continue
        mass, first, second = _bundled_moments(bundles, tables.nodes, answers, scratch)
        if mass > 1e-250:
            mean = first / mass
            sd = math.sqrt(second / mass - mean * mean)
        else:  # a very long or contradictory pattern underflows, and needs logs
            mean, sd = eap(tables, answers, scratch)
        out[p, 0], out[p, 1] = estimate(tables, estimator, answers, mean, sd)


def full_scores(tables: Tables, levels: Levels, estimator: str = "eap", threads: int | None = None) -> Floats:
    """θ and its SE as [row, 2]; NaN for a row with no answers."""
    bundles, out = bundle(tables), np.empty((len(levels), 2))

    def work(span: slice) -> None:
        rows, scratch = np.arange(span.start, span.stop), aligned_zeros(tables.nodes.shape)
        score_rows(tables, bundles, ESTIMATORS[estimator], levels, rows, scratch, out)

    list(in_order(work, spans(len(levels), 8192), threads))
    return out


def score_columns(scores: Floats, estimator: str, scale: Scale | None, prefix: str = "") -> dict[str, Any]:
    """Scores as output columns. An unbounded MLE is marked as such, and gets no number."""
    theta, se = np.where(np.isfinite(scores), scores, np.nan).T
    columns: dict[str, Any] = {"theta": theta, "se": se}
    if estimator == "mle":
        columns["unbounded"] = np.select([scores[:, 0] == -np.inf, scores[:, 0] == np.inf], ["low", "high"], "")
    if scale is not None:
        columns |= {"score": scale.mean + scale.sd * theta, "score_se": scale.sd * se}
    return {prefix + name: values for name, values in columns.items()}


def score(
    bank: Bank,
    data: pd.DataFrame | Table | Responses,
    protocol: Protocol | None = None,
    *,
    estimator: str | None = None,
    group: str | None = None,
    reading: Reading | None = None,
    threads: int | None = None,
) -> pd.DataFrame:
    """Score each row on all of its answers. A protocol gives the estimator, prior and reporting scale.

    `group` is the column that says whose parameters apply, if it is not named as in the bank.
    """
    protocol = (protocol or Protocol()).override(estimator=estimator)
    responses = code_responses(bank, data, reading)
    for text in responses.remarks(group)[1] if responses is not data else ():  # a table has no place for them
        logging.getLogger("catengine").warning(text)
    member, groups = responses.by_group(group)
    scores = np.empty((len(responses), 2))
    for index, name in enumerate(groups):
        tables = tabulate(responses.bank.for_group(name).items, protocol.prior.mean, protocol.prior.sd)
        rows = slice(None) if len(groups) == 1 else member == index
        scores[rows] = full_scores(tables, responses.levels[rows], protocol.estimator, threads)
    columns = score_columns(scores, protocol.estimator, protocol.scale or bank.about.scale)
    return responses.framed(columns | {"n_items": np.count_nonzero(responses.levels >= 0, axis=1)})
