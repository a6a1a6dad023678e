"""The page on which a patient stops their reminders."""

import re
from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse, Response
from jinja2 import Environment, PackageLoader, StrictUndefined

from catengine.service.audit import PATIENT, Actor
from catengine.service.context import Context
from catengine.service.records import ID
from catengine.service.schedules.enrolments import stop_reminders, with_stop_token

_TEMPLATES = Environment(loader=PackageLoader("catengine.service"), autoescape=True, undefined=StrictUndefined)


def unsubscribe_routes(context: Context) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def enrolment_of(token: str) -> Any:
        return with_stop_token(context.store, token) if re.fullmatch(ID, token) else None

    def page(enrolment: Any, is_stopped: bool) -> Response:
        lineup = context.lineups.get(enrolment.test) if enrolment else None
        wording = (lineup.first if lineup else context.first_test).wording
        text = _TEMPLATES.get_template("stop.html").render(wording=wording, known=bool(enrolment), stopped=is_stopped)
        return HTMLResponse(text, 200 if enrolment else 404)

    @router.get("/stop/{token}")
    def ask(token: str) -> Response:
        """Change nothing, since mail scanners follow every link."""
        enrolment = enrolment_of(token)
        return page(enrolment, is_stopped=enrolment is not None and enrolment.email is None)

    @router.post("/stop/{token}")
    def stop(token: str) -> Response:
        if enrolment := enrolment_of(token):
            stop_reminders(context.store, enrolment, Actor(PATIENT))  # no patient's address is ever stored
        return page(enrolment, is_stopped=True)

    return router
