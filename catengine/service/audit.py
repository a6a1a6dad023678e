"""The record of who did what, to which patient, and from where."""

import time
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Lock
from typing import NamedTuple

import sqlalchemy as sa
from starlette.requests import Request

from catengine.inputs.identity import canonical_id
from catengine.service.access import UnavailableError, Write
from catengine.service.backlog import Backlog
from catengine.service.clock import timestamp
from catengine.service.tables import AUDIT

# No account's name starts with a bracket.
KEY_HOLDER, PATIENT, STRANGER, PROVIDER = "(the API key)", "(the patient)", "(unknown)", "(single sign-on)"
ERASED = "(erased) "  # and a digest of the id
REFRESH_SECONDS = 300  # for which one entry covers a request that repeats itself
_READ_WAIT = 0.5  # seconds


class Actor(NamedTuple):
    """Who does something, and the network address of their request if there is one."""

    name: str
    address: str | None = None

    @classmethod
    def of(cls, request: Request, name: str) -> "Actor":
        return cls(name, request.client.host[:100] if request.client else None)


COMMAND_LINE, RETENTION = Actor("(the command line)"), Actor("(retention)")


def entries(who: Actor, action: str, subjects: Iterable[tuple[str, str | None]]) -> sa.Insert:
    """Return the statement that records an action on each of one or more subjects, with its patient."""
    common = {"time": timestamp(), "who": who.name, "address": who.address, "action": action}
    return (
        AUDIT.insert().inline().values([common | {"subject": what, "participant": whose} for what, whose in subjects])
    )


def entry(who: Actor, action: str, subject: str = "", participant: str | None = None) -> sa.Insert:
    """Return the statement that records an action, to be run in that action's transaction."""
    return entries(who, action, [(subject, participant)])


class AuditLog:
    """Records what has no transaction of its own, such as views and refusals. `sign` signs with the API key."""

    def __init__(self, backlog: Backlog, sign: Callable[[str], str]) -> None:
        self._backlog, self._sign = backlog, sign
        self._recorded: dict[Hashable, float] = {}  # oldest first
        self._lock = Lock()
        self._recorder = ThreadPoolExecutor(1)

    def _is_recent(self, key: Hashable) -> bool:
        recorded = self._recorded.get(key)
        return recorded is not None and time.monotonic() - recorded < REFRESH_SECONDS

    def record(self, statement: sa.Insert, key: Hashable = None, is_repeat: bool = False) -> None:
        """Store an entry as soon as the database can be written. A repeat is left out if its `key` was just recorded.

        Raise `UnavailableError` if too many entries wait, so that nothing is shown unrecorded.
        """
        if is_repeat and self._is_recent(key):
            return
        self._backlog.write(Write(statement))
        if key is None:
            return
        with self._lock:
            self._recorded.pop(key, None)
            while self._recorded and not self._is_recent(oldest := next(iter(self._recorded))):
                del self._recorded[oldest]
            self._recorded[key] = time.monotonic()

    def key_read(self, request: Request, action: str, subject: str, participant: str | None = None) -> None:
        """Record what a program reads with the key. One that polls is recorded once in a while.

        A poll for flags must not wait for a locked database, so the entry may be stored after the reply.
        """
        who = Actor.of(request, KEY_HOLDER)
        key, is_repeat = (who, subject, participant), action == "read"
        if not (is_repeat and self._is_recent(key)):
            recording = self._recorder.submit(self.record, entry(who, action, subject, participant), key, is_repeat)
            with suppress(TimeoutError):
                recording.result(_READ_WAIT)

    def close(self) -> None:
        self._recorder.shutdown()

    def refusal(self, who: Actor, subject: str, participant: str | None = None) -> None:
        """Record that a request was refused. The same refusal counts once in a while, so that none floods the log."""
        with suppress(UnavailableError):
            self.record(entry(who, "was refused", subject, participant), (who, subject, participant), is_repeat=True)

    def pseudonym(self, patient: str) -> str:
        """Return what stands for an erased patient. Without the API key, it cannot be matched with an id."""
        return ERASED + self._sign(f"patient {canonical_id(patient).lower()}")[:16]

    def is_about(self, patient: str) -> sa.ColumnElement[bool]:
        """Match a patient's entries, in any letter case, and also after their erasure."""
        spellings = [sa.func.lower(text) for text in (patient, canonical_id(patient), self.pseudonym(patient))]
        return AUDIT.c.participant.is_not(None) & sa.func.lower(AUDIT.c.participant).in_(spellings)

    def forgetting(self, patient: str) -> sa.Update:
        """Return the statement that puts a patient's pseudonym in place of their id."""
        own = AUDIT.update().where(self.is_about(patient), AUDIT.c.participant == patient)
        return own.values(participant=self.pseudonym(patient))
