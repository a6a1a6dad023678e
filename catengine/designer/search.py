"""Find the recipe whose trees are shortest while they meet the goal on people who did not build them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from catengine.cat.plan import Plan
from catengine.designer.builder import Builder, Recipe
from catengine.designer.judge import Judge, Record
from catengine.threads import Progress, in_order

_COARSE = (0, 2, 4, 6, 8, 10, 13)
_PLAIN_TREE_BONUS = 1.05  # a tree that hands over cannot be printed, so it must be this much shorter to win


class Fold(NamedTuple):
    builder: Builder
    judge: Judge


@dataclass(frozen=True)
class Goal:
    sensitivity: float
    specificity: float
    margin: float  # standard errors by which an estimate should clear its target

    def shortfall(self, record: Record, z: float) -> tuple[float, float]:
        sensitivity, specificity = record.bounds(z)
        return max(self.sensitivity - sensitivity - 1e-12, 0), max(self.specificity - specificity - 1e-12, 0)


class Trial(NamedTuple):
    recipe: Recipe
    held_out: Record
    final: Record  # the tree that would be shipped, on all real rows; without any, the same as `held_out`


class Search:
    """`folds` estimate how a recipe does. `final` builds the tree that is shipped; without real rows it is the one fold."""

    def __init__(self, plan: Plan, folds: list[Fold], final: Fold, goal: Goal, progress: Progress) -> None:
        self.plan, self.folds, self.final, self.goal, self._progress = plan, folds, final, goal, progress
        self._all = folds if final is folds[0] else [*folds, final]
        self.trials: dict[Recipe, Trial] = {}

    def _try(self, recipes: Iterable[Recipe]) -> None:
        def run(job: tuple[Recipe, Fold]) -> Record | None:
            recipe, (builder, judge) = job
            tree = builder.tree(recipe)
            return None if tree is None else judge.record(*judge.run(self.plan.kernel, tree))

        new = [recipe for recipe in dict.fromkeys(recipes) if recipe not in self.trials]
        results = in_order(run, product(new, self._all))
        for recipe in new:
            records = [record for record in [next(results) for _ in self._all] if record]
            if len(records) == len(self._all):
                self.trials[recipe] = Trial(recipe, Record.pooled(records[: len(self.folds)]), records[-1])

    def _rank(self, trial: Trial) -> tuple[float, ...]:
        """Sensitivity comes before specificity, both before their margins, and all before length.

        The shipped tree must itself do as well as promised: it can fall on the other side of a jump from the folds'.
        """
        plain, careful = (
            map(max, self.goal.shortfall(trial.held_out, z), self.goal.shortfall(trial.final, z))
            for z in (0, self.goal.margin)
        )
        missed, flagged = plain
        close, nearly = careful
        length = trial.held_out.mean_items * (_PLAIN_TREE_BONUS if trial.recipe.hand_over else 1)
        return missed, close, flagged, nearly, length

    def best(self, hand_over: bool | None = None) -> Trial:
        return min((t for t in self.trials.values() if hand_over in (None, t.recipe.hand_over)), key=self._rank)

    def _refine(self, hand_over: bool, steps: Iterable[float]) -> None:
        for step in steps:
            miss, false_alarm, *_ = self.best(hand_over).recipe
            self._try(Recipe(miss + a, false_alarm + b, hand_over) for a, b in product((-step, 0, step), repeat=2))

    def _fill_gaps(self, hand_over: bool) -> None:
        """Prices move whole busy branches at once. Hold those still, and trade the rare ones at other prices."""
        miss, false_alarm, *_ = self.best(hand_over).recipe
        for step in (1, 2):  # a trunk that falls short may be made up for in the twigs
            shorter = [(miss - 0.5, false_alarm), (miss, false_alarm - 0.5)]
            self._try(Recipe(miss + step, false_alarm + step, hand_over, trunk) for trunk in shorter)
        for step in (2, 1, 0.5, 0.25):
            best = self.best(hand_over).recipe
            trunk = best.trunk or (best.miss, best.false_alarm)
            moves = ((-step, 0), (0, -step), (-step, -step))
            self._try(Recipe(best.miss + a, best.false_alarm + b, hand_over, trunk) for a, b in moves)

    def _look_ahead(self, recipes: list[Recipe]) -> None:
        def improve(fold: Fold) -> None:
            for recipe in recipes:
                fold.builder.look_ahead(recipe, breadth=3)

        list(in_order(improve, self._all))
        self.trials.clear()  # the same recipes now give other trees

    def run(self, can_hand_over: bool) -> Trial:
        exact = self.final.builder.exact
        families = [False, True] if can_hand_over and not exact else [False]
        rounds = 0 if exact else 4
        around = [Recipe(price, price) for price in (4, 7)]
        for done in range(rounds):
            self._progress("Looking ahead", done + 1, rounds + 4)
            self._look_ahead(around)
            start = product(_COARSE[1::2], _COARSE[1::2], families)
            self._try([*around, *(Recipe(*recipe) for recipe in start)])
            self._refine(self.best().recipe.hand_over, (2, 1))
            best = self.best().recipe
            around = [best, best._replace(miss=best.miss - 1, false_alarm=best.false_alarm - 1)]
        self._progress("Choosing the operating point", rounds + 1, rounds + 4)
        self._try(Recipe(*recipe) for recipe in product(_COARSE, _COARSE, families))
        if can_hand_over and any(self._rank(self.best())[:-1]):
            families = [False, True]
            self._try(Recipe(price, price, True) for price in (8, 10, 13, 20))
        for hand_over in families:
            self._progress("Choosing the operating point", rounds + 2 + hand_over, rounds + 4)
            self._refine(hand_over, (1, 1, 0.5, 0.25))
            self._fill_gaps(hand_over)
        return self.best()
