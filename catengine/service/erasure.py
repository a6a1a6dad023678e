"""All that is held about one patient: to count it, to export it, and to erase it."""

from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from catengine.inputs.identity import id_key
from catengine.service import audit
from catengine.service.access import Access, UnavailableError
from catengine.service.clock import timestamp
from catengine.service.invitations import is_of
from catengine.service.records import SHORT_ID, Record
from catengine.service.store import RECORD_COLUMNS, Store, refuse_open_flags, remove_sessions
from catengine.service.tables import ALERTS, AUDIT, INVITATIONS, MEMBERS, NOTES, SCHEDULES, SESSIONS

_OPEN_A_TEST = ("id", "session", "sitting", "enrolment")  # columns whose whole value is a link's secret
_SECRETS = ("code", "stop_token")
WITH_PATIENTS = (SESSIONS, ALERTS, NOTES, INVITATIONS, SCHEDULES, MEMBERS, AUDIT)


class Holdings(NamedTuple):
    """How much is stored under one spelling of an id."""

    patient: str
    team: str | None
    n_sessions: int
    n_invitations: int
    n_open_flags: int


def _sessions_of(patient: str) -> sa.Select[Any]:
    return sa.select(SESSIONS.c.id).where(SESSIONS.c.participant == patient)


def _invitations_of(patient: str) -> sa.Select[Any]:
    return sa.select(INVITATIONS.c.id).where(is_of(patient))


def _alerts_of(patient: str) -> sa.ColumnElement[bool]:
    return ALERTS.c.session.in_(_sessions_of(patient)) | ALERTS.c.enrolment.in_(_invitations_of(patient))


def is_held(patient: str) -> sa.ColumnElement[bool]:
    """Whether anything but the audit log has this id."""
    is_member = sa.exists().where(MEMBERS.c.participant == patient)
    return _sessions_of(patient).exists() | _invitations_of(patient).exists() | is_member


def spellings_of(access: Access, typed: str) -> list[str]:
    """Return the stored ids that are the same as this one, or look like it. No index finds them all."""
    wanted = id_key(typed)

    def scan(connection: sa.Connection) -> set[str]:
        spellings: set[str] = set()
        for table in (SESSIONS, INVITATIONS, MEMBERS, AUDIT):
            stored = connection.scalars(
                sa.select(table.c.participant).where(table.c.participant.is_not(None)).distinct()
            )
            spellings.update(patient for patient in stored if id_key(patient) == wanted)
        return spellings

    return sorted(patient for patient in access.read(scan) if not patient.startswith(audit.ERASED))


def holdings(access: Access, typed: str) -> list[Holdings]:
    """Return what is stored under each spelling of a typed id, which may be no more than entries in the audit log."""
    held = []
    for patient in spellings_of(access, typed):
        open_flags = sa.select(ALERTS.c.id).where(ALERTS.c.session.in_(_sessions_of(patient)), ALERTS.c.state == "open")
        links = _invitations_of(patient).where(INVITATIONS.c.enrolment.is_(None))
        counts = [
            sa.select(sa.func.count()).select_from(query.subquery()).scalar_subquery()
            for query in (_sessions_of(patient), links, open_flags)
        ]
        team = sa.select(MEMBERS.c.team).where(MEMBERS.c.participant == patient).scalar_subquery()
        held.append(Holdings(patient, *access.first(sa.select(team, *counts))))
    return held


def _without_secrets(row: dict[str, Any]) -> dict[str, Any]:
    """The file goes to the patient or to others, so it must open no test."""
    short = {name: row[name][:SHORT_ID] for name in _OPEN_A_TEST if row.get(name)}
    return {name: value for name, value in row.items() if name not in _SECRETS} | short


def _session_entry(store: Store, record: Record) -> dict[str, Any]:
    """Return a session's result, with every choice in the words that the patient saw."""
    instrument = store.instrument(record.instrument)
    choices = []
    for is_late, entries in ((False, record.log), (True, record.late)):
        for item, response, time in entries:
            question = instrument.questions[item]
            label = next((option["label"] for option in question["options"] if option["code"] == response), None)
            choice = {"time": time, "item": item, "question": question["text"], "response": response, "answer": label}
            choices.append(choice | {"too_late": is_late})
    return _without_secrets(record.summary(instrument)) | {"choices": choices}


def everything_about(store: Store, log: audit.AuditLog, patient: str) -> dict[str, Any]:
    """Return every record of a patient, as JSON."""

    def rows(table: sa.Table, *conditions: sa.ColumnElement[bool]) -> list[dict[str, Any]]:
        query = sa.select(table).where(*conditions).order_by(*table.primary_key)
        return [dict(row._mapping) for row in store.access.rows(query)]

    sessions = sa.select(*RECORD_COLUMNS).where(SESSIONS.c.participant == patient).order_by(SESSIONS.c.number)
    notes = rows(NOTES, NOTES.c.alert.in_(sa.select(ALERTS.c.id).where(_alerts_of(patient))))
    schedules = rows(SCHEDULES, SCHEDULES.c.enrolment.in_(_invitations_of(patient)))
    return {
        "patient": patient,
        "exported": timestamp(),
        "team": next((row["team"] for row in rows(MEMBERS, MEMBERS.c.participant == patient)), None),
        "sessions": [_session_entry(store, Record(*row)) for row in store.access.rows(sessions)],
        "alerts": [_without_secrets(row) | {"id": row["id"]} for row in rows(ALERTS, _alerts_of(patient))],
        "later_notes": notes,
        "invitations": [_without_secrets(row) for row in rows(INVITATIONS, is_of(patient))],
        "schedules": [_without_secrets(row) for row in schedules],
        "audit_log": rows(AUDIT, log.is_about(patient), AUDIT.c.participant == patient),
    }


def erase(store: Store, log: audit.AuditLog, patient: str, who: audit.Actor) -> Literal["now", "soon", "later"]:
    """Erase a patient who has no open flag, and say when the last of their bytes leave SQLite's files.

    That is soon if a reader holds them, and at a later erasure if there is no room to rewrite the tables.
    """
    is_own = SESSIONS.c.participant == patient

    def work(connection: sa.Connection) -> None:
        # The locks keep a link from being opened, and an answer from raising a flag, meanwhile.
        for query in (_invitations_of(patient), _sessions_of(patient)):
            connection.execute(query.with_for_update()).all()
        refuse_open_flags(connection, is_own)
        connection.execute(ALERTS.delete().where(_alerts_of(patient)))
        remove_sessions(connection, is_own)
        connection.execute(INVITATIONS.delete().where(is_of(patient)))
        connection.execute(MEMBERS.delete().where(MEMBERS.c.participant == patient))
        connection.execute(audit.entry(who, "erased", "a patient", log.pseudonym(patient)))
        connection.execute(log.forgetting(patient))

    store.access.atomically(work, exclusive=True)
    try:
        store.access.rewrite(WITH_PATIENTS)
    except UnavailableError:
        store.overwrite_deleted()
        return "later"
    return "now" if store.overwrite_deleted() else "soon"
