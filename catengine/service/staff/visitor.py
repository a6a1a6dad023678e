"""What every staff route begins with: who asks, whether they may, and how to reply to them."""

import ipaddress
import re
import secrets
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import Depends, Form, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from starlette.concurrency import run_in_threadpool

from catengine.embed.origins import LOOPBACK
from catengine.errors import InputError
from catengine.findings import with_flags
from catengine.service import audit
from catengine.service.access import Access, UnavailableError, Write
from catengine.service.attempts import TooManyAttemptsError
from catengine.service.context import Context
from catengine.service.guards import to_root
from catengine.service.settings import is_loopback
from catengine.service.staff.accounts import Rights
from catengine.service.staff.factors import n_recovery_codes
from catengine.service.staff.listings import open_count
from catengine.service.staff.sign_ins import SignIns, activity, cookie_name, ending, form_token, is_signed, signed_token
from catengine.service.teams import Teams, may_see

COOKIE = "catengine_staff"
CODE, PASSWORD, ENROLMENT = "/code", "/password", "/second-factor"  # the steps that a sign-in can have left
_FORWARDED = {"forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"}
# Where a sign-in may lead.
RETURNABLE = re.compile(r"/(alerts|sessions|schedules)/[\w-]+|/invitations|/invite|/overdue", re.ASCII)
_POLLING = ("refresh", "idle", "answers")  # what a page adds to its query when it updates itself
TEMPLATES = Environment(
    loader=ChoiceLoader([PackageLoader("catengine.service.staff"), PackageLoader("catengine.report")]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=with_flags,
)
Field = Annotated[str, Form()]


def status_of(error: InputError) -> int:
    """Return the HTTP status of a page that shows this error above its form."""
    if isinstance(error, TooManyAttemptsError):
        return 429
    return 503 if isinstance(error, UnavailableError) else 422


def _is_remote(request: Request) -> bool:
    """Whether a request came from another machine or through a proxy, whatever the settings say."""
    if request.client is None or not _FORWARDED.isdisjoint(request.headers):
        return True
    try:
        ipaddress.ip_address(request.client.host)
    except ValueError:  # no network lies between, as with a client in this process
        return False
    return not (is_loopback(request.client.host) and is_loopback(request.url.hostname))


class Visitor:
    """Anyone who asks for a staff page."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.context: Context = request.app.state.context
        self.store = self.context.store
        self.access: Access = self.store.access
        self.sign_ins = SignIns(self.access)
        self.site = self.context.site(request)  # the address that patients' links start with
        url = request.url
        self._uses_tls = url.scheme == "https" or (self.site.startswith("https:") and url.hostname not in LOOPBACK)
        self._cookie = cookie_name(COOKIE, self.site) if self._uses_tls else COOKIE
        self.token = request.cookies.get(self._cookie, "")
        self.address = request.client.host if request.client else ""
        self.home = f"{to_root(request.scope)}staff"
        self.needs_second_factor = self.context.settings.is_public or _is_remote(request)
        wanted = request.query_params.get("next", "")
        self.next = wanted if RETURNABLE.fullmatch(wanted) else ""  # the page that a sign-in leads to

    @property
    def links_work_only_here(self) -> bool:
        """Whether patients' links would work only on the service's own machine."""
        return urlsplit(self.site).hostname in LOOPBACK

    def acting_as(self, name: str) -> audit.Actor:
        return audit.Actor.of(self.request, name)

    def teams_of(self, account: Any) -> Teams:
        """Return whose patients an account may see. With no teams set up, that is everyone's."""
        return Rights.of(account).teams if self.context.settings.teams else None

    def end_sign_in(self) -> None:
        self.context.backlog.write(ending(self.token), key=("ending", self.token))

    def new_token(self, account: Any, proved: bool, action: str, subject: str = "") -> str:
        """Sign the browser in, in place of any earlier sign-in, and record that.

        While the database cannot be written, the sign-in is a signed token that is not stored.
        """
        context, record = self.context, audit.entry(self.acting_as(account.name), action, subject)
        try:
            return self.sign_ins.begin("staff", account.name, ending(self.token), Write(record), proved=proved)
        except UnavailableError:
            self.end_sign_in()
            context.audit.record(record)
            return signed_token(context.signature, account, proved, context.settings.staff_idle_minutes)

    def enter(self, account: Any, proved: bool, how: str) -> Response:
        """Sign the browser in with what it has given so far, and go on."""
        lacks_factor = not proved and (account.totp or self.needs_second_factor)
        return self.go(
            self.next, self.new_token(account, proved, "began to sign in" if lacks_factor else "signed in", how)
        )

    @property
    def is_tablet(self) -> bool:
        return self.sign_ins.find("tablet", self.token) is not None

    def render(self, template: str, **values: Any) -> str:
        common = {"visitor": self, "home": self.home, "root": to_root(self.request.scope), "staff": None}
        common |= {"query": self.request.query_params, "problem": "", "notice": ""}
        return TEMPLATES.get_template(template).render(common | values)

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        return HTMLResponse(self.render(template, **values), status)

    def with_token(self, reply: Response, token: str) -> Response:
        """Let a reply replace the browser's token. An empty one removes it."""
        # With no path, the cookie is for the folder of the route that sets it. So only /staff/NAME may set it.
        path, max_age = "/" if self._uses_tls else None, None if token else 0
        reply.set_cookie(self._cookie, token, max_age, path=path, secure=self._uses_tls, httponly=True, samesite="lax")
        return reply

    def go(self, path: str = "", token: str | None = None) -> Response:
        """Redirect to a staff page, with any new `token`."""
        reply = RedirectResponse(self.home + path, 303)
        return reply if token is None else self.with_token(reply, token)

    def detour(self, step: str) -> HTTPException:
        """Return the redirect to a step of signing in, which leads back to the page that was wanted."""
        asked = self.request.url.path.rpartition("/staff")[2] if self.request.method == "GET" else ""
        wanted = asked if RETURNABLE.fullmatch(asked) else self.next
        place = self.home + step + (f"?next={wanted}" if wanted else "")
        return HTTPException(303, "Sign in first.", {"Location": place})


class Staff(Visitor):
    """Someone whose account is known. They are signed in once no `step_left` remains."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.account = self._account()
        if self.account is None:
            raise self.detour("/sign-in")
        self.name: str = self.account.name
        self.actor = self.acting_as(self.name)
        self.rights = Rights.of(self.account)
        self.teams = self.teams_of(self.account)
        self.form_token = form_token(self.token)
        self.step_left = self._step_left()

    def _account(self) -> Any:
        """Return the account that the browser's token is signed in to, or None."""
        if ("ending", self.token) in self.context.backlog:
            return None
        stored = self.sign_ins.find("staff", self.token, self.context.settings.staff_idle_minutes)
        return stored or self.sign_ins.find_signed(self.context.signature, self.token)

    def _step_left(self) -> str:
        """Return the page that must come before any other, if there is one."""
        account = self.account
        if account.totp and not account.proved:
            return CODE
        if account.must_change and not is_signed(self.token):  # a signed token means that no change could be stored
            return PASSWORD
        return ENROLMENT if self.needs_second_factor and not account.proved else ""

    def require_step(self, *steps: str) -> None:
        """Go to the step that is left, unless it is one of these. The empty step is being signed in."""
        if self.step_left in steps:
            return
        if self.step_left:
            raise self.detour(self.step_left)
        raise HTTPException(303, "You are signed in already.", {"Location": self.home + self.next})

    def refused(self, what: str, message: str, participant: str | None = None) -> HTTPException:
        """Record a refusal, and return its reply."""
        self.context.audit.refusal(self.actor, what, participant)
        return HTTPException(403, message)

    def require_team(self, team: str | None, participant: str | None) -> None:
        if not may_see(self.teams, team):
            message = "This patient is in none of your teams. If they need attention, tell an administrator now."
            raise self.refused("a patient of another team", message, participant)

    def stay_signed_in(self) -> None:
        with suppress(UnavailableError):  # a full backlog
            self.context.backlog.write(activity(self.token), key=("activity", self.token))

    def did(self, action: str, subject: str, *patients: str | None) -> None:
        """Record an action in the audit log, once for each of its patients."""
        subjects = [(subject, patient) for patient in dict.fromkeys(patients or [None])]
        self.context.audit.record(audit.entries(self.actor, action, subjects))

    def viewed(self, subject: str, participant: str | None = None) -> None:
        """Record a view, unless a page is updating itself and this account's same view was recorded shortly before."""
        query = self.request.query_params
        filters = frozenset((name, value) for name, value in query.items() if name not in _POLLING)
        view = (self.actor, subject, participant, filters)
        self.context.audit.record(audit.entry(self.actor, "viewed", subject, participant), view, "refresh" in query)

    def render(self, template: str, **values: Any) -> str:
        if self.step_left:
            return super().render(template, **values)
        status = {
            "troubles": self.context.alert_troubles(),
            "open_flags": open_count(self.access, self.teams),
            "unwritable": self.context.backlog.is_waiting,
            "n_recovery_codes": n_recovery_codes(self.account) if self.account.totp else None,
        }
        return super().render(template, staff=self, **status, **values)


def _route_of(request: Request) -> str:
    """Name a request for the audit log, without the ids in its path."""
    return f"{request.method} {request.scope['route'].path}"


async def _known(request: Request) -> Staff:
    """Require a password or single sign-on and, for a form, its token against cross-site requests."""
    staff = await run_in_threadpool(Staff, request)
    if request.method != "GET":
        given = (await request.form()).get("form_token")
        if not isinstance(given, str) or not secrets.compare_digest(given.encode(), staff.form_token.encode()):
            message = "That form was out of date, so nothing was changed. Open its page again."
            raise await run_in_threadpool(staff.refused, f"{_route_of(request)}, without the form's token", message)
    return staff


Anyone = Annotated[Visitor, Depends(Visitor)]
SigningIn = Annotated[Staff, Depends(_known)]


def _signed_in(staff: SigningIn) -> Staff:
    """Require every step of a sign-in, and count the request as activity."""
    staff.require_step("")
    if "idle" not in staff.request.query_params:  # a page that updates by itself must not keep anyone signed in
        staff.stay_signed_in()
    return staff


SignedIn = Annotated[Staff, Depends(_signed_in)]


def _administrator(staff: SignedIn) -> Staff:
    if not staff.rights.admin:
        raise staff.refused(
            f"{_route_of(staff.request)}, which is for administrators", "Only an administrator may do this."
        )
    return staff


def _exporter(staff: SignedIn) -> Staff:
    if not staff.rights.exports:
        raise staff.refused("an export", "Your account may not export. An administrator can give it that right.")
    return staff


Administrator = Annotated[Staff, Depends(_administrator)]
Exporter = Annotated[Staff, Depends(_exporter)]
