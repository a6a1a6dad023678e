"""The jobs on a service's database: `export`, `backup` and `restore`.

Each takes the database's URL or path as `database`, or else a `config` file that names it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from catengine.errors import InputError
from catengine.findings import advice
from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.service import backups
from catengine.service.database import connect, connect_to_copy, database_url, shown, sqlite_path
from catengine.service.settings import DEFAULT_DATABASE, load_settings
from catengine.service.store import Store


def url_of(config: Path | None, database: str | None, must_exist: bool = True) -> sa.URL:
    if database and database.lower().endswith(".toml"):
        raise InputError(f"{database} is a config file. " + advice("Name it without {database}."))
    if config and not database:
        settings = load_settings(config)
        url = database_url(settings.database, settings.folder)
    else:
        url = database_url(database or DEFAULT_DATABASE)
    path = sqlite_path(url)
    if must_exist and path and not path.is_file():
        raise InputError(f"There is no database at {path}. " + advice("Name the service's with {database}."))
    return url


@contextmanager
def disposing(engine: sa.Engine) -> Iterator[sa.Engine]:
    try:
        yield engine
    finally:
        engine.dispose()


@contextmanager
def export(*, config: Path | None = None, database: str | None = None, test: str | None = None) -> Iterator[JobResult]:
    """Give the stored sessions as CSV files, which are read from one snapshot: write them before leaving the block.

    A SQLite file is left as it is, since it may be a backup.
    """
    from catengine.service.export import exports  # pandas, which the other jobs do without

    url = url_of(config, database)
    path = sqlite_path(url)
    with disposing(connect_to_copy(path) if path else connect(url)) as engine, Store(engine).snapshot() as snapshot:
        yield JobResult([], partial(exports, snapshot, test), private=True)


def _check_backup_name(file: Path) -> None:
    if file.is_dir():
        raise InputError(f"{file} is a folder. Name the backup's file, as in {file / 'monday.db'}.")
    if file.suffix.lower() == ".toml":
        raise InputError(f"{file} is a config file. Name the backup first, as in: monday.db {file}")


def backup(
    listener: Listener = QUIET,
    *,
    file: Path,
    config: Path | None = None,
    database: str | None = None,
    force: bool = False,
) -> JobResult:
    """Copy the database to one file."""
    _check_backup_name(file)
    url = url_of(config, database)
    n_sessions = backups.back_up(url, file, force)
    done = f"Backed up {shown(url)} to {file}, with {n_sessions:,} sessions. Keep it as private as the database."
    return JobResult([done])


def restore(
    listener: Listener = QUIET, *, file: Path, config: Path | None = None, database: str | None = None
) -> JobResult:
    """Make a backup the database."""
    _check_backup_name(file)
    url = url_of(config, database, must_exist=False)
    n_sessions, former = backups.restore(url, file)
    done = f"Restored {n_sessions:,} sessions from {file} to {shown(url)}."
    if former:
        done += f"\nThe former database is kept as {former}. It may hold later answers and open flags."
    return JobResult([done])
