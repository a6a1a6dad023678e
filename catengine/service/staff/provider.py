"""Single sign-on by OpenID Connect: the provider, and the rights that its claims give. Authlib runs the protocol."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from fastapi import FastAPI, Request
from fastapi.responses import Response
from starlette.middleware.sessions import SessionMiddleware

from catengine.errors import InputError
from catengine.service.settings import Settings
from catengine.service.staff.accounts import Rights
from catengine.service.staff.sign_ins import cookie_name

SECRET_VARIABLE = "CATENGINE_SSO_SECRET"
RETURN_PATH = "/staff/sso-return"
_COOKIE = "catengine_sso"
_SECONDS_TO_SIGN_IN, _TIMEOUT = 600, 10
_FRESH_SECONDS = 60  # allows for the provider's clock


class Identity(NamedTuple):
    """Whom the provider vouches for."""

    subject: str  # with the issuer. Unlike an email address, it is never given to someone else
    name: str
    rights: Rights | None  # None if the claim gives none
    has_second_factor: bool
    next: str  # the page that they wanted


def _values(claims: Mapping[str, Any], name: str) -> set[str] | None:
    """Return a claim's values, or None if it is absent. Dots lead into nested claims, as in realm_access.roles."""
    value: Any = claims
    for part in [name] if name in claims else name.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return None if value is None else set(map(str, value if isinstance(value, list) else [value]))


@contextmanager
def _talking() -> Iterator[None]:
    """Log a failure by its kind alone, since its text can quote a token."""
    try:
        yield
    except Exception as error:  # whatever the provider does, the page must still offer the other way in
        kind = type(error).__name__ + (f" ({str(code)[:50]!a})" if (code := getattr(error, "error", None)) else "")
        logging.getLogger("catengine").error("Single sign-on failed with %s.", kind)
        raise InputError(
            "Single sign-on did not work. Try again. If it is down, an administrator can sign in with a password, and "
            "can make you an account."
        ) from None


class Provider:
    """The OpenID provider of a service that has an [sso] table."""

    def __init__(self, settings: Settings) -> None:
        from authlib.integrations.starlette_client import OAuth  # which most services do without

        assert settings.sso is not None
        self._settings, self._sso = settings, settings.sso
        secret = os.environ.get(SECRET_VARIABLE, "").strip()
        if not secret:
            raise InputError(f"Single sign-on needs its client's secret. Set {SECRET_VARIABLE}.")
        self._client = OAuth().register(
            "provider",
            client_id=self._sso.client_id,
            client_secret=secret,
            server_metadata_url=f"{self._sso.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": self._sso.scope, "code_challenge_method": "S256", "timeout": _TIMEOUT},
        )

    def keep_state_in(self, app: FastAPI, secret: str) -> None:
        """Add the signed cookie that binds the provider's reply to the browser that asked for it."""
        site = self._settings.site
        uses_tls = site.startswith("https:")
        name = cookie_name(_COOKIE, site) if uses_tls else _COOKIE
        app.add_middleware(
            SessionMiddleware, secret_key=secret, session_cookie=name, max_age=_SECONDS_TO_SIGN_IN, https_only=uses_tls
        )

    async def ask(self, request: Request, site: str, wanted: str) -> Response:
        """Send the browser to the provider, which must ask who it is: a patient may hold a nurse's device."""
        request.session.clear()
        request.session.update(began=time.time(), next=wanted)
        with _talking():
            return await self._client.authorize_redirect(  # type: ignore[no-any-return]
                request, site + RETURN_PATH, prompt="login", max_age=_FRESH_SECONDS
            )

    def _rights(self, values: set[str]) -> Rights | None:
        sso = self._sso
        is_admin, sees_all = bool(values & set(sso.admin)), bool(values & set(sso.all_patients))
        teams = tuple(name for name, team in self._settings.teams.items() if values & set(team.sso))
        if not (is_admin or sees_all or teams):
            return None
        return Rights(is_admin, bool(values & set(sso.export)), None if sees_all else teams)

    async def identity(self, request: Request) -> Identity:
        """Return whom the provider's reply vouches for, or refuse it."""
        sso, issuer = self._sso, self._sso.issuer.rstrip("/")
        with _talking():
            checks = {"iss": {"essential": True, "values": [issuer, f"{issuer}/"]}}
            token = await self._client.authorize_access_token(request, claims_options=checks)
            claims = dict(token["userinfo"])
            if _values(claims, sso.claim) is None and self._client.server_metadata.get("userinfo_endpoint"):
                claims = dict(await self._client.userinfo(token=token)) | claims
            began, wanted = request.session["began"], request.session["next"]
            is_fresh = float(claims["auth_time"]) >= began - _FRESH_SECONDS
        request.session.clear()
        if not is_fresh:
            raise InputError("Single sign-on did not ask who you are. Try again.")
        name = next((str(claims[key]) for key in ("name", "preferred_username", "email") if claims.get(key)), "")
        has_second_factor = sso.provider_checks_second_factor or "mfa" in (_values(claims, "amr") or ())
        rights = self._rights(_values(claims, sso.claim) or set())
        return Identity(f"{issuer} {claims['sub']}", name, rights, has_second_factor, wanted)
