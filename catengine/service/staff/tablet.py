"""Tablet mode: a device that opens invitations by their codes, and can see nothing else."""

from typing import Annotated

from fastapi import APIRouter, Form
from fastapi.responses import JSONResponse, Response

from catengine.service import audit
from catengine.service.access import Write
from catengine.service.attempts import TooManyAttemptsError, count_attempt
from catengine.service.invitations import invitation_with_code
from catengine.service.staff.sign_ins import activity, ending
from catengine.service.staff.visitor import Anyone, Field, SignedIn
from catengine.service.teams import may_see

ENDED = "This device cannot open questionnaires now. Please hand it to the staff, who will set it up for you."
_MOST_WRONG_CODES = 30  # on one tablet, within the lockout time
router = APIRouter()


@router.post("/hand-over")
def hand_over(staff: SignedIn, code: Annotated[str, Form(pattern=r"^[0-9A-Z-]{0,9}$")] = "") -> Response:
    """Sign the member of staff out, so that no patient reaches the staff pages."""
    record = Write(audit.entry(staff.actor, "handed over", "a device, in tablet mode"))
    return staff.go("/tablet", staff.sign_ins.begin("tablet", staff.name, ending(staff.token), record, next_code=code))


@router.get("/tablet")
def tablet_page(visitor: Anyone) -> Response:
    tablet = visitor.sign_ins.find("tablet", visitor.token)
    if tablet is None:
        return visitor.page("tablet_ended.html", 403, message=ENDED)
    visitor.access.together(activity(visitor.token))  # which forgets the first patient's code
    return visitor.page("tablet.html", code=tablet.next_code or "")


@router.post("/tablet")
def open_code(visitor: Anyone, code: Field = "") -> Response:
    tablet = visitor.sign_ins.find("tablet", visitor.token)
    if tablet is None:
        return JSONResponse({"detail": ENDED}, 403)
    try:
        take_back = count_attempt(visitor.access, {("tablet", visitor.token): _MOST_WRONG_CODES})
    except TooManyAttemptsError as error:
        return JSONResponse({"detail": error.message}, 429)
    invitation = invitation_with_code(visitor.store, code[:50])
    who = visitor.acting_as(tablet.name)
    if invitation is not None and not may_see(visitor.teams_of(tablet), invitation.team):
        visitor.context.audit.refusal(who, "a patient of another team, on a tablet", invitation.participant)
        invitation = None
    if invitation is None:
        return JSONResponse({"detail": "That code is wrong, used or expired. Check it, or ask the staff."}, 404)
    visitor.access.together(take_back, Write(audit.entry(who, "let a tablet open", "a test", invitation.participant)))
    opens = {"session": invitation.id, "test": invitation.test, "title": visitor.context.title_of(invitation.test)}
    return JSONResponse(opens | {"patient": invitation.participant})
