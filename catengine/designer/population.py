"""The people that a test is built on: the model's, or real ones smoothed by the model."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from catengine.cat.plan import Plan
from catengine.cat.score import full_scores
from catengine.cat.state import TIE
from catengine.compute.arrays import Array, Floats, Levels
from catengine.compute.jit import kernel
from catengine.compute.patterns import Patterns
from catengine.irt.draw import Respondents
from catengine.irt.tables import level_probabilities

NON_CASE, CASE, SEVERE_CASE = range(3)  # the columns of a population's mass
TINY = 1e-300  # the least divisor, so that an empty class has a share of 0
MAX_DRAWN_ANSWERS = 6_000_000  # in one generated sample, which keeps it small for a large bank

_SMOOTHED_ROWS_PER_PATTERN = 5  # any further rows that give the same pattern are kept as they are
_REDRAW_CHANCE = 0.5  # of each answer in a copy
_MAX_COPIES = 300_000
_THETA_BIN_WIDTH = 0.25
_LEAST_WEIGHT = 1e-18  # of a pattern, since a merged answer can be given too
_OUTCOME_GRAIN = 0.2  # in rows: an outcome is observed only on real rows, however many copies there are
_DRAWS_PER_BATCH = 10_000
_CAPPING_ROUNDS = 5


class Population(NamedTuple):
    """Complete answer patterns, each with its share of all people."""

    levels: Levels  # [pattern, item]
    mass: Floats  # [pattern, class] NON_CASE and CASE add up to 1; SEVERE_CASE, if present, is a part of CASE
    grain: float  # the share that one independent observation stands for; 0 if the shares are exact

    @property
    def weight(self) -> Floats:
        """Each pattern's share of all people."""
        return self.mass[:, NON_CASE] + self.mass[:, CASE]

    @property
    def has_severe(self) -> bool:
        return bool(self.mass.shape[1] > SEVERE_CASE)


def with_severe(people: Population, severe_levels: int) -> Population:
    """Add the column of the cases whose sum of levels is `severe_levels` or more, unless that is 0."""
    if not severe_levels:
        return people
    severe = np.where(people.levels.sum(axis=1) >= severe_levels, people.mass[:, CASE], 0.0)
    return people._replace(mass=np.column_stack([people.mass, severe]))


def _inclusion_chances(people: Population, sums: Array, size: int) -> Floats:
    """Return each pattern's chance of being in a sample of `size`, which is higher if it is common or borderline."""
    weight = people.weight
    # Under a cut-off on the sum, the share up to the border is exactly that of the non-cases. Rounding must not decide.
    border = np.searchsorted(np.bincount(sums, weight).cumsum(), people.mass[:, NON_CASE].sum() - TIE)
    sd = math.sqrt(weight @ (sums - weight @ sums) ** 2)
    distance = 2 * (sums - border - 0.5) / sd
    near_border = people.mass / (1 + distance**2)[:, None]
    importance = near_border @ (1 / np.maximum(near_border.sum(axis=0), TINY)) + weight
    chance: Floats = importance * size / importance.sum()
    for _ in range(_CAPPING_ROUNDS):  # what is cut off at 1 goes to the other patterns
        chance = np.minimum(chance * size / chance.sum(), 1)
    return chance


def subsample(people: Population, size: int, rng: np.random.Generator) -> Population:
    """Return an importance sample of about `size` patterns, weighted to stand for all."""
    if len(people.levels) <= size:
        return people
    sums = people.levels.sum(axis=1, dtype=np.int16)
    chance = _inclusion_chances(people, sums, size)
    # Systematic sampling in the order of the sums keeps the weight of each sum nearly exact.
    shuffled = rng.permutation(len(sums))
    by_sum = shuffled[np.argsort(sums[shuffled], kind="stable")]
    n_taken = np.floor(np.append(0, chance[by_sum].cumsum()) + rng.random())
    kept = rng.permutation(by_sum[np.diff(n_taken) > 0])
    mass = people.mass[kept] / chance[kept, None]
    return Population(people.levels[kept], mass / mass[:, :SEVERE_CASE].sum(), people.grain)


def _is_above_on_full_form(plan: Plan, levels: Levels) -> Floats:
    """Return 1 for each complete pattern that is a case, and 0 for the others."""
    if plan.scale.cut_levels:
        return np.asarray(levels.sum(axis=1) >= plan.scale.cut_levels, float)
    return np.asarray(full_scores(plan.scale.tables, levels)[:, 0] > plan.scale.rules.cut + TIE, float)


def _outcome_model(plan: Plan, theta: Floats, outcome: Floats) -> Callable[[Levels], Floats]:
    """Return a function that gives each pattern's probability of the outcome, by logistic regression on its θ."""
    from scipy.special import expit  # slow to import, and only an outcome needs it

    from catengine.stats.ordinal import proportional_odds

    fit = proportional_odds(outcome.astype(np.int64), theta[:, None])
    return lambda levels: expit(fit.slopes[0] * full_scores(plan.scale.tables, levels)[:, 0] - fit.cuts[0])


def _from_rows(levels: Levels, weight: Floats, case_chance: Floats, grain: float) -> Population:
    """Merge the weighted rows that give the same pattern."""
    patterns = Patterns.of(levels)
    non_cases = np.bincount(patterns.of_row, weight * (1 - case_chance))
    cases = np.bincount(patterns.of_row, weight * case_chance)
    mass = np.column_stack([non_cases, cases])
    occurs = non_cases + cases > 0
    return Population(patterns.categories[occurs], mass[occurs] / mass.sum(), float(grain))


def drawn_levels(plan: Plan, n: int, rng: np.random.Generator) -> Levels:
    """Return the answers of at least `n` generated people of the bank's own population."""
    respondents = Respondents(plan.bank.items)
    n_batches = math.ceil(n / _DRAWS_PER_BATCH)
    thetas = (plan.prior.from_standard_normal(rng.normal(size=_DRAWS_PER_BATCH)) for _ in range(n_batches))
    batches = [respondents.answers(theta, rng) for theta in thetas]
    return plan.as_gated(np.vstack(batches))


def from_draws(plan: Plan, n: int, rng: np.random.Generator) -> Population:
    """Return the patterns of about `n` generated people."""
    levels = drawn_levels(plan, n, rng)
    return _from_rows(levels, np.ones(len(levels)), _is_above_on_full_form(plan, levels), grain=1 / len(levels))


def _every_pattern(n_levels: list[int]) -> Levels:
    return np.ascontiguousarray(np.indices(n_levels, np.int8).reshape(len(n_levels), -1).T)


def from_model(plan: Plan) -> Population:
    """Return every complete pattern, with its marginal probability under the model."""
    tables = plan.scale.tables
    n_levels = tables.levels.tolist()
    n_nodes = len(tables.nodes)
    probabilities = level_probabilities(plan.bank.items, tables.nodes)
    # The likelihoods of each half of the items, as [pattern, node]. One matrix product then integrates over θ.
    halves = [np.exp(tables.log_prior)[None], np.ones((1, n_nodes))]
    for j, size in enumerate(n_levels):
        half = 0 if 2 * j < len(n_levels) else 1
        halves[half] = (halves[half][:, None] * probabilities[j, :size]).reshape(-1, n_nodes)
    marginal = (1 - tables.floor_share) * (halves[0] @ halves[1].T).ravel() + _LEAST_WEIGHT
    marginal[0] += tables.floor_share  # the first pattern has the lowest answers
    levels = plan.as_gated(_every_pattern(n_levels))
    return _from_rows(levels, marginal, _is_above_on_full_form(plan, levels), grain=0.0)


@kernel
def _redraw_last_item(table: Floats, probabilities: Floats, redrawn: Floats) -> None:
    """Move the patterns' weights as if the last item's answer were redrawn, and make that item the first.

    table : float array, shape (n_patterns of the other items, n_levels)
    redrawn : float array of the transposed shape; filled
    """
    n_others, n_levels = table.shape
    totals = redrawn[n_levels - 1]  # until its own turn, which is the last
    for other in range(n_others):
        totals[other] = 0.0
    for level in range(n_levels):
        for other in range(n_others):
            totals[other] += table[other, level]
    for level in range(n_levels):
        share = _REDRAW_CHANCE * probabilities[level]
        for other in range(n_others):
            redrawn[level, other] = (1 - _REDRAW_CHANCE) * table[other, level] + share * totals[other]


def _expected_copies(plan: Plan, levels: Levels, weight: Floats, theta: Floats) -> tuple[Levels, Floats]:
    """Return every pattern, with the weight that it would get from infinitely many copies of the rows.

    The weights are a table with an axis for each item. The items are redrawn one after the other.
    """
    n_levels = plan.scale.tables.levels.tolist()
    bin_of_row = np.round(theta / _THETA_BIN_WIDTH)
    total = np.full(math.prod(n_levels), _LEAST_WEIGHT)
    spare = np.empty_like(total)
    for theta_bin in np.unique(bin_of_row):
        rows = bin_of_row == theta_bin
        probabilities = level_probabilities(plan.bank.items, np.array([theta_bin * _THETA_BIN_WIDTH]))[:, :, 0]
        cells = np.ravel_multi_index(tuple(levels[rows].T), n_levels)
        table: Array = np.bincount(cells, weight[rows], len(total))
        for j, size in reversed(list(enumerate(n_levels))):
            _redraw_last_item(table.reshape(-1, size), probabilities[j].copy(), spare.reshape(size, -1))
            table, spare = spare, table
        total += table
    return _every_pattern(n_levels), total


def _drawn_copies(
    respondents: Respondents, levels: Levels, weight: Floats, scores: Floats, rng: np.random.Generator
) -> tuple[Levels, Floats]:
    """Return random copies of the rows, and their equal weights. `scores` has each row's θ and standard error."""
    n_copies = min(_MAX_COPIES, MAX_DRAWN_ANSWERS // levels.shape[1])
    rows = np.repeat(np.arange(len(levels)), rng.multinomial(n_copies, weight / weight.sum()))
    drawn = respondents.answers(rng.normal(scores[rows, 0], scores[rows, 1]), rng)
    is_redrawn = rng.random(drawn.shape, np.float32) < _REDRAW_CHANCE
    return np.where(is_redrawn, drawn, levels[rows]), np.full(n_copies, weight.sum() / n_copies)


def smoothed(
    plan: Plan,
    levels: Levels,
    outcome: Floats | None,
    exact: bool,
    rng: np.random.Generator,
    weights: Floats | None = None,
) -> Population:
    """Return common patterns as often as they occur, and rare ones as copies with half of their answers redrawn.

    A copy is drawn at its row's own θ and keeps some of its answers. So the people keep what the model gets wrong
    (a floor, items that go together), and they reach the patterns that nobody happened to give.
    """
    weights = np.ones(len(levels)) if weights is None else weights
    n_rows = weights.sum()
    scores = full_scores(plan.scale.tables, levels)
    respondents = Respondents(plan.bank.items)
    theta = rng.normal(scores[:, 0], scores[:, 1])
    imputed = np.where(levels < 0, respondents.answers(theta, rng), levels)
    patterns = Patterns.of(imputed)
    smoothed_share = weights * np.minimum(_SMOOTHED_ROWS_PER_PATTERN / patterns.weight, 1)[patterns.of_row]
    if exact:
        copies, copy_weight = _expected_copies(plan, imputed, smoothed_share, theta)
    else:
        copies, copy_weight = _drawn_copies(respondents, imputed, smoothed_share, scores, rng)
    copies = plan.as_gated(copies)
    if outcome is None:
        case_chance = np.append(_is_above_on_full_form(plan, imputed), _is_above_on_full_form(plan, copies))
        grain = 0.0 if exact else copy_weight[0] / n_rows
    else:
        case_chance = np.append(outcome, _outcome_model(plan, scores[:, 0], outcome)(copies))
        grain = _OUTCOME_GRAIN / n_rows
    return _from_rows(
        np.vstack([imputed, copies]), np.append(weights - smoothed_share, copy_weight), case_chance, grain
    )
