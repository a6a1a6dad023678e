"""Read and write instruments and session records."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from threading import Event, Lock, Thread
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from catengine.embed.instrument import Instrument
from catengine.embed.lineup import Lineup
from catengine.service import audit
from catengine.service.access import SETTLE, Access, Write
from catengine.service.clock import timestamp
from catengine.service.grouping import GroupCommit
from catengine.service.records import Record
from catengine.service.sittings import Sitting
from catengine.service.tables import ALERTS, INSTRUMENTS, INVITATIONS, SERVICE, SESSIONS
from catengine.service.teams import team_of

_PAGE = 2000  # sessions that a snapshot reads at once
_RECENT = 2000  # sessions under way that are kept in memory
_CLOSING_CHECKPOINTS = 4  # attempts, since other workers may be closing too
RECORD_COLUMNS = [SESSIONS.c[field.name] for field in fields(Record)]
_CHANGING = (
    *("revision", "pending", "flagged", "log", "result", "late", "ended", "worsened", "dropped"),
    *("review_until", "receipts", "expires"),
)
_SELECT = sa.select(*RECORD_COLUMNS).where(SESSIONS.c.id == sa.bindparam("id"))
_SELECT_SITTING = sa.select(*RECORD_COLUMNS).where(SESSIONS.c.sitting == sa.bindparam("id"))
_IS_ROW = SESSIONS.c.id == sa.bindparam("key")
_DELETE = SESSIONS.delete().where(_IS_ROW)
Also = Write | Callable[[sa.Connection], None]
"""What must be written in one transaction with a sitting."""


class OpenFlagError(Exception):
    """A session cannot be deleted, because nobody has acknowledged these alerts."""

    def __init__(self, alerts: Sequence[str]) -> None:
        super().__init__("This result has an open flag. Acknowledge that before you delete it.")
        self.alerts = list(alerts)


def in_sitting(sitting: str) -> sa.ColumnElement[bool]:
    return (SESSIONS.c.id == sitting) | (SESSIONS.c.sitting == sitting)


def refuse_open_flags(connection: sa.Connection, sessions: sa.ColumnElement[bool]) -> None:
    """Raise `OpenFlagError` if any of these sessions has one. Lock them first, so that no answer raises one later."""
    is_open = ALERTS.c.session.in_(sa.select(SESSIONS.c.id).where(sessions)), ALERTS.c.state == "open"
    if open_alerts := connection.scalars(sa.select(ALERTS.c.id).where(*is_open)).all():
        raise OpenFlagError(open_alerts)


def _indexed(record: Record) -> dict[str, Any]:
    """Return the columns that are copied from the result of a finished test."""
    return {name: record.result.get(name) if record.ended else None for name in ("classification", "band")}


def _changes(record: Record) -> dict[str, Any]:
    return {name: getattr(record, name) for name in _CHANGING} | _indexed(record) | {"key": record.id}


def remove_sessions(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> int:
    """Delete sessions, and return how many. Later time stamps must still follow theirs, for those who poll."""
    latest = connection.scalar(sa.select(sa.func.max(SESSIONS.c.updated)).where(*conditions))
    if latest is not None:
        connection.execute(SERVICE.update().where(SERVICE.c.latest < latest).values(latest=latest))
    return connection.execute(SESSIONS.delete().where(*conditions)).rowcount


class Published(NamedTuple):
    """A stored instrument, with the time when a service first offered it."""

    instrument: Instrument
    created: str


class Store:
    """The instruments and sessions in one database."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self._sqlite = self.engine.name == "sqlite"
        self.access = Access(self.engine)
        self._recent: dict[str, Sitting] = {}
        self._lineups: dict[str, tuple[Lineup, str | None]] = {}
        self._group = GroupCommit(self.access)
        self._published: dict[str, Published] = {}
        self._closed = Event()
        self._erasing = Lock()
        stamp = self.access.stamp
        self._insert = SESSIONS.insert().inline().values(updated=stamp, team=team_of(sa.bindparam("patient")))
        self._touch = SESSIONS.update().where(_IS_ROW).values(updated=stamp)
        self._update = self._touch.where(
            SESSIONS.c.revision == sa.bindparam("seen"),
            SESSIONS.c.expires.is_not_distinct_from(sa.bindparam("seen_expires")),
        )

    def _write(self, statement: Any, values: dict[str, Any]) -> bool:
        return self.access.atomically(lambda connection: connection.execute(statement, values).rowcount > 0)

    def _write_stamped(self, write: Write, session: str, also: Sequence[Also] = ()) -> bool:
        """Write a sitting's first row in a group commit, and `also` if that changes it. Return whether it did."""
        stamped_at = 0.0

        def work(connection: sa.Connection) -> bool:
            nonlocal stamped_at
            stamped_at = time.monotonic()
            if connection.execute(*write).rowcount == 0:
                return False
            for other in also:
                if isinstance(other, Write):
                    connection.execute(*other)
                else:
                    other(connection)
            return True

        written = self._group.write(session, work)
        if written and time.monotonic() - stamped_at >= SETTLE:  # a list may have stopped waiting for this write
            self._write(SESSIONS.update().where(in_sitting(session)).values(updated=self.access.stamp), {})
        return written

    def publish(self, instrument: Instrument) -> None:
        """Store an instrument unless it is stored, so that sessions can refer to it by its digest."""
        if self.published(instrument.digest) is None:
            insert = (sqlite if self._sqlite else postgresql).insert(INSTRUMENTS).on_conflict_do_nothing()
            row = {"digest": instrument.digest, "created": timestamp(), "content": instrument.model_dump_json()}
            self._write(insert, row)
        published = self.published(instrument.digest)
        assert published is not None
        self._published[instrument.digest] = published._replace(instrument=instrument)

    def published(self, digest: str) -> Published | None:
        if digest not in self._published:
            row = self.access.first(sa.select(INSTRUMENTS).where(INSTRUMENTS.c.digest == digest))
            if row is not None:
                self._published[digest] = Published(Instrument.stored_as(digest, json.loads(row.content)), row.created)
        return self._published.get(digest)

    def instrument(self, digest: str) -> Instrument:
        published = self.published(digest)
        assert published is not None  # a foreign key
        return published.instrument

    def insertion(self, record: Record) -> Write:
        values = {name: value for name, value in vars(record).items() if name != "updated"}
        return Write(self._insert, values | _indexed(record) | {"patient": record.participant})

    def add(self, sitting: Sitting) -> None:
        self._write_stamped(self.insertion(sitting.first), sitting.id)
        self._remember(sitting)

    def get(self, session: str) -> Record | None:
        row = self.access.first(_SELECT, {"id": session})
        return None if row is None else Record(*row)

    def _lineup_of(self, first: Record) -> tuple[Lineup, str | None]:
        """Return the tests that a sitting began with, and its group."""
        key = first.lineup or first.instrument
        if key not in self._lineups:
            if first.lineup:
                self._lineups[key] = Lineup.restored(first.lineup, self.instrument)
            else:
                self._lineups[key] = Lineup.alone(self.instrument(first.instrument)), None
        lineup, group = self._lineups[key]
        return lineup, group or first.group

    def sitting(self, session: str) -> Sitting | None:
        """Return the sitting that a session belongs to."""
        first = self.get(session)
        records = [first] if first else []
        if first and first.sitting:  # read again in one query, so that all are of one revision
            records = [Record(*row) for row in self.access.rows(_SELECT_SITTING, {"id": first.sitting})]
            first = next((record for record in records if record.lineup), None)
        if first is None:
            return None
        lineup, group = self._lineup_of(first)
        by_test = {record.test: record for record in records}
        return Sitting(lineup, group, {test: by_test[test] for test in lineup.tests if test in by_test})

    def last_written(self, session: str) -> Sitting | None:
        """Return what this process last wrote to a sitting, once. Another process may have written since."""
        return self._recent.pop(session, None)

    def _remember(self, sitting: Sitting) -> None:
        if len(self._recent) >= _RECENT:
            self._recent.clear()
        if sitting.pending is not None:
            self._recent[sitting.id] = sitting

    def advance(self, before: Sitting, after: Sitting, also: Sequence[Also] = ()) -> bool:
        """Write a sitting's next revision, and `also` in the same transaction.

        Return False, and write nothing, if the stored sitting is no longer `before`.
        """
        first, *later = after.records.values()
        seen = {"seen": before.first.revision, "seen_expires": before.first.expires}
        others = [
            Write(self._touch, _changes(record)) if record.test in before.records else self.insertion(record)
            for record in later
            if record is not before.records.get(record.test)
        ]
        written = self._write_stamped(Write(self._update, _changes(first) | seen), after.id, [*others, *also])
        if written:
            self._remember(after)
        return written

    def check(self, trial: Record) -> None:
        """Add and remove a record in one transaction, to show that writes succeed."""
        self.access.together(self.insertion(trial), Write(_DELETE, {"key": trial.id}))

    def discard_unused(self, session: str, participant: str | None) -> bool:
        """Remove a session that holds no answer, unless it names another participant or is an invitation's."""
        names_no_other = sa.or_(SESSIONS.c.participant.is_(None), SESSIONS.c.participant == participant)
        unused = SESSIONS.c.id == session, SESSIONS.c.revision == 0, SESSIONS.c.expires.is_(None), names_no_other
        return self.access.atomically(lambda connection: remove_sessions(connection, *unused)) > 0

    def delete(self, session: str, who: audit.Actor, participant: str | None, *also: Write) -> bool:
        """Delete a sitting that has no open flag, and write `also`. Return what `overwrite_deleted` does."""

        def work(connection: sa.Connection) -> None:
            named = sa.select(SESSIONS.c.number, SESSIONS.c.test, SESSIONS.c.battery).where(SESSIONS.c.id == session)
            stored = connection.execute(named.with_for_update()).first()
            refuse_open_flags(connection, in_sitting(session))
            if stored:
                remove_sessions(connection, in_sitting(session))
                taken = f"battery {stored.battery}" if stored.battery else f"test {stored.test}"
                subject = f"session {stored.number} of {taken}"
                connection.execute(audit.entry(who, "deleted", subject, participant))
                for write in also:
                    connection.execute(*write)

        self.access.atomically(work)
        return self.overwrite_deleted()

    def overwrite_deleted(self) -> bool:
        """Leave no copy of what was deleted. Return False if a reader keeps its bytes in SQLite's files for now."""
        self._recent.clear()
        if self.access.checkpoint():
            return True
        Thread(target=self._erase_later, daemon=True).start()
        return False

    def _erase_later(self) -> None:
        with self._erasing:  # each attempt holds up writers briefly, so only one thread tries
            while not self._closed.is_set() and not self.access.checkpoint():
                self._closed.wait(2)

    def close(self) -> None:
        """Leave everything in the database file itself, so that a copy of it is complete."""
        self._closed.set()
        with self._erasing:
            for _ in range(_CLOSING_CHECKPOINTS):
                if self.access.checkpoint():
                    break
        self.engine.dispose()

    @contextmanager
    def snapshot(self) -> Iterator["Snapshot"]:
        is_copy = not self.engine.url.database  # which has one connection, and no writer
        with self.engine.connect() if is_copy else self.access.snapshot() as connection:
            yield Snapshot(self, connection)


class Snapshot:
    """The stored sessions at one moment."""

    def __init__(self, store: Store, connection: sa.Connection) -> None:
        self.instrument, self._connection = store.instrument, connection

    def instruments_used(self) -> dict[str, Instrument]:
        """Return the instruments by digest, in the order of their first sessions."""
        query = (
            sa.select(SESSIONS.c.instrument).group_by(SESSIONS.c.instrument).order_by(sa.func.min(SESSIONS.c.number))
        )
        return {digest: self.instrument(digest) for digest in self._connection.scalars(query).all()}

    def visits(self, records: Sequence[Record]) -> dict[str, str]:
        """Return the visit of each of these sessions that has an invitation."""
        sittings = {record.id: record.sitting_id for record in records if record.vouched}
        invited = INVITATIONS.c.session.in_(set(sittings.values()))
        query = sa.select(INVITATIONS.c.session, INVITATIONS.c.visit).where(invited)
        visits = {row.session: row.visit for row in self._connection.execute(query)}
        return {session: visits[sitting] for session, sitting in sittings.items() if sitting in visits}

    def pages(self, *conditions: sa.ColumnElement[bool]) -> Iterator[list[Record]]:
        """Yield the matching records in the order of their start, in at least one page."""
        was_taken = ~SESSIONS.c.dropped | (SESSIONS.c.revision > 0)
        query = sa.select(SESSIONS.c.number, *RECORD_COLUMNS).where(was_taken, *conditions).order_by(SESSIONS.c.number)
        last = 0
        while True:
            rows = self._connection.execute(query.where(SESSIONS.c.number > last).limit(_PAGE)).all()
            yield [Record(*row[1:]) for row in rows]
            if len(rows) < _PAGE:
                return
            last = rows[-1][0]
