"""From a list to its links: give the list, choose its rows and columns, and confirm.

Nothing is stored before the last step. Each page carries the list to the next in its form.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Depends, File, Form, UploadFile
from fastapi.responses import Response

from catengine.embed.lineup import Lineup
from catengine.errors import InputError
from catengine.inputs.formats.list_files import read_sheets
from catengine.inputs.formats.text import Row
from catengine.inputs.patients import (
    Columns,
    Invitee,
    cell_at,
    chosen_patients,
    column_letter,
    doubts,
    with_start_dates,
)
from catengine.service import clock, invitations
from catengine.service.clock import timestamp, zone_named
from catengine.service.schedules import enrolments
from catengine.service.staff.enrolled import standing
from catengine.service.staff.visitor import Field, SignedIn, Staff, status_of
from catengine.service.teams import OtherTeamError, Placement, may_see

DEFAULT_DAYS, MAX_DAYS = 14, 366
MAX_BYTES = 700_000  # so that the list fits in a request's body as Base64, which is a third longer
MAX_ROWS, MAX_COLUMNS = 2000, 100  # that a page shows
Place = Annotated[int | None, Form(ge=0)]
router = APIRouter()


@dataclass(frozen=True)
class Draft:
    """A list, and what the nurse has said about it so far."""

    test: Field = ""
    days: Annotated[int, Form(ge=1, le=MAX_DAYS)] = DEFAULT_DAYS
    visit: Field = ""
    day: Field = ""  # the clinic's date when the list was given
    start: Field = ""  # of a schedule; today if it is empty
    zone: Field = ""
    team: Field = ""  # for the patients who have none
    source: Annotated[str, Form(pattern=r"^([A-Za-z0-9_-]{4})*([A-Za-z0-9_-]{2}==|[A-Za-z0-9_-]{3}=)?$")] = ""
    file_name: Field = ""
    sheet: Field = ""
    id_column: Place = None
    visit_column: Place = None
    group_column: Place = None
    email_column: Place = None
    first_row: Place = None
    last_row: Place = None
    left_out: Annotated[tuple[int, ...], Form()] = ()

    @property
    def content(self) -> bytes:
        return urlsafe_b64decode(self.source)

    def default_visit(self, lineup: Lineup) -> str:
        """Return the visit, or a schedule's start date, for the rows that give none."""
        if lineup.repeat:
            return self.start or clock.now().astimezone(ZoneInfo(zone_named(self.zone))).date().isoformat()
        return " ".join(self.visit.split()) or self.day or timestamp()[:10]


def _lineup(staff: Staff, draft: Draft) -> Lineup:
    return staff.context.lineup(draft.test or None)


def _own_teams(staff: Staff) -> list[str]:
    return [name for name in staff.context.settings.teams if may_see(staff.teams, name)]


def _placement(staff: Staff, draft: Draft) -> Placement:
    """Someone who is limited to teams must be able to see the patients whom they invite."""
    if (draft.team or staff.teams is not None) and draft.team not in _own_teams(staff):
        raise InputError("Choose one of your teams.")
    return Placement(staff.teams, draft.team or None)


def _form(staff: Staff, draft: Draft, patients: str = "", status: int = 200, problem: str = "") -> Response:
    values = {"draft": draft, "patients": patients, "problem": problem, "most_kb": MAX_BYTES // 1000}
    return staff.page(
        "invite.html", status, lineups=staff.context.lineups, teams=_own_teams(staff), most_days=MAX_DAYS, **values
    )


def _page(staff: Staff, template: str, draft: Draft, status: int = 200, **values: Any) -> Response:
    lineup = _lineup(staff, draft)
    values |= {"lineup": lineup, "default_visit": draft.default_visit(lineup), "fields": asdict(draft)}
    return staff.page(template, status, draft=draft, letter=column_letter, **values)


def _with_list(draft: Draft, pasted: str, file: UploadFile | None) -> Draft:
    """Return the draft with the list that was pasted or uploaded."""
    uploaded = file.file.read() if file else b""
    file_name = (file.filename or "") if file else ""
    if pasted.strip() and file_name:
        raise InputError("Either paste the list or choose a file. You gave both.")
    if not pasted.strip() and not file_name:
        raise InputError("Either paste the list or choose a file.")
    content = uploaded if file_name else pasted.encode()
    if len(content) > MAX_BYTES:
        raise InputError(f"The list is larger than {MAX_BYTES // 1000} kB. Paste only the rows and columns you need.")
    return replace(draft, source=urlsafe_b64encode(content).decode(), file_name=file_name)


def _filled_columns(rows: list[Row]) -> list[int]:
    return sorted({column for _, cells in rows for column, cell in enumerate(cells) if cell})


def _check_fits_a_page(rows: list[Row]) -> None:
    n_columns = len(_filled_columns(rows))
    if len(rows) > MAX_ROWS or n_columns > MAX_COLUMNS:
        raise InputError(
            f"The list has {len(rows):,} rows and {n_columns:,} columns, and at most {MAX_ROWS:,} and {MAX_COLUMNS} "
            "can be shown. Paste only those that you need."
        )


def _choices_page(staff: Staff, draft: Draft, rows: list[Row], status: int = 200, problem: str = "") -> Response:
    columns = {column: [cell_at(cells, column) for _, cells in rows] for column in _filled_columns(rows)}
    return _page(staff, "invite_choose.html", draft, status, rows=rows, columns=columns, problem=problem)


def _invitees(staff: Staff, draft: Draft, rows: list[Row]) -> dict[int, Invitee]:
    """Return the chosen patients by their row numbers."""
    if draft.id_column is None or draft.first_row is None or draft.last_row is None:
        raise InputError("Choose the column of the ids, and the rows of the first and the last patient.")
    in_range = {number for number, _ in rows if draft.first_row <= number <= draft.last_row}
    lineup = _lineup(staff, draft)
    email_column = draft.email_column if lineup.repeat and staff.context.sends_reminders else None
    columns = Columns(draft.id_column, draft.visit_column, draft.group_column, email_column)
    invitees = chosen_patients(rows, in_range.difference(draft.left_out), columns, draft.default_visit(lineup))
    if lineup.repeat:
        invitees = with_start_dates(invitees)
    return {
        number: invitee._replace(group=invitee.group and lineup.group_named(invitee.group))
        for number, invitee in invitees.items()
    }


def _confirmation_page(staff: Staff, draft: Draft, rows: list[Row]) -> Response:
    """Show who will be invited, beside the other cells of their rows, and which rows are left out."""
    lineup = _lineup(staff, draft)
    invitees = _invitees(staff, draft, rows)
    people, placement = list(invitees.values()), _placement(staff, draft)
    prospects = invitations.prospects(staff.store, lineup.name, people, bool(lineup.repeat), placement)
    staff.did(
        "checked", "a list to invite", *(prospect.invitee.patient for prospect in prospects.values() if prospect.known)
    )
    first_visits = {}
    if repeat := lineup.repeat:
        zone = zone_named(draft.zone)
        for person in (prospect.invitee for prospect in prospects.values() if not prospect.invitation):
            schedule = enrolments.schedule_for(person, repeat, zone)
            first_visits[person.patient] = standing(schedule)
            if person.email and enrolments.reminders_stopped(staff.store, person.patient):
                first_visits[person.patient] += ". The address is not stored, since this patient stopped the reminders"
    first_rows: dict[Invitee, int] = {}
    for number, invitee in invitees.items():
        first_rows.setdefault(invitee, number)
    chosen = (draft.id_column, draft.visit_column, draft.group_column, draft.email_column)
    rest = {
        number: [cell for column, cell in enumerate(cells) if cell and column not in chosen] for number, cells in rows
    }
    return _page(
        staff,
        "invite_confirm.html",
        draft,
        first_visits=first_visits,
        prospects={number: prospects[invitee] for invitee, number in first_rows.items()},
        rest=rest,
        left_out=[row for row in rows if row[0] not in invitees],
        doubts=doubts(invitees),
    )


def _make_links(staff: Staff, draft: Draft, rows: list[Row]) -> Response:
    lineup = _lineup(staff, draft)
    people = list(_invitees(staff, draft, rows).values())
    if lineup.repeat:
        clinic = enrolments.Clinic(zone_named(draft.zone), staff.site)
        batch = enrolments.enrol(
            staff.store, lineup.name, lineup.repeat, people, clinic, _placement(staff, draft), staff.actor
        )
    else:
        batch = invitations.invite(staff.store, lineup.name, people, draft.days, _placement(staff, draft), staff.actor)
    return staff.go(f"/invitations/{batch}?lines={len(people)}")


def _next_page(staff: Staff, draft: Draft, step: str) -> Response:
    """Take a step with a draft that has its list. A sheet or a column that is the only one needs no choice."""
    sheets = read_sheets(draft.content, draft.file_name)
    if len(sheets) == 1:
        draft = replace(draft, sheet=next(iter(sheets)))
    if draft.sheet not in sheets:
        return _page(staff, "invite_sheets.html", draft, sheets=sheets)
    rows = sheets[draft.sheet]
    _check_fits_a_page(rows)
    columns = _filled_columns(rows)
    if len(columns) == 1:
        draft = replace(draft, id_column=columns[0])
    if step == "read" and len(columns) == 1 and not draft.file_name:  # a pasted column leaves nothing to choose
        draft = replace(draft, first_row=rows[0][0], last_row=rows[-1][0])
        step = "check"
    try:
        if step == "check":
            return _confirmation_page(staff, draft, rows)
        if step == "confirm":
            return _make_links(staff, draft, rows)
    except OtherTeamError as error:
        staff.context.audit.refusal(staff.actor, "an invitation for a patient of another team", error.patient)
        return _choices_page(staff, draft, rows, 403, error.message)
    except InputError as error:
        return _choices_page(staff, draft, rows, status_of(error), error.message)
    return _choices_page(staff, draft, rows)


@router.get("/invite")
def invite_page(staff: SignedIn) -> Response:
    return _form(staff, Draft(zone=staff.context.settings.time_zone or ""))


@router.post("/invite")
def invite(
    staff: SignedIn,
    draft: Annotated[Draft, Depends()],
    step: Annotated[Literal["read", "edit", "choose", "check", "confirm"], Form()] = "read",
    patients: Field = "",
    today: Annotated[date | None, Form()] = None,
    file: Annotated[UploadFile | None, File()] = None,
) -> Response:
    """Take every step at the form's own address, so that Back and a reload lead to the form."""
    if step == "edit":
        return _form(staff, draft, "" if draft.file_name else draft.content.decode(errors="replace"))
    try:
        _placement(staff, draft)
        if step == "read":
            draft = _with_list(draft, patients, file)
            draft = replace(draft, day=str(today or timestamp()[:10]))  # the browser knows the clinic's date
        return _next_page(staff, draft, step)
    except InputError as error:
        return _form(staff, draft, patients, status_of(error), error.message)
