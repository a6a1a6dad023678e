"""Build trees for one population at any prices."""

import math
from typing import NamedTuple

import numpy as np

from catengine.arrays import Array, Ints
from catengine.cat.plan import Plan
from catengine.cat.state import LEAVES
from catengine.designer import graph
from catengine.designer.graph import Limits, Population, Prices
from catengine.rules import Node, Tree

EXACT_STATES = 10_000_000
_HEURISTIC_NODES = 1_500_000
_MOST_NODES = 50_000  # in one tree
_NODE_COST = 5e-5  # in items: 200 more nodes must save a hundredth of an item, which keeps trees printable
_TRUNK = 0.01  # the share of people who pass a node of the trunk


class Recipe(NamedTuple):
    """How to get a tree from a graph. The same recipe applies to each fold, so it is what gets cross-validated.

    Prices are the base-2 logs of the items that it is worth to miss everyone, and to flag everyone. Where the
    trunk has prices of its own, the tree lies between two of those that one pair of prices can give.
    """

    miss: float
    false_alarm: float
    hand_over: bool = False
    trunk: tuple[float, float] | None = None


class Lowered(NamedTuple):
    item: Ints
    following: Ints


def states(plan: Plan) -> int:
    return math.prod(int(levels) + 1 for levels in plan.kernel.tables.levels)


class Builder:
    def __init__(self, plan: Plan, people: Population, exact: bool) -> None:
        items = len(plan.bank)
        enemies = np.zeros((items, items), bool)
        enemies[tuple(plan.kernel.select.enemies.T)] = True
        self.people, self.exact = people, exact
        self._limits = Limits(plan.kernel.tables.levels, plan.kernel.select.opening, enemies, plan.max_items)
        nodes = states(plan) + 64 if exact else _HEURISTIC_NODES
        options = sum(nodes // (int(levels) + 1) + 1 for levels in self._limits.levels) if exact else nodes
        self._graph = graph.empty_graph(people, self._limits, nodes, options + 1)
        breadth = items if exact else 1
        self._explore(Prices(1e9, 1e9, 0.0) if exact else self._prices(12, 12), np.zeros(0, np.int32), breadth, breadth)
        if exact:  # nothing more will be added
            self._graph = self._graph._replace(key=np.zeros(0, np.int64), slots=np.zeros(0, np.int32))

    def _prices(self, miss: float, false_alarm: float) -> Prices:
        below, above = self._graph.mass[0]
        # A split fitted to a handful of observations gains about one error by luck alone.
        luck = self.people.grain * min(2**miss / above, 2**false_alarm / below)
        return Prices(2.0**miss, 2.0**false_alarm, float(_NODE_COST + luck))

    def _explore(self, prices: Prices, action: Array, breadth: int, follow: int) -> None:
        graph.explore(self._graph, self.people, self._limits, prices, action, breadth, follow)
        depth = self._graph.depth[: self._graph.sizes[0]]
        self._deepest_first = np.argsort(-depth, kind="stable").astype(np.int32)

    def solve(self, miss: float, false_alarm: float, hand_over: bool = False) -> tuple[float, Array]:
        """The least cost at these prices, and each node's action."""
        value, action = np.empty(len(self._deepest_first)), np.empty(len(self._deepest_first), np.int32)
        graph.induce(
            self._graph, self._limits, self._prices(miss, false_alarm), hand_over, self._deepest_first, value, action
        )
        return float(value[0]), action

    def look_ahead(self, recipe: Recipe, breadth: int) -> None:
        """Try more items at each node of this recipe's tree."""
        if not self.exact:
            action = self.solve(recipe.miss, recipe.false_alarm, recipe.hand_over)[1]
            self._explore(self._prices(recipe.miss + 1, recipe.false_alarm + 1), action, breadth, 1)

    def tree(self, recipe: Recipe) -> Lowered | None:
        """None where the tree would be too large to keep."""
        action = self.solve(recipe.miss, recipe.false_alarm, recipe.hand_over)[1]
        if recipe.trunk is not None:
            busy = self._graph.mass[: len(action)].sum(axis=1) > _TRUNK
            action[busy] = self.solve(*recipe.trunk, recipe.hand_over)[1][busy]
        item, following = np.zeros(_MOST_NODES, np.int64), np.zeros((_MOST_NODES, self._limits.levels.max()), np.int64)
        number, queue = np.zeros(len(action), np.int32), np.zeros(_MOST_NODES, np.int32)
        size = graph.extract(self._graph, self._limits, action, number, queue, item, following)
        return Lowered(item[:size].copy(), following[:size].copy()) if size else None


def as_tree(lowered: Lowered, plan: Plan) -> Tree:
    """The tree as a protocol holds it, with identical branches merged."""
    leaves = {code: name for name, code in LEAVES.items()}
    merged: dict[tuple[str, tuple[int, ...]], int] = {}
    becomes: dict[int, int] = {}
    for n in reversed(range(len(lowered.item))):
        item = plan.bank.items[lowered.item[n]]
        branches = tuple(becomes.get(to, to) for to in lowered.following[n, : len(item.codes)].tolist())
        becomes[n] = merged.setdefault((item.id, branches[::-1] if item.reverse else branches), len(merged))
    nodes = [
        Node(item=name, next=tuple(len(merged) - to if to >= 0 else leaves[to] for to in branches))  # type: ignore[misc]
        for name, branches in reversed(merged)
    ]
    return Tree(bank=plan.bank.parameter_digest, nodes=tuple(nodes))
