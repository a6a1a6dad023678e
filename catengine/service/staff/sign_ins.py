"""Who is signed in. A browser holds a random token, and the database holds only its digest.

While the database cannot be written, a sign-in gives a signed token instead, which is stored only if it is ended early.
"""

import hashlib
import re
import secrets
import time
from collections.abc import Callable
from typing import Any, Literal
from urllib.parse import urlsplit

import sqlalchemy as sa

from catengine.service.access import Access, Write
from catengine.service.clock import from_now, timestamp
from catengine.service.tables import ACCOUNTS, SIGN_INS
from catengine.spec.schema import name_key

Kind = Literal["staff", "tablet", "setup", "ended"]
HOURS = {"staff": 12, "tablet": 12, "setup": 24}
MAX_SIGNED_MINUTES = 60
Signer = Callable[[str], str]
_SIGNED = re.compile(r"(?P<claim>(?P<until>[0-9]{1,12})\.[0-9a-f]{16}\.(?P<proved>[01]))\.(?P<signature>[0-9a-f]{64})")


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def cookie_name(name: str, site: str) -> str:
    """Return a cookie's name under TLS. Its prefix binds it to the whole host, which other services may share."""
    path = urlsplit(site).path
    return f"__Host-{name}" + (f"_{_digest(path)[:8]}" if path else "")


def form_token(token: str) -> str:
    """The value that each form must send back. Another site cannot read it, nor work it out."""
    return _digest(f"form {token}")


def _signature(sign: Signer, claim: str, account: Any) -> str:
    """It covers the account's secrets, so that a new password or app ends it, and the key alone cannot make one."""
    return sign(f"sign-in {claim} {account.key} {account.password} {account.totp} {account.created}")


def is_signed(token: str) -> bool:
    return _SIGNED.fullmatch(token) is not None


def signed_token(sign: Signer, account: Any, proved: bool, idle_minutes: float) -> str:
    """Nothing records its use, so it lasts no longer than an idle sign-in would."""
    until = int(time.time() + 60 * min(idle_minutes, MAX_SIGNED_MINUTES))
    claim = f"{until}.{secrets.token_hex(8)}.{proved:d}"
    return f"{claim}.{_signature(sign, claim, account)}"


class SignIns:
    """The stored tokens: of staff, of tablets, for making the first account, and signed ones that were ended."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def begin(
        self, kind: Kind, name: str | None = None, *also: Write, next_code: str | None = None, proved: bool = False
    ) -> str:
        """Store a new token, with `also` in the same transaction, and return it. Expired ones are removed.

        `proved` says that a second factor was given.
        """
        token = secrets.token_urlsafe(32)
        now = timestamp()
        row = {"token": _digest(token), "kind": kind, "account": name and name_key(name), "proved": proved}
        row |= {"active": now, "expires": from_now(hours=HOURS[kind]), "next_code": next_code}
        self._access.together(
            Write(SIGN_INS.delete().where(SIGN_INS.c.expires < now)), Write(SIGN_INS.insert(), row), *also
        )
        return token

    def setup_token(self) -> str | None:
        """Return a token with which to make the first account, if there is none yet."""
        return None if self._access.rows(sa.select(ACCOUNTS.c.key).limit(1)) else self.begin("setup")

    def find(self, kind: Kind, token: str, idle_minutes: float | None = None) -> Any:
        """Return a stored token's sign-in with its account, or None if it has expired or been idle for too long."""
        current = [SIGN_INS.c.token == _digest(token), SIGN_INS.c.kind == kind, SIGN_INS.c.expires > timestamp()]
        if idle_minutes:
            current.append(SIGN_INS.c.active > from_now(minutes=-idle_minutes))
        query = (
            sa.select(SIGN_INS.c.next_code, SIGN_INS.c.proved, ACCOUNTS)
            .outerjoin_from(SIGN_INS, ACCOUNTS)
            .where(*current)
        )
        return self._access.first(query)

    def find_signed(self, sign: Signer, token: str) -> Any:
        """Return the account of a signed token that is still good."""
        parts = _SIGNED.fullmatch(token)
        if parts is None or int(parts["until"]) <= time.time() or self.find("ended", token):
            return None
        for account in self._access.rows(sa.select(ACCOUNTS, sa.literal(parts["proved"] == "1").label("proved"))):
            if secrets.compare_digest(parts["signature"], _signature(sign, parts["claim"], account)):
                return account
        return None


def activity(token: str) -> Write:
    """Return the write that records a token's use."""
    return Write(SIGN_INS.update().where(SIGN_INS.c.token == _digest(token)).values(active=timestamp(), next_code=None))


def everywhere_else(name: str, token: str) -> Write:
    """Return the write that signs an account out on other devices. Its tablets show no record, and go on."""
    others = SIGN_INS.c.account == name_key(name), SIGN_INS.c.kind == "staff", SIGN_INS.c.token != _digest(token)
    return Write(SIGN_INS.delete().where(*others))


def ending(token: str) -> Write:
    """Return the write that ends a sign-in: it deletes a stored token, or records that a signed one is ended."""
    stored = SIGN_INS.c.token == _digest(token)
    if not is_signed(token):
        return Write(SIGN_INS.delete().where(stored))
    values = (_digest(token), "ended", timestamp(), from_now(minutes=MAX_SIGNED_MINUTES))
    row = sa.select(*map(sa.literal, values)).where(~sa.exists().where(stored))
    return Write(SIGN_INS.insert().from_select(["token", "kind", "active", "expires"], row))
