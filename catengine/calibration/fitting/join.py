"""Join banks that are already calibrated into one bank with domains."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from catengine.calibration.fitting.correlated import fit_correlations
from catengine.calibration.fitting.domains import as_stored, check_answered_together
from catengine.calibration.fitting.items import categories_of
from catengine.calibration.fitting.warnings import domains_too_alike
from catengine.errors import InputError, listed
from catengine.findings import with_flags
from catengine.inputs.reading import Reading
from catengine.inputs.responses import code_responses
from catengine.inputs.table import Table
from catengine.spec.arguments import checks_arguments
from catengine.spec.bank import Bank
from catengine.spec.failures import refuse_failed
from catengine.spec.named import BankOrName, as_bank


def _check_joinable(banks: Mapping[str, Bank]) -> None:
    for name, bank in banks.items():
        bank.require_one_domain()
        if bank.groups or bank.about.anchors:
            raise InputError(
                f"Bank {bank.name} has parameters per group or anchor items, so it cannot become domain {name}."
            )
        if bank.about.latent:
            raise InputError(
                f"Bank {bank.name} has its own distribution of θ, and domains are jointly normal. Give the banks as "
                "the tests of a battery, or calibrate this one with a normal distribution."
            )
    n_gates = sum(bank.about.gate is not None for bank in banks.values())
    if len(banks) < 2 or n_gates > 1:
        raise InputError("Give two or more banks to join, of which at most one has a gate.")


def _joined_about(banks: Mapping[str, Bank]) -> dict[str, Any]:
    return {
        "title": " and ".join(bank.about.title or bank.name for bank in banks.values()),
        "source": f"Joined from the banks {listed((bank.name for bank in banks.values()), len(banks))}.",
        "terms": " ".join(dict.fromkeys(bank.about.terms for bank in banks.values())).strip(),
        "added": [name for bank in banks.values() for name in bank.about.added],
        "gate": next((bank.about.gate for bank in banks.values() if bank.about.gate), None),
        "domains": [bank.about.reporting | {"name": name, "reference": bank.reference} for name, bank in banks.items()],
    }


@checks_arguments
def join_banks(
    banks: Mapping[str, BankOrName],
    data: pd.DataFrame | Table | None = None,
    *,
    force: bool = False,
    reading: Reading | None = None,
    **options: Any,
) -> Bank:
    """Join banks of one scale each into a bank with domains. The item parameters stay as they are.

    Parameters
    ----------
    banks : dict of str to Bank, str or Path
        Each domain's name and bank. It keeps its bands, reporting scale and critical items.
    data : DataFrame or Table, optional
        Responses to all the banks, from which the correlations are fitted. Without them, the correlations are 0.
    force : bool
        Use banks that are marked as failed.
    reading : Reading, optional
        How to read the table.
    **options
        Any field of `Reading`, such as ``missing=[7, 9]``.

    Returns
    -------
    Bank
        The bank with domains.

    Examples
    --------
    >>> list(ce.join_banks({"depression": ce.load_bank("phq9"), "anxiety": ce.load_bank("gad7")}).domains)
    ['depression', 'anxiety']
    """
    loaded = {name: as_bank(bank) for name, bank in banks.items()}
    _check_joinable(loaded)
    refuse_failed(*loaded.values(), force=force)
    about = _joined_about(loaded)
    fields = {
        "items": [dict(item) | {"domain": name} for name, bank in loaded.items() for item in bank.items],
        "pretest": [dict(item) | {"domain": name} for name, bank in loaded.items() for item in bank.pretest],
        "name": "joined",
        "read_as": "joined banks",
        "failure": next((bank.failure for bank in loaded.values() if bank.failure), ""),
    }
    if data is None:
        note = "The correlations are 0, as no responses were given to fit them. So no domain borrows from another."
        return Bank.checked(fields | {"about": about | {"notes": [note]}}, "The joined bank")

    uncorrelated = Bank.checked(fields | {"about": about}, "The joined bank")
    responses = code_responses(uncorrelated, data, Reading.merged(reading, options))
    coded = responses.bank
    check_answered_together(coded, responses.levels)
    correlations = fit_correlations(categories_of(coded.items, responses.levels), coded)
    warnings = [*responses.warnings, *domains_too_alike(list(coded.domains), correlations)]
    about["correlations"] = as_stored(correlations)
    about["notes"] = [f"The correlations were fitted to {len(responses):,} rows.", *map(with_flags, warnings)]
    return Bank.checked(fields | {"items": coded.items, "about": about}, "The joined bank")
