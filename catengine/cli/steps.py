"""What the commands all do: open inputs, show progress, write outputs."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from catengine.cli.options import OutputOptions
from catengine.compute.threads import Progress
from catengine.errors import InputError
from catengine.files.analysis import REPORT
from catengine.files.folder import OutputFolder
from catengine.files.output import Content
from catengine.findings import with_flags
from catengine.jobs.result import JobResult, Listener
from catengine.jobs.shared import as_text
from catengine.spec.protocol import Normal

if TYPE_CHECKING:
    import pandas as pd

    from catengine.report.page import Page

LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)  # one that takes the terminal's place


def pairs(given: Iterable[str] | None, what: str, example: str) -> dict[str, str]:
    """Read arguments of the form NAME=VALUE."""
    values: dict[str, str] = {}
    for argument in given or ():
        name, _, value = argument.partition("=")
        if not (name.strip() and value) or name.strip() in values:
            raise InputError(f"Give each {what} a name of its own, as in '{example}'.")
        values[name.strip()] = value
    return values


def population(mean: float | None, sd: float | None) -> Normal | None:
    given = {key: value for key, value in (("mean", mean), ("sd", sd)) if value is not None}
    return Normal.checked(given, "The population") if given else None


def say(lines: Iterable[str], warnings: Iterable[str] = ()) -> None:
    """Print notes and warnings, and an empty line."""
    print(*map(with_flags, lines), *(f"Warning: {with_flags(text)}" for text in warnings), "", sep="\n", flush=True)


@contextmanager
def progress() -> Iterator[Progress]:
    """Show a progress bar once a job has taken a second, if standard error is a terminal."""
    bar, due = None, time.monotonic() + 1

    def show(what: str, done: float, total: float) -> None:
        nonlocal bar
        if time.monotonic() >= due and sys.stderr.isatty():
            if bar is None:
                from rich.console import Console
                from rich.progress import Progress as Bar

                bar = stack.enter_context(Bar(console=Console(stderr=True), transient=True, redirect_stdout=False))
                bar.add_task("")
            bar.update(bar.task_ids[0], description=what, completed=done, total=total)

    with ExitStack() as stack:
        yield show


def show(table: "pd.DataFrame") -> None:
    print("\n" + as_text(table))


class Output:
    """Where a command's files go. An unusable folder is refused before the work, not after it.

    `names` are the files that the command always writes.
    """

    def __init__(
        self, options: OutputOptions, command: str, inputs: Iterable[Path | str | None], names: Iterable[str] = ()
    ) -> None:
        if options.out is None and options.figures:
            raise InputError("--figures needs --out, the folder to write them to.")
        paths = [Path(path) for path in inputs if path]
        paths += [
            path.with_suffix(".toml") for path in paths if path.name and path.with_suffix(".toml").is_file()
        ]  # a bank's notes
        self._options = options
        self._folder = OutputFolder(options.out, command, paths, options.force) if options.out else None
        if self._folder:
            self._folder.check(names)

    def run(self, job: Callable[[Listener], JobResult], unsaved: str = "") -> None:
        """Run a job, print its summary and write its files. `unsaved` is printed if there is no folder."""
        with progress() as show:
            listener = LISTENER.get() or Listener(show, say)
            result = job(listener)
            listener.finish(result)
            if result.blocks:
                print(*map(with_flags, result.blocks), sep="\n\n")
            if self._folder is not None:
                self.write(result.files(), result.page, result.private)
            elif unsaved:
                print(f"\n{unsaved}")

    def write(
        self, files: Mapping[str, Content], page: "Callable[[], Page] | None" = None, private: bool = False
    ) -> None:
        """Write the files, if there is a folder. The page is made only if it is wanted."""
        if self._folder is None:
            return
        files = dict(files)
        if page and (self._options.report or self._options.figures):
            from catengine.display.plotting import rendered

            made = page()
            if self._options.report:
                files[REPORT] = made.html()
            if kind := self._options.figures:
                files |= {f"{name}.{kind}": rendered(figure, kind) for name, figure in made.figures.items()}
        left = self._folder.write(files, private)
        print(f"\nWrote {', '.join(files)} to {self._folder.path}")
        if left:
            print(
                "Left as they are, though they are from an earlier run, because they are in use or edited: "
                f"{', '.join(left)}"
            )
