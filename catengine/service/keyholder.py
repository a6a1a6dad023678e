"""The routes that need the key: results, lists, alerts, exports and deletion."""

import json
import re
from collections.abc import Callable, Generator, Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import AwareDatetime, BeforeValidator
from starlette.types import Receive, Scope, Send

from catengine.errors import suggest
from catengine.service.alerts.register import acknowledge, find_alert, later_notes
from catengine.service.audit import KEY_HOLDER, Actor
from catengine.service.clock import timestamp
from catengine.service.context import Context
from catengine.service.messages import Acknowledgement, Alert, Details, Label, OpenFlags, Problem, Summary, problems
from catengine.service.records import SHORT_ID, Entry
from catengine.service.store import OpenFlagError, Snapshot, Store
from catengine.service.tables import SESSIONS
from catengine.service.teams import Teams

_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC) for year in (2000, 9000))  # any zone of these fits UTC
_STILL_ON_DISK = "The session is deleted. A reader keeps its bytes in the database's files until that reader ends."
_DELETING: dict[int | str, dict[str, Any]] = {
    202: {"model": Problem, "description": _STILL_ON_DISK},
    409: {"model": OpenFlags, "description": "Nothing is deleted."},
}
Since = Annotated[
    AwareDatetime | None,
    BeforeValidator(lambda text: re.sub(r"^(\d{4}-\d\d-\d\d)$", r"\1T00:00:00Z", text)),
    Query(description="Only sessions updated at or after this time, or from the start of this date in UTC."),
]


class _FromSnapshot(StreamingResponse):
    """Text that is read from one snapshot as it is sent. The snapshot ends even if the client leaves."""

    def __init__(self, store: Store, read: Callable[[Snapshot], Iterator[str]], media_type: str) -> None:
        def pieces() -> Generator[str]:
            with store.snapshot() as snapshot:
                yield from read(snapshot)

        self._pieces = pieces()
        # The first piece is read before the status is sent, so a database that is down gives a 503.
        super().__init__(chain([next(self._pieces)], self._pieces), media_type=media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._pieces.close()


def export_response(
    store: Store, file: str, test: str | None, short_ids: bool = False, teams: Teams = None
) -> Response:
    """Stream one of the export's CSV files."""
    from catengine.service.export import exports  # pandas, which no respondent's route needs

    def text(snapshot: Snapshot) -> Iterator[str]:
        files = exports(snapshot, test, short_ids, teams)
        if file not in files:
            raise HTTPException(404, f"There is no such export. {suggest(file, files)}")
        return files[file]

    return _FromSnapshot(store, text, "text/csv")


def _events(entries: list[Entry]) -> list[dict[str, object]]:
    return [{"item": item, "response": response, "time": time} for item, response, time in entries]


def _summaries_json(snapshot: Snapshot, conditions: list[sa.ColumnElement[bool]]) -> Iterator[str]:
    """Yield the matching sessions as one JSON array, a page at a time."""
    for number, page in enumerate(snapshot.pages(*conditions)):
        summaries = [record.summary(snapshot.instrument(record.instrument)) for record in page]
        elements = json.dumps(summaries)[1:-1]
        if number == 0:
            yield "[" + elements
        elif page:
            yield "," + elements
    yield "]"


def keyholder_routes(context: Context) -> APIRouter:
    """Return the routes. Their docstrings are part of the API's description."""
    needs = [Depends(context.require_key)]
    router = APIRouter(tags=["Key holder"], dependencies=needs, responses=problems(401, 404, 422, 503))

    @router.get("/sessions", response_model=list[Summary])
    def list_sessions(
        request: Request,
        flagged: Annotated[bool | None, Query(description="A critical item was endorsed, or stands skipped.")] = None,
        finished: bool | None = None,
        test: Label | None = None,
        participant: Label | None = None,
        since: Since = None,
    ) -> Response:
        """Every session that matches, oldest first. A flag shows from the moment it is answered."""
        equal = {"flagged": flagged, "participant": participant}
        # A typo must not look like "no flags".
        if unknown := request.query_params.keys() - {*equal, "test", "finished", "since"}:
            raise HTTPException(422, f"There is no filter {min(unknown)[:50]!a}.")
        conditions = [SESSIONS.c[name] == value for name, value in equal.items() if value is not None]
        if test is not None:
            is_battery = test in context.settings.batteries
            conditions.append(SESSIONS.c["battery" if is_battery else "test"] == test)
        if finished is not None:
            conditions.append(SESSIONS.c.pending.is_(None) if finished else SESSIONS.c.pending.is_not(None))
        if since is not None:
            conditions.append(SESSIONS.c.updated >= timestamp(min(max(since, _EARLIEST), _LATEST)))
        # A search for an erased patient must not bring their id back.
        is_stored = participant and context.store.access.scalar(sa.select(sa.exists().where(*conditions)))
        filters = ", ".join(sorted(request.query_params))
        subject = f"the sessions by {filters}" if filters else "all sessions"
        context.audit.key_read(request, "read", subject, participant if is_stored else None)

        def json_array(snapshot: Snapshot) -> Iterator[str]:
            if test is not None and test not in context.lineups:
                tests_used = {instrument.name for instrument in snapshot.instruments_used().values()}
                if test not in tests_used:
                    raise context.unknown_test()
            return _summaries_json(snapshot, conditions)

        return _FromSnapshot(context.store, json_array, "application/json")

    @router.get("/sessions/{id}/result", response_model=Details)
    def result(request: Request, id: str) -> Response:
        """The result so far. It has a classification once the test is over."""
        sitting = context.sitting(id)
        record = next(record for record in sitting.records.values() if record.id == id)
        context.audit.key_read(request, "read", f"the result {id[:SHORT_ID]} of test {record.test}", record.participant)
        instrument = sitting.lineup.tests[record.test]
        taken = sitting.taken if record.battery else []
        details = {
            "answers": [{"item": item, "response": response} for item, response in record.responses.items()],
            "log": _events(record.log),
            "late": _events(record.late),
            "bank_digest": instrument.bank.digest,
            "protocol_digest": instrument.protocol.digest,
            "tests": {other.test: other.summary(sitting.lineup.tests[other.test]) for other in taken},
        }
        return JSONResponse(record.summary(instrument) | details)

    @router.delete("/sessions/{id}", status_code=204, responses=_DELETING)
    def delete_session(request: Request, id: str) -> Response:
        """Delete a session and its answers for good, unless it has a flag that nobody has acknowledged.

        A battery's tests are deleted together, by the id of any of them.
        """
        try:
            erased = context.delete(id, Actor.of(request, KEY_HOLDER))
        except OpenFlagError as refusal:
            return JSONResponse({"detail": str(refusal), "alerts": refusal.alerts}, 409)
        return Response(status_code=204) if erased else JSONResponse({"detail": _STILL_ON_DISK}, 202)

    @router.get("/alerts/{id}")
    def alert(request: Request, id: str) -> Alert:
        """What an alert is about. Its id is `data.alert` in a webhook's body."""
        stored = find_alert(context.store.access, id)
        subject = f"an alert of session {stored.session_number}" if stored.session else "a test alert"
        context.audit.key_read(request, "read", subject, stored.participant)
        notes = later_notes(context.store.access, [id])[id]
        about = {"item": stored.item or None, "later_notes": notes}
        return Alert.model_validate({**stored._mapping, **about}, from_attributes=True)

    @router.post("/alerts/{id}/acknowledgement", responses=problems(400, 413))
    def acknowledge_alert(request: Request, id: str, body: Acknowledgement | None = None) -> Alert:
        """Close an alert and end its reminders. The first acknowledgement is the one that is kept."""
        who = Actor.of(request, KEY_HOLDER)
        acknowledge(context.store.access, find_alert(context.store.access, id), who, body.note if body else "")
        return alert(request, id)

    @router.get("/export/{file}", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
    def export(request: Request, file: str, test: Label | None = None) -> Response:
        """One of the files of `catengine export`: sessions.csv, log.csv or responses.csv."""
        subject = ascii(file[:100]).strip("'") + (f" of test {test}" if test else "")
        context.audit.key_read(request, "exported", subject)
        return export_response(context.store, file, test)

    return router
