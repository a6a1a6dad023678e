"""The fields of a result, declared once.

Sessions, the tables of `score` and `simulate`, the service's API, its exports and FHIR all derive from these fields.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin


def _reported(label: str, *, in_fhir: bool = True) -> dict[str, Any]:
    """Declare a value that each scale reports. `columns.scale_columns` computes it."""
    return {"label": label, "in_fhir": in_fhir}


@dataclass(frozen=True)
class Result:
    """A session's result so far.

    Attributes
    ----------
    theta, se : float or None
        The estimate and its standard error. They are None with no answers, or when the MLE is unbounded.
    unbounded : {"low", "high", None}
        The side on which the MLE is unbounded.
    score, score_se : float or None
        The same on the reporting scale, if there is one.
    n_items : int
        The number of answers.
    stopped_by : str or None
        The rule that ended the test.
    classification : {"above", "below", None}
        The side of the cut-off, once the test is over.
    decided : bool or None
        False where no rule gave the class, so that it was forced at the end.
    answers : dict
        Each answered item's code, in the order asked. Those of pretest items are in `Session.responses` alone.
    skipped : tuple of str
        The items that were shown and not answered.
    flags : tuple of str
        The critical items that were endorsed at any time.
    unanswered_critical : tuple of str
        The critical items that were skipped.
    sum : int or None
        The observed sum, if every item is answered.
    expected_sum : float or None
        The answers given, plus what the other items are expected to add.
    sum_low, sum_high : int or None
        The 95% prediction interval of the full form's sum.
    band : str or None
        The most likely severity band, if the bank has bands.
    band_probability : float or None
        Its probability, which is 1 only if no further answer could change the band.
    floor_probability : float or None
        For a bank with a floor, the probability that this person gives the lowest answer to any item. `theta` holds
        for a person who does not.
    full_form : bool
        Whether this person is asked every item whatever their answers: by the protocol's `full_form_share`, or
        because it asks that of everyone.
    domains : dict of str to DomainResult
        For a bank with domains, each domain's result. The test as a whole then has no θ, sum or band. It is above if
        any domain is.

    Examples
    --------
    >>> session = ce.Session(ce.load_bank("phq9"), ce.load_protocol("phq9-short"))
    >>> session.answer("phq2", 0)
    >>> session.skip("phq9")
    >>> session.result.unanswered_critical
    ('phq9',)
    """

    theta: float | None = field(metadata=_reported("θ"))
    se: float | None = field(metadata=_reported("Standard error of θ"))
    unbounded: Literal["low", "high"] | None
    score: float | None = field(metadata=_reported("Score on the reporting scale"))
    score_se: float | None = field(metadata=_reported("Standard error of that score", in_fhir=False))
    n_items: int = field(metadata=_reported("Number of answers", in_fhir=False))
    stopped_by: str | None = field(metadata=_reported("Rule that ended the test", in_fhir=False))
    classification: Literal["above", "below"] | None = field(metadata=_reported("Side of the cut-off"))
    decided: bool | None = field(metadata=_reported("Decided by a rule, rather than forced"))
    answers: dict[str, int]
    skipped: tuple[str, ...]
    flags: tuple[str, ...]
    unanswered_critical: tuple[str, ...]
    sum: int | None = field(metadata=_reported("Observed sum"))
    expected_sum: float | None = field(metadata=_reported("Expected sum of the full form"))
    sum_low: int | None = field(metadata=_reported("Lower end of the sum's 95% interval"))
    sum_high: int | None = field(metadata=_reported("Upper end of the sum's 95% interval"))
    band: str | None = field(metadata=_reported("Most likely severity band"))
    band_probability: float | None = field(metadata=_reported("Probability of that band"))
    floor_probability: float | None = field(default=None, kw_only=True, metadata=_reported("Probability of the floor"))
    full_form: bool = field(default=False, kw_only=True)
    domains: "dict[str, DomainResult]" = field(default_factory=dict, kw_only=True)


@dataclass(frozen=True)
class DomainResult(Result):
    """One domain's result. Its `theta` borrows from the other domains; its class, band and sums do not.

    Attributes
    ----------
    own_theta, own_se : float or None
        The estimate from this domain's answers alone.
    """

    own_theta: float | None = field(metadata=_reported("θ from this domain's answers alone", in_fhir=False))
    own_se: float | None = field(metadata=_reported("Standard error of that θ", in_fhir=False))


class ResultField(NamedTuple):
    """A value that each scale reports."""

    name: str
    annotation: Any
    kind: type  # of its values: float, int, bool or str
    label: str
    in_fhir: bool

    def from_cell(self, cell: Any) -> Any:
        """Return a column's cell as this field's value."""
        return None if cell is None or cell != cell else self.kind(cell)  # only NaN differs from itself


def _reported_fields(result_type: type) -> list[ResultField]:
    reported = []
    for declared in fields(result_type):
        if declared.metadata:
            kind = next((kind for kind in get_args(declared.type) if kind is not NoneType), declared.type)
            kind = str if get_origin(kind) is Literal else kind
            reported.append(ResultField(declared.name, declared.type, kind, **declared.metadata))  # type: ignore[arg-type]
    return reported


SCALE_FIELDS = _reported_fields(Result)
_OWN_ESTIMATE = _reported_fields(DomainResult)[len(SCALE_FIELDS) :]
# The two estimates stand side by side, and no domain has a floor.
DOMAIN_FIELDS = [*SCALE_FIELDS[:2], *_OWN_ESTIMATE, *SCALE_FIELDS[2:-1]]


def column_names(columns: Iterable[tuple[str, str]]) -> list[str]:
    """Return the headers of a table's columns, from each one's domain and name. The whole test's domain is "".

    A domain's column is ``NAME_DOMAIN``. Two that would then be the same are both ``NAME:DOMAIN``, which no name holds.
    """
    columns = list(columns)
    usual = [f"{name}_{domain}" if domain else name for domain, name in columns]
    counts = Counter(usual)
    return [
        f"{name}:{domain}" if domain and counts[header] > 1 else header
        for header, (domain, name) in zip(usual, columns, strict=True)
    ]
