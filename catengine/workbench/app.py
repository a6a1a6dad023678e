"""Put the workbench's pages together, and serve them."""

import secrets
import webbrowser
from collections.abc import Callable
from contextlib import closing, suppress
from importlib.resources import files
from pathlib import Path
from threading import Thread

import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import PlainTextResponse, RedirectResponse, Response
from starlette.exceptions import HTTPException

from catengine.errors import InputError
from catengine.findings import with_flags
from catengine.service.listening import listen
from catengine.workbench import commands
from catengine.workbench.bench import Bench
from catengine.workbench.guard import Guard
from catengine.workbench.pages import STEPS, Form, TheBench, fragment, text
from catengine.workbench.steps import bank, data, download, explore, wording
from catengine.workbench.worker import RunCommand

router = APIRouter()


@router.get("/")
def resume(bench: TheBench) -> Response:
    """Go to the step that the work has reached."""
    if bench.folder_of(commands.design(bench)):
        return RedirectResponse("wording" if commands.wording_file(bench) else "explore", 303)
    if commands.bank_name(bench):
        return RedirectResponse("explore", 303)
    return RedirectResponse("bank" if bench.choices.is_checked else "data", 303)


@router.get("/progress")
def progress(bench: TheBench) -> Response:
    job = bench.job
    return fragment(bench, "progress.html", job=job) if job else Response(status_code=204)


@router.post("/cancel")
def cancel(bench: TheBench, form: Form) -> Response:
    bench.cancel()
    back = text(form, "page")
    return RedirectResponse(back if back in STEPS else "wording", 303)


@router.get("/workbench.js")
def script() -> Response:
    source = files("catengine.workbench").joinpath("templates", "workbench.js").read_text("utf-8")
    return Response(source, media_type="text/javascript")


def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, InputError):
        return PlainTextResponse(with_flags(error.message), 422)
    assert isinstance(error, HTTPException)
    return PlainTextResponse(error.detail, error.status_code)


def create_app(bench: Bench, token: str, port: int) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.bench = bench
    for routes in (router, data.router, bank.router, explore.router, wording.router, download.router):
        app.include_router(routes, prefix=f"/{token}")
    for kind in (InputError, HTTPException):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, token=token, port=port)
    return app


def serve(folder: Path, port: int, opens_browser: bool, run_command: RunCommand, say: Callable[[str], None]) -> None:
    """Run the workbench until it is stopped."""
    with listen("127.0.0.1", port) as listener, closing(Bench(folder, run_command)) as bench:
        port, token = listener.getsockname()[1], secrets.token_hex(16)
        address = f"http://127.0.0.1:{port}/?token={token}"
        say(f"The workbench is at {address}\nYour work is kept in {bench.folder}")
        say("Leave this window open. Ctrl-C stops it.")
        if opens_browser:
            Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        config = uvicorn.Config(create_app(bench, token, port), access_log=False, log_level="warning", ws="none")
        with suppress(KeyboardInterrupt):  # uvicorn raises it again after its own clean shutdown
            uvicorn.Server(config).run([listener])
