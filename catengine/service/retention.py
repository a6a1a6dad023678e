"""Remove the records that are older than a service's retention period."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event, Thread
from typing import Any

import sqlalchemy as sa

from catengine.service import audit
from catengine.service.access import UnavailableError
from catengine.service.clock import from_now, timestamp
from catengine.service.erasure import is_held
from catengine.service.store import Store, remove_sessions
from catengine.service.tables import ALERTS, INVITATIONS, MEMBERS, NOTES, SESSIONS

EVERY_SECONDS = 3600.0
_BATCH = 200  # in one transaction, so that patients' answers get their turn
_PAUSE = 0.05  # seconds between two, for the other workers


def _old_sittings(before: str) -> sa.Select[Any]:
    """Select the first sessions of sittings with no answer, acknowledgement or note since then, and no open flag."""
    first, part = SESSIONS.c, SESSIONS.alias()
    has_later_note = sa.exists().where(NOTES.c.alert == ALERTS.c.id, NOTES.c.time >= before)
    is_current = (ALERTS.c.state == "open") | (ALERTS.c.acknowledged >= before) | has_later_note
    return sa.select(first.id, first.participant).where(
        first.updated < before,  # every write to a sitting stamps its first session
        first.sitting.is_(None) | (first.sitting == first.id),
        first.expires.is_(None) | (first.expires < timestamp()),
        ~sa.exists().where(ALERTS.c.session == first.id, is_current),
        ~sa.exists().where(part.c.sitting == first.id, ALERTS.c.session == part.c.id, is_current),
    )


def _remove_sittings(connection: sa.Connection, before: str) -> list[Any]:
    old = _old_sittings(before)
    locked = connection.scalars(old.limit(_BATCH).with_for_update(of=SESSIONS)).all()
    rows = connection.execute(old.where(SESSIONS.c.id.in_(locked))).all()  # a flag may have come before the lock
    ids = [row.id for row in rows]
    remove_sessions(connection, SESSIONS.c.id.in_(ids) | SESSIONS.c.sitting.in_(ids))
    return [row.participant for row in rows]


def _remove_invitations(connection: sa.Connection, before: str) -> list[Any]:
    """Remove the links that ended before then and have no session. A schedule goes after its last visit has."""
    visit, own = INVITATIONS.alias(), INVITATIONS.c
    has_visit = sa.exists().where(visit.c.enrolment == own.id)
    has_ended = (own.expires < before) | (own.revoked < before)
    old = sa.select(own.id, own.participant).where(own.session.is_(None), has_ended, ~has_visit)
    rows = connection.execute(old.limit(_BATCH).with_for_update(of=INVITATIONS)).all()
    ids = [row.id for row in rows]
    connection.execute(ALERTS.delete().where(ALERTS.c.enrolment.in_(ids)))
    connection.execute(INVITATIONS.delete().where(own.id.in_(ids)))
    return [row.participant for row in rows]


def _remove_members(connection: sa.Connection, before: str) -> list[Any]:
    patient = MEMBERS.c.participant
    is_invited = sa.exists().where(sa.func.lower(INVITATIONS.c.participant) == sa.func.lower(patient))
    has_session = sa.exists().where(SESSIONS.c.participant == patient)
    old = sa.select(patient).where(MEMBERS.c.since < before, ~is_invited, ~has_session)
    patients = connection.scalars(old.limit(_BATCH)).all()
    connection.execute(MEMBERS.delete().where(patient.in_(patients)))
    return list(patients)


_STEPS = {"a result": _remove_sittings, "an invitation": _remove_invitations, "a place in a team": _remove_members}


class Retention:
    """The thread that removes records after so many `days`. Without them, it does nothing."""

    def __init__(self, store: Store, log: audit.AuditLog, days: int | None) -> None:
        self._store, self._log, self._days = store, log, days
        self._stopping = Event()
        self._thread: Thread | None = None

    def start(self) -> None:
        if self._days and not (self._thread and self._thread.is_alive()):
            self._stopping.clear()
            self._thread = Thread(target=self._run, daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join(2)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with suppress(UnavailableError):  # it is logged, and the next turn tries again
                    self.remove_old_records()
            except Exception as error:  # the thread must go on
                logging.getLogger("catengine").error("Removing old records failed with %s.", type(error).__name__)
            self._stopping.wait(EVERY_SECONDS)

    def _batch(self, what: str, remove: Callable[[sa.Connection, str], list[Any]], connection: sa.Connection) -> int:
        patients = remove(connection, from_now(days=-(self._days or 0)))
        if patients:
            connection.execute(audit.entries(audit.RETENTION, "deleted", [(what, patient) for patient in patients]))
        for patient in set(patients) - {None}:
            if not connection.scalar(sa.select(is_held(patient))):
                connection.execute(self._log.forgetting(patient))
        return len(patients)

    def remove_old_records(self) -> None:
        has_removed = False
        for what, remove in _STEPS.items():
            while self._store.access.atomically(partial(self._batch, what, remove), exclusive=True):
                has_removed = True
                if self._stopping.wait(_PAUSE):
                    return
        if has_removed:
            self._store.overwrite_deleted()
