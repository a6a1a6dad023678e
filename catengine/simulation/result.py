"""The result of a simulation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from catengine.cat.plan import Plan
from catengine.compute.arrays import Floats
from catengine.compute.threads import Progress, in_order, silent
from catengine.display.text import aligned
from catengine.errors import InputError
from catengine.files.analysis import Analysis
from catengine.files.output import Content, as_csv, as_json
from catengine.inputs.responses import Responses
from catengine.simulation import verdict
from catengine.simulation.blueprint import rule_table
from catengine.simulation.comparison import Comparison, compare
from catengine.simulation.exposure import exposure_figures, occasion_table, over_the_limit
from catengine.simulation.respondents import respondent_columns
from catengine.simulation.runner import Runner
from catengine.simulation.summary import along_theta, far_from_prior, length_figures, scale_figures
from catengine.simulation.tally import ScaleTally, Tally
from catengine.spec.bank import Bank
from catengine.spec.protocol import Protocol
from catengine.spec.provenance import provenance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COST = (
    *("mean_items", "mean_se", "rmse", "true_rmse", "sensitivity", "specificity"),
    *("highest_exposure", "overlap", "items_used"),
)


@dataclass(repr=False)
class Simulation(Analysis):
    """The result of `simulate`. It holds totals only, and works out each respondent's row again when asked.

    Attributes
    ----------
    summary : dict
        Test length, accuracy against the full form and, under a cut-off, misses, false alarms, sensitivity and
        specificity with 95% intervals, and under `misses` who is missed. For a bank with domains, it has the whole
        test's length, and those figures for each domain under `domains`. It also records the version, the seed and the
        digests.
    respondents : DataFrame
        One row for each respondent, in input order. A domain's columns end in its name.
    along_theta, exposure : DataFrame
        Length and error in bins of θ, and how often each item was answered.
    bands : DataFrame
        For one scale with severity bands, the people in each band of the full form (rows) and of the test (columns).
    comparison : DataFrame
        For a bank with domains, the joint test beside separate tests of the same lengths, for everyone and for the
        people who are high on one domain alone.
    blueprint : DataFrame
        For each rule of a blueprint, the fewest and the most items that a test had, and how many tests broke it.
    cost : DataFrame
        Length, precision, exposure and overlap, beside those of the same people's tests without a blueprint, a limit
        on exposure or rotation.
    occasions : DataFrame
        Length, precision and the share of tests that repeat an item on each occasion, with rotation and without.
    notes, warnings : list of str
        How the input was read, and what may not work as meant.

    Examples
    --------
    >>> result = ce.simulate(ce.load_bank("phq9"), ce.load_protocol("precision"), n=100)
    >>> len(result.respondents), list(result.figures())
    (100, ['length', 'accuracy', 'usage', 'tree'])
    """

    command = "simulate"

    bank: Bank
    runner: Runner
    tally: Tally
    responses: Responses | None
    seed: int
    notes: list[str]
    warnings: list[str]
    faults: list[str]  # those of the warnings for which other commands refuse the test
    rerun: Callable[[Protocol], "Simulation"]  # the same people under other rules
    threads: int | None = None
    weights: str | None = None  # the column of any survey weights
    squares: Tally | None = None  # the totals by the squares of any survey weights
    summary: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        plan, n = self.plan, self.runner.source.n
        figures = {}
        for number, (name, scale) in enumerate(plan.scales.items()):
            squares = self.squares.scales[number] if self.squares else None
            figures[name] = scale_figures(self._tallies[name], scale, n, self.drawn, squares)
        if plan.has_domains:
            self.summary = length_figures(n, self.tally.lengths, self.tally.reasons) | {"domains": figures}
        else:
            self.summary = figures[""]
            self.warnings = self.warnings + far_from_prior(self._tallies[""], plan.protocol)
        self.summary |= exposure_figures(plan, self.shares_asked)
        if not any(getattr(fault, "code", "") == "exposure_out_of_reach" for fault in self.faults):
            self.warnings = self.warnings + over_the_limit(plan, self.shares_asked, self.summary["n_tested"])
        if plan.protocol.blueprint:
            self.summary["rules_broken"] = int(np.count_nonzero(self.blueprint.broken))
        if self.weights:
            self.summary["weights"] = self.weights
        self.summary |= {"warnings": self.warnings, "faults": self.faults}
        self.summary |= provenance(self.bank, plan.protocol, self.seed)

    def __repr__(self) -> str:
        return str(self.as_text([("Warning", text) for text in self.warnings]))

    @property
    def plan(self) -> Plan:
        return self.runner.plans[0]

    @property
    def drawn(self) -> bool:
        """Whether the respondents were generated."""
        return self.responses is None

    @property
    def _tallies(self) -> dict[str, ScaleTally]:
        return dict(zip(self.plan.scales, self.tally.scales, strict=True))

    @property
    def scale_summaries(self) -> dict[str, dict[str, Any]]:
        """Each scale's figures, by its name in the plan."""
        return dict(self.summary.get("domains", {"": self.summary}))

    def scale_lines(self, name: str) -> list[tuple[str, str]]:
        """Return one scale's figures as labelled lines."""
        return verdict.scale_lines(self.scale_summaries[name], self.plan.scales[name])

    def lines(self) -> list[tuple[str, str]]:
        """Return the summary as labelled lines. Those of domains are in `domain_table`."""
        lines = verdict.length_lines(self.summary, self.plan) if self.plan.has_domains else self.scale_lines("")
        return lines + verdict.constraint_lines(self.summary, self.plan)

    @property
    def domain_table(self) -> pd.DataFrame:
        """The main figures as text, with one row for each domain."""
        return pd.DataFrame([verdict.domain_row(*domain) for domain in self.scale_summaries.items()]).fillna("")

    def as_text(self, further_lines: list[tuple[str, str]]) -> str:
        text = aligned(self.lines() + further_lines)
        return text + f"\n\n{self.domain_table.to_string(index=False)}" if self.plan.has_domains else text

    @property
    def conclusion(self) -> list[str]:
        """The verdict, with any fault."""
        sentences = [verdict.length_sentence(self.summary, len(self.bank))]
        for name, figures in self.scale_summaries.items():
            sentences += verdict.scale_sentences(name, figures, self.drawn)
        if self.plan.has_domains and self.summary["mean_items"]:
            sentences.append(verdict.gain_sentences(self.gain, self.summary["mean_items"], self.bank))
        if self.plan.protocol.select.avoid_repeats and self.runner.n_occasions > 1:
            sentences.append(verdict.rotation_sentence(self.occasions))
        return [*sentences, *verdict.outcome_sentences(self.summary), *self.faults]

    @property
    def next_step(self) -> str:
        if self.faults:
            return "Do not give this test to patients as it is. Mend the fault, and simulate again."
        return verdict.next_step(self.plan, self.summary, self.drawn)

    @cached_property
    def respondents(self) -> pd.DataFrame:
        """One row per person, in input order."""
        return pd.concat(self.respondent_chunks())

    def respondent_chunks(self, progress: Progress = silent) -> Iterator[pd.DataFrame]:
        """Yield `respondents` piece by piece, for runs too large to hold."""
        for chunk in in_order(self.runner.run, self.runner.spans, self.threads):
            columns = respondent_columns(self.runner.plans, chunk)
            if self.responses is None:
                index = pd.RangeIndex(chunk.span.start, chunk.span.stop)
                yield pd.DataFrame({"id": index + 1, **columns}, index)
            else:
                yield self.responses.framed(columns, chunk.span)
            progress("Writing", chunk.span.stop, self.runner.source.n)

    @property
    def along_theta(self) -> pd.DataFrame:
        tables = {name: along_theta(tally, self.drawn) for name, tally in self._tallies.items()}
        stacked = pd.concat(tables, names=["domain", None]).reset_index(level=0).reset_index(drop=True)
        return self._without_unused_domain(stacked)

    @property
    def exposure(self) -> pd.DataFrame:
        items = [(item.id, item.domain, item.label) for item in self.bank.items]
        table = pd.DataFrame(items, columns=["item", "domain", "label"])
        table["asked"] = self.tally.exposure.round().astype(int)
        table["share"] = self.shares_asked
        return self._without_unused_domain(table)

    @property
    def shares_asked(self) -> Floats:
        return np.asarray(self.tally.exposure / max(self.summary["n_tested"], 1))

    @property
    def blueprint(self) -> pd.DataFrame:
        return rule_table(self.plan, self.tally.rules)

    @cached_property
    def cost(self) -> pd.DataFrame:
        free = self.rerun(self.plan.protocol.override(blueprint=(), max_exposure=1, avoid_repeats=0))
        rows = []
        for name in self.plan.scales:
            for test, result in (("constrained", self), ("unconstrained", free)):
                figures = result.summary | result.scale_summaries[name]
                rows.append({"domain": name, "test": test} | {key: figures[key] for key in _COST if key in figures})
        return self._without_unused_domain(pd.DataFrame(rows))

    @cached_property
    def occasions(self) -> pd.DataFrame:
        if not self.drawn:
            raise InputError("Only generated respondents are followed over occasions.")
        return occasion_table(self.runner, self.threads)

    def _without_unused_domain(self, table: pd.DataFrame) -> pd.DataFrame:
        return table if self.plan.has_domains else table.drop(columns="domain")

    @property
    def bands(self) -> pd.DataFrame:
        names = pd.Index(self.plan.scale.band_names)
        counts = self._tallies[""].bands
        table = pd.DataFrame(counts[:, 1:], names.rename("full_band"), names).round(1)
        if counts[:, 0].any():
            table["no result"] = counts[:, 0].round(1)
        return table

    @cached_property
    def _compared(self) -> Comparison:
        return compare(self.runner)

    @property
    def comparison(self) -> pd.DataFrame:
        return self._compared.table

    @property
    def gain(self) -> dict[str, float | None]:
        """Both measures of what joining the domains gains, as means over the domains."""
        return self._compared.gain

    def files(self, progress: Progress = silent) -> dict[str, Content]:
        tables = self.constraint_tables
        summary = self.summary
        if self.plan.has_domains and summary["mean_items"]:
            tables["comparison"] = self.comparison
            summary = summary | {"gain": self.gain, "comparison": self.comparison.to_dict("records")}
        if not self.plan.has_domains and self.plan.scale.band_names:
            tables["bands"] = self.bands.reset_index()
        return {
            **{f"{name}.csv": as_csv(table) for name, table in tables.items()},
            "respondents.csv": as_csv(self.respondent_chunks(progress)),
            "along-theta.csv": as_csv(self.along_theta),
            "exposure.csv": as_csv(self.exposure),
            "summary.json": as_json(summary),
        }

    @property
    def constraint_tables(self) -> dict[str, pd.DataFrame]:
        """Those that apply of the tables on the blueprint, on what constraints cost, and on the occasions."""
        protocol = self.plan.protocol
        applies = {
            "blueprint": protocol.blueprint,
            "cost": protocol.constraints,
            "occasions": self.runner.n_occasions > 1,
        }
        return {name: getattr(self, name) for name in applies if applies[name]}

    def _figures(self) -> "dict[str, Figure]":
        from catengine.simulation.plots import figures

        along = {name: along_theta(tally, self.drawn) for name, tally in self._tallies.items()}
        return figures(self.plan, along, self.exposure, self.drawn)
