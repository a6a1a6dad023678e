"""Personal links. A link holds the id of a session that begins when the link is first opened."""

import re
import secrets
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from catengine.errors import InputError
from catengine.inputs.identity import LOOKALIKES_DIFFER_IN, canonical_id, id_key
from catengine.inputs.patients import Invitee
from catengine.service import audit, teams
from catengine.service.clock import from_now, timestamp
from catengine.service.sittings import Sitting
from catengine.service.store import Store, remove_sessions
from catengine.service.tables import ALERTS, INVITATIONS, MEMBERS, RELISTED, SCHEDULES, SESSIONS
from catengine.spec.schema import digest_of

_CODE_SIGNS = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"  # none that look alike
_CODE_LENGTH = 8
USABLE_STATUSES = ("not started", "under way", "on a schedule", "paused")
STATUSES = (*USABLE_STATUSES, "done", "expired", "revoked", "ended")
_LONGEST_PADDED = 16  # characters in an id with leading zeros
_UNANSWERED = SESSIONS.c.revision == 0  # every answer, skip and flag, even a late one, makes a revision
_EXPIRES = sa.func.coalesce(SESSIONS.c.expires, INVITATIONS.c.expires)
_OWN_LINK = INVITATIONS.c.enrolment.is_(None)  # as opposed to a visit that a schedule's link opened
_LATER_TEST = SESSIONS.alias()


def _any_test(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Whether any session of an invitation's battery meets conditions on `_LATER_TEST`."""
    return sa.exists().where(_LATER_TEST.c.sitting == INVITATIONS.c.id, *conditions).correlate(INVITATIONS)


_DONE = SESSIONS.c.ended.is_not(None) & ~_any_test(_LATER_TEST.c.ended.is_(None), ~_LATER_TEST.c.dropped)
WITH_SESSIONS = sa.select(
    INVITATIONS,
    SESSIONS.c.number.label("session_number"),
    _EXPIRES.label("valid_until"),
    _DONE.label("done"),
    (SESSIONS.c.flagged | _any_test(_LATER_TEST.c.flagged)).label("flagged"),
    ((SESSIONS.c.classification == "above") | _any_test(_LATER_TEST.c.classification == "above")).label("above"),
    SCHEDULES.c.enrolment.is_not(None).label("scheduled"),
    SCHEDULES.c.repeat,
).select_from(INVITATIONS.outerjoin(SESSIONS).outerjoin(SCHEDULES))
LINKS = WITH_SESSIONS.where(_OWN_LINK)


def status() -> sa.Case[str]:
    """Return an invitation's status in SQL, for a query on `WITH_SESSIONS`."""
    return sa.case(
        (SCHEDULES.c.state.in_(["done", "ended", "paused"]), SCHEDULES.c.state),
        (_DONE, "done"),
        (INVITATIONS.c.revoked.is_not(None), "revoked"),
        (_EXPIRES <= timestamp(), "expired"),  # noqa: SIM300
        (SCHEDULES.c.state == "running", "on a schedule"),
        (sa.func.coalesce(SESSIONS.c.revision, 0) > 0, "under way"),
        else_="not started",
    )


def usable() -> sa.ColumnElement[bool]:
    return status().in_(USABLE_STATUSES)


def unused() -> sa.ColumnElement[bool]:
    """Match the invitations whose sessions hold no answer, and the enrolments whose visits hold none."""
    visit, session = INVITATIONS.alias(), SESSIONS.alias()
    answered = sa.exists().where(session.c.id == INVITATIONS.c.session, session.c.revision > 0)
    of_visit = visit.c.enrolment == INVITATIONS.c.id, session.c.id == visit.c.session
    visit_answered = sa.exists().where(*of_visit, session.c.revision > 0)
    return ~answered.correlate(INVITATIONS) & ~visit_answered.correlate(INVITATIONS)


def is_of(patient: str) -> sa.ColumnElement[bool]:
    """Match a stored id exactly, through the index of its lower case."""
    column = INVITATIONS.c.participant
    return (sa.func.lower(column) == sa.func.lower(patient)) & (column == patient)


def of_patient(patient: str) -> sa.ColumnElement[bool]:
    """Match a typed id, whatever its letter case and however Unicode writes its accents."""
    forms = (patient, canonical_id(patient), unicodedata.normalize("NFD", patient))
    return sa.func.lower(INVITATIONS.c.participant).in_([sa.func.lower(form) for form in forms])


class Prospect(NamedTuple):
    """What inviting a patient would do: make a link, or keep the one that they have."""

    invitee: Invitee  # with the id as it is stored, if it is
    known: bool
    invitation: str | None  # the usable or finished one that the patient has for this visit
    done: bool
    team: str | None


def _stored_ids(connection: sa.Connection, patients: set[str]) -> set[str]:
    """Return the stored ids that could be spellings of these. SQL can narrow them down only for ASCII ids."""
    lowered = {id_key(patient).rjust(width, "0") for patient in patients for width in range(_LONGEST_PADDED + 1)}
    lowered |= {spelling for patient in patients for spelling in (patient.lower(), f"{id_key(patient)}.0")}
    stored: set[str] = set()
    # Anyone can type an id into a session that is not vouched, so that settles no spelling.
    for table, is_trusted in ((INVITATIONS, sa.true()), (MEMBERS, sa.true()), (SESSIONS, SESSIONS.c.vouched)):
        column = table.c.participant
        query = sa.select(column).where(column.is_not(None), is_trusted).distinct()
        if all(patient.isascii() for patient in patients):
            query = query.where(sa.func.lower(column).in_(lowered))
        stored.update(connection.scalars(query))
    return stored


def known_ids(connection: sa.Connection, patients: set[str], visible: teams.Teams = None) -> dict[str, str]:
    """Return how each known id is stored. Refuse another spelling of one, which would split a patient's history."""
    stored = sorted(_stored_ids(connection, patients))
    same = {canonical_id(stored_id): stored_id for stored_id in stored}
    alike = {id_key(stored_id): stored_id for stored_id in stored}
    for patient in sorted(patients):
        if patient not in same and id_key(patient) in alike:
            if not teams.may_see(visible, connection.scalar(sa.select(teams.team_of(alike[id_key(patient)])))):
                raise teams.OtherTeamError(patient)  # which does not give the other's id away
            raise InputError(
                f"'{patient}' differs only in {LOOKALIKES_DIFFER_IN} from '{alike[id_key(patient)]}', who is "
                "known here already. Spell it the same if it is the same patient, and otherwise use another id. "
                "If the earlier spelling was a mistake, delete its invitation on the roster."
            )
    return {patient: same[patient] for patient in patients if patient in same}


def _prospects(
    connection: sa.Connection, test: str, people: Sequence[Invitee], scheduled: bool, placement: teams.Placement
) -> dict[Invitee, Prospect]:
    """Match each person with their stored id, and with any link that they keep.

    That is a usable or finished one for the same visit or, if they are to be `scheduled`, any usable enrolment.
    """

    def key(patient: str, visit: str, group: str | None) -> tuple[str | None, ...]:
        return (patient,) if scheduled else (patient, canonical_id(visit), group)

    known = known_ids(connection, {person.patient for person in people}, placement.visible)
    of_known = sa.func.lower(INVITATIONS.c.participant).in_([sa.func.lower(patient) for patient in known.values()])
    kept = (
        status().in_(["on a schedule", "paused"]) if scheduled else status().in_(["not started", "under way", "done"])
    )
    rows = connection.execute(LINKS.where(of_known, INVITATIONS.c.test == test, kept))
    standing = {key(row.participant, row.visit, row.group): row for row in rows if bool(row.scheduled) == scheduled}
    ids = [known.get(person.patient, person.patient) for person in people]
    stored_teams = teams.stored_teams(connection, ids)
    of_any_session = sa.select(SESSIONS.c.participant).where(SESSIONS.c.participant.in_(ids), SESSIONS.c.revision > 0)
    have_answers = set(connection.scalars(of_any_session.distinct()))
    outcomes = {}
    for person in people:
        invitee = person._replace(patient=known.get(person.patient, person.patient))
        earlier = standing.get(key(invitee.patient, invitee.visit, invitee.group))
        is_known = person.patient in known
        has_records = is_known or invitee.patient in have_answers
        team = placement.team_for(invitee.patient, stored_teams.get(invitee.patient), has_records)
        if earlier is None:
            outcomes[person] = Prospect(invitee, is_known, invitation=None, done=False, team=team)
        else:
            outcomes[person] = Prospect(invitee, is_known, invitation=earlier.id, done=bool(earlier.done), team=team)
    return outcomes


def prospects(
    store: Store, test: str, people: Sequence[Invitee], scheduled: bool, placement: teams.Placement
) -> dict[Invitee, Prospect]:
    """Say what inviting or enrolling would do for each of these people, and store nothing."""
    return store.access.read(lambda connection: _prospects(connection, test, people, scheduled, placement))


def _new_invitation(prospect: Prospect) -> dict[str, Any]:
    """Return the columns that differ between a list's invitations. The code is what a patient types on a tablet."""
    invitee = prospect.invitee
    return {
        "id": secrets.token_hex(16),
        "code": "".join(secrets.choice(_CODE_SIGNS) for _ in range(_CODE_LENGTH)),
        "participant": invitee.patient,
        "visit": invitee.visit,
        "group": invitee.group,
        "team": prospect.team,
    }


class Listed(NamedTuple):
    batch: str
    kept: list[str]  # the invitations that people have already
    new: dict[Invitee, dict[str, Any]]  # the others' rows, which lack `expires` and are not stored yet


def list_people(
    connection: sa.Connection,
    test: str,
    people: Sequence[Invitee],
    scheduled: bool,
    placement: teams.Placement,
    who: audit.Actor,
) -> Listed:
    """Put people in their team, and the links that they keep on their list. Return the rows of those that they need."""
    today = timestamp()[:10]
    batch = digest_of([test, [(person.patient, person.visit, person.group) for person in people], today])
    planned = _prospects(connection, test, people, scheduled, placement).values()
    if placement.team:
        joining = [prospect.invitee.patient for prospect in planned if prospect.team == placement.team]
        teams.assign(connection, joining, placement.team, who)
    action, what = ("enrolled", f"in battery {test}") if scheduled else ("invited", f"to test {test}")
    patients = dict.fromkeys(prospect.invitee.patient for prospect in planned)
    connection.execute(audit.entries(who, action, [(f"a patient {what}", patient) for patient in patients]))
    kept = [prospect.invitation for prospect in planned if prospect.invitation]
    connection.execute(RELISTED.delete().where(RELISTED.c.batch == batch))
    if kept:
        connection.execute(RELISTED.insert(), [{"batch": batch, "invitation": invitation} for invitation in kept])
    common = {"batch": batch, "test": test, "created": timestamp()}
    uninvited = [prospect for prospect in planned if not prospect.invitation]
    return Listed(batch, kept, {prospect.invitee: _new_invitation(prospect) | common for prospect in uninvited})


def invite(
    store: Store, test: str, people: Sequence[Invitee], days: int, placement: teams.Placement, who: audit.Actor
) -> str:
    """Make the invitations, and return their batch's name. A patient and visit keep a usable or finished link."""
    expires = from_now(days=days)

    def work(connection: sa.Connection) -> str:
        batch, kept, new = list_people(connection, test, people, False, placement, who)
        for table in (INVITATIONS, SESSIONS):
            ends_sooner = table.c.id.in_(kept), table.c.expires < expires
            connection.execute(table.update().where(*ends_sooner).values(expires=expires))
        if new:
            connection.execute(INVITATIONS.insert(), [row | {"expires": expires} for row in new.values()])
        return batch

    return store.access.atomically(work, exclusive=True)


def on_list(batch: str) -> sa.ColumnElement[bool]:
    """Match the invitations that a list made, and the earlier ones that it kept."""
    made = sa.select(INVITATIONS.c.id).where(INVITATIONS.c.batch == batch).correlate(None)
    kept = sa.select(RELISTED.c.invitation).where(RELISTED.c.batch == batch)
    return INVITATIONS.c.id.in_(made.union(kept))


def is_new() -> sa.ColumnElement[bool]:
    """Whether the patient's id has no answers and stands on no other list, as happens after a typing error."""
    other = INVITATIONS.alias()
    session = SESSIONS.alias()
    invited = sa.func.lower(other.c.participant) == sa.func.lower(INVITATIONS.c.participant)
    invited &= other.c.enrolment.is_(None)
    answered = session.c.participant == INVITATIONS.c.participant, session.c.revision > 0, session.c.vouched
    return ~sa.exists().where(invited, other.c.batch != INVITATIONS.c.batch) & ~sa.exists().where(*answered)


def find_invitation(store: Store, session: str) -> Any:
    return store.access.first(WITH_SESSIONS.where(INVITATIONS.c.id == session))


def invitation_with_code(store: Store, typed: str) -> Any:
    """Return the one usable invitation that has this code, or None."""
    code = re.sub(r"[^A-Z0-9]", "", typed.upper())
    matches = store.access.rows(LINKS.where(INVITATIONS.c.code == code, usable()))
    return matches[0] if len(matches) == 1 else None


def accept(store: Store, invitation: Any, sitting: Sitting) -> None:
    """Store a new sitting as an invitation's, unless that has one or has ended meanwhile."""
    record = sitting.invited(invitation.id, invitation.expires).first
    is_this = INVITATIONS.c.id == invitation.id
    unopened = (
        is_this,
        INVITATIONS.c.session.is_(None),
        INVITATIONS.c.revoked.is_(None),
        INVITATIONS.c.expires > timestamp(),
    )

    def work(connection: sa.Connection) -> None:
        if connection.execute(sa.select(INVITATIONS.c.id).where(*unopened).with_for_update()).first():
            connection.execute(*store.insertion(record))
            connection.execute(INVITATIONS.update().where(is_this).values(session=record.id))

    store.access.atomically(work)


def end_links(connection: sa.Connection, ids: Sequence[str]) -> None:
    """End these invitations' links, and with them any sessions under way."""
    now = timestamp()
    connection.execute(INVITATIONS.update().where(INVITATIONS.c.id.in_(ids)).values(revoked=now))
    connection.execute(SESSIONS.update().where(SESSIONS.c.id.in_(ids)).values(expires=now))


def _subject(invitation: Any) -> str:
    return (
        f"battery {invitation.test}, from {invitation.visit}" if invitation.scheduled else f"visit {invitation.visit}"
    )


def end(connection: sa.Connection, invitations: Sequence[Any], who: audit.Actor) -> None:
    """End these invitations. That ends the schedule of an enrolment, and erases its address."""
    ids = [invitation.id for invitation in invitations]
    ended = {"state": "ended", "overdue_from": None, "remind_at": None, "email": None}
    unexpired = WITH_SESSIONS.where(INVITATIONS.c.enrolment.in_(ids), _EXPIRES > timestamp())  # noqa: SIM300

    connection.execute(SCHEDULES.update().where(SCHEDULES.c.enrolment.in_(ids)).values(ended))
    end_links(connection, [*ids, *(visit.id for visit in connection.execute(unexpired))])
    for invitation in invitations:
        subject = f"the link for {_subject(invitation)}"
        connection.execute(audit.entry(who, "revoked", subject, invitation.participant))


def revoke(store: Store, invitations: Sequence[Any], who: audit.Actor) -> None:
    store.access.atomically(lambda connection: end(connection, invitations, who))


def _delete_unused(connection: sa.Connection, chosen: sa.ColumnElement[bool], who: audit.Actor) -> int:
    """Delete those of the chosen invitations that hold no answer, with their empty sessions, and count them."""
    # The locks keep a link from being opened meanwhile. An answer that comes first makes the session's DELETE miss.
    invitations = connection.execute(LINKS.where(chosen, unused()).with_for_update(of=INVITATIONS)).all()
    ids = [invitation.id for invitation in invitations]
    connection.execute(sa.select(SCHEDULES.c.enrolment).where(SCHEDULES.c.enrolment.in_(ids)).with_for_update()).all()
    visits = sa.select(INVITATIONS.c.id).where(INVITATIONS.c.enrolment.in_(ids))
    visit_ids = connection.scalars(visits.with_for_update()).all()
    remove_sessions(connection, SESSIONS.c.id.in_([*ids, *visit_ids]), _UNANSWERED)  # cascades to the invitation
    for group in (visit_ids, ids):
        unopened = INVITATIONS.c.id.in_(group), INVITATIONS.c.session.is_(None), unused()
        connection.execute(INVITATIONS.delete().where(*unopened))
    kept = set(connection.scalars(sa.select(INVITATIONS.c.id).where(INVITATIONS.c.id.in_(ids))))
    deleted = [invitation for invitation in invitations if invitation.id not in kept]
    connection.execute(ALERTS.delete().where(ALERTS.c.enrolment.in_([invitation.id for invitation in deleted])))
    for invitation in deleted:
        subject = f"the unused invitation for {_subject(invitation)}"
        connection.execute(audit.entry(who, "deleted", subject, invitation.participant))
    return len(deleted)


def delete_unused(store: Store, invitation: str, who: audit.Actor) -> int:
    chosen = INVITATIONS.c.id == invitation
    return store.access.atomically(lambda connection: _delete_unused(connection, chosen, who), exclusive=True)


def delete_unused_of_list(store: Store, batch: str, visible: teams.Teams, who: audit.Actor) -> int:
    """Delete a list's unused invitations. One that is on another list too only leaves this one, and keeps its link."""
    is_visible = teams.within(visible, INVITATIONS.c.team)
    made_here = (INVITATIONS.c.batch == batch) & is_visible
    relistings = RELISTED.c.invitation == INVITATIONS.c.id
    other_list = sa.select(sa.func.min(RELISTED.c.batch)).where(relistings).scalar_subquery()
    unused_here = sa.select(INVITATIONS.c.id).where(on_list(batch), is_visible, unused())

    def work(connection: sa.Connection) -> int:
        ids = connection.scalars(unused_here).all()
        connection.execute(RELISTED.delete().where(RELISTED.c.batch == batch, RELISTED.c.invitation.in_(ids)))
        shared = made_here, INVITATIONS.c.id.in_(ids), other_list.is_not(None)
        connection.execute(INVITATIONS.update().where(*shared).values(batch=other_list))
        return _delete_unused(connection, made_here, who)

    return store.access.atomically(work, exclusive=True)
