"""The second factor: codes from an authenticator app (TOTP), recovery codes, and codes that an administrator lends.

Each code works once. The last two kinds hold 118 random bits, so a plain hash protects them and nobody guesses one.
"""

import hashlib
import re
from base64 import b32encode
from typing import Any

import pyotp
import sqlalchemy as sa
from pyotp.exceptions import OTPVerificationError

from catengine.errors import InputError
from catengine.service import clock
from catengine.service.access import UnavailableError, Write
from catengine.service.clock import from_now, timestamp
from catengine.service.context import Context
from catengine.service.staff.passwords import random_text
from catengine.service.tables import ACCOUNTS

N_RECOVERY_CODES, LENT_MINUTES = 10, 60
GUESSES = 5  # at an app's code, within the lockout time
NONE = {"totp": None, "recovery": None, "lent_code": None, "totp_step": 0}
_APP_CODE = re.compile(r"[0-9]{6}")
_WRONG = "That code is wrong. Type the one that the app shows now, and check that its device has the right time."
_USED = "That code has been used. Wait until the app shows the next one."


def _plain(typed: str) -> str:
    return re.sub(r"[\s-]", "", typed).lower()


def _digest(code: str) -> str:
    return hashlib.sha256(_plain(code).encode(errors="replace")).hexdigest()


def lent_code() -> tuple[str, dict[str, str]]:
    """Return a new code to lend, and the account's columns for it."""
    code = random_text(6, 4)
    return code, {"lent_code": _digest(code), "lent_until": from_now(minutes=LENT_MINUTES)}


def n_recovery_codes(account: Any) -> int:
    return len((account.recovery or "").split())


def recovery_digest(account: Any, typed: str) -> str | None:
    """Return a code's digest if it is one of the account's recovery codes, or is lent to it now."""
    lent = [account.lent_code] if account.lent_code and account.lent_until > timestamp() else []
    return _digest(typed) if _digest(typed) in [*(account.recovery or "").split(), *lent] else None


def secret_for(context: Context, token: str) -> str:
    """Return the secret to enrol during a sign-in. It is the same after a reload, and needs no storage until then."""
    return b32encode(bytes.fromhex(context.signature(f"second factor {token}"))[:20]).decode()


def app_link(secret: str, name: str, host: str) -> str:
    return pyotp.TOTP(secret).provisioning_uri(name, issuer_name=f"catengine at {host.replace(':', '.')}")


def _time_step(secret: str, typed: str) -> int:
    """Return the time step of an app's code. One step early or late allows for slow typing and for a clock's drift."""
    try:
        return pyotp.TOTP(secret).verify_and_get_timecode(_plain(typed), for_time=clock.now(), valid_window=1)
    except OTPVerificationError:
        raise InputError(_WRONG) from None


def _spend(context: Context, change: sa.Update, key: tuple[Any, ...]) -> bool:
    """Record that a code is used. Return False if it was before.

    While the database cannot be written, this worker remembers it instead.
    """
    if key in context.backlog:
        return False
    try:
        return context.store.access.atomically(lambda connection: connection.execute(change).rowcount > 0)
    except UnavailableError:
        context.backlog.write(Write(change), key)
        return True


def enrol(context: Context, account: Any, secret: str, typed: str) -> list[str]:
    """Store an app's secret, once a code shows that the app has it. Return new recovery codes."""
    step = _time_step(secret, typed)
    codes = [random_text(6, 4) for _ in range(N_RECOVERY_CODES)]
    unchanged = ACCOUNTS.c.key == account.key, ACCOUNTS.c.totp.is_not_distinct_from(account.totp)
    change = (
        ACCOUNTS.update().where(*unchanged).values(totp=secret, totp_step=step, recovery=" ".join(map(_digest, codes)))
    )
    if not _spend(context, change, ("enrolment", account.key, secret)):
        raise InputError("An app has just been set up for this account. Sign in again.")
    return codes


def prove(context: Context, account: Any, typed: str) -> str:
    """Use up a code, and return its kind in words. Refuse a wrong one."""
    own, stored = ACCOUNTS.update().where(ACCOUNTS.c.key == account.key), ACCOUNTS.c
    if account.totp and _APP_CODE.fullmatch(_plain(typed)):
        take_back = context.attempts.count({("code", account.key, account.password, account.totp): GUESSES})
        step = _time_step(account.totp, typed)
        take_back()
        change = own.where(stored.totp_step < step).values(totp_step=step)
        if step <= account.totp_step or not _spend(context, change, ("code", account.key, step)):
            raise InputError(_USED)
        return "an app's code"
    if digest := recovery_digest(account, typed):
        kind, column = (
            ("a lent code", stored.lent_code) if digest == account.lent_code else ("a recovery code", stored.recovery)
        )
        change = own.where(column.contains(digest)).values({column: sa.func.replace(column, digest, "")})
        if _spend(context, change, ("code", account.key, digest)):
            return kind
    raise InputError("That is neither the app's code of six digits, nor a code that is still unused.")
