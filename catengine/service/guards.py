"""What every request passes through: origins, the body limit, safe headers, and errors that leak nothing."""

import html
import logging
import re
import time
import traceback
from collections import Counter
from collections.abc import Mapping, Sequence
from threading import Lock
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from catengine.findings import with_flags
from catengine.service.fhir import resources

MAX_BODY = 1_000_000
_TOO_LARGE = f"A request's body can be at most {MAX_BODY:,} bytes."
_UNNAMED = "This site may not use the service. The deployer can allow it with --origin."
_MOST_LOGGED_SITES = 100
_SITE = re.compile(r"https?://[\w.:\[\]-]{1,200}", re.ASCII)
_STAFF_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>That did not work</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<main style="font: 1rem/1.5 system-ui, sans-serif; max-width: 36rem; margin: 3rem auto; padding: 0 1rem">
<h1>That did not work</h1><p>{}</p><p><a href="{}staff">Go to the worklist</a></p></main></html>"""


def _route_path(scope: Scope) -> str:
    """Return the request's path without the prefix under which the app is mounted."""
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


def _for_staff(scope: Scope) -> bool:
    return f"{_route_path(scope)}/".startswith("/staff/")


def to_root(scope: Scope) -> str:
    """The relative link to the service's root, which holds behind any proxy and under any mount."""
    return "../" * (_route_path(scope).count("/") - 1)


def refusal(scope: Scope, status: int, text: str, headers: Mapping[str, str] | None = None, code: str = "") -> Response:
    """Return an error in the form that the route's callers expect: a page, FHIR's OperationOutcome, or JSON."""
    text = with_flags(text)  # only whoever starts the service can change an option
    if _for_staff(scope):
        return HTMLResponse(_STAFF_PAGE.format(html.escape(text), to_root(scope)), status, headers)
    if _route_path(scope).startswith("/fhir"):
        return JSONResponse(resources.operation_outcome(status, text, code), status, headers, resources.MEDIA_TYPE)
    return JSONResponse({"detail": text}, status, headers)


class RateLimit:
    """Counts per address within the present minute. Addresses are kept in memory alone, and only that long."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._minute_ends = 0.0
        self._lock = Lock()
        self._counts: Counter[str] = Counter()

    def count(self, address: str) -> None:
        """Count a new session, or reply with a 429."""
        with self._lock:
            now = time.monotonic()
            if now >= self._minute_ends:
                self._minute_ends = now + 60
                self._counts.clear()
            self._counts[address] += 1
            if self._counts[address] > self._per_minute:
                text = f"This address has begun {self._per_minute:,} sessions in a minute, which is the limit."
                raise HTTPException(429, text, {"Retry-After": str(int(self._minute_ends - now) + 1)})


class Guard:
    """The ASGI middleware. `origins` are the other sites that may embed a test."""

    def __init__(self, app: ASGIApp, origins: Sequence[str], public_url: str | None) -> None:
        self._app, self._origins = app, origins
        self._public_url = urlsplit(public_url or "")
        self._logged: set[str] = set()
        policy = (
            "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; "
            "base-uri 'none'; "
        )
        self._policy = f"{policy}form-action 'none'; frame-ancestors 'self' {' '.join(origins)}".strip().encode()
        self._form_policy = f"{policy}form-action 'self'; frame-ancestors 'none'".encode()
        self._headers = [
            (b"cache-control", b"no-store"),
            (b"referrer-policy", b"same-origin"),
            (b"x-content-type-options", b"nosniff"),
        ]

    def _transport_headers(self, scope: Scope) -> list[tuple[bytes, bytes]]:
        """Return HSTS under TLS. A service that shares its host, under a path, does not speak for the subdomains."""
        if "https" not in (scope["scheme"], self._public_url.scheme):
            return []
        shares_host = self._public_url.path.strip("/") or scope.get("root_path")
        return [(b"strict-transport-security", b"max-age=31536000" + (b"" if shares_host else b"; includeSubDomains"))]

    def _is_foreign(self, headers: Headers, allowed: Sequence[str]) -> bool:
        """Whether a page of another site, which is not `allowed`, sent the request.

        CORS only hides the reply, so such a page could still begin sessions.
        """
        origin = headers.get("origin")
        if origin is None or origin in allowed or headers.get("sec-fetch-site") == "same-origin":
            return False
        return origin.partition("://")[2] != headers.get("host")

    def _log_unnamed(self, address: str) -> None:
        """Tell the deployer of a site that was refused, once for each of the first sites."""
        match = _SITE.match(address)
        site = match[0] if match else ""
        if site not in self._logged and len(self._logged) < _MOST_LOGGED_SITES:
            self._logged.add(site)
            cure = f"Allow it with --origin {site}" if site else "Put that page on a site, and name it with --origin"
            logging.getLogger("catengine").warning("Refused %s. %s", site or "a page opened from disk", cure)

    def _framed_by_unnamed(self, headers: Headers) -> bool:
        """Whether a site that is not allowed frames the page. The browser blocks that, because of frame-ancestors."""
        if headers.get("sec-fetch-dest") != "iframe" or headers.get("sec-fetch-site") == "same-origin":
            return False
        referrer = headers.get("referer")
        return referrer is not None and not referrer.startswith(tuple(f"{origin}/" for origin in self._origins))

    def _handler(self, scope: Scope, for_staff: bool) -> ASGIApp:
        """Return the app, or a refusal if the request's headers already rule it out."""
        headers = Headers(scope=scope)
        if self._framed_by_unnamed(headers):
            self._log_unnamed(headers["referer"])
        if for_staff and self._is_foreign(headers, allowed=()):
            return refusal(scope, 403, "The staff pages take no request from another site.")
        if self._is_foreign(headers, self._origins):
            self._log_unnamed(headers["origin"])
            # The widget's first request is a GET. Unless it can read the refusal, that looks like a lost connection.
            readable = {"Access-Control-Allow-Origin": "*"} if scope["method"] == "GET" else None
            return refusal(scope, 403, _UNNAMED, readable)
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > MAX_BODY:
            return refusal(scope, 413, _TOO_LARGE)
        return self._app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle a request, with a limit on its body and with the safe headers on its reply."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        for_staff = _for_staff(scope)
        has_forms = for_staff or _route_path(scope).startswith("/stop/")
        policy = (b"content-security-policy", self._form_policy if has_forms else self._policy)
        bytes_received = 0
        reply_started = False

        async def limited() -> Message:
            nonlocal bytes_received
            message = await receive()
            bytes_received += len(message.get("body", b""))
            if bytes_received > MAX_BODY:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def with_headers(message: Message) -> None:
            nonlocal reply_started
            if message["type"] == "http.response.start":
                message["headers"] = [
                    *message.get("headers", ()),
                    policy,
                    *self._headers,
                    *self._transport_headers(scope),
                ]
                reply_started = True
            await send(message)

        handler = self._handler(scope, for_staff)
        try:
            await handler(scope, limited, with_headers)
        except Exception as error:
            # Where it happened, but not its message, which may quote an answer or an id.
            where = "".join(traceback.format_tb(error.__traceback__))
            logging.getLogger("catengine").error("A request failed with %s at:\n%s", type(error).__name__, where)
            if not reply_started:
                await refusal(scope, 500, "The service failed.")(scope, receive, with_headers)
