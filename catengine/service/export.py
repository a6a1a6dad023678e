"""Stored sessions as CSV."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import pandas as pd

from catengine.cat.result import DOMAIN_FIELDS, Result, column_names
from catengine.embed.instrument import Instrument
from catengine.errors import InputError, suggest
from catengine.files.output import as_csv
from catengine.inputs.rows.full_forms import FULL_FORM_COLUMN
from catengine.service.records import SHORT_ID, Record
from catengine.service.store import Snapshot
from catengine.service.tables import SESSIONS
from catengine.service.teams import Teams, within
from catengine.spec.bank import Bank

# New columns go last, so that each keeps its place.
_SUMMARY = [
    *("id", "participant", "test", "group", "started", "updated", "finished", "shown", "theta", "se", "unbounded"),
    *("score", "score_se", "classification", "decided", "stopped_by", "n_items", "skipped", "flags"),
    *("unanswered_critical", "preview", "instrument", "version", "withdrawn_flags"),
]
_LAST = ["vouched", "full_form", "battery", "sitting", "dropped", "worsened", "floor_probability"]  # after any domains
_SUMMARY += [
    declared.name for declared in fields(Result) if declared.name not in ("answers", "domains", *_SUMMARY, *_LAST)
]
Rows = Callable[[Sequence[Record]], Iterable[Sequence[Any]]]


def _session_rows(
    store: Snapshot, domain_columns: Sequence[tuple[str, str]], records: Sequence[Record]
) -> Iterator[Sequence[Any]]:
    visits = store.visits(records)
    for record in records:
        summary = record.summary(store.instrument(record.instrument))
        cells = [" ".join(cell) if isinstance(cell := summary[name], list) else cell for name in _SUMMARY]
        domain_cells = [summary["domains"].get(domain, {}).get(name) for domain, name in domain_columns]
        yield [*cells, visits.get(record.id), *domain_cells, *(summary[name] for name in _LAST)]


def _log_rows(records: Sequence[Record]) -> Iterator[Sequence[Any]]:
    for record in records:
        seen = set()
        for step, (item, response, time) in enumerate(record.log, 1):
            event = "change" if item in seen else "skip" if response is None else "answer"
            seen.add(item)
            yield record.id, record.participant, step, time, event, item, response
        for step, (item, response, time) in enumerate(record.late, len(record.log) + 1):
            yield record.id, record.participant, step, time, "late", item, response


@dataclass
class _Form:
    """The versions of a test whose answers share a table. Trials, and answers in other codes, never share one."""

    name: str
    first: Bank
    codes: dict[str, range] = field(default_factory=dict)  # of each item, by level
    digests: list[str] = field(default_factory=list)

    def takes(self, name: str, bank: Bank) -> bool:
        """Return whether a version belongs here. Items may come and go only within one metric, as a bank grows."""
        codes = {item.id: item.codes_by_level for item in bank.all_items}
        codes_agree = all(self.codes.get(item, item_codes) == item_codes for item, item_codes in codes.items())
        is_same_scale = codes.keys() == self.codes.keys() or bank.metric == self.first.metric
        return (name, bank.group_by) == (self.name, self.first.group_by) and codes_agree and is_same_scale

    def add(self, digest: str, bank: Bank) -> None:
        self.codes |= {item.id: item.codes_by_level for item in bank.all_items}
        self.digests.append(digest)


def _forms(instruments: Mapping[str, Instrument]) -> list[_Form]:
    forms: list[_Form] = []
    for digest, instrument in instruments.items():
        name = f"{instrument.name}_preview" if instrument.wording.preview else instrument.name
        form = next((form for form in forms if form.takes(name, instrument.bank)), None)
        if form is None:
            form = _Form(name, instrument.bank)
            forms.append(form)
        form.add(digest, instrument.bank)
    return forms


def _response_table(store: Snapshot, form: _Form) -> tuple[list[str], Rows]:
    """Nothing but the id, any group, the items and the mark of a full form, so that no command needs options."""
    group_column = [form.first.group_by or "group"] if form.first.groups else []

    def rows(records: Sequence[Record]) -> Iterator[Sequence[Any]]:
        for record in records:
            group = [record.group] if group_column else []
            full_form = record.full_form(store.instrument(record.instrument))
            yield [record.id, *group, *map(record.responses.get, form.codes), full_form]

    return ["id", *group_column, *form.codes, FULL_FORM_COLUMN], rows


def _with_short_ids(table: pd.DataFrame) -> pd.DataFrame:
    ids = table.columns.intersection(["id", "sitting"])
    return table.assign(**{name: table[name].map(lambda id: id and id[:SHORT_ID]) for name in ids})


def exports(
    store: Snapshot, test: str | None = None, short_ids: bool = False, teams: Teams = None
) -> dict[str, Iterator[str]]:
    """Each file's name and its text, which is read from the database piece by piece as it is wanted.

    With `short_ids`, the files hold only the start of each session's id, which opens no test.
    """
    instruments = store.instruments_used()
    names = sorted({instrument.name for instrument in instruments.values()})
    if test is not None and test not in names:
        raise InputError(f"No session of a test named '{test}' is stored. {suggest(test, names) if names else ''}")
    instruments = {digest: instrument for digest, instrument in instruments.items() if test in (None, instrument.name)}

    def table(digests: Iterable[str], columns: list[str], rows: Rows) -> Iterator[str]:
        pages = store.pages(SESSIONS.c.instrument.in_(list(digests)), within(teams, SESSIONS.c.team))
        pieces = (pd.DataFrame(list(rows(page)), columns=columns, dtype=object) for page in pages)
        return as_csv(map(_with_short_ids, pieces) if short_ids else pieces)

    domains = list(dict.fromkeys(name for instrument in instruments.values() for name in instrument.bank.domains))
    domain_columns = [(domain, declared.name) for domain in domains for declared in DOMAIN_FIELDS]
    columns = column_names(
        [*(("", name) for name in (*_SUMMARY, "visit")), *domain_columns, *(("", name) for name in _LAST)]
    )
    files = {
        "sessions.csv": table(instruments, columns, partial(_session_rows, store, domain_columns)),
        "log.csv": table(instruments, ["id", "participant", "step", "time", "event", "item", "response"], _log_rows),
    }
    forms = _forms(instruments)
    main = [form for form in forms if not form.name.endswith("_preview")] or forms
    editions: Counter[str] = Counter()
    for form in forms:
        editions[form.name.lower()] += 1
        edition = f"_{n}" if (n := editions[form.name.lower()]) > 1 else ""
        file = "responses.csv" if main == [form] else f"responses-{form.name}{edition}.csv"
        files[file] = table(form.digests, *_response_table(store, form))
    return files
