"""The jobs of `design` and `short-form`. Their `options` are keyword arguments of the function of that name."""

from functools import partial
from pathlib import Path
from typing import Any

from catengine.designer import screener
from catengine.designer.short_form import short_form as best_short_form
from catengine.display.text import paragraph
from catengine.files.banks import bank_files, load_bank
from catengine.files.output import Content, as_csv, as_json
from catengine.files.protocols import load_protocol, protocol_toml
from catengine.findings import joined
from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.jobs.shared import ReadingOptions, as_text, describe
from catengine.report.design import CARD_USE, card_table, design_page, short_form_page
from catengine.spec.options import BankOptions

_SUBGROUP_COLUMNS = ["group", "n", "n_above", "mean_items", "sensitivity", "specificity"]


def design(
    listener: Listener = QUIET,
    *,
    bank: str,
    responses: Path | None,
    loading: BankOptions,
    reading: ReadingOptions,
    **options: Any,
) -> JobResult:
    """Design a screener, on a file of responses or else on generated people."""
    loaded = load_bank(bank, **loading.for_loading)
    table = reading.table(responses, loaded.ids) if responses else None
    result = screener.design(loaded, table, reading=reading.resolved, progress=listener.progress, **options)
    blocks = [joined([describe(loaded), *result.notes], "\n"), result.text]
    if result.protocol.card:
        blocks += [paragraph([CARD_USE]), as_text(card_table(result.protocol.card))]
    if result.subgroups is not None:
        blocks.append(as_text(result.subgroups[_SUBGROUP_COLUMNS]))

    def files() -> dict[str, Content]:
        contents: dict[str, Content] = {
            "protocol.toml": protocol_toml(result.protocol),
            "frontier.csv": as_csv(result.frontier),
            "alternatives.csv": as_csv(result.alternatives),
            "summary.json": as_json(result.summary),
        }
        for length, form in result.fixed_forms.items():
            contents[f"fixed-{length}.toml"] = protocol_toml(form)
        if result.subgroups is not None:
            contents["subgroups.csv"] = as_csv(result.subgroups[_SUBGROUP_COLUMNS])
        return contents

    return JobResult(blocks, files, partial(design_page, result))


def short_form(
    listener: Listener = QUIET, *, bank: str, length: int, blueprint: str | None, loading: BankOptions, **options: Any
) -> JobResult:
    """Choose a fixed short form, and give its sum-score table."""
    loaded = load_bank(bank, **loading.for_loading)
    result = best_short_form(loaded, length, blueprint=load_protocol(blueprint) if blueprint else (), **options)
    sum_scores = result.sum_scores

    def files() -> dict[str, Content]:
        return {
            "protocol.toml": protocol_toml(result.protocol),
            **bank_files(result.bank, "short-form"),
            "sum-score-table.csv": as_csv(sum_scores),
            "information.csv": as_csv(result.information),
            "summary.json": as_json(result.summary),
        }

    blocks = [describe(loaded), paragraph(result.conclusion), as_text(sum_scores)]
    return JobResult(blocks, files, partial(short_form_page, result))
