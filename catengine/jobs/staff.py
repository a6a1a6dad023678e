"""The jobs of `catengine staff`. Each takes its database as those of `jobs.database` do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from catengine.display.text import aligned
from catengine.errors import InputError
from catengine.findings import advice
from catengine.jobs.database import disposing, url_of
from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.service.access import Access
from catengine.service.audit import COMMAND_LINE
from catengine.service.database import connect, shown
from catengine.service.settings import load_settings
from catengine.service.staff.accounts import Accounts, Rights
from catengine.service.staff.factors import LENT_MINUTES
from catengine.service.staff.passwords import new_password


@contextmanager
def _accounts(
    listener: Listener, config: Path | None = None, database: str | None = None, must_exist: bool = True
) -> Iterator[Accounts]:
    url = url_of(config, database, must_exist)
    with disposing(connect(url)) as engine:
        listener.announce([f"Accounts in {shown(url)}"], ())
        yield Accounts(Access(engine))


def _teams(names: Sequence[str], config: Path | None) -> tuple[str, ...]:
    """A misspelt team would leave its nurse with no patients and no warning."""
    if config is None:
        raise InputError(advice("{team} needs the service's config file, which names the teams."))
    return tuple(map(load_settings(config).team_named, names))


def _password_notice(name: str, password: str) -> str:
    return f"The password of {name} is: {password}\nIt is shown only now, and must be changed on signing in at /staff."


def _rights_notice(account: Any) -> str:
    return f"The rights of {account.name}: {Rights.of(account).describe()}."


def add(
    listener: Listener = QUIET,
    *,
    name: str,
    admin: bool = False,
    exports: bool = False,
    teams: Sequence[str] = (),
    **place: Any,
) -> JobResult:
    """Add an account with a random password, and make the database if need be."""
    password = new_password()
    rights = Rights(admin, exports, _teams(teams, place.get("config")) if teams else None)
    with _accounts(listener, must_exist=False, **place) as accounts:
        account = accounts.add(name, password, rights, COMMAND_LINE)
    return JobResult([_password_notice(account.name, password), _rights_notice(account)])


def change_rights(
    listener: Listener = QUIET,
    *,
    name: str,
    admin: bool | None = None,
    exports: bool | None = None,
    teams: Sequence[str] = (),
    all_patients: bool = False,
    **place: Any,
) -> JobResult:
    """Change the rights that are given, and say what an account then has."""
    if teams and all_patients:
        raise InputError(advice("Give {team} or {all_patients}, not both."))
    changes: dict[str, Any] = {
        key: value for key, value in (("admin", admin), ("exports", exports)) if value is not None
    }
    if teams or all_patients:
        changes["teams"] = _teams(teams, place.get("config")) if teams else None
    with _accounts(listener, **place) as accounts:
        accounts.change_rights(name, COMMAND_LINE, **changes)
        return JobResult([_rights_notice(accounts.find(name))])


def reset_password(listener: Listener = QUIET, *, name: str, **place: Any) -> JobResult:
    """Give an account a new random password, and sign it out."""
    password = new_password()
    with _accounts(listener, **place) as accounts:
        accounts.set_password(name, password, COMMAND_LINE)
    return JobResult([_password_notice(name, password)])


def reset_factor(listener: Listener = QUIET, *, name: str, **place: Any) -> JobResult:
    """Remove an account's app and recovery codes, and sign it out."""
    with _accounts(listener, **place) as accounts:
        accounts.reset_factor(name, COMMAND_LINE)
    return JobResult([f"The second factor of {name} is removed. They can set up another at their next sign-in."])


def lend_code(listener: Listener = QUIET, *, name: str, **place: Any) -> JobResult:
    """Give an account a code that stands in for its app once."""
    with _accounts(listener, **place) as accounts:
        code = accounts.lend_code(name, COMMAND_LINE)
    return JobResult([f"The one-time code for {name} is: {code}\nIt works once, within {LENT_MINUTES} minutes."])


def remove(listener: Listener = QUIET, *, name: str, **place: Any) -> JobResult:
    """Remove an account, and sign it out."""
    with _accounts(listener, **place) as accounts:
        accounts.remove(name, COMMAND_LINE)
    return JobResult([f"The account of {name} is removed."])


def list_accounts(listener: Listener = QUIET, **place: Any) -> JobResult:
    """List each account's name and rights."""
    with _accounts(listener, **place) as accounts:
        rights = [(account.name, Rights.of(account).describe()) for account in accounts.all()]
    return JobResult([aligned(rights) if rights else "There are none. Add one with: catengine staff add NAME"])
