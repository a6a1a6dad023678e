"""One patient's schedule, with what staff can do to it, and the list of all who are overdue."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, HTTPException, Query
from fastapi.responses import Response

from catengine.errors import InputError
from catengine.inputs.patients import email_address
from catengine.service import clock, invitations
from catengine.service.alerts.register import MAX_NOTE
from catengine.service.alerts.reminders import link_to
from catengine.service.records import SHORT_ID
from catengine.service.schedules import enrolments
from catengine.service.schedules.schedule import Schedule
from catengine.service.staff.enrolled import ENROLMENTS, overdue, summaries, window_texts
from catengine.service.staff.listings import MAX_NUMBER, PAGE, invitation_path, session_path
from catengine.service.staff.visitor import Field, SignedIn, Staff, status_of
from catengine.service.tables import INVITATIONS

_SHOWN_BEFORE, _SHOWN_AFTER = 30, 8  # visits, around the coming one
Action = Literal["pause", "resume", "move", "follow up", "email"]
router = APIRouter()


def _enrolment(staff: Staff, number: int, start: str) -> Any:
    row = staff.access.first(ENROLMENTS.where(INVITATIONS.c.number == number)) if number < MAX_NUMBER else None
    if row is None or row.id[:SHORT_ID] != start:
        raise HTTPException(404, "There is no such schedule. The roster lists them all.")
    staff.require_team(row.team, row.participant)
    return row


def _unopened_status(schedule: Schedule, turn: int) -> str:
    window = schedule.calendar.window(turn)
    if turn < schedule.next_turn:
        return "not done"
    if schedule.state != "running":
        return schedule.state
    if window.closes <= clock.now():
        return "missed"
    return "open" if window.opens <= clock.now() else "planned"


def _visits(staff: Staff, schedule: Schedule) -> list[dict[str, Any]]:
    """Return the visits around the coming one. Those before a move have lost their dates."""
    calendar = schedule.calendar
    coming = calendar.first_unclosed(clock.now(), schedule.next_turn)
    turns = range(max(coming - _SHOWN_BEFORE, 0), min(coming + _SHOWN_AFTER, calendar.n_turns))
    shown = INVITATIONS.c.enrolment == schedule.enrolment, INVITATIONS.c.turn >= turns.start, ~invitations.unused()
    query = invitations.WITH_SESSIONS.where(*shown).order_by(INVITATIONS.c.number)
    answered = {row.turn: row for row in staff.access.rows(query)}
    visits = []
    for turn in turns:
        is_dated = turn >= calendar.first_round * calendar.per_round
        visit: dict[str, Any] = {"name": calendar.name(turn)}
        visit["window"] = window_texts(calendar, turn) if is_dated else ("", "")
        visit |= {"status": _unopened_status(schedule, turn), "path": None, "above": False, "flagged": False}
        if (row := answered.get(turn)) is not None:
            visit["status"] = "done" if row.done else f"{visit['status']}, with some answers"
            visit |= {"path": session_path(row.session_number, row.session), "above": row.above, "flagged": row.flagged}
        visits.append(visit)
    return visits


def _page(staff: Staff, enrolment: Any, status: int = 200, problem: str = "", note: str = "") -> Response:
    staff.viewed(f"a schedule of battery {enrolment.test}", enrolment.participant)
    link = invitations.LINKS.add_columns(invitations.unused().label("unused"), invitations.usable().label("usable"))
    stored = staff.access.first(link.where(INVITATIONS.c.id == enrolment.id))
    worded = summaries(staff, [enrolment])
    if stored is None or not worded:
        raise HTTPException(404, "This schedule has just been deleted.")
    schedule: Schedule = worded[0]["schedule"]
    calendar, rounds = schedule.calendar, schedule.movable_rounds[-_SHOWN_BEFORE:]
    coming = calendar.first_unclosed(clock.now(), schedule.next_turn) // calendar.per_round
    return staff.page(
        "schedule.html",
        status,
        this=worded[0],
        enrolment=stored,
        link=link_to(staff.site, enrolment.id),
        only_here=staff.links_work_only_here,
        visits=_visits(staff, schedule),
        rounds=[(number, calendar.round_name(number)) for number in rounds],
        # A patient who has just missed a visit is most often given that one again.
        first_choice=coming - 1 if schedule.n_missed and schedule.due_turn() is None else coming,
        problem=problem,
        note=note,
    )


@router.get("/overdue")
def overdue_page(staff: SignedIn, skip: Annotated[int, Query(ge=0, le=10**6)] = 0) -> Response:
    staff.viewed("the overdue patients")
    return staff.page("overdue.html", overdue=overdue(staff, PAGE, skip), following=skip + PAGE)


@router.get("/schedules/{number:int}-{start}")
def schedule_page(staff: SignedIn, number: int, start: str) -> Response:
    return _page(staff, _enrolment(staff, number, start))


def _change(
    staff: Staff, action: Action, visit: int | None, day: date | None, note: str, email: str
) -> tuple[Callable[[Schedule], Schedule], str, str]:
    """Return what a button does to a schedule, and the verb and the object of its entry in the audit log."""
    if action == "pause":
        return Schedule.paused, "paused", "a schedule"
    if action == "resume":
        return Schedule.resumed, "resumed", "a schedule"
    if action == "move":
        if visit is None or day is None:
            raise InputError("Choose a visit and its new date.")
        return lambda schedule: schedule.moved(visit, day), "moved", f"to {day} visit {visit + 1}"
    if action == "follow up":
        if not 0 < len(note) <= MAX_NOTE:
            raise InputError(f"Write a note of what was done, in at most {MAX_NOTE:,} characters.")
        return lambda schedule: schedule.followed_up(staff.name, note), "followed up", "an overdue visit"
    address = email_address(email) if email.strip() else None
    if address and not staff.context.sends_reminders:
        raise InputError("This service has no mail server, so it stores no address.")
    return lambda schedule: schedule.with_email(address), "set" if address else "removed", "the address for reminders"


@router.post("/schedules/{number:int}-{start}")
def change_schedule(
    staff: SignedIn,
    number: int,
    start: str,
    action: Annotated[Action, Form()],
    visit: Annotated[int | None, Form(ge=0, le=10**6)] = None,
    day: Annotated[date | None, Form()] = None,
    note: Field = "",
    email: Field = "",
) -> Response:
    enrolment = _enrolment(staff, number, start)
    note = note.replace("\r\n", "\n").replace("\0", "").strip()
    try:
        how, verb, subject = _change(staff, action, visit, day, note, email)
        enrolments.change(staff.store, enrolment, how, staff.actor, verb, subject)
    except InputError as error:
        return _page(staff, enrolment, status_of(error), error.message, note)
    return staff.go(invitation_path(enrolment))
