"""The result of a design."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from catengine.cat.plan import Plan
from catengine.designer.checks import TARGET_NOT_MET
from catengine.designer.evaluation.splits import N_FOLDS
from catengine.display.text import aligned, paragraph
from catengine.files.analysis import Analysis
from catengine.files.output import Content, as_csv, as_json
from catengine.files.protocols import protocol_toml
from catengine.findings import Finding, with_flags
from catengine.simulation.misses import gate_sentences
from catengine.simulation.verdict import cut_text
from catengine.spec.bank import Bank
from catengine.spec.protocol import Protocol
from catengine.stats.intervals import percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SEARCHES = {
    "exact": "exact backward induction",
    "heuristic": "a grown and pruned tree, improved by look-ahead",
    "annealing": "bounds by backward induction, order by simulated annealing",
}
SUBGROUP_COLUMNS = ["group", "n", "n_above", "mean_items", "sensitivity", "specificity"]
_HALF_A_PERSON = 0.5  # counts are sums of probabilities, where blanks leave a class undetermined


@dataclass(frozen=True, repr=False)
class Design(Analysis):
    """The result of `design`.

    Attributes
    ----------
    protocol : Protocol
        The screener. If it missed a target, it is marked as failed.
    summary : dict
        Mean length, sensitivity and specificity with 95% intervals, as expected on new respondents, and `met`.
        `misses` says who is missed. Against an outcome, `full_form` has the full form's cut-off, sensitivity and
        specificity, the people `above` that cut-off, and how many of them the screener `missed`.
    frontier, alternatives : DataFrame
        The other efficient tests of this shape, and the other ways to shorten the test, on the same respondents.
    fixed_forms : dict of int to Protocol
        The fixed short forms among the alternatives, by their length.
    subgroups : DataFrame or None
        The figures for each subgroup of `by`.

    Examples
    --------
    >>> ce.design(ce.Bank(items=ce.load_bank("phq9").items[:4]), cut_sum=5).protocol.cut_sum
    5
    """

    command = "design"

    bank: Bank
    untitled: Protocol  # the protocol without the texts that describe it
    cut: float
    summary: dict[str, Any]  # as expected on new respondents
    notes: list[str]
    frontier: pd.DataFrame
    alternatives: pd.DataFrame
    fixed_forms: dict[int, Protocol]
    subgroups: pd.DataFrame | None
    by: str | None
    fixed: int | None = None  # the length of the fixed form to write

    def __repr__(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        """The conclusion, the figures and the warnings."""
        warnings = [("Warning", warning) for warning in self.summary["warnings"]]
        return paragraph(self.conclusion) + "\n\n" + aligned(self.lines() + warnings)

    @property
    def conclusion(self) -> list[str]:
        """Whether the targets are met and who is missed, in sentences."""
        summary, misses = self.summary, self.summary["misses"]
        sentences = [
            f"This screener {'meets' if summary['met'] else 'does NOT meet'} its targets.",
            f"It asks {summary['mean_items']:.1f} of the {len(self.bank)} items on average. "
            f"It {self._errors(summary)}.",
        ]
        if misses["count"] >= 1 and self.untitled.cut_sum is not None:
            by_sum = pd.DataFrame(misses["by_distance"])
            median = by_sum["from"][by_sum.missed.cumsum() >= misses["count"] / 2].iloc[0]
            highest = by_sum["from"][by_sum.missed >= min(_HALF_A_PERSON, by_sum.missed.max())].max()
            sentences.append(
                f"Half or more of those missed have a sum of {median:.0f} or less, and the highest missed sum was "
                f"{highest:.0f}."
            )
        sentences += gate_sentences(misses, generated=summary["judged_on"] == "model")
        if full_form := summary.get("full_form"):
            sentences.append(
                f"The full form itself, at θ > {full_form['cut']:.2f}, {self._errors(full_form)}. The screener misses "
                f"{full_form['missed']:,} of the {full_form['above']:,} people whom the full form puts above it."
            )
        return sentences

    def _errors(self, rates: dict[str, Any]) -> str:
        cut_sum = self.untitled.cut_sum
        cases = self.target if cut_sum is None else f"a sum of {cut_sum} or more"
        return (
            f"misses {1 - rates['sensitivity']:.1%} of the people with {cases}, and gives a false alarm for "
            f"{1 - rates['specificity']:.1%} of the others"
        )

    @property
    def next_step(self) -> str:
        if not self.summary["met"]:
            return "Do not use it. Lower a target, allow more items, or collect more responses."
        if self.untitled.card:
            use = "'catengine form' turns protocol.toml into a form for paper or a survey tool"
        else:
            use = "'catengine serve' puts protocol.toml online"
        step = f"If you accept these misses, {use}."
        if self.summary["judged_on"] != "model":
            return step
        return f"These figures trust the model, so first check them on real responses with 'catengine simulate'. {step}"

    @property
    def target(self) -> str:
        if self.summary["outcome"]:
            return f"{self.summary['outcome']} = {self.summary['positive']}"
        return cut_text(self.cut, self.untitled.cut_sum)

    @cached_property
    def protocol(self) -> Protocol:
        warnings = self.summary["warnings"]
        notes = [f"{label}: {text}." for label, text in self.lines()] + warnings
        failures = [warning for warning in warnings if isinstance(warning, Finding) and warning.code == TARGET_NOT_MET]
        kind = "Scorecard" if self.untitled.card else "Screener"
        texts = {
            "title": f"{kind} for {self.target}, on bank {self.bank.label}",
            "notes": tuple(map(with_flags, notes)),
            "failure": with_flags(failures[0]) if failures else "",
        }
        return self.untitled.model_copy(update=texts)

    def lines(self) -> list[tuple[str, str]]:
        """Return the figures as labels with texts."""
        summary = self.summary
        low, high = summary["mean_items_ci"]
        length = (
            f"{summary['mean_items']:.2f} of {len(self.bank)} on average (95% CI {low:.2f} to {high:.2f}), "
            f"at most {summary['longest']} without a skip"
        )
        above = summary["mean_items_above"]
        below = summary["mean_items_below"]
        lines = [
            ("To catch", self.target),
            ("Items asked", length),
            ("By class", f"{above:.2f} items for those above, {below:.2f} for those below"),
            ("Sensitivity", self._rate_and_target("sensitivity")),
            ("Specificity", self._rate_and_target("specificity")),
        ]
        if "severe" in summary["target"]:
            label = f"Sums of {summary['target']['severe']} or more"
            lines.append((label, f"sensitivity {self._rate_and_target('severe_sensitivity')}"))
        lines.append(("Missed", self._missed()))
        if summary["n_unclassified"]:
            lines.append(("No class", f"{summary['n_unclassified']:,} respondents, since they left blanks"))
        lines.append(("Always asked", self._always_asked()))
        lines.append(("Judged on", self._judged_on()))
        lines.append(("Search", self._search()))
        return lines

    def _rate_and_target(self, name: str) -> str:
        return f"{percent(self.summary, name)}, for a target of {100 * self.summary['target'][name]:g}%"

    def _missed(self) -> str:
        misses = self.summary["misses"]
        text = f"{misses['count']:,.0f} of the {misses['of']:,.0f} above"
        missed_sums = [row["from"] for row in misses["by_distance"] if row["missed"] >= _HALF_A_PERSON]
        if missed_sums and self.untitled.cut_sum is not None:
            text += f", with sums of up to {missed_sums[-1]:.0f}"
        return text

    def _always_asked(self) -> str:
        plan = Plan(self.bank, self.untitled)
        parts = []
        if always := [self.bank.ids[j] for j in sorted({*plan.always, *plan.gate})]:
            parts.append(", ".join(always))
        if behind_gate := [plan.bank.ids[j] for j in plan.gated if j in plan.flag_levels]:
            parts.append(f"{', '.join(behind_gate)} if the gate is open")
        return "; ".join(parts) or "no item"

    def _judged_on(self) -> str:
        n = self.summary["n"]
        n_above = self.summary["n_above"]
        if self.summary["judged_on"] == "model":
            theta = f"θ from {self.bank.about.latent.describe()}" if self.bank.about.latent else "standard normal θ"
            return f"{n:,} fresh generated respondents with {theta}, so these figures trust the model"
        who = (
            f"effective respondents, weighted by {self.summary['weights']}"
            if self.summary["weights"]
            else "respondents in the file"
        )
        return f"{n:,} {who} ({n_above:,} above), by nested {N_FOLDS}-fold cross-validation"

    def _search(self) -> str:
        tree = self.untitled.tree
        size = f"{self.summary['nodes']:,} nodes" if tree else f"{self.summary['rows']} rows"
        text = f"{SEARCHES[self.summary['search']]}; {size}"
        if tree and tree.hands_over:
            text += "; rare close cases go on under the stopping rules"
        return text

    def files(self) -> dict[str, Content]:
        files: dict[str, Content] = {
            "protocol.toml": protocol_toml(self.protocol),
            "frontier.csv": as_csv(self.frontier),
            "alternatives.csv": as_csv(self.alternatives),
            "summary.json": as_json(self.summary),
        }
        if self.fixed is not None:
            files[f"fixed-{self.fixed}.toml"] = protocol_toml(self.fixed_forms[self.fixed])
        if self.subgroups is not None:
            files["subgroups.csv"] = as_csv(self.subgroups[SUBGROUP_COLUMNS])
        return files

    def _figures(self) -> "dict[str, Figure]":
        from catengine.designer.plots import frontier_plot
        from catengine.simulation.tree_plot import tree_plot

        frontier = frontier_plot(self.frontier, self.alternatives, self.summary["target"], self.summary["shape"])
        if self.untitled.card:
            return {"frontier": frontier}
        return {"frontier": frontier, "tree": tree_plot(Plan(self.bank, self.protocol))}
