"""The one judge of whether answers chose the items that were asked, as in an adaptive test.

Then a statistic of the items that a row happens to have is invalid, and the complete rows are the hard cases. What
still holds is the likelihood (Mislevy and Wu 1996), and anything on the rows that were drawn for the full form.

An export shows by its column `full_form` that answers chose the items. In any other file, a fifth of the rows must be
incomplete, and one item's answer must predict whether another was answered: with a correlation of .25, a χ² of 30, and
2% of the rows on each side. With under 12 rows on a side, the χ² must be 60.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from catengine.compute.arrays import Levels
from catengine.compute.row_sums import answer_totals
from catengine.findings import Finding, advice
from catengine.inputs.checks.verdict import if_right_as_it_is, refuse_or_warn
from catengine.inputs.rows.full_forms import FULL_FORM_COLUMN, marked_full_forms

if TYPE_CHECKING:
    from catengine.inputs.responses import Responses

_MOST_ROWS = 5000  # enough to judge a file by
_MOST_ITEMS = 200  # the most often answered ones, which come early in a test
_LEAST_INCOMPLETE = 0.2  # of the rows; with fewer, the complete ones stand for all
_LEAST_ON_EACH_SIDE = 0.02  # of the rows, with an item and without it
_LEAST_CORRELATION = 0.25  # of one item's answer with whether another was asked
_LEAST_CHI_SQUARE = 30.0  # of that correlation, which allows for trying every pair
_FEW_ROWS = 12  # on one side. One or two rare answers among so few pass that χ² by chance, so they need twice as much


def answers_chose_items(levels: Levels) -> bool:
    """Return whether the answer to some item clearly predicts whether another has an answer."""
    sample = levels[:: len(levels) // _MOST_ROWS + 1]
    n_answers = answer_totals(sample)[0]
    if n_answers.min() == levels.shape[1]:
        return False
    sample = sample[n_answers > 0]
    n_by_item = (sample >= 0).sum(axis=0)
    sample = sample[:, np.argsort(-n_by_item)[: min(np.count_nonzero(n_by_item), _MOST_ITEMS)]]
    if len(sample) == 0 or (sample < 0).any(axis=1).mean() < _LEAST_INCOMPLETE:
        return False

    # Each table is [item, other item], over the rows that answer the first.
    answered = (sample >= 0).astype(np.float32)
    values = sample.clip(0).astype(np.float32)
    n_rows = answered.sum(axis=0)[:, None]
    n_with_other = answered.T @ answered
    mean = values.sum(axis=0)[:, None] / n_rows
    variance = (values**2).sum(axis=0)[:, None] / n_rows - mean**2
    share = n_with_other / n_rows
    covariance = values.T @ answered / n_rows - mean * share
    squared_correlation = covariance**2 / np.maximum(variance * share * (1 - share), 1e-6)
    smaller_side = np.minimum(n_with_other, n_rows - n_with_other)
    is_common = smaller_side >= _LEAST_ON_EACH_SIDE * len(sample)
    least_chi_square = np.where(smaller_side < _FEW_ROWS, 2 * _LEAST_CHI_SQUARE, _LEAST_CHI_SQUARE)
    is_clear = (squared_correlation >= _LEAST_CORRELATION**2) & (n_rows * squared_correlation >= least_chi_square)
    return bool((is_common & is_clear).any())


def how_to_collect_full_forms() -> str:
    return advice("To collect full forms, serve the test with {full_form_share}.", full_form_share=0.1)


def full_forms_of(responses: "Responses") -> "Responses":
    """Return the rows on which a test can be judged: those marked as full forms, or all if there are no marks."""
    sheet = responses.sheet
    source = sheet.table.source
    marked = marked_full_forms(sheet.table)
    if responses.are_full_forms or (marked is not None and marked.all()):
        return responses
    if marked is not None and marked.any():
        note = (
            f"Only the {marked.sum():,} rows that are marked in column {FULL_FORM_COLUMN} are used. In the other "
            f"{(~marked).sum():,}, answers chose the items, so they cannot show what a test misses."
        )
        return replace(responses.only(marked), notes=[*responses.notes, note])

    findings = []
    cure = "What a short test misses shows only in full forms, and the rows that happen to be complete are the hard "
    cure += "cases. " + how_to_collect_full_forms() + " " + if_right_as_it_is()
    if marked is not None:
        findings.append(Finding("no_full_forms", f"{source} marks no row in column {FULL_FORM_COLUMN}. " + cure))
    elif answers_chose_items(responses.levels):
        cause = f"In {source}, which items have answers depends on the other answers, as in an adaptive test. "
        findings.append(Finding("adaptive_responses", cause + cure))
    return replace(responses, warnings=[*responses.warnings, *refuse_or_warn(findings, sheet.reading.as_is)])
