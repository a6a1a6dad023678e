"""The job of `catengine simulate CONFIG.toml`, which takes its test or battery from a service's config file."""

from pathlib import Path
from typing import Any

import pandas as pd

from catengine.compute.threads import Progress, silent
from catengine.display.text import paragraph
from catengine.errors import InputError, listed, suggest
from catengine.findings import advice
from catengine.inputs.reading import Reading
from catengine.inputs.table import Table
from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.jobs.shared import ReadingOptions
from catengine.service.settings import load_settings
from catengine.simulation.battery import BatterySimulator, Rules
from catengine.simulation.battery_result import BatterySimulation
from catengine.spec.arguments import checks_arguments
from catengine.spec.battery import Battery, Part
from catengine.spec.protocol import Normal


def _chosen(config: str | Path, test: str | None) -> tuple[str, Battery, Rules]:
    """Return the name, the battery and its tests' rules. A test's name gives a battery of one."""
    settings = load_settings(config)
    names = [*settings.batteries, *settings.tests]
    if test is None and len(settings.batteries or names) > 1:
        raise InputError(f"{config} offers {listed(names, 20)}. " + advice("Choose one with {test}.", test=names[0]))
    name = names[0] if test is None else test
    if name not in names:
        raise InputError(f"{config} has no battery or test '{name}'. {suggest(name, names)}")
    battery = settings.batteries.get(name) or Battery(tests=(Part(test=name),))
    rules = {part.test: settings.tests[part.test].bank_and_protocol(settings.folder) for part in battery.tests}
    return name, battery, rules


@checks_arguments
def simulate_battery(
    config: str | Path,
    data: pd.DataFrame | Table | None = None,
    *,
    test: str | None = None,
    n: int | None = None,
    seed: int = 1,
    population: Normal | None = None,
    correlation: float | None = None,
    group: str | None = None,
    threads: int | None = None,
    progress: Progress = silent,
    reading: Reading | None = None,
    **options: Any,
) -> BatterySimulation:
    """Simulate a battery: its length, each test's misses, and the cases that its conditions keep from being asked.

    Parameters
    ----------
    config : str or Path
        A service's config file. Its tests need no wording here.
    data : DataFrame or Table, optional
        Full responses to all the tests, with one row for each person. Without them, respondents are generated.
    test : str, optional
        The battery's name, if the file has several.
    n : int, optional
        How many respondents to generate. The default is 10,000.
    seed : int
        The same seed gives the same respondents, on any number of threads.
    population : Normal, optional
        The distribution of the generated respondents' θ on each scale. The default is its bank's own.
    correlation : float, optional
        That of the generated respondents' θ between two tests. The default is 0.6.
    group : str, optional
        For banks with parameters per group: the data's group column, or the group to generate.
    threads : int, optional
        The default is one for each core.
    progress : callable, optional
        Called with a task's name, the amount done and the total.
    reading : Reading, optional
        How to read the table.
    **options
        Any field of `Reading`, such as ``missing=[7, 9]``.

    Returns
    -------
    BatterySimulation
        The summary, and one row for each respondent.

    Examples
    --------
    >>> _ = Path("site.toml").write_text('''
    ... tests.mood = { bank = "phq9", protocol = "phq9-short" }
    ... tests.worry = { bank = "gad7", protocol = "gad7-card" }
    ... batteries.intake.tests = ["mood", { test = "worry", when = { test = "mood", classification = "above" } }]
    ... ''')
    >>> worry = ce.simulate_battery("site.toml", n=1000).summary["tests"]["worry"]
    >>> worry["n_asked"] < 1000 and worry["cases_kept_out"] > 0
    True
    """
    name, battery, rules = _chosen(config, test)
    people: dict[str, Any] = {"n": n, "seed": seed, "population": population, "correlation": correlation}
    simulator = BatterySimulator(battery, rules, data, group=group, reading=Reading.merged(reading, options), **people)
    return BatterySimulation(name, simulator, simulator.run(threads, progress), threads)


def simulate(
    listener: Listener = QUIET,
    *,
    config: str,
    responses: Path | None,
    test: str | None,
    threads: int | None,
    reading: ReadingOptions,
    **people: Any,
) -> JobResult:
    """Simulate a battery on a file of responses, or on generated ones. `people` are options of `simulate_battery`."""
    name, battery, rules = _chosen(config, test)
    items = [item for bank, _ in rules.values() for item in bank.ids]
    table = reading.table(responses, items) if responses else None
    simulator = BatterySimulator(battery, rules, table, reading=reading.resolved, **people)
    asks = f"Battery {name}: {'; '.join(part.describe() for part in battery.tests)}."
    listener.announce([asks, *simulator.notes], [text for text in simulator.warnings if text not in simulator.faults])
    result = BatterySimulation(name, simulator, simulator.run(threads, listener.progress), threads)
    shown = result.tests.set_index([column for column in ("test", "domain") if column in result.tests])
    cells = shown.astype(object).map(lambda cell: "" if pd.isna(cell) else f"{cell:,.3f}".rstrip("0").rstrip("."))
    return JobResult.of(result, [paragraph(result.conclusion), cells.T.to_string()], progress=listener.progress)
