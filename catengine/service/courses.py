"""A patient's course: their results on one scale, whether it was given alone, in a battery or as a domain."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from catengine.cat.earlier import Earlier
from catengine.cat.plans import plan_for
from catengine.cat.scale_plan import ScalePlan
from catengine.cat.state import SKIPPED, UNASKED
from catengine.compute.arrays import Levels
from catengine.embed.instrument import Instrument
from catengine.scoring.change import Courses
from catengine.service.records import Record
from catengine.service.store import Store
from catengine.service.tables import SESSIONS

_MOST_SKIPPED = 1 / 3  # of the items that were shown


class Point(NamedTuple):
    """One session's result on one of its scales."""

    instrument: Instrument
    record: Record
    scale: str

    @property
    def plan(self) -> ScalePlan:
        return plan_for(self.instrument.bank, self.instrument.protocol, self.record.group).scales[self.scale]

    @property
    def figures(self) -> dict[str, Any]:
        """Its result. A domain's θ rests on its own answers, so that a fall in the others cannot hide a rise."""
        if not self.record.ended:
            return {}
        result = self.record.scale_result(self.scale)
        return result | {"theta": result["own_theta"], "se": result["own_se"]} if self.scale else result

    @property
    def is_sound(self) -> bool:
        """Whether it has a score that rests on answers. After many skips, that is mostly the population's mean."""
        own = self.instrument.scales[self.scale].position
        responses = [code for item, code in self.record.responses.items() if item in own]
        return self.figures.get("theta") is not None and responses.count(None) <= _MOST_SKIPPED * len(responses)

    @property
    def time(self) -> str:
        return self.record.ended or self.record.updated


def fullest(points: Iterable[Point]) -> Point:
    """Return the result that stands for a visit which has several on one scale, such as a screener and a full form."""
    return max(points, key=lambda point: point.figures.get("n_items", -1))


def _levels(plan: ScalePlan, record: Record, width: int) -> Levels:
    levels = np.full(len(plan.bank), UNASKED, np.int8)
    for item, code in record.responses.items():
        if (j := plan.position.get(item)) is not None:
            levels[j] = SKIPPED if code is None else plan.bank.items[j].level(code)
    return np.pad(plan.past_gate(levels[None])[0], (0, width - len(levels)), constant_values=UNASKED)


def compared(points: Sequence[Point]) -> tuple[Courses, dict[str, Any]]:
    """Compare results, oldest first, under the rule for change of the last. Return them with their changes."""
    plans = [point.plan for point in points]
    distinct = list(dict.fromkeys(reversed(plans)))  # the first gives the rule
    width = max(len(plan.bank) for plan in distinct)
    names = ("theta", "se", "expected_sum", "sum")
    figures = np.array([[point.figures.get(name) for name in names] for point in points], float)
    courses = Courses(
        scales=distinct,
        member=np.array([distinct.index(plan) for plan in plans]),
        levels=np.array([_levels(plan, point.record, width) for plan, point in zip(plans, points, strict=True)]),
        scores=figures[:, :2],
        who=np.zeros(len(points), np.int64),
        time=np.array([datetime.fromisoformat(point.time).timestamp() for point in points]),
        is_sound=np.array([point.is_sound for point in points]),
    )
    # The sums are rounded, so that a change is the difference of the totals that are shown.
    return courses, courses.columns(figures[:, 2].round(), figures[:, 3])


class History:
    """A patient's finished sessions that are vouched for, apart from those of one sitting. It reads on demand."""

    def __init__(self, store: Store, patient: str | None, apart_from: str = "") -> None:
        self._store, self._patient, self._apart_from = store, patient, apart_from

    @cached_property
    def _sittings(self) -> list[list[Any]]:
        """The ids and instruments of each one's sessions, oldest first."""
        if self._patient is None:
            return []
        stored = SESSIONS.c
        query = sa.select(stored.id, stored.instrument, stored.sitting, stored.ended, stored.number).where(
            stored.participant == self._patient, stored.vouched
        )
        rows = [row for row in self._store.access.rows(query) if row.ended]
        sittings: dict[str, list[Any]] = {}
        for row in sorted(rows, key=lambda row: (row.ended, row.number)):
            sittings.setdefault(row.sitting or row.id, []).append(row)
        return [sessions for sitting, sessions in sittings.items() if sitting != self._apart_from]

    def _sound_points(self, sessions: list[Any], metric: tuple[str, bool]) -> list[Point]:
        points = []
        for row in sessions:
            instrument = self._store.instrument(row.instrument)
            for scale, own_metric in instrument.metrics.items():
                if own_metric == metric and (record := self._store.get(row.id)) is not None:
                    points.append(Point(instrument, record, scale))
        return [point for point in points if point.is_sound]

    def _first_among(self, sittings: Iterable[list[Any]], metric: tuple[str, bool], test: str | None) -> Point | None:
        """Of a visit with several results on the scale, take that of the same `test`, so that like meets like."""
        for sessions in sittings:
            if points := self._sound_points(sessions, metric):
                return fullest([point for point in points if point.record.test == test] or points)
        return None

    def first(self, metric: tuple[str, bool], test: str | None = None) -> Point | None:
        return self._first_among(self._sittings, metric, test)

    def last(self, metric: tuple[str, bool], test: str | None = None) -> Point | None:
        return self._first_among(reversed(self._sittings), metric, test)

    def _shown_before(self, instrument: Instrument) -> list[list[str]]:
        """Return the items of the last visits that share a scale with a test, as many as its protocol avoids."""
        metrics = set(instrument.metrics.values())
        shown: list[list[str]] = []
        for sessions in reversed(self._sittings):
            if len(shown) == instrument.protocol.select.avoid_repeats:
                break
            alike = [row for row in sessions if metrics & set(self._store.instrument(row.instrument).metrics.values())]
            records = [record for row in alike if (record := self._store.get(row.id)) is not None]
            if records:
                shown.insert(0, [item for record in records for item in record.responses])
        return shown

    def earlier(self, instrument: Instrument, with_theta: bool) -> Earlier | None:
        """Return what a test can use of these sessions to choose items."""
        fields: dict[str, Any] = {}
        if with_theta and instrument.takes_earlier and (last := self.last(instrument.metrics[""])):
            fields |= {"mean": last.figures["theta"], "sd": last.figures["se"]}
        if instrument.protocol.select.avoid_repeats and (shown := self._shown_before(instrument)):
            fields["shown"] = shown
        return Earlier(**fields) if fields else None
