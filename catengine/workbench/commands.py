"""The command that each step runs, given the user's choices. It is None while an earlier step is lacking."""

import shlex
from typing import Any

from catengine.files.banks import load_bank
from catengine.files.protocols import load_protocol
from catengine.files.shipped import shipped
from catengine.findings import Option
from catengine.inputs.read_answers import id_of_column
from catengine.jobs.shared import ReadingOptions
from catengine.spec.bank import Bank
from catengine.workbench.bench import Bench, Command

DOWNLOADS = {
    "paper": "the card for paper",
    "redcap": "the REDCap dictionary",
    "xlsform": "the XLSForm",
    "surveyjs": "the SurveyJS form",
    "fhir": "the FHIR Questionnaire",
    "service": "the service's config",
}
_MOST_ITEMS_AT_FIRST = 12


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that have a value. False is one only for `header`."""
    is_set = {
        name: value not in (None, "", ()) and (value is not False or name == "header")
        for name, value in options.items()
    }
    return {name: value for name, value in options.items() if is_set[name]}


def command_of(title: str, stem: str, words: list[str], **options: Any) -> Command:
    flags = [Option(name, list(value) if isinstance(value, tuple) else value) for name, value in given(options).items()]
    return Command(title, stem, (*words, *(word for flag in flags for word in shlex.split(flag.as_flag()))))


EXAMPLE = command_of("Generating the example", "example", ["generate", "phq9"])


def reading(bench: Bench) -> dict[str, Any]:
    """Return the options by which the user's file is read."""
    choices, labels = bench.choices, bench.choices.labels
    options = choices.model_dump(include={"encoding", "header", "sheet", "id", "long", "items", "reverse", "as_is"})
    first_code = choices.first_code if labels.first_code is None else labels.first_code
    return given(
        options | {"missing": choices.missing + labels.missing, "first_code": first_code, "wording": labels.file}
    )


def reading_options(bench: Bench, options: dict[str, Any]) -> ReadingOptions:
    """Return such options for a job in this process."""
    wording = {"wording": bench.folder / options["wording"]} if "wording" in options else {}
    return ReadingOptions.checked(options | wording, "This form")


def calibration(bench: Bench) -> Command | None:
    choices = bench.choices
    if not choices.is_checked:
        return None
    options = reading(bench) | choices.model_dump(include={"last_code", "drop", "latent"})
    options["critical"] = tuple(id_of_column(name) for name in choices.critical)
    options["reverse"] = tuple(name for name in choices.reverse if id_of_column(name) not in choices.drop)
    return command_of("The calibration", "calibration", ["calibrate", choices.data], **options)


def bank_name(bench: Bench) -> str | None:
    """Return the shipped bank that was chosen, or the file of the calibrated one."""
    if bench.choices.shipped:
        return bench.choices.shipped
    folder = bench.folder_of(calibration(bench))
    return folder and f"{folder}/bank.csv"


def bank_place(bench: Bench) -> str:
    """Return the same for a job in this process."""
    return bench.choices.shipped or str(bench.folder / (bank_name(bench) or ""))


def load(bench: Bench) -> Bank | None:
    return load_bank(bank_place(bench)) if bank_name(bench) else None


def people(bench: Bench) -> tuple[list[str], dict[str, Any]]:
    """Return the file that tests are tried on and its options, or neither for generated people."""
    choices = bench.choices
    if not choices.is_checked or (choices.people or ("generated" if choices.shipped else "file")) == "generated":
        return [], {}
    if choices.shipped:
        return [choices.data], reading(bench) | given({"not_asked": choices.not_asked})
    # The bank that was calibrated names its own columns, and knows which are reversed.
    return [choices.data], {name: value for name, value in reading(bench).items() if name not in ("items", "reverse")}


def controls(bench: Bench, bank: Bank) -> dict[str, Any]:
    """Return the options that the sliders stand for. The cut-off starts at a shipped scorecard's, or at a third."""
    choices = bench.choices
    lowest, highest = bank.lowest_sum + 1, bank.highest_sum
    card = shipped("protocol").get(f"{choices.shipped.partition('-')[0]}-card")
    cut_sum = (card and load_protocol(card).cut_sum) or lowest + (highest - lowest) // 3
    return {
        "min_items": 1,
        "max_items": min(choices.max_items or _MOST_ITEMS_AT_FIRST, len(bank)),
        "se": choices.se,
        "cut_sum": min(max(cut_sum if choices.cut_sum is None else choices.cut_sum, lowest), highest),
    }


def simulation(bench: Bench, bank: Bank) -> Command:
    file, options = people(bench)
    words = ["simulate", bank_name(bench) or "", *file]
    return command_of("The simulation", "simulation", words, **controls(bench, bank), **options)


def design(bench: Bench) -> Command | None:
    bank, target = bank_name(bench), bench.choices.target
    if not (bank and target):
        return None
    file, options = people(bench)
    rates = {"sensitivity": round(1 - target.missed / 100, 6), "specificity": round(1 - target.false_alarms / 100, 6)}
    options = {"cut_sum": target.cut_sum, "shape": target.shape} | rates | options
    return command_of("The design", "design", ["design", bank, *file], **options)


def wording_file(bench: Bench) -> str | None:
    path = bench.choices.wordings.get(bank_name(bench) or "")
    return path if path and (bench.folder / path).is_file() else None


def _worded_test(
    bench: Bench, title: str, stem: str, name: str, preview: bool = False, **options: Any
) -> Command | None:
    bank, folder, wording = bank_name(bench), bench.folder_of(design(bench)), wording_file(bench)
    if not (bank and folder and wording):
        return None
    texts: dict[str, Any] = {"preview": True} if preview else {"wording": wording}
    return command_of(title, stem, [name, bank], protocol=f"{folder}/protocol.toml", **texts, **options)


def trial(bench: Bench, preview: bool) -> Command | None:
    return _worded_test(bench, "Making the test", "test", "static", preview)


def download(bench: Bench, kind: str) -> Command | None:
    title = f"Making {DOWNLOADS[kind]}"
    if kind == "service":
        return _worded_test(
            bench, title, kind, "config", **bench.choices.model_dump(include={"email", "flags_watched"})
        )
    return _worded_test(bench, title, kind, "form", to=kind)
