"""`catengine simulate`."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from catengine.cli import options as o
from catengine.cli import steps
from catengine.errors import InputError
from catengine.files.protocols import DEFAULT_PROTOCOL
from catengine.findings import option


def _refuse(options: Mapping[str, object], reason: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(option(name) + f" {reason}")


def simulate(
    bank: Annotated[
        str, Argument(metavar="BANK", help="A bank's CSV file, a shipped bank, or a service's TOML config file.")
    ],
    responses: o.MaybeResponses = None,
    protocol: o.ProtocolName = DEFAULT_PROTOCOL,
    n: Annotated[int | None, Option("--n", metavar="N", help="How many respondents to draw. Default: 10,000.")] = None,
    seed: o.Seed = 1,
    mean: Annotated[
        float | None, Option(help="The mean θ of drawn respondents. Default: the bank's own distribution.")
    ] = None,
    sd: Annotated[float | None, Option(help="Their SD. Default: 1.")] = None,
    test: Annotated[str | None, Option(metavar="NAME", help="The battery or test of a config file.")] = None,
    correlation: Annotated[
        float | None, Option(metavar="R", help="Of drawn θ between a battery's tests. Default: 0.6.")
    ] = None,
    outcome: o.Outcome = None,
    positive: o.Positive = None,
    group: o.GroupColumn = None,
    weights: o.Weights = None,
    occasions: Annotated[
        int | None, Option(metavar="N", help="Test each drawn respondent N times, to see rotation. Default: 1.")
    ] = None,
    threads: o.Threads = None,
    *,
    overrides: o.Overriding,
    loading: o.LoadingForResponses,
    reading: o.Responses,
    writing: o.Reported,
) -> None:
    """Run an adaptive test or a battery on full responses, or on generated ones."""
    inputs = [bank, responses, protocol, reading.wording, loading.attributes]
    output = steps.Output(writing, "simulate", inputs, ["respondents.csv", "summary.json"])
    people: dict[str, Any] = {"responses": responses, "n": n, "seed": seed, "population": steps.population(mean, sd)}
    people |= {"group": group, "threads": threads, "reading": reading}
    if bank.lower().endswith(".toml"):
        from catengine.jobs.battery import simulate as battery_job

        of_one_test: dict[str, object] = {
            "protocol": None if protocol == DEFAULT_PROTOCOL else protocol,
            "outcome": outcome,
        }
        of_one_test |= {"weights": weights, "occasions": occasions} | overrides.given | loading.for_loading
        _refuse(of_one_test, f"is for one bank. The tests of {bank} take their settings from that file.")
        output.run(partial(battery_job, config=bank, test=test, correlation=correlation, **people))
    else:
        from catengine.jobs.simulate import simulate as job

        _refuse(
            {"test": test, "correlation": correlation}, "is for a battery. Give its config file in place of a bank."
        )
        rules: dict[str, Any] = {"bank": bank, "protocol": protocol, "overrides": overrides, "loading": loading}
        rules["occasions"] = 1 if occasions is None else occasions
        output.run(partial(job, outcome=outcome, positive=positive, weights=weights, **rules, **people))
