"""`catengine workbench`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from catengine.errors import require


def workbench(
    folder: Annotated[
        Path, Argument(metavar="[FOLDER]", help="Where your files and results are kept. Give it again to go on.")
    ] = Path("workbench"),
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="With 0, any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page at once.")] = True,
) -> None:
    """Go from a file to a working test in the browser, on this computer alone."""
    require("workbench", "fastapi", "uvicorn", "python_multipart", "openpyxl")
    from catengine.cli import run_for
    from catengine.workbench.app import serve

    serve(folder, port, browser, run_for, partial(print, flush=True))
