"""Let in only this computer's browser, at the address with the token."""

import secrets

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD = 200_000_000  # bytes
TOO_LARGE = f"That file is larger than {MAX_UPLOAD // 10**6} MB, which is the workbench's limit."
_FORM_MARGIN = 100_000  # bytes, for the rest of an upload's form
POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; frame-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
)
_HEADERS = {
    "content-security-policy": POLICY,
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Guard:
    """The token starts every path. A cookie would also go to other programs on this computer's other ports."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self._token.encode())

    def _is_from_here(self, method: str, headers: Headers) -> bool:
        """Another site may link to a page, which it cannot then read."""
        host = headers.get("host")
        if host not in self._hosts or headers.get("origin", f"http://{host}") != f"http://{host}":
            return False
        is_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        return is_link or headers.get("sec-fetch-site", "none") in ("none", "same-origin")

    def _own_reply(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if not self._is_from_here(scope["method"], headers):
            return PlainTextResponse("The workbench answers only its own pages, on this computer.", 403)
        if scope["path"] == "/" and self._is_token(QueryParams(scope["query_string"]).get("token", "")):
            return RedirectResponse(f"/{self._token}/", 303)
        if not self._is_token(scope["path"].removeprefix("/").partition("/")[0]):
            return PlainTextResponse("Open the address that the workbench printed. It is new at each start.", 403)
        if "transfer-encoding" in headers:
            return PlainTextResponse("A request must state its length.", 411)
        if int(headers.get("content-length", 0)) > MAX_UPLOAD + _FORM_MARGIN:
            return PlainTextResponse(TOO_LARGE, 413, {"connection": "close"})
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        reply = self._own_reply(scope) if scope["type"] == "http" else None
        await (reply or self._app)(scope, receive, with_headers)
