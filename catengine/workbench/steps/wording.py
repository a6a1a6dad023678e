"""Step 4: write or import the wording, and take the test."""

import re
from typing import Any

from fastapi import APIRouter
from fastapi.responses import RedirectResponse, Response
from starlette.datastructures import FormData

from catengine.errors import InputError
from catengine.jobs.wording import FILE_NAME
from catengine.spec.bank import Bank
from catengine.spec.wording import Link
from catengine.workbench import commands, texts
from catengine.workbench.bench import Bench
from catengine.workbench.pages import Form, TheBench, keep_upload, page, take, text
from catengine.workbench.state import Said

router = APIRouter()


@router.get("/wording")
def wording_page(bench: TheBench) -> Response:
    bank = commands.load(bench)
    if bank is None:
        return page(bench, "wording", bank=None)
    try:
        path = texts.path_of(bench, bank)
        draft = texts.read(bench, path).for_bank(bank)
    except InputError as error:  # it was edited by hand
        return page(bench, "wording", bank=None, problem=Said.of(error.message + " Correct that file, or delete it."))
    shared = draft.with_shared_answers().options
    phone = next((link.label for link in draft.help.links if link.url.startswith("tel:")), "")
    values: dict[str, object] = {"draft": draft, "items": draft.items, "shared": shared, "phone": phone, "path": path}
    values["imported"] = bench.run_into(path.partition("/")[0])
    return page(bench, "wording", bank=bank, is_designed=bench.folder_of(commands.design(bench)), **values)


def _lines(form: FormData, name: str) -> list[str]:
    return [line.strip() for line in text(form, name).splitlines() if line.strip()]


def _save(bench: Bench, bank: Bank, form: FormData) -> None:
    path = texts.path_of(bench, bank)
    draft = texts.read(bench, path)
    links = list(draft.help.links)
    shown = next((link for link in links if link.url.startswith("tel:")), None)
    if text(form, "phone") != (shown.label if shown else ""):
        links = [link for link in links if link is not shown]
        if number := re.search(r"\+?[0-9][0-9 ().-]*", text(form, "phone")):
            links.insert(0, Link(label=text(form, "phone"), url="tel:" + re.sub(r"[^0-9+]", "", number[0])))
    fields = draft.model_dump() | {name: text(form, name) for name in ("title", "instructions", "language")}
    fields |= {"options": _lines(form, "options"), "help": {"text": text(form, "help"), "links": links}}
    fields["items"] = {
        item.id: {"text": text(form, f"text-{n}"), "options": _lines(form, f"options-{n}")}
        for n, item in enumerate(bank.all_items)
    }
    texts.write(bench, path, texts.Draft.checked(fields, "This form"))


def _import(bench: Bench, bank: Bank, form: FormData) -> None:
    """Take a wording file as it is, or a survey tool's questions beside the title and the help that were typed."""
    source = keep_upload(bench, form)
    if source.lower().endswith(".toml"):
        texts.adopt(bench, bank, texts.read(bench, source).for_bank(bank))
        return
    options: dict[str, Any] = {"in_order": "in_order" in form, "language": text(form, "language_to_take")}
    words = ["wording", commands.bank_name(bench) or "", "--from", source]
    typed = texts.read(bench, texts.path_of(bench, bank))
    folder = bench.run_now(commands.command_of("The import", "wording", words, **options), "wording")
    taken = texts.read(bench, f"{folder}/{FILE_NAME}")
    taken = taken.model_copy(update={"title": typed.title or taken.title, "help": typed.help})
    texts.adopt(bench, bank, taken, folder)


@router.post("/wording")
def take_wording(bench: TheBench, form: Form) -> Response:
    def act(action: str) -> str | None:
        bank = commands.load(bench)
        if bank is None:
            raise InputError("Finish step 2 first.")
        if action == "import":
            _import(bench, bank, form)
            return None
        with bench.lock:
            _save(bench, bank, form)
        if action == "try":
            command = commands.trial(bench, preview=bool(texts.lacking(bench, bank)))
            if command is None:
                raise InputError("Design the screener in step 3 first.")
            bench.ensure(command, "try")
            return "try"
        if action == "next":
            texts.require_complete(bench, bank)
            return "download"
        return None

    return take(bench, "wording", form, act)


@router.get("/try")
def try_page(bench: TheBench) -> Response:
    bank = commands.load(bench)
    lacking = texts.lacking(bench, bank) if bank else None
    run = bench.last_run(commands.trial(bench, preview=bool(lacking)))
    if run is None and not (bench.job and bench.job.page == "try"):
        return RedirectResponse("wording", 303)
    return page(bench, "try", run=run, lacking=lacking)
