"""Selectors, stopping rules and designed trees, as data. `cat.lowering` turns them into numbers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from catengine.spec.schema import Frozen

MAX_AVOIDED = 100
Theta = Annotated[float, Field(ge=-20, le=20)]
Estimator = Literal["eap", "map", "mle", "wle"]
BestItemName = Literal["mfi", "mfi-cut", "mpwi", "mepv", "klp", "band", "random"]
SelectorName = Literal[BestItemName, "fixed"]  # the kinds that need no further keys
SELECTORS = {  # how each selects items, in the words of a methods paragraph
    "mfi": "by maximum Fisher information at the current estimate",
    "mfi-cut": "by maximum Fisher information at the cut-off",
    "mpwi": "by maximum posterior-weighted information",
    "mepv": "by minimum expected posterior variance",
    "klp": "by posterior-weighted Kullback–Leibler information",
    "band": "by their information about the severity band",
    "random": "at random",
    "fixed": "in a fixed order",
    "two-stage": "in two stages, of which the first chose the second",
}
Leaf = Literal["above", "below", "rules"]  # "rules" hands over to the protocol's selector and stopping rules


class Selection(Frozen):
    """The settings that every selector takes."""

    start_theta: Theta | None = None  # None: the prior's mean
    start: Literal["theta", "prior"] = "theta"  # "prior": a Bayesian selector weights its first item by the prior
    first: tuple[str, ...] = ()
    randomesque: int = Field(1, ge=1, le=5000)
    content: dict[str, Annotated[float, Field(gt=0)]] = {}
    never_together: tuple[Annotated[tuple[str, ...], Field(min_length=2)], ...] = ()
    max_exposure: float = Field(1, ge=0.01, le=1)  # the share of respondents who may be shown any one item
    avoid_repeats: int = Field(0, ge=0, le=MAX_AVOIDED)  # the earlier sessions whose items are asked last

    def block_names(self, bank_order: Sequence[str]) -> list[Sequence[str]]:
        """Return the lists of items that it follows: none, a fixed form, or the routing block and each second stage."""
        return []


class BestItem(Selection):
    """Selection of the item that maximises a criterion."""

    kind: BestItemName


class FixedOrder(Selection):
    """A short form. With no `items`, the whole bank in its order."""

    kind: Literal["fixed"]
    items: tuple[str, ...] = ()

    def block_names(self, bank_order: Sequence[str]) -> list[Sequence[str]]:
        return [self.items or bank_order]


class TwoStage(Selection):
    """The routing block, then the block that its EAP points to."""

    kind: Literal["two-stage"]
    routing: tuple[str, ...] = Field(min_length=1)
    blocks: tuple[tuple[str, ...], ...] = Field(min_length=2)
    cuts: tuple[Theta, ...]

    def block_names(self, bank_order: Sequence[str]) -> list[Sequence[str]]:
        return [self.routing, *self.blocks]

    @model_validator(mode="after")
    def _routes(self) -> Self:
        if len(self.cuts) != len(self.blocks) - 1 or any(low >= high for low, high in pairwise(self.cuts)):
            raise ValueError("a two-stage test needs rising 'cuts', one fewer than its 'blocks'")
        return self


Selector = Annotated[BestItem | FixedOrder | TwoStage, Field(discriminator="kind")]


class StandardError(Frozen):
    kind: Literal["se"]
    below: float = Field(gt=0)


class SeGain(Frozen):
    """The last answer moved the standard error by less than `below`."""

    kind: Literal["se-gain"]
    below: float = Field(gt=0)


class PredictedGain(Frozen):
    """No item that is left is predicted to lower the posterior's SD by `below` (Choi, Grady and Dodd 2011)."""

    kind: Literal["predicted-gain"]
    below: float = Field(gt=0)


class Interval(Frozen):
    kind: Literal["interval"]
    confidence: float = Field(0.95, ge=0.5, le=0.999999)


class Posterior(Frozen):
    kind: Literal["posterior"]
    probability: float = Field(0.95, gt=0.5, le=0.999999)


class LikelihoodRatio(Frozen):
    """Wald's SPRT between cut ± delta, or the GLR between the best θ beyond each of them."""

    kind: Literal["sprt", "glr"]
    delta: float = Field(0.2, gt=0, le=5)
    alpha: float = Field(0.05, gt=0, lt=0.5)  # false alarms
    beta: float = Field(0.05, gt=0, lt=0.5)  # misses


class LikelyBand(Frozen):
    """One of the bank's severity bands has at least this probability."""

    kind: Literal["band"]
    probability: float = Field(0.95, gt=0.5, le=0.9999)


class Curtail(Frozen):
    kind: Literal["curtail"]


Rule = Annotated[
    StandardError | SeGain | PredictedGain | Interval | Posterior | LikelihoodRatio | LikelyBand | Curtail,
    Field(discriminator="kind"),
]
CLASSIFYING = ("curtail", "interval", "posterior", "sprt", "glr")


class Node(Frozen):
    item: str
    next: tuple[StrictInt | Leaf, ...]  # for each answer code: a later node's number (from 1), or a leaf


class Tree(Frozen):
    """A designed test. After a skip, the protocol's selector and rules take over from it."""

    bank: str  # the parameter digest of the bank that it was designed for
    nodes: tuple[Node, ...] = Field(min_length=1, max_length=200_000)

    @model_validator(mode="after")
    def _leads_on(self) -> Self:
        for number, node in enumerate(self.nodes, 1):
            if any(isinstance(to, int) and not number < to <= len(self.nodes) for to in node.next):
                raise ValueError(f"tree node {number} must lead to a later node, 'above', 'below' or 'rules'")
        return self

    @property
    def hands_over(self) -> bool:
        return any("rules" in node.next for node in self.nodes)

    @property
    def depth(self) -> int:
        left = [0] * (len(self.nodes) + 1)
        for number, node in reversed(list(enumerate(self.nodes, 1))):
            left[number] = 1 + max((left[to] for to in node.next if isinstance(to, int)), default=0)
        return left[1]


class Row(Frozen):
    item: str
    below: StrictInt | None = Field(None, ge=0)  # stop below the cut-off at this running total or less
    above: StrictInt | None = Field(None, ge=1)  # stop above it at this total or more


class Card(Frozen):
    """A scorecard: items in a fixed order, with two bounds on the running total of points after each.

    An item's least severe answer gives 0 points, the next 1, and so on, whatever their codes.
    """

    bank: str  # the parameter digest of the bank that it was designed for
    rows: tuple[Row, ...] = Field(min_length=1, max_length=500)

    @model_validator(mode="after")
    def _decides(self) -> Self:
        last = self.rows[-1]
        if last.below is None or last.above != last.below + 1:
            raise ValueError("the card's last row must decide every total, as in 'below = 9, above = 10'")
        for number, row in enumerate(self.rows, 1):
            if row.below is not None and row.below >= min(self.total, row.above or self.total):
                raise ValueError(f"in card row {number}, 'below' must be less than 'above' there and in the last row")
        return self

    @property
    def total(self) -> int:
        """The points that are above the cut-off once every row is asked."""
        return self.rows[-1].above or 0
