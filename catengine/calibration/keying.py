"""Which items a fit reverses. That decides the sums, the flags, and whether a high score is the severe one.

`inputs.checks.reversal` judges the directions. Here they are applied to a fit, and put into words.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from catengine.compute.arrays import Bools, Floats
from catengine.errors import listed
from catengine.findings import Finding, advice, joined
from catengine.inputs.answers import Answers
from catengine.inputs.checks.reversal import FittedDirections, fitted_directions, flags_the_wrong_people
from catengine.inputs.checks.reversal_findings import leave_critical_alone
from catengine.inputs.checks.verdict import if_right_as_it_is, refuse_or_warn
from catengine.spec.bank import Bank
from catengine.spec.item import Item

if TYPE_CHECKING:
    from catengine.calibration.fitting.em import EM

_CHOSEN_BY_SUM = "as can happen by chance, or among people who were chosen by their sum"
_MOST_NAMED = 30


def _are_new(answers: Answers) -> Bools:
    return np.array([question.is_new for question in answers.questions])


@dataclass(frozen=True)
class Keying:
    """The direction of each item of a fit, anchors included."""

    answers: Answers
    directions: FittedDirections
    turned: Bools  # the items that the bank scores otherwise than they were read

    @classmethod
    def of_fit(cls, answers: Answers, em: "EM[Any]", covariance: Floats | None) -> "Keying":
        """Judge the items by their fitted slopes. Under `as_is`, none is turned."""
        is_new = _are_new(answers)
        slopes = np.ones(len(is_new))  # an anchor rises
        errors = np.zeros(len(is_new))
        n_new = int(is_new.sum())
        fitted_slopes = em.x[:n_new, 0]
        if em.one_slope:  # a shared slope says nothing of one item
            slopes[is_new] = em.first_slopes[:n_new]
            errors[is_new] = np.inf
        else:
            slopes[is_new] = fitted_slopes
            if covariance is not None and n_new:
                errors[is_new] = np.sqrt(covariance[:n_new, 0, 0])
        directions = fitted_directions(answers.levels, slopes, errors, answers.is_adaptive)
        turned = np.zeros(len(is_new), bool)
        if not answers.sheet.reading.as_is:
            turned[is_new] = directions.reversed[is_new] & (fitted_slopes < 0)
            turned &= [question.pretest is None for question in answers.questions]  # their bank states their direction
        return cls(answers, directions, turned)

    @property
    def _reversed_as_read(self) -> Bools:
        return np.array([question.reverse for question in self.answers.questions])

    def _names(self, chosen: Bools) -> list[str]:
        return [name for name, is_chosen in zip(self.answers.ids, chosen, strict=True) if is_chosen]

    def _give_reverse(self, to_reverse: Bools) -> str:
        names = self._names(to_reverse & _are_new(self.answers))
        return advice("give {reverse}", reverse=names) if names else advice("leave out {reverse}")

    def _cures_for_direction(self, is_critical: Bools) -> str:
        """Say how to settle the scale's direction, in each way that leaves the critical items as they were read."""
        sentences = []
        for changed in (self.directions.against, ~self.directions.against):
            to_reverse = self._reversed_as_read != changed
            if not to_reverse.all() and not (changed & is_critical).any():
                kept = listed(self._names(~to_reverse), 3)
                sentences.append(f"If high codes are severe for {kept}, " + self._give_reverse(to_reverse) + ".")
        return joined([*sentences, if_right_as_it_is()])

    def _critical_findings(self, item: Item) -> list[Finding]:
        j = self.answers.ids.index(item.id)
        look_up = leave_critical_alone("it")
        if self.directions.reversed[j]:
            message = (
                f"The critical item {item.id} falls as most other items rise, so it is unclear which of its answers "
                f"are the severe ones. {look_up} "
                + advice("If it is the others that are worded the other way, name those in {reverse}. ")
            )
            return [Finding("critical_item_falls", message + if_right_as_it_is(), item.id)]
        if not self.answers.is_adaptive and flags_the_wrong_people(item, self.answers.levels, j):
            message = (
                f"The critical item {item.id} would flag most people, and those it spares have the higher sums. "
                f"{look_up} "
            )
            return [Finding("critical_item_flags_most", message + if_right_as_it_is(), item.id)]
        return []

    def check_critical(self, item: Item) -> list[Finding]:
        """Refuse a critical item that may flag the opposite answers. Under `as_is`, return that as a warning."""
        return refuse_or_warn(self._critical_findings(item), self.answers.sheet.reading.as_is)

    def unclear_direction(self, bank: Bank) -> Finding | None:
        """Say why the bank's scores may run the wrong way, if they may. An anchor or a critical item can settle it."""
        if not self.directions.are_divided or self.answers.sheet.reading.as_is:
            return None
        if not self.turned.any():
            message = (
                f"About half of the items fall as the others rise, {_CHOSEN_BY_SUM}. None is reversed, but such "
                "answers do not show what the items measure. "
            ) + advice(
                "Calibrate on more people, of every severity, and name any items that are worded the other way in "
                "{reverse}. "
            )
            return Finding("items_disagree", message + if_right_as_it_is())
        critical = set(bank.critical_ids)
        is_critical = np.isin(self.answers.ids, list(critical))
        if not _are_new(self.answers).all() or (is_critical & self.directions.rising).any():
            return None
        message = (
            "About half of the items fall as the others rise, so the answers do not show whether a high score is the "
            "severe one. "
        )
        return Finding("direction_unclear", message + self._cures_for_direction(is_critical))

    @property
    def warnings(self) -> list[Finding]:
        """Name the items that the bank reverses, and those that fall but keep their direction."""
        as_read = self._reversed_as_read
        warnings = []
        if names := listed(self._names(self.turned & as_read), _MOST_NAMED):
            message = (
                f"{names}: already scored like the other items, so neither the bank nor its sums reverse them. "
                + advice("Leave them out of {reverse} so that steps 1 and 2 agree.")
            )
            warnings.append(Finding("reversal_not_needed", message, names))
        if names := listed(self._names(self.turned & ~as_read), _MOST_NAMED):
            message = (
                f"{names}: scored against the other items, so the bank and its sums reverse them. If they are worded "
                "the other way, " + self._give_reverse(as_read != self.turned) + " so that steps 1 and 2 agree; if "
                "not, drop them. " + if_right_as_it_is()
            )
            warnings.append(Finding("reversed_by_fit", message, names))
        if names := listed(self._names(self.directions.against & ~self.turned), _MOST_NAMED):
            message = (
                f"{names}: they fall as the other items rise, {_CHOSEN_BY_SUM}. They keep their direction. Look up "
                "their codes in the file's codebook."
            )
            warnings.append(Finding("falling_items_kept", message, names))
        return warnings
