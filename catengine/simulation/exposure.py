"""How often a simulation used each item, and how much one person's tests repeat each other."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from catengine.cat.exposure import is_exempt, sampling_error
from catengine.cat.plan import Plan
from catengine.compute.arrays import Floats
from catengine.compute.threads import silent
from catengine.errors import listed
from catengine.findings import Finding
from catengine.simulation.runner import Runner
from catengine.simulation.tally import added_up

_FIGURES = ("mean_items", "mean_se", "true_rmse", "repeating")


def exposure_figures(plan: Plan, shares: Floats) -> dict[str, Any]:
    """Return the highest share of any item that not everyone must get, and the overlap (Chen and others 2003).

    The overlap is the share of one person's items that another person answers too.
    """
    return {
        "highest_exposure": float(shares[~is_exempt(plan)].max(initial=0)),
        "overlap": float(shares @ shares / shares.sum()) if shares.any() else None,
        "items_used": int(np.count_nonzero(shares)),
    }


def over_the_limit(plan: Plan, shares: Floats, n_people: int) -> list[str]:
    """Warn of items whose exposure is above the protocol's limit by more than chance."""
    protocol = plan.protocol
    limit = protocol.select.max_exposure
    allowed = protocol.full_form_share + (1 - protocol.full_form_share) * limit
    is_over = (shares > allowed + 4 * sampling_error(allowed, max(n_people, 1))) & ~is_exempt(plan)
    if limit == 1 or not is_over.any():
        return []
    message = (
        f"Up to {shares[is_over].max():.0%} of these respondents answered "
        f"{listed(plan.bank.ids[j] for j in np.flatnonzero(is_over))}, although max_exposure is {limit:g}. The limit "
        "is set for the prior's population. If these people differ from it, describe them in the protocol, as in "
        "exposure_population = { mean = 1, sd = 0.8 }."
    )
    return [Finding("exposure_over_limit", message)]


def _occasion_sums(runner: Runner, span: slice) -> tuple[Floats]:
    """Return the sums of `_FIGURES` and their counts, as [2, occasion, figure]."""
    plan = runner.plans[0]
    sums = np.zeros((2, runner.n_occasions, len(_FIGURES)))
    is_optional, before = ~is_exempt(plan), None
    for occasion, (people, tests) in enumerate(runner.occasions(span)):
        shown = tests.asked(len(plan.bank)) & is_optional
        repeats = np.empty(0) if before is None else (shown & before).any(axis=1)
        error = tests.scales["theta"] - people.true_theta.T
        for figure, values in enumerate((tests.shown, tests.scales["se"], error**2, repeats)):
            finite = np.extract(np.isfinite(values), values)
            sums[:, occasion, figure] = finite.sum(dtype=float), finite.size
        before = shown
    return (sums,)


def occasion_table(runner: Runner, threads: int | None) -> pd.DataFrame:
    """Return each occasion's figures under the protocol and, if that rotates items, without rotation."""
    protocol = runner.plans[0].protocol
    runners = {protocol.select.avoid_repeats: runner}
    if protocol.select.avoid_repeats:
        runners[0] = runner.under(protocol.override(avoid_repeats=0))
    tables = {}
    for n_avoided, variant in runners.items():
        ((sums, counts),) = added_up(partial(_occasion_sums, variant), variant.spans, threads, silent)
        table = pd.DataFrame(sums / np.where(counts > 0, counts, np.nan), range(1, len(sums) + 1), _FIGURES)
        tables[n_avoided] = table.assign(true_rmse=np.sqrt(table.true_rmse))
    return pd.concat(tables, names=["avoid_repeats", "occasion"]).reset_index()
