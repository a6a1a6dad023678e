"""The people that a tree is built on: the model's, or real ones smoothed by the model."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from catengine.arrays import Floats, Levels
from catengine.cat.plan import Plan
from catengine.cat.state import TIE
from catengine.designer.graph import Population
from catengine.irt.tables import level_probabilities
from catengine.ordinal import proportional_odds
from catengine.patterns import Patterns
from catengine.simulation.draw import Respondents
from catengine.simulation.scoring import full_scores

Truth = Callable[[Levels], Floats]
"""The probability that each complete pattern is a case."""

# Real rows are copied, with this chance of each answer being redrawn at the row's own θ: (chance, weight).
_BLEND = ((0.0, 0.25), (0.3, 0.5), (1.0, 0.25))
_COPIES = 60_000
_MODEL_SHARE = 0.01  # in an exact search, so that every pattern has some weight


def full_form(plan: Plan) -> Truth:
    def is_above(levels: Levels) -> Floats:
        if plan.kernel.stop.cut_levels:
            return np.asarray(levels.sum(axis=1) >= plan.kernel.stop.cut_levels, float)
        return np.asarray(full_scores(plan.kernel.tables, levels)[:, 0] > plan.kernel.stop.cut + TIE, float)

    return is_above


def regressed_on_theta(plan: Plan, theta: Floats, outcome: Floats) -> Truth:
    fit = proportional_odds(outcome.astype(np.int64), theta[:, None])
    return lambda levels: expit(fit.slopes[0] * full_scores(plan.kernel.tables, levels)[:, 0] - fit.cuts[0])


def _joined(levels: Levels, weight: Floats, case: Floats, grain: float) -> Population:
    patterns = Patterns.of(levels)
    mass = np.column_stack([np.bincount(patterns.of_row, weight * share) for share in (1 - case, case)])
    return Population(patterns.categories, mass / mass.sum(), grain)


def drawn_levels(plan: Plan, n: int, rng: np.random.Generator) -> Levels:
    respondents = Respondents(plan.bank.items)
    return np.vstack([respondents.answers(rng.normal(size=10_000), rng) for _ in range(math.ceil(n / 10_000))])


def from_draws(plan: Plan, n: int, rng: np.random.Generator) -> Population:
    levels = drawn_levels(plan, n, rng)
    return _joined(levels, np.ones(len(levels)), full_form(plan)(levels), 1 / len(levels))


def every_pattern(plan: Plan) -> tuple[Levels, Floats]:
    """All complete patterns, and their probabilities under the model."""
    tables = plan.kernel.tables
    sizes, p = tables.levels.tolist(), level_probabilities(plan.bank.items, tables.nodes)
    halves = [np.exp(tables.log_prior)[None], np.ones((1, len(tables.nodes)))]
    for j, size in enumerate(sizes):
        side = 2 * j >= len(sizes)
        halves[side] = (halves[side][:, None] * p[j, :size]).reshape(-1, len(tables.nodes))
    levels = np.ascontiguousarray(np.indices(sizes, np.int8).reshape(len(sizes), -1).T)
    return levels, (halves[0] @ halves[1].T).ravel() + 1e-18  # a merged answer is possible too


def from_model(plan: Plan) -> Population:
    levels, probability = every_pattern(plan)
    return _joined(levels, probability, full_form(plan)(levels), 0.0)


def smoothed(plan: Plan, levels: Levels, outcome: Floats | None, exact: bool, rng: np.random.Generator) -> Population:
    """Real rows, with their gaps filled in, among copies that the model has redrawn in part or whole.

    The copies keep what the model gets wrong (a floor, items that go together), and reach patterns nobody gave.
    """
    scores, respondents, n = full_scores(plan.kernel.tables, levels), Respondents(plan.bank.items), len(levels)
    truth = full_form(plan) if outcome is None else regressed_on_theta(plan, scores[:, 0], outcome)
    parts = []
    for chance, weight in _BLEND:
        rows = np.tile(np.arange(n), max(_COPIES // n, 1) if chance else 1)
        drawn = respondents.answers(rng.normal(scores[rows, 0], scores[rows, 1]), rng)
        copies = np.where((levels[rows] < 0) | (rng.random(drawn.shape, np.float32) < chance), drawn, levels[rows])
        case = truth(copies)
        if outcome is not None:  # a copy shares its row's outcome as far as it shares its answers
            case += (1 - chance) ** 3 * (outcome[rows] - case)
        parts.append((copies, np.full(len(rows), weight / len(rows)), case))
    if exact:
        patterns, probability = every_pattern(plan)
        parts.append((patterns, probability * _MODEL_SHARE, truth(patterns)))
    copies, weights, case = (np.concatenate(column) for column in zip(*parts, strict=True))
    return _joined(copies, weights, case, (0.03 if outcome is None else 0.5) / n)
