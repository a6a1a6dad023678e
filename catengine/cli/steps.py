"""What the commands all do: open inputs, show progress, write outputs."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from catengine.bank import Bank
from catengine.errors import InputError
from catengine.files.output import Content, write_files
from catengine.files.wordings import load_wording
from catengine.responses.reading import Reading
from catengine.schema import names_of
from catengine.threads import Progress

if TYPE_CHECKING:
    from catengine.report.page import Page


def describe(bank: Bank) -> str:
    return f"Bank {bank.name}: {len(bank)} items; {bank.read_as}."


def reading(
    ids: str, first_code: int | None, missing: str, items: str = "", pairs: str = "", wording: Path | None = None
) -> Reading:
    rename = [pair.rpartition("=") for pair in names_of(pairs)]
    if not all(column and item for column, _, item in rename):
        raise InputError("Write --map as COLUMN=ITEM pairs, as in --map DPQ010=phq1,DPQ020=phq2.")
    names = {column.strip(): item.strip() for column, _, item in rename}
    labels = load_wording(wording).labels if wording else {}
    return Reading(
        labels=labels,
        id=names_of(ids),
        first_code=first_code,
        missing=names_of(missing),
        items=names_of(items),
        rename=names,
    )


def say(lines: Iterable[str], warnings: Iterable[str] = ()) -> None:
    print(*lines, *(f"Warning: {text}" for text in warnings), "", sep="\n", flush=True)


@contextmanager
def progress() -> Iterator[Progress]:
    """A bar on standard error once a job has taken a second, or a line every few seconds in a log."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    bar = Bar(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, due = bar.add_task(""), time.monotonic() + 1

    def show(what: str, done: float, total: float) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        if sys.stderr.isatty():
            bar.start()
            bar.update(task, description=what, completed=done, total=total)
        elif done < total:
            print(f"{what}: {done / total:.0%}", file=sys.stderr, flush=True)
            due = time.monotonic() + 5

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


def check_out(out: Path | None, figures: str | None = None) -> None:
    """Refuse an unusable --out before the work, not after it."""
    if out is None and figures:
        raise InputError("--figures needs --out, the folder to write them to.")
    if out is not None and not next(path for path in (out, *out.absolute().parents) if path.exists()).is_dir():
        raise InputError(f"--out {out} is a file, or inside one. Give a folder.")


def page_files(page: "Page", figures: str | None) -> dict[str, Content]:
    from catengine.plotting import rendered

    alone = {f"{name}.{figures}": rendered(figure, figures) for name, figure in page.figures.items()} if figures else {}
    return {"report.html": page.html(), **alone}


def write(out: Path, files: Mapping[str, Content], *inputs: Path | str | None, private: bool = False) -> None:
    write_files(out, files, inputs, private)
    print(f"\nWrote {', '.join(files)} to {out}")
