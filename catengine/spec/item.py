"""Items: their answer codes and, once they are calibrated, their parameters."""

from itertools import pairwise
from numbers import Real
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from catengine.errors import InputError, listed
from catengine.spec.about import DomainName, one_word
from catengine.spec.schema import Frozen, name_key

MAX_CODES = 32
Model = Literal["grm", "gpcm", "3pl", "4pl"]
Code = Annotated[int, Field(ge=-1000, le=1000)]


class BaseItem(Frozen):
    """What every item has, with parameters or without. `Item` describes the fields."""

    id: str = Field(min_length=1, max_length=200)
    first_code: Code | None = None
    reverse: bool = False
    critical: Code | None = None
    label: str = ""
    content: str = ""
    domain: DomainName | Literal[""] = ""
    options: tuple[str, ...] = ()
    recorded_as: tuple[Code | Annotated[float, Field(ge=-1000, le=1000)], ...] = ()
    attributes: tuple[tuple[str, str], ...] = ()

    @field_validator("attributes", mode="before")
    @classmethod
    def _as_pairs(cls, given: Any) -> Any:
        """Take a dict too. Pairs keep the item hashable."""
        try:
            by_name = dict(given)
        except (TypeError, ValueError):
            raise ValueError("'attributes' must be a dict of columns and their values") from None
        return [(name_key(name), str(value)) for name, value in by_name.items() if value not in (None, "")]

    @field_validator("id")
    @classmethod
    def _one_word(cls, text: str) -> str:
        return one_word(text)

    @model_validator(mode="after")
    def _sound_codes(self) -> Self:
        """Check that the critical answer and the labels agree with the item's codes."""
        n_codes = len(self.codes)
        if n_codes > MAX_CODES:
            raise ValueError(f"an item can have at most {MAX_CODES} answers")
        if self.critical is not None and self.first_code is not None and self.critical not in self.codes_by_level[1:]:
            raise ValueError(
                f"critical = {self.critical} would flag everyone or nobody, given {self._span}. Give the mildest "
                "answer that should raise a flag, or leave the cell empty"
            )
        if self.options and len({name_key(text) for text in self.options}) != n_codes:
            raise ValueError(f"'options' needs one different label for each of {self._span}")
        if self.recorded_as and (
            len(self.recorded_as) != n_codes or any(a >= b for a, b in pairwise(self.recorded_as))
        ):
            raise ValueError(f"'recorded_as' needs one rising number for each of {self._span}")
        return self

    @property
    def _span(self) -> str:
        return f"the item's codes, {self.codes[0]} to {self.codes[-1]}"

    @property
    def codes(self) -> range:
        raise NotImplementedError

    @property
    def codes_by_level(self) -> range:
        return self.codes[::-1] if self.reverse else self.codes

    @property
    def critical_codes(self) -> range:
        """The answers that raise a flag by the item's own `critical`."""
        return range(0) if self.critical is None else self.codes_by_level[self.level(self.critical) :]

    def check_code(self, response: object) -> None:
        if not isinstance(response, Real) or response not in self.codes:
            first, last = self.codes[0], self.codes[-1]
            raise InputError(f"{response!r} is no answer to {self.id}, whose codes are {first} to {last}.")

    def level(self, code: int) -> int:
        return self.codes_by_level.index(code)

    def coded_from(self, first_code: int, where: str) -> Self:
        """This item, with `first_code` unless it declares its own."""
        if self.first_code is not None:
            return self
        if first_code in (0, 1) and self.critical is None:  # nothing can be wrong, and checking takes long
            return self.model_copy(update={"first_code": int(first_code)})
        return self.checked(dict(self) | {"first_code": first_code}, f"{where}, item {self.id}")


class PretestItem(BaseItem):
    """An item that has no parameters yet. It is asked to collect answers, and counts toward no score.

    Parameters
    ----------
    id : str
        The item's name. Spaces become underscores.
    categories : int
        The number of its answers.
    first_code, reverse, critical, label, content, domain, options, recorded_as, attributes
        As for `Item`. The first code is by default that of the bank's first item.

    Examples
    --------
    >>> list(ce.PretestItem(id="lonely", categories=4, first_code=0).codes)
    [0, 1, 2, 3]
    """

    categories: int = Field(ge=2)

    @property
    def codes(self) -> range:
        first = self.first_code or 0
        return range(first, first + self.categories)

    @classmethod
    def of(cls, item: BaseItem) -> "PretestItem":
        """Return an item without its parameters."""
        return cls(**item.model_dump(include=set(BaseItem.model_fields)), categories=len(item.codes))


class Item(BaseItem):
    """One question, with parameters on the logistic metric (D = 1).

    An answer's *code* is what files and respondents use. Its *level* counts the codes from 0 in the scored direction.
    Its *category* is the level once merged codes are joined.

    Parameters
    ----------
    id : str
        The item's name. Spaces become underscores.
    a : float
        The slope.
    b : sequence of float
        The thresholds of a graded item, or the steps of a partial credit item.
    model : {"grm", "gpcm", "3pl", "4pl"}
        The graded response model, the generalised partial credit model, or a logistic model with asymptotes.
    lower, upper : float
        The asymptotes of the probability of the higher answer. A 3PL item has only the lower, which is for guessing.
    first_code : int, optional
        The code of the lowest answer.
    reverse : bool
        Whether the highest code is the mildest answer.
    merged : sequence of (int, int)
        Each code that is scored as a neighbour, with that neighbour.
    critical : int, optional
        The mildest code that raises a flag.
    label, content : str
        A short topic, and a content area for balancing.
    domain : str
        The scale that it belongs to, in a bank of several.
    options : sequence of str
        The answer labels, in the order of the codes.
    recorded_as : sequence of float
        The codes in response files, where those are spaced, as in 0, 25, 50 or 0, 0.5, 1.
    attributes : dict
        Its further columns, which a blueprint can name, as in ``{"subdomain": "impact", "words": 9}``.
    se : sequence of float
        The standard errors of `a` and of each `b`.

    Examples
    --------
    >>> list(ce.Item(id="sad", a=2.1, b=[-0.4, 0.6], first_code=1).codes)
    [1, 2, 3]
    """

    a: float
    b: tuple[float, ...] = Field(min_length=1)
    model: Model = "grm"
    merged: tuple[tuple[Code, Code], ...] = ()
    se: tuple[float, ...] = ()
    lower: float = 0.0
    upper: float = 1.0

    @model_validator(mode="after")
    def _sound_asymptotes(self) -> Self:
        if not 0 <= self.lower < self.upper <= 1:
            raise ValueError(
                f"the asymptotes {self.lower:g} and {self.upper:g} must be probabilities, with the lower one first"
            )
        if (self.lower and not self.asymptotes) or (self.upper < 1 and self.model != "4pl"):
            raise ValueError(f"the model {self.model} has no such asymptote. Use 3pl for a lower one, or 4pl for both")
        if self.asymptotes and len(self.b) > 1:
            raise ValueError(f"a {self.model} item has two answers, and so one threshold")
        return self

    @property
    def asymptotes(self) -> tuple[float, ...]:
        """The lower and the upper one, if its model has any."""
        return (self.lower, self.upper) if self.model in ("3pl", "4pl") else ()

    @model_validator(mode="after")
    def _sound_parameters(self) -> Self:
        if not 0.001 <= self.a <= 50:
            cure = " For an item scored the other way, drop the sign, write b1, b2, … backwards and set 'reverse'"
            raise ValueError(f"slope a = {self.a:g} is outside 0.001 to 50.{cure if self.a < 0 else ''}")
        if max(abs(b) for b in self.b) * max(self.a, 0.4) > 120:
            raise ValueError(
                "a threshold is too far out to be real (|a × b| over 120, or |b| over 300). Check for a typo"
            )
        if self.model == "grm" and any(high - low < 1e-6 for low, high in pairwise(self.b)):
            raise ValueError(
                f"thresholds {listed(f'{b:g}' for b in self.b)} are out of order. A graded item's thresholds "
                "rise. If these are intercepts, name the columns a1, d1, d2, …; if the item is a "
                "partial credit item, set its model to gpcm"
            )
        return self

    @model_validator(mode="after")
    def _sound_merges(self) -> Self:
        if not self.merged:
            return self
        if self.first_code is None:
            raise ValueError("'merged' names answer codes, so give the item a 'first_code' too")
        codes = self.codes
        moved = dict(self.merged)
        scored_as = [moved.get(code, code) for code in codes]
        if (
            len(moved) < len(self.merged)
            or any(code not in codes or to not in codes or to in moved for code, to in self.merged)
            or scored_as != sorted(scored_as)
        ):
            raise ValueError(f"'merged' must join neighbours among {self._span}, as in 4>3")
        return self

    @property
    def codes(self) -> range:
        first = self.first_code or 0
        return range(first, first + len(self.b) + 1 + len(self.merged))

    @property
    def term(self) -> str:
        """How it enters a sum: its id or, if it is reversed, a formula such as (5 − calm)."""
        return f"({self.codes[0] + self.codes[-1]} − {self.id})" if self.reverse else self.id

    @property
    def category_levels(self) -> list[int]:
        """The level that stands for each category of the model."""
        if not self.merged:
            return list(range(len(self.b) + 1))
        moved = dict(self.merged)
        return [level for level, code in enumerate(self.codes_by_level) if code not in moved]

    @property
    def categories(self) -> list[int]:
        """The model's category for each level."""
        if not self.merged:
            return list(range(len(self.b) + 1))
        moved, kept = dict(self.merged), self.category_levels
        return [kept.index(self.level(moved.get(code, code))) for code in self.codes_by_level]
