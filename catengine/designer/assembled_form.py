"""The best fixed form that meets a blueprint."""

from collections.abc import Sequence

import numpy as np

from catengine.cat.assembly import assembled, counting
from catengine.cat.blueprint import Blueprint
from catengine.compute.arrays import Floats, Ints
from catengine.spec.bank import Bank

_MOST_ROUNDS = 20


def best_under(
    blueprint: Blueprint,
    bank: Bank,
    required: Sequence[int],
    length: int,
    information: Floats,
    prior_information: float,
    weights: Floats,
) -> list[int]:
    """Return a form with a low mean posterior variance, in the blueprint's order.

    The variance is convex in the items chosen. Each round solves its linear approximation at the mean of the forms so
    far (Frank and Wolfe's method), and the best of those forms is kept.

    information : float array, shape (n_items, n_thetas)
    weights : float array, shape (n_thetas,); they add up to 1
    """
    rows = [counting(f"asking {bank.ids[j]} of everyone", [j], 1, 1) for j in required]
    rows += [counting(f"the length ({length} items)", range(len(bank)), length, length), *blueprint.rows]

    def precision(form: Ints) -> Floats:
        return np.asarray(prior_information + information[form].sum(axis=0))

    forms: list[Ints] = []
    mean_precision = prior_information + length * information.mean(axis=0)
    for number in range(_MOST_ROUNDS):
        gains = information @ (weights / mean_precision**2)
        forms.append(assembled(rows, gains / gains.max()))
        mean_precision += (precision(forms[-1]) - mean_precision) * 2 / (number + 2)
    best = min(forms, key=lambda form: float(weights @ (1 / precision(form))))
    return sorted(best.tolist(), key=lambda j: blueprint.order[j])
