"""The graph of answer states that a search has explored, and backward induction over it.

A node is a set of answers that leaves the class in doubt. Each of its options is an item, with a child for each
answer. The exact search gives every node every option. The heuristic one starts from a greedy tree and tries
further options, each followed greedily, at the nodes of the best tree so far.
"""

import math
from typing import NamedTuple

import numpy as np

from catengine.arrays import Array, Bools, Floats, Index, Ints, Levels
from catengine.jit import kernel

# Children and actions that end the test. The first three are the values of `cat.state.LEAVES`.
BELOW, ABOVE, RULES, UNSEEN = -1, -2, -3, -4
_NEXT, _ITEM, _CHILDREN = 0, 1, 2
_NODES, _OPTIONS = 0, 1


class Population(NamedTuple):
    levels: Levels  # [pattern, item], complete
    mass: Floats  # [pattern, 2] the share of people who give it and are below, or above; it sums to 1
    grain: float  # the share that one independent observation stands for


class Limits(NamedTuple):
    levels: Ints  # [item]
    opening: Ints
    enemies: Bools  # [item, item]
    max_items: int


class Graph(NamedTuple):
    mass: Floats  # [node, 2]
    depth: Array  # [node]
    first_option: Array  # [node] 0 for none
    options: Array  # [option] the node's next option, the item, and a child for each level
    sizes: Ints  # nodes and options in use
    key: Ints  # [node] the XOR of its answers' bits
    slots: Array  # a hash table from key to node; 0 is empty, since the root is nobody's child
    bits: Ints  # [item, level]


class Prices(NamedTuple):
    """Costs in items asked: of missing everyone, of flagging everyone, and of one more node in the tree."""

    miss: float
    false_alarm: float
    node: float


def empty_graph(population: Population, limits: Limits, nodes: int, options: int) -> Graph:
    width = int(limits.levels.max())
    graph = Graph(
        np.zeros((nodes, 2)),
        np.zeros(nodes, np.int16),
        np.zeros(nodes, np.int32),
        np.zeros((options, _CHILDREN + width), np.int32),
        np.array([1, 1]),
        np.zeros(nodes, np.int64),
        np.zeros(2 ** (nodes + nodes // 4).bit_length(), np.int32),
        np.random.default_rng(0).integers(2**63, size=(len(limits.levels), width)),
    )
    graph.mass[0] = population.mass.sum(axis=0)
    return graph


@kernel
def _child(graph: Graph, parent: Index, item: Index, level: Index, below: float, above: float) -> int:
    if below == 0 or above == 0:
        return ABOVE if above > 0 else BELOW if below > 0 else UNSEEN
    key = graph.key[parent] ^ graph.bits[item, level]
    slot = key & (graph.slots.size - 1)
    while graph.slots[slot] != 0 and graph.key[graph.slots[slot]] != key:
        slot = (slot + 1) & (graph.slots.size - 1)
    if graph.slots[slot] == 0:
        node = graph.slots[slot] = graph.sizes[_NODES]
        graph.sizes[_NODES] += 1
        graph.key[node], graph.depth[node] = key, graph.depth[parent] + 1
        graph.mass[node, 0], graph.mass[node, 1] = below, above
    return int(graph.slots[slot])


@kernel
def _entropy(tally: Floats, tilt: float) -> float:
    """What is left of the doubt after an item, with those above the cut-off weighted by `tilt`."""
    total = 0.0
    for level in range(len(tally)):
        below, above = tally[level, 0], tally[level, 1] * tilt
        if below > 0 and above > 0:
            total += below * math.log1p(above / below) + above * math.log1p(below / above)
    return total


class _Scratch(NamedTuple):
    order: Array  # the patterns, arranged so that each open node's lie together
    spare: Array
    stack: Ints  # [task] option, first and last + 1 of its patterns, its node's depth, whether to look ahead
    path: Ints  # [depth] the items above the present node
    tally: Floats  # [item, level, 2]
    doubt: Floats  # [item]
    starts: Ints  # [level + 1]


@kernel
def _open_node(
    graph: Graph,
    people: Population,
    limits: Limits,
    prices: Prices,
    node: Index,
    low: Index,
    high: Index,
    breadth: Index,
    work: _Scratch,
    top: Index,
) -> int:
    """Give a node up to `breadth` new options, the most telling first, and stack them to be followed."""
    depth, items = graph.depth[node], limits.levels.size
    below, above = graph.mass[node, 0], graph.mass[node, 1]
    stop = min(above * prices.miss / graph.mass[0, 1], below * prices.false_alarm / graph.mass[0, 0])
    free = node == 0 or depth < limits.opening.size
    if depth >= limits.max_items or (not free and stop <= below + above + prices.node):
        return int(top)  # no question can pay for itself
    for j in range(items):
        work.doubt[j] = 0.0 if depth >= limits.opening.size or j == limits.opening[depth] else math.inf
        for above_node in range(depth):
            if work.path[above_node] == j or limits.enemies[work.path[above_node], j]:
                work.doubt[j] = math.inf
    option = graph.first_option[node]
    while option != 0:
        work.doubt[graph.options[option, _ITEM]], option = math.inf, graph.options[option, _NEXT]
    tilt = math.sqrt(prices.miss * graph.mass[0, 0] / (prices.false_alarm * graph.mass[0, 1]))
    for j in range(items):
        for level in range(limits.levels[j]):
            work.tally[j, level, 0] = work.tally[j, level, 1] = 0
    for place in range(low, high):
        row = np.uint32(work.order[place])
        for j in range(items):
            level = np.uint8(people.levels[row, j])  # type: ignore[assignment]
            work.tally[j, level, 0] += people.mass[row, 0]
            work.tally[j, level, 1] += people.mass[row, 1]
    for j in range(items if breadth < items else 0):
        if work.doubt[j] == 0:
            work.doubt[j] = _entropy(work.tally[j][: limits.levels[j]], tilt)
    for _ in range(breadth):
        best = 0
        for j in range(items):
            best = j if work.doubt[j] < work.doubt[best] else best
        full = graph.sizes[_NODES] + limits.levels[best] > graph.key.size or graph.sizes[_OPTIONS] == len(graph.options)
        if work.doubt[best] == math.inf or full:
            break
        work.doubt[best], option = math.inf, graph.sizes[_OPTIONS]
        graph.sizes[_OPTIONS] += 1
        graph.options[option, _NEXT], graph.options[option, _ITEM] = graph.first_option[node], best
        graph.first_option[node] = option
        for level in range(limits.levels[best]):
            graph.options[option, _CHILDREN + level] = _child(
                graph, node, best, level, work.tally[best, level, 0], work.tally[best, level, 1]
            )
        top = _push(work.stack, top, option, low, high, depth, False)
    return int(top)


@kernel
def _push(stack: Ints, top: Index, option: Index, low: Index, high: Index, depth: Index, look_ahead: bool) -> int:
    stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3], stack[top, 4] = option, low, high, depth, look_ahead
    return int(top + 1)


@kernel
def _arrange(levels: Levels, item: Index, low: Index, high: Index, work: _Scratch) -> None:
    """Sort a node's patterns by their answer to `item`. Each level's end is left in `work.starts`."""
    for level in range(work.starts.size):
        work.starts[level] = 0
    work.starts[0] = low
    for place in range(low, high):
        work.spare[place] = work.order[place]
        work.starts[levels[work.order[place], item] + 1] += 1
    for level in range(1, work.starts.size):
        work.starts[level] += work.starts[level - 1]
    for place in range(low, high):
        level = levels[work.spare[place], item]
        work.order[work.starts[level]] = work.spare[place]
        work.starts[level] += 1


@kernel
def _explore(
    graph: Graph,
    people: Population,
    limits: Limits,
    prices: Prices,
    action: Array,
    breadth: int,
    follow: int,
    work: _Scratch,
) -> None:
    # Last in, first out: an option's whole subtree is done before the next one rearranges the same patterns.
    top = _push(work.stack, np.int64(0), np.int64(0), np.int64(0), work.order.size, np.int64(-1), True)
    while top > 0:
        top -= 1
        option, low, high, depth, look_ahead = work.stack[top]
        branches = 1  # option 0 stands above the root, which is its one child
        work.starts[0] = high
        if option > 0:
            item = work.path[depth] = graph.options[option, _ITEM]
            branches, fresh = limits.levels[item], look_ahead > 0
            for level in range(branches):
                child = graph.options[option, _CHILDREN + level]
                fresh |= child > 0 and graph.first_option[child] == 0
            if not fresh:
                continue
            _arrange(people.levels, item, low, high, work)
        for level in range(branches):
            child, start, end = graph.options[option, _CHILDREN + level], low, work.starts[level]
            low = end
            if child < 0:
                continue
            if look_ahead and child < action.size and action[child] > 0:
                top = _push(work.stack, top, np.int64(action[child]), start, end, depth + 1, True)
            if look_ahead or graph.first_option[child] == 0:
                top = _open_node(
                    graph, people, limits, prices, child, start, end, breadth if look_ahead else follow, work, top
                )


def explore(
    graph: Graph, people: Population, limits: Limits, prices: Prices, action: Array, breadth: int, follow: int
) -> None:
    """Add `breadth` options to each node of the tree that `action` gives, and `follow` to each new node."""
    items, width = len(limits.levels), int(limits.levels.max())
    order = np.arange(len(people.levels), dtype=np.int32)
    stack = np.empty(((items + 1) * width * (breadth + follow + 1), 5), np.int64)
    work = _Scratch(
        order,
        order.copy(),
        stack,
        np.empty(items, np.int64),
        np.empty((items, width, 2)),
        np.empty(items),
        np.empty(width + 1, np.int64),
    )
    _explore(graph, people, limits, prices, action, breadth, follow, work)


@kernel
def induce(
    graph: Graph, limits: Limits, prices: Prices, hand_over: bool, deepest_first: Array, value: Floats, action: Array
) -> None:
    """Each node's least expected cost, and the option or leaf that gives it."""
    miss, false_alarm = prices.miss / graph.mass[0, 1], prices.false_alarm / graph.mass[0, 0]
    for node in deepest_first:
        below, above, depth = graph.mass[node, 0], graph.mass[node, 1], graph.depth[node]
        best, choice = (above * miss, BELOW) if above * miss < below * false_alarm else (below * false_alarm, ABOVE)
        # Those still in doubt when the rules take over go on to answer nearly everything.
        if hand_over and (below + above) * (limits.max_items - max(depth, limits.opening.size)) < best:
            best, choice = (below + above) * (limits.max_items - max(depth, limits.opening.size)), RULES
        if node == 0:
            best = math.inf
        asking = 0.0 if depth < limits.opening.size else below + above + prices.node
        option = graph.first_option[node] if asking < best else 0
        while option != 0:
            cost = asking
            for level in range(limits.levels[graph.options[option, _ITEM]]):
                child = graph.options[option, _CHILDREN + level]
                cost += value[child] if child > 0 else 0.0
            if cost < best:
                best, choice = cost, option
            option = graph.options[option, _NEXT]
        value[node], action[node] = best, choice


@kernel
def extract(
    graph: Graph, limits: Limits, action: Array, number: Array, queue: Array, item: Ints, following: Ints
) -> int:
    """Write out the tree that `action` gives, as the step takes it. Returns its size, or 0 if it does not fit."""
    size = 1
    for n in range(item.size):
        if n == size:
            return size
        option = action[queue[n]]
        item[n] = graph.options[option, _ITEM]
        # An answer that nobody gave goes the way of the next higher one, or errs toward "above".
        branch = ABOVE
        for level in range(limits.levels[item[n]] - 1, -1, -1):
            child = graph.options[option, _CHILDREN + level]
            if child > 0 and action[child] > 0:
                if number[child] == 0:
                    if size == item.size:
                        return 0
                    number[child], queue[size] = size, child
                    size += 1
                branch = number[child]
            elif child != UNSEEN:
                branch = action[child] if child > 0 else child
            following[n, level] = branch
    return size
