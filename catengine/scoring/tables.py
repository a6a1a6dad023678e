"""Tables that describe a bank's scores: from sum to θ, and information along θ."""

import numpy as np
import pandas as pd

from catengine.errors import InputError, listed
from catengine.irt.models import parameters, precision_curves
from catengine.irt.sums import sum_distribution
from catengine.irt.tables import Tables, level_probabilities, tabulate
from catengine.spec.arguments import checks_arguments
from catengine.spec.bank import Bank
from catengine.spec.named import BankOrName, as_bank
from catengine.spec.protocol import distribution_of

_NEGLIGIBLE = 1e-20  # a probability, relative to that of the rarer extreme sum


def _chance_of_rarer_extreme(tables: Tables) -> float:
    """Return the probability of the lowest sum or of the highest, whichever is less."""
    items = np.arange(len(tables.levels))
    extremes = (np.zeros_like(items), tables.items.size - 1)
    return min(float(np.exp(tables.log_p[items, ends].sum(axis=0) + tables.log_prior).sum()) for ends in extremes)


def how_to_sum(bank: Bank) -> str:
    """Say which codes the sums count, and which items they reverse."""
    firsts = sorted({item.codes[0] for item in bank.items})
    turned = [item.term for item in bank.items if item.reverse]
    reversal = f", and reverses {len(turned)} of them: {listed(turned, len(turned))}" if turned else ""
    return f"The sum counts answers from {listed(firsts)}{reversal}."


@checks_arguments
def sum_score_table(bank: BankOrName) -> pd.DataFrame:
    """Convert each full-form sum to θ, by the EAP for sum scores under the bank's distribution of θ.

    Parameters
    ----------
    bank : Bank, str or Path
        The items that are summed.

    Returns
    -------
    DataFrame
        `sum`, in the bank's codes, with `theta` and `se`, and `score` and `score_se` on its reporting scale.

    Examples
    --------
    >>> ce.sum_score_table(ce.load_bank("phq9"))["sum"].tolist()[-1]
    27
    """
    bank = as_bank(bank)
    if bank.about.anchors:
        raise InputError(
            "This bank holds anchor items and linked ones. Use the `linked` bank of its fit or calibration."
        )
    bank.require_one_domain()
    tables = tabulate(bank.items, distribution_of(bank))
    every = level_probabilities(bank.items, tables.nodes)
    each = [p[: len(item.codes)] for p, item in zip(every, bank.items, strict=True)]
    joint = sum_distribution(each, np.exp(tables.log_prior)[None], _NEGLIGIBLE * _chance_of_rarer_extreme(tables))
    possible = np.flatnonzero(joint.sum(axis=1) > 0)  # merged answers can leave sums that never occur
    posterior = joint[possible] / joint[possible].sum(axis=1, keepdims=True)
    theta = posterior @ tables.nodes
    se = np.sqrt(posterior @ tables.nodes**2 - theta**2)
    sums = np.arange(len(joint))
    columns = {"theta": np.interp(sums, possible, theta), "se": np.interp(sums, possible, se)}
    if scale := bank.about.scale:
        columns |= {"score": scale.mean + scale.sd * columns["theta"], "score_se": scale.sd * columns["se"]}
    return pd.DataFrame({"sum": sums + bank.lowest_sum, **columns})


@checks_arguments
def information_table(bank: BankOrName) -> pd.DataFrame:
    """Tabulate the Fisher information of the whole test and of each item, for θ from −4 to 4.

    Parameters
    ----------
    bank : Bank, str or Path
        The items, of one scale.

    Returns
    -------
    DataFrame
        `theta`, the test's `information`, the `se` and `reliability` that it gives, and a column for each item. The
        reliability is I / (I + 1), for a population with SD 1.

    Examples
    --------
    >>> ce.information_table(ce.load_bank("phq9")).set_index("theta").reliability[1.5].round(1).item()
    0.9
    """
    bank = as_bank(bank)
    bank.require_one_domain()
    thetas = np.linspace(-4, 4, 17)
    each = precision_curves(parameters(bank.items), thetas).information
    total = each.sum(axis=0)
    whole = {"theta": thetas, "information": total, "se": total.clip(1e-12) ** -0.5, "reliability": total / (total + 1)}
    return pd.concat([pd.DataFrame(whole), pd.DataFrame(each.T, columns=bank.ids)], axis=1)
