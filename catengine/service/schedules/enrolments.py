"""Enrol patients, open their visits, and keep their schedules up to date."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy as sa

from catengine.errors import InputError
from catengine.inputs.patients import Invitee
from catengine.service import audit, invitations
from catengine.service.access import Write
from catengine.service.clock import timestamp
from catengine.service.schedules.concern import NONE, concern_for, concern_of
from catengine.service.schedules.schedule import Schedule
from catengine.service.sittings import Sitting
from catengine.service.store import Also, Store
from catengine.service.tables import INVITATIONS, SCHEDULES
from catengine.service.teams import Placement
from catengine.spec.battery import Repeat


class Clinic(NamedTuple):
    """Where patients are enrolled."""

    zone: str
    site: str  # the address on their slips, which their reminders use too unless the service has a `public_url`


def _select(enrolment: Any) -> sa.Select[Any]:
    return sa.select(SCHEDULES).where(SCHEDULES.c.enrolment == enrolment)


def schedule_of(store: Store, enrolment: str) -> Schedule | None:
    row = store.access.first(_select(enrolment))
    return row and Schedule.of(row)


def schedule_of_visit(store: Store, sitting: str) -> Schedule | None:
    enrolment = sa.select(INVITATIONS.c.enrolment).where(INVITATIONS.c.id == sitting).scalar_subquery()
    row = store.access.first(_select(enrolment))
    return row and Schedule.of(row)


def _locked(connection: sa.Connection, enrolment: str) -> Schedule | None:
    row = connection.execute(_select(enrolment).with_for_update()).first()
    return None if row is None else Schedule.of(row)


def _save(connection: sa.Connection, schedule: Schedule) -> None:
    connection.execute(SCHEDULES.update().where(SCHEDULES.c.enrolment == schedule.enrolment), schedule.row)


def _of_patient(patient: str) -> sa.ColumnElement[bool]:
    return SCHEDULES.c.enrolment.in_(sa.select(INVITATIONS.c.id).where(invitations.is_of(patient)))


def reminders_stopped(store: Store, patient: str) -> str | None:
    """Return when a patient stopped their reminders, unless staff have since stored an address at their wish."""
    latest = sa.select(SCHEDULES.c.stopped).join(INVITATIONS).where(invitations.is_of(patient))
    row = store.access.first(latest.order_by(INVITATIONS.c.number.desc()).limit(1))
    return row and row.stopped  # type: ignore[no-any-return]


def schedule_for(person: Invitee, repeat: Repeat, zone: str, enrolment: str = "") -> Schedule:
    """Return a new schedule for a person whose visit is their start date."""
    try:
        return Schedule.begin(enrolment, repeat, zone, date.fromisoformat(person.visit), person.email)
    except InputError as error:
        raise InputError(f"Patient {person.patient}: " + error.message) from None


def enrol(
    store: Store,
    battery: str,
    repeat: Repeat,
    people: Sequence[Invitee],
    clinic: Clinic,
    placement: Placement,
    who: audit.Actor,
) -> str:
    """Give each person a link and a schedule, and return their batch's name.

    One who has a schedule keeps it, unless its last visit has closed.
    """
    prospects = invitations.prospects(store, battery, people, True, placement).values()
    known = {prospect.invitee.patient for prospect in prospects if prospect.known and not prospect.invitation}
    concerns = {patient: concern_for(store, patient) for patient in known}
    stopped = {patient: reminders_stopped(store, patient) for patient in known}
    of_known = sa.func.lower(INVITATIONS.c.participant).in_([sa.func.lower(patient) for patient in known])
    lapsed = invitations.LINKS.where(of_known, INVITATIONS.c.test == battery, SCHEDULES.c.state == "running")

    def work(connection: sa.Connection) -> str:
        batch, _, new = invitations.list_people(connection, battery, people, True, placement, who)
        patients = {person.patient for person in new}
        invitations.end(connection, [row for row in connection.execute(lapsed) if row.participant in patients], who)
        schedules = []
        for person, row in new.items():
            time = stopped.get(person.patient)
            schedule = schedule_for(person._replace(email=None) if time else person, repeat, clinic.zone, row["id"])
            schedule = replace(schedule, site=clinic.site, concern=concerns.get(person.patient, NONE), stopped=time)
            schedules.append(schedule.row)
            row["expires"] = schedule.expires
        if new:
            connection.execute(INVITATIONS.insert(), list(new.values()))
            connection.execute(SCHEDULES.insert(), schedules)
        return batch

    return store.access.atomically(work, exclusive=True)


def _visits(enrolment: str) -> sa.Select[Any]:
    return sa.select(INVITATIONS).where(INVITATIONS.c.enrolment == enrolment, INVITATIONS.c.revoked.is_(None))


def latest_sitting(store: Store, enrolment: str) -> Sitting | None:
    latest = store.access.first(_visits(enrolment).order_by(INVITATIONS.c.turn.desc()).limit(1))
    return latest and store.sitting(latest.id)


def due_invitation(store: Store, enrolment: Any) -> Any:
    """Return the invitation of the visit that is due, which is made when it is first wanted; None if none is due."""

    def work(connection: sa.Connection) -> Any:
        schedule = _locked(connection, enrolment.id)
        turn = schedule.due_turn() if schedule else None
        if schedule is None or turn is None:
            return None
        of_turn = _visits(enrolment.id).where(INVITATIONS.c.turn == turn)
        if connection.execute(of_turn).first() is None:
            inherited = {name: enrolment._mapping[name] for name in ("test", "participant", "group", "team")}
            times = {"created": timestamp(), "expires": timestamp(schedule.calendar.window(turn).closes)}
            place = {"enrolment": enrolment.id, "turn": turn, "visit": schedule.calendar.name(turn)}
            identity = {"id": secrets.token_hex(16), "code": "", "batch": ""}
            connection.execute(INVITATIONS.insert(), inherited | times | place | identity)
        return connection.execute(of_turn).one()

    schedule = schedule_of(store, enrolment.id)
    return store.access.atomically(work) if schedule and schedule.due_turn() is not None else None


def _setting_concern(patient: str, concern: int, *conditions: sa.ColumnElement[bool]) -> Write:
    return Write(SCHEDULES.update().where(_of_patient(patient), *conditions).values(concern=concern))


def _is_enrolled(store: Store, patient: str) -> bool:
    return bool(store.access.scalar(sa.select(sa.exists().where(_of_patient(patient)))))


def reassess(store: Store, patient: str) -> None:
    """Set the concern of a patient's schedules anew, from the results that are stored."""
    if _is_enrolled(store, patient):
        store.access.together(_setting_concern(patient, concern_for(store, patient)))


def _record_visit(sitting: Sitting, connection: sa.Connection) -> None:
    """Move a schedule past a visit that is finished, or back to one that has been reopened."""
    visit = connection.execute(sa.select(INVITATIONS).where(INVITATIONS.c.id == sitting.id)).first()
    if visit and visit.enrolment and (schedule := _locked(connection, visit.enrolment)):
        _save(connection, schedule.finished(visit.turn) if sitting.has_results else schedule.reopened(visit.turn))


def progress_between(store: Store, before: Sitting, after: Sitting) -> list[Also]:
    """Return what a write to a sitting changes in its patient's schedules.

    Any answer can raise their concern. Only a finished sitting can lower it.
    """
    patient = after.first.participant
    if patient is None or not after.first.vouched:
        return []
    writes: list[Also] = []
    if after.has_results != before.has_results and after.first.expires and not before.closed:
        writes.append(partial(_record_visit, after))
    concern, earlier_concern = concern_of(after), concern_of(before)
    if concern > earlier_concern and (before.closed or not after.has_results):
        writes.append(_setting_concern(patient, concern, SCHEDULES.c.concern < concern))
    elif after.has_results and (concern != earlier_concern or not before.has_results) and _is_enrolled(store, patient):
        writes.append(_setting_concern(patient, concern_for(store, patient, after)))
    return writes


def change(
    store: Store, enrolment: Any, how: Callable[[Schedule], Schedule], who: audit.Actor, action: str, what: str
) -> None:
    """Change a schedule for a member of staff. A pause or a move ends a visit that is under way."""

    def work(connection: sa.Connection) -> None:
        before = _locked(connection, enrolment.id)
        after = before and how(before)
        if before is None or after is None or after == before:
            return
        _save(connection, after)
        connection.execute(INVITATIONS.update().where(INVITATIONS.c.id == enrolment.id).values(expires=after.expires))
        if (after.state, after.calendar) != (before.state, before.calendar):
            unfinished = _visits(enrolment.id).where(INVITATIONS.c.turn >= before.next_turn)
            invitations.end_links(connection, [visit.id for visit in connection.execute(unfinished)])
        connection.execute(audit.entry(who, action, f"{what} of battery {enrolment.test}", enrolment.participant))

    store.access.atomically(work)


def with_stop_token(store: Store, token: str) -> Any:
    """Return the enrolment whose reminders this token stops, or None."""
    query = sa.select(INVITATIONS, SCHEDULES.c.email).join(SCHEDULES).where(SCHEDULES.c.stop_token == token)
    return store.access.first(query)


def stop_reminders(store: Store, enrolment: Any, who: audit.Actor) -> None:
    """Erase an address from all of a patient's schedules, at their own wish."""
    own = _of_patient(enrolment.participant)
    erase = SCHEDULES.update().where(own, sa.func.lower(SCHEDULES.c.email) == sa.func.lower(enrolment.email))

    def work(connection: sa.Connection) -> None:
        if connection.execute(erase.values(email=None, remind_at=None, stopped=timestamp())).rowcount:
            connection.execute(audit.entry(who, "stopped", "the reminders by email", enrolment.participant))

    if enrolment.email is not None:
        store.access.atomically(work)
