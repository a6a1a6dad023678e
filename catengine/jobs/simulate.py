"""The job of `catengine simulate`."""

from pathlib import Path
from typing import Any

from catengine.display.text import paragraph
from catengine.errors import InputError
from catengine.files.banks import load_bank
from catengine.files.protocols import load_protocol
from catengine.findings import advice
from catengine.inputs.responses import code_responses
from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.jobs.shared import ReadingOptions, as_text, describe
from catengine.simulation.result import Simulation
from catengine.simulation.simulator import Simulator
from catengine.spec.options import BankOptions, Overrides
from catengine.spec.protocol import Normal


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
    blocks.append(result.as_text([*against_outcome, *later_warnings]))
    if result.plan.has_domains and result.summary["mean_items"]:
        blocks.append(as_text(result.comparison.dropna(axis=1, how="all")))
    if not result.plan.has_domains and result.plan.scale.band_names:
        bands = result.bands.rename_axis(index="full form", columns="adaptive")
        blocks.append(bands.to_string(float_format="{:,.0f}".format))
    # The blueprint's table can have hundreds of rows.
    blocks += [as_text(table) for name, table in result.constraint_tables.items() if name != "blueprint"]
    return JobResult.of(result, blocks, progress=listener.progress)


class Rehearsal:
    """Simulates one bank again and again under other rules, on people who are read once."""

    def __init__(self, bank: str, responses: Path | None, reading: ReadingOptions) -> None:
        self._bank, self._protocol = load_bank(bank), load_protocol()
        self._responses = None
        if responses:
            self._responses = code_responses(self._bank, reading.table(responses, self._bank.ids), reading.resolved)

    def run(self, **overrides: Any) -> Simulation:
        """Return what `simulate` would with these options."""
        return Simulator(self._bank, self._protocol.override(**overrides), self._responses).run()
