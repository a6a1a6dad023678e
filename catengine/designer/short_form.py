"""The best fixed short form of a given length, for measuring θ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from catengine.cat.plan import Plan
from catengine.compute.arrays import Floats
from catengine.display.text import paragraph
from catengine.errors import InputError, listed
from catengine.files.analysis import Analysis
from catengine.files.banks import bank_files
from catengine.files.output import Content, as_csv, as_json
from catengine.files.protocols import protocol_toml
from catengine.findings import advice
from catengine.irt.models import parameters, precision_curves
from catengine.scoring.tables import how_to_sum, information_table, sum_score_table
from catengine.spec.arguments import checks_arguments
from catengine.spec.bank import Bank
from catengine.spec.blueprint import BlueprintRule
from catengine.spec.failures import refuse_failed
from catengine.spec.named import BankOrName, ProtocolOrName, as_bank, as_protocol
from catengine.spec.protocol import Normal, Protocol
from catengine.spec.provenance import provenance
from catengine.spec.schema import names_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_ENUMERATED_SETS = 2_000_000
_MAX_ENUMERATED_SIZE = 12
_MAX_EXCHANGE_ROUNDS = 50
_N_THETAS = 41
_THETA_LIMIT = 20
_LEAST_RELIABILITY = 0.7  # for judging single people


@dataclass(frozen=True, repr=False)
class ShortForm(Analysis):
    """The result of `short_form`.

    Attributes
    ----------
    protocol : Protocol
        The form, as a protocol for the whole bank.
    bank : Bank
        Its items as a bank of their own, on the same metric.
    sum_scores, information : DataFrame
        θ for each sum of its items, and its information along θ.
    summary : dict
        Its items, and its mean standard error and reliability beside the full form's.

    Examples
    --------
    >>> len(ce.short_form(ce.load_bank("gad7"), 2).sum_scores)
    7
    """

    command = "short-form"

    protocol: Protocol
    bank: Bank
    full: Bank
    summary: dict[str, Any]

    def __repr__(self) -> str:
        return paragraph(self.conclusion)

    @property
    def conclusion(self) -> list[str]:
        """The items, their precision and how to score them, in sentences."""
        summary = self.summary
        reliability = (
            f"That is a reliability of {summary['reliability']:.2f}, against {summary['full_reliability']:.2f}."
        )
        if summary["reliability"] < _LEAST_RELIABILITY:
            reliability += " Under .70 is too imprecise for judging single people, so consider more items."
        items = listed(summary["items"], 100)
        under = " under the blueprint" if summary["search"] == "blueprint" else ""
        sentences = [
            f"The best {len(self.bank)} of {len(self.full)} items{under} {summary['aim']} are {items}.",
            f"There, the typical standard error of θ is {summary['se']:.2f}, against {summary['full_se']:.2f} for the "
            "full form.",
            reliability,
            how_to_sum(self.bank),
        ]
        if critical := summary["critical"]:
            sentences.append(f"It includes {listed(critical)} as critical: act on any flag, whatever the sum.")
        return [*sentences, *summary["warnings"]]

    @property
    def sum_scores(self) -> pd.DataFrame:
        return sum_score_table(self.bank)

    @property
    def information(self) -> pd.DataFrame:
        return information_table(self.bank)

    def files(self) -> dict[str, Content]:
        return {
            "protocol.toml": protocol_toml(self.protocol),
            **bank_files(self.bank, "short-form"),
            "sum-score-table.csv": as_csv(self.sum_scores),
            "information.csv": as_csv(self.information),
            "summary.json": as_json(self.summary),
        }

    def _figures(self) -> "dict[str, Figure]":
        from catengine.irt.plots import error_plot

        return {"error": error_plot({"short form": self.bank, "full form": self.full})}


def _best_by_enumeration(information: Floats, base: Floats, weights: Floats, size: int) -> list[int]:
    """Return the `size` items that give the least mean posterior variance, of all possible sets.

    information : float array, shape (n_items, n_thetas)
    base : float array, shape (n_thetas,); the information of the prior and of the items that must be included
    weights : float array, shape (n_thetas,); they add up to 1
    """
    if size == 0:
        return []
    least_variance = math.inf
    best: list[int] = []
    for head in combinations(range(len(information) - 1), size - 1):  # every last item is tried at once
        start = head[-1] + 1 if head else 0
        variances = (1 / (base + information[list(head)].sum(axis=0) + information[start:])) @ weights
        last = int(variances.argmin())
        if variances[last] < least_variance:
            least_variance = variances[last]
            best = [*head, start + last]
    return best


def _best_by_exchange(information: Floats, base: Floats, weights: Floats, size: int) -> list[int]:
    """Like `_best_by_enumeration`, by forward selection and then by exchanging each item until none can be bettered."""

    def best_addition(others: list[int]) -> int:
        variances = (1 / (base + information[others].sum(axis=0) + information)) @ weights
        variances[others] = np.inf
        return int(variances.argmin())

    chosen: list[int] = []
    while len(chosen) < size:
        chosen.append(best_addition(chosen))
    for _ in range(_MAX_EXCHANGE_ROUNDS):
        before = set(chosen)
        for _ in range(size):
            chosen = [*chosen[1:], best_addition(chosen[1:])]
        if set(chosen) == before:
            break
    return chosen


def _theta_grid(population: Normal | None, theta_range: Sequence[float] | None) -> tuple[Floats, Floats, str]:
    """Return the values of θ to measure, their weights, and that aim in words."""
    if theta_range is None:
        people = population or Normal()
        thetas = people.mean + people.sd * np.linspace(-4, 4, _N_THETAS)
        weights = np.exp(people.log_weights(thetas))
        return thetas, weights, f"for θ with mean {people.mean:g} and SD {people.sd:g}"
    is_range = len(theta_range) == 2 and -_THETA_LIMIT <= theta_range[0] <= theta_range[1] <= _THETA_LIMIT
    if population is not None or not is_range:
        raise InputError(advice("Give {theta_range} as a lower and a higher θ, and then no mean or SD."))
    low, high = theta_range
    return np.linspace(low, high, _N_THETAS), np.full(_N_THETAS, 1 / _N_THETAS), f"for θ from {low:g} to {high:g}"


def _rules_of(blueprint: Protocol | Sequence[Any]) -> tuple[BlueprintRule, ...]:
    if not isinstance(blueprint, Protocol):
        return Protocol(blueprint=blueprint).blueprint
    if not blueprint.blueprint:
        raise InputError(advice("The protocol that is given as {blueprint} has no blueprint."))
    select = blueprint.select
    first = [BlueprintRule(items=[name], min=1) for name in select.first]
    return (*blueprint.blueprint, *first, *(BlueprintRule(items=names, max=1) for names in select.never_together))


def _as_bank(full: Bank, chosen: list[int], title: str) -> Bank:
    """Return the chosen items as a bank, without the notes that hold only for the full form."""
    ids = [full.ids[j] for j in chosen]
    fields = {
        "name": "short-form",
        "items": tuple(full.items[j] for j in chosen),
        "about": full.about.for_some_items(title, full.metric),
        "pretest": (),
        "groups": {name: tuple(item for item in items if item.id in ids) for name, items in full.groups.items()},
    }
    return full.model_copy(update=fields)


@checks_arguments
def short_form(
    bank: BankOrName,
    length: int,
    *,
    population: Normal | None = None,
    theta_range: Sequence[float] | None = None,
    always: str | Sequence[str] = (),
    blueprint: ProtocolOrName | Sequence[Any] = (),
    force: bool = False,
) -> ShortForm:
    """Choose the fixed set of items that measures θ most precisely.

    Parameters
    ----------
    bank : Bank, str or Path
        The items to choose from.
    length : int
        The number of items.
    population : Normal, optional
        The people to measure. The default is a standard normal θ.
    theta_range : pair of float, optional
        In place of a population, the lowest and the highest θ to measure equally well.
    always : str or list of str, optional
        Items to include and flag besides the bank's critical ones. ``"none"`` drops those.
    blueprint : Protocol, str, Path or sequence of dict, optional
        Rules that the form must meet, or a protocol that has them.
    force : bool
        Use a bank that is marked as failed.

    Returns
    -------
    ShortForm
        The form as a protocol and as a bank, with its sum-score table.

    Examples
    --------
    >>> ce.short_form(ce.load_bank("phq9"), 3).bank.ids[-1]
    'phq9'
    """
    bank = as_bank(bank)
    refuse_failed(bank, force=force)
    if isinstance(blueprint, str | Path):
        blueprint = as_protocol(blueprint)
    rules = _rules_of(blueprint)
    also_always = blueprint.always if isinstance(blueprint, Protocol) else ()
    base = Protocol(always=also_always).override(always=names_of(always))
    required = Plan(bank, base).always
    least_length = max(len(required), 1)
    if not least_length <= length <= len(bank):
        reason = f", since it includes {listed(bank.ids[j] for j in required)}" if required else ""
        raise InputError(f"A short form of bank {bank.name} has {least_length} to {len(bank)} items{reason}.")

    thetas, weights, aim = _theta_grid(population, theta_range)
    information = precision_curves(parameters(bank.items), thetas).information
    prior_information = (population or Normal()).sd ** -2
    optional = [j for j in range(len(bank)) if j not in required]
    n_to_pick = length - len(required)
    exact = math.comb(len(optional), n_to_pick) <= _MAX_ENUMERATED_SETS and n_to_pick <= _MAX_ENUMERATED_SIZE
    warnings: list[str] = []
    if rules:
        from catengine.cat.blueprint import Blueprint  # SciPy's solver takes long to import
        from catengine.designer.assembled_form import best_under

        search, resolved = "blueprint", Blueprint(bank, rules)
        warnings += resolved.warnings
        chosen = best_under(resolved, bank, required, length, information, prior_information, weights)
    else:
        search, pick = ("exact", _best_by_enumeration) if exact else ("exchange", _best_by_exchange)
        picked = pick(information[optional], prior_information + information[required].sum(axis=0), weights, n_to_pick)
        chosen = sorted([*required, *(optional[k] for k in picked)])

    critical_last = chosen
    if not any(rule.order_by for rule in rules):
        critical_last = sorted(chosen, key=lambda j: j in required or bank.items[j].critical is not None)
    ids = [bank.ids[j] for j in critical_last]
    title = f"{length}-item short form of {bank.about.title or bank.name}"
    select = {"kind": "fixed", "items": ids, "first": ids}
    protocol = Protocol.checked(dict(base.override(title=title)) | {"select": select}, "The form")
    summary: dict[str, Any] = {
        "items": ids,
        "critical": [bank.ids[j] for j in required],
        "aim": aim,
        "search": search,
        "warnings": warnings,
    }
    for prefix, item_information in (("", information[chosen]), ("full_", information)):
        variance = float(weights @ (1 / (prior_information + item_information.sum(axis=0))))
        summary |= {f"{prefix}se": math.sqrt(variance), f"{prefix}reliability": 1 - variance * prior_information}
    return ShortForm(protocol, _as_bank(bank, chosen, title), bank, summary | provenance(bank, protocol))
