"""Read and write records. Any failure of the database becomes `UnavailableError`."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from threading import Lock
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from catengine.embed.instrument import Instrument
from catengine.errors import InputError
from catengine.service.database import INSTRUMENTS, SESSIONS, connect
from catengine.service.records import Record, timestamp

_PAGE = 2000
_COLUMNS = [SESSIONS.c[field.name] for field in fields(Record)]
_CHANGING = ("updated", "revision", "pending", "flagged", "log", "result")
_SELECT = sa.select(*_COLUMNS).where(SESSIONS.c.id == sa.bindparam("id"))
_INSERT = SESSIONS.insert().inline()
_UPDATE = SESSIONS.update().where(SESSIONS.c.id == sa.bindparam("key"), SESSIONS.c.revision == sa.bindparam("seen"))


class UnavailableError(InputError):
    """The database is down or full."""


class Published(NamedTuple):
    instrument: Instrument
    created: str


class Store:
    def __init__(self, url: sa.URL) -> None:
        self.engine = connect(url)
        self._sqlite = self.engine.name == "sqlite"
        # SQLite's own way to wait for a writer is to sleep and try again, which starves some threads.
        self._turn: AbstractContextManager[Any] = Lock() if self._sqlite else nullcontext()
        self._published: dict[str, Published] = {}

    def _run(self, statement: Any, values: dict[str, Any] | None = None) -> tuple[Any, int]:
        """The statement's rows, and how many it changed."""
        try:
            with self.engine.connect() as connection:
                result = connection.execute(statement, values)
                return (result.all(), 0) if result.returns_rows else ([], result.rowcount)
        except sa.exc.SQLAlchemyError as error:
            # Only the kind of failure: a driver's message can quote the row.
            cause = getattr(error, "orig", error)
            kind = getattr(cause, "sqlite_errorname", type(cause).__name__)
            logging.getLogger("catengine").error("The database failed: %s", kind)
            raise UnavailableError(f"The database is not available ({kind}). Try again.") from None

    def _write(self, statement: Any, values: dict[str, Any] | None = None) -> bool:
        with self._turn:
            return self._run(statement, values)[1] > 0

    def check(self) -> None:
        self._run(sa.select(INSTRUMENTS.c.digest).limit(1))

    def publish(self, instrument: Instrument) -> None:
        insert = (sqlite if self._sqlite else postgresql).insert(INSTRUMENTS).on_conflict_do_nothing()
        self._write(
            insert, {"digest": instrument.digest, "created": timestamp(), "content": instrument.model_dump_json()}
        )
        found = self.published(instrument.digest)
        assert found is not None
        self._published[instrument.digest] = found._replace(instrument=instrument)

    def published(self, digest: str) -> Published | None:
        if digest not in self._published:
            for row in self._run(sa.select(INSTRUMENTS).where(INSTRUMENTS.c.digest == digest))[0]:
                self._published[digest] = Published(Instrument.model_validate_json(row.content), row.created)
        return self._published.get(digest)

    def instrument(self, digest: str) -> Instrument:
        found = self.published(digest)
        assert found is not None  # a foreign key
        return found.instrument

    def instruments_used(self) -> dict[str, Instrument]:
        """By digest, in the order of their first sessions."""
        query = (
            sa.select(SESSIONS.c.instrument).group_by(SESSIONS.c.instrument).order_by(sa.func.min(SESSIONS.c.number))
        )
        return {digest: self.instrument(digest) for (digest,) in self._run(query)[0]}

    def add(self, record: Record) -> None:
        self._write(_INSERT, vars(record))

    def get(self, session: str) -> Record | None:
        return next((Record(*row) for row in self._run(_SELECT, {"id": session})[0]), None)

    def advance(self, record: Record) -> bool:
        """Write the record's next revision. False if another request wrote that revision first."""
        values = {name: getattr(record, name) for name in _CHANGING}
        return self._write(_UPDATE, values | {"key": record.id, "seen": record.revision - 1})

    def delete(self, session: str) -> None:
        self._write(SESSIONS.delete().where(SESSIONS.c.id == session))
        if self._sqlite:  # the write-ahead log still holds its earlier states
            self._write(sa.text("PRAGMA wal_checkpoint(TRUNCATE)"))

    def pages(self, *conditions: sa.ColumnElement[bool]) -> Iterator[list[Record]]:
        """Records in the order of their start, in at least one page. No lock is held between pages."""
        query, last = sa.select(SESSIONS.c.number, *_COLUMNS).where(*conditions).order_by(SESSIONS.c.number), 0
        while True:
            rows = self._run(query.where(SESSIONS.c.number > last).limit(_PAGE))[0]
            yield [Record(*row[1:]) for row in rows]
            if len(rows) < _PAGE:
                return
            last = rows[-1][0]
