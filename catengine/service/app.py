"""The ASGI app, which runs alone or mounted in another."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse, Response
from jinja2 import Environment, PackageLoader
from starlette.exceptions import HTTPException

from catengine.errors import InputError
from catengine.service.access import UnavailableError
from catengine.service.context import Context
from catengine.service.fhir.request import FhirError
from catengine.service.fhir.routes import fhir_routes
from catengine.service.guards import Guard, refusal
from catengine.service.keyholder import keyholder_routes
from catengine.service.messages import Problem, problems
from catengine.service.pages import page_routes
from catengine.service.records import Record
from catengine.service.respondent import respondent_routes
from catengine.service.settings import Settings, load_settings
from catengine.service.staff.provider import Provider
from catengine.service.staff.routes import staff_routes
from catengine.service.unsubscribe import unsubscribe_routes
from catengine.spec.arguments import checks_arguments
from catengine.version import __version__

_ABOUT = "Adaptive tests over HTTP. Routes that need the key take the header Authorization: Bearer KEY."
_ALERTS_FAILING = "Alerts are failing. The staff page on alerts says why."


def _validation_text(error: RequestValidationError) -> str:
    """Describe the first fault in a request's parameters or body."""
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))[:200]
    cure = " Send a JSON object, with Content-Type: application/json." if fault["loc"] == ("body",) else ""
    return f"{place!a}: {fault['msg']}.{cure}"


async def _refuse(request: Request, error: Exception) -> Response:
    """Turn an error that a route raised into its reply."""
    if isinstance(error, HTTPException):
        return refusal(request.scope, error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return refusal(request.scope, 422, _validation_text(error))
    assert isinstance(error, InputError)
    if isinstance(error, UnavailableError):
        return refusal(request.scope, 503, error.message, {"Retry-After": "1"})
    if isinstance(error, FhirError):
        return refusal(request.scope, error.status, error.message, code=error.code)
    return refusal(request.scope, 422, error.message)


@checks_arguments
def create_app(settings: Settings | str | Path) -> FastAPI:
    """Make the service as an ASGI app. It migrates the database, and starts to deliver alerts.

    Parameters
    ----------
    settings : str or Path
        The config file.

    Returns
    -------
    FastAPI
        An app that runs alone or mounted in another.

    Examples
    --------
    >>> _ = Path("site.toml").write_text('[tests.mood]\\nbank = "phq9"\\npreview = true')
    >>> ce.create_app("site.toml").title
    'catengine'
    """
    settings = settings if isinstance(settings, Settings) else load_settings(settings)
    provider = Provider(settings) if settings.sso else None
    context = Context(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        context.start()
        yield
        context.close()

    app = FastAPI(
        title="catengine", version=__version__, description=_ABOUT, docs_url=None, redoc_url=None, lifespan=lifespan
    )
    app.state.context, app.state.provider = context, provider
    for routes in (respondent_routes, page_routes, unsubscribe_routes, keyholder_routes, fhir_routes):
        app.include_router(routes(context))
    app.include_router(staff_routes(), include_in_schema=False)

    @app.get("/health", tags=["Service"], responses=problems(503))
    def health() -> dict[str, str]:
        """Whether the service can write to its database. The status is "ok", or else "alerts failing".

        Failing alerts still give a 200, so that no load balancer turns patients away for that.
        """
        context.store.check(Record.begin(context.first_test, participant=None, group=None))
        return {"status": "alerts failing" if context.alert_failures() else "ok"}

    @app.get("/health/alerts", tags=["Service"], responses={503: {"model": Problem, "description": _ALERTS_FAILING}})
    def alerts_health() -> dict[str, str]:
        """The same for a monitor that reads only the status code: a 503 while any receiver lacks its alerts."""
        if health()["status"] != "ok":
            raise HTTPException(503, _ALERTS_FAILING)
        return {"status": "ok"}

    @app.get("/docs", include_in_schema=False)
    def docs() -> Response:  # FastAPI's own page loads its scripts from a CDN
        templates = Environment(loader=PackageLoader("catengine.service"), autoescape=True)
        return HTMLResponse(templates.get_template("docs.html").render(app.openapi()))

    for kind in (HTTPException, RequestValidationError, InputError):
        app.add_exception_handler(kind, _refuse)
    if provider:
        provider.keep_state_in(app, context.signature("single sign-on"))
    app.add_middleware(Guard, origins=settings.origins, public_url=settings.public_url)
    if settings.origins:
        app.add_middleware(CORSMiddleware, allow_origins=settings.origins, allow_methods=["*"], allow_headers=["*"])
    context.start()  # an app that is mounted in another may never be told of its lifespan
    return app
