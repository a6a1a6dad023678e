"""The routes of single sign-on."""

from fastapi import APIRouter, HTTPException
from fastapi.responses import Response
from starlette.concurrency import run_in_threadpool

from catengine.errors import InputError
from catengine.service import audit
from catengine.service.staff.accounts import Accounts
from catengine.service.staff.provider import Identity, Provider
from catengine.service.staff.signing_in import sign_in_form
from catengine.service.staff.visitor import Anyone, Visitor, status_of

router = APIRouter()


def _provider(visitor: Visitor) -> Provider:
    provider: Provider | None = visitor.request.app.state.provider
    if provider is None:
        raise HTTPException(404, "This service has no single sign-on.")
    return provider


def _failed(visitor: Visitor, error: InputError) -> Response:
    visitor.context.audit.refusal(visitor.acting_as(audit.STRANGER), "single sign-on")
    return sign_in_form(visitor, status_of(error), problem=error.message)


def _enter(visitor: Visitor, identity: Identity) -> Response:
    who = visitor.acting_as(audit.PROVIDER)
    account = Accounts(visitor.access).vouched_for(identity.subject, identity.name, identity.rights, who)
    if account is None:
        visitor.context.audit.refusal(who, f"a sign-in of {identity.subject[:300]!a}, whose claim gives no right")
        problem = "Your organisation has not given you access to these pages. Ask whoever manages its accounts."
        return sign_in_form(visitor, 403, problem=problem)
    visitor.next = identity.next
    return visitor.enter(account, identity.has_second_factor, "by single sign-on")


@router.get("/sso")
async def begin(visitor: Anyone) -> Response:
    try:
        return await _provider(visitor).ask(visitor.request, visitor.site, visitor.next)
    except InputError as error:
        return await run_in_threadpool(_failed, visitor, error)


@router.get("/sso-return")
async def finish(visitor: Anyone) -> Response:
    try:
        return await run_in_threadpool(_enter, visitor, await _provider(visitor).identity(visitor.request))
    except InputError as error:
        return await run_in_threadpool(_failed, visitor, error)
