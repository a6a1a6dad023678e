"""A sitting: the sessions that one person takes from one link. A test that is given alone is a sitting of one."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple, Self

import numpy as np

from catengine.cat.earlier import Earlier
from catengine.cat.state import NO_CLASS, SIDES, SKIPPED, UNASKED
from catengine.compute.arrays import Array, Bools
from catengine.embed.instrument import Instrument
from catengine.embed.lineup import Lineup, Place
from catengine.service.clock import from_now, timestamp
from catengine.service.records import Chosen, Record, refuse_many_changes

GRACE = 60  # minutes that a link stays usable after an answer, so that it never expires in the middle of a test
_SIDE_NUMBERS = {name: side for side, name in SIDES.items()}
FindEarlier = Callable[[Instrument], Earlier | None]
"""Gives what a test can use of the participant's earlier sessions."""


def nothing_earlier(_: Instrument) -> None:
    """The `FindEarlier` of someone who is not known."""


class _StoredOutcomes(NamedTuple):
    """One session's result, as a condition reads it."""

    instrument: Instrument
    record: Record

    def flagged(self) -> Bools:
        return np.array([self.record.flagged])

    def side(self, scale: str) -> Array:
        return np.array([_SIDE_NUMBERS.get(self.record.scale_result(scale)["classification"], NO_CLASS)])

    def band(self, scale: str) -> Array:
        band = self.record.scale_result(scale)["band"]
        return np.array([-1 if band is None else self.instrument.scales[scale].band_names.index(band)])

    def level(self, item: int) -> Array:
        asked, responses = self.instrument.bank.items[item], self.record.responses
        if asked.id not in responses:
            return np.array([UNASKED])
        code = responses[asked.id]
        return np.array([SKIPPED if code is None else asked.level(code)])


@dataclass(frozen=True)
class Sitting:
    """`records` has the session of each test that was reached, by the test's name and in the lineup's order.

    The first session's id is the sitting's, and its revision counts every write to the sitting.
    """

    lineup: Lineup
    group: str | None
    records: dict[str, Record]

    @classmethod
    def begin(
        cls,
        lineup: Lineup,
        participant: str | None,
        group: str | None,
        vouched: bool = False,
        earlier: FindEarlier = nothing_earlier,
    ) -> Self:
        group = group and lineup.group_named(group)
        instrument = lineup.first
        own_group = group if instrument.bank.groups else None
        first = Record.begin(instrument, participant, own_group, vouched, earlier(instrument))
        if lineup.battery:
            first = replace(first, battery=lineup.name, sitting=first.id, lineup=lineup.stored(group))
        return cls(lineup, group, {first.test: first})

    def invited(self, invitation: str, expires: str) -> Self:
        """Return a sitting that has just begun, under its invitation's id."""
        sitting = self.first.sitting and invitation
        expires = max(expires, from_now(minutes=GRACE))
        return self.having(replace(self.first, id=invitation, sitting=sitting, expires=expires))

    @property
    def first(self) -> Record:
        return self.records[self.lineup.first.name]

    @property
    def id(self) -> str:
        return self.first.id

    @property
    def asked(self) -> list[Record]:
        """The sessions that the respondent sees."""
        return [record for record in self.records.values() if not record.dropped]

    @property
    def taken(self) -> list[Record]:
        """The sessions that staff see: those that are asked, and those with answers that a change has closed."""
        return [record for record in self.records.values() if record.revision or not record.dropped]

    @property
    def pending(self) -> Place | None:
        for record in self.records.values():
            if record.pending is not None and not record.dropped:
                return Place(record.test, record.pending)
        return None

    @property
    def has_results(self) -> bool:
        """Whether every test has its result. Only pretest items can be left."""
        return all(record.ended for record in self.asked)

    @property
    def flagged(self) -> bool:
        return any(record.flagged for record in self.records.values())

    @property
    def reviewing(self) -> bool:
        until = self.first.review_until
        return until is not None and timestamp() < until

    @property
    def expired(self) -> bool:
        expires = self.first.expires
        return expires is not None and expires <= timestamp()

    @property
    def closed(self) -> bool:
        return (self.pending is None and not self.reviewing) or self.expired

    def answers(self) -> Iterator[tuple[Place, int | None]]:
        """Yield each item that the respondent can change, with its present answer, in the order asked."""
        by_test = []
        for record in self.asked:
            first_times = {item: time for item, _, time in reversed(record.log)}
            responses = record.responses.items()
            by_test.append([(first_times[item], Place(record.test, item), code) for item, code in responses])
        for _, place, code in heapq.merge(*by_test, key=lambda answer: answer[0]):
            yield place, code

    def having(self, record: Record) -> Self:
        """Return the sitting with this session, in place of any that its test has."""
        records = self.records | {record.test: record}
        return type(self)(
            self.lineup, self.group, {test: records[test] for test in self.lineup.tests if test in records}
        )

    def _session_of(self, test: str, earlier: FindEarlier) -> Record:
        """Return a test's session. One that begins now counts as dropped until its turn is known to have come."""
        if test in self.records:
            return self.records[test]
        instrument, first = self.lineup.tests[test], self.first
        group = self.group if instrument.bank.groups else None
        record = Record.begin(instrument, first.participant, group, first.vouched, earlier(instrument))
        return replace(record, battery=first.battery, sitting=first.id, dropped=True)

    def _is_called_for(self, test: str) -> bool:
        conditions = self.lineup.conditions[test]
        for read, condition in conditions:
            record = self.records.get(read)
            if record and not record.dropped and condition.is_met(_StoredOutcomes(self.lineup.tests[read], record))[0]:
                return True
        return not conditions

    def _with_conditions_applied(self, earlier: FindEarlier) -> Self:
        """Open and close the tests in order, up to the first that has no result yet."""
        sitting = self
        for test in self.lineup.tests:
            is_asked = sitting._is_called_for(test)
            if is_asked or test in sitting.records:
                record = sitting._session_of(test, earlier)
                if record.dropped == is_asked:
                    sitting = sitting.having(replace(record, dropped=not is_asked))
                if is_asked and not record.ended:
                    break
        return sitting

    def after(
        self,
        choices: Sequence[tuple[str, Chosen]],
        earlier: FindEarlier = nothing_earlier,
        *,
        review: timedelta | None = None,
        finish: bool = False,
        receipts: Sequence[str] = (),
        repeated: Sequence[tuple[str, Chosen]] = (),
    ) -> Self:
        """Return the next revision, with these choices, each of which stands beside the name of its test.

        If they leave no question, the answers stay open to change for `review`, unless they come with `finish`.
        `receipts` are their keys. `repeated` are the same device's earlier choices, which are stored already.
        """
        sitting, closed = self, self.closed
        for test in dict.fromkeys(test for test, _ in choices):
            new, stored = ([choice for of, choice in given if of == test] for given in (choices, repeated))
            record = sitting._session_of(test, earlier)
            sitting = sitting.having(record.after(self.lineup.tests[test], new, stored, closed))
        until, expires = self.first.review_until, self.first.expires
        if not closed:
            sitting = sitting._with_conditions_applied(earlier)
            expires = expires and max(expires, from_now(minutes=GRACE))
            if sitting.pending is not None:
                until = None
            elif review is not None:
                until = from_now(seconds=review.total_seconds())
        receipts = [*self.first.receipts, *receipts]
        refuse_many_changes(len(receipts), sum(len(record.responses) for record in sitting.records.values()))
        until = None if finish else until
        revision = self.first.revision + 1
        first = replace(sitting.first, revision=revision, receipts=receipts, review_until=until, expires=expires)
        return sitting.having(first)

    def with_refused(self, place: Place, response: int | None, earlier: FindEarlier) -> Self | None:
        """Return the next revision if an answer that is refused must still raise a flag, and otherwise None."""
        instrument = self.lineup.tests[place.test]
        record = self._session_of(place.test, earlier).with_refused(instrument, place.item, response)
        if record is None:
            return None
        sitting = self.having(record)
        if not self.closed:
            sitting = sitting._with_conditions_applied(earlier)
        until = self.first.review_until if sitting.pending is None else None
        return sitting.having(replace(sitting.first, revision=self.first.revision + 1, review_until=until))
