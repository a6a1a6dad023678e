"""The routes that show and export the audit log."""

from collections.abc import Iterator
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Form, Query
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel, Field

from catengine.service.staff.accounts import Accounts
from catengine.service.staff.listings import MAX_NUMBER, PAGE, PLAIN
from catengine.service.staff.spreadsheets import BYTE_ORDER_MARK, csv_lines
from catengine.service.staff.visitor import Administrator, Staff
from catengine.service.tables import AUDIT

_DATE = r"^([0-9]{4}-(0[1-9]|1[0-2])-[0-3][0-9])?$"
_COLUMNS = ("number", "time", "who", "address", "action", "subject", "participant")
_ROWS_AT_ONCE = 5000
router = APIRouter()


class LogFilters(BaseModel):
    patient: str = Field("", pattern=PLAIN)
    account: str = Field("", pattern=PLAIN)
    since: str = Field("", pattern=_DATE)  # both dates are in UTC, and are included
    until: str = Field("", pattern=_DATE)
    before: int = Field(MAX_NUMBER, ge=0, le=MAX_NUMBER)


def _entries(staff: Staff, filters: LogFilters, before: int, most: int) -> list[Any]:
    """Return the matching entries before a number, newest first."""
    query = sa.select(*(AUDIT.c[name] for name in _COLUMNS)).where(AUDIT.c.number < before)
    if patient := filters.patient.strip():
        query = query.where(staff.context.audit.is_about(patient))
    if account := " ".join(filters.account.split()):
        query = query.where(sa.func.lower(AUDIT.c.who) == sa.func.lower(account))
    if filters.since:
        query = query.where(AUDIT.c.time >= filters.since)
    if filters.until:
        query = query.where(AUDIT.c.time <= f"{filters.until}T24")
    return staff.access.rows(query.order_by(AUDIT.c.number.desc()).limit(most))


@router.get("/log")
def audit_log(staff: Administrator, filters: Annotated[LogFilters, Query()]) -> Response:
    staff.did("viewed", "the audit log")
    rows = _entries(staff, filters, filters.before, PAGE + 1)
    chosen = filters.model_dump(exclude={"before"})
    following = chosen | {"before": rows[PAGE - 1].number} if len(rows) > PAGE else None
    names = [account.name for account in Accounts(staff.access).all()]
    return staff.page("log.html", rows=rows[:PAGE], chosen=chosen, names=names, following=following)


@router.post("/log")
def export_log(staff: Administrator, filters: Annotated[LogFilters, Form()]) -> Response:
    staff.did("exported", "the audit log")

    def pieces() -> Iterator[str]:
        yield BYTE_ORDER_MARK + csv_lines([(*_COLUMNS[:-1], "patient")])
        before = MAX_NUMBER
        while rows := _entries(staff, filters, before, _ROWS_AT_ONCE):
            yield csv_lines(rows)
            before = rows[-1].number

    saved = {"Content-Disposition": 'attachment; filename="audit-log.csv"'}
    return StreamingResponse(pieces(), headers=saved, media_type="text/csv")
