"""Step 1: a file, and which of its columns are items."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from fastapi import APIRouter
from fastapi.responses import Response
from starlette.datastructures import FormData

from catengine.errors import InputError
from catengine.inputs.cells import as_text
from catengine.inputs.read_answers import id_of_column, read_answers
from catengine.inputs.reading import Reading
from catengine.inputs.rows.sheet import Sheet
from catengine.inputs.survey import answers_in, likely_items, worded_answers
from catengine.jobs.bank import GENERATED_FILE
from catengine.spec.schema import name_key, names_of
from catengine.workbench import commands, labels
from catengine.workbench.bench import Bench
from catengine.workbench.pages import Form, TheBench, keep_upload, page, take, take_answer, text
from catengine.workbench.state import Choices, Said
from catengine.workbench.table import data_table

_ROWS_SHOWN = 6
router = APIRouter()


def _first_choices(bench: Bench, data: str) -> Choices:
    """A file with the present one's columns, such as a corrected copy, starts from the present choices."""
    carried = bench.choices.with_bank("").model_copy(update={"data": data, "is_example": False, "as_is": False})
    with suppress(InputError):
        if bench.choices.data and data_table(bench).headers == data_table(bench, carried).headers:
            return carried
    return Choices(data=data)


def sheet_of(bench: Bench) -> Sheet:
    """Return the file's rows of answers, with all of its columns."""
    options = bench.choices.model_dump(include={"id", "long", "missing", "as_is"})
    return Sheet.of(data_table(bench), Reading.checked(options, "This form"))


def _as_spelt_in(columns: Iterable[str], ticked: Iterable[str]) -> list[str]:
    """Return the columns that were ticked. As in the commands, letter case does not count."""
    keys = set(map(name_key, ticked))
    return [column for column in columns if name_key(column) in keys]


def _view(bench: Bench) -> dict[str, Any]:
    sheet, choices = sheet_of(bench), bench.choices
    columns = {name: answers_in(sheet, name) for name in sheet.candidates}
    ticked = [*likely_items(sheet), *choices.reverse, *choices.critical] if choices.items is None else choices.items
    items = _as_spelt_in(columns, ticked)
    head = sheet.table.frame.head(_ROWS_SHOWN)
    groups = []
    for group in worded_answers(sheet, items):
        points = labels.shown_points(group, choices.points)
        fields = [(word, labels.field_of(group, key), points[key]) for key, word in group.words.items()]
        groups.append((group.columns, sorted(fields, key=lambda field: (not field[2].isdecimal(), field[2].zfill(2)))))
    return {
        "table": sheet.table,
        "rows": [
            (number, [*map(as_text, row)])
            for number, row in zip(head.index, head.astype(object).fillna("").to_numpy(), strict=True)
        ],
        "columns": columns,
        "items": items,
        "reverse": _as_spelt_in(columns, choices.reverse),
        "critical": _as_spelt_in(columns, choices.critical),
        "groups": groups,
    }


@router.get("/data")
def data_page(bench: TheBench) -> Response:
    try:
        return page(bench, "data", view=_view(bench) if bench.choices.data else None)
    except InputError as error:
        return page(bench, "data", view=None, problem=Said.of(error.message))


def _save(bench: Bench, form: FormData) -> None:
    changes: dict[str, Any] = {name: text(form, name) for name in ("id", "long")}
    changes |= {name: text(form, name) or None for name in ("first_code", "last_code", "sheet")}
    changes |= {"missing": names_of(text(form, "missing")), "as_is": "as_is" in form}
    if "has_ticks" in form:
        items = form.getlist("items")
        changes["items"] = items
        changes |= {
            name: [column for column in form.getlist(name) if column in items] for name in ("reverse", "critical")
        }
        changes["points"] = bench.choices.points | {
            name: text(form, name) for name in form if name.startswith("points-")
        }
    with bench.lock:
        before = bench.choices
        bench.choose(**changes)
        if any(getattr(bench.choices, name) != getattr(before, name) for name in ("id", "long", "sheet")):
            bench.choose(items=None)  # the columns may be others now


def _check(bench: Bench) -> str | None:
    """Read the items as a calibration would. Stay on the page if their ticks have not been seen."""
    bench.choose(checked_as="")
    sheet, items = sheet_of(bench), bench.choices.items
    if items is None:
        return None
    if not items:
        raise InputError("Tick the columns that are your questionnaire's items.")
    bench.choose(labels=labels.labels_for(bench, worded_answers(sheet, items)))
    reading = commands.reading_options(bench, commands.reading(bench)).resolved
    read_answers(data_table(bench), reading, last_code=bench.choices.last_code)
    droppable = {id_of_column(name) for name in items if name not in bench.choices.critical}
    dropped = [item for item in bench.choices.drop if item in droppable]
    bench.choose(checked_as=bench.choices.reading_digest, drop=dropped)
    return "bank"


@router.post("/data")
def take_data(bench: TheBench, form: Form) -> Response:
    def act(action: str) -> str | None:
        if action == "upload":
            bench.turn_to(_first_choices(bench, keep_upload(bench, form)))
        elif action == "earlier":
            for choices in bench.earlier:
                if choices.data == text(form, "data"):
                    bench.turn_to(choices)
        elif action == "example":
            folder = bench.folder_of(commands.EXAMPLE) or bench.run_now(commands.EXAMPLE, "data")
            bench.turn_to(Choices(data=f"{folder}/{GENERATED_FILE}", is_example=True, critical=("phq9",)))
        else:
            _save(bench, form)
            take_answer(bench, form)
            return None if action == "save" else _check(bench)
        return None

    return take(bench, "data", form, act)
