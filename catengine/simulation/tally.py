"""Running totals, so that a summary needs no row per person. Each person counts by their weight."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from catengine.cat.plan import Plan
from catengine.cat.predict import totals_of
from catengine.cat.scale_plan import ItemRules, ScalePlan
from catengine.cat.state import ABOVE, BELOW, NO_CLASS, Reason, ScaleOutcome
from catengine.cat.walk import Tests
from catengine.compute.arrays import Floats, Index, Ints, Levels
from catengine.compute.jit import kernel, merged_helper
from catengine.compute.threads import Progress, in_order
from catengine.simulation.blueprint import Extremes, RuleTally, rule_tally
from catengine.simulation.misses import Misses
from catengine.simulation.runner import Chunk

BIN_WIDTH, BIN_LIMIT = 0.25, 10.0
BIN_CENTRES = np.arange(-BIN_LIMIT, BIN_LIMIT + 0.01, BIN_WIDTH)
SUMS = ("n", "items", "pairs", "se", "x", "y", "xx", "yy", "xy", "true_error", "true_square")
"""Per bin of θ. Over the pairs of finite scores, x is the adaptive test's θ and y the full form's."""
FLAG_COUNTS = ("flagged", "flagged_below", "critical_unanswered", "critical_not_asked")
_FLAGGED, _FLAGGED_BELOW, _UNANSWERED, _NOT_ASKED = range(len(FLAG_COUNTS))
NEVER = 127  # the flag level of an item that raises none
Totals = TypeVar("Totals", bound=tuple[object, ...])


class ScaleCounts(NamedTuple):
    """One scale's totals that a kernel adds up."""

    lengths: Floats  # [reference side + 1, answers given]
    classes: Floats  # [reference side + 1, side + 1, decided]
    reasons: Floats
    flags: Floats  # [FLAG_COUNTS]
    along: Floats  # [bin, SUMS]


class ScaleTally(NamedTuple):
    counts: ScaleCounts
    open_sums: Floats  # [below or above, side + 1] rows whose full sum is unknown, each by its probability
    bands: Floats  # [the full form's band, the test's band + 1], likewise
    misses: Misses


class Tally(NamedTuple):
    """The totals of the whole test, and of each scale."""

    lengths: Floats  # [answers given]
    reasons: Floats
    exposure: Floats  # [item]
    scales: tuple[ScaleTally, ...]
    rules: RuleTally


def _empty_scale_tally(scale: ScalePlan) -> ScaleTally:
    counts = ScaleCounts(
        lengths=np.zeros((3, len(scale.bank) + 1)),
        classes=np.zeros((3, 3, 2)),
        reasons=np.zeros(len(Reason)),
        flags=np.zeros(len(FLAG_COUNTS)),
        along=np.zeros((len(BIN_CENTRES), len(SUMS))),
    )
    n_bands = len(scale.band_names)
    return ScaleTally(counts, np.zeros((2, 3)), np.zeros((n_bands, n_bands + 1)), Misses.empty(scale))


def add_in_place(totals: tuple[object, ...], more: tuple[object, ...]) -> None:
    """Add a tally to another."""
    for total, addition in zip(totals, more, strict=True):
        if isinstance(total, Extremes) and isinstance(addition, Extremes):
            np.minimum(total.least, addition.least, out=total.least)
            np.maximum(total.most, addition.most, out=total.most)
        elif isinstance(total, tuple) and isinstance(addition, tuple):
            add_in_place(total, addition)
        else:
            np.add(total, addition, out=total)  # type: ignore[call-overload]


def added_up(tally: Callable[[slice], Totals], spans: list[slice], threads: int | None, progress: Progress) -> Totals:
    """Tally each chunk of people, and return the totals."""
    totals: Totals | None = None
    for span, more in zip(spans, in_order(tally, spans, threads), strict=True):
        if totals is None:
            totals = more
        else:
            add_in_place(totals, more)
        progress("Simulating", span.stop, spans[-1].stop)
    assert totals is not None
    return totals


def flag_starts(part: ItemRules) -> Levels:
    """Return the level from which each item of a test, or of a scale, raises a flag."""
    starts = np.full(len(part.bank), NEVER, np.int8)
    starts[list(part.flag_levels)] = list(part.flag_levels.values())
    return starts


@kernel
def _count_tests(
    levels: Levels, weights: Floats, tests: Tests, lengths: Floats, reasons: Floats, exposure: Floats
) -> None:
    """Add the whole tests of the people who gave any answer, whether or not the test asked for it."""
    for person in range(len(levels)):
        n_answered = 0
        for position in range(tests.shown[person]):
            j: Index = np.uint16(tests.path[person, position])
            n_answered += levels[person, j] >= 0
            exposure[j] += weights[person] * (levels[person, j] >= 0)
        took_part = n_answered > 0
        if not took_part:
            for level in levels[person]:
                took_part |= level >= 0
        lengths[n_answered] += weights[person] * took_part
        reasons[tests.reason[person]] += weights[person] * took_part


@merged_helper
def _count_flags(
    levels: Levels, path: Ints, critical: Ints, flag_from: Levels, side: int, weight: float, flags: Floats
) -> None:
    """Add one person, who was shown the items of `path`. `flag_from` has the level of each of `critical`."""
    is_flagged = has_skipped = would_endorse = False
    for place in range(critical.size):
        j = critical[place]
        endorses = levels[j] >= flag_from[place]
        if not endorses and levels[j] >= 0:
            continue
        was_shown = False
        for shown in path:
            was_shown |= shown == j
        would_endorse |= endorses
        is_flagged |= endorses and was_shown
        has_skipped |= was_shown and not endorses
    flags[_FLAGGED] += weight * is_flagged
    flags[_FLAGGED_BELOW] += weight * (is_flagged and side == BELOW)
    flags[_UNANSWERED] += weight * has_skipped
    flags[_NOT_ASKED] += weight * (would_endorse and not is_flagged)


@kernel
def _count_scale(
    scale: int,
    levels: Levels,
    true_theta: Floats,
    full: Floats,
    reference: Levels,
    weights: Floats,
    tests: Tests,
    critical: Ints,
    flag_from: Levels,
    out: ScaleCounts,
) -> None:
    """Add one scale of a chunk to its totals. The arrays are those of `Chunk`, and `critical` its critical items."""
    for person in range(len(levels)):
        outcome: ScaleOutcome = tests.scales[person, scale]
        weight = weights[person]
        if critical.size > 0:
            path = tests.path[person][: tests.shown[person]]
            _count_flags(levels[person], path, critical, flag_from, outcome.side, weight, out.flags)
        x, y = outcome.theta, full[scale, person, 0]
        if outcome.n_answered == 0 and math.isnan(y):
            continue
        out.lengths[reference[scale, person] + 1, outcome.n_answered] += weight
        out.classes[reference[scale, person] + 1, outcome.side + 1, int(outcome.decided)] += weight
        out.reasons[outcome.reason] += weight
        theta = true_theta[scale, person] if true_theta.size else y
        if math.isinf(theta):
            continue
        sums = out.along[int((min(max(theta, -BIN_LIMIT), BIN_LIMIT) + BIN_LIMIT) / BIN_WIDTH + 0.5)]
        sums[0] += weight
        sums[1] += weight * outcome.n_answered
        if math.isfinite(x) and math.isfinite(y):
            error = x - theta
            values = (1.0, outcome.se, x, y, x * x, y * y, x * y, error, error * error)
            for index in range(len(values)):
                sums[2 + index] += weight * values[index]


def _count_bands(scale: ScalePlan, levels: Levels, band: Levels, weights: Floats, table: Floats) -> None:
    """Add to the table of bands. Where missing responses leave the sum's band open, each counts by its probability."""
    starts = scale.bands.starts
    if starts.size and levels.min(initial=0) < 0:
        shares = np.nan_to_num(totals_of(scale, levels).bands)
        table += [np.bincount(band + 1, weights * share, table.shape[1]) for share in shares.T]
        return
    full = np.searchsorted(starts, levels.sum(axis=1), "right") - 1 if starts.size else totals_of(scale, levels).band
    cells = (full * table.shape[1] + band + 1)[full >= 0]
    table += np.bincount(cells, weights[full >= 0], table.size).reshape(table.shape)


def _count_cases(scale: ScalePlan, number: int, chunk: Chunk, group: int, weights: Floats, totals: ScaleTally) -> None:
    """Add one group's rows whose full sum is unknown, and who is missed."""
    levels, reference = chunk.scale_levels[number], chunk.reference[number]
    full_theta = chunk.full[number, :, 0]
    side = chunk.tests.scales["side"][:, number]
    in_group = True if chunk.people.group is None else chunk.people.group == group
    weight = (in_group & (reference == ABOVE)).astype(float)
    unknown = np.flatnonzero(in_group & (reference == NO_CLASS) & ~np.isnan(full_theta))
    if len(unknown):
        weight[unknown] = above = scale.chance_above(levels[unknown])
        totals.open_sums[:] += [np.bincount(side[unknown] + 1, weights[unknown] * p, 3) for p in (1 - above, above)]
    weight *= weights
    cases = np.flatnonzero((weight > 0) & (side != NO_CLASS))
    missed = side[cases] == BELOW
    asked = chunk.tests.asked(chunk.people.levels.shape[1], cases[missed])[:, scale.members]
    totals.misses.add(scale, levels[cases], full_theta[cases], weight[cases], missed, asked)


def tally_of(plans: list[Plan], chunk: Chunk, weights: Floats | None = None) -> Tally:
    """Return the totals of one chunk. `plans` has one plan for each group."""
    people, tests = chunk.people, chunk.tests
    weights = np.ones(len(people.levels)) if weights is None else weights
    n_items = len(plans[0].bank)
    scales = list(plans[0].scales.values())
    tally = Tally(
        lengths=np.zeros(n_items + 1),
        reasons=np.zeros(len(Reason)),
        exposure=np.zeros(n_items),
        scales=tuple(map(_empty_scale_tally, scales)),
        rules=rule_tally(plans[0], chunk, weights),
    )
    _count_tests(people.levels, weights, tests, tally.lengths, tally.reasons, tally.exposure)
    for number, (scale, totals) in enumerate(zip(scales, tally.scales, strict=True)):
        critical = scale.members[list(scale.flag_levels)]
        flag_from = np.array(list(scale.flag_levels.values()), np.int8)
        arrays = people.levels, people.true_theta, chunk.full, chunk.reference, weights
        _count_scale(number, *arrays, tests, critical, flag_from, totals.counts)
    for group, plan in enumerate(plans):
        rows = slice(None) if people.group is None else people.in_group(group)
        for number, (scale, totals) in enumerate(zip(plan.scales.values(), tally.scales, strict=True)):
            if scale.band_names:
                _count_bands(
                    scale,
                    chunk.scale_levels[number][rows],
                    tests.scales["band"][rows, number],
                    weights[rows],
                    totals.bands,
                )
            if scale.cut is not None:
                _count_cases(scale, number, chunk, group, weights, totals)
    return tally
