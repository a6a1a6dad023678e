"""Turn a fit's estimates into a bank's items, and answers into those items' categories."""

from collections.abc import Sequence

import numpy as np

from catengine.compute.arrays import Floats, Levels
from catengine.errors import InputError, listed
from catengine.findings import Finding, advice
from catengine.inputs.answers import ItemCoding
from catengine.irt.models import OrdinalModel
from catengine.spec.item import Item

DECIMALS = 6  # of a bank's parameters
# Just inside what a bank can hold:
_LEAST_SLOPE = 0.002
_FARTHEST_THRESHOLD = 290


def categories_of(items: Sequence[Item], levels: Levels) -> Levels:
    """Return answers, as [row, item], with the levels that an item merges joined. Missing ones stay −1."""
    categories = levels.copy()
    for j, item in enumerate(items):
        if item.merged:
            categories[:, j] = np.array([*item.categories, -1], np.int8)[levels[:, j]]
    return categories


def _standard_errors(a: float, b: Floats, covariance: Floats) -> list[float]:
    """Return those of the slope and of each threshold b = −d / a, by the delta method, in the bank's order."""
    steps = np.arange(1, len(b) + 1)
    variances = (covariance[steps, steps] + 2 * b * covariance[0, steps] + b * b * covariance[0, 0]) / a**2
    errors = np.sqrt([covariance[0, 0], *(variances if a > 0 else variances[::-1])])
    return [round(error, DECIMALS) for error in errors.tolist()]


def _merged_codes(question: ItemCoding, used_levels: list[int]) -> list[tuple[int, int]]:
    """Pair each code that nobody chose with the nearest used one below it, or else with the lowest used one."""
    codes = question.codes[::-1] if question.reverse else question.codes
    merged = []
    for level, code in enumerate(codes):
        if level not in used_levels:
            nearest = max((used for used in used_levels if used < level), default=used_levels[0])
            merged.append((code, codes[nearest]))
    return sorted(merged)


def item_from(
    question: ItemCoding,
    used_levels: list[int],
    x: Floats,
    covariance: Floats | None,
    model: OrdinalModel,
    reverse: bool = False,
    lower: float | None = None,
) -> Item:
    """Return one item from its slope and intercepts `x`, their covariance, and any `lower` asymptote.

    A negative slope is the same model with the answers reversed. Unless it is to `reverse` them, it is held at about 0.
    """
    intercepts = x[1 : len(used_levels)]
    least_slope = max(np.abs(intercepts).max() / _FARTHEST_THRESHOLD, _LEAST_SLOPE)
    a = min(x[0], -least_slope) if reverse else max(x[0], least_slope)
    b = -intercepts / a
    fields = {
        "id": question.id,
        "a": round(abs(a), DECIMALS),
        "b": (b[::-1] if reverse else b).round(DECIMALS).tolist(),
        "se": [] if covariance is None else _standard_errors(a, b, covariance),
        "model": model.NAME,
        "options": question.options,
        "recorded_as": question.recorded_as,
        "first_code": question.codes[0],
        "reverse": question.reverse != reverse,
        "merged": _merged_codes(question, used_levels),
    }
    if lower is not None:
        if reverse:
            cause = (
                f"Item {question.id} falls as the others rise, and guessing needs the right answer to be the higher. "
            )
            raise InputError(
                Finding("item_not_fitted", cause + advice("Correct its key, or give {reverse}."), question.id)
            )
        fields |= {"model": "3pl", "lower": round(lower, DECIMALS)}
    if known := question.former or question.pretest:
        kept = {"critical", "label", "content", "domain", "options", "recorded_as", "attributes"}
        fields |= known.model_dump(include=kept)
    if question.former:
        fields["merged"] = question.former.merged
    try:
        return Item.checked(fields, question.id)
    except InputError:
        thresholds = listed(f"{value:.3g}" for value in b)
        cause = (
            f"Item {question.id} cannot be fitted: its slope came out as {a:.3g} and its thresholds as {thresholds}. "
            "It is unrelated to the other items, or has too few answers. "
        )
        message = cause + advice("Leave it out with {items}.")
        raise InputError(Finding("item_not_fitted", message, question.id)) from None
