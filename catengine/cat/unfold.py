"""Write out a deterministic protocol as the tree that the step walks."""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from catengine.cat.plan import Plan
from catengine.cat.state import NO_ITEM, SIDES
from catengine.cat.stepper import as_columns, starting_plans, take_steps
from catengine.compute.arrays import Array, Ints, Levels
from catengine.errors import InputError

MAX_STATES = 300_000
_MAX_DEPTH = 200


class TooLargeError(InputError):
    """The tree has more states than were allowed."""


@dataclass(frozen=True)
class End:
    classification: str | None
    decided: bool = False
    theta: float | None = None  # only without a cut-off, where it is the result
    cut_short: bool = False  # the test goes on from here, but the tree was not followed further


@dataclass(frozen=True)
class Branch:
    item: str
    next: tuple[int, ...]  # the node after each answer code


class _Layer(NamedTuple):
    """The states of a test after some number of answers."""

    items: list[int]  # each state's next item, or NO_ITEM
    first_branch: list[int]  # where its branches begin in `branches`
    branches: list[int]  # states of the next layer, in the order of the answer codes
    ends: list[tuple[int, bool, float]]  # its side, whether that is decided, and θ


def _too_large(limit: int) -> TooLargeError:
    return TooLargeError(
        f"This protocol has more than {limit:,} different paths, or one of over {_MAX_DEPTH} questions: too many "
        "to write out as a tree. Lower the protocol's max_items, or make a scorecard with 'catengine design "
        "--shape scorecard'."
    )


def _card_states(plan: Plan, paths: Array, given: Levels) -> tuple[Ints, Ints]:
    """Return one row for each state of a scorecard, and each row's state. Only the total matters, not its answers."""
    answers = as_columns(paths, given, len(plan.bank))
    keys = np.column_stack([given.sum(axis=1), answers[:, [*plan.opening, *plan.gate]]])
    _, rows, states = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return rows, states.ravel()


def _layers(plan: Plan, depth: int | None, limit: int) -> list[_Layer]:
    """Take the step for all states with no answer, then for all with one, and so on."""
    n_codes = np.array([*plan.scale.tables.levels, 0])  # the last is for NO_ITEM
    is_reversed = np.array([item.reverse for item in plan.bank.items])
    paths, given = np.empty((1, 0), np.int16), np.empty((1, 0), np.int8)
    carried = starting_plans(plan.arrays, 1)
    layers: list[_Layer] = []
    n_states = 1
    while len(paths):
        outcomes = take_steps(plan, plan.arrays, paths, given, carried)
        items = np.where(outcomes.tests["n_candidates"] > 0, outcomes.candidates[:, 0], NO_ITEM)
        n_branches = n_codes[items] if len(layers) != depth else np.zeros(len(items), np.int64)
        if n_branches.sum() + n_states > limit and not plan.protocol.card:  # before their rows take up memory
            raise _too_large(limit)
        first_branch = n_branches.cumsum() - n_branches
        parents = np.repeat(np.arange(len(items)), n_branches)
        asked = items[parents]
        code = np.arange(len(parents)) - first_branch[parents]
        level = np.where(is_reversed[asked], n_codes[asked] - 1 - code, code)
        paths = np.column_stack([paths[parents], asked]).astype(np.int16)
        given = np.column_stack([given[parents], level]).astype(np.int8)
        carried = outcomes.planned[parents]
        branches = np.arange(len(parents))
        if plan.protocol.card:
            rows, branches = _card_states(plan, paths, given)
            paths, given = paths[rows], given[rows]
        n_states += len(paths)
        if n_states > limit or len(layers) > _MAX_DEPTH:
            raise _too_large(limit)
        ends = outcomes.scales[["side", "decided", "theta"]][:, 0].tolist()
        layers.append(_Layer(items.tolist(), first_branch.tolist(), branches.tolist(), ends))
    return layers


def unfold(plan: Plan, *, depth: int | None = None, limit: int = MAX_STATES) -> list[Branch | End]:
    """Return the tree's nodes, root first, with identical branches merged. Every branch leads to a later node."""
    if plan.protocol.is_random:
        raise InputError("This protocol picks items at random, so it is no fixed tree. Remove the randomness.")
    layers = _layers(plan, depth, limit)
    has_cut = plan.has_cut
    numbers: dict[Branch | End, int] = {}

    @cache
    def number(shown: int, state: int) -> int:
        """Return the number of a state's node. Nodes are numbered from the leaves up."""
        layer = layers[shown]
        node: Branch | End
        if layer.items[state] == NO_ITEM:
            side, decided, theta = layer.ends[state]
            node = End(SIDES[side], decided, round(theta, 2) if not has_cut and math.isfinite(theta) else None)
        elif shown == depth:
            node = End(None, cut_short=True)
        else:
            item = plan.bank.items[layer.items[state]]
            first = layer.first_branch[state]
            following = layer.branches[first : first + len(item.codes)]
            node = Branch(item.id, tuple(map(partial(number, shown + 1), following)))
        return numbers.setdefault(node, len(numbers))

    top = number(0, 0)
    return [
        Branch(node.item, tuple(top - n for n in node.next)) if isinstance(node, Branch) else node
        for node in reversed(numbers)
    ]
