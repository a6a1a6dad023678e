"""The routes that ask for a code, and that set an authenticator app up."""

from urllib.parse import urlsplit

import segno
from fastapi import APIRouter, Depends, HTTPException
from fastapi.responses import Response

from catengine.errors import InputError
from catengine.service.staff import factors
from catengine.service.staff.accounts import Accounts
from catengine.service.staff.sign_ins import everywhere_else
from catengine.service.staff.signing_in import in_turn, record_failure, verified
from catengine.service.staff.visitor import CODE, ENROLMENT, Field, SigningIn, Staff, Visitor, status_of

router = APIRouter()


def _enrolment_page(staff: Staff, status: int = 200, problem: str = "") -> Response:
    secret = factors.secret_for(staff.context, staff.token)
    link = factors.app_link(secret, staff.name, urlsplit(staff.site).hostname or "")
    picture = segno.make_qr(link, error="m").svg_data_uri(scale=4, light="#fff")
    return staff.page("second_factor.html", status, secret=secret, link=link, picture=picture, problem=problem)


@router.get(CODE)
def code_page(staff: SigningIn) -> Response:
    staff.require_step(CODE)
    return staff.page("code.html")


@router.post(CODE)
def give_code(staff: SigningIn, code: Field = "") -> Response:
    """Someone who has no app yet can give a code that an administrator has lent them."""
    staff.require_step(CODE, ENROLMENT)
    try:
        kind = factors.prove(staff.context, staff.account, code)
    except InputError as error:
        record_failure(staff, staff.account, error, "or used code")
        return staff.page("code.html", status_of(error), problem=error.message)
    return staff.enter(staff.account, True, f"with {kind}")


@router.get(ENROLMENT)
def enrolment_page(staff: SigningIn) -> Response:
    staff.require_step("", ENROLMENT)
    return _enrolment_page(staff)


@router.post(ENROLMENT, dependencies=[Depends(in_turn)])
def enrol(staff: SigningIn, code: Field = "", current: Field = "") -> Response:
    """Someone who is signed in gives their password again, so that nobody takes over an unattended screen."""
    staff.require_step("", ENROLMENT)
    context = staff.context
    if not staff.step_left and staff.account.subject:
        raise HTTPException(403, "Under single sign-on, ask an administrator to reset your second factor.")
    try:
        if not staff.step_left:
            verified(staff, staff.name, current)
        codes = factors.enrol(context, staff.account, factors.secret_for(context, staff.token), code)
    except InputError as error:
        return _enrolment_page(staff, status_of(error), error.message)
    token = staff.new_token(Accounts(staff.access).find(staff.name), True, "set up", "a second factor, and signed in")
    context.backlog.write(everywhere_else(staff.name, token))
    # With no menu and no script that updates it, since a reload would lose the codes.
    page = Visitor(staff.request).page("recovery.html", codes=codes, name=staff.name)
    return staff.with_token(page, token)
