"""What the steps' routes share: how a page is rendered, and how its form is taken."""

from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.datastructures import FormData, UploadFile

from catengine.errors import InputError
from catengine.files.output import write_files
from catengine.spec.schema import digest_of, name_key
from catengine.workbench import commands
from catengine.workbench.bench import Bench
from catengine.workbench.guard import MAX_UPLOAD, TOO_LARGE
from catengine.workbench.questions import answer, question_of
from catengine.workbench.state import Said

STEPS = {
    "data": "Data",
    "bank": "Item bank",
    "explore": "Explore and design",
    "wording": "Wording",
    "download": "Download",
}
DATA_FOLDER = "data"
_MOST_FIELDS = 20_000
TEMPLATES = Environment(
    loader=PackageLoader("catengine.workbench"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals.update(steps=STEPS, max_upload=MAX_UPLOAD, too_large=TOO_LARGE, example=commands.EXAMPLE)


def _as_words(item: str) -> str:
    """An item that is named after its question has underscores for its spaces."""
    return item.replace("_", " ") if item.count("_") > 1 else item


def _other_than(columns: Iterable[str], items: Iterable[str]) -> list[str]:
    keys = set(map(name_key, items))
    return [column for column in columns if name_key(column) not in keys]


TEMPLATES.filters.update(as_words=_as_words, other_than=_other_than)


async def _bench(request: Request) -> Bench:
    bench: Bench = request.app.state.bench
    return bench


async def _form(request: Request) -> AsyncIterator[FormData]:
    async with request.form(max_files=1, max_fields=_MOST_FIELDS) as form:
        yield form


TheBench = Annotated[Bench, Depends(_bench)]
Form = Annotated[FormData, Depends(_form)]


def text(form: FormData, name: str) -> str:
    value = form.get(name)
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else ""


def fragment(bench: Bench, template: str, **values: Any) -> Response:
    ask = partial(question_of, bench=bench)
    return HTMLResponse(TEMPLATES.get_template(template).render(bench=bench, choices=bench.choices, ask=ask, **values))


def _basis(bench: Bench, name: str) -> str:
    """Identify what a page's form is about, which another tab may change."""
    choices = bench.choices
    if name in ("data", "bank"):
        return digest_of([choices.data])
    return digest_of([commands.bank_name(bench), commands.wording_file(bench)][: 1 if name == "explore" else 2])


def _lacking_step(bench: Bench) -> str:
    """Return the first step that the later ones wait for."""
    if commands.bank_name(bench):
        return "explore"
    return "data" if bench.choices.data and not bench.choices.is_checked else "bank"


def page(bench: Bench, name: str, **values: Any) -> Response:
    common = {
        "lacking_step": _lacking_step(bench),
        "name": name,
        "basis": _basis(bench, name),
        "problem": bench.problems.get(name),
    }
    return fragment(bench, f"{name}.html", **common | values)


def take(bench: Bench, name: str, form: FormData, act: Callable[[str], str | None]) -> Response:
    """Carry out a form, and go to the page that `act` returns or back to this one.

    `act` gets the name of the button, which is "save" when the page saves itself, and "answer" for a question's.
    """
    action = text(form, "action") or ("answer" if "answer" in form else "")
    following = name
    if action != "save":
        bench.problems.pop(name, None)
    try:
        if action not in ("upload", "example", "earlier") and text(form, "basis") != _basis(bench, name):
            raise InputError("That page was out of date, so nothing was changed. This is the present one.")
        following = act(action) or name
    except InputError as error:
        if action == "save":
            return Response(question_of(Said.of(error.message), bench).text, 422, media_type="text/plain")
        bench.problems[name] = Said.of(error.message)
    return Response(status_code=204) if action == "save" else RedirectResponse(following, 303)


def take_answer(bench: Bench, form: FormData) -> None:
    if "answer" in form:
        answer(bench, text(form, "answer"))


def keep_upload(bench: Bench, form: FormData) -> str:
    """Copy an uploaded file into the folder, and return its path there. It replaces no file with other content."""
    upload = form.get("file")
    if not isinstance(upload, UploadFile) or not upload.filename:
        raise InputError("Choose a file first.")
    given = PureWindowsPath(upload.filename).name  # which splits at either kind of slash
    plain = Path(
        "".join(sign if sign.isalnum() or sign in "._-" else "-" for sign in given).strip(".-")[-60:] or "file"
    )
    names = (plain.name if number == 1 else f"{plain.stem}-{number}{plain.suffix}" for number in count(1))
    folder = bench.folder / DATA_FOLDER
    content = upload.file.read()
    with bench.lock:
        name = next(name for name in names if not (folder / name).exists() or (folder / name).read_bytes() == content)
        write_files(folder, {name: content})
    return f"{DATA_FOLDER}/{name}"
