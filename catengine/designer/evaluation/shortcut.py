"""What the step gives a designed tree or card, for the people whose test needs no θ. That is most of them."""

from typing import NamedTuple

import numpy as np

from catengine.cat.plan import Plan
from catengine.cat.plans import once_per_plan
from catengine.cat.state import ABOVE, BELOW, LEAVES, NO_CLASS, TREE_ABOVE, TREE_BELOW, TREE_RULES, CardRows, TreeNodes
from catengine.cat.walk import walk_all
from catengine.compute.arrays import Ints, Levels
from catengine.compute.jit import kernel

_KEY_MULTIPLIER = 0x5851F42D4C957F2D  # odd, and with well-mixed bits


class TreeResults(NamedTuple):
    """What a tree gives each pattern."""

    length: Ints
    side: Levels  # NO_CLASS where only the step can tell
    exit_key: Ints  # a hash of the pattern, the items that it was shown and its leaf, which decide the rest of its test


@once_per_plan
def _item_bits(plan: Plan) -> Ints:
    """Return random bits for each item, and then for each kind of leaf (Zobrist hashing)."""
    return np.random.default_rng(0).integers(2**63, size=len(plan.bank) + len(LEAVES))


@once_per_plan
def _order_after_tree(plan: Plan) -> Ints:
    """Return the order in which a design's rules ask the items, or none if they need more than the sum.

    For a cut-off on the sum, they ask by information at the cut-off until the sum is settled (curtailment).
    """
    n_items = len(plan.bank)
    if not plan.scale.cut_levels or plan.enemies or plan.max_items < n_items:
        return np.empty(0, np.int64)
    asks_everything = Plan(plan.bank, plan.protocol.override(min_items=n_items))
    tests = walk_all(asks_everything, np.zeros((1, n_items), np.int8))
    return np.array(tests.path[0], np.int64)


@kernel
def _follow_all(
    tree: TreeNodes,
    order: Ints,
    n_levels: Ints,
    cut_levels: int,
    levels: Levels,
    asked_of: Ints,
    bits: Ints,
    results: TreeResults,
) -> None:
    """Follow the tree, and after a hand-over the `order`, up to a leaf, a settled sum or a blank.

    asked_of : int array of -1, shape (n_items,); becomes the last pattern that the tree put each item to
    bits : int array, from `_item_bits`
    results : filled
    """
    max_sum = 0
    for j in range(n_levels.size):
        max_sum += n_levels[j] - 1
    for pattern in range(len(levels)):
        node = place = n_asked = lowest_sum = 0
        highest_sum = max_sum
        key = (pattern + 1) * _KEY_MULTIPLIER
        while node >= 0 or (node == TREE_RULES and place < order.size):
            if node >= 0:
                item = tree.item[node]
                asked_of[item] = pattern
            else:
                item = order[place]
                place += 1
                if asked_of[item] == pattern:
                    continue
            key ^= bits[item]
            level = levels[pattern, item]
            if level < 0:
                break
            n_asked += 1
            lowest_sum += level
            highest_sum -= n_levels[item] - 1 - level
            if cut_levels > 0 and not lowest_sum < cut_levels <= highest_sum:
                node = TREE_ABOVE if lowest_sum >= cut_levels else TREE_BELOW
            elif node >= 0:
                node = tree.following[node, level]
        results.length[pattern] = n_asked
        results.side[pattern] = ABOVE if node == TREE_ABOVE else BELOW if node == TREE_BELOW else NO_CLASS
        results.exit_key[pattern] = key ^ bits[node] if node < 0 else key


def tree_results(plan: Plan, tree: TreeNodes, levels: Levels) -> TreeResults:
    """Return each pattern's length and class under a design's plan, as far as they need no θ."""
    n_patterns = len(levels)
    results = TreeResults(np.empty(n_patterns, np.int64), np.empty(n_patterns, np.int8), np.empty(n_patterns, np.int64))
    asked_of = np.full(len(plan.bank), -1)
    scale = plan.scale
    order = _order_after_tree(plan)
    _follow_all(tree, order, scale.tables.levels, scale.cut_levels, levels, asked_of, _item_bits(plan), results)
    # A test that is this short may still owe items: the least number, or the opening ones after the tree's first.
    results.side[results.length < max(plan.min_items, len(plan.opening) + 1)] = NO_CLASS
    return results


def complete_card_results(card: CardRows, levels_by_item: Levels) -> tuple[Ints, Levels]:
    """Return each pattern's length and class, for [item, pattern] levels without a blank or a gate."""
    n_patterns = levels_by_item.shape[1]
    total, length = np.zeros((2, n_patterns), np.int16)
    goes_on = np.ones(n_patterns, bool)
    is_flagged = np.zeros(n_patterns, bool)
    for item, low, high in zip(card.items.tolist(), card.below.tolist(), card.above.tolist(), strict=True):
        length += goes_on
        total += levels_by_item[item]
        goes_on &= total > low
        is_flagged |= goes_on & (total >= high)
        goes_on &= total < high
    return length.astype(np.int64), BELOW + (ABOVE - BELOW) * is_flagged.view(np.int8)
