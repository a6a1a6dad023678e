"""Which items were asked only of a narrow group, as those late in an adaptive test are.

Such people were chosen by their other answers. Within that group, an item's slope shows only through the model's
assumptions, and a slight local dependence on the earlier items can flatten it or turn it round.

So where the scores of those who were asked have under 0.7 of everyone's SD, an anchor keeps its slope, whose SE is then
given as 0. A new item gets the median slope of the widely asked ones, if its own is under half of that or under three
times its SE. All slopes have a N(0, 5²) prior.
"""

from dataclasses import replace

import numpy as np

from catengine.calibration.fitting.em import EM
from catengine.calibration.fitting.one_trait import OneTrait
from catengine.compute.arrays import Bools, Floats, Levels
from catengine.errors import listed
from catengine.findings import Finding, advice
from catengine.inputs.answers import Answers

_LEAST_SPREAD = 0.7  # the SD of the scores of those who were asked an item, over that of everyone's
_MOST_ROWS = 20_000
_LEAST_SLOPE, _MOST_ERROR = 1 / 2, 1 / 3  # shares of the typical slope, and of its own


def asked_in_narrow_range(categories: Levels, theta: Floats, weight: Floats | None = None) -> Bools:
    """Mark the columns of [row, item] answers that cover too little of the range of the rows' θ to show a slope."""
    rows = slice(None, None, len(theta) // _MOST_ROWS + 1)
    theta = theta[rows]
    answered = categories[rows] >= 0
    people = np.column_stack([answered, answered.any(axis=1)]).T * (1.0 if weight is None else weight[rows])
    n = people.sum(axis=1).clip(1)
    variances = people @ theta**2 / n - (people @ theta / n) ** 2
    return np.asarray(variances[:-1] < _LEAST_SPREAD**2 * variances[-1])


def with_unclear_slopes_held(answers: Answers, em: EM[OneTrait]) -> Answers | None:
    """Give the typical slope to the new items that a narrow group leaves flat or imprecise. None if there are none."""
    new = [j for j, question in enumerate(answers.questions) if question.is_new]
    if not answers.is_adaptive or not new or em.one_slope:
        return None
    is_narrow = asked_in_narrow_range(answers.levels, em.latent.theta)
    slopes = np.abs(em.x[: len(new), 0])
    trusted = [*slopes[~is_narrow[new]], *(question.anchor.a for question in answers.questions if question.anchor)]
    if not trusted or not is_narrow[new].any():
        return None
    typical = float(np.median(trusted))
    covariance = em.covariance()
    errors = np.sqrt(covariance.items[: len(new), 0, 0]) if covariance else np.inf
    is_unclear = is_narrow[new] & ((slopes < _LEAST_SLOPE * typical) | (errors > _MOST_ERROR * slopes))
    questions = list(answers.questions)
    for j in np.array(new)[is_unclear]:
        questions[j] = questions[j]._replace(held_slope=typical)
    return replace(answers, questions=questions) if is_unclear.any() else None


def held_slope_warnings(answers: Answers) -> list[Finding]:
    held = [question for question in answers.questions if question.is_new and question.held_slope is not None]
    if not held:
        return []
    names = listed((question.id for question in held), 30)
    message = (
        f"Only a narrow group was asked {names}, which cannot show how steep they are. They were given the typical "
        f"slope of {held[0].held_slope:.2f}. "
    )
    cure = advice("Calibrate with {anchors}, or serve the test with {full_form_share}.", full_form_share=0.1)
    return [Finding("slopes_held", message + cure, names)]
