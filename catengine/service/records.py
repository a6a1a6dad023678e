"""A session as it is stored: its log with times, and what the engine made of it then."""

import secrets
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Self

from catengine.cat.session import Session
from catengine.embed.instrument import Instrument
from catengine.version import __version__

ID = r"[0-9a-f]{32}"


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _outcome(instrument: Instrument, session: Session) -> dict[str, Any]:
    """Stored, not worked out again on reading, so that no later release can change an old result."""
    item, result = session.next_item(), session.result
    kept = {key: value for key, value in vars(result).items() if key != "answers"}
    kept |= {"preview": instrument.wording.preview, "version": __version__}
    return {"pending": item and item.id, "flagged": bool(result.flags), "result": kept}


@dataclass(frozen=True)
class Record:
    id: str
    test: str
    instrument: str  # its digest
    participant: str | None
    group: str | None
    seed: int
    started: str
    updated: str
    revision: int  # the length of the log
    pending: str | None  # None once the test is over
    flagged: bool
    log: list[list[Any]]  # item, response and time
    result: dict[str, Any]

    @classmethod
    def begin(cls, instrument: Instrument, participant: str | None, group: str | None) -> Self:
        group = group and instrument.bank.group_named(group)
        session, now = Session(instrument.bank, instrument.protocol, group=group), timestamp()
        identity = (secrets.token_hex(16), instrument.name, instrument.digest, participant, group, session.seed)
        return cls(*identity, started=now, updated=now, revision=0, log=[], **_outcome(instrument, session))

    def after(self, instrument: Instrument, item: str, response: int | None) -> Self:
        """The record with one more answer, skip or change."""
        log = [*self.log, [item, response, now := timestamp()]]
        events = [(name, code) for name, code, _ in log]
        session = Session.from_log(instrument.bank, instrument.protocol, events, seed=self.seed, group=self.group)
        return replace(self, log=log, updated=now, revision=len(log), **_outcome(instrument, session))

    @property
    def responses(self) -> dict[str, int | None]:
        """Each item that was answered or skipped, in order, with its present answer."""
        return {item: response for item, response, _ in self.log}

    def summary(self) -> dict[str, Any]:
        names = ("id", "participant", "test", "group", "started", "updated")
        shown = [*self.responses, *([self.pending] if self.pending else [])]
        state = {"finished": self.pending is None, "shown": shown, **self.result, "instrument": self.instrument}
        return {name: getattr(self, name) for name in names} | state
