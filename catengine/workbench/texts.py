"""The wording file of the present bank. It is the only copy of the texts, so it can also be edited by hand."""

from pathlib import PurePosixPath
from typing import Self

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
from catengine.workbench.labels import UNCHOSEN
from catengine.workbench.state import Said, Worded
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

    def with_shared_answers(self) -> Self:
        """Return the same wording, in which items with the usual answers have none of their own."""
        own = [item.options if any(item.options) else () for item in self.items.values()]
        usual = max(own, key=own.count) if own and all(own) else ()
        shared = self.options if any(self.options) else usual
        items = {
            name: item.model_copy(update={"options": () if options == shared else options})
            for (name, item), options in zip(self.items.items(), own, strict=True)
        }
        return self.model_copy(update={"options": shared, "items": items})

    def for_bank(self, bank: Bank) -> Self:
        """Return this wording with just a bank's items, each with its answers."""
        by_key = {name_key(name): item for name, item in self.items.items()}
        drafts = {}
        for item in bank.all_items:
            draft = by_key.get(name_key(item.id), ItemDraft())
            options = next((labels for labels in (draft.options, self.options, item.options) if any(labels)), ())
            drafts[item.id] = draft.model_copy(update={"options": options})
        return self.model_copy(update={"items": drafts})


def read(bench: Bench, path: str) -> Draft:
    return Draft.checked(read_toml(bench.folder / path), path)


def write(bench: Bench, path: str, draft: Draft) -> None:
    write_files(bench.folder / PurePosixPath(path).parent, {FILE_NAME: tomli_w.dumps(draft.model_dump(mode="json"))})


def _answers_in_data(bench: Bench, bank: Bank) -> dict[str, tuple[str, ...]]:
    """Return each item's answers as the data name them, in the order of their points. Numbers have no names."""
    file = "" if bench.choices.shipped else bench.choices.labels.file
    labels = reading_aids(bench.folder / file)["labels"] if file else {}
    by_key = {name_key(name): words for name, words in labels.items()}
    return {item.id: by_key.get(name_key(item.id), item.options) for item in bank.all_items}


def adopt(bench: Bench, bank: Bank, draft: Draft, folder: str | None = None) -> str:
    """Make this the present bank's wording, in a new folder unless a command has made one."""
    path = f"{folder or bench.new_folder('wording')}/{FILE_NAME}"
    write(bench, path, draft)
    bench.choose(wordings=bench.choices.wordings | {commands.bank_name(bench) or "": path})
    if not bench.choices.shipped:
        worded = Worded(path=path, answers_in_data=_answers_in_data(bench, bank))
        bench.choose(worded_lately=(*bench.choices.worded_lately, worded))
    return path


def _worded_lately(bench: Bench) -> list[Worded]:
    return [worded for worded in bench.choices.worded_lately if (bench.folder / worded.path).is_file()]


def _keys(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(name_key, words))


def _first_draft(bench: Bench, bank: Bank) -> Draft:
    """Start from the file's own headings and words, and from what was written for this file's earlier banks.

    Answers that were written hold only for data that have the same words with the same points.
    """
    described = data_table(bench).descriptions
    questions = {name_key(name): described.get(name) or name for name in bench.choices.items or ()}
    texts = {key: text for key, text in questions.items() if len(text.split()) >= _WORDS_IN_A_QUESTION}
    shared_answers: dict[tuple[str, ...], tuple[str, ...]] = {}  # by the data's words
    own_answers: dict[tuple[str, tuple[str, ...]], tuple[str, ...]] = {}  # by the item and the data's words
    draft = Draft()
    for worded in _worded_lately(bench):
        draft = read(bench, worded.path).with_shared_answers()
        by_key = {name_key(name): item for name, item in draft.items.items()}
        for name, words in worded.answers_in_data.items():
            item = by_key.get(name_key(name), ItemDraft())
            if item.text:
                texts[name_key(name)] = item.text
            own_answers[name_key(name), _keys(words)] = item.options
            if not item.options:
                shared_answers[_keys(words)] = draft.options
    items = {}
    for name, words in _answers_in_data(bench, bank).items():
        options = own_answers.get((name_key(name), _keys(words))) or shared_answers.get(_keys(words)) or words
        items[name] = ItemDraft(text=texts.get(name_key(name), ""), options=options)
    return draft.model_copy(update={"options": (), "items": items}).with_shared_answers()


def path_of(bench: Bench, bank: Bank) -> str:
    """Return the present bank's wording file. It is begun if there is none, or if the data have a later one."""
    with bench.lock:
        path = commands.wording_file(bench)
        if bench.choices.shipped:
            return path or adopt(bench, bank, Draft().for_bank(bank))
        if path and [worded.path for worded in _worded_lately(bench)][-1:] == [path]:
            return path
        return adopt(bench, bank, _first_draft(bench, bank))


def _is_reordered(options: tuple[str, ...], in_data: tuple[str, ...]) -> bool:
    places = {name_key(word): place for place, word in enumerate(in_data)}
    order = [places[key] for key in _keys(options) if key in places]
    return order != sorted(order)


def require_complete(bench: Bench, bank: Bank) -> None:
    """Refuse a wording that no patient could be given, in the form's own words where it can."""
    path = path_of(bench, bank)
    draft = read(bench, path).for_bank(bank)
    items = draft.items
    in_data = _answers_in_data(bench, bank)
    needed = [name for name, given in (("the title", draft.title), ("the help text", draft.help.text)) if not given]
    needed += [f"the question {name}" for name, item in items.items() if not item.text]
    for item in bank.all_items:
        options = items[item.id].options
        if len(options) != len(item.codes):
            needed.append(f"exactly {len(item.codes)} answers for {item.id}")
        elif _is_reordered(options, in_data[item.id]):
            needed.append(f"the answers of {item.id} in the order of their points ({'; '.join(in_data[item.id])})")
        needed += [f"words in place of “{option}”" for option in options if UNCHOSEN in option]
    if needed:
        missing = listed(list(dict.fromkeys(needed)), 6)
        raise InputError(Finding("wording_incomplete", f"The wording still needs {missing}."))
    wording_for(bank, bench.folder / path)


def lacking(bench: Bench, bank: Bank) -> Said | None:
    """Return why the wording is not complete, if it is not."""
    try:
        require_complete(bench, bank)
    except InputError as error:
        return Said.of(error.message)
    return None
