"""The routes that a respondent's browser calls. A session's id is all that they ask for."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response

from catengine.embed.pages import lost_page, script, served_page
from catengine.service.context import Context
from catengine.service.guards import RateLimit
from catengine.service.messages import Answer, Change, Conflict, Start, State, problems
from catengine.service.records import Record

MAX_CHANGES = 1000
_WRITING = problems(400, 404, 413, 422, 503) | {409: {"model": Conflict, "description": "Not recorded."}}


def _state(context: Context, record: Record) -> dict[str, Any]:
    questions = context.store.instrument(record.instrument).questions
    state = {"id": record.id, "revision": record.revision, "flags": record.result["flags"]}
    if record.pending is not None:
        history = [{"item": questions[item], "response": response} for item, response in record.responses.items()]
        return state | {"item": questions[record.pending], "history": history}
    offer = context.settings.tests.get(record.test)
    if offer and offer.show_result:
        score = record.result["score"]
        state["result"] = {"classification": record.result["classification"], "score": score and round(score, 1)}
    return state | {"item": None, "history": []}


def _write(context: Context, session: str, answer: Answer, obstacle: Callable[[Record], str | None]) -> Response:
    record = context.record(session)
    instrument = context.store.instrument(record.instrument)
    item = instrument.bank.items[instrument.bank.indices([answer.item])[0]]
    answer.item = item.id
    conflict = "The test is over." if record.pending is None else obstacle(record)
    if conflict is None:
        following = record.after(instrument, item.id, answer.response)
        if context.store.advance(following):
            return JSONResponse(_state(context, following))
        conflict, record = "Another request came first.", context.record(session)
    return JSONResponse(_state(context, record) | {"detail": conflict}, 409)


def respondent_routes(context: Context) -> APIRouter:
    router, limit = APIRouter(tags=["Respondent"]), RateLimit(context.settings.sessions_per_minute)
    pages = {name: served_page(one, context.settings.origins) for name, one in context.tests.items()}
    scripts = {name: script(f"{name}.js") for name in ("widget", "page")}

    @router.get("/", response_class=HTMLResponse, responses={404: {"description": "No such test."}, **problems(422)})
    async def page(test: str | None = None) -> Response:
        """The questionnaire. Its script also reads `participant` and `group` from the query."""
        if test in pages or (test is None and len(pages) == 1):
            return HTMLResponse(pages[context.test(test).name])
        return HTMLResponse(lost_page(next(iter(context.tests.values()))), 404)

    @router.get("/widget.js", include_in_schema=False)
    @router.get("/page.js", include_in_schema=False)
    async def javascript(request: Request) -> Response:
        return Response(
            scripts["page" if request.url.path.endswith("/page.js") else "widget"], media_type="text/javascript"
        )

    @router.get("/wording", responses=problems(404, 422))
    async def wording(test: str | None = None) -> dict[str, Any]:
        """A test's title, instructions, interface text and help resources."""
        return context.test(test).surroundings

    @router.post("/sessions", response_model=State, responses=problems(400, 404, 413, 422, 429, 503))
    def start_session(request: Request, start: Start | None = None) -> Response:
        """Begin a test. The body is optional."""
        limit.count(request.client.host if request.client else "")
        start = start or Start.model_construct()
        record = Record.begin(context.test(start.test), start.participant, start.group)
        context.store.add(record)
        return JSONResponse(_state(context, record))

    @router.get("/sessions/{id}", response_model=State, responses=problems(404, 422, 503))
    def resume_session(id: str) -> Response:
        """The session as it stands."""
        return JSONResponse(_state(context, context.record(id)))

    @router.post("/sessions/{id}/answers", response_model=State, responses=_WRITING)
    def answer(id: str, body: Answer) -> Response:
        """Answer or skip the pending item. A 200 means that it is stored."""
        return _write(context, id, body, lambda r: None if r.pending == body.item else "That is not the pending item.")

    @router.post("/sessions/{id}/changes", response_model=State, responses=_WRITING)
    def change(id: str, body: Change) -> Response:
        """Change an earlier answer, until the test is over. Later answers stay, and so does a flag."""

        def obstacle(record: Record) -> str | None:
            if record.revision - len(record.responses) >= MAX_CHANGES:
                raise HTTPException(422, f"A session takes at most {MAX_CHANGES:,} changes.")
            if body.item not in record.responses:
                return "That item has no answer to change."
            if record.responses[body.item] == body.response:
                return "That is its answer already."
            return None if body.revision in (None, record.revision) else "The session has changed since that revision."

        return _write(context, id, body, obstacle)

    return router
