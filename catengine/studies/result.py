"""The result of a study."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from catengine.display.text import paragraph
from catengine.errors import listed
from catengine.files.analysis import Analysis
from catengine.files.output import Content, as_csv, as_json
from catengine.findings import Finding, joined
from catengine.spec.protocol import Protocol, distribution_of
from catengine.spec.provenance import provenance
from catengine.studies.grid import MEASURES_AT_CUT, Cell, Condition, Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEADLINES = {
    "mean_items": "Mean items",
    "true_rmse": "RMSE of θ",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
}


def _cut_text(protocol: Protocol) -> str:
    """Return the cut-off in words, or "" without one."""
    if protocol.cut_sum is not None:
        return f"a sum of {protocol.cut_sum} or more"
    return "" if protocol.cut is None else f"θ above {protocol.cut:g}"


def _with_error(value: float, error: float) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.4f}" if pd.isna(error) else f"{value:.4f} ({error:.4f})"


def _replications(study: Study, done: Mapping[str, Mapping[str, float | None]]) -> pd.DataFrame:
    """Return a row for each cell and measure."""
    rows = [
        (*cell.names, cell.replication, cell.seed, measure, value)
        for cell in study.cells
        for measure, value in done[cell.key].items()
    ]
    columns = [*Condition._fields, "replication", "seed", "measure", "value"]
    return pd.DataFrame(rows, columns=columns).astype({"value": float})


def _means(replications: pd.DataFrame, baseline: str, cuts: dict[str, str]) -> pd.DataFrame:
    """Return each measure's mean and its paired difference from the baseline protocol, with Monte Carlo errors.

    The same people took each protocol, so a difference has far less error than either of its two figures.
    """
    same_people = ["bank", "population", "replication", "measure"]
    baseline_values = replications[replications.protocol == baseline].set_index(same_people).value
    paired = replications.join(baseline_values.rename("baseline"), on=same_people)
    at_another_cut = paired.measure.isin(MEASURES_AT_CUT) & (paired.protocol.map(cuts) != cuts[baseline])
    paired["difference"] = (paired.value - paired.baseline).mask(at_another_cut)
    means = paired.groupby([*Condition._fields, "measure"], sort=False).agg(
        estimate=("value", "mean"),
        mc_error=("value", "sem"),
        replications=("value", "count"),
        difference=("difference", "mean"),
        difference_mc_error=("difference", "sem"),
    )
    return means.reset_index()


def _check_results(means: pd.DataFrame, cuts: dict[str, str], n_replications: int) -> list[Finding]:
    """Report sensitivities that cannot be compared, or that rest on few cases."""
    findings = []
    if len({cut for cut in cuts.values() if cut}) > 1:
        each = "; ".join(f"{protocol}: {cut}" for protocol, cut in cuts.items() if cut)
        message = (
            f"The protocols have different cut-offs ({each}), so they look for different people. Their sensitivities "
            "and specificities cannot be compared."
        )
        findings.append(Finding("different_cuts", message))
    lacking_cases = means[(means.measure == "sensitivity") & (means.replications < n_replications)]
    if len(lacking_cases):
        place = listed(dict.fromkeys(f"{row.bank} in {row.population}" for row in lacking_cases.itertuples()))
        message = (
            f"Some replications of {place} had no case, so its sensitivity rests on very few people. Raise n, or move "
            "the population nearer the cut-off."
        )
        findings.append(Finding("replications_without_cases", message, place))
    return findings


def _describe_condition(cell: Cell) -> dict[str, Any]:
    return {
        "names": tuple(cell.names),
        "population": (cell.population or distribution_of(cell.bank)).model_dump(),
        "items": len(cell.bank),
        "rules": cell.protocol.describe(),
        "cut": _cut_text(cell.protocol),
        "follows_gate": cell.protocol.follow_gate,
        **provenance(cell.bank, cell.protocol),
    }


@dataclass(frozen=True, repr=False)
class StudyResult(Analysis):
    """The result of `run_study`.

    Attributes
    ----------
    summary : dict
        The figures, as in ``summary.json``.
    table : DataFrame
        One row for each condition and measure, with its Monte Carlo error.
    replications : DataFrame
        The value of each measure in each replication.
    reused : int
        The number of cells that an earlier run had finished.

    Examples
    --------
    >>> _ = Path("study.toml").write_text('banks = ["phq9"]\\nprotocols = ["precision"]\\nn = 100\\nreplications = 2')
    >>> [ce.run_study("study.toml", "resumed").reused for _ in range(2)]
    [0, 2]
    """

    command = "study"

    summary: dict[str, Any]
    table: pd.DataFrame
    replications: pd.DataFrame
    reused: int

    @classmethod
    def of(cls, study: Study, done: Mapping[str, Mapping[str, float | None]], reused: int) -> Self:
        """Summarise the measures that `done` holds under each cell's key."""
        baseline = study.cells[0].names.protocol
        n_replications = study.cells[-1].replication
        cuts = {cell.names.protocol: _cut_text(cell.protocol) for cell in study.cells}
        replications = _replications(study, done)
        means = _means(replications, baseline, cuts)
        summary = {
            "title": study.title,
            "n": study.cells[0].n,
            "replications": n_replications,
            "baseline": baseline,
            "warnings": [*study.warnings, *_check_results(means, cuts, n_replications)],
            "conditions": [_describe_condition(cell) for cell in study.cells if cell.replication == 1],
            **provenance(seed=study.seed),
        }
        return cls(summary, means, replications, reused)

    def __repr__(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        """The conclusion, the main measures and the warnings."""
        table = self.headlines().to_string(index=False)
        warnings = ["Warning: " + warning for warning in self.summary["warnings"]]
        lines = [paragraph(self.conclusion), "", "Means, with Monte Carlo errors in brackets:", table, *warnings]
        return joined(lines, "\n")

    @property
    def conclusion(self) -> list[str]:
        """Which protocol is the shortest, the most precise and the most sensitive, in sentences."""
        means = self.table.pivot_table("estimate", "protocol", "measure", sort=False)
        shortest = means.mean_items.idxmin()
        sentences = [
            f"Averaged over the banks and populations, the protocol {shortest} is the shortest, with "
            f"{means.mean_items[shortest]:.1f} items."
        ]
        if "true_rmse" in means:
            best = means.true_rmse.idxmin()
            sentences.append(
                f"The protocol {best} measures the trait most precisely: with {means.mean_items[best]:.1f} items, its "
                f"typical error is {means.true_rmse[best]:.2f} standard deviations."
            )
        cuts = {condition["cut"] for condition in self.summary["conditions"] if condition["cut"]}
        if "sensitivity" in means and len(cuts) == 1:
            safest = means.sensitivity.idxmax()
            missed = 1 - means.sensitivity[safest]
            sentences.append(f"The protocol {safest} misses the fewest cases: {missed:.1%} of them.")
        return sentences

    def headlines(self, value: str = "estimate", error: str = "mc_error") -> pd.DataFrame:
        """Return the main measures as text, with one row for each condition. The arguments are columns of `table`."""
        rows: dict[Condition, dict[str, str]] = {}
        for record in self.table[self.table.measure.isin(list(HEADLINES))].to_dict("records"):
            condition = Condition(record["bank"], record["protocol"], record["population"])
            row = rows.setdefault(condition, condition._asdict())
            row[HEADLINES[record["measure"]]] = _with_error(record[value], record[error])
        return pd.DataFrame(rows.values()).fillna("")

    def files(self) -> dict[str, Content]:
        return {
            "results.csv": as_csv(self.table),
            "replications.csv": as_csv(self.replications),
            "summary.json": as_json(self.summary),
        }

    def _figures(self) -> "dict[str, Figure]":
        from catengine.studies.plots import comparison_plot

        measures = {name: label for name, label in HEADLINES.items() if (self.table.measure == name).any()}
        return {"comparison": comparison_plot(self.table, measures)}
