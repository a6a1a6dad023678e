"""The job of `catengine simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING

from catengine.display.text import aligned, paragraph
from catengine.errors import InputError
from catengine.files.banks import load_bank
from catengine.files.output import Content, as_csv, as_json
from catengine.files.protocols import load_protocol
from catengine.findings import advice
from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.jobs.shared import ReadingOptions, as_text, describe
from catengine.simulation.result import Simulation
from catengine.simulation.simulator import Simulator
from catengine.spec.options import BankOptions, Overrides
from catengine.spec.protocol import Normal

if TYPE_CHECKING:
    import pandas as pd

    from catengine.report.page import Page


def simulate(
    listener: Listener = QUIET,
    *,
    bank: str,
    responses: Path | None,
    protocol: str,
    n: int | None,
    seed: int,
    population: Normal | None,
    outcome: str | None,
    positive: str | None,
    group: str | None,
    weights: str | None,
    occasions: int,
    threads: int | None,
    overrides: Overrides,
    loading: BankOptions,
    reading: ReadingOptions,
) -> JobResult:
    """Simulate a test on a file of responses or on generated ones, and set it against any `outcome` column."""
    loaded = load_bank(bank, **loading.for_loading)
    rules = load_protocol(protocol).override(**overrides.given)
    table = reading.table(responses, loaded.ids) if responses else None
    simulator = Simulator(
        loaded,
        rules,
        table,
        n=n,
        seed=seed,
        population=population,
        group=group,
        weights=weights,
        occasions=occasions,
        reading=reading.resolved,
    )
    if outcome is not None:
        loaded.require_one_domain()
        if weights:
            raise InputError(advice("The figures against {outcome} take no {weights}. Leave one of them out."))
        if simulator.responses is None:
            raise InputError(advice("{outcome} names a column, so it needs a file of responses."))
        truth, case = simulator.responses.sheet.table.binary(outcome, positive, reading.missing)
    warnings = [text for text in simulator.warnings if text not in simulator.faults]  # the verdict has those
    listener.announce([describe(loaded), *simulator.notes, f"Protocol: {rules.describe()}."], warnings)

    result = simulator.run(threads, listener.progress)
    against_outcome: list[tuple[str, str]] = []
    if outcome is not None:
        from catengine.clinical import adaptive

        result.summary["outcome"] = adaptive.against_outcome(result.respondents, truth, outcome, case)
        against_outcome = adaptive.outcome_lines(result.summary["outcome"])
    later_warnings = [("Warning", text) for text in result.warnings if text not in simulator.warnings]
    blocks = [paragraph([*result.conclusion, result.next_step])]
    blocks.append(aligned([*result.lines(), *against_outcome, *later_warnings]))
    tables, texts = _further_tables(result)
    for name, frame in _constraint_tables(result).items():
        tables[f"{name}.csv"] = as_csv(frame)
        texts += [] if name == "blueprint" else [as_text(frame)]  # which can have hundreds of rows

    def files() -> dict[str, Content]:
        return tables | {
            "respondents.csv": as_csv(result.respondent_chunks(listener.progress)),
            "along-theta.csv": as_csv(result.along_theta),
            "exposure.csv": as_csv(result.exposure),
            "summary.json": as_json(result.summary),
        }

    def page() -> "Page":
        from catengine.report.simulation import simulation_page

        return simulation_page(result, against_outcome)

    return JobResult([*blocks, *texts], files, page)


def _constraint_tables(result: Simulation) -> "dict[str, pd.DataFrame]":
    """Return those that apply of the tables on the blueprint, on what constraints cost, and on the occasions."""
    protocol = result.plan.protocol
    applies = {
        "blueprint": protocol.blueprint,
        "cost": protocol.constraints,
        "occasions": result.runner.n_occasions > 1,
    }
    return {name: getattr(result, name) for name in applies if applies[name]}


def _further_tables(result: Simulation) -> tuple[dict[str, Content], list[str]]:
    """Return the file and the text of the comparison with separate tests, or of the bands, if either applies."""
    if result.plan.has_domains and result.summary["mean_items"]:
        result.summary |= {"gain": result.gain, "comparison": result.comparison.to_dict("records")}
        return {"comparison.csv": as_csv(result.comparison)}, [as_text(result.comparison.dropna(axis=1, how="all"))]
    if not result.plan.has_domains and result.plan.scale.band_names:
        shown = result.bands.rename_axis(index="full form", columns="adaptive")
        return {"bands.csv": as_csv(result.bands.reset_index())}, [shown.to_string(float_format="{:,.0f}".format)]
    return {}, []
