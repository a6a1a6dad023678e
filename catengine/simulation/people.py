"""Who is tested, chunk by chunk: generated respondents, or the rows of a table."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from catengine.cat.plan import Plan
from catengine.compute.arrays import Floats, Ints, Levels
from catengine.inputs.responses import Responses
from catengine.irt.draw import Population
from catengine.irt.latent import LatentDistribution


class People(NamedTuple):
    levels: Levels  # [person, item]
    true_theta: Floats  # [scale, person]; empty unless drawn
    seeds: Ints  # for random selection, and for the draw of the full form
    group: Ints | None  # each one's plan; None where there is only one

    def in_group(self, group: int) -> Ints:
        """Return the rows of the people under one plan."""
        return np.arange(len(self.levels)) if self.group is None else np.flatnonzero(self.group == group)


def chunk_size_for(n_items: int) -> int:
    return 8192 if n_items <= 128 else 1024


class Drawn:
    """Generated respondents. Each chunk has its own stream, so they depend on neither threads nor protocol.

    Only a protocol that follows a gate changes them: behind a closed one they give the lowest answers.
    """

    def __init__(self, plan: Plan, n: int, seed: int, population: LatentDistribution) -> None:
        self.n, self.population = n, population
        self.chunk_size = chunk_size_for(len(plan.bank))
        self._plan, self._seed = plan, seed
        self._population = Population(plan.bank, population)

    def __getitem__(self, span: slice) -> People:
        rng = np.random.Generator(np.random.SFC64([self._seed, span.start]))
        n = span.stop - span.start
        # A whole chunk's random numbers are drawn even for the last few, so that a larger n only adds people.
        theta, levels = self._population.draw(self.chunk_size, rng, n)
        return self._people(theta, levels, rng)

    def again(self, span: slice, people: People, occasion: int) -> People:
        """Return the same people on a later occasion. They have the same θ, and answer afresh."""
        rng = np.random.Generator(np.random.SFC64([self._seed, span.start, 0, occasion]))
        return self._people(people.true_theta, self._population.answers(people.true_theta, rng, self.chunk_size), rng)

    def _people(self, theta: Floats, levels: Levels, rng: np.random.Generator) -> People:
        n = len(levels)
        seeds = rng.integers(2**53, size=n) if self._plan.protocol.needs_seed else np.zeros(n, np.int64)
        return People(self._plan.as_gated(levels), theta, seeds, None)


class Replayed:
    """The rows of a table. `group` has each row's plan, if there are several."""

    def __init__(self, responses: Responses, seed: int, group: Ints | None, needs_seed: bool) -> None:
        self.n = len(responses)
        self.chunk_size = chunk_size_for(len(responses.bank))
        self._levels, self._group = responses.levels, group
        self._seeds = np.zeros(self.n, np.int64)
        if needs_seed:  # keyed on the id, so that a person's path does not depend on who else is in the file
            keys = np.array([f"{seed}/{name}" for name in responses.sheet.ids], dtype=object)
            self._seeds = (pd.util.hash_array(keys) >> np.uint64(11)).astype(np.int64)

    def __getitem__(self, span: slice) -> People:
        group = None if self._group is None else self._group[span]
        return People(self._levels[span], np.empty((0, 0)), self._seeds[span], group)
