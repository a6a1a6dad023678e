"""The jobs of `design` and `short-form`. Their `options` are keyword arguments of the function of that name."""

from pathlib import Path
from typing import Any

from catengine.designer import screener
from catengine.designer.result import SUBGROUP_COLUMNS
from catengine.designer.short_form import short_form as best_short_form
from catengine.display.text import paragraph
from catengine.files.banks import load_bank
from catengine.findings import joined
from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.jobs.shared import ReadingOptions, as_text, describe
from catengine.report.design import CARD_USE, card_table
from catengine.spec.options import BankOptions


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
        blocks.append(as_text(result.subgroups[SUBGROUP_COLUMNS]))
    return JobResult.of(result, blocks)


def short_form(
    listener: Listener = QUIET, *, bank: str, length: int, blueprint: str | None, loading: BankOptions, **options: Any
) -> JobResult:
    """Choose a fixed short form, and give its sum-score table."""
    loaded = load_bank(bank, **loading.for_loading)
    result = best_short_form(loaded, length, blueprint=blueprint or (), **options)
    blocks = [describe(loaded), paragraph(result.conclusion), as_text(result.sum_scores)]
    return JobResult.of(result, blocks)
