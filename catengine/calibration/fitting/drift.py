"""Find the anchor items whose parameters have drifted, by likelihood ratios, and free them one after another.

Each anchor in turn gets its own parameters, with the other items fixed and the mean and SD of θ free. Twice the gain in
log-likelihood is χ². Those who were not asked the item enter by a normal approximation. An anchor has drifted if p is
under .01 over the number of tests, and its effect is at least 0.1 × (2 − the share who were asked it). The worst is
freed, everything is fitted again, and the others are tested again. A large bank frees up to one in 10 in a round, if
their χ² is half of the worst's. A freed item has a prior of two people who answer by its former curves, so it keeps a
category that nobody chose.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from catengine.calibration.fitting.em import EM
from catengine.calibration.fitting.freeing import LEAST_ANSWERS, free_each, next_to_free
from catengine.calibration.fitting.mstep import ItemStep
from catengine.calibration.fitting.one_trait import OneTrait
from catengine.calibration.fitting.selection import asked_in_narrow_range
from catengine.calibration.fitting.start import start_from_items
from catengine.compute.arrays import Floats
from catengine.compute.threads import Progress
from catengine.errors import listed
from catengine.findings import Finding, advice
from catengine.inputs.answers import Answers
from catengine.irt.models import ORDINAL_MODELS, log_curves, parameters
from catengine.spec.item import Item

TOO_MUCH_DRIFT = "anchors_drifted"  # the code of a finding that marks the bank as failed
ALPHA = 0.01  # for all anchors together
LEAST_EFFECT = 0.1  # points of an item's expected score
_STEADY_P = 0.05


def _expected_scores(log_p: Floats) -> Floats:
    return np.asarray(np.arange(log_p.shape[1]) @ np.exp(log_p))


def _effects(former: list[Item], log_p: Floats, nodes: Floats, asked: Floats) -> Floats:
    """Return how far each item's expected score has moved, on average over those who were asked it."""
    difference = _expected_scores(log_p) - _expected_scores(log_curves(parameters(former), nodes))
    return np.asarray((np.abs(difference) * asked).sum(axis=1))


@dataclass(frozen=True)
class _Test:
    """One anchor's likelihood ratio test."""

    statistic: float
    p: float
    effect: float
    share_asked: float
    held_slope: float | None  # its former slope, if only its thresholds were tested
    nodes: Floats
    asked: Floats  # [node] the distribution of θ among those who answered it

    @property
    def is_steady(self) -> bool:
        """Whether it has moved little, or no more than chance would."""
        return self.effect < LEAST_EFFECT or self.p >= _STEADY_P

    def shows_drift(self, n_tests: int) -> bool:
        """An item that few are asked must move twice as far, since their selection passes on other items' misfit."""
        return self.p < ALPHA / n_tests and self.effect >= LEAST_EFFECT * (2 - self.share_asked)


@dataclass(frozen=True)
class Drift:
    """The tests of a fit's anchors."""

    tests: dict[str, _Test]  # by item, from the round in which it was freed, or else from the last
    freed: list[str]  # in that order
    still_fixed: list[str]  # the items that have drifted too, if freeing them would leave too few anchors

    def table(self, anchors: list[Item], n_answers: dict[str, int], refitted: dict[str, Item]) -> pd.DataFrame:
        """Return a row for each anchor. Some have no test. A freed one's effect is its final one."""
        rows = []
        for item in anchors:
            test = self.tests.get(item.id)
            p, effect = (test.p, test.effect) if test else (np.nan, np.nan)
            if test and item.id in self.freed:
                log_p = log_curves(parameters([refitted[item.id]]), test.nodes)
                effect = _effects([item], log_p, test.nodes, test.asked[None]).item()
            rows.append((item.id, n_answers.get(item.id, 0), p, effect, item.id in self.freed + self.still_fixed))
        return pd.DataFrame(rows, columns=["item", "n", "p", "effect", "drifted"])

    @property
    def failure(self) -> Finding | None:
        """Say that the anchors do not hold the metric, if they do not."""
        drifted = [*self.freed, *self.still_fixed]
        # If the most asked items move together, it is all the others that seem to have moved.
        n_steady = sum(test.is_steady for name, test in self.tests.items() if name not in drifted)
        if not self.still_fixed and (len(drifted) < n_steady or not drifted):
            return None
        cause = (
            f"Too many anchors have drifted ({listed(drifted, 12)}) against the {n_steady} that have not, so it is "
            "unclear which of them hold the metric. Check that the questions, their order of answers and their codes "
            "are the bank's. "
        )
        cure = advice("Then calibrate without {anchors}, or give {fix_anchors} to keep them all.", fix_anchors=True)
        return Finding(TOO_MUCH_DRIFT, cause + cure)


def _test_anchors(answers: Answers, em: EM[OneTrait]) -> dict[str, _Test]:
    """Test each anchor that is still fixed and has enough answers, under its own model."""
    sample = em.latent.sample
    anchors = [question.anchor for question in answers.questions if question.anchor]
    column_of = {item.id: len(em.x) + place for place, item in enumerate(anchors)}
    n_answers = answers.n_answers
    is_narrow = asked_in_narrow_range(sample.patterns.categories, sample.theta, sample.patterns.weight)
    can_be_tested = [
        item for item in anchors if n_answers[item.id] >= LEAST_ANSWERS and item.id not in answers.anchors_by_group
    ]
    tests = {}
    for name, model in ORDINAL_MODELS.items():
        items = [item for item in can_be_tested if item.model == name]
        if not items:
            continue
        start = start_from_items(items)
        columns = np.array([column_of[item.id] for item in items])
        step = ItemStep(model, start.free, held=np.flatnonzero(is_narrow[columns]).tolist())
        gains = free_each(sample, columns, step, start.x)
        statistics = 2 * gains.log_likelihood
        p = chdtrc(step.movable.sum(axis=1), statistics)
        effects = _effects(items, gains.log_p, sample.nodes, gains.asked)
        for j, item in enumerate(items):
            share_asked = n_answers[item.id] / answers.n_respondents
            held_slope = item.a if j in step.held else None
            tests[item.id] = _Test(
                statistics[j], p[j], effects[j], share_asked, held_slope, sample.nodes, gains.asked[j]
            )
    return tests


def _with_freed(answers: Answers, tests: dict[str, _Test]) -> Answers:
    questions = list(answers.questions)
    for name, test in tests.items():
        j = answers.ids.index(name)
        questions[j] = questions[j]._replace(anchor=None, former=questions[j].anchor, held_slope=test.held_slope)
    return replace(answers, questions=questions)


def free_drifted(
    answers: Answers, em: EM[OneTrait], refit: Callable[[Answers], EM[OneTrait]], progress: Progress
) -> tuple[Answers, EM[OneTrait], Drift]:
    """Free the anchors that have moved, worst first, and return the answers and the fit as they then are."""
    latest = _test_anchors(answers, em)
    tests = dict(latest)
    most_freed = (len(tests) - 1) // 2  # the majority must stay, to say where the metric is
    freed: list[str] = []
    while True:
        progress("Testing the anchors", len(freed), max(most_freed, 1))
        names = list(latest)
        has_drifted = [test.shows_drift(len(tests)) for test in latest.values()]
        statistics = np.array([test.statistic for test in latest.values()])
        chosen = next_to_free(statistics, np.array(has_drifted, bool), max(most_freed - len(freed), 0))
        if not chosen:
            return answers, em, Drift(tests, freed, [names[j] for j in np.flatnonzero(has_drifted)])
        freed += [names[j] for j in chosen]
        answers = _with_freed(answers, {names[j]: latest[names[j]] for j in chosen})
        em = refit(answers)
        latest = _test_anchors(answers, em)
        tests |= latest
