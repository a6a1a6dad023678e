"""The routes that need the key: results, lists, exports and deletion."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import AwareDatetime

from catengine.errors import suggest
from catengine.service.context import Context
from catengine.service.database import SESSIONS
from catengine.service.messages import Label, Outcome, Summary, problems
from catengine.service.records import Record, timestamp

_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC) for year in (2000, 9000))  # any zone of these fits UTC


def _streamed(pieces: Iterator[str], media_type: str) -> Response:
    """The first piece is read before the status is sent, so a database that is down gives a 503."""
    return StreamingResponse(chain([next(pieces)], pieces), media_type=media_type)


def _json_array(pages: Iterator[list[Record]]) -> Iterator[str]:
    for number, page in enumerate(pages):
        yield ("[" if number == 0 else "," if page else "") + json.dumps([record.summary() for record in page])[1:-1]
    yield "]"


def keyholder_routes(context: Context) -> APIRouter:
    needs = [Depends(context.require_key)]
    router = APIRouter(tags=["Key holder"], dependencies=needs, responses=problems(401, 404, 422, 503))

    @router.get("/sessions", response_model=list[Summary])
    def list_sessions(
        request: Request,
        flagged: bool | None = None,
        finished: bool | None = None,
        test: Label | None = None,
        participant: Label | None = None,
        since: Annotated[AwareDatetime | None, Query(description="Only sessions updated at or after this.")] = None,
    ) -> Response:
        """Every session that matches, oldest first. A flag shows from the moment it is answered."""
        equal = {"flagged": flagged, "test": test, "participant": participant}
        # A typo must not look like "no flags".
        for name in request.query_params.keys() - {*equal, "finished", "since"}:
            raise HTTPException(422, f"There is no filter {name[:50]!a}.")
        if test not in (None, *context.tests) and all(
            one.name != test for one in context.store.instruments_used().values()
        ):
            context.test(test)
        conditions = [SESSIONS.c[name] == value for name, value in equal.items() if value is not None]
        if finished is not None:
            conditions.append(SESSIONS.c.pending.is_(None) if finished else SESSIONS.c.pending.is_not(None))
        if since is not None:
            conditions.append(SESSIONS.c.updated >= timestamp(min(max(since, _EARLIEST), _LATEST)))
        return _streamed(_json_array(context.store.pages(*conditions)), "application/json")

    @router.get("/sessions/{id}/result", response_model=Outcome)
    def result(id: str) -> Response:
        """The result so far. It has a classification once the test is over."""
        record = context.record(id)
        plan = context.store.instrument(record.instrument).plan
        details = {
            "answers": [{"item": item, "response": response} for item, response in record.responses.items()],
            "log": [{"item": item, "response": response, "time": time} for item, response, time in record.log],
            "bank_digest": plan.bank_digest,
            "protocol_digest": plan.protocol_digest,
        }
        return JSONResponse(record.summary() | details)

    @router.delete("/sessions/{id}", status_code=204)
    def delete_session(id: str) -> None:
        """Delete a session and its answers for good."""
        context.store.delete(context.record(id).id)

    @router.get("/export/{file}", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
    def export(file: str, test: Label | None = None) -> Response:
        """One of the files of `catengine export`: sessions.csv, log.csv or responses.csv."""
        from catengine.service.export import exports  # pandas, which no other route needs

        files = exports(context.store, test)
        if file not in files:
            raise HTTPException(404, f"There is no such export. {suggest(file, files)}")
        return _streamed(files[file], "text/csv")

    return router
