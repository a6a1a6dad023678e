"""Look stored alerts up, acknowledge them, and add notes."""

import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from fastapi import HTTPException

from catengine.service import audit
from catengine.service.access import Access
from catengine.service.clock import timestamp
from catengine.service.tables import ALERTS, DELIVERIES, NOTES, SESSIONS

MAX_NOTE, MAX_NOTES = 2000, 40_000  # characters in one note, and in all of an alert's
_OF_SESSION = [SESSIONS.c[name] for name in ("participant", "test")]
_SELECT = sa.select(ALERTS, *_OF_SESSION, SESSIONS.c.number.label("session_number")).outerjoin(SESSIONS)
_SELECT = _SELECT.where(ALERTS.c.enrolment.is_(None))  # a patient's reminder is no alert for staff


def find_alert(access: Access, alert: str) -> Any:
    """Return an alert with its session's participant, test and number, or reply with a 404."""
    row = access.first(_SELECT.where(ALERTS.c.id == alert)) if re.fullmatch(r"alert_[0-9a-f]{24}", alert) else None
    if row is None:
        raise HTTPException(404, "There is no such alert. Its session may have been deleted.")
    return row


def acknowledge(access: Access, alert: Any, who: audit.Actor, note: str, repeats: int | None = None) -> bool:
    """Close an alert and end its reminders.

    Return False if it was closed already, or if it has had more `repeats` than the person has seen.
    """
    seen = [] if repeats is None else [ALERTS.c.repeats == repeats]
    close = ALERTS.update().where(ALERTS.c.id == alert.id, ALERTS.c.state == "open", *seen)
    note = note.replace("\0", "").strip()

    def work(connection: sa.Connection) -> bool:
        values = {"acknowledged": timestamp(), "acknowledged_by": who.name, "note": note}
        if not connection.execute(close.values(state="acknowledged", send_at=None, **values)).rowcount:
            return False
        connection.execute(DELIVERIES.delete().where(DELIVERIES.c.alert == alert.id, DELIVERIES.c.reminder > 0))
        subject = f"a flag of session {alert.session_number}"
        connection.execute(audit.entry(who, "acknowledged", subject, alert.participant))
        return True

    return access.atomically(work)


def later_notes(access: Access, alerts: Sequence[str]) -> dict[str, list[Any]]:
    """Return the notes that were added to each of these alerts after its acknowledgement, oldest first."""
    notes: dict[str, list[Any]] = {alert: [] for alert in alerts}
    for note in access.rows(sa.select(NOTES).where(NOTES.c.alert.in_(alerts)).order_by(NOTES.c.number)):
        notes[note.alert].append(note)
    return notes


def add_note(access: Access, alert: Any, who: audit.Actor, note: str) -> bool:
    """Add a later note to an acknowledged alert, with its author and time. Return False if there is no room."""
    note = note.replace("\0", "").strip()
    first = sa.select(ALERTS.c.acknowledged_by, ALERTS.c.note).where(ALERTS.c.id == alert.id).with_for_update()
    later = sa.select(NOTES.c.who, NOTES.c.text).where(NOTES.c.alert == alert.id).order_by(NOTES.c.number)

    def work(connection: sa.Connection) -> bool:
        earlier = [(author, text) for query in (first, later) for author, text in connection.execute(query)]
        if not earlier:  # its session has just been deleted
            return False
        if earlier[-1] == (who.name, note):  # the button was pressed twice
            return True
        if len(note) + sum(len(text) for _, text in earlier) > MAX_NOTES:
            return False
        connection.execute(NOTES.insert(), {"alert": alert.id, "time": timestamp(), "who": who.name, "text": note})
        subject = f"a note to a flag of session {alert.session_number}"
        connection.execute(audit.entry(who, "added", subject, alert.participant))
        return True

    return access.atomically(work)
