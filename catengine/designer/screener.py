"""Design a screener: from a target sensitivity and specificity to a protocol."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import pandas as pd
from threadpoolctl import threadpool_limits

from catengine.cat.plan import Plan
from catengine.compute.threads import Progress, silent
from catengine.designer import task
from catengine.designer.result import Design
from catengine.designer.search import Subgroups, search_design
from catengine.errors import InputError, listed
from catengine.findings import Finding, advice
from catengine.inputs.checks.adaptive import full_forms_of
from catengine.inputs.reading import Reading
from catengine.inputs.responses import Responses, code_responses
from catengine.inputs.table import Table
from catengine.spec.arguments import checks_arguments
from catengine.spec.failures import refuse_failed, refuse_faults
from catengine.spec.named import BankOrName, as_bank
from catengine.spec.protocol import Protocol
from catengine.spec.schema import names_of

MAX_DESIGN_ITEMS = 300


def _response_faults(responses: Responses, protocol: Protocol) -> list[str]:
    """Return the responses' own faults, or else any critical items that nobody answered.

    A test that opens with such an item would be judged on skips alone.
    """
    bank = responses.bank
    absent = [bank.ids[j] for j in Plan(bank, protocol).always if bank.ids[j] in responses.absent]
    if faults := responses.faults(protocol):
        return list(faults)
    if not absent:
        return []
    cause = f"The test would ask everyone {listed(absent)}, which these responses lack. "
    cure = advice("To design one without critical items, give {always}.", always="none")
    return [Finding("critical_items_absent", cause + cure, listed(absent))]


@checks_arguments
def design(
    bank: BankOrName,
    data: pd.DataFrame | Table | Responses | None = None,
    *,
    cut: float | None = None,
    cut_sum: int | None = None,
    outcome: str | None = None,
    positive: object = None,
    shape: Literal["tree", "scorecard"] = "tree",
    sensitivity: float = 0.95,
    specificity: float | None = None,
    severe: int | None = None,
    assure: bool = False,
    first: str | Sequence[str] = (),
    always: str | Sequence[str] = (),
    min_items: int | None = None,
    max_items: int | None = None,
    follow_gate: bool = False,
    never_together: Sequence[Sequence[str]] = (),
    by: str | None = None,
    weights: str | None = None,
    search: Literal["auto", "exact", "heuristic"] = "auto",
    fixed: int | None = None,
    seed: int = 1,
    force: bool = False,
    progress: Progress = silent,
    reading: Reading | None = None,
    **options: Any,
) -> Design:
    """Search for the shortest screener that meets a stated sensitivity and specificity.

    Parameters
    ----------
    bank : Bank, str or Path
        The items to choose from.
    data : DataFrame or Table, optional
        Full responses, on which the test is built and cross-validated. Without them, respondents are generated.
    cut : float, optional
        A case is someone whose full-form θ exceeds this. Give one of `cut`, `cut_sum` and `outcome`.
    cut_sum : int, optional
        A case is someone whose full-form sum is this or more.
    outcome : str, optional
        A column with two values, such as a diagnosis, that says who is a case.
    positive : object, optional
        The outcome's value that marks a case. 0/1, no/yes and false/true need none.
    shape : {"tree", "scorecard"}
        A tree picks each item from the answers so far. A scorecard asks in one order and stops by its running total,
        so it also runs on paper and in survey tools.
    sensitivity : float
        The share of cases to catch.
    specificity : float, optional
        The share of the others to clear. The default is 0.99 or, for an outcome, the full form's less 0.05.
    severe : int, optional
        Also catch 99.5% of the cases whose full-form sum is this or more.
    assure : bool
        Make the lower bounds of the 95% intervals meet the targets.
    first : str or list of str, optional
        Items that open the test, and raise no flag. No test opens with a critical item.
    always : str or list of str, optional
        Items to ask and flag besides the bank's critical ones. ``"none"`` drops those.
    min_items, max_items : int, optional
        The fewest and the most items on any path.
    follow_gate : bool
        Make a scorecard follow the bank's gate. The critical items behind it are asked whenever it is open.
    never_together : list of list of str, optional
        Sets of items of which at most one is asked.
    by : str, optional
        A column for whose subgroups the figures are given too.
    weights : str, optional
        A column of survey weights. The test is then built and judged for the population that they describe.
    search : {"auto", "exact", "heuristic"}
        By default the search is exact where the bank has at most ten million answer states.
    fixed : int, optional
        Also save the fixed short form of this many items, as ``fixed-N.toml``.
    seed : int
        The same seed gives the same test.
    force : bool
        Use a bank that is marked as failed.
    progress : callable, optional
        Called with a task's name, the amount done and the total.
    reading : Reading, optional
        How to read the table.
    **options
        Any field of `Reading`, such as ``missing=[7, 9]`` or ``first_code=1``.

    Returns
    -------
    Design
        The protocol, and its figures as expected on new respondents.

    Examples
    --------
    >>> bank = ce.Bank(items=ce.load_bank("phq9").items[:4])
    >>> result = ce.design(bank, cut_sum=5)
    >>> result.summary["met"], result.summary["mean_items"] < 3
    (True, True)
    """
    bank = as_bank(bank)
    bank.require_one_domain()
    refuse_failed(bank, force=force)
    reading = Reading.merged(reading, options)
    if seed < 0:
        raise InputError(advice("{seed} must be 0 or more."))
    if sum(target is not None for target in (cut, cut_sum, outcome)) != 1:
        raise InputError(advice("Say what the test must catch, with one of {cut}, {cut_sum} or {outcome}."))
    if not 0 < sensitivity <= 1 or not (specificity is None or 0 <= specificity <= 1):
        raise InputError(advice("{sensitivity} and {specificity} are proportions, as in 0.95."))
    if data is None and (outcome or by or weights):
        raise InputError(advice("{outcome}, {by} and {weights} name columns, so they need a file of responses."))
    if len(bank) > MAX_DESIGN_ITEMS:
        raise InputError(f"A design takes at most {MAX_DESIGN_ITEMS} items, and bank {bank.name} has {len(bank)}.")
    if follow_gate and shape != "scorecard":
        raise InputError(advice("Only a scorecard can be designed around a gate. Add {shape}.", shape="scorecard"))

    responses = subgroups = None
    if data is not None:
        responses = full_forms_of(code_responses(bank, data, reading))
        refuse_faults(_response_faults(responses, Protocol().override(always=always)), force=force)
        if by:
            subgroups = Subgroups(by, *responses.sheet.table.subgroups(by))
    coded = responses.bank if responses else bank.coded_from(reading.first_code or 0)
    # Without a sum or responses, nothing says how the answers are coded.
    knows_codes = any(given is not None for given in (cut_sum, severe, responses, reading.first_code))
    request = task.Request(
        cut=cut,
        cut_sum=cut_sum,
        outcome=outcome,
        positive=positive,
        shape=shape,
        sensitivity=sensitivity,
        specificity=specificity,
        severe=severe,
        assure=assure,
        never_together=never_together,
        follow_gate=follow_gate,
        overrides={
            "first": names_of(first),
            "always": names_of(always),
            "min_items": min_items,
            "max_items": max_items,
            "first_code": coded.items[0].codes[0] if knows_codes and not bank.declares_codes else None,
        },
        weights=weights,
        search=search,
        seed=seed,
    )
    progress("Preparing the samples", 0, 1)
    # The splits already run in parallel, and the idle threads of BLAS spin after each small product.
    with threadpool_limits(1, "blas"):
        prepared = task.from_responses(responses, request) if responses else task.from_model(coded, request)
        result = search_design(bank, prepared, request, responses.warnings if responses else [], subgroups, progress)
    if fixed is not None and fixed not in result.fixed_forms:
        raise InputError(advice("{fixed} takes the length of a fixed form: ") + f"{listed(result.fixed_forms, 30)}.")
    return replace(result, fixed=fixed)
