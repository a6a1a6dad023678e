"""One test's session as it is stored: its log with times, and the result that the engine gave for it."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple, Self

from catengine.cat.earlier import Earlier
from catengine.cat.result import DOMAIN_FIELDS, Result
from catengine.cat.sampling import asks_everything
from catengine.cat.session import Event, Session, new_seed
from catengine.embed.instrument import Instrument
from catengine.errors import InputError
from catengine.service import clock
from catengine.service.clock import timestamp
from catengine.version import __version__

ID = r"[0-9a-f]{32}"
SHORT_ID = 8  # the characters of an id that staff see; the whole id lets its holder read and answer the test
MAX_CHANGES = 1000
_SLOWEST_REQUEST = 15  # seconds, after which the widget gives one up
# A result that an earlier release stored lacks the fields that were added since.
_NO_RESULT = {declared.name: None for declared in fields(Result) if declared.name != "answers"}
_NO_DOMAIN_RESULT = dict.fromkeys(declared.name for declared in DOMAIN_FIELDS)
Entry = list[Any]  # item, response and time
_Standing = tuple[str | None, dict[str, Any]]


class Chosen(NamedTuple):
    """An answer, a skip or a change."""

    item: str
    response: int | None
    age: float = 0  # the seconds for which it waited on the respondent's device


def refuse_many_changes(n_choices: int, n_items: int) -> None:
    if n_choices - n_items > MAX_CHANGES:
        raise InputError(f"A session takes at most {MAX_CHANGES:,} changes.")


@lru_cache(5000)
def _standing(
    instrument: Instrument, group: str | None, seed: int, earlier: Earlier | None, events: tuple[Event, ...]
) -> _Standing:
    """Return the pending item and the result. Many people give the same first answers, so these are kept."""
    session = Session.from_log(instrument.bank, instrument.protocol, events, seed=seed, group=group, earlier=earlier)
    item = session.next_item()
    result = session.result
    stored = {key: value for key, value in vars(result).items() if key not in ("answers", "domains")}
    if result.domains:
        stored["domains"] = {
            name: {key: getattr(domain, key) for key in _NO_DOMAIN_RESULT} for name, domain in result.domains.items()
        }
    return item.id if item else None, stored


def _outcome(instrument: Instrument, standing: _Standing, late: list[Entry]) -> dict[str, Any]:
    """The result is stored, not worked out again on reading, so that no later release can change it."""
    late_flags = [name for name, code, _ in late if instrument.raises_flag(name, code)]
    pending, result = standing
    kept = result | {"flags": list(dict.fromkeys([*result["flags"], *late_flags]))}
    kept |= {"preview": instrument.wording.preview, "version": __version__}
    return {"pending": pending, "flagged": bool(kept["flags"] or kept["unanswered_critical"]), "result": kept}


@dataclass(frozen=True)
class Record:
    id: str
    test: str
    instrument: str  # its digest
    participant: str | None
    group: str | None
    seed: int
    started: str
    updated: str  # set by the database at each write
    revision: int  # the number of writes since it began
    pending: str | None  # None when no question is left
    flagged: bool  # a critical item was endorsed at any time, or stands skipped
    log: list[Entry]
    result: dict[str, Any]
    late: list[Entry] = field(default_factory=list)  # choices that came too late to count; they still raise flags
    ended: str | None = None  # when the last question that counts was answered; a pretest item may follow
    vouched: bool = False  # it began with an invitation or the key, so its participant can be trusted
    earlier: dict[str, Any] | None = None  # what `Earlier` keeps of the participant's earlier sessions
    worsened: list[dict[str, Any]] = field(default_factory=list)  # see worsening.py
    battery: str | None = None
    sitting: str | None = None  # in a battery, the id of its first test's session
    dropped: bool = False  # in a battery, its condition is not met
    # The first session of a sitting has these for all of its tests.
    lineup: str | None = None  # a battery, as `Lineup.stored` writes it
    review_until: str | None = None  # with no question left, answers can be changed until this time
    receipts: list[str] = field(default_factory=list)  # the keys of the choices received, so that none counts twice
    expires: str | None = None  # when its invitation's link ends

    @classmethod
    def begin(
        cls,
        instrument: Instrument,
        participant: str | None,
        group: str | None,
        vouched: bool = False,
        earlier: Earlier | None = None,
    ) -> Self:
        group = group and instrument.bank.group_named(group)
        seed = new_seed(instrument.protocol)
        now = timestamp()
        outcome = _outcome(instrument, _standing(instrument, group, seed, earlier, ()), [])
        identity = (secrets.token_hex(16), instrument.name, instrument.digest, participant, group, seed)
        outcome |= {"vouched": vouched, "earlier": earlier.stored if earlier else None}
        return cls(*identity, started=now, updated=now, revision=0, log=[], **outcome)

    @property
    def responses(self) -> dict[str, int | None]:
        """Each item that was answered or skipped, in order, with its present answer."""
        return {item: response for item, response, _ in self.log}

    @property
    def sitting_id(self) -> str:
        """The id of its sitting, which is its own unless it is a battery's later test."""
        return self.sitting or self.id

    def scale_result(self, scale: str) -> dict[str, Any]:
        """Return a domain's result, or the whole result for the scale named ""."""
        return self.result["domains"][scale] if scale else self.result

    def full_form(self, instrument: Instrument) -> bool:
        """Return whether it is asked every item. Releases that did not store this drew nobody for the full form."""
        stored = self.result.get("full_form")
        return asks_everything(instrument.bank, instrument.protocol) if stored is None else bool(stored)

    def chosen(self, item: str) -> list[tuple[int | None, bool]]:
        """Return each response to an item in the order in which they were chosen, and whether it came too late."""
        entries = [(*entry, False) for entry in self.log] + [(*entry, True) for entry in self.late]
        return [(code, late) for name, code, _, late in sorted(entries, key=lambda entry: entry[2]) if name == item]

    def after(
        self, instrument: Instrument, choices: Iterable[Chosen], repeated: Iterable[Chosen] = (), closed: bool = False
    ) -> Self:
        """Return the next revision, with these answers, skips and changes. If it is `closed`, they only raise flags.

        A choice never replaces one that was made later on another device. `repeated` are the same device's earlier
        choices, which are stored already.
        """
        now, given = clock.now(), self.responses
        log, late, pending = [*self.log], [*self.late], self.pending
        earlier_result = Earlier.restored(self.earlier) if self.earlier else None

        def standing() -> _Standing:
            events = tuple((name, code) for name, code, _ in log)
            return _standing(instrument, self.group, self.seed, earlier_result, events)

        def made(choice: Chosen, slack: float = 0) -> str:
            return max(timestamp(now - timedelta(seconds=choice.age - slack)), self.started)

        # A device's own choices count in their order, since the time that a request takes blurs their ages.
        latest = {entry[0]: place for place, entry in enumerate(log)}
        from_this_device = {
            place
            for choice in repeated
            if (place := latest.get(choice.item)) is not None
            and log[place][1] == choice.response
            and log[place][2] <= made(choice, _SLOWEST_REQUEST)
        }
        for choice in choices:
            item, response, age = choice
            instrument.check_response(item, response)
            earlier = log[latest[item]][2] if item in latest else ""
            # A time in the future is from before a step of the clock, and cannot be compared.
            overtaken = age > 0 and made(choice) < earlier <= timestamp(now) and latest[item] not in from_this_device
            if item in given and given[item] == response:
                if not closed:  # it is now the latest choice, which an older one must not replace
                    log[latest[item]] = [item, response, max(made(choice), earlier)]
            elif not closed and not overtaken and (item in given or item == pending):
                from_this_device.add(len(log))
                latest[item], given[item] = len(log), response
                log.append([item, response, max(made(choice), earlier)])
                pending = standing()[0]
            else:
                late.append([item, response, made(choice)])
        refuse_many_changes(len(log) + len(late), len(given))
        outcome = _outcome(instrument, standing(), late)
        if closed:  # a result that was final stays as the release of that time gave it
            outcome |= {"pending": self.pending, "result": self.result | {"flags": outcome["result"]["flags"]}}
        has_result = outcome["pending"] is None or outcome["result"]["stopped_by"] is not None
        outcome["ended"] = self.ended or timestamp(now) if has_result else None
        return replace(self, log=log, late=late, revision=self.revision + 1, **outcome)

    def with_refused(self, instrument: Instrument, item: str, response: int | None) -> Self | None:
        """Return the next revision if an answer that is refused must still raise a flag, and otherwise None."""
        is_repeated = (item, response) in ((name, code) for name, code, _ in self.late)
        if not instrument.raises_flag(item, response) or is_repeated or self.responses.get(item) == response:
            return None
        result = self.result | {"flags": list(dict.fromkeys([*self.result["flags"], item]))}
        late = [*self.late, [item, response, timestamp()]]
        return replace(self, late=late, result=result, flagged=True, revision=self.revision + 1)

    def summary(self, instrument: Instrument) -> dict[str, Any]:
        """Return the session as the API and the exports give it."""
        names = ("id", "participant", "test", "group", "started", "updated", "vouched", "battery", "sitting", "dropped")
        responses = self.responses
        shown = [*responses, *([self.pending] if self.pending else [])]
        withdrawn = [
            item
            for item in self.result["flags"]
            if not any(instrument.raises_flag(item, code) for code in (responses.get(item), self.chosen(item)[-1][0]))
        ]
        state = {
            "finished": self.pending is None,
            "shown": shown,
            **_NO_RESULT,
            "full_form": self.full_form(instrument),
            **self.result,
            "domains": {name: _NO_DOMAIN_RESULT | stored for name, stored in self.result.get("domains", {}).items()},
            "withdrawn_flags": withdrawn,
            "worsened": bool(self.worsened),
        }
        return {name: getattr(self, name) for name in names} | state | {"instrument": self.instrument}
