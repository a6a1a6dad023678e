"""`catengine staff`."""

from functools import partial
from typing import Annotated, Any

from typer import Argument, Option, Typer

from catengine.cli.serve import Config, Database, require_serve_extra, run_in_lines

staff = Typer(help="Manage the accounts of the staff pages.", no_args_is_help=True, rich_markup_mode=None)
Name = Annotated[str, Argument(metavar="NAME", help="The name that the person signs in with.")]
Teams = Annotated[
    list[str] | None, Option("--team", metavar="NAME", help="Sees only this team's patients; repeatable.")
]
_ADMIN = "Sees all patients. May manage accounts, read the audit log, and delete or erase."
_EXPORT = "May download results."


def _run(job: str, **options: Any) -> None:
    require_serve_extra()
    from catengine.jobs import staff as jobs

    run_in_lines(partial(getattr(jobs, job), **options))


@staff.command()
def add(
    name: Name,
    config: Config = None,
    database: Database = None,
    admin: Annotated[bool, Option("--admin", help=_ADMIN)] = False,
    export: Annotated[bool, Option("--export", help=_EXPORT)] = False,
    teams: Teams = None,
) -> None:
    """Add an account, and print its password. The first has every right."""
    _run("add", name=name, admin=admin, exports=export, teams=teams or (), config=config, database=database)


@staff.command()
def rights(
    name: Name,
    config: Config = None,
    database: Database = None,
    admin: Annotated[bool | None, Option(help=_ADMIN)] = None,
    export: Annotated[bool | None, Option(help=_EXPORT)] = None,
    teams: Teams = None,
    all_patients: Annotated[bool, Option("--all-patients", help="Is limited to no team.")] = False,
) -> None:
    """Show or change an account's rights."""
    changes = {"admin": admin, "exports": export, "teams": teams or (), "all_patients": all_patients}
    _run("change_rights", name=name, config=config, database=database, **changes)


@staff.command()
def reset(name: Name, config: Config = None, database: Database = None) -> None:
    """Give an account a new password, and sign it out."""
    _run("reset_password", name=name, config=config, database=database)


@staff.command()
def reset_factor(name: Name, config: Config = None, database: Database = None) -> None:
    """Remove an account's second factor, as after a lost phone, and sign it out."""
    _run("reset_factor", name=name, config=config, database=database)


@staff.command()
def code(name: Name, config: Config = None, database: Database = None) -> None:
    """Print a code that stands in for an account's second factor once."""
    _run("lend_code", name=name, config=config, database=database)


@staff.command()
def remove(name: Name, config: Config = None, database: Database = None) -> None:
    """Remove an account, and sign it out. What it did stays in the audit log."""
    _run("remove", name=name, config=config, database=database)


@staff.command("list")
def list_accounts(config: Config = None, database: Database = None) -> None:
    """List the accounts."""
    _run("list_accounts", config=config, database=database)
