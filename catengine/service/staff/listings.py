"""The queries behind the staff's lists. Each reads one page through an index, however much is stored."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from fastapi import HTTPException
from pydantic import BaseModel, Field

from catengine.service.access import Access
from catengine.service.records import SHORT_ID, Record
from catengine.service.store import RECORD_COLUMNS
from catengine.service.tables import ALERTS, INVITATIONS, SESSIONS
from catengine.service.teams import Teams, for_each, within

PAGE, FLAGS_PAGE = 50, 20
MOST_COUNTED = 999
MAX_NUMBER = 2**62
PLAIN = r"^[^\x00-\x1f]{0,200}$"
_IS_OPEN = ALERTS.c.state == "open"
_VISITS = sa.select(SESSIONS.c.number, INVITATIONS.c.visit, SESSIONS.c.team, *RECORD_COLUMNS).outerjoin(
    INVITATIONS, INVITATIONS.c.session == sa.func.coalesce(SESSIONS.c.sitting, SESSIONS.c.id)
)


class Visit(NamedTuple):
    """A session, as the staff pages list it."""

    number: int
    name: str | None  # its invitation's visit
    team: str | None
    record: Record

    @property
    def path(self) -> str:
        return session_path(self.number, self.record.id)


class Filters(BaseModel):
    """The worklist's query parameters."""

    patient: str = Field("", pattern=PLAIN)
    test: str = Field("", pattern=PLAIN)
    band: str = Field("", pattern=PLAIN)
    show: Literal["finished", "above", "below", "unfinished"] = "finished"
    before: int = Field(0, ge=0, le=MAX_NUMBER)  # the last session of the previous page
    ended: str = Field("", pattern=PLAIN)  # and when that one ended
    flags_before: int = Field(0, ge=0, le=MAX_NUMBER)


def session_path(number: int, session: str) -> str:
    """A session's whole id would let the link's holder answer. Its number alone can return after a deletion."""
    return f"/sessions/{number}-{session[:SHORT_ID]}"


def invitation_path(invitation: Any) -> str:
    """Return the path of one invitation's page. Its number alone can return after a deletion, for another patient."""
    return f"/{'schedules' if invitation.scheduled else 'invitations'}/{invitation.number}-{invitation.id[:SHORT_ID]}"


def _visits(access: Access, query: sa.Select[Any]) -> list[Visit]:
    return [Visit(number, name, team, Record(*record)) for number, name, team, *record in access.rows(query)]


def visit_at(access: Access, number: int, start: str) -> Visit:
    """Return the session with this number whose id has this start, or reply with a 404."""
    visits = _visits(access, _VISITS.where(SESSIONS.c.number == number)) if number < MAX_NUMBER else []
    if not visits or visits[0].record.id[:SHORT_ID] != start:
        raise HTTPException(404, "There is no such result. It may have been deleted.")
    return visits[0]


def visits_with_ids(access: Access, sessions: Collection[str]) -> list[Visit]:
    return _visits(access, _VISITS.where(SESSIONS.c.id.in_(sessions)).order_by(SESSIONS.c.number))


def visits_of(access: Access, patient: str, most: int) -> list[Visit]:
    """Return the patient's latest sessions that hold an answer, oldest first.

    There are up to `most` vouched ones of each test and as many others in all, so that neither a diary's entries nor
    strangers' sessions can push a result out.
    """
    stored = SESSIONS.c
    begun = stored.participant == patient, stored.revision > 0
    latest = _VISITS.where(*begun).order_by(stored.number.desc()).limit(most)
    visits = _visits(access, latest.where(~stored.vouched))
    for (test,) in access.rows(sa.select(stored.test).where(*begun, stored.vouched).distinct()):
        visits += _visits(access, latest.where(stored.vouched, stored.test == test))
    answered = (visit for visit in visits if visit.record.log or visit.record.late)
    return sorted(answered, key=lambda visit: visit.record.ended or visit.record.updated)


def answers_so_far(access: Access, number: int) -> int:
    """Count the choices in all sessions of this session's patient, so that a page can tell when it is outdated."""
    patient = sa.select(SESSIONS.c.participant).where(SESSIONS.c.number == number).correlate(None).scalar_subquery()
    of_patient = (SESSIONS.c.number == number) | (SESSIONS.c.participant == patient)
    choices = sa.func.json_array_length(SESSIONS.c.log) + sa.func.json_array_length(SESSIONS.c.late)
    return int(access.scalar(sa.select(sa.func.sum(choices)).where(of_patient)) or 0)


def recent_results(access: Access, filters: Filters, teams: Teams) -> list[Visit]:
    """Return one page and, if there is more, the first row of the next."""
    stored, query = SESSIONS.c, _VISITS
    if filters.show == "unfinished":
        query = query.where(stored.ended.is_(None), stored.revision > 0, stored.number < (filters.before or MAX_NUMBER))
    else:
        query = query.where(stored.ended.is_not(None))
        if filters.before:
            query = query.where(sa.tuple_(stored.ended, stored.number) < (filters.ended, filters.before))
    side = filters.show if filters.show in ("above", "below") else ""
    for column, value in ((stored.test, filters.test), (stored.band, filters.band), (stored.classification, side)):
        if value:
            query = query.where(column == value)
    if patient := filters.patient.strip():
        is_named = stored.participant.is_not(None), sa.func.lower(stored.participant) == sa.func.lower(patient)
        # An order that no index has, or PostgreSQL would walk through all results in search of this patient's.
        query = query.order_by(sa.func.coalesce(stored.ended, "").desc(), stored.number.desc()).limit(PAGE + 1)
        return _visits(access, query.where(*is_named, within(teams, stored.team)))
    query = query.order_by(stored.ended.desc(), stored.number.desc()).limit(PAGE + 1)
    visits = [visit for of_team in for_each(teams, query, stored.team) for visit in _visits(access, of_team)]
    return sorted(visits, key=lambda visit: (visit.record.ended or "", visit.number), reverse=True)[: PAGE + 1]


def counted(query: sa.Select[Any]) -> sa.Select[Any]:
    """Return a query of the number of rows, which stops counting once it is past `MOST_COUNTED`."""
    return sa.select(sa.func.count()).select_from(query.limit(MOST_COUNTED + 1).subquery())


def count_text(count: int) -> str:
    return f"{MOST_COUNTED}+" if count > MOST_COUNTED else str(count)


def open_count(access: Access, teams: Teams) -> str:
    query = sa.select(ALERTS.c.number).where(_IS_OPEN).order_by(ALERTS.c.number)
    return count_text(sum(access.scalar(counted(of_team)) for of_team in for_each(teams, query, ALERTS.c.team)))


def newest(access: Access, queries: list[sa.Select[Any]], number: sa.Column[int], most: int) -> list[Any]:
    """Return the rows with the highest numbers, among those of all the queries."""
    rows = [row for query in queries for row in access.rows(query.order_by(number.desc()).limit(most))]
    return sorted(rows, key=lambda row: row.number, reverse=True)[:most]


def _with_visits(access: Access, alerts: list[Any]) -> list[tuple[Any, Visit]]:
    visits = {visit.record.id: visit for visit in visits_with_ids(access, {alert.session for alert in alerts})}
    return [(alert, visits[alert.session]) for alert in alerts if alert.session in visits]


def open_alerts(access: Access, before: int, teams: Teams) -> list[tuple[Any, Visit]]:
    """Return one page, newest first, and the first row of the next."""
    query = sa.select(ALERTS).where(_IS_OPEN, ALERTS.c.number < (before or MAX_NUMBER))
    return _with_visits(access, newest(access, for_each(teams, query, ALERTS.c.team), ALERTS.c.number, FLAGS_PAGE + 1))


def alerts_of(access: Access, sessions: set[str]) -> list[tuple[Any, Visit]]:
    query = sa.select(ALERTS).where(ALERTS.c.session.in_(sessions), ALERTS.c.item.is_not(None))
    return _with_visits(access, newest(access, [query], ALERTS.c.number, MOST_COUNTED))
