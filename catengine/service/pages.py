"""The routes that give a browser the respondent's page, the scripts and the wording."""

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, Response

from catengine.embed.pages import lost_page, script, served_page, unnamed_page, widget_script
from catengine.service.context import Context
from catengine.service.messages import problems


def page_routes(context: Context) -> APIRouter:
    """Return the routes. The pages and scripts are made once, here."""
    router = APIRouter(tags=["Respondent"])
    settings = context.settings
    serving = (settings.origins, settings.idle_minutes, list(context.lineups))
    pages = {name: served_page(lineup, *serving) for name, lineup in context.lineups.items()}
    first_test = context.lineups[context.first_test.name]  # its help resources serve a link that leads to no test
    scripts = {"widget.js": widget_script(), "page.js": script("page.js")}
    staff_assets = files("catengine.service.staff") / "assets"
    scripts |= {
        name: (staff_assets / name).read_text(encoding="utf-8") for name in ("clinic.js", "forms.js", "tablet.js")
    }

    @router.get("/", response_class=HTMLResponse, responses={404: {"description": "No such test."}, **problems(422)})
    async def page(test: str | None = None) -> Response:
        """The questionnaire. Its script also reads `participant`, `group` and `theme` from the query."""
        if test in pages or (test is None and len(pages) == 1):
            return HTMLResponse(pages[context.lineup(test).name])
        if test is None:
            return HTMLResponse(unnamed_page(first_test, *serving), 404)
        return HTMLResponse(lost_page(first_test), 404)

    @router.get("/visit", include_in_schema=False)
    async def visit(test: str = "") -> Response:
        """The page of an enrolment's link, which names no test."""
        return HTMLResponse(pages.get(test) or unnamed_page(first_test, *serving))

    @router.get("/widget.js", include_in_schema=False)
    @router.get("/page.js", include_in_schema=False)
    @router.get("/clinic.js", include_in_schema=False)
    @router.get("/forms.js", include_in_schema=False)
    @router.get("/tablet.js", include_in_schema=False)
    async def javascript(request: Request) -> Response:
        return Response(scripts[request.url.path.rpartition("/")[2]], media_type="text/javascript")

    @router.get("/wording", responses=problems(404, 422))
    async def wording(test: str | None = None) -> dict[str, Any]:
        """A test's title, instructions, interface text and help resources, and its idle limit."""
        return context.lineup(test).surroundings | {"idle_minutes": settings.idle_minutes}

    return router
