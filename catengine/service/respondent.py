"""The routes that run a session. Its id is all that they ask for."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import JSONResponse, Response

from catengine.embed.lineup import Place
from catengine.service.audit import KEY_HOLDER, Actor
from catengine.service.context import Context, NotDue
from catengine.service.guards import RateLimit
from catengine.service.messages import Answer, Change, Choices, Conflict, Discard, Label, Start, State, problems
from catengine.service.records import Chosen
from catengine.service.sittings import FindEarlier, Sitting
from catengine.service.states import state_between_visits, state_of
from catengine.service.teams import assign

_WRITING = problems(400, 404, 410, 413, 422, 503)
_CONFLICT = _WRITING | {
    409: {"model": Conflict, "description": "Not counted. A critical answer still raises its flag."}
}


Obstacle = Callable[[Sitting, Place], str | None]


def _write_one(context: Context, session: str, answer: Answer, obstacle: Obstacle) -> Response:
    """Store one answer or change. If `obstacle` gives a reason against it, reply with that in a 409."""
    conflict = None

    def change(sitting: Sitting, earlier: FindEarlier) -> Sitting | None:
        nonlocal conflict
        place = sitting.lineup.place_of(answer.item)
        conflict = "The test is over." if sitting.closed else obstacle(sitting, place)
        if conflict:
            return sitting.with_refused(place, answer.response, earlier)
        return sitting.after([(place.test, Chosen(place.item, answer.response))], earlier)

    state = state_of(context, context.update(session, change))
    return JSONResponse(state | {"detail": conflict}, 409) if conflict else JSONResponse(state)


def _write_choices(context: Context, session: str, body: Choices) -> Sitting:
    """Store those of the widget's choices that have not been received before, and end the review if it asks to."""
    # The hour lets a choice that was queued offline arrive after the page has timed out.
    review = timedelta(hours=1, minutes=context.settings.idle_minutes)

    def change(sitting: Sitting, earlier: FindEarlier) -> Sitting | None:
        new_keys = dict.fromkeys(choice.key for choice in body.choices if choice.key not in sitting.first.receipts)
        finish = body.finish and body.revision in (None, sitting.first.revision)
        if not new_keys and not (finish and sitting.reviewing):
            return None
        by_key = {}
        for choice in body.choices:
            test, item = sitting.lineup.place_of(choice.item)
            by_key[choice.key] = test, Chosen(item, choice.response, choice.age)
        new = [by_key[key] for key in new_keys]
        repeated = [choice for key, choice in by_key.items() if key not in new_keys]
        return sitting.after(new, earlier, review=review, finish=finish, receipts=list(new_keys), repeated=repeated)

    return context.update(session, change)


def respondent_routes(context: Context) -> APIRouter:
    """Return the routes. Their docstrings are part of the API's description."""
    router = APIRouter(tags=["Respondent"])
    limit = RateLimit(context.settings.sessions_per_minute)

    @router.post("/sessions", response_model=State, responses=problems(400, 403, 404, 413, 422, 429, 503))
    def start_session(request: Request, start: Start | None = None) -> Response:
        """Begin a test or a battery. The body is optional."""
        limit.count(request.client.host if request.client else "")
        start = start or Start.model_construct()
        lineup = context.lineup(start.test)
        has_key = context.is_key(request.headers.get("authorization", "").partition(" ")[2])
        if context.settings.is_invited_only(lineup.name) and not has_key:
            raise HTTPException(403, "This test is for invited patients only. Open your personal link.")
        sitting = context.begin(lineup, start.participant, start.group, vouched=has_key)
        if start.team is not None:
            if not has_key or start.participant is None:
                raise HTTPException(403, "Only a request with the key and a participant can give a team.")
            patients, team = [start.participant], context.settings.team_named(start.team)
            who = Actor.of(request, KEY_HOLDER)
            context.store.access.atomically(lambda connection: assign(connection, patients, team, who), exclusive=True)
        context.store.add(sitting)
        return JSONResponse(state_of(context, sitting))

    @router.post("/sessions/{id}/choices", response_model=State, responses=_WRITING)
    def choose(id: str, body: Choices) -> Response:
        """Store answers, skips and changes in order, each once, and leave time to review them. The widget uses this."""
        return JSONResponse(state_of(context, _write_choices(context, id, body)))

    @router.post("/sessions/{id}/discard", responses=_WRITING)
    def discard(id: str, body: Discard) -> dict[str, bool]:
        """Remove a session that has no answer and names no other participant. The widget uses this."""
        return {"removed": context.store.discard_unused(context.sitting(id).id, body.participant)}

    @router.get("/sessions/{id}", response_model=State, responses=problems(403, 404, 410, 422, 503))
    def resume_session(
        id: str, participant: Annotated[Label | None, Query(description="Refuse another participant's session.")] = None
    ) -> Response:
        """The session as it stands. An invitation's session begins at this request.

        An enrolment's id gives the visit that is due, which has an `id` of its own, or else `not_due`.
        """
        opened = context.opened(id)
        owner = opened.participant if isinstance(opened, NotDue) else opened.first.participant
        if participant is not None and owner not in (None, participant):
            raise HTTPException(403, "That session belongs to another participant.")
        return JSONResponse(state_between_visits(opened) if isinstance(opened, NotDue) else state_of(context, opened))

    @router.post("/sessions/{id}/answers", response_model=State, responses=_CONFLICT)
    def answer(id: str, body: Answer) -> Response:
        """Answer or skip the pending item. A 200 means that it is stored. The last answer closes the session."""

        def obstacle(sitting: Sitting, place: Place) -> str | None:
            return None if sitting.pending == place else "That is not the pending item."

        return _write_one(context, id, body, obstacle)

    @router.post("/sessions/{id}/changes", response_model=State, responses=_CONFLICT)
    def change(id: str, body: Change) -> Response:
        """Change an earlier answer, until the session is closed. Later answers stay, and so does a flag."""

        def obstacle(sitting: Sitting, place: Place) -> str | None:
            answers = dict(sitting.answers())
            if place not in answers:
                return "That item has no answer to change."
            if answers[place] == body.response:
                return "That is its answer already."
            is_current = body.revision in (None, sitting.first.revision)
            return None if is_current else "The session has changed since that revision."

        return _write_one(context, id, body, obstacle)

    return router
