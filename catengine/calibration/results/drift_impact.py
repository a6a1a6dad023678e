"""What drift does to the results of those who are tested with the former bank, and what to do about it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from catengine.calibration.fitting.result import Fit
from catengine.cat.plan import Plan
from catengine.cat.predict import totals_of
from catengine.cat.score import full_scores
from catengine.compute.arrays import Array, Levels
from catengine.errors import InputError
from catengine.findings import advice
from catengine.inputs.codes.levels import NO_ANSWER
from catengine.irt.draw import Population
from catengine.scoring.classes import classes_of
from catengine.simulation.simulator import simulate
from catengine.spec.bank import Bank
from catengine.spec.protocol import Normal, Protocol

_MOST_ROWS = 5000
_GENERATED = 50_000
_MOST_GENERATED_ANSWERS = 2_000_000
_NOTABLE_SHIFT, _NOTABLE_SHARE = 0.1, 0.01  # of θ; of the classes, and in a screener's rates


@dataclass(frozen=True)
class DriftImpact:
    """The same answers under the new parameters, less under the former ones."""

    theta_shift: float  # on average
    theta_shift_95: float  # the size that 95% stay within
    sum_shift: float  # in the full form's expected sum at the same θ, on average
    predicted_sum_shift_95: float
    bands_changed: float | None  # shares of the respondents
    classes_changed: float | None
    rates: dict[str, tuple[float, float]]  # the former test's sensitivity and specificity, before the drift and after

    @property
    def summary(self) -> dict[str, Any]:
        return vars(self)

    @property
    def sentences(self) -> list[str]:
        sentences = [
            f"With the new parameters, the θ of the same answers moves by {self.theta_shift:+.2f} on average, and "
            f"by {self.theta_shift_95:.2f} or less for 95% of these respondents.",
            f"At the same θ, the full form's sum has moved by {self.sum_shift:+.1f} points.",
        ]
        if self.predicted_sum_shift_95 > 0:
            sentences.append(f"For 95%, the predicted sum moves by {self.predicted_sum_shift_95:.1f} or less.")
        if self.bands_changed is not None:
            sentences.append(f"The severity band changes for {self.bands_changed:.1%}.")
        if self.classes_changed is None:
            sentences.append(advice("To see what happens to classes, name a test with a cut-off in {protocol}."))
        else:
            sentences.append(f"The class that the same answers give changes for {self.classes_changed:.1%}.")
        if self.rates:
            changes = [f"{name} from {before:.1%} to {after:.1%}" for name, (before, after) in self.rates.items()]
            sentences.append(f"On generated people, the drift takes the former test's {' and its '.join(changes)}.")
        return sentences

    @property
    def next_step(self) -> str:
        shares = [self.bands_changed or 0, self.classes_changed or 0, *(a - b for a, b in self.rates.values())]
        tied = "A designed tree or scorecard runs only with the parameters that it was designed for"
        if self.theta_shift_95 >= _NOTABLE_SHIFT or max(shares) >= _NOTABLE_SHARE:
            return f"Change to the new bank. {tied}, so design it again first."
        return f"The drift matters little so far, so the former bank can stay. {tied}: design again when you change."


def _anchor_levels(fit: Fit, anchors: Bank) -> Levels:
    """Return some rows' answers to all anchors, in their bank's order."""
    sample = fit.levels[:: len(fit.levels) // _MOST_ROWS + 1]
    levels = np.full((len(sample), len(anchors)), NO_ANSWER, np.int8)
    column_of = {name: j for j, name in enumerate(fit.answers.ids)}
    for j, name in enumerate(anchors.ids):
        if name in column_of:
            levels[:, j] = sample[:, column_of[name]]
    return levels[(levels >= 0).any(axis=1)]


def _results(bank: Bank, protocol: Protocol, levels: Levels) -> dict[str, Array]:
    scale = Plan(bank, Protocol(**protocol.scoring_rules | {"estimator": "eap"}, ask_critical=False)).scale
    scores = full_scores(scale.tables, levels)
    totals = totals_of(scale, levels)
    results: dict[str, Array] = {"theta": scores[:, 0], "sum": totals.expected}
    if scale.band_names:
        results["band"] = totals.band
    if scale.cut is not None:
        results["class"] = classes_of(scale, levels, scores)[0]
    return results


def _rates(former: Bank, protocol: Protocol, generated: list[Levels]) -> dict[str, tuple[float, float]]:
    """Return the former test's rates on two sets of generated answers, if its cut-off is on the sum."""
    if protocol.cut_sum is None:
        return {}
    first_code = former.items[0].codes[0]
    answers = [
        pd.DataFrame({item.id: np.take(item.codes_by_level, levels[:, j]) for j, item in enumerate(former.items)})
        for levels in generated
    ]
    before, after = (simulate(former, protocol, table, as_is=True, first_code=first_code).summary for table in answers)
    names = [name for name in ("sensitivity", "specificity") if None not in (before[name], after[name])]
    return {name: (before[name], after[name]) for name in names}


def drift_impact(fit: Fit, protocol: Protocol) -> DriftImpact | None:
    """Compare the anchors' bank before and after its drifted items were fitted again. None if none was."""
    former = fit.answers.anchors
    if former is None or not any(question.former for question in fit.answers.questions):
        return None
    try:
        plan = Plan(former, protocol)
    except InputError:  # the protocol is for the new items
        protocol = Protocol()
        plan = Plan(former, protocol)
    banks = former, fit.updated_anchors
    levels = _anchor_levels(fit, former)
    before, after = (_results(bank, protocol, levels) for bank in banks)
    shifts = {name: after[name] - before[name] for name in ("theta", "sum")}
    changed = {name: float((after[name] != before[name]).mean()) for name in ("band", "class") if name in before}

    population = Normal.model_construct(mean=fit.population[0], sd=fit.population[1])
    n_generated = min(_GENERATED, _MOST_GENERATED_ANSWERS // len(former))
    drawn = [Population(bank, population).draw(n_generated, np.random.default_rng(1))[1] for bank in banks]
    generated = [plan.scale.as_gated(levels) for levels in drawn]
    return DriftImpact(
        theta_shift=float(shifts["theta"].mean()),
        theta_shift_95=float(np.quantile(np.abs(shifts["theta"]), 0.95)),
        sum_shift=float(generated[1].sum(axis=1).mean() - generated[0].sum(axis=1).mean()),
        predicted_sum_shift_95=float(np.quantile(np.abs(shifts["sum"]), 0.95)),
        bands_changed=changed.get("band"),
        classes_changed=changed.get("class"),
        rates=_rates(former, protocol, generated),
    )
