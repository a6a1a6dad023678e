"""The `catengine` command."""

import atexit
import gc
import io
import logging
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Annotated

import typer

from catengine.cli.backups import backup, restore
from catengine.cli.bank import bank, generate, join
from catengine.cli.calibrate import calibrate
from catengine.cli.clinical import rank, regress, validate
from catengine.cli.compile import compile_kernels
from catengine.cli.design import design, short_form
from catengine.cli.forms import form, tree, wording
from catengine.cli.groups import GroupedCommand, with_groups
from catengine.cli.score import score
from catengine.cli.serve import config, export, serve, static
from catengine.cli.simulate import simulate
from catengine.cli.staff import staff
from catengine.cli.steps import LISTENER
from catengine.cli.streams import lossy_streams
from catengine.cli.study import study
from catengine.cli.workbench import workbench
from catengine.errors import InputError
from catengine.findings import with_flags
from catengine.jobs.result import Listener
from catengine.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    workbench,
    simulate,
    study,
    score,
    calibrate,
    design,
    short_form,
    form,
    tree,
    serve,
    config,
    wording,
    static,
    export,
    backup,
    restore,
    validate,
    regress,
    rank,
    bank,
    join,
    generate,
):
    app.command(cls=GroupedCommand)(with_groups(command))
app.command("compile")(compile_kernels)
app.add_typer(staff, name="staff")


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


def run_for(listener: Listener, arguments: Sequence[str]) -> None:
    """Run a command for another front end, which hears its progress and its result, and gets its `InputError`."""
    LISTENER.set(listener)
    with redirect_stdout(io.StringIO()):
        app(list(arguments), prog_name="catengine", standalone_mode=False, windows_expand_args=False)


def main(arguments: list[str] | None = None) -> None:
    # Imports and large tables make millions of objects but little garbage, and collecting takes a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that staged files are removed
    with lossy_streams():
        try:
            app(arguments, prog_name="catengine", windows_expand_args=False)  # patterns are of columns, not files
        except InputError as error:
            print(f"Error: {with_flags(error.message)}", file=sys.stderr)
            sys.exit(2)
        except MemoryError:
            print("Error: this job needs more memory than is free. Split the file, or the job.", file=sys.stderr)
            sys.exit(2)
