"""Invitations: the roster, the links as a sheet or a file, and revoking or deleting them."""

from typing import Annotated, Any

import segno
import sqlalchemy as sa
from fastapi import APIRouter, Form, HTTPException, Path, Query
from fastapi.responses import Response

from catengine.service import invitations
from catengine.service.alerts.reminders import link_to
from catengine.service.records import ID
from catengine.service.staff.listings import MAX_NUMBER, PAGE, PLAIN, invitation_path, newest, session_path
from catengine.service.staff.spreadsheets import BYTE_ORDER_MARK, csv_lines
from catengine.service.staff.visitor import SignedIn, Staff
from catengine.service.tables import INVITATIONS
from catengine.service.teams import for_each, may_see, within
from catengine.spec.battery import Repeat

Batch = Annotated[str, Path(pattern=r"^[0-9a-f]{16}$|^[0-9]{1,18}-[0-9a-f]{8}$")]  # a list, or one invitation
router = APIRouter()


def _links_with_status() -> sa.Select[Any]:
    return invitations.LINKS.add_columns(invitations.status().label("status"))


def _worded(staff: Staff, rows: list[Any]) -> list[dict[str, Any]]:
    """Add to each row of `_links_with_status` what the pages show."""
    site = staff.site
    return [
        dict(row._mapping)
        | {
            "link": link_to(site, row.id) if row.scheduled else f"{site}/?test={row.test}#session={row.id}",
            "code": f"{row.code[:4]}-{row.code[4:]}",
            "title": staff.context.title_of(row.test),
            "visit": f"from {row.visit}" if row.scheduled else row.visit,
            "own_page": invitation_path(row),
            "path": row.session and session_path(row.session_number, row.session),
            "usable": row.status in invitations.USABLE_STATUSES,
        }
        for row in rows
    ]


def _in_batch(batch: str) -> sa.ColumnElement[bool]:
    """Match the invitations that a `Batch` names."""
    number, is_single, start = batch.partition("-")
    if is_single:
        return (INVITATIONS.c.number == int(number)) & INVITATIONS.c.id.startswith(start)
    return invitations.on_list(batch)


def _batch(staff: Staff, batch: str) -> list[dict[str, Any]]:
    """Return those rows of a list or of one invitation that may be seen. Reply with an error if there are none."""
    query = _links_with_status().add_columns(invitations.is_new().label("new"), invitations.unused().label("unused"))
    rows = _worded(staff, staff.access.rows(query.where(_in_batch(batch)).order_by(INVITATIONS.c.number)))
    rows = [row | {"new": row["new"] and ("-" in batch or row["batch"] == batch)} for row in rows]
    if not rows:
        raise HTTPException(404, "There are no such invitations. The roster lists them all.")
    visible = [row for row in rows if may_see(staff.teams, row["team"])]
    if not visible:
        staff.require_team(rows[0]["team"], rows[0]["participant"] if len(rows) == 1 else None)
    return visible


def _links(staff: Staff, batch: str, action: str) -> list[dict[str, Any]]:
    """Return the usable links, and record in the audit log what is done with them."""
    rows = [row for row in _batch(staff, batch) if row["usable"]]
    staff.did(action, f"{len(rows):,} personal links", *(row["participant"] for row in rows))
    return rows


@router.get("/invitations")
def roster(
    staff: SignedIn,
    patient: Annotated[str, Query(pattern=PLAIN)] = "",
    status: Annotated[str, Query(pattern=f"^(|{'|'.join(invitations.STATUSES)})$")] = "",
    before: Annotated[int, Query(ge=0, le=MAX_NUMBER)] = MAX_NUMBER,
) -> Response:
    query = _links_with_status().where(INVITATIONS.c.number < before)
    if status:
        query = query.where(invitations.status() == status)
    queries = for_each(staff.teams, query, INVITATIONS.c.team)
    if patient := patient.strip():
        queries = [query.where(invitations.of_patient(patient), within(staff.teams, INVITATIONS.c.team))]
    rows = _worded(staff, newest(staff.access, queries, INVITATIONS.c.number, PAGE + 1))
    staff.viewed("the roster", rows[0]["participant"] if patient and rows else None)
    following = {"patient": patient, "status": status, "before": rows[PAGE - 1]["number"]} if len(rows) > PAGE else None
    filters: dict[str, Any] = {"patient": patient, "chosen": status, "statuses": invitations.STATUSES}
    return staff.page("roster.html", rows=rows[:PAGE], following=following, **filters)


@router.get("/invitations/{batch}")
def batch_page(staff: SignedIn, batch: Batch, lines: int = 0) -> Response:
    rows = _batch(staff, batch)
    staff.did("viewed", f"{len(rows):,} invitations", *(row["participant"] for row in rows))
    return staff.page("batch.html", rows=rows, batch=batch, lines=lines, only_here=staff.links_work_only_here)


@router.get("/invitations/{batch}/sheet")
def sheet(staff: SignedIn, batch: Batch) -> Response:
    rows = _links(staff, batch, "printed")
    for row in rows:
        # Choosing among the eight masks takes most of the time, and a link's random token needs no choice.
        row["picture"] = segno.make_qr(row["link"], error="m", mask=2).svg_data_uri(scale=3)
        row["repeats"] = row["repeat"] and Repeat.model_validate(row["repeat"]).describe()
    return staff.page("sheet.html", rows=rows, only_here=staff.links_work_only_here)


@router.get("/invitations/{batch}/links.csv")
def links_file(staff: SignedIn, batch: Batch) -> Response:
    names = ("participant", "visit", "test", "link", "code", "valid_until")
    cells = ([row[name] for name in names] for row in _links(staff, batch, "exported"))
    text = BYTE_ORDER_MARK + csv_lines([("patient", *names[1:]), *cells])
    saved = {"Content-Disposition": 'attachment; filename="links.csv"'}
    return Response(text, headers=saved, media_type="text/csv")


@router.post("/revoke")
def revoke(staff: SignedIn, invitation: Annotated[str, Form(pattern=f"^{ID}$")]) -> Response:
    stored = invitations.find_invitation(staff.store, invitation)
    if stored is None or stored.enrolment:
        raise HTTPException(404, "There is no such invitation.")
    staff.require_team(stored.team, stored.participant)
    if not stored.revoked:
        invitations.revoke(staff.store, [stored], staff.actor)
    return staff.go(invitation_path(stored))


@router.post("/invitations/{batch}/revocation")
def revoke_list(staff: SignedIn, batch: Batch) -> Response:
    usable = [row["id"] for row in _batch(staff, batch) if row["usable"]]
    invitations.revoke(
        staff.store, staff.access.rows(invitations.LINKS.where(INVITATIONS.c.id.in_(usable))), staff.actor
    )
    return staff.go(f"/invitations/{batch}")


@router.post("/delete-invitation")
def delete(staff: SignedIn, invitation: Annotated[str, Form(pattern=f"^{ID}$")]) -> Response:
    if stored := invitations.find_invitation(staff.store, invitation):
        staff.require_team(stored.team, stored.participant)
    n_deleted = invitations.delete_unused(staff.store, invitation, staff.actor)
    if invitations.find_invitation(staff.store, invitation) is not None:
        raise HTTPException(409, "This invitation has answers now, so it was not deleted. Its link can be revoked.")
    return staff.go(f"/invitations?deleted={n_deleted}")


@router.post("/invitations/{batch}/deletion")
def delete_list(staff: SignedIn, batch: Batch) -> Response:
    listed = sa.select(INVITATIONS.c.team).where(_in_batch(batch)).limit(1)
    own = listed.where(within(staff.teams, INVITATIONS.c.team))
    if first := staff.access.first(own) or staff.access.first(listed):
        staff.require_team(first.team, None)
    n_deleted = invitations.delete_unused_of_list(staff.store, batch, staff.teams, staff.actor)
    has_rest = staff.access.rows(own)
    page = f"/invitations/{batch}" if has_rest else "/invitations"
    return staff.go(f"{page}?deleted={n_deleted}")
