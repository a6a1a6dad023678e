"""What holds for a bank as a whole. It is the TOML file beside the bank's CSV file."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from catengine.spec.distribution import FittedDistribution
from catengine.spec.schema import Frozen, name_key

MAX_BANDS = 20
MAX_DOMAINS = 20
LEAST_EIGENVALUE = 0.02  # of the correlations that a fit gives: two domains correlate .98 at most


def one_word(text: str) -> str:
    return "_".join(text.split())  # outputs separate names with spaces


DomainName = Annotated[str, Field(pattern=r"^\w[\w .\-]{0,59}$"), AfterValidator(one_word)]


class Scale(Frozen):
    """A reporting scale: score = mean + sd × θ."""

    name: str = "T"
    mean: float = 50
    sd: float = Field(10, gt=0)


class Band(Frozen):
    """A severity band, from its start up to that of the next. The lowest may leave its start out."""

    name: str = Field(min_length=1, max_length=100)
    from_sum: int | None = Field(None, ge=-(10**7), le=10**7)
    from_theta: float | None = Field(None, ge=-1000, le=20)

    @property
    def start(self) -> float | None:
        return self.from_theta if self.from_sum is None else self.from_sum


class Gate(Frozen):
    """The items in `opens` are asked only if one of `any_of` is above its lowest answer. Otherwise they count as 0."""

    any_of: tuple[str, ...] = Field(min_length=1)
    opens: tuple[str, ...] = Field(min_length=1)


class _Reporting(Frozen):
    """The rules by which one scale's scores are reported."""

    title: str = ""
    reference: str = ""  # the population in which θ has mean 0 and SD 1, if that is not the bank's own
    metric: str = ""  # the identity of the scale of θ, if it was inherited from anchor items
    scale: Scale | None = None
    bands: tuple[Band, ...] = Field((), max_length=MAX_BANDS)
    reliable_change: float | None = Field(None, gt=0)  # in sum points

    @model_validator(mode="after")
    def _ordered_bands(self) -> Self:
        if self.bands_on_sum and any(band.from_theta is not None for band in self.bands):
            raise ValueError("give every band a 'from_sum' or every band a 'from_theta', not both")
        starts = [band.start for band in self.bands if band.start is not None]
        if any(band.start is None for band in self.bands[1:]) or any(low >= high for low, high in pairwise(starts)):
            raise ValueError("list the bands from the lowest up, each with a higher 'from_sum' or 'from_theta'")
        if len({name_key(band.name) for band in self.bands}) < len(self.bands) or len(self.bands) == 1:
            raise ValueError("give two or more bands, with different names")
        return self

    @property
    def bands_on_sum(self) -> bool:
        return any(band.from_sum is not None for band in self.bands)

    @property
    def reporting(self) -> dict[str, Any]:
        """The fields that a bank and a domain share."""
        return {name: getattr(self, name) for name in _Reporting.model_fields}


class Domain(_Reporting):
    """One scale of a bank that has several."""

    name: DomainName
    cut: float | None = Field(None, ge=-20, le=20)
    cut_sum: int | None = None

    @model_validator(mode="after")
    def _one_cut(self) -> Self:
        if self.cut is not None and self.cut_sum is not None:
            raise ValueError(f"give domain {self.name} a 'cut' or a 'cut_sum', not both")
        return self


class About(_Reporting):
    """A bank's description, and the rules by which its scores are reported."""

    format: Literal[1] = 1
    source: str = ""
    population: str = ""
    terms: str = ""
    notes: tuple[str, ...] = ()
    anchors: tuple[str, ...] = ()  # its items that belong to another scale, to which the rest were linked
    added: tuple[str, ...] = ()  # its items that were pretest items, and that the scale's published sum lacks
    gate: Gate | None = None
    latent: FittedDistribution | None = None
    correlations: tuple[tuple[float, ...], ...] = ()  # of the domains, in their order; none means 0
    domains: tuple[Domain, ...] = Field((), max_length=MAX_DOMAINS)

    @model_validator(mode="after")
    def _proper_correlations(self) -> Self:
        size = len(self.correlations)
        if not size:
            return self
        if size != len(self.domains) or any(len(row) != size for row in self.correlations):
            raise ValueError("'correlations' needs one row and one column for each [[domains]] table, in their order")
        matrix = np.array(self.correlations)
        if (matrix != matrix.T).any() or (matrix.diagonal() != 1).any():
            raise ValueError("'correlations' must be symmetric, with 1 on the diagonal")
        if np.linalg.eigvalsh(matrix)[0] < LEAST_EIGENVALUE / 2:
            raise ValueError(
                "these 'correlations' are impossible, or make one domain a copy of the others. Join such domains"
            )
        return self

    def for_some_items(self, title: str, metric: str) -> "About":
        """Return the notes that hold for any part of the bank, and not only for the full form."""
        kept = self.model_dump(include={"source", "population", "reference", "terms", "scale", "latent"})
        return About(title=title, metric=metric, **kept)
