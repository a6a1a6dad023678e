"""The routes for accounts and their rights."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form
from fastapi.responses import Response

from catengine.errors import InputError
from catengine.service.settings import Settings
from catengine.service.staff.accounts import Accounts, Rights
from catengine.service.staff.factors import LENT_MINUTES
from catengine.service.staff.passwords import new_password
from catengine.service.staff.visitor import Administrator, Field, Staff, status_of
from catengine.spec.schema import name_key

Action = Literal["add", "rights", "reset", "reset-factor", "code", "remove"]
router = APIRouter()


@dataclass(frozen=True)
class Ticked:
    """The boxes of a form for an account's rights."""

    admin: Field = ""
    exports: Field = ""
    all_patients: Field = ""
    team: Annotated[tuple[str, ...], Form()] = ()

    def rights(self, settings: Settings) -> dict[str, Any]:
        """Return fields of `Rights`. With no teams set up, the form does not ask for them."""
        fields: dict[str, Any] = {"admin": bool(self.admin), "exports": bool(self.exports)}
        if not settings.teams:
            return fields
        if self.team and (self.all_patients or self.admin):
            raise InputError(
                "An administrator, or an account for all patients, takes no team. Untick one or the other."
            )
        if not (self.team or self.all_patients or self.admin):
            raise InputError("Tick the account's teams, or all patients.")
        return fields | {"teams": tuple(map(settings.team_named, self.team)) or None}


def _page(staff: Staff, status: int = 200, problem: str = "", issued: dict[str, str] | None = None) -> Response:
    accounts = [(account, Rights.of(account)) for account in Accounts(staff.access).all()]
    values = {"teams": list(staff.context.settings.teams), "no_rights": Rights(teams=()), "lent_minutes": LENT_MINUTES}
    return staff.page("accounts.html", status, accounts=accounts, issued=issued, problem=problem, **values)


def _carry_out(staff: Staff, action: Action, name: str, ticked: Ticked) -> dict[str, str] | None:
    """Do what a button says. Return any password or code that it gives."""
    accounts, who, password = Accounts(staff.access), staff.actor, new_password()
    if action == "add":
        account = accounts.add(name, password, Rights(**ticked.rights(staff.context.settings)), who)
        return {"name": account.name, "password": password}
    if name_key(name) == name_key(staff.name) and not (action == "rights" and ticked.admin):
        raise InputError("Another administrator must do this for your own account.")
    if action == "reset":
        accounts.set_password(name, password, who)
        return {"name": name, "password": password}
    if action == "code":
        return {"name": name, "code": accounts.lend_code(name, who)}
    if action == "rights":
        accounts.change_rights(name, who, **ticked.rights(staff.context.settings))
    elif action == "reset-factor":
        accounts.reset_factor(name, who)
    else:
        accounts.remove(name, who)
    return None


@router.get("/accounts")
def accounts_page(staff: Administrator) -> Response:
    return _page(staff)


@router.post("/accounts")
def change_account(
    staff: Administrator, action: Annotated[Action, Form()], ticked: Annotated[Ticked, Depends()], name: Field = ""
) -> Response:
    """A new password or code is shown once."""
    try:
        issued = _carry_out(staff, action, name, ticked)
    except InputError as error:
        return _page(staff, status_of(error), error.message)
    return _page(staff, issued=issued) if issued else staff.go("/accounts?done=1")
