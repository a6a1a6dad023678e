"""Enrolled patients as the staff pages list them: who is overdue, and where each schedule stands."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from catengine.service import invitations
from catengine.service.clock import timestamp
from catengine.service.schedules.calendar import Calendar
from catengine.service.schedules.concern import FLAGGED, HIGH, NONE
from catengine.service.schedules.schedule import Schedule
from catengine.service.staff.listings import MOST_COUNTED, count_text, counted, invitation_path
from catengine.service.staff.visitor import Staff
from catengine.service.tables import INVITATIONS, SCHEDULES
from catengine.service.teams import Teams, within

CONCERNS = {FLAGGED: "flagged", HIGH: "high", NONE: ""}  # most urgent first
ENROLMENTS = sa.select(INVITATIONS, SCHEDULES.c.enrolment.is_not(None).label("scheduled")).join(SCHEDULES)
_MOST_OF_A_PATIENT = 20


def local_text(calendar: Calendar, moment: datetime) -> str:
    """Write one of a schedule's times by the clinic's clock. A whole day needs no time."""
    local = calendar.local(moment)
    day = f"{local:%a} {local.day} {local:%b %Y}"
    return f"{day}, {local:%H:%M}" if calendar.repeat.at else day


def window_texts(calendar: Calendar, turn: int) -> tuple[str, str]:
    """Return when a visit opens, and its last day or its closing time."""
    window = calendar.window(turn)
    last = window.closes if calendar.repeat.at else window.closes - timedelta(seconds=1)
    return local_text(calendar, window.opens), local_text(calendar, last)


def standing(schedule: Schedule) -> str:
    """Say what comes next."""
    turn = schedule.coming_turn()
    if turn is None:
        return {"running": "No visit is left", "done": "All done"}.get(schedule.state, schedule.state.title())
    opens, last = window_texts(schedule.calendar, turn)
    visit = f"Visit {schedule.calendar.name(turn)}"
    return f"{visit} is open until {last}" if schedule.due_turn() == turn else f"{visit} opens {opens}"


def summaries(staff: Staff, enrolments: list[Any]) -> list[dict[str, Any]]:
    """Word the schedules of some rows of `ENROLMENTS`."""
    ids = [enrolment.id for enrolment in enrolments]
    rows = staff.access.rows(sa.select(SCHEDULES).where(SCHEDULES.c.enrolment.in_(ids))) if ids else []
    schedules = {row.enrolment: Schedule.of(row) for row in rows}
    errors = staff.context.reminders.errors(ids) if any(row.email for row in rows) else {}
    worded = []
    for enrolment in enrolments:
        if (schedule := schedules.get(enrolment.id)) is None:
            continue
        overdue_from = schedule.overdue_from
        calendar = schedule.calendar
        is_overdue = overdue_from is not None and overdue_from <= timestamp()
        worded.append(
            {
                "path": invitation_path(enrolment),
                "patient": enrolment.participant,
                "test": enrolment.test,
                "title": staff.context.title_of(enrolment.test),
                "schedule": schedule,
                "standing": standing(schedule),
                "due_since": window_texts(calendar, schedule.next_turn)[0] if is_overdue else "",
                "n_missed": schedule.n_missed if schedule.state == "running" else 0,
                "concern": CONCERNS[schedule.concern],
                "reminder_error": errors.get(enrolment.id),
            }
        )
    return worded


def schedules_of(staff: Staff, patient: str) -> list[dict[str, Any]]:
    latest = ENROLMENTS.where(invitations.is_of(patient)).order_by(INVITATIONS.c.number.desc())
    return summaries(staff, staff.access.rows(latest.limit(_MOST_OF_A_PATIENT)))


def _overdue_with(concern: int, teams: Teams) -> sa.Select[Any]:
    overdue = sa.select(SCHEDULES.c.enrolment).where(SCHEDULES.c.overdue_from <= timestamp())
    if teams is not None:
        overdue = overdue.join(INVITATIONS).where(within(teams, INVITATIONS.c.team))
    return overdue.where(SCHEDULES.c.concern == concern).order_by(SCHEDULES.c.overdue_from)


def overdue(staff: Staff, most: int, skip: int = 0) -> dict[str, Any]:
    """Return the counts and one page of overdue patients: by their last result, and then the longest overdue first."""
    counts = staff.access.first(
        sa.select(*(counted(_overdue_with(concern, staff.teams)).scalar_subquery() for concern in CONCERNS))
    )
    ids: list[str] = []
    for concern, count in zip(CONCERNS, counts, strict=True):
        if count and len(ids) <= skip + most:
            ids += [
                row.enrolment
                for row in staff.access.rows(_overdue_with(concern, staff.teams).limit(skip + most + 1 - len(ids)))
            ]
    page = ids[skip : skip + most]
    rows = staff.access.rows(ENROLMENTS.where(INVITATIONS.c.id.in_(page))) if page else []
    return {
        "total": count_text(min(sum(counts), MOST_COUNTED + 1)),
        "counts": {name: count_text(count) for name, count in zip(CONCERNS.values(), counts, strict=True)},
        "rows": summaries(staff, sorted(rows, key=lambda row: page.index(row.id))),
        "has_more": len(ids) > skip + most,
    }
