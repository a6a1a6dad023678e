"""Scores for a table of responses."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from catengine.cat.columns import SIDE_NAMES, Columns, scale_columns
from catengine.cat.plan import Plan
from catengine.cat.review import Use, review
from catengine.cat.score import full_scores, scores_from_eap
from catengine.cat.state import ScaleOutcome
from catengine.cat.stepper import borrowed_scores
from catengine.compute.arrays import Floats, record_type
from catengine.compute.row_sums import answer_totals
from catengine.errors import InputError
from catengine.findings import advice
from catengine.inputs.occasions import Occasions, read_occasions, reading_for_occasions
from catengine.inputs.reading import Reading
from catengine.inputs.responses import Groups, Responses, code_responses
from catengine.inputs.table import Table
from catengine.scoring.change import Courses
from catengine.scoring.classes import classes_of, designed_classes
from catengine.scoring.columns import Rows, by_group, flat_columns, item_names, keyed_columns
from catengine.scoring.person_fit import lz
from catengine.spec.arguments import checks_arguments
from catengine.spec.bank import Bank
from catengine.spec.failures import refuse_faults
from catengine.spec.flags import flag_levels
from catengine.spec.named import BankOrName, ProtocolOrName, as_bank, as_protocol
from catengine.spec.protocol import Protocol
from catengine.spec.rules import Estimator

# The other columns follow these.
_LEADING = (
    *("person", "occasion", "theta", "se", "unbounded", "score", "score_se", "own_theta", "own_se", "n_items"),
    *("flags", "unanswered_critical"),
)


@dataclass(frozen=True)
class Scores:
    """A table's scores: the columns of the whole test, and those of each scale by its name in the plan."""

    responses: Responses
    whole_test: dict[str, Any]
    by_scale: dict[str, Columns]
    courses: dict[str, Courses]  # empty without occasions

    @property
    def columns(self) -> dict[tuple[str, str], Any]:
        """The columns of `table` after its ids, by their domain and name."""
        return keyed_columns(self.whole_test, self.by_scale, _LEADING)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.responses.framed(flat_columns(self.whole_test, self.by_scale, _LEADING))

    def of_scale(self, name: str) -> pd.DataFrame:
        """Return one scale's columns beside the whole test's, with the θ of its own answers."""
        columns = self.by_scale[name]
        return pd.DataFrame(self.whole_test | columns | _own_estimate(columns), copy=False)


def _own_estimate(columns: Columns) -> Columns:
    """Return θ and its SE from a scale's own answers, on which its change rests."""
    return {name: columns.get(f"own_{name}", columns[name]) for name in ("theta", "se")}


def _flag_columns(responses: Responses, protocol: Protocol) -> dict[str, Any]:
    """Return each row's flags, and its critical items without an answer. Most rows are not asked a pretest item."""
    bank = responses.bank
    critical = flag_levels(bank, protocol)
    positions = sorted(critical)
    pretest = responses.critical_pretest
    if not positions and not pretest:
        return dict.fromkeys(("flags", "unanswered_critical"), "")
    ids = [*(bank.ids[j] for j in positions), *(item.id for item in pretest)]
    levels = responses.levels[:, positions]
    endorsed = [np.isin(answers, list(map(item.level, item.critical_codes))) for item, answers in pretest.items()]
    marked = {
        "flags": np.column_stack([levels >= [critical[j] for j in positions], *endorsed]),
        "unanswered_critical": np.pad(levels < 0, ((0, 0), (0, len(pretest)))),
    }
    return {name: item_names(ids, np.where(rows, np.arange(len(ids)), -1)) for name, rows in marked.items()}


class Scorer:
    """Scores a table's responses, each row under the parameters of its group.

    It refuses a bank, a protocol or a table that would give wrong results. `faults` has those that `force` passed.
    """

    def __init__(self, responses: Responses, protocol: Protocol, groups: Groups, force: bool) -> None:
        self.responses, self.protocol, self._member = responses, protocol, groups.member
        bank = responses.bank
        # Another scale's tree lends only its cut-off.
        has_own_tree = protocol.tree and (protocol.tree.bank == bank.parameter_digest or bank.domains)
        self._designed = Plan(bank, protocol) if protocol.card or has_own_tree else None
        scoring = Protocol(**protocol.scoring_rules, ask_critical=False)
        self.plans = [Plan(bank, scoring, name) for name in groups.names]
        self.faults = [*review(self._designed or self.plans[0], Use.SCORING).faults, *responses.faults(protocol)]
        refuse_faults(self.faults, force=force)
        if protocol.card is None:  # a card's export has only the card's own items
            check_cut_sums(responses, self.plans[0])

    def scores(self, threads: int | None = None, occasions: Occasions | None = None) -> Scores:
        """Score every row. Each scale is scored alone, for its sums, band, class and change; only θ then borrows."""
        if occasions and self.protocol.estimator == "mle":
            raise InputError(
                "The MLE has no value for extreme answers, so the largest changes would be lost. "
                + advice("Use {estimator}.", estimator="eap")
            )
        levels = self.responses.levels
        whole_test = {"n_items": answer_totals(levels)[0]} | _flag_columns(self.responses, self.protocol)
        if occasions:
            whole_test |= {"person": occasions.person, "occasion": occasions.occasion}
        borrowed = None
        if self.plans[0].has_domains:
            borrowed = by_group(
                self.plans, self._member, lambda plan, rows: {"": borrowed_scores(plan, levels[rows], threads)}
            )[""]
        by_scale, courses = {}, {}
        for number, name in enumerate(self.plans[0].scales):
            scale_borrowed = None if borrowed is None else borrowed[:, number]
            columns = by_group(self.plans, self._member, partial(self._scale_columns, name, scale_borrowed, threads))
            if occasions:
                courses[name] = self._courses(name, columns, occasions)
                columns |= courses[name].columns(columns["expected_sum"], columns["sum"])
            by_scale[name] = columns
        return Scores(self.responses, whole_test, by_scale, courses)

    def _scale_columns(
        self, name: str, borrowed: Floats | None, threads: int | None, plan: Plan, rows: Rows
    ) -> Columns:
        """Return one scale's columns for some rows. `borrowed` has every row's θ and SE given all domains."""
        scale, estimator = plan.scales[name], self.protocol.estimator
        levels = scale.columns_of(self.responses.levels[rows])
        eap = full_scores(scale.tables, levels, threads=threads)
        scores = scores_from_eap(scale.tables, levels, eap, estimator, threads)
        outcomes = np.zeros(len(levels), record_type(ScaleOutcome))
        outcomes["own_theta"], outcomes["own_se"] = scores.T
        outcomes["theta"], outcomes["se"] = scores.T if borrowed is None else borrowed[rows].T
        outcomes["n_answered"] = answer_totals(levels)[0]
        by_card = None
        if scale.cut is not None:
            side, decided = classes_of(scale, levels, scores)
            if self._designed:
                side, decided, by_card = designed_classes(self._designed.scale, levels, side, decided)
            outcomes["side"], outcomes["decided"] = side, decided
        columns = scale_columns(scale, outcomes, levels)
        del columns["stopped_by"]
        if by_card is not None:
            columns["card_classification"] = SIDE_NAMES[by_card]
        columns["person_fit"] = lz(scale.tables, levels, eap[:, 0])
        return columns

    def _courses(self, name: str, columns: Columns, occasions: Occasions) -> Courses:
        scales = [plan.scales[name] for plan in self.plans]
        estimates = np.column_stack(list(_own_estimate(columns).values()))
        levels = scales[0].columns_of(self.responses.levels)
        return Courses(scales, self._member, levels, estimates, occasions.who, occasions.time)


def check_cut_sums(responses: Responses, plan: Plan) -> None:
    """Refuse a cut-off on a scale's sum if the table holds too few of that scale's items."""
    for name, scale in plan.scales.items():
        if scale.cut_levels:
            part = responses.part(name) if scale.is_domain else responses
            part.check_cut_sum(scale.protocol.cut_sum)


def read_for_scoring(
    bank: Bank, data: pd.DataFrame | Table, reading: Reading, person: str | None, occasion: str | None
) -> tuple[Responses, Occasions | None]:
    """Return a table's responses and, if both columns are named, who gave each row and when."""
    table = Table.of(data)
    responses = code_responses(bank, table, reading_for_occasions(table, reading, person, occasion))
    if person is None or occasion is None:
        return responses, None
    occasions = read_occasions(responses.sheet.table, person, occasion, reading)
    responses.warnings.extend(occasions.warnings)
    return responses, occasions


@checks_arguments
def score(
    bank: BankOrName,
    data: pd.DataFrame | Table,
    protocol: ProtocolOrName | None = None,
    *,
    estimator: Estimator | None = None,
    cut: float | None = None,
    cut_sum: int | None = None,
    person: str | None = None,
    occasion: str | None = None,
    group: str | None = None,
    threads: int | None = None,
    force: bool = False,
    reading: Reading | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Estimate each respondent's θ, sum and severity band from all of their responses.

    Parameters
    ----------
    bank : Bank, str or Path
        The item parameters, from `load_bank` or `fit`.
    data : DataFrame or Table
        One row for each respondent and one column for each item. Missing responses are ignored.
    protocol : Protocol, str or Path, optional
        Gives the estimator, the prior, the reporting scale, the cut-off and any further critical items. A scorecard
        gives its class to the rows whose answers do not settle the sum.
    estimator : {"eap", "map", "mle", "wle"}, optional
        Replaces the protocol's. The default is EAP, the posterior mean.
    cut, cut_sum : optional
        A cut-off on θ or on the sum, in place of the protocol's.
    person, occasion : str, optional
        The columns that say who gave each row and when, as numbers or dates. They add the columns of change.
        Several columns can name either, as in ``"site,patient"`` and ``"day,beep"``.
    group : str, optional
        The column that says whose parameters apply, if it is not named as in the bank. ``"none"`` ignores groups.
    threads : int, optional
        The default is one for each core.
    force : bool
        Go on in spite of a fault, such as a failed fit, a cut-off that nobody can reach, or a critical item that has
        no column.
    reading : Reading, optional
        How to read the table.
    **options
        Any field of `Reading`, such as ``missing=[7, 9]`` or ``first_code=1``.

    Returns
    -------
    DataFrame
        One row for each input row: `id`, `theta`, `se`, `n_items`, `person_fit`, the flags, and the sum and band as in
        a session's result. docs/scores.md lists the columns. For a bank with domains, they end in the domain's name.

    Examples
    --------
    >>> answers = pd.DataFrame({"phq1": [0, 3], "phq2": [0, 2], "phq9": [0, 1]})
    >>> ce.score(ce.load_bank("phq9"), answers)["flags"].tolist()
    ['', 'phq9']
    """
    bank = as_bank(bank)
    protocol = Protocol() if protocol is None else as_protocol(protocol)
    reading = Reading.merged(reading, options)
    responses, occasions = read_for_scoring(bank.coded_from(protocol.first_code), data, reading, person, occasion)
    groups = responses.groups(group)
    scorer = Scorer(responses, protocol.override(estimator=estimator, cut=cut, cut_sum=cut_sum), groups, force)
    responses.log_warnings(groups, scorer.faults)
    return scorer.scores(threads, occasions).table
