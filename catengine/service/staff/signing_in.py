"""The routes that sign staff in and out, make the first account, and change a password."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from fastapi import APIRouter, Depends, HTTPException
from fastapi.responses import Response

from catengine.errors import InputError
from catengine.service import audit
from catengine.service.access import UnavailableError
from catengine.service.attempts import TooManyAttemptsError
from catengine.service.staff import factors
from catengine.service.staff.accounts import Accounts, Rights, must_change_password
from catengine.service.staff.passwords import is_guessable, matches
from catengine.service.staff.visitor import PASSWORD, Anyone, Field, SigningIn, Visitor, status_of

SIGN_INS_AT_ONCE = 4
router = APIRouter()


@lru_cache(1)
def _turns(_: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(SIGN_INS_AT_ONCE)


async def in_turn() -> AsyncIterator[None]:
    """Wait without a thread, so that a flood of sign-ins leaves the threads to patients' answers."""
    async with _turns(asyncio.get_running_loop()):
        yield


def _matching(password: str, again: str) -> str:
    if password != again:
        raise InputError("The two passwords differ. Type them again.")
    return password


def record_failure(visitor: Visitor, account: Any, error: InputError, what: str) -> None:
    """Record a failed sign-in. A name that has no account is left out, since it may be a mistyped password."""
    if isinstance(error, UnavailableError):
        return
    who = visitor.acting_as(account.name if account else audit.STRANGER)
    is_limited = isinstance(error, TooManyAttemptsError)
    subject = "after too many attempts" if is_limited else f"with a wrong {what if account else 'name'}"
    with suppress(UnavailableError):
        entry = audit.entry(who, "failed to sign in", subject)
        visitor.context.audit.record(entry, (who, subject), is_repeat=is_limited or not account)


def verified(visitor: Visitor, name: str, password: str, recovery_code: str = "") -> Any:
    """Return the account of a name and a password, or record the failure and raise it."""
    accounts = Accounts(visitor.access)
    try:
        return accounts.verified(name, password, visitor.address, visitor.context.attempts, recovery_code)
    except InputError as error:
        record_failure(visitor, accounts.find(name), error, "password")
        raise


def sign_in_form(
    visitor: Visitor, status: int = 200, name: str = "", problem: str = "", asks_code: bool = False
) -> Response:
    values = {"is_tablet": visitor.is_tablet, "sso": visitor.context.settings.sso, "asks_code": asks_code}
    return visitor.page("sign_in.html", status, name=name, problem=problem, **values)


@router.get("/sign-in")
def sign_in_page(visitor: Anyone) -> Response:
    return sign_in_form(visitor)


@router.post("/sign-in", dependencies=[Depends(in_turn)])
def sign_in(visitor: Anyone, name: Field = "", password: Field = "", code: Field = "") -> Response:
    """Check a password. A recovery `code` gets past a lock-out, and serves as the second factor."""
    try:
        account = verified(visitor, name, password, code)
        how = "with a password" + (f" and {factors.prove(visitor.context, account, code)}" if code.strip() else "")
    except InputError as error:
        asks_code = isinstance(error, TooManyAttemptsError) or bool(code)
        return sign_in_form(visitor, status_of(error), name, error.message, asks_code)
    if not account.must_change and is_guessable(password, account.name):  # as earlier releases allowed
        visitor.context.backlog.write(must_change_password(account), key=("guessable", account.key))
    return visitor.enter(account, bool(code.strip()), how)


@router.post("/sign-out")
def sign_out(staff: SigningIn) -> Response:
    with suppress(UnavailableError):  # the browser must lose its token even if the backlog is full
        staff.end_sign_in()
        staff.did("signed out", "")
    return staff.go("/sign-in", token="")


def _check_setup_link(visitor: Visitor, token: str) -> None:
    if visitor.sign_ins.find("setup", token) is None:
        visitor.context.audit.refusal(visitor.acting_as(audit.STRANGER), "the page that makes the first account")
        raise HTTPException(
            403, "This link has been used, or has expired. Sign in, or make an account with: catengine staff add NAME"
        )


@router.get("/setup")
def setup_page(visitor: Anyone, token: str = "") -> Response:
    _check_setup_link(visitor, token)
    return visitor.page("setup.html", name="")


@router.post("/setup")
def set_up(visitor: Anyone, token: str = "", name: Field = "", password: Field = "", again: Field = "") -> Response:
    _check_setup_link(visitor, token)
    who = visitor.acting_as(" ".join(name.split()))
    try:
        account = Accounts(visitor.access).add(name, _matching(password, again), Rights(), who, is_own=True)
    except InputError as error:
        return visitor.page("setup.html", status_of(error), name=name, problem=error.message)
    return visitor.enter(account, False, "with a password")


@router.get(PASSWORD)
def password_page(staff: SigningIn) -> Response:
    staff.require_step("", PASSWORD)
    return staff.page("password.html")


@router.post(PASSWORD, dependencies=[Depends(in_turn)])
def change_password(staff: SigningIn, current: Field = "", password: Field = "", again: Field = "") -> Response:
    """Someone who must change their password has only just typed it."""
    staff.require_step("", PASSWORD)
    try:
        if not staff.step_left:
            verified(staff, staff.name, current)
        if matches(staff.account.password, _matching(password, again)):
            raise InputError("That is the present password. Choose a new one.")
        Accounts(staff.access).set_password(staff.name, password, staff.actor)
    except InputError as error:
        return staff.page("password.html", status_of(error), problem=error.message)
    token = staff.sign_ins.begin("staff", staff.name, proved=staff.account.proved)
    return staff.go(staff.next if staff.step_left else f"{PASSWORD}?done=1", token)
