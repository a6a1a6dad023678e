"""Where alerts go, test alerts, and the links in alerts."""

from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Form, HTTPException, Query
from fastapi.responses import Response

from catengine.service import audit
from catengine.service.access import Write
from catengine.service.alerts.events import TEST, new_alert
from catengine.service.alerts.register import find_alert
from catengine.service.clock import timestamp
from catengine.service.staff.listings import session_path
from catengine.service.staff.summaries import ALERT_KINDS
from catengine.service.staff.visitor import SignedIn, Staff
from catengine.service.tables import ALERTS, DELIVERIES, NOTES
from catengine.service.teams import within

router = APIRouter()
_PAGE = 200


def _confirmations(staff: Staff, *conditions: sa.ColumnElement[bool]) -> dict[str, Any]:
    """Return the latest confirmation that a test alert arrived, by the receiver's name."""
    of_tests = sa.select(NOTES).join(ALERTS).where(ALERTS.c.session.is_(None), ALERTS.c.type == TEST, *conditions)
    return {note.text: note for note in staff.access.rows(of_tests.order_by(NOTES.c.number))}


def _receivers(staff: Staff) -> dict[str, str]:
    """Return each receiver's name, by its address in the outbox."""
    return {address: staff.context.receivers.name_of(address) for address in staff.context.receivers.addresses}


@router.get("/alerts/{id}")
def alert_page(staff: SignedIn, id: str) -> Response:
    """Follow an alert's link: to its patient's page or, for a test alert, to where it has arrived."""
    alert = find_alert(staff.access, id)
    if alert.session:
        staff.require_team(alert.team, alert.participant)
        return staff.go(session_path(alert.session_number, alert.session))
    undelivered = staff.context.outbox.undelivered(DELIVERIES.c.alert == alert.id)
    return staff.page(
        "test_alert.html",
        alert=alert,
        receivers=_receivers(staff),
        errors={message.address: message.error for message in undelivered},
        confirmed=_confirmations(staff, ALERTS.c.id == alert.id),
    )


@router.post("/alerts/{id}/arrival")
def confirm_arrival(staff: SignedIn, id: str, receiver: Annotated[str, Form()]) -> Response:
    """A receiver's acceptance does not show that anyone saw the message, so a person says so."""
    alert = find_alert(staff.access, id)
    if alert.session:
        staff.require_team(alert.team, alert.participant)
    if alert.type != TEST or receiver not in _receivers(staff).values():
        raise HTTPException(422, "That is not a test alert to one of this service's receivers.")
    staff.access.together(
        Write(NOTES.insert().values(alert=alert.id, time=timestamp(), who=staff.name, text=receiver)),
        Write(audit.entry(staff.actor, "confirmed", f"that a test alert reached {receiver}")),
    )
    return staff.go(f"/alerts/{alert.id}")


@router.get("/alerts")
def channels_page(staff: SignedIn, skip: Annotated[int, Query(ge=0, le=10**9)] = 0) -> Response:
    is_own = ALERTS.c.id == DELIVERIES.c.alert, ALERTS.c.session.is_(None) | within(staff.teams, ALERTS.c.team)
    undelivered = staff.context.outbox.undelivered(sa.exists().where(*is_own), skip=skip, most=_PAGE + 1)
    return staff.page(
        "alerts.html",
        all_receivers=staff.context.receivers,
        receivers=_receivers(staff),
        confirmed=_confirmations(staff),
        undelivered=undelivered[:_PAGE],
        following=skip + _PAGE if len(undelivered) > _PAGE else None,
        kinds=ALERT_KINDS,
        reminder_troubles=staff.context.reminders.troubles(),
    )


@router.post("/alerts")
def send_test_alert(staff: SignedIn) -> Response:
    if not staff.context.settings.alerts.has_channel:
        return staff.go("/alerts")
    alert = new_alert(TEST)
    assert alert.values is not None
    staff.access.together(alert, Write(audit.entry(staff.actor, "sent", "a test alert")))
    return staff.go(f"/alerts/{alert.values['id']}")
