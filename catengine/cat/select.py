"""Selectors: which of a scale's open items are best."""

import inspect
import math

import numpy as np

from catengine.cat.bands import band_information, bands_of
from catengine.cat.estimate import eap_under
from catengine.cat.ranking import stretch_of
from catengine.cat.shadow import may_ask
from catengine.cat.state import (
    FIRST_ITEM_ROW,
    SHORT_RANGE,
    TIE,
    AllBands,
    BlueprintRows,
    ScaleState,
    StepArrays,
    SumWork,
    Work,
)
from catengine.cat.totals import rest_terms, sum_range
from catengine.compute.arrays import Floats, Index, Ints
from catengine.compute.jit import CompileSwitch, dense_helper, helper, kernel, merged_helper
from catengine.irt.models import any_log_probabilities, derivatives
from catengine.irt.vector import dot
from catengine.spec.rules import SELECTORS


def selector_number(name: str) -> int:
    """Return the number that stands for a selector in the step."""
    return list(SELECTORS).index(name)


MFI, MFI_CUT, RANDOM, BAND = map(selector_number, ("mfi", "mfi-cut", "random", "band"))
MPWI, MEPV, KLP = map(selector_number, ("mpwi", "mepv", "klp"))
COMMON_SELECTORS = (MFI, MFI_CUT, RANDOM, BAND)  # the others need the step's uncommon code
BAYESIAN_SELECTORS = (MPWI, MEPV, KLP)  # they look at the whole posterior
NO_HOLD = 2**15  # above any in `Work.holds`


@dense_helper
def after_answer(posterior: Floats, p: Floats, nodes: Floats) -> tuple[float, float]:
    """Return the chance of an answer that has these probabilities, and the posterior's variance after it."""
    mass = mean = square = 0.0
    for q in range(nodes.size):
        weight = posterior[q] * p[q]
        mass += weight
        mean += weight * nodes[q]
        square += weight * nodes[q] ** 2
    mass = max(mass, 1e-300)
    return mass, square / mass - (mean / mass) ** 2


@helper
def _uncommon_merit(plan: StepArrays, kind: int, scale: Index, j: Index, theta: float, work: Work) -> float:
    """Return the merit of the plan's item j in a fixed block, or under a Bayesian selector."""
    tables, posterior = plan.tables, work.posterior[scale]
    if plan.select.places.size > 0:
        return -float(plan.select.places[work.states[scale].block, j])
    if kind == MPWI:
        return dot(posterior, plan.select.information[j])
    work.thetas[0] = theta
    any_log_probabilities(tables.items, j, work.thetas[:1], work.log_p)
    merit = 0.0
    for k in range(tables.items.size[j]):
        log_p = work.log_p[k, 0]
        if kind == KLP:
            merit += math.exp(log_p) * (log_p - dot(posterior, tables.log_p[j, k]))
        else:  # MEPV weights each answer by its probability at the estimate, as catR does
            p = plan.factors[FIRST_ITEM_ROW + j * tables.log_p.shape[1] + k]
            merit -= math.exp(log_p) * after_answer(posterior, p, tables.nodes)[1]
    return merit


@helper
def _prepare_band_merits(all_bands: AllBands, plan: StepArrays, scale: Index, work: Work) -> tuple[int, int]:
    """Describe a scale's unanswered items in `work`, and return its `sum_range`."""
    start, end = plan.first_item[scale], plan.first_item[scale + 1]
    sums: SumWork = work.sums  # type: ignore[assignment]
    given, room = sum_range(plan.tables.levels[start:end], work.answers[start:end])
    if room > SHORT_RANGE:
        rest_terms(bands_of(all_bands, scale, start, end)[1], work.answers[start:end], work.posterior[scale], sums.rest)
    return given, room


@helper
def _band_merit(
    all_bands: AllBands, plan: StepArrays, scale: Index, j: Index, given: int, room: int, work: Work
) -> float:
    """Return how much a scale's item j would tell about its band."""
    start, end = plan.first_item[scale], plan.first_item[scale + 1]
    bands, model = bands_of(all_bands, scale, start, end)
    levels, answers = plan.tables.levels[start:end], work.answers[start:end]
    sums: SumWork = work.sums  # type: ignore[assignment]
    return band_information(bands, model, levels, answers, j, given, room, work.posterior[scale], sums)


@merged_helper
def _keep_if_best(best: Ints, merits: Floats, n_best: int, j: Index, merit: float) -> int:
    """Put item j among the best so far, with ties in bank order. Return their new number."""
    margin = TIE * abs(merit)
    place = n_best
    while place > 0:
        rival = np.uint64(place - 1)
        if not (merit - margin > merits[rival] or (merit + margin >= merits[rival] and j < best[rival])):
            break
        if place < best.size:
            best[np.uint64(place)] = best[rival]
            merits[np.uint64(place)] = merits[rival]
        place -= 1
    if place < best.size:
        best[np.uint64(place)] = j
        merits[np.uint64(place)] = merit
    return min(n_best + 1, best.size)


@helper
def _has_earlier(scale: Index, work: Work) -> bool:
    return work.earlier.size > 0 and not math.isnan(work.earlier[work.states[scale].person, 0])


@merged_helper
def aim(uncommon: CompileSwitch, plan: StepArrays, scale: Index, work: Work) -> None:
    """Move the θ that a scale selects for to the cut-off, or to what an earlier result adds to its answers."""
    state: ScaleState = work.states[scale]
    if uncommon is not None and _has_earlier(scale, work):  # only a test of one scale has one
        state.theta = eap_under(work.earlier[state.person], plan.tables, work.answers, work.posterior[scale])[0]
    if plan.select.kind == MFI_CUT:
        state.theta = plan.stop.rules[scale].cut


@helper
def hold_on(j: Index, scale: Index, work: Work) -> int:
    """Return how far the plan's item j is held back for the present person."""
    return int(work.holds[work.states[scale].person, j]) if work.holds.size > 0 else 0


@helper
def next_hold(plan: StepArrays, scale: Index, beyond: int, work: Work) -> int:
    """Return the least hold on a scale's open items that is above `beyond`, or NO_HOLD if there is none."""
    least = NO_HOLD
    for j in range(plan.first_item[scale], plan.first_item[scale + 1]):
        if work.open[j] and beyond < hold_on(j, scale, work) < least:
            least = hold_on(j, scale, work)
    return least


@merged_helper
def best_items(
    uncommon: CompileSwitch,
    bands: AllBands | None,
    blueprint: BlueprintRows | None,
    plan: StepArrays,
    scale: Index,
    n_answered: int,
    hold: int,
    work: Work,
) -> int:
    """Put a scale's best open items with this hold in `work.best`, best first and ties in bank order.

    Return their number.
    """
    select = plan.select
    start, end = plan.first_item[scale], plan.first_item[scale + 1]
    kind, theta = select.kind, work.states[scale].theta
    starts_from_theta = n_answered == 0 and not select.from_prior and kind in BAYESIAN_SELECTORS
    if uncommon is not None and starts_from_theta and not _has_earlier(scale, work):
        kind = MFI
    given = room = 0
    if bands is not None and kind == BAND:
        given, room = _prepare_band_merits(bands, plan, scale, work)

    by_fisher = kind in (MFI, MFI_CUT)
    stretch = stretch_of(select.ranking, theta if by_fisher else math.nan)
    ranked, bounds = select.ranking.items[stretch], select.ranking.bounds[stretch]
    n_best = 0
    for place in range(np.uint64(start), np.uint64(end)):
        j = np.int64(ranked[place])
        if not work.open[np.uint64(start + j)]:
            continue
        if n_best == work.best.size and bounds[place] < work.merit[-1]:
            break
        if uncommon is not None and hold_on(start + j, scale, work) != hold:
            continue
        if blueprint is not None and not may_ask(blueprint, plan, np.uint64(start + j), work):
            continue
        merit = 0.0  # for a random pick
        if by_fisher:
            merit = derivatives(uncommon, plan.tables.items, start + j, theta, np.int64(0)).information
        elif bands is not None and kind == BAND:
            merit = _band_merit(bands, plan, scale, j, given, room, work)
        elif uncommon is not None and kind != RANDOM:
            merit = _uncommon_merit(plan, kind, scale, start + j, theta, work)
        n_best = _keep_if_best(work.best, work.merit, n_best, j, merit)
    return n_best


@helper
def pick(n_candidates: Index, seed: int, turn: Index) -> int:
    """Return which candidate a person gets at this turn. It is SplitMix64, and so a function of the state."""
    if n_candidates == 1:
        return 0
    x = np.uint64(seed) + np.uint64(turn + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((x >> np.uint64(32)) * np.uint64(n_candidates) >> np.uint64(32)))


pick_one = kernel(inspect.unwrap(pick))
