"""Generate respondents from the model."""

from collections.abc import Sequence

import numpy as np

from catengine.compute.arrays import Array, Floats, Levels, padded_rows
from catengine.compute.jit import CompileSwitch, kernel
from catengine.irt.latent import LatentDistribution
from catengine.irt.models import Parameters, draw, has_other_models, parameters
from catengine.spec.bank import Bank
from catengine.spec.item import Item


@kernel
def _draw_levels(
    other_models: CompileSwitch,
    items: Parameters,
    level: Levels,
    theta: Floats,
    bits: Array,
    scratch: Floats,
    categories: Levels,
    out: Levels,
) -> None:
    """Write [person, item] levels to `out`. `level` is [item, category], and `bits` is [item, person]."""
    for j in range(items.a.size):
        draw(other_models, items, j, theta, bits[j], scratch, categories)
        for person in range(theta.size):
            out[person, j] = level[j, np.uint8(categories[person])]


class Respondents:
    """Draws answers to the items of one scale."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = parameters(items)
        self._other_models = has_other_models(self._items)
        self._level = padded_rows([item.category_levels for item in items], np.int8)

    def answers(self, theta: Floats, rng: np.random.Generator, n_drawn: int | None = None) -> Levels:
        """Return levels as [person, item]. `n_drawn` uses up the random numbers of a larger group.

        A θ of −inf is the floor.
        """
        is_at_floor = theta == -np.inf
        if is_at_floor.any():
            levels = self.answers(np.where(is_at_floor, 0.0, theta), rng, n_drawn)
            levels[is_at_floor] = self._level[:, 0]
            return levels
        n_people = len(theta)
        n_items = len(self._level)
        out = np.empty((n_people, n_items), np.int8)
        bits = rng.bit_generator.random_raw((n_items, ((n_drawn or n_people) + 1) // 2)).view(np.uint32)
        scratch = np.empty(n_people), np.empty(n_people, np.int8)
        _draw_levels(self._other_models, self._items, self._level, theta, bits, *scratch, out)
        return out


class Population:
    """Draws θ, correlated across the bank's domains if it has any, and then the answers."""

    def __init__(self, bank: Bank, distribution: LatentDistribution) -> None:
        self._distribution = distribution
        members = [bank.members(name) for name in bank.domains] or [list(range(len(bank)))]
        self._respondents = [Respondents([bank.items[j] for j in scale]) for scale in members]
        self._bank_order = np.argsort(np.concatenate(members))
        self._root = np.linalg.cholesky(bank.about.correlations) if bank.about.correlations else None

    def thetas(self, n: int, rng: np.random.Generator) -> Floats:
        """Return θ as [scale, person]."""
        thetas = np.array([self._distribution.from_standard_normal(rng.standard_normal(n)) for _ in self._respondents])
        if self._root is None:
            return thetas
        mean = self._distribution.mean
        return np.asarray(mean + self._root @ (thetas - mean))

    def answers(self, thetas: Floats, rng: np.random.Generator, n_drawn: int | None = None) -> Levels:
        """Return levels as [person, item]. `n_drawn` uses up the random numbers of a larger group."""
        by_scale = [scale.answers(theta, rng, n_drawn) for scale, theta in zip(self._respondents, thetas, strict=True)]
        return by_scale[0] if len(by_scale) == 1 else np.hstack(by_scale).take(self._bank_order, axis=1)

    def draw(self, n: int, rng: np.random.Generator, n_kept: int | None = None) -> tuple[Floats, Levels]:
        """Return the θ and the levels of n people, or of the first `n_kept` of them."""
        thetas = np.ascontiguousarray(self.thetas(n, rng)[:, :n_kept])
        return thetas, self.answers(thetas, rng, n)
