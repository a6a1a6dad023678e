"""The result of simulating a battery."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from catengine.cat.result import column_names
from catengine.compute.threads import Progress, in_order, silent
from catengine.display.text import aligned
from catengine.files.analysis import Analysis
from catengine.files.output import Content, as_csv, as_json
from catengine.simulation import verdict
from catengine.simulation.battery import BatterySimulator, BatteryTally, n_answers
from catengine.simulation.respondents import respondent_columns
from catengine.simulation.summary import length_figures, scale_figures
from catengine.simulation.tally import Tally
from catengine.spec.provenance import provenance
from catengine.stats.intervals import rate
from catengine.version import __version__

_OF_FULL_FORM = ("full_theta", "full_se", "full_unbounded", "own_full_theta", "full_classification", "full_band")
_KNOWN_UNASKED = (*_OF_FULL_FORM, "true_theta")


def _share(count: float, total: float) -> str:
    return f"{count:,.0f} of {total:,.0f}" + (f" ({count / total:.1%})" if total else "")


def _with_kept_out(asked: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
    """Return what the conditions cost one scale, from its figures for those who were asked and for the others."""
    figures: dict[str, Any] = {}
    if "full_above" in asked:
        kept_out = others["full_above"] + others["unclassified_above"]
        caught = asked["full_above"] - asked["missed"]
        cases = asked["full_above"] + kept_out
        figures |= {"cases": cases, "cases_kept_out": kept_out, **rate("battery_sensitivity", caught, cases)}
    if "flagged" in asked:
        figures["flags_kept_out"] = others["flagged"]
    return figures


class BatterySimulation(Analysis):
    """The result of `simulate_battery`.

    Attributes
    ----------
    summary : dict
        The battery's length. Under `tests`, each test has `n_asked` and the figures of `simulate` for those people.
        With a cut-off it also has `cases` among everyone, the `cases_kept_out` by its conditions, and
        `battery_sensitivity`, which counts those as missed. With critical items it has `flags_kept_out`.
    tests : DataFrame
        The main figures, with one row for each test, or for each of its domains.
    respondents : DataFrame
        One row for each respondent, in input order. A test's columns end in its name. Those of the adaptive test are
        empty for someone who was not asked it.
    notes, warnings : list of str
        How the input was read, and what may not work as meant.

    Examples
    --------
    >>> config = '[tests.mood]\\nbank = "phq9"\\n[tests.worry]\\nbank = "gad7"\\n'
    >>> _ = Path("site.toml").write_text(config + '[batteries.intake]\\ntests = ["mood", "worry"]')
    >>> ce.simulate_battery("site.toml", test="intake", n=100).tests.n_asked.tolist()
    [100, 100]
    """

    command = "simulate"

    def __init__(self, name: str, simulator: BatterySimulator, tally: BatteryTally, threads: int | None) -> None:
        self.name, self.simulator, self._threads = name, simulator, threads
        self.notes, self.warnings, self.faults = simulator.notes, simulator.warnings, simulator.faults
        self.lengths = tally.lengths
        self.summary: dict[str, Any] = length_figures(simulator.n, tally.lengths, np.zeros(0, np.int64))
        del self.summary["stopped_by"]
        by_test = zip(simulator.plans, tally.n_asked.tolist(), tally.asked, tally.kept_out, strict=True)
        self.summary["tests"] = {totals[0]: self._test_figures(*totals) for totals in by_test}
        for figures, count in zip(self.summary["tests"].values(), tally.n_asked_by_blanks.tolist(), strict=True):
            figures["n_asked_by_blanks"] = count
        self.summary |= {"battery": name, "correlation": simulator.correlation, "seed": simulator.seed}
        self.summary |= {"warnings": self.warnings, "faults": self.faults, "version": __version__}

    def files(self, progress: Progress = silent) -> dict[str, Content]:
        return {
            "respondents.csv": as_csv(self.respondent_chunks(progress)),
            "tests.csv": as_csv(self.tests),
            "summary.json": as_json(self.summary),
        }

    def __repr__(self) -> str:
        return str(aligned(self.lines() + [("Warning", text) for text in self.warnings]))

    def _test_figures(self, test: str, n_asked: int, asked: Tally, kept_out: Tally) -> dict[str, Any]:
        plan, drawn = self.simulator.plans[test], self.simulator.responses is None
        by_scale = {}
        for number, (name, scale) in enumerate(plan.scales.items()):
            own, others = (scale_figures(tally.scales[number], scale, n_asked, drawn) for tally in (asked, kept_out))
            by_scale[name] = own | _with_kept_out(own, others)
        figures = by_scale.get("") or length_figures(n_asked, asked.lengths, asked.reasons) | {"domains": by_scale}
        figures |= {"n_asked": n_asked, "n_kept_out_with_answers": int(kept_out.lengths.sum())}
        return figures | provenance(self.simulator.simulators[test].bank, plan.protocol, self.simulator.seed)

    def _scales(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        for test, figures in self.summary["tests"].items():
            for domain, of_scale in figures.get("domains", {"": figures}).items():
                yield test, domain, of_scale

    @property
    def tests(self) -> pd.DataFrame:
        names = ["mean_items", "cases", "missed", "cases_kept_out", "false_alarms", "battery_sensitivity"]
        names += ["band_agreement", "flagged", "flags_kept_out"]
        rows = [
            {"test": test, "domain": domain or None, "n_asked": self.summary["tests"][test]["n_asked"]}
            | {name: figures.get(name) for name in names}
            for test, domain, figures in self._scales()
        ]
        table = pd.DataFrame(rows).dropna(axis=1, how="all")
        counts = table.columns.difference(["test", "domain", "mean_items", "battery_sensitivity", "band_agreement"])
        return table.astype(dict.fromkeys(counts, "Int64"))

    @property
    def conclusion(self) -> list[str]:
        """The length, each test's misses, and what each condition costs."""
        summary, plans = self.summary, self.simulator.plans
        if summary["mean_items"] is None:
            return ["Nobody answered any item."]
        n_items = sum(len(plan.bank) for plan in plans.values())
        sentences = [
            f"Battery {self.name} asked {summary['mean_items']:.1f} of its {n_items} items on average, and at most "
            f"{summary['longest']}."
        ]
        conditional = {part.test for part in self.simulator.battery.tests if part.when}
        for test, domain, figures in self._scales():
            subject = f"{domain} of {test}" if domain else test
            if figures.get("full_above"):
                missed = _share(figures["missed"], figures["full_above"])
                sentences.append(f"Test {subject} missed {missed} cases that it was given to.")
            if test in conditional and figures.get("cases"):
                kept_out = _share(figures["cases_kept_out"], figures["cases"])
                sentences.append(f"The condition on {subject} kept {kept_out} cases from being asked.")
            if test in conditional and figures.get("flags_kept_out"):
                sentences.append(
                    f"Of those not asked {subject}, {figures['flags_kept_out']:,} would have been flagged."
                )
        return [*sentences, *self._unknowns(conditional), *self.faults]

    def _unknowns(self, conditional: set[str]) -> Iterator[str]:
        """Say where a file lacks the answers that would show the length, or the cases that were kept out."""
        for test, figures in self.summary["tests"].items():
            if n_by_blanks := figures["n_asked_by_blanks"]:
                yield f"{n_by_blanks:,} people are asked {test} only because a critical item is blank, as after a skip."
            if n_blank := figures["n_asked"] - figures["n_tested"]:
                yield f"{n_blank:,} people who are asked {test} have no answers to it, so the true length is greater."
            n_unknown = self.summary["n_tested"] - figures["n_asked"] - figures["n_kept_out_with_answers"]
            if test in conditional and n_unknown:
                yield f"{n_unknown:,} people who are not asked {test} have no answers to it, and may be cases too."

    def test_lines(self, test: str) -> list[tuple[str, str]]:
        """Return one test's figures, for those who were asked it, as labelled lines."""
        figures, plan = self.summary["tests"][test], self.simulator.plans[test]
        lines = [("Asked of", _share(figures["n_asked"], self.summary["n_tested"]))]
        for domain, of_scale in figures.get("domains", {"": figures}).items() if figures["n_tested"] else ():
            scale_lines = verdict.scale_lines(of_scale, plan.scales[domain])
            lines += [(f"{domain}: {label}" if domain else label, text) for label, text in scale_lines]
        return lines

    def lines(self) -> list[tuple[str, str]]:
        """Return the summary as labelled lines."""
        return [(f"{test}: {label}", text) for test in self.simulator.plans for label, text in self.test_lines(test)]

    @cached_property
    def respondents(self) -> pd.DataFrame:
        return pd.concat(self.respondent_chunks())

    def _columns(self, span: slice) -> dict[str, Any]:
        taken = self.simulator.take(span)
        took_part = self.simulator.took_part(taken)
        columns: dict[tuple[str, str], Any] = {}
        columns["", "n_items"] = n_answers(taken)
        for test, (chunk, is_asked) in taken.items():
            is_asked = is_asked | ~took_part  # a row with no answers has empty results as it is
            columns[test, "asked"] = is_asked & took_part
            for name, values in respondent_columns(self.simulator.runners[test].plans, chunk).items():
                if name == "n_items":
                    values = values * is_asked
                elif not (is_asked.all() or name == "seed" or name.startswith(_KNOWN_UNASKED)):
                    values = pd.Series(values).where(is_asked).array
                columns[test, name] = values
        return dict(zip(column_names(columns), columns.values(), strict=True))

    def respondent_chunks(self, progress: Progress = silent) -> Iterator[pd.DataFrame]:
        """Yield `respondents` piece by piece, for runs too large to hold."""
        simulator = self.simulator
        for span, columns in zip(simulator.spans, in_order(self._columns, simulator.spans, self._threads), strict=True):
            if simulator.responses is None:
                index = pd.RangeIndex(span.start, span.stop)
                yield pd.DataFrame({"id": index + 1, **columns}, index)
            else:
                yield simulator.responses.framed(columns, span)
            progress("Writing", span.stop, simulator.n)
