"""Read answers to items that have no bank yet: which columns they are, and which codes they take."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catengine.compute.arrays import Bools, Levels
from catengine.compute.row_sums import answer_totals
from catengine.errors import InputError, listed, suggest
from catengine.findings import Finding, advice
from catengine.inputs.answers import LEAST_PRETEST_ANSWERS, MIN_ROWS, Answers, ItemCoding
from catengine.inputs.checks.adaptive import answers_chose_items
from catengine.inputs.checks.item_columns import JUDGED_ROWS, items_left_out, totals_among_items
from catengine.inputs.checks.missing_values import item_labels_like_no_answer
from catengine.inputs.checks.scales import scale_findings, scale_warnings
from catengine.inputs.checks.verdict import refuse_or_warn
from catengine.inputs.codes.columns import Column, code_values, known_labels, read_columns
from catengine.inputs.codes.families import Family, family_names, offered_codes
from catengine.inputs.codes.matching import columns_named_as
from catengine.inputs.codes.pretest import pretest_columns, pretest_levels
from catengine.inputs.reading import Reading
from catengine.inputs.responses import code_columns
from catengine.inputs.rows.full_forms import marked_full_forms
from catengine.inputs.rows.sheet import Sheet
from catengine.inputs.table import Table
from catengine.spec.bank import Bank
from catengine.spec.item import PretestItem
from catengine.spec.named import BankOrName, as_bank
from catengine.spec.schema import name_key

MIN_ITEMS, MAX_NEW_ITEMS = 3, 300


def _is_named(name: str, names: Sequence[str]) -> bool:
    return name_key(name) in map(name_key, names)


def _item_names(sheet: Sheet, exclude: Sequence[str], notes: list[str], warnings: list[str]) -> list[str]:
    """Choose the new items' columns: those that the user named, or else any numbered series, or else all."""
    taken = {name_key(name) for name in (*exclude, *sheet.id_columns)}
    names = [name for name in sheet.candidates if name_key(name) not in taken]
    *series, others = family_names(names)
    if sheet.reading.items or not series or not others:
        return names
    findings, doubts = items_left_out(sheet.table, names, max(series, key=len), others)
    warnings += refuse_or_warn(findings, sheet.reading.as_is) + doubts
    notes.append(
        f"The numbered columns were taken as the items, and not {listed(others)}. " + advice("{items} chooses others.")
    )
    return [name for name in names if name not in others]


def id_of_column(header: str) -> str:
    return "_".join(header.split())


def _item_coding(sheet: Sheet, column: Column, codes: Sequence[float]) -> ItemCoding:
    """Describe a new item. Fractional or spaced codes are recorded, and stand for consecutive ones from 0."""
    item_id = id_of_column(sheet.table.header_of[column.name])
    reverse = _is_named(column.name, sheet.reading.reverse)
    if any(code % 1 for code in codes):
        return ItemCoding(item_id, range(len(codes)), reverse, recorded_as=tuple(codes))
    labels = [column.labels.get(int(code), "").replace("|", "/") for code in codes]
    labels_differ = len(set(map(name_key, labels))) == len(labels)
    options = tuple(labels) if all(labels) and labels_differ else ()
    is_spaced = codes[-1] - codes[0] >= len(codes)
    if is_spaced:
        return ItemCoding(item_id, range(len(codes)), reverse, options=options, recorded_as=tuple(codes))
    return ItemCoding(item_id, range(int(codes[0]), int(codes[-1]) + 1), reverse, options=options)


def _new_columns(sheet: Sheet, names: list[str], warnings: list[str]) -> dict[str, Column]:
    """Read and check the new items' columns. Labelled answers get codes, counted from the first code."""
    table = sheet.table
    reading = sheet.reading
    headers = [table.header_of[name] for name in names]
    for header, count in Counter(headers).items():
        if count > 1:
            raise table.repeated(header)
    labels = {name: known_labels(reading, name) for name in names}
    warnings += refuse_or_warn(item_labels_like_no_answer(table, labels, reading.missing), reading.as_is)
    columns = {}
    for name, column in read_columns(sheet, labels, fractions=True).items():
        of_labels = {cell: (reading.first_code or 0) + place for cell, place in column.places.items()}
        columns[name] = replace(column, codes=column.codes | of_labels, places={})
    if columns:
        values = code_values(list(columns.values()), JUDGED_ROWS)
        totals = totals_among_items(table.source, names, values, reading.items, "items")
        warnings += refuse_or_warn(totals, reading.as_is)
    return columns


class _Read(NamedTuple):
    """Some items with their levels, and those that have too few answers to be fitted, with that number."""

    items: dict[ItemCoding, Levels]
    waiting: dict[PretestItem, int]


def _as_pretest(question: ItemCoding) -> PretestItem:
    fields = {name: getattr(question, name) for name in ("id", "reverse", "options", "recorded_as")}
    return PretestItem(**fields, first_code=question.codes[0], categories=len(question.codes))


def _varies(levels: Levels) -> bool:
    return bool(((levels >= 0) & (levels < levels.max())).any())


def _new_items(sheet: Sheet, names: list[str], last_code: int | None, warnings: list[str]) -> _Read:
    """Read the items that no bank knows. A rarely answered one is taken to offer the same codes as its family."""
    columns = _new_columns(sheet, names, warnings)
    n_answers = {name: sum(column.n_rows[cell] for cell in column.numbers) for name, column in columns.items()}
    least = min(MIN_ROWS, max(n_answers.values(), default=0) / 2)
    offered: dict[str, Sequence[float]] = {}
    waiting = {}
    for members in family_names(names):
        frequent = [name for name in members if n_answers[name] >= least]
        family = Family(sheet, [columns[name] for name in frequent], last_code)
        warnings += refuse_or_warn(scale_findings(family), sheet.reading.as_is)
        codes, assumptions = offered_codes(family)
        warnings += scale_warnings(family) + assumptions
        offered |= zip(frequent, codes, strict=True)
        widest = max(codes or offered.values(), key=len, default=range(2))
        for name in members:
            if name not in offered:
                waiting[_as_pretest(_item_coding(sheet, columns[name], widest if len(widest) > 1 else range(2)))] = (
                    n_answers[name]
                )
    items = {}
    for name in filter(offered.__contains__, columns):
        question = _item_coding(sheet, columns[name], offered[name])
        levels = columns[name].levels(offered[name], question.reverse)
        if _varies(levels):
            items[question] = levels
        else:
            warnings.append(_left_out(question.id, "fewer than two different answers"))
    return _Read(items, waiting)


def _left_out(item: str, why: str) -> Finding:
    message = (
        f"Item {item} has {why}, so nothing can be estimated for it. It is left out of the bank; collect more answers "
        "to include it."
    )
    return Finding("item_does_not_vary", message, item)


def _anchor_items(anchors: Bank, sheet: Sheet, names: dict[int, str], warnings: list[str]) -> tuple[Bank, _Read]:
    """Read the anchors that have answers, and their bank's pretest items. Return that bank with its codes settled."""
    positions = sorted(names)
    present = anchors.model_copy(update={"items": tuple(anchors.items[j] for j in positions), "groups": {}})
    reverse = [name for name in sheet.reading.reverse if _is_named(name, present.ids)]
    bank, levels, _ = code_columns(present, sheet, dict(enumerate(names[j] for j in positions)), reverse, warnings)
    by_item = levels.T.copy()
    items = {
        ItemCoding(item.id, item.codes, item.reverse, item): column
        for item, column in zip(bank.items, by_item, strict=True)
        if column.max() >= 0
    }
    coded = anchors.coded_from(bank.items[0].first_code)
    waiting = dict.fromkeys(coded.pretest, 0)
    for item, column in pretest_levels(coded.pretest, sheet).items():
        waiting[item] = int((column >= 0).sum())
        if waiting[item] >= LEAST_PRETEST_ANSWERS and _varies(column):
            items[ItemCoding(item.id, item.codes, item.reverse, None, item.options, item.recorded_as, pretest=item)] = (
                column
            )
            del waiting[item]
    return coded, _Read(items, waiting)


def _refuse_too_few(answers: Answers) -> None:
    source = answers.sheet.table.source
    ids = answers.ids
    if len(ids) < MIN_ITEMS or sum(question.is_new for question in answers.questions) > MAX_NEW_ITEMS:
        raise InputError(
            f"{source} has {len(ids)} usable items ({listed(ids)}); a calibration takes {MIN_ITEMS} to "
            f"{MAX_NEW_ITEMS}. " + advice("Name the item columns with {items}.")
        )
    if answers.n_respondents < MIN_ROWS:
        raise InputError(
            f"{source} has {answers.n_respondents} rows with answers: too few to estimate item parameters. The least "
            f"is {MIN_ROWS}, and about 500 give stable ones."
        )


def _is_adaptive(questions: list[ItemCoding], levels: Levels, is_full_form: Bools | None) -> bool:
    """Return whether answers chose the items. In an export, it is enough that the unmarked rows lack some."""
    columns = [j for j, question in enumerate(questions) if not question.pretest]
    if len(columns) < len(questions):
        levels = levels[:, columns]
    if is_full_form is not None and not is_full_form.all():
        return bool((answer_totals(levels)[0][~is_full_form] < len(columns)).any())
    return answers_chose_items(levels)


def _refuse_identical_items(answers: Answers) -> None:
    if not any(question.is_new for question in answers.questions):
        return
    item_with: dict[bytes, str] = {}
    for question, levels in zip(answers.questions, answers.levels.T.copy(), strict=True):
        mirrored = np.where(levels < 0, levels, len(question.codes) - 1 - levels)
        twin = item_with.get(levels.tobytes()) or item_with.get(mirrored.tobytes())
        if twin and not question.anchor:
            raise InputError(
                f"{answers.sheet.table.source}: items {twin} and {question.id} have identical (or exactly mirrored) "
                "answers, so their slopes would be infinite. " + advice("Leave one of them out with {items}.")
            )
        item_with[levels.tobytes()] = question.id


def _coding_notes(sheet: Sheet, questions: list[ItemCoding]) -> tuple[list[str], list[str]]:
    """Return the notes on the table, and any on codes that are not consecutive."""
    first_codes = sorted({(question.recorded_as or question.codes)[0] for question in questions})
    ids = listed((question.id for question in questions), 5)
    on_table = sheet.notes(f"{len(questions)} items ({ids}), answers coded from {listed(first_codes)}")
    spaced = max((question.recorded_as for question in questions), key=len, default=())
    if not spaced:
        return on_table, []
    return on_table, [f"The codes {listed(spaced)} are taken as consecutive categories, which sums count from 0."]


def read_answers(
    data: "pd.DataFrame | Table | Answers",
    reading: Reading | None = None,
    *,
    anchors: BankOrName | None = None,
    last_code: int | None = None,
    exclude: Sequence[str] = (),
    **options: Any,
) -> Answers:
    """Read the answers that every step of a calibration works on. `exclude` names columns that are no items."""
    if isinstance(data, Answers):
        return data
    if anchors is not None:
        anchors = as_bank(anchors)
        if anchors.domains:
            raise InputError(
                f"The anchors must be one scale, but bank {anchors.name} has the domains {listed(anchors.domains)}. "
                "In Python, load one with load_bank(path, domain=…), and name its columns in `items`."
            )
    notes: list[str] = []
    warnings: list[str] = []
    sheet = Sheet.of(data, Reading.merged(reading, options), anchors.ids if anchors else ())
    source = sheet.table.source

    anchor_names = columns_named_as(anchors, sheet, sheet.table.names) if anchors else {}
    if anchors and not anchor_names:
        raise InputError(f"{source} has no column for any anchor item ({listed(anchors.ids, 4)}).")
    of_bank = list(anchor_names.values())
    if anchors:
        if staying := [name for name in anchors.ids if _is_named(name, exclude)]:
            message = f"Anchors are never dropped, so {listed(staying)} stayed. Remove such a row from the bank."
            warnings.append(Finding("anchor_not_dropped", message))
        of_bank += pretest_columns(anchors.pretest, sheet).values()
        kept = tuple(item for item in anchors.pretest if not _is_named(item.id, exclude))
        anchors = anchors.model_copy(update={"pretest": kept})
        exclude = [*exclude, anchors.group_by]
    new_names = _item_names(sheet, [*exclude, *of_bank], notes, warnings)
    sheet = sheet.holding(new_names or of_bank)
    all_names = [*anchor_names.values(), *new_names]
    for name in sheet.reading.reverse:
        if anchors and _is_named(name, [item.id for item in anchors.pretest]):
            raise InputError(
                advice("{reverse} names ") + f"the pretest item {name}. Set 'reverse' in its row of the bank."
            )
        if not _is_named(name, all_names):
            raise InputError(advice("{reverse} names ") + f"'{name}', which is no item. {suggest(name, all_names)}")

    known = _Read({}, {})
    if anchors:
        anchors, known = _anchor_items(anchors, sheet, anchor_names, warnings)
    new = _new_items(sheet, new_names, last_code, warnings)
    items = known.items | new.items
    questions = list(items)
    levels = np.array(list(items.values())).T.copy() if items else np.empty((len(sheet.table), 0), np.int8)
    is_full_form = marked_full_forms(sheet.table)
    is_adaptive = _is_adaptive(questions, levels, is_full_form)
    waiting = known.waiting
    if is_adaptive:  # these items are rarely asked, which says nothing against them
        waiting = waiting | new.waiting
    else:
        warnings += [_left_out(item.id, f"only {n} answers") for item, n in new.waiting.items()]

    on_table, on_codes = _coding_notes(sheet, questions)
    notes = [*on_table, *notes, *on_codes]
    answers = Answers(questions, levels, sheet, notes, warnings, anchors, waiting, is_adaptive, is_full_form)
    _refuse_too_few(answers)
    _refuse_identical_items(answers)
    return answers
