"""The one judge of whether items are scored the other way. Scoring, sums and calibration all ask here.

Among people who were chosen by their sum, as in a trial, one high answer leaves less room for the others, so valid
items correlate negatively. Only what such a choice cannot produce counts as evidence: without a bank, certain patterns
of correlations, and with one, the likelihood of each row *given its sum*.

With a bank, `score`, `simulate` and `design` compare each different row's likelihood as read with its likelihood once
some items are turned, both *given the row's sum*. No choice by the sum can favour either. θ is N(0, 2²), and 1% of
answers are taken as random.

- A row's log ratio counts for at most ±4.6, less 0.2 for the bank's misfit. That allowance is 3 if a critical item
  among them flags every row, as in a list of flagged patients.
- The file is refused at a ratio of 10,000 for the items that the bank reverses ("already reversed"). Any other set of
  items needs 10 times more for each item in it. The plain ratio, which ignores the sums, must reach that too. It is
  enough by itself if the items also fall by the next test.
- Fewer than five different rows are never refused, and neither is a file in which every item is reversed. Up to 1,000
  rows or 20,000 cells are used.

Without a bank, `--sum` refuses an item, and `calibrate` reverses it, if it falls with the rest score (one-sided p <
.001) and one of these holds:

- It falls even with the sum that includes it, by 3.5 standard errors.
- It alone runs against items whose mean correlation exceeds both .2 and .12 + 1/√n.
- The items form two groups, with mean correlations beyond .12 + 1/√n within them and, negatively, between them. The
  sums must also reach 1.4 SDs to each side of their mean, which sums above a cut-off seldom do.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from catengine.compute.arrays import Bools, Floats, Levels
from catengine.inputs.checks.correlation import (
    directions,
    mean_correlations,
    sums_end_within,
    trend_with_rest,
    trend_with_sum,
)
from catengine.inputs.checks.likelihood import DECISIVE, TurningEvidence
from catengine.inputs.codes.levels import as_values, sampled
from catengine.spec.item import Item

# Without a bank.
_FALLS_WITH_REST = -3.1  # standard errors, for a one-sided p of .001
_FALLS_WITH_SUM = -3.5  # standard errors, which allows for trying every item
_LEAST_CORRELATION, _CHANCE_CORRELATION = 0.12, 1.0  # items agree beyond the first, plus the second over √rows
_LEAST_AGAINST_ONE = 0.2  # how well the others must agree, however many the rows, to judge a single item by
_LEAST_TAIL = 1.4  # in SDs; sums that end nearer to their mean were cut off
_LEAST_ROWS_TO_CORRELATE = 15

# With a bank. These are log likelihood ratios.
_MOST_PER_ROW = np.log(100)
_SEARCH_PER_ITEM = np.log(10)  # what a file needs beyond DECISIVE, for each item that a search picked out
_LEAST_PER_ITEM = np.log(50)  # what an item must add to be named
_MISFIT_PER_ROW = 0.2  # what a valid row may gain on average, because no bank fits another population exactly
_FLAGGED_PER_ROW = 3.0  # the same in a list of flagged patients, who were chosen by the item itself
_LEAST_DIFFERENT_ROWS = 5  # fewer can all be unusual by chance
_MOST_CELLS = 20_000

# In a calibration.
_ENOUGH_ROWS = 5000
_SUSPECT_LOADING = -0.1  # on the first principal component
_CLEAR_SLOPE = 2  # standard errors
_MOST_AGAINST = 0.4  # above this share of the items, the majority no longer shows which way the scale runs
_MOST_FLAGGED = 0.75  # a critical item that flags more of the people must not fall with the sum


def _are_opposed(values: Floats, against: Bools) -> bool:
    """Whether the items form two groups that agree within themselves, and that no choice by the sum set apart."""
    n_rows = int(((~np.isnan(values)).sum(axis=1) > 1).sum())
    if n_rows < _LEAST_ROWS_TO_CORRELATE:
        return False
    least = _LEAST_CORRELATION + _CHANCE_CORRELATION / np.sqrt(n_rows)
    within, between = mean_correlations(values, against)
    if within <= least:
        return False
    if min(against.sum(), (~against).sum()) == 1:
        return within > _LEAST_AGAINST_ONE
    # The two facets of a scale, such as worry and tension, also oppose each other among those with high sums.
    return bool(between < -least) and not sums_end_within(values, _LEAST_TAIL)


def reversed_without_bank(values: Floats, signs: Floats | None = None) -> list[int]:
    """Return the items that fall as the others rise, beyond chance and selection by the sum.

    Parameters
    ----------
    values : ndarray, shape (n_rows, n_items)
        The answers, with NaN for a missing response.
    signs : ndarray, shape (n_items,), optional
        Each item's supposed direction, as ±1. Only those of −1 are judged. By default, the first principal component's.
    """
    if signs is None:
        signs = directions(values)
    against = signs < 0
    if not against.any():
        return []
    falling = against & (trend_with_rest(values, signs) < _FALLS_WITH_REST)
    if falling.any() and not _are_opposed(values, against):
        falling &= trend_with_sum(values) < _FALLS_WITH_SUM
    return np.flatnonzero(falling).tolist()


class Fault(StrEnum):
    """How a file's items are scored otherwise than a bank and the options take them to be."""

    REVERSAL_UNDONE = "reversal_undone"  # the user reverses what the bank reverses, without clear cause
    ALREADY_REVERSED = "already_reversed"  # the file has done what the bank does again
    REVERSED_ITEMS = "reversed_items"  # any other items


class Reversal(NamedTuple):
    fault: Fault
    items: list[int]


def _improved(evidence: TurningEvidence, start: Sequence[int]) -> list[int]:
    """Turn one item at a time, or turn it back, for as long as the fit improves."""
    chosen = set(start)
    n_items = len(evidence.items)
    for _ in range(n_items):
        is_chosen = np.zeros(n_items, bool)
        is_chosen[list(chosen)] = True
        gains = evidence.gains_by_item(sorted(chosen)) + np.where(is_chosen, _LEAST_PER_ITEM, -_LEAST_PER_ITEM)
        if gains.max() <= 0:
            break
        chosen ^= {int(gains.argmax())}
    return sorted(chosen)


def _likeliest(evidence: TurningEvidence) -> list[int]:
    """Return the items to turn for the best fit."""
    chosen = _improved(evidence, [])
    if not chosen:
        return []
    # Where most items are reversed, it is the others that stand out, so the search starts again from those left.
    answered = np.flatnonzero((evidence.levels >= 0).any(axis=0)).tolist()
    mirrored = _improved(evidence, [j for j in answered if j not in chosen])
    if evidence.gain(mirrored) > evidence.gain(chosen) + DECISIVE:
        chosen = mirrored
    # Items that all run the same way agree with each other, and severe patients can look like that.
    return [] if chosen == answered else chosen


def _flagged_share(item: Item, levels: Levels) -> float:
    """Return the share of an item's answers that raise a flag. It is 1 for a critical item that nobody answered."""
    if item.critical is None:
        return 0.0
    flags = levels[levels >= 0] >= item.level(item.critical)
    return float(flags.mean()) if len(flags) else 1.0


def _is_decisive(evidence: TurningEvidence, sample: Levels, chosen: Sequence[int], least: float) -> bool:
    """Whether the chosen items are reversed beyond what chance, selection and a bank's misfit can explain."""
    rows = (evidence.levels[:, chosen] >= 0).any(axis=1)
    if rows.sum() < _LEAST_DIFFERENT_ROWS:
        return False
    # The plain ratio is cheap, and it also holds for an adaptive test, which chose the items by the answers.
    gains = evidence.row_gains(chosen)
    if gains.sum() <= least:
        return False
    signs = np.ones(len(evidence.items))
    signs[chosen] = -1
    if reversed_without_bank(as_values(sample), signs):  # this needs no allowance, so it finds weak items
        return True
    flags_everyone = any(_flagged_share(evidence.items[j], sample[:, j]) == 1 for j in chosen)
    allowance = _FLAGGED_PER_ROW if flags_everyone else _MISFIT_PER_ROW

    def suffice(row_gains: Floats) -> bool:
        return bool((row_gains[rows].clip(-_MOST_PER_ROW, _MOST_PER_ROW) - allowance).sum() > least)

    return suffice(gains) and suffice(gains - evidence.sum_gains(chosen))


def reversed_against_bank(
    items: Sequence[Item], levels: Levels, by_bank: Sequence[int], by_both: Sequence[int]
) -> Reversal | None:
    """Return the items that are scored otherwise than the bank expects, if the evidence is decisive.

    Parameters
    ----------
    items : sequence of Item
        The bank's items.
    levels : int8 array, shape (n_rows, n_items)
        The answers as they were read, after every reversal.
    by_bank, by_both : sequence of int
        The items that only the bank reverses, and those that the user reverses too.
    """
    sample = sampled(levels, _MOST_CELLS)
    evidence = TurningEvidence(items, sample)
    if by_both:
        if -evidence.gain(by_both) < DECISIVE:
            return Reversal(Fault.REVERSAL_UNDONE, list(by_both))
        gains = evidence.gains_by_item([])
        if unsupported := [j for j in by_both if gains[j] > 0]:
            return Reversal(Fault.REVERSAL_UNDONE, unsupported)
    if by_bank and _is_decisive(evidence, sample, by_bank, DECISIVE):
        return Reversal(Fault.ALREADY_REVERSED, list(by_bank))
    chosen = _likeliest(evidence)
    if chosen and _is_decisive(evidence, sample, chosen, DECISIVE + _SEARCH_PER_ITEM * len(chosen)):
        return Reversal(Fault.REVERSED_ITEMS, chosen)
    return None


def look_reversed(loadings: Floats) -> Bools:
    """Mark the items whose loadings on the first principal component are worth a look before a fit.

    This only describes the answers, so it makes no allowance for chance or selection. It refuses and reverses nothing.
    """
    return loadings < _SUSPECT_LOADING


class FittedDirections(NamedTuple):
    """How each item of a calibration runs, relative to the direction in which it was read."""

    against: Bools  # its slope is negative
    reversed: Bools  # neither chance nor a choice of people by their sum explains that slope
    rising: Bools  # its slope is clearly positive

    @property
    def are_divided(self) -> bool:
        """Whether so many items fall that the majority does not show which way the scale runs."""
        return bool(self.against.sum() > _MOST_AGAINST * (self.against | self.rising).sum())


def _calibration_sample(levels: Levels) -> Floats:
    return as_values(levels[:: max(len(levels) // _ENOUGH_ROWS, 1)])


def fitted_directions(levels: Levels, slopes: Floats, errors: Floats, is_adaptive: bool = False) -> FittedDirections:
    """Judge each item's direction from its answers, its fitted slope and that slope's standard error."""
    against = slopes < 0
    rising = slopes > _CLEAR_SLOPE * errors
    is_reversed = np.zeros(len(slopes), bool)
    if is_adaptive:  # correlations mislead where answers chose the items
        is_reversed = (slopes < _FALLS_WITH_REST * errors) & (errors > 0)
    elif against.any():
        values = _calibration_sample(levels)
        signs = np.where(against, -1.0, 1.0)
        is_reversed[reversed_without_bank(values, signs)] = True
        # The standard error of a steep slope is too large for a Wald test, so the correlation counts too.
        rising[reversed_without_bank(values, -signs)] = True
    return FittedDirections(against, is_reversed, rising)


def flags_the_wrong_people(item: Item, levels: Levels, j: int) -> bool:
    """Whether a critical item, in column j, flags most people and spares those with the higher sums.

    A rare answer shows that even in a file that is too small for any other test.
    """
    flags_most = _flagged_share(item, levels[:, j]) > _MOST_FLAGGED
    return flags_most and bool(trend_with_sum(_calibration_sample(levels))[j] < 0)
