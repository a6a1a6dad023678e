"""The result of a calibration. One scale is the case of one domain, which has no name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from catengine.calibration.checks.assumptions import Assumptions
from catengine.calibration.checks.bifactor import Bifactor
from catengine.calibration.checks.describe import Description
from catengine.calibration.checks.dif import Dif
from catengine.calibration.checks.dimensions import Dimensions
from catengine.calibration.fitting.result import Fit
from catengine.calibration.notices import in_domain
from catengine.calibration.results.linking import linking_lines
from catengine.calibration.results.scale import ScaleAnalysis, without_items
from catengine.calibration.results.self_harm import unmarked_self_harm
from catengine.calibration.results.verdict import Criterion
from catengine.display.text import aligned, paragraph
from catengine.files.analysis import Analysis
from catengine.files.banks import bank_files
from catengine.files.output import Content, as_csv, as_json
from catengine.findings import Finding, advice, joined, with_flags
from catengine.scoring.tables import information_table, sum_score_table
from catengine.simulation.result import Simulation
from catengine.spec.bank import Bank
from catengine.spec.provenance import provenance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ONLY_SCALE = ""  # the name of the domain in a calibration of one scale


@dataclass(frozen=True, repr=False)
class Calibration(Analysis):
    """The result of `calibrate`.

    With domains, each table has a first column ``domain``. The attributes that are marked *one scale* are then in
    `parts`, as in ``result.parts["mood"].reliability``.

    Attributes
    ----------
    bank : Bank
        The calibrated bank, with parameters per group if it was split. Domains are fitted together with their
        correlations. If it is not fit for use, its `failure` gives the reason and the cure.
    conclusion : list of str
        Whether the bank is fit for use, in plain sentences. `usable` says the same as a boolean.
    warnings : list of str
        What the user must know besides. Each has a `code`, and a `place` if it is about one item, column or domain.
    problems : DataFrame
        The few items that matter, ranked, each with its reason, size and action.
    items, item_fit, answer_means, sum_scores : DataFrame
        Statistics for each item, S-X², the mean θ for each response category, and the sum-score table.
    models, information : DataFrame
        The three models compared, and the information of the test and of each item.
    fit, simulation
        The results of steps 3 and 5, for all domains together. A step that could not be computed is None, and
        `skipped` says why.
    dimensions : Dimensions or None
        Parallel analysis of all the items.
    bifactor : Bifactor or None
        The bifactor model, if it was asked for. Any domains are its specific factors.
    parts : dict of str to Calibration
        The five steps for each domain by itself. One scale is its own only part, named ``""``.
    correlations : DataFrame
        Each pair of domains, with its correlation and standard error.
    linked : Bank or None
        With anchors, the new items alone. `sum_scores` is then their crosswalk. It is also marked as failed if
        these items alone are too imprecise.
    original : Bank or None
        If pretest items have joined the bank, the bank without them. It keeps its sum, bands and cut-offs.
    drift, pretest : DataFrame
        The tests of the anchors, and which items without parameters are ready, as for `Fit`.
    agreement : dict or None
        How well θ from that crosswalk agrees with θ from the anchors.
    description, assumptions
        *One scale.* The results of steps 1 and 2.
    dif : dict of Dif
        *One scale.* Step 4, for each grouping column.
    reliability, bank_reliability : float
        *One scale.* The empirical reliability of the EAP scores. With anchors, the first is that of the linked scale
        alone, and the second that of both scales together.
    verdict : list
        *One scale.* Each criterion, whether it is met, and the items concerned.
    summary : dict
        The main figures, as ``summary.json`` holds them.

    Examples
    --------
    >>> ce.calibrate(responses).verdict[0].criterion
    'At least 500 respondents'
    """

    command = "calibrate"

    scales: dict[str, ScaleAnalysis]
    fit: Fit
    dimensions: Dimensions | None
    simulation: Simulation | None
    skipped: dict[str, str]  # each step for the whole bank that could not be computed, and why
    bifactor: Bifactor | None = None

    @classmethod
    def of_scale(cls, scale: ScaleAnalysis) -> Self:
        """Return the calibration of one scale, whose own steps are those of the whole bank."""
        dimensions = scale.assumptions.dimensions if scale.assumptions else None
        return cls({ONLY_SCALE: scale}, scale.fit, dimensions, scale.simulation, scale.skipped)

    @property
    def has_domains(self) -> bool:
        return len(self.scales) > 1

    @cached_property
    def parts(self) -> "dict[str, Calibration]":
        if not self.has_domains:
            return {ONLY_SCALE: self}
        return {name: Calibration.of_scale(scale) for name, scale in self.scales.items()}

    @property
    def scale(self) -> ScaleAnalysis:
        """The only scale."""
        if self.has_domains:
            raise AttributeError(f"Each domain has its own. Take it from a part, such as parts[{min(self.scales)!r}].")
        return self.scales[ONLY_SCALE]

    @property
    def description(self) -> Description:
        return self.scale.description

    @property
    def assumptions(self) -> Assumptions | None:
        return self.scale.assumptions

    @property
    def dif(self) -> dict[str, Dif]:
        return self.scale.dif

    @property
    def reliability(self) -> float:
        return self.scale.reliability

    @property
    def bank_reliability(self) -> float:
        return self.scale.bank_reliability

    @property
    def verdict(self) -> list[Criterion]:
        return self.scale.verdict

    @property
    def linked(self) -> Bank | None:
        return self.scale.linked if self.fit.linked else None

    @property
    def original(self) -> Bank | None:
        original = self.fit.original
        if original is None:
            return None
        ids = set(original.ids)
        groups = {name: tuple(item for item in items if item.id in ids) for name, items in self.bank.groups.items()}
        split = {"groups": groups, "group_by": self.bank.group_by} if any(groups.values()) else {}
        return original.model_copy(update={"failure": self.bank.failure, **split})

    @property
    def drift(self) -> pd.DataFrame | None:
        return self.fit.drift

    @property
    def pretest(self) -> pd.DataFrame:
        return self.fit.pretest

    @property
    def agreement(self) -> dict[str, float] | None:
        return self.scale.agreement if self.fit.linked else None

    def _stacked(self, by_domain: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """Return the scales' tables as one."""
        if not self.has_domains:
            return by_domain[ONLY_SCALE]
        return pd.concat(by_domain, names=["domain", None]).reset_index(level=0).reset_index(drop=True)

    def _by_domain(self, bank: Bank) -> dict[str, Bank]:
        return {name: bank.part(name) for name in bank.domains} or {ONLY_SCALE: bank}

    @property
    def problems(self) -> pd.DataFrame:
        return self._stacked({name: scale.problems for name, scale in self.scales.items()})

    @property
    def items(self) -> pd.DataFrame:
        return self._stacked({name: scale.items for name, scale in self.scales.items()})

    @property
    def item_fit(self) -> pd.DataFrame | None:
        computed = {name: scale.item_fit for name, scale in self.scales.items() if scale.item_fit is not None}
        return self._stacked(computed) if computed else None

    @property
    def answer_means(self) -> pd.DataFrame:
        return self._stacked({name: scale.answer_means for name, scale in self.scales.items()})

    @property
    def models(self) -> pd.DataFrame:
        return self._stacked({name: scale.models for name, scale in self.scales.items()})

    @cached_property
    def information(self) -> pd.DataFrame:
        return self._stacked({name: information_table(bank) for name, bank in self._by_domain(self.fit.bank).items()})

    @cached_property
    def sum_scores(self) -> pd.DataFrame:
        banks = self._by_domain(self.linked or self.bank)
        return self._stacked({name: sum_score_table(bank) for name, bank in banks.items()})

    @property
    def correlations(self) -> pd.DataFrame:
        names = np.array(list(self.scales))
        first, second = np.triu_indices(len(names), 1)
        matrix = np.array(self.fit.bank.about.correlations or [[1.0]])
        columns = {"first": names[first], "second": names[second], "correlation": matrix[first, second]}
        return pd.DataFrame(columns | {"se": self.fit.correlation_errors[first, second]})

    @cached_property
    def bank(self) -> Bank:
        if not self.has_domains:
            return self.scale.bank
        failures = list(map(with_flags, self.fit.warnings))  # each of these is a fault of the domains together
        failures += [f"Domain {name}: {scale.bank.failure}" for name, scale in self.scales.items() if scale.obstacle]
        return self.fit.bank.model_copy(update={"failure": " ".join(dict.fromkeys(failures))})

    @property
    def usable(self) -> bool:
        return not self.bank.failure

    @property
    def to_drop(self) -> list[str]:
        return [item for scale in self.scales.values() for item in scale.to_drop]

    @property
    def conclusion(self) -> list[str]:
        """Whether the bank is fit for use, and how reliable its scores are."""
        if not self.has_domains:
            return self.scale.conclusion
        if self.usable:
            sentences = [f"This bank of {len(self.scales)} domains is fit for use{without_items(self.to_drop)}."]
        else:
            sentences = ["This bank is not fit for use as it stands.", *self.fit.warnings]
            for name, scale in self.scales.items():
                if scale.obstacle:
                    sentences.append(f"Domain {name}: {scale.headline} " + scale.next_step)
        r = self.correlations.correlation
        span = f"{r.min():.2f} to {r.max():.2f}" if len(r) > 1 else f"{r.min():.2f}"
        reliabilities = ", ".join(f"{scale.reliability:.2f} for {name}" for name, scale in self.scales.items())
        return [
            *sentences,
            f"The domains correlate {span}.",
            f"Reliability, the share of the scores' variance that is not measurement error, is {reliabilities}.",
        ]

    @property
    def next_step(self) -> str:
        if not self.has_domains:
            return self.scale.next_step
        if not self.usable:
            return "Change the domains or their items as described, and calibrate again."
        if self.to_drop:
            return advice("Calibrate again without those items, by giving {drop}.", drop=self.to_drop)
        return (
            "Simulate a test of all domains. Where a domain holds exactly the items of a published scale, add that "
            "scale's bands and cut-off to bank.toml."
        )

    @property
    def warnings(self) -> list[Finding]:
        if not self.has_domains:
            return self.scale.warnings() + _not_computed(self.skipped)
        warnings = list(self.fit.warnings)
        for name, scale in self.scales.items():
            of_domain = scale.warnings(among_domains=True) + _not_computed(scale.skipped)
            warnings += [in_domain(name, warning) for warning in of_domain]
        warnings += unmarked_self_harm(self.bank, self.fit.answers.sheet)
        return list(dict.fromkeys(warnings + _not_computed(self.skipped)))

    @property
    def summary(self) -> dict[str, Any]:
        """The figures of the whole bank, and then those of its scale or of its domains."""
        summary = {
            "n": len(self.fit.levels),
            "n_fitted": self.fit.n,
            "log_likelihood": self.fit.log_likelihood,
            "converged": self.fit.converged,
            "aic": self.fit.aic,
            "bic": self.fit.bic,
            "usable": self.usable,
            "conclusion": [*self.conclusion, self.next_step],
            "warnings": self.warnings,
            "dimensionality": self.dimensions and self.dimensions.summary,
            "bifactor": self.bifactor and self.bifactor.summary,
            "simulation": self.simulation and self.simulation.summary,
        }
        if self.has_domains:
            summary["domains"] = list(self.scales)
            summary["correlations"] = self.bank.about.correlations
            summary["correlation_errors"] = self.fit.correlation_errors.tolist()
            summary["each_domain"] = {name: part.summary for name, part in self.parts.items()}
        else:
            summary |= self.scale.summary
        return summary | provenance(self.bank)

    def files(self) -> dict[str, Content]:
        """Return the bank, the summary and the tables. A table that cannot be stacked has a file for each domain."""
        files: dict[str, Content] = {
            **bank_files(self.bank, "bank"),
            "summary.json": as_json(self.summary),
            "items.csv": as_csv(self.items),
            "problems.csv": as_csv(self.problems),
            "answers.csv": as_csv(self.answer_means),
            "sum-score-table.csv": as_csv(self.sum_scores),
            "information.csv": as_csv(self.information),
            "models.csv": as_csv(self.models),
        }
        for domain, scale in self.scales.items():
            for by, step in scale.dif.items():
                files[_csv_name("dif", domain, by)] = as_csv(step.table)
        if self.bifactor:
            files["bifactor.csv"] = as_csv(self.bifactor.items)
        if self.has_domains:
            files["correlations.csv"] = as_csv(self.correlations)
        if self.linked:
            files |= bank_files(self.linked, "linked")
        if self.original:
            files |= bank_files(self.original, "original")
        if self.drift is not None:
            files["drift.csv"] = as_csv(self.drift)
        if self.fit.readiness:
            files["pretest.csv"] = as_csv(self.pretest)
        for domain, scale in self.scales.items():
            if scale.assumptions:
                files[_csv_name("polychoric", domain)] = as_csv(scale.assumptions.polychoric.reset_index())
        return files

    def _figures(self) -> "dict[str, Figure]":
        """Return the figures of the whole bank. Those of each domain come from its part."""
        from catengine.calibration.results.plots import scale_figures, scree_plot

        if self.has_domains:
            return {"scree": scree_plot(self.dimensions)} if self.dimensions else {}
        return scale_figures(self.scale)

    def as_text(self) -> str:
        """Return the conclusion, the main figures and the warnings, as one message."""
        sentences = [*self.conclusion, self.next_step]
        if self.bifactor:
            sentences.append(self.bifactor.meaning)
        details = [self._domain_lines()] if self.has_domains else _scale_blocks(self.scale)
        text = joined([paragraph(sentences), *details], "\n\n")
        return joined([text, *("Warning: " + warning for warning in self.warnings)], "\n")

    def __repr__(self) -> str:
        return self.as_text()

    def _domain_lines(self) -> str:
        lines = [("Log-likelihood", f"{self.fit.log_likelihood:.2f}")]
        for first, second, correlation, se in self.correlations.itertuples(index=False):
            lines.append((f"{first} with {second}", f"{correlation:.3f} (SE {se:.3f})"))
        if self.dimensions:
            lines.append(("Dimensions", self.dimensions.text))
        for name, scale in self.scales.items():
            lines.append((name, f"{scale.headline} Reliability {scale.reliability:.2f}."))
            lines += [(f"  {problem.item}", f"{problem.action}: {problem.reason}") for problem in scale.ranked_problems]
        return aligned(lines)


def _not_computed(skipped: Mapping[str, str]) -> list[Finding]:
    """Return a warning for each reason why steps were skipped."""
    steps_by_reason: dict[str, list[str]] = {}
    for step, why in skipped.items():
        steps_by_reason.setdefault(why, []).append(step)
    return [
        Finding("step_skipped", f"{'; '.join(steps)} {'were' if steps[1:] else 'was'} not computed. " + why)
        for why, steps in steps_by_reason.items()
    ]


def _scale_blocks(scale: ScaleAnalysis) -> list[str]:
    """Return a scale's suggested domains, its items that matter and its criteria, as blocks of text."""
    blocks = [scale.suggestion] if scale.suggestion else []
    problems = [
        (problem.item, f"{problem.action.capitalize()}. {problem.reason} ({problem.size})")
        for problem in scale.ranked_problems
    ]
    if scale.drift_impact:
        blocks.append(paragraph(scale.drift_impact.sentences))
    if problems:
        blocks.append(aligned(problems))
    lines = [criterion.as_line() for criterion in scale.verdict]
    critical = ", ".join(scale.bank.critical_ids)
    lines.append(("Critical items", critical or advice("none, so no answer raises a flag; see {critical}")))
    if scale.simulation:
        lines.append(("Adaptive", dict(scale.simulation.lines())["Items asked"]))
    return [*blocks, aligned(lines + linking_lines(scale.bank, scale.agreement))]


def _csv_name(*words: str) -> str:
    return re.sub(r"[^\w.-]", "_", "-".join(filter(None, words))) + ".csv"
