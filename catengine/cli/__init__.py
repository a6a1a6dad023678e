"""The `catengine` command."""

import atexit
import gc
import io
import logging
import sys
from typing import Annotated

import typer

from catengine.cli.bank import bank
from catengine.cli.calibrate import calibrate
from catengine.cli.clinical import rank, regress, validate
from catengine.cli.design import design, tree
from catengine.cli.score import score
from catengine.cli.serve import export, serve, static, wording
from catengine.cli.simulate import simulate
from catengine.cli.study import study
from catengine.errors import InputError
from catengine.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    simulate,
    study,
    score,
    calibrate,
    design,
    tree,
    serve,
    wording,
    static,
    export,
    validate,
    regress,
    rank,
    bank,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"catengine {__version__}")
        raise typer.Exit


@app.callback()
def _catengine(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Computer adaptive testing of clinical questionnaires."""


def main(arguments: list[str] | None = None) -> None:
    # Imports and large tables make objects by the million, and no garbage. Looking for it takes a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # θ on a console that lacks it
    try:
        app(arguments, prog_name="catengine")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
