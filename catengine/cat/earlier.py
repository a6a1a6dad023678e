"""What a person's earlier sessions do to the next one: their θ helps to choose items, and their items are avoided."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from catengine.cat.plan import Plan
from catengine.cat.result import Result
from catengine.cat.stepper import NO_STEERING, Steering
from catengine.cat.walk import Tests
from catengine.compute.arrays import Bools, Floats
from catengine.errors import expect
from catengine.spec.protocol import Normal, Protocol
from catengine.spec.rules import MAX_AVOIDED
from catengine.spec.schema import Frozen

_RETEST = 0.7  # the correlation of θ between two occasions, as selection assumes it
_THETA_LIMIT, _LEAST_SE, _MOST_SE = 20, 0.05, 20


class Earlier(Frozen):
    """All that a session keeps of the same person's earlier ones."""

    mean: float | None = None  # the last θ
    sd: float | None = None  # its SE
    shown: tuple[tuple[str, ...], ...] = Field((), max_length=MAX_AVOIDED)  # the items of each, oldest first

    @property
    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


def earlier_of(given: Sequence[Result] | Result | Normal | Earlier | None, protocol: Protocol) -> Earlier | None:
    """Return what a protocol can use of earlier results, or None if there is nothing."""
    if given is None or isinstance(given, Earlier):
        return given
    if isinstance(given, Normal):
        return Earlier(mean=given.mean, sd=given.sd)
    results = list(given) if isinstance(given, list | tuple) else [given]
    fields: dict[str, Any] = {}
    for result in results:
        expect(result, Result, "a list of sessions' `result`s, or Normal(mean=θ, sd=SE)")
        assert isinstance(result, Result)
        if result.theta is not None and result.se is not None:
            fields |= {"mean": result.theta, "sd": result.se}
        if n_avoided := protocol.select.avoid_repeats:
            fields["shown"] = [*fields.get("shown", ()), (*result.answers, *result.skipped)][-n_avoided:]
    return Earlier(**fields) if fields else None


class Histories:
    """The earlier sessions of some people under one plan."""

    def __init__(self, plan: Plan, n_people: int) -> None:
        self._plan, self._n_avoided = plan, plan.protocol.select.avoid_repeats
        self._estimates: Floats | None = None
        # An item of the last session is held back most, so that the oldest come back first.
        self._holds = np.zeros((n_people, len(plan.bank)), np.int16) if self._n_avoided else NO_STEERING.holds

    @classmethod
    def of_one(cls, plan: Plan, earlier: Earlier) -> "Histories":
        histories = cls(plan, 1)
        for names in map(set, earlier.shown):
            histories._add_items(np.array([[name in names for name in plan.position]]))
        if earlier.mean is not None and earlier.sd is not None:
            histories._add_estimates(np.array([earlier.mean]), np.array([earlier.sd]))
        return histories

    def add(self, tests: Tests) -> None:
        """Add each person's simulated test."""
        self._add_items(tests.asked(len(self._plan.bank)))
        self._add_estimates(tests.scales["theta"][:, 0], tests.scales["se"][:, 0])

    def _add_items(self, shown: Bools) -> None:
        """Add a session's items, as [person, item]."""
        if self._n_avoided:
            self._holds = np.where(shown, np.int16(self._n_avoided), np.maximum(self._holds - 1, 0))

    def _add_estimates(self, theta: Floats, se: Floats) -> None:
        """Add a session's θ and SE. Who has none keeps the last. A test of several domains uses none."""
        if self._plan.has_domains:
            return
        latest = np.column_stack([theta.clip(-_THETA_LIMIT, _THETA_LIMIT), se.clip(_LEAST_SE, _MOST_SE)])
        has_estimate = np.isfinite(theta) & np.isfinite(se)
        self._estimates = np.where(
            has_estimate[:, None], latest, np.nan if self._estimates is None else self._estimates
        )

    @property
    def steering(self) -> Steering:
        """The items that are held back, and the distribution of θ now, after regression to the mean."""
        if self._estimates is None:
            return Steering(holds=self._holds if self._holds.any() else NO_STEERING.holds)
        prior = self._plan.protocol.prior
        theta, se = self._estimates.T
        sd = np.sqrt((1 - _RETEST**2) * prior.sd**2 + (_RETEST * se) ** 2)
        return Steering(np.column_stack([prior.mean + _RETEST * (theta - prior.mean), sd]), self._holds)
