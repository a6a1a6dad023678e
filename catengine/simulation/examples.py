"""Generated responses, for trying catengine without data."""

import numpy as np
import pandas as pd

from catengine.errors import InputError
from catengine.findings import advice
from catengine.irt.draw import Population
from catengine.spec.arguments import checks_arguments
from catengine.spec.named import BankOrName, as_bank
from catengine.spec.protocol import Normal, distribution_of

MOST_CELLS = 100_000_000


@checks_arguments
def generate(
    bank: BankOrName, n: int = 2000, *, population: Normal | None = None, missing: float = 0.0, seed: int = 1
) -> pd.DataFrame:
    """Generate example responses from a bank's model. They come from no real person.

    Parameters
    ----------
    bank : Bank, str or Path
        The items.
    n : int
        The number of rows.
    population : Normal, optional
        The distribution of θ. The default is the bank's own, or else standard normal.
    missing : float
        The share of responses to leave out at random.
    seed : int
        The same seed gives the same table.

    Returns
    -------
    DataFrame
        An `id`, each item's answer code, and two columns for trying other commands: `generated_group` (A or B,
        unrelated to the answers), and `generated_diagnosis` (yes where θ, or the first domain's, plus some noise
        exceeds 1.2).

    Examples
    --------
    >>> ce.generate(ce.load_bank("gad7"), 100).shape
    (100, 10)
    """
    bank = as_bank(bank)
    if not 1 <= n <= MOST_CELLS // len(bank) or not 0 <= missing < 1 or seed < 0:
        raise InputError(
            advice("{n} takes 1 to ")
            + f"{MOST_CELLS // len(bank):,}"
            + advice(", {missing} a share under 1, and {seed} 0 or more.")
        )
    rng = np.random.default_rng(seed)
    theta, levels = Population(bank, population or distribution_of(bank)).draw(n, rng)
    blank = rng.random(levels.shape, np.float32) < missing
    answers = {
        item.id: pd.arrays.IntegerArray(np.array(item.codes_by_level, np.int16)[levels[:, j]], blank[:, j].copy())
        for j, item in enumerate(bank.items)
    }
    case = theta[0] + rng.normal(0, 0.4, n) > 1.2
    extra = {"generated_group": rng.choice(["A", "B"], n), "generated_diagnosis": np.where(case, "yes", "no")}
    return pd.DataFrame({"id": [f"generated-{number}" for number in range(1, n + 1)], **answers, **extra})
