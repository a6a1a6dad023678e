"""Generated people who answer several tests, with one θ on each of the tests' scales."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from catengine.cat.plan import Plan
from catengine.compute.arrays import Floats
from catengine.errors import InputError
from catengine.findings import advice
from catengine.irt.draw import Respondents
from catengine.simulation.people import Drawn, People, chunk_size_for
from catengine.spec.protocol import STANDARD_NORMAL, Normal, distribution_of

DEFAULT_CORRELATION = 0.6


class Traits:
    """The θ of each distinct scale. Scales of one bank correlate as the bank says, and others by `correlation`."""

    def __init__(self, plans: Sequence[Plan], correlation: float, seed: int, population: Normal | None) -> None:
        self.seed = seed
        banks = {scale.bank.metric: scale.bank for plan in plans for scale in plan.scales.values()}
        self.distributions = [population or distribution_of(bank) for bank in banks.values()]
        self.metrics = list(banks)
        matrix = np.full((len(self.metrics), len(self.metrics)), correlation)
        for plan in plans:
            places = self.places(plan)
            for row, column in product(range(len(plan.bank.about.correlations)), repeat=2):
                matrix[places[row], places[column]] = plan.bank.about.correlations[row][column]
        np.fill_diagonal(matrix, 1)
        if not -1 < correlation < 1 or np.linalg.eigvalsh(matrix)[0] <= 0:
            raise InputError(
                f"The tests' scales cannot all correlate {correlation:g}. " + advice("Give {correlation} nearer to 0.")
            )
        self._root = np.linalg.cholesky(matrix)
        # Each person's share of a chunk's random numbers must be the same in every test.
        self.chunk_size = min(chunk_size_for(len(plan.bank)) for plan in plans)

    def places(self, plan: Plan) -> list[int]:
        return [self.metrics.index(scale.bank.metric) for scale in plan.scales.values()]

    def of_chunk(self, span: slice) -> Floats:
        """Return θ as [scale, person]."""
        rng = np.random.Generator(np.random.SFC64([self.seed, span.start]))
        standard = rng.standard_normal((len(self.metrics), self.chunk_size))[:, : span.stop - span.start]
        correlated = np.einsum("ij,jp->ip", self._root, standard)
        return np.array([own.from_standard_normal(z) for own, z in zip(self.distributions, correlated, strict=True)])


class DrawnTogether(Drawn):
    """One test's answers of those people. Two tests of one bank get the same answers."""

    def __init__(self, plan: Plan, n: int, traits: Traits) -> None:
        super().__init__(plan, n, traits.seed, STANDARD_NORMAL)
        self.chunk_size, self._traits = traits.chunk_size, traits
        self._respondents = [Respondents(scale.bank.items) for scale in plan.scales.values()]

    def __getitem__(self, span: slice) -> People:
        places = self._traits.places(self._plan)
        theta = self._traits.of_chunk(span)[places]
        n = span.stop - span.start
        levels = np.empty((n, len(self._plan.bank)), np.int8)
        for number, scale in enumerate(self._plan.scales.values()):
            rng = np.random.Generator(np.random.SFC64([self._seed, span.start, 1 + places[number]]))
            answers = self._respondents[number].answers(theta[number], rng, self.chunk_size)
            levels[:, scale.members if scale.is_domain else slice(None)] = answers
        return self._people(theta, levels, rng)
