"""A limit on exposure. Each item is eligible for a person with some chance, and the others are asked first.

The chances are found by simulation, as Sympson and Hetter (1985) find theirs. Eligibility is drawn from the session's
seed before the test begins (van der Linden and Veldkamp 2004), so a resumed session draws the same.
"""

import math
from typing import NamedTuple

import numpy as np

from catengine.cat.earlier import Histories
from catengine.cat.plan import Plan
from catengine.cat.plans import once_per_plan
from catengine.cat.sampling import FIRST_EXPOSURE_DRAW, uniform
from catengine.cat.stepper import Steering
from catengine.cat.walk import Tests, Walker
from catengine.compute.arrays import Bools, Floats, Ints
from catengine.irt.draw import Population

# The people in a round, and the most rounds. Each round finds the items that take over from those limited before.
_STAGES = ((1000, 60), (3000, 15), (8000, 10))
_MOST_OCCASIONS = 4
_LEAST_CHANCE = 2.0**-30


class Eligibility(NamedTuple):
    chances: Floats  # [item]
    rates: Floats  # [item] the share of the last round's people who were shown it; 0 if every test must show it


def sampling_error(rate: float, n_people: int = _STAGES[-1][0]) -> float:
    return math.sqrt(rate * (1 - rate) / n_people)


def is_exempt(plan: Plan) -> Bools:
    """Return whether each item is one that the protocol demands of everyone."""
    return np.isin(range(len(plan.bank)), plan.shadow_plan.unavoidable if plan.protocol.blueprint else plan.opening)


def _held_back(plan: Plan, steering: Steering, chances: Floats, seeds: Ints) -> Steering:
    """Add a hold on the items that are not eligible, which outweighs that on a repeated item.

    The hold grows with the margin of the draw. So a lower chance still helps where a test runs out of eligible items.
    """
    limited = np.flatnonzero(chances < 1)
    drawn_with = plan.blueprint.bundle_of[limited] if plan.protocol.blueprint else limited
    draws = uniform(seeds[:, None], FIRST_EXPOSURE_DRAW + drawn_with)
    margins = np.ceil(np.log2(np.maximum(draws / chances[limited], 1))).astype(np.int16)
    holds = steering.holds.copy() if steering.holds.size else np.zeros((len(seeds), len(chances)), np.int16)
    holds[:, limited] += margins * np.int16(plan.protocol.select.avoid_repeats + 1)
    return steering._replace(holds=holds)


def _rates(plan: Plan, chances: Floats, n_people: int, rng: np.random.Generator) -> Floats:
    """Return the share of generated people who are shown each item. Under rotation, it is the highest occasion's."""
    n_items = len(plan.bank)
    population = Population(plan.bank, plan.protocol.exposure_population or plan.prior)
    theta = population.thetas(n_people, rng)
    histories = Histories(plan, n_people)
    rates = np.zeros(n_items)
    for _ in range(min(plan.protocol.select.avoid_repeats + 1, _MOST_OCCASIONS)):
        levels, seeds = plan.as_gated(population.answers(theta, rng)), rng.integers(2**53, size=n_people)
        tests = Tests.empty(n_people, plan.max_items, len(plan.scales))
        steering = _held_back(plan, histories.steering, chances, seeds)
        Walker(plan, n_people, have_priors=steering.priors.size > 0).walk(
            levels, seeds, np.arange(n_people), tests, steering
        )
        rates = np.maximum(rates, tests.asked(n_items).mean(axis=0))
        histories.add(tests)
    return rates


@once_per_plan
def eligibility(plan: Plan) -> Eligibility:
    """Return the chances that keep every item under the protocol's limit. They are the same in every run."""
    limit = plan.protocol.select.max_exposure
    aim = limit - 3 * sampling_error(limit)
    rng = np.random.Generator(np.random.SFC64(0))
    exempt = is_exempt(plan)
    chances = np.ones(len(plan.bank))
    for n_people, most_rounds in _STAGES:
        for number in range(most_rounds):
            rates = np.where(exempt, 0, _rates(plan, chances, n_people, rng))
            chances = (chances * aim / np.maximum(rates, aim / 2)).clip(_LEAST_CHANCE, 1)
            if number > 0 and rates.max() < aim + 3 * sampling_error(aim, n_people):
                break
    return Eligibility(chances, rates)


def with_exposure_limit(plan: Plan, steering: Steering, seeds: Ints | list[int]) -> Steering:
    """Return the steering of the people with these seeds, with any limit on exposure added."""
    if plan.protocol.select.max_exposure == 1:
        return steering
    return _held_back(plan, steering, eligibility(plan).chances, np.asarray(seeds))
