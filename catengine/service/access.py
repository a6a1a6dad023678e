"""Run statements on the database: bounded waits for locks, time stamps in commit order, and snapshots."""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Semaphore
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from catengine.errors import InputError
from catengine.service.database import LOCK_WAIT_MS, POSTGRES_CONNECTIONS
from catengine.service.marks import FileWatch, ReplacedError

PATIENCE = 10.0  # seconds that one request waits for locks, in all
SETTLE = 1.0  # seconds that a snapshot waits for writes under way
_SNAPSHOTS = 4  # at a time, so that slow downloads leave connections for respondents
_STAMP_LOCK, _EXCLUSIVE_LOCK = 0x636175, 0x636176
Value = TypeVar("Value")

# A write takes its time stamp while it holds a lock, and a snapshot begins while it holds that lock alone.
# So every write that a snapshot lacks has a later stamp than all that it holds, and polling misses nothing.
# No stamp is earlier than one that was given out, even after the clock has stepped back.
_LATEST = "coalesce((SELECT max(updated) FROM catengine_sessions), ''), (SELECT latest FROM catengine_service)"
_STAMP = {
    "sqlite": f"max(strftime('%Y-%m-%dT%H:%M:%fZ', 'now'), {_LATEST})",
    "postgresql": """greatest((SELECT to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') """
    f"FROM pg_advisory_xact_lock_shared({_STAMP_LOCK})), {_LATEST})",
}
# Behind PgBouncer a connection's own settings do not last, so each transaction makes its own.
_BEGIN_POSTGRES = f"BEGIN; SET LOCAL lock_timeout = {LOCK_WAIT_MS}"
_EXCLUDE_WRITES = {
    "sqlite": ["BEGIN IMMEDIATE"],
    "postgresql": [_BEGIN_POSTGRES, f"SELECT pg_advisory_xact_lock({_STAMP_LOCK})"],
}
_BEGIN_SNAPSHOT = {
    "sqlite": ["BEGIN", "SELECT count(*) FROM sqlite_master"],
    "postgresql": ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "SELECT 1"],
}


class Write(NamedTuple):
    """A statement and its parameters, to be run later in a transaction."""

    statement: sa.Executable
    values: dict[str, Any] | None = None


class UnavailableError(InputError):
    """The database is down, full or locked."""


class BusyError(UnavailableError):
    """The database is locked, which may pass at any moment."""


class _LockedError(Exception):
    """A lock was not free in time."""


def _kind(error: Exception) -> str:
    """Return SQLite's name for an error, as in SQLITE_BUSY, or else the name of the driver's exception."""
    cause = getattr(error, "orig", error)
    return str(getattr(cause, "sqlite_errorname", type(cause).__name__))


def _logged(cause: str) -> str:
    """Log why the database failed, and return the message for the request."""
    logging.getLogger("catengine").error("The database failed: %s", cause)
    return f"The database is not available ({cause}). Try again."


@contextmanager
def _reported() -> Iterator[None]:
    """Log a failure by its kind alone, because a driver's message can quote the row."""
    try:
        yield
    except ReplacedError:  # which was logged once, with its cure
        raise UnavailableError(
            "The database's file was moved or replaced. The service's log says what to do."
        ) from None
    except _LockedError:
        raise BusyError(_logged("locked by another program, or too busy")) from None
    except (sa.exc.SQLAlchemyError, sqlite3.Error) as error:
        raise UnavailableError(_logged(_kind(error))) from None


@contextmanager
def _holding(turns: Semaphore, deadline: float) -> Iterator[None]:
    """Hold one of the turns, or raise `_LockedError` if none is free by the deadline."""
    if not turns.acquire(timeout=max(deadline - time.monotonic(), LOCK_WAIT_MS / 1000)):
        raise _LockedError
    try:
        yield
    finally:
        turns.release()


@contextmanager
def transaction(connection: sa.Connection, *opening: str) -> Iterator[None]:
    """Run the opening statements, and roll back at the end whatever was not committed."""
    try:
        for statement in opening:
            connection.exec_driver_sql(statement)
        yield
    finally:
        connection.rollback()


class Access:
    """Every use of one engine. Any failure of the database becomes `UnavailableError`."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self.stamp = sa.literal_column(_STAMP[engine.name], sa.Text)
        # SQLite's own way to wait for a writer is to sleep and try again, which starves some threads.
        self._writers = Semaphore(1 if engine.name == "sqlite" else POSTGRES_CONNECTIONS - _SNAPSHOTS)
        self._snapshots = Semaphore(_SNAPSHOTS)
        self._locked_since: float | None = None
        self._watch = None
        if engine.name == "sqlite" and engine.url.database:
            self._watch = FileWatch(Path(engine.url.database))
            sa.event.listen(engine, "do_connect", self._watch.refuse_new_connection)

    def _check_files(self, connection: sa.Connection, writing: bool = False) -> None:
        if self._watch:
            driver: Any = connection.connection.driver_connection
            if writing:
                self._watch.count_write(driver, connection.info)
            else:
                self._watch.check(driver, connection.info)

    def check_files(self) -> None:
        """Raise `UnavailableError` if SQLite's files were replaced. Every write checks that too."""
        if self._watch:
            self.read(self._check_files)

    def _retry_until(self, deadline: float, work: Callable[[sa.Connection], Value]) -> Value:
        """Run `work`, and try again while the database is locked, up to the deadline."""
        while True:
            try:
                with self._engine.connect() as connection:
                    return work(connection)
            except sa.exc.OperationalError as error:
                if not _kind(error).startswith(("SQLITE_BUSY", "LockNotAvailable")):
                    raise
                if time.monotonic() >= deadline:
                    raise _LockedError from None

    def read(self, work: Callable[[sa.Connection], Value]) -> Value:
        with _reported():
            return self._retry_until(time.monotonic() + PATIENCE, work)

    def _write(self, work: Callable[[sa.Connection], Value]) -> Value:
        """Once a lock has outlasted one request's patience, later writes try only once, so that waits do not add up."""
        began = self._locked_since or time.monotonic()
        with _reported():
            try:
                with _holding(self._writers, began + PATIENCE):
                    value = self._retry_until(began + PATIENCE, work)
            except _LockedError:
                self._locked_since = began
                raise
        self._locked_since = None
        return value

    def rows(self, statement: sa.Executable, values: dict[str, Any] | None = None) -> list[Any]:
        return self.read(lambda connection: list(connection.execute(statement, values)))

    def first(self, statement: sa.Executable, values: dict[str, Any] | None = None) -> Any:
        """Return a query's first row, or None if it has none."""
        rows = self.rows(statement, values)
        return rows[0] if rows else None

    def scalar(self, statement: sa.Executable) -> Any:
        """Return the value of a query that always gives one, such as a count."""
        return self.rows(statement)[0][0]

    def atomically(self, work: Callable[[sa.Connection], Value], exclusive: bool = False) -> Value:
        """Write in one transaction. Those that are `exclusive` run one at a time, as all do in SQLite."""
        if self._engine.name == "sqlite":
            opening = ["BEGIN IMMEDIATE"]
        elif exclusive:
            opening = [_BEGIN_POSTGRES, f"SELECT pg_advisory_xact_lock({_EXCLUSIVE_LOCK})"]
        else:
            opening = [_BEGIN_POSTGRES]

        def committed(connection: sa.Connection) -> Value:
            with transaction(connection, *opening):
                self._check_files(connection, writing=True)
                value = work(connection)
                connection.commit()
            self._check_files(connection)  # a commit may end in a checkpoint, which moves the file on
            return value

        return self._write(committed)

    def rewrite(self, tables: Iterable[sa.Table]) -> None:
        """Write SQLite's tables anew. As it splits pages, it leaves copies of rows that no deletion overwrites.

        VACUUM would do that too, but it moves the row by which `FileWatch` knows the file.
        """

        def work(connection: sa.Connection) -> None:
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")  # or emptying a table would cascade
            try:
                with transaction(connection, "BEGIN IMMEDIATE"):
                    self._check_files(connection, writing=True)
                    for table in tables:
                        connection.exec_driver_sql(f"CREATE TEMPORARY TABLE kept AS SELECT * FROM {table.name}")
                        connection.exec_driver_sql(f"DELETE FROM {table.name}")
                        connection.exec_driver_sql(f"INSERT INTO {table.name} SELECT * FROM kept")
                        connection.exec_driver_sql("DROP TABLE kept")
                    connection.commit()
            finally:
                connection.exec_driver_sql("PRAGMA foreign_keys=ON")

        if self._engine.name == "sqlite":
            self._write(work)

    def checkpoint(self) -> bool:
        """Move SQLite's write-ahead log into the database file, and empty it. Return False if a reader is in it."""

        def work(connection: sa.Connection) -> bool:
            self._check_files(connection)
            is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            self._check_files(connection)
            return not is_busy

        if self._engine.name != "sqlite":
            return True
        try:
            return self._write(work)
        except UnavailableError:
            return False

    def together(self, *writes: Write) -> None:
        """Run the writes in one transaction."""
        self.atomically(lambda connection: [connection.execute(*write).rowcount for write in writes])

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A connection that sees the database as it is now, whatever is written later."""
        dialect = self._engine.name
        with _reported(), _holding(self._snapshots, time.monotonic() + PATIENCE), ExitStack() as stack:
            reader = stack.enter_context(self._engine.connect())

            def begin() -> None:
                stack.enter_context(transaction(reader, *_BEGIN_SNAPSHOT[dialect]))

            def begin_between_writes(connection: sa.Connection) -> None:
                with transaction(connection, *_EXCLUDE_WRITES[dialect]):
                    begin()

            deadline = time.monotonic() + SETTLE
            try:
                with _holding(self._writers, deadline):
                    self._retry_until(deadline, begin_between_writes)
            except (_LockedError, sa.exc.OperationalError):
                begin()  # the lock is another program's, or belongs to a slow write, which stamps its row again
            yield reader
