"""The wording file of the present bank. It is the only copy of the texts, so it can also be edited by hand."""

from pathlib import PurePosixPath
from typing import Any

import tomli_w

from catengine.errors import InputError, listed
from catengine.files.output import write_files
from catengine.files.wordings import reading_aids, wording_for
from catengine.findings import Finding
from catengine.inputs.formats.text import read_toml
from catengine.jobs.wording import FILE_NAME
from catengine.spec.bank import Bank
from catengine.spec.schema import Frozen, name_key
from catengine.spec.wording import Link
from catengine.workbench import commands
from catengine.workbench.bench import Bench
from catengine.workbench.state import Said
from catengine.workbench.table import data_table

_WORDS_IN_A_QUESTION = 3  # a column's heading with fewer is a name


class Loose(Frozen):
    """Keeps the keys that the form does not show."""

    model_config = Frozen.model_config | {"extra": "allow"}


class ItemDraft(Loose):
    text: str = ""
    options: tuple[str, ...] = ()


class HelpDraft(Loose):
    text: str = ""
    links: tuple[Link, ...] = ()


class Draft(Loose):
    """A wording whose texts may still be empty."""

    language: str = "en"
    title: str = ""
    instructions: str = ""
    options: tuple[str, ...] = ()
    help: HelpDraft = HelpDraft()
    items: dict[str, ItemDraft] = {}

    def of_items(self, bank: Bank) -> dict[str, ItemDraft]:
        """Return the texts of a bank's items, each with its answers."""
        by_key = {name_key(name): item for name, item in self.items.items()}
        drafts = {}
        for item in bank.all_items:
            draft = by_key.get(name_key(item.id), ItemDraft())
            options = next((labels for labels in (draft.options, self.options, item.options) if any(labels)), ())
            drafts[item.id] = draft.model_copy(update={"options": options})
        return drafts


def read(bench: Bench, path: str) -> Draft:
    return Draft.checked(read_toml(bench.folder / path), path)


def write(bench: Bench, path: str, draft: Draft) -> None:
    write_files(bench.folder / PurePosixPath(path).parent, {FILE_NAME: tomli_w.dumps(draft.model_dump(mode="json"))})


def adopt(bench: Bench, draft: Draft, folder: str | None = None) -> str:
    """Make this the present bank's wording, in a new folder unless a command has made one."""
    path = f"{folder or bench.new_folder('wording')}/{FILE_NAME}"
    write(bench, path, draft)
    bench.choose(wordings=bench.choices.wordings | {commands.bank_name(bench) or "": path})
    if not bench.choices.shipped:
        bench.choose(worded_lately=(*bench.choices.worded_lately, path))
    return path


def _first_draft(bench: Bench, bank: Bank) -> Draft:
    """Start from the file's own headings and words, and from what was written for this file's earlier banks."""
    choices = bench.choices
    draft = Draft()
    written: dict[str, ItemDraft] = {}
    for path in () if choices.shipped else choices.worded_lately:
        if (bench.folder / path).is_file():
            draft = read(bench, path)
            written |= {name: item for name, item in draft.of_items(bank).items() if item.text}
    described = {} if choices.shipped else data_table(bench).descriptions
    questions = {name_key(name): described.get(name) or name for name in choices.items or ()}
    headings = {key: text for key, text in questions.items() if len(text.split()) >= _WORDS_IN_A_QUESTION}
    words: dict[str, Any] = {}
    if choices.labels.file and not choices.shipped:
        words = {
            name_key(name): labels
            for name, labels in reading_aids(bench.folder / choices.labels.file)["labels"].items()
        }
    items = {}
    for item in bank.all_items:
        earlier = written.get(item.id, ItemDraft(text=headings.get(name_key(item.id), "")))
        items[item.id] = ItemDraft(text=earlier.text, options=words.get(name_key(item.id), earlier.options))
    return draft.model_copy(update={"items": items})


def path_of(bench: Bench, bank: Bank) -> str:
    """Return the present bank's wording file, which is begun if there is none."""
    with bench.lock:
        return commands.wording_file(bench) or adopt(bench, _first_draft(bench, bank))


def require_complete(bench: Bench, bank: Bank) -> None:
    """Refuse a wording that no patient could be given, in the form's own words where it can."""
    path = path_of(bench, bank)
    draft = read(bench, path)
    items = draft.of_items(bank)
    needed = [name for name, given in (("the title", draft.title), ("the help text", draft.help.text)) if not given]
    needed += [f"the question {name}" for name, item in items.items() if not item.text]
    for item in bank.all_items:
        if len(items[item.id].options) != len(item.codes):
            needed.append(f"exactly {len(item.codes)} answers for {item.id}")
    if needed:
        raise InputError(Finding("wording_incomplete", f"The wording still needs {listed(needed, 6)}."))
    wording_for(bank, bench.folder / path)


def lacking(bench: Bench, bank: Bank) -> Said | None:
    """Return why the wording is not complete, if it is not."""
    try:
        require_complete(bench, bank)
    except InputError as error:
        return Said.of(error.message)
    return None
