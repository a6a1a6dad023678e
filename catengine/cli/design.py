"""`catengine design` and `short-form`."""

from functools import partial
from typing import Annotated, Literal

from typer import Option

from catengine.cli import options as o
from catengine.cli import steps
from catengine.cli.groups import Group
from catengine.spec.options import Overrides
from catengine.spec.schema import names_of


def design(
    bank: o.BankName,
    responses: o.MaybeResponses = None,
    outcome: o.Outcome = None,
    positive: o.Positive = None,
    shape: Annotated[
        Literal["tree", "scorecard"], Option(help="A scorecard also runs on paper and in survey tools.")
    ] = "tree",
    sensitivity: Annotated[float, Option(metavar="P", help="The share of those above the cut-off to catch.")] = 0.95,
    specificity: Annotated[
        float | None,
        Option(
            metavar="P",
            help="The share of the others to clear. Default: 0.99; for --outcome, the full form's less 0.05.",
        ),
    ] = None,
    severe: Annotated[
        int | None, Option(metavar="SUM", help="Also catch 99.5% of those with this sum or more.")
    ] = None,
    assure: Annotated[
        bool, Option("--assure", help="Make the lower bounds of the 95% intervals meet the targets.")
    ] = False,
    never_together: Annotated[str, Option(metavar="A+B,…", help="Sets of items of which at most one is asked.")] = "",
    follow_gate: Annotated[bool, Option("--follow-gate", help="Make the scorecard follow the bank's gate.")] = False,
    by: o.By = None,
    weights: o.Weights = None,
    search: Annotated[Literal["auto", "exact", "heuristic"], Option(help="Default: exact where it fits.")] = "auto",
    fixed: Annotated[int | None, Option(metavar="N", help="Also write the fixed short form of N items.")] = None,
    seed: o.Seed = 1,
    *,
    test: Annotated[
        Overrides,
        Group("The cut-off and the limits", only=("cut", "cut_sum", "first", "always", "min_items", "max_items")),
    ],
    loading: o.LoadingForResponses,
    reading: o.Responses,
    writing: o.Reported,
) -> None:
    """Find the shortest screener for a stated miss rate."""
    from catengine.jobs import design as jobs

    output = steps.Output(writing, "design", [bank, responses, reading.wording], ["protocol.toml", "summary.json"])
    job = partial(
        jobs.design,
        bank=bank,
        responses=responses,
        loading=loading,
        reading=reading,
        outcome=outcome,
        positive=positive,
        shape=shape,
        sensitivity=sensitivity,
        specificity=specificity,
        severe=severe,
        assure=assure,
        never_together=[names_of(names.split("+")) for names in names_of(never_together)],
        follow_gate=follow_gate,
        by=by,
        weights=weights,
        search=search,
        fixed=fixed,
        seed=seed,
        force=writing.force,
        **test.given,
    )
    output.run(job, unsaved="Give --out DIR to keep the protocol and its report.")


def short_form(
    bank: o.BankName,
    length: Annotated[int, Option(metavar="N", help="The number of items.")],
    mean: Annotated[float | None, Option(help="The mean θ of the people to measure. Default: 0.")] = None,
    sd: Annotated[float | None, Option(help="Their SD. Default: 1.")] = None,
    theta_range: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="Measure this range of θ, in place of a population."),
    ] = None,
    blueprint: Annotated[
        str | None, Option(metavar="FILE", help="A protocol with a blueprint, or TestDesign's constraints.")
    ] = None,
    *,
    test: Annotated[Overrides, Group("The limits", only=("always",))],
    loading: o.Loading,
    writing: o.Reported,
) -> None:
    """Choose the best fixed short form of N items, with its sum-score table."""
    from catengine.jobs import design as jobs

    output = steps.Output(
        writing, "short-form", [bank, blueprint, loading.attributes], ["protocol.toml", "summary.json"]
    )
    job = partial(
        jobs.short_form,
        bank=bank,
        length=length,
        blueprint=blueprint,
        loading=loading,
        population=steps.population(mean, sd),
        theta_range=theta_range,
        force=writing.force,
        **test.given,
    )
    output.run(job)
