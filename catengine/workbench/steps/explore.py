"""Step 3: see the trade-off between length and errors, and design the screener."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import Response

from catengine.errors import InputError
from catengine.files.protocols import load_protocol
from catengine.jobs.shared import ReadingOptions
from catengine.jobs.simulate import Rehearsal
from catengine.workbench import commands
from catengine.workbench.bench import Bench
from catengine.workbench.pages import Form, TheBench, fragment, page, take, take_answer, text
from catengine.workbench.state import Said

_ITEMS_SHOWN = 12
router = APIRouter()


@lru_cache(1)
def _rehearsal(bank: str, responses: Path | None, reading: str, contents: str) -> Rehearsal:
    return Rehearsal(bank, responses, ReadingOptions.model_validate_json(reading))


def _rehearsal_of(bench: Bench) -> Rehearsal:
    file, options = commands.people(bench)
    reading = commands.reading_options(bench, options).model_dump_json(exclude_defaults=True)
    contents = bench.contents_of([commands.bank_name(bench) or "", *file])
    return _rehearsal(commands.bank_place(bench), bench.folder / file[0] if file else None, reading, contents)


@router.get("/figures")
def figures(bench: TheBench, max_items: int, se: Annotated[float, Query(ge=0, le=10)], cut_sum: int) -> Response:
    """The part of the page that follows the sliders."""
    try:
        result = _rehearsal_of(bench).run(min_items=1, max_items=max_items, se=se, cut_sum=cut_sum)
    except InputError as error:
        return fragment(bench, "figures.html", refusal=Said.of(error.message))
    shares = sorted(zip(result.bank.items, result.shares_asked.tolist(), strict=True), key=lambda pair: -pair[1])
    faults = [*map(Said.of, result.faults)]
    return fragment(bench, "figures.html", refusal=None, result=result, faults=faults, shares=shares[:_ITEMS_SHOWN])


@router.get("/explore")
def explore_page(bench: TheBench) -> Response:
    bank = commands.load(bench)
    if bank is None:
        return page(bench, "explore", bank=None)
    design = commands.design(bench)
    folder = bench.folder_of(design)
    return page(
        bench,
        "explore",
        bank=bank,
        controls=commands.controls(bench, bank),
        uses_file=bool(commands.people(bench)[0]),
        simulation=bench.last_run(commands.simulation(bench, bank)),
        design=bench.last_run(design),
        summary=folder and bench.summary_in(folder),
        card=folder and load_protocol(bench.folder / folder / "protocol.toml").card,
    )


@router.post("/explore")
def take_explore(bench: TheBench, form: Form) -> Response:
    def act(action: str) -> str | None:
        bank = commands.load(bench)
        if bank is None:
            raise InputError("Finish step 2 first.")
        bench.choose(**{name: text(form, name) for name in ("max_items", "se", "cut_sum", "people") if name in form})
        take_answer(bench, form)
        if action == "simulate":
            bench.ensure(commands.simulation(bench, bank), "explore")
            return "explore#simulation"
        if action == "design":
            bench.choose(target={name: text(form, name) for name in ("cut_sum", "missed", "false_alarms", "shape")})
            if command := commands.design(bench):
                bench.ensure(command, "explore")
            return "explore#screener"
        return None

    return take(bench, "explore", form, act)
