"""The numbers that the step takes and returns.

The step holds the items scale by scale, so that each scale is a slice of every [item] array.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np

from catengine.compute.arrays import Array, Bools, Floats, Ints, Levels, Records
from catengine.compute.jit import CompileSwitch
from catengine.irt.propagation import Belief
from catengine.irt.tables import Tables

# A person's state is one int8 for each item: its level, or one of these.
UNASKED = -2
SKIPPED = -1

NO_ITEM = -1
NO_CLASS, BELOW, ABOVE = -1, 0, 1
BY_PROBABILITY = 2  # in place of a side, from the step's kernel: `classes.probable_sides` is to give it
SIDES = {NO_CLASS: None, BELOW: "below", ABOVE: "above"}
TREE_BELOW, TREE_ABOVE, TREE_RULES = -1, -2, -3  # how the branches of a tree's arrays end
LEAVES = {"below": TREE_BELOW, "above": TREE_ABOVE, "rules": TREE_RULES}
ONES_ROW, PRIOR_ROW, FIRST_ITEM_ROW = range(3)  # of `StepArrays.factors`
OUTSIDE_GATE, OPENS_GATE, BEHIND_GATE = range(3)
LEFT_OUT, PLANNED, FIXED = range(3)  # an item of a shadow test is fixed if it was shown, or is an opening item

TIE = 1e-9  # values this close count as equal, so that rounding never decides
TAIL = 0.025  # on each side of a sum's prediction interval
EXACT_RANGE = 512  # where the unanswered items could add more than this, their sum at each θ is taken as normal
SHORT_RANGE = 48  # up to this their exact sum is cheap; beyond it, the `band` selector takes it as normal

# What an item adds to the description of a sum at one θ. The moments are central. The overlap is that of its
# distribution with itself, moved by one point, which smooths the sum's distribution.
SUM_TERMS = MEAN, VARIANCE, THIRD_MOMENT, FOURTH_MOMENT, OVERLAP = range(5)

EAP, MAP, MLE, WLE = range(4)
ESTIMATORS = {"eap": EAP, "map": MAP, "mle": MLE, "wle": WLE}


class Reason(IntEnum):
    """Why a scale is finished. Where several hold, the first of them is the one reported."""

    GO_ON = 0
    CURTAIL = 1
    TREE = 2
    INTERVAL = 3
    POSTERIOR = 4
    SPRT = 5
    GLR = 6
    BAND = 7
    SE = 8
    SE_GAIN = 9
    PREDICTED_GAIN = 10
    MAX_ITEMS = 11
    EXHAUSTED = 12
    CARD = 13  # never beside another reason, since a scorecard has no other rules


REASONS = [reason.name.lower() for reason in Reason]
GO_ON = Reason.GO_ON.value


@dataclass(frozen=True)
class ScaleRules:
    """One scale's limits and stopping rules. A 0 turns a rule off."""

    min_items: int
    max_items: int
    cut: float  # NaN without a cut-off
    highest_levels: int  # the highest sum of levels
    cut_levels: int  # the sum of levels that is above the cut-off; 0 without a cut-off on the sum
    by_probability: bool  # whether a forced class is the sum's more probable side, rather than the side of θ
    has_test: bool  # whether any rule can decide a class
    curtail: bool
    z: float
    probability: float
    band: float
    se: float
    se_gain: float
    predicted_gain: float


class Ratio(NamedTuple):
    """The indifference region and Wald's bounds of a likelihood ratio test."""

    delta: float  # 0 where the rule is off
    lower: float
    upper: float


class CardRows(NamedTuple):
    """A scorecard as numbers. Its bounds include those that the rows left make certain."""

    items: Ints  # [row]; empty without a card
    below: Ints  # [row] −1 where no total stops below
    above: Ints  # [row] more than any total where none stops above
    rest: Ints  # [row] the most points that later rows can add
    first: int  # the first row that may stop
    total: int  # the points that are above the cut-off after the last row


class TreeNodes(NamedTuple):
    """A designed tree as numbers, with its root first."""

    item: Ints  # [node]; empty without a tree
    following: Ints  # [node, level] a node, or one of LEAVES


class Stopping(NamedTuple):
    """The stopping rules of all scales. Only a test of one scale can have a tree or a card."""

    rules: Records  # [scale] records of `ScaleRules`
    above: Floats  # [scale, node] weights that integrate a posterior above the cut-off
    sprt: Ratio
    glr: Ratio
    tree: TreeNodes
    card: CardRows
    prior_mean: float


class Ranking(NamedTuple):
    """Each scale's items by their information, for equal stretches of θ. A last row has the bank's order."""

    items: Array  # [stretch + 1, place] int16, counted from the scale's first
    bounds: Array  # [stretch + 1, place] float32: no item from here on has more information anywhere in the stretch
    lowest_theta: float
    stretch_width: float


class Selecting(NamedTuple):
    """The selector and the constraints on it."""

    kind: int
    start_theta: float
    from_prior: bool  # whether a Bayesian selector also picks a scale's first item
    width: int  # how many of the best items the next one is drawn from
    opening: Ints  # the first items, those of a gate that is followed, and the critical items
    gate: Ints  # [item] its part in the gate; empty unless one is followed
    places: Ints  # [block, item] its turn in a fixed form, or in the routing block and each second stage; else −1
    routes: Floats  # the θ between one second-stage block and the next
    area: Ints  # [item] content area
    shares: Floats  # [scale, area] targets; empty without content balancing
    enemies: Ints  # [pair, 2]
    barred: Ints  # the enemies of the opening items
    is_constrained: bool  # whether anything but being shown can close an item
    ranking: Ranking
    information: Floats  # [item, node]; empty unless the selector or a choice between scales needs it


class SumModel(NamedTuple):
    """What each item adds to the sum, at each node of the grid."""

    p: Floats  # [item, level, node]
    terms: Floats  # [item, term, node], with the terms of `SUM_TERMS`
    all_terms: Floats  # [scale, term, node] their sums over a scale's items


class Bands(NamedTuple):
    """One scale's severity bands as numbers. At least one of the two is empty."""

    starts: Ints  # [band + 1] the least sum of levels in each band, and then one more than the highest sum
    above: Floats  # [band + 1, node] weights that integrate the posterior from each band's start up


class AllBands(NamedTuple):
    """The `Bands` of all scales, one after another."""

    bands: Bands
    first_start: Ints  # [scale + 1] where each scale begins in `bands.starts`
    first_above: Ints  # [scale + 1] and in `bands.above`
    model: SumModel


class Domains(NamedTuple):
    """What holds between the scales of a test that has several."""

    mean: Floats  # of their normal prior
    covariance: Floats
    min_items: int  # of the whole test
    max_items: int
    together: bool
    has_start_theta: bool


class Sparse(NamedTuple):
    """A matrix in compressed rows."""

    starts: Array  # [row + 1] uint32: where its entries begin
    indices: Array  # [entry] uint32
    amounts: Floats  # [entry]


class BlueprintRows(NamedTuple):
    """A blueprint as linear constraints: each row's total over the items shown must end within its limits."""

    by_item: Sparse
    by_row: Sparse
    low: Floats  # [row]
    high: Floats
    first_count: int  # the rows from here on count items
    first_length: int  # and those from here on limit the number of answers. The last is the whole test's
    first_marked: int  # the rows from here on, which are at most 64, have a bit in `marks`
    marks: Array  # [item] uint64: the marked rows that count it
    order: Ints  # [item] no item follows one of a higher order
    bundles: Ints  # [bundle] one item of each set that is asked all or none
    next_in_bundle: Ints  # [item] it leads round the item's bundle; the item itself if it is in none
    start: Array  # [place] int16: the planned items before any answer, and then NO_ITEM
    most_moves: int  # of one repair


class StepArrays(NamedTuple):
    """A bank and a protocol, compiled to arrays for the step. Where a field is None, its code is left out."""

    tables: Tables  # on one grid for all scales
    factors: Floats  # [row, node]: ones, the prior's weights, and then the probabilities of `tables.log_p`
    bank_position: Ints  # [item]
    step_position: Ints  # [position in the bank]
    scale_of: Ints  # [item]
    first_item: Ints  # [scale + 1] where each scale begins
    estimator: int
    select: Selecting
    stop: Stopping
    bands: AllBands | None  # None unless a rule or the selector uses them
    domains: Domains | None  # None for one scale
    blueprint: BlueprintRows | None
    uncommon: CompileSwitch  # None if graded items, EAP, Fisher information and the common rules are enough


@dataclass
class ScaleState:
    """What the step notes about one scale on its way."""

    theta: float  # the θ to select for
    n_shown: int
    n_counted: int  # the answers that count, which `Work.counted` lists
    last_answered: int
    n_gated: int  # the items behind a closed gate, which count as the lowest answer
    designed_item: int  # the item that a tree or a scorecard asks next, or NO_ITEM
    block: int  # the row of `Selecting.places` that applies
    is_eligible: bool  # whether the next item may be one of its own
    person: int  # the row of `Work.earlier` and `Work.holds`


class SumWork(NamedTuple):
    """Scratch space for one scale's sums."""

    joint: Floats  # [sum, node]
    convolution: Floats
    sums: Floats
    rest: Floats  # [term, node] of the unanswered items
    chances: Floats  # [band + 1]


@dataclass
class ShadowState:
    """What the step notes about the shadow test."""

    n_planned: int
    lowest_order: int  # of the planned items
    due_bundle: int  # a planned item of a bundle that is begun and can go on now, or NO_ITEM
    at_low: Annotated[int, np.uint64]  # the marked rows that can lose no item
    at_high: Annotated[int, np.uint64]  # and those that can gain none


class Shadow(NamedTuple):
    """A shadow test: the items shown, and planned items that would complete them to a test that meets the blueprint."""

    carried: Array  # [person, place] int16: the planned items after each person's last step, and then NO_ITEM
    state: Records  # [1] a record of `ShadowState`
    planned: Ints  # [place]
    status: Levels  # [item] LEFT_OUT, PLANNED or FIXED
    weights: Floats  # [item] what it is worth in the plan
    totals: Floats  # [row]
    low: Floats  # [row] the limits in force
    high: Floats
    n_skipped: Floats  # [row]
    moved: Ints  # [move] the items that the present repair has put in or taken out


class Work(NamedTuple):
    """Scratch space for one thread. Between steps every item is unasked and open, so no step need visit them all."""

    answers: Levels  # [item]
    spare_answers: Levels
    open: Bools  # [item] whether it may be asked
    counted: Ints  # [scale + 1, place] the items whose answers count, from the scale's first; the last row is spare
    states: Records  # [scale] records of `ScaleState`
    posterior: Floats  # [scale + 1, node]; the last row is spare
    factor_rows: Array  # the rows of `StepArrays.factors` that make up a posterior
    best: Ints  # one scale's best items so far, counted from its first
    merit: Floats  # theirs
    thetas: Floats  # two values of θ
    log_p: Floats  # [category, 2] one item's log-probabilities there
    sums: SumWork | None  # None without bands
    earlier: Floats  # [person, node] the log weights of a prior for selection alone, or NaN; empty if nobody has one
    holds: Array  # [person, item] int16: how far it is held back, so that others are asked first; empty if none is
    shadow: Shadow | None  # None without a blueprint
    belief: Belief | None  # None for one scale


@dataclass
class ScaleOutcome:
    """One scale's result so far. Its class is set once the whole test is over."""

    theta: float  # ±inf for an unbounded MLE, NaN with no answers
    se: float
    own_theta: float  # from this scale's answers alone
    own_se: float
    n_answered: Annotated[int, np.int16]
    reason: Annotated[int, np.int8]
    side: Annotated[int, np.int8]
    decided: Annotated[bool, np.bool_]
    band: Annotated[int, np.int8]  # the most likely one, which only a simulation fills in


@dataclass
class TestOutcome:
    """Whether the test goes on."""

    n_candidates: Annotated[int, np.int16]  # how many items may come next; 0 once the test is over
    turn: Annotated[int, np.int16]  # how many items their scale has shown, which keys the draw among them
    reason: Annotated[int, np.int16]


class Outcomes(NamedTuple):
    """The outcomes of steps, one in each row."""

    tests: Records  # [row] records of `TestOutcome`
    candidates: Array  # [row, place] positions in the bank, best first
    planned: Array  # [row, place] for the next step's `Shadow.carried`
    scales: Records  # [row, scale] records of `ScaleOutcome`
