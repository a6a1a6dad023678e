"""Named accounts and their rights."""

import re
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import sqlalchemy as sa

from catengine.errors import InputError
from catengine.service import audit
from catengine.service.access import Access, Write
from catengine.service.attempts import Attempts
from catengine.service.clock import timestamp
from catengine.service.staff import factors, passwords
from catengine.service.tables import ACCOUNTS, SIGN_INS
from catengine.service.teams import Teams
from catengine.spec.schema import name_key

GUESSES_FROM_ONE_ADDRESS, GUESSES_IN_ALL = 5, 50  # at one name
_NAME = re.compile(r"\w[\w .@'-]{0,63}")
_IS_LOCAL_ADMIN = ACCOUNTS.c.admin & ACCOUNTS.c.subject.is_(None)


class Rights(NamedTuple):
    """What an account may do. An administrator sees all patients, so that every flag is visible to somebody."""

    admin: bool = False
    exports: bool = False
    teams: Teams = None

    @classmethod
    def of(cls, account: Any) -> "Rights":
        return cls(account.admin, account.exports, None if account.teams is None else tuple(account.teams))

    @property
    def columns(self) -> dict[str, Any]:
        teams = None if self.teams is None or self.admin else sorted(set(self.teams))
        return {"admin": self.admin, "exports": self.exports, "teams": teams}

    def describe(self) -> str:
        teams = self.columns["teams"]
        patients = "all patients" if teams is None else f"the patients of {', '.join(teams) or 'no team'}"
        return f"{'administrator' if self.admin else 'staff'}; {patients}" + ("; may export" if self.exports else "")


def _key(name: str) -> str:
    """Return the key of a typed name, which is empty if no account can have that name."""
    name = " ".join(name.split())
    return name_key(name) if _NAME.fullmatch(name) else ""


def _keep_an_administrator(connection: sa.Connection) -> None:
    """Somebody must see the flags of patients in no team, and get in when single sign-on is down."""
    is_needed = sa.exists().select_from(ACCOUNTS) & ~sa.exists().where(_IS_LOCAL_ADMIN)
    if connection.scalar(sa.select(is_needed)):
        raise InputError("One administrator with a password must remain. Add another first.")


def _free_name(connection: sa.Connection, wanted: str) -> str:
    """Return a name like that which a provider gives, but no other account's."""
    plain = " ".join(re.sub(r"[^\w .@'-]", " ", wanted).split()).lstrip(" .@'-")[:58].strip() or "Staff"
    taken = set(connection.scalars(sa.select(ACCOUNTS.c.key)))
    candidates = (plain if number == 1 else f"{plain} {number}" for number in count(1))
    return next(name for name in candidates if name_key(name) not in taken)


def must_change_password(account: Any) -> Write:
    unchanged = ACCOUNTS.c.key == account.key, ACCOUNTS.c.password == account.password
    return Write(ACCOUNTS.update().where(*unchanged).values(must_change=True))


class Accounts:
    """The stored accounts. Each change is recorded in the audit log, as that of `who`."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def all(self) -> list[Any]:
        return self._access.rows(sa.select(ACCOUNTS).order_by("key"))

    def find(self, name: str) -> Any:
        return self._access.first(sa.select(ACCOUNTS).where(ACCOUNTS.c.key == _key(name)))

    def add(self, name: str, password: str, rights: Rights, who: audit.Actor, is_own: bool = False) -> Any:
        """Add an account, and return it. The first has every right, and is the only one that can be someone's own."""
        name = " ".join(name.split())
        if not _NAME.fullmatch(name):
            raise InputError("A name has up to 64 letters, digits, spaces and the signs . @ ' - _")
        row = {"key": name_key(name), "name": name, "password": passwords.hashed(password, name)}

        def work(connection: sa.Connection) -> None:
            keys = connection.scalars(sa.select(ACCOUNTS.c.key)).all()
            if keys and is_own:
                raise InputError("The first account has been made already. Sign in.")
            if row["key"] in keys:
                raise InputError(f"There is an account named {name} already.")
            given = rights if keys else Rights(admin=True, exports=True)
            connection.execute(
                ACCOUNTS.insert(), row | given.columns | {"created": timestamp(), "must_change": not is_own}
            )
            connection.execute(SIGN_INS.delete().where(SIGN_INS.c.kind == "setup"))
            connection.execute(audit.entry(who, "added", f"the account {name} ({given.describe()})"))

        self._access.atomically(work, exclusive=True)
        return self.find(name)

    def _change(self, name: str, work: Callable[[sa.Connection, Any], None]) -> None:
        def changing(connection: sa.Connection) -> None:
            account = connection.execute(sa.select(ACCOUNTS).where(ACCOUNTS.c.key == _key(name))).first()
            if account is None:
                raise InputError(f"There is no account named {name[:64]!r}.")
            work(connection, account)

        self._access.atomically(changing, exclusive=True)

    def _set(self, name: str, values: dict[str, Any], who: audit.Actor, action: str, what: str) -> None:
        """Change what an account signs in with, and sign it out everywhere."""

        def work(connection: sa.Connection, account: Any) -> None:
            if account.subject and "password" in values:
                raise InputError(f"{account.name} uses single sign-on, and has no password here.")
            connection.execute(ACCOUNTS.update().where(ACCOUNTS.c.key == account.key).values(values))
            connection.execute(SIGN_INS.delete().where(SIGN_INS.c.account == account.key))
            connection.execute(audit.entry(who, action, f"{what} {account.name}"))

        self._change(name, work)

    def remove(self, name: str, who: audit.Actor) -> None:
        def work(connection: sa.Connection, account: Any) -> None:
            connection.execute(ACCOUNTS.delete().where(ACCOUNTS.c.key == account.key))  # its sign-ins go with it
            if account.admin:
                _keep_an_administrator(connection)
            connection.execute(audit.entry(who, "removed", f"the account {account.name}"))

        self._change(name, work)

    def set_password(self, name: str, password: str, who: audit.Actor) -> None:
        """One that someone else sets must be changed at its first use."""
        values = {"password": passwords.hashed(password, name), "must_change": _key(who.name) != _key(name)}
        self._set(name, values, who, "changed", "the password of")

    def reset_factor(self, name: str, who: audit.Actor) -> None:
        self._set(name, factors.NONE, who, "reset", "the second factor of")

    def lend_code(self, name: str, who: audit.Actor) -> str:
        """Return a code that stands in for an account's second factor, once and for a short time."""
        code, values = factors.lent_code()

        def work(connection: sa.Connection, account: Any) -> None:
            connection.execute(ACCOUNTS.update().where(ACCOUNTS.c.key == account.key).values(values))
            connection.execute(audit.entry(who, "issued", f"a one-time code for {account.name}"))

        self._change(name, work)
        return code

    @staticmethod
    def _give(connection: sa.Connection, account: Any, rights: Rights, who: audit.Actor) -> None:
        before = Rights.of(account)
        if rights.columns != before.columns:
            connection.execute(ACCOUNTS.update().where(ACCOUNTS.c.key == account.key).values(rights.columns))
            subject = f"the rights of {account.name} from ({before.describe()}) to ({rights.describe()})"
            connection.execute(audit.entry(who, "changed", subject))

    def change_rights(self, name: str, who: audit.Actor, **changes: Any) -> None:
        """Set some fields of an account's `Rights`. They hold from its next request."""

        def work(connection: sa.Connection, account: Any) -> None:
            if account.subject:
                raise InputError(f"The rights of {account.name} come from single sign-on. Change them there.")
            self._give(connection, account, Rights.of(account)._replace(**changes), who)
            if account.admin:
                _keep_an_administrator(connection)

        self._change(name, work)

    def vouched_for(self, subject: str, name: str, rights: Rights | None, who: audit.Actor) -> Any:
        """Return the account of someone whom a provider vouches for, made or changed to have these rights.

        With no rights, remove any account and return None.
        """
        own = sa.select(ACCOUNTS).where(ACCOUNTS.c.subject == subject)

        def work(connection: sa.Connection) -> Any:
            account = connection.execute(own).first()
            if account and rights:
                self._give(connection, account, rights, who)
            elif account:
                connection.execute(ACCOUNTS.delete().where(ACCOUNTS.c.key == account.key))
                connection.execute(audit.entry(who, "removed", f"the account {account.name}"))
            elif rights:
                free = _free_name(connection, name)
                row = {"key": name_key(free), "name": free, "password": "", "created": timestamp(), "subject": subject}
                connection.execute(ACCOUNTS.insert(), row | rights.columns)
                _keep_an_administrator(connection)
                connection.execute(audit.entry(who, "added", f"the account {free} ({rights.describe()})"))
            return connection.execute(own).first()

        stored = self._access.first(own)
        if (stored and Rights.of(stored).columns) == (rights and rights.columns):  # so that a full disk stops nobody
            return stored
        return self._access.atomically(work, exclusive=True)

    def verified(self, name: str, password: str, address: str, attempts: Attempts, recovery_code: str = "") -> Any:
        """Return the account, or refuse the attempt. A name with no account is limited and refused like any other.

        A stranger's guesses can lock an account. Those made with one of its recovery codes are counted apart.
        """
        account = self.find(name)
        stored = account.password if account else ""
        # Guesses count against the present password, so a new one starts afresh in every worker.
        target: tuple[str, ...] = (_key(name), stored)
        if account and (digest := factors.recovery_digest(account, recovery_code)):
            target = (*target, digest)
        # The lower limit is for one address, so that a stranger cannot easily lock a nurse out.
        take_back = attempts.count({(*target, address): GUESSES_FROM_ONE_ADDRESS, target: GUESSES_IN_ALL})
        if not passwords.matches(stored, password):
            raise InputError("The name or the password is wrong.")
        take_back()
        return account
