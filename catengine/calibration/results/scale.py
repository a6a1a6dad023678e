"""The five steps for one scale, and whether they show it to be fit for use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catengine.calibration.checks.assumptions import Assumptions
from catengine.calibration.checks.describe import Description
from catengine.calibration.checks.dif import Dif
from catengine.calibration.fitting.drift import TOO_MUCH_DRIFT
from catengine.calibration.fitting.result import Fit, linked_bank
from catengine.calibration.notices import as_finding
from catengine.calibration.results import item_advice, verdict
from catengine.calibration.results.calibration_error import CalibrationError, calibration_error
from catengine.calibration.results.drift_impact import DriftImpact
from catengine.calibration.results.learning import learning_sentences
from catengine.calibration.results.linking import agreement
from catengine.calibration.results.self_harm import unmarked_self_harm
from catengine.cat.score import full_scores
from catengine.errors import listed
from catengine.findings import Finding, advice, with_flags
from catengine.irt.draw import Population
from catengine.irt.tables import tabulate
from catengine.scoring.tables import information_table
from catengine.simulation.result import Simulation
from catengine.spec.bank import Bank
from catengine.spec.protocol import Normal

# The steps that may be skipped, by their names in `skipped`.
ASSUMPTIONS_STEP = "Step 2 (assumptions)"
ITEM_FIT_STEP = "Item fit"
SIMULATION_STEP = "Step 5 (simulation)"

_NEED_FULL_FORMS = "One dimension, local independence and monotonicity"
CHANGED_SCALES = "Published cut-offs hold only for complete scales, so keep a published scale's items in one domain."
_GENERATED_ANSWERS = 500_000  # for a reliability
_LEAST_RELIABILITY = 0.7
_GOOD_RELIABILITY = 0.8
_ITEM_COLUMNS = (
    "item",
    "mean",
    "sd",
    "alpha_if_dropped",
    "item_rest",
    "mokken_h",
    "loading",
    "s_x2",
    "s_x2_df",
    "s_x2_p",
    "violations",
    "significant_violations",
    "rmsea",
)


class Obstacle(NamedTuple):
    """Why a bank is not fit for use, and what to do about it."""

    reason: str
    cure: str


_IMPRECISE = Obstacle(
    f"its scores are too imprecise, with a reliability under {_LEAST_RELIABILITY}", "Add better items."
)
_IMPRECISE_ALONE = _IMPRECISE._replace(cure="Link a longer scale, or give these items together with the anchors.")


def _marked(bank: Bank, obstacle: Obstacle | None) -> Bank:
    """Mark the bank as failed if there is an obstacle. A failure of the fit itself says more, so it is kept."""
    if obstacle is None or bank.failure:
        return bank
    failure = f"Its calibration judged it not fit for use, because {obstacle.reason}. " + obstacle.cure
    return bank.model_copy(update={"failure": with_flags(failure)})


def without_items(to_drop: list[str]) -> str:
    """Return the words that follow "fit for use", if some items must go first."""
    return f" without {listed(to_drop, 12)}" if to_drop else ""


@dataclass(frozen=True, repr=False)
class ScaleAnalysis:
    """One scale, or one domain by itself. `calibration.Calibration` describes the attributes that it passes on."""

    estimated: Bank  # before the verdict on it
    description: Description
    assumptions: Assumptions | None
    fit: Fit
    item_fit: pd.DataFrame | None
    curve_fit: pd.DataFrame | None  # only where S-X² cannot judge every item on every row
    answer_means: pd.DataFrame
    models: pd.DataFrame
    floor_models: pd.DataFrame | None  # the fits with a floor and without, where that matters
    dif: dict[str, Dif]
    simulation: Simulation | None
    drift_impact: DriftImpact | None
    skipped: dict[str, str]  # each step that could not be computed, and why

    @cached_property
    def bank(self) -> Bank:
        return _marked(self.estimated, self.obstacle)

    @property
    def linked(self) -> Bank | None:
        linked = linked_bank(self.bank)
        return None if linked is None else _marked(linked, self._linked_obstacle)

    @cached_property
    def agreement(self) -> dict[str, float] | None:
        return agreement(self.fit)

    @property
    def items(self) -> pd.DataFrame:
        """The statistics of steps 1 to 3, one row for each item. Those of a skipped step are empty."""
        table = self.description.items
        if self.assumptions:
            table = table.merge(self.assumptions.items, how="left")
        if self.item_fit is not None:
            table = table.merge(self.item_fit, how="left")
        table = table.reindex(columns=_ITEM_COLUMNS)
        return table if self.curve_fit is None else table.merge(self.curve_fit)

    @cached_property
    def calibration_error(self) -> CalibrationError | None:
        return calibration_error(self.fit)

    def _reliability_of(self, bank: Bank) -> float:
        """Return that of the full form. Adaptive answers would give that of their own test, so it generates others."""
        mean, sd = self.fit.population
        population = Normal.model_construct(mean=mean, sd=sd)  # an estimate may pass the limits on what users give
        if self.fit.answers.is_adaptive:
            items = list(bank.items)
            levels = Population(bank, population).draw(
                max(_GENERATED_ANSWERS // len(bank), 1000), np.random.default_rng(1)
            )[1]
        else:
            columns = [j for j, name in enumerate(self.fit.analysed.ids) if name in set(bank.ids)]
            items = [self.fit.analysed.items[j] for j in columns]
            levels = self.fit.levels.take(columns, axis=1)
        theta, se = full_scores(tabulate(items, population), levels).T
        variance = np.nanvar(theta, ddof=1)
        return float(variance / (variance + np.nanmean(se**2)))

    @cached_property
    def bank_reliability(self) -> float:
        return self._reliability_of(self.fit.bank)

    @cached_property
    def reliability(self) -> float:
        return self._reliability_of(self.fit.linked) if self.fit.linked else self.bank_reliability

    @cached_property
    def verdict(self) -> list[verdict.Criterion]:
        return [
            *verdict.of_description(self.description, self.fit.n),
            *(verdict.of_assumptions(self.assumptions) if self.assumptions else []),
            *([] if self.fit.answers.has_full_forms else [verdict.not_judged(_NEED_FULL_FORMS)]),
            *verdict.of_fit(self.fit, self.answer_means, self.item_fit, self.curve_fit),
            *(verdict.of_dif(step) for step in self.dif.values()),
        ]

    @cached_property
    def ranked_problems(self) -> list[item_advice.Problem]:
        if self.several_dimensions:  # under one dimension, the items of a small factor would all look bad
            return []
        split_by = self.estimated.group_by if self.split else None
        unsolved_dif = {by: step for by, step in self.dif.items() if by != split_by}
        return item_advice.problems(
            self.fit, self.assumptions, self.item_fit, self.curve_fit, self.answer_means, unsolved_dif
        )

    @property
    def problems(self) -> pd.DataFrame:
        return pd.DataFrame(self.ranked_problems, columns=item_advice.Problem._fields).drop(columns="weight")

    @property
    def to_drop(self) -> list[str]:
        return [problem.item for problem in self.ranked_problems if problem.action == item_advice.DROP]

    @property
    def split(self) -> str:
        """A sentence on the items that have parameters per group, if there are any."""
        items = [item.id for item in next(iter(self.estimated.groups.values()), ())]
        if not items:
            return ""
        return f"{listed(items, 30)} got separate parameters by {self.estimated.group_by}, because of DIF."

    @property
    def _has_guessing(self) -> bool:
        """Guessing makes easy and hard items look like two factors."""
        return any(item.asymptotes for item in self.fit.analysed.items)

    @property
    def several_dimensions(self) -> bool:
        """Whether further factors are both real and large. Small ones are found in most large samples."""
        step = self.assumptions
        if not (step and step.dimensions.suggested) or self._has_guessing:
            return False
        first, second = step.eigenvalues[:2]
        return bool(first < verdict.EIGENVALUE_RATIO * second or step.cfa["srmr"] > verdict.MOST_SRMR)

    @property
    def domain_options(self) -> str:
        """The options that would calibrate the factors as domains. Linking takes none, and splits no scale."""
        if self.assumptions is None or self.fit.answers.anchors or self._has_guessing:
            return ""
        return self.assumptions.dimensions.options

    @property
    def suggestion(self) -> str:
        """The advice to calibrate the factors as domains, if there are several."""
        if not self.domain_options:
            return ""
        suggestion = f"{CHANGED_SCALES} To calibrate the factors as domains, add: {self.domain_options}"
        if self.several_dimensions:
            return suggestion
        return f"Parallel analysis finds more than one factor, but the first dominates. {suggestion}"

    @property
    def obstacle(self) -> Obstacle | None:
        """Why the bank is not fit for use, and the cure. None if it is fit."""
        if not self.fit.converged:
            return Obstacle("the fit did not converge", self._drop_advice or "Do as the warning about the fit says.")
        if self.several_dimensions:
            cure = "Calibrate the factors as domains, or keep one factor's items."
            if self.fit.linked:
                cure = advice("These scales cannot be linked. Calibrate the new one without {anchors}.")
            return Obstacle("the items measure more than one trait", cure)
        if self.fit.failure and self.fit.failure.code == TOO_MUCH_DRIFT:
            return Obstacle("too many of its anchors have drifted", "Do as the warning about them says.")
        if self.fit.failure:
            cure = "Calibrate again with the option that the warning names."
            return Obstacle("it is unclear which way its scores run", cure)
        return _IMPRECISE if self.bank_reliability < _LEAST_RELIABILITY else None

    @property
    def _linked_obstacle(self) -> Obstacle | None:
        """Why the linked scale is not fit for use alone, although it is together with the anchors."""
        return _IMPRECISE_ALONE if self.obstacle is None and self.reliability < _LEAST_RELIABILITY else None

    @property
    def headline(self) -> str:
        """Whether the bank is fit for use."""
        if self.obstacle:
            return f"This bank is not fit for use, because {self.obstacle.reason}."
        text = f"This bank is fit for use{without_items(self.to_drop)}"
        if self.fit.n < verdict.ENOUGH_ROWS:
            text += f", but only provisionally: {self.fit.n} respondents are too few for stable parameters"
        if self._linked_obstacle:
            text += f". The linked scale alone is not, because {self._linked_obstacle.reason}"
        return text + "."

    @cached_property
    def _precision(self) -> str:
        """How reliable the scores are, and where."""
        information = information_table(self.fit.linked or self.fit.bank)
        theta = information.iloc[:, 0]  # by position, since an item's column may have the same name
        reliability = information.iloc[:, 3]
        precise = theta[reliability >= _GOOD_RELIABILITY]
        where = f"from θ = {precise.min():g} to {precise.max():g}" if len(precise) else "at no level of θ"
        whose = "The linked scale's own" if self.fit.linked else "Its"
        return (
            f"{whose} reliability, the share of the scores' variance that is not measurement error, is "
            f"{self.reliability:.2f}. It measures well (reliability .80 or more) {where}, where θ is the trait in "
            "standard deviations from the mean."
        )

    @property
    def conclusion(self) -> list[str]:
        sentences = [self.headline]
        if self.split:
            sentences.append(self.split)
        sentences.append(self._precision)
        if not self.fit.answers.has_full_forms:
            sentences.append(
                "Answers chose the items, so this verdict rests on the model alone. Whether the items measure one "
                "trait cannot be judged from such answers."
            )
        if self._has_guessing:
            sentences.append(
                "Guessing lowers the items' correlations, so the checks for one dimension do not count in this verdict."
            )
        sentences += self.floor_sentences
        sentences += learning_sentences(self.fit)
        error = self.calibration_error
        if error and not (error.is_anchored and error.is_negligible):
            sentences.append(error.text)
        steepest = max(item.a for item in self.bank.items)
        if steepest > item_advice.STEEP:
            sentences.append(
                f"Slopes reach {steepest:.1f}, where 1 to 4 is usual. That happens when many people give the lowest "
                "answer to everything or when items repeat each other, and it makes scores look more precise than they "
                "are."
            )
        return sentences

    @property
    def _drop_advice(self) -> str:
        if not self.to_drop:
            return ""
        return advice("Calibrate again with {drop}, which leaves out the items to drop.", drop=self.to_drop)

    @property
    def next_step(self) -> str:
        if obstacle := self.obstacle or self._linked_obstacle:
            return obstacle.cure
        if self.fit.linked:
            return "Score the new scale with its own bank, or convert its sums with the crosswalk."
        if self.to_drop:
            return self._drop_advice
        steps = [self.drift_impact.next_step] if self.drift_impact else []
        if self.fit.original:
            steps.append(
                "The added items change the bank's sum, so for published bands and cut-offs use the bank without "
                "them, in original.csv."
            )
        if steps:
            return " ".join(steps)
        if self.fit.answers.anchors:
            if self.fit.drift is not None and self.fit.drift.p.notna().all():
                return "The bank's parameters stand, so a screener that was designed for it still holds."
            return "The bank's parameters are unchanged, but those that were not tested may have drifted."
        return "No item needs to be dropped. Design a screener with this bank, or simulate an adaptive test."

    @property
    def _is_recalibration(self) -> bool:
        return self.fit.answers.anchors is not None and not self.fit.answers.is_linking

    @property
    def _floor_gain(self) -> float:
        """By how much a floor lowers BIC, or 0 if the two models were not compared."""
        if self.floor_models is None:
            return 0.0
        bic = self.floor_models.set_index("latent").bic
        return float(bic["normal"] - bic["floor"])

    @property
    def floor_sentences(self) -> list[str]:
        """Say which of the models with a floor and without is the one to use, if they were compared."""
        if self.floor_models is None:
            return []
        better, worse = ("with a floor", "without") if self._floor_gain > 0 else ("without a floor", "with one")
        sentences = [f"The model {better} fits better than the one {worse}, by {abs(self._floor_gain):,.0f} in BIC."]
        if self.fit.latent == "floor":
            sentences.insert(
                0, f"{self.fit.floor_share:.0%} are at the floor: they give the lowest answer to any item."
            )
            if self._floor_gain < 0:
                sentences.append(advice("So calibrate again without {latent}."))
        return sentences

    def _floor_or_ceiling(self, among_domains: bool) -> Finding | None:
        """Warn if many people gave only the lowest answers, or only the highest."""
        share, end = max((self.description.floor, "lowest"), (self.description.ceiling, "highest"))
        if np.isnan(share) or share < verdict.FLOOR or self._is_recalibration:
            return None
        who = f"gave the {end} answer throughout"
        if self.fit.latent == "floor" and end == "lowest":
            return None
        if self._floor_gain > 0 and self.fit.latent == "normal":
            cause = f"{share:.0%} {who}, and a model with a floor fits better. "
            again = "Calibrate this domain alone" if among_domains else "Calibrate again"
            return Finding("theta_not_normal", cause + again + advice(" with {latent}.", latent="floor"))
        if self.fit.latent == "estimated":
            message = (
                f"The answers cannot say how far out the {share:.0%} who {who} lie. That distance sets the unit of θ, "
                "so compare these slopes only with each other."
            )
            return Finding("unit_uncertain", message)
        cause = f"{share:.0%} {who}, so θ is unlikely to be normal, which can bias the parameters. "
        compare = "Calibrate this domain alone, and compare" if among_domains else "Compare"
        cure = compare + advice(" AIC and BIC with {latent}.", latent="estimated")
        return Finding("theta_not_normal", cause + cure)

    def warnings(self, among_domains: bool = False) -> list[Finding]:
        """Return what the steps warn of. `among_domains` leaves out what holds only for a bank of this scale alone."""
        warnings = [as_finding(text, "answers") for text in self.fit.answers.warnings] + self.fit.warnings
        if floor_or_ceiling := self._floor_or_ceiling(among_domains):
            warnings.append(floor_or_ceiling)
        if not among_domains:
            warnings += unmarked_self_harm(self.bank, self.fit.answers.sheet)
        for by, step in self.dif.items():
            warnings += [Finding(note.code, f"DIF by {by}: " + note, by) for note in step.notes]
        return warnings

    @property
    def summary(self) -> dict[str, Any]:
        """The figures that a calibration has for each scale."""
        step = self.assumptions
        mean, sd = self.fit.population
        groups = {name: group._asdict() for name, group in self.fit.groups.items()}
        return {
            "n_complete": self.fit.n_complete,
            "basis": self.description.basis,
            "adaptive": self.fit.answers.is_adaptive,
            "latent": {"shape": self.fit.latent, "mean": mean, "sd": sd, "floor_share": self.fit.floor_share}
            | ({"groups": groups} if groups else {}),
            "floor_models": None if self.floor_models is None else self.floor_models.to_dict("records"),
            "population": {"mean": mean, "variance": sd**2},
            "alpha": self.description.alpha,
            "floor": self.description.floor,
            "ceiling": self.description.ceiling,
            "problems": self.problems.to_dict("records"),
            "reliability": self.reliability,
            "bank_reliability": self.bank_reliability,
            "models": self.models.to_dict("records"),
            "mokken_h": step and step.mokken_h,
            "cfa": step and step.cfa,
            "polychoric_eigenvalues": step and step.eigenvalues[:3].tolist(),
            "pearson_eigenvalues": step and step.pearson_eigenvalues[:3].tolist(),
            "dif": {by: dif.flagged for by, dif in self.dif.items()},
            "dif_not_tested": {by: dif.not_tested for by, dif in self.dif.items()},
            "anchors": tuple(self.fit.answers.anchors.ids) if self.fit.answers.anchors else (),
            "metric": self.bank.metric,
            "drifted": self.fit.drifted,
            "drift_impact": self.drift_impact and self.drift_impact.summary,
            "pretest": [row._asdict() for row in self.fit.readiness],
            "calibration_error": self.calibration_error and self.calibration_error.summary,
            "agreement": self.agreement,
            "verdict": [criterion._asdict() for criterion in self.verdict],
        }
