"""The searches against a slow, obvious twin."""

from functools import cache
from itertools import product, starmap

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import bank_of, banks, generated, protocol

from catengine.cat.plan import Plan
from catengine.cat.state import ABOVE, BELOW, NO_CLASS
from catengine.cat.walk import walk_all
from catengine.compute.threads import silent
from catengine.designer import population
from catengine.designer.cards import bounds
from catengine.designer.evaluation import splits
from catengine.designer.evaluation.performance import Performance
from catengine.designer.evaluation.selection import ByTarget, Goal
from catengine.designer.evaluation.validation import ValidationSet
from catengine.designer.limits import limits_of
from catengine.designer.trees.builder import NODE_COST, Candidate, TreeBuilder
from catengine.designer.trees.search import TreeSearch


def least_cost(people, plan, candidate):
    """Items asked plus the cost of errors, by plain recursion over every set of answers."""
    below_all, above_all = people.mass.sum(axis=0)

    @cache
    def cost(answers):
        rows = np.all(
            [people.levels[:, j] == level for j, level in answers] or [np.ones(len(people.levels), bool)], axis=0
        )
        (below, above), asked = people.mass[rows].sum(axis=0), {j for j, _ in answers}
        choices = (
            [2.0**candidate.miss * above / above_all, 2.0**candidate.false_alarm * below / below_all] if answers else []
        )
        waiting = [j for j in plan.opening if j not in asked]
        leads = waiting and not answers  # an ordinary item comes before the critical one
        if below > 0 and above > 0 and len(asked) < plan.max_items:
            for j in ([] if leads else waiting[:1]) or set(range(len(plan.bank))) - asked - set(waiting):
                if not any((other, j) in plan.enemies for other in asked):
                    onward = sum(cost(answers | {(j, level)}) for level in range(len(plan.bank.items[j].codes)))
                    choices.append(onward + (0 if waiting or not answers else below + above + NODE_COST))
        return min(choices)

    return cost(frozenset())


@given(banks(3, 4), st.integers(1, 9), st.integers(1, 9), st.booleans(), st.booleans(), st.integers(2, 4))
def test_backward_induction_finds_the_least_cost(bank, miss, false_alarm, always, enemies, most):
    select = {"kind": "mfi", "never_together": [["q0", "q2"]] if enemies else []}
    rules = protocol(cut_sum=bank.lowest_sum + 2, always=["q1"] if always else [], select=select, max_items=most)
    plan, candidate = Plan(bank, rules), Candidate(miss, false_alarm)
    people = population.from_model(plan)
    assert TreeBuilder(limits_of(plan), people, exact=True).solve(candidate)[0] == pytest.approx(
        least_cost(people, plan, candidate)
    )


@pytest.mark.parametrize("seed", range(4))
def test_look_ahead_keeps_improving_and_nears_the_exact_cost(seed):
    rng = np.random.default_rng(seed)
    bank = bank_of(*((rng.uniform(1, 3), np.sort(rng.normal(0.5, 1, 2))) for _ in range(9)))
    plan, candidate = Plan(bank, protocol(cut_sum=7)), Candidate(5, 5)
    people = population.from_model(plan)
    exact = TreeBuilder(limits_of(plan), people, exact=True).solve(candidate)[0]
    grown, costs = TreeBuilder(limits_of(plan), people, exact=False), []
    for _ in range(5):
        costs.append(grown.solve(candidate)[0])
        grown.look_ahead(candidate, breadth=3)
    assert costs == sorted(costs, reverse=True) and exact - 1e-9 <= costs[-1] <= 1.02 * exact


@given(banks(4, 6), st.booleans(), st.integers(0, 9), st.booleans(), st.booleans(), st.booleans(), st.integers(1, 3))
def test_trees_are_measured_as_the_step_runs_them(bank, on_sum, log_cost, hand_over, always, enemies, least):
    target = {"cut_sum": (bank.lowest_sum + bank.highest_sum) // 2} if on_sum else {"cut": 0.0}
    rule = {"kind": "curtail"} if on_sum else {"kind": "interval", "confidence": 0.99}
    select = {"kind": "mfi-cut", "never_together": [["q0", "q2"]] if enemies else []}
    plan = Plan(bank, protocol(**target, stop=[rule], select=select, always=["q1"] * always, min_items=least))
    rng = np.random.default_rng(0)
    training = population.subsample(population.from_model(plan), 60, rng)  # so that some answers are unseen
    assume(training.mass.sum(axis=0).all())
    tree = TreeBuilder(limits_of(plan), training, exact=False).tree(Candidate(log_cost, log_cost, hand_over))
    levels = rng.integers(plan.scale.tables.levels, size=(300, len(bank)), dtype=np.int8)
    levels[rng.random(levels.shape) < 0.05] = -1
    people = ValidationSet(levels, np.zeros(300), np.zeros(300))
    length, side = people.run(plan, tree)
    tests = walk_all(plan, people.levels, tree)
    assert side.tolist() == tests.scales["side"][:, 0].tolist()
    assert length.tolist() == (tests.asked(len(bank)) & (people.levels >= 0)).sum(axis=1).tolist()


@pytest.mark.parametrize("on_sum", [True, False])
def test_remembered_endings_hold_for_other_trees(on_sum):
    bank = bank_of(*((1 + j / 4, (j / 8 - 0.6, 0.7)) for j in range(6)))
    rule = {"kind": "curtail"} if on_sum else {"kind": "interval", "confidence": 0.99}
    target = {"cut_sum": 6} if on_sum else {"cut": 0.0}
    plan = Plan(bank, protocol(**target, stop=[rule], select={"kind": "mfi-cut"}, min_items=2))
    builder = TreeBuilder(limits_of(plan), population.from_model(plan), exact=True)
    levels = np.random.default_rng(0).integers(-1, 3, size=(2000, 6), dtype=np.int8)
    people = ValidationSet(levels, np.zeros(2000), np.zeros(2000))
    for candidate in starmap(Candidate, product((0, 3, 8), (0, 3, 8), (False, True))):
        tree = builder.tree(candidate)
        length, side = people.run(plan, tree)
        tests = walk_all(plan, people.levels, tree)
        assert side.tolist() == tests.scales["side"][:, 0].tolist()
        assert length.tolist() == (tests.asked(6) & (people.levels >= 0)).sum(axis=1).tolist()


def test_building_folds_lazily_chooses_as_building_all_of_them_does():
    bank = bank_of(*((1 + j / 4, (j / 8 - 0.6, 0.7)) for j in range(6)))
    plan, levels = Plan(bank, protocol(cut_sum=6, stop=[{"kind": "curtail"}])), generated(bank, 1500).to_numpy(np.int8)
    samples = splits.from_responses(plan, levels, splits.full_form_classes(plan, levels), False, 0, True, seed=1)
    builders = [TreeBuilder(limits_of(plan), split.training, exact=True) for split in samples.all]
    lazy, eager = (TreeSearch(plan, builders, samples, Goal(0.9, 0.9, ByTarget(1, 1, 1)), False, silent) for _ in "ab")
    for search in (lazy, eager):
        search._try(starmap(Candidate, product(np.arange(1, 7, 0.5), repeat=2)))
    for trial in list(eager.trials.values()):
        eager._cross_validate(trial)
    choices = [[trial.candidate for trial in (search.best(), *search.nested_choices())] for search in (lazy, eager)]
    assert choices[0] == choices[1]
    assert sum(trial.awaits_folds for trial in lazy.trials.values()) > len(lazy.trials) / 2


def test_redrawing_an_item_multiplies_by_its_transition_matrix():
    rng = np.random.default_rng(0)
    table, probabilities, redrawn = rng.random((7, 3)), rng.dirichlet(np.ones(3)), np.empty((3, 7))
    population._redraw_last_item(table, probabilities, redrawn)
    transition = (np.eye(3) + probabilities) / 2
    assert redrawn == pytest.approx((table @ transition).T)


def test_totals_are_the_sums_over_the_rows_of_each_group():
    rng = np.random.default_rng(0)
    levels = rng.integers(3, size=(200, 1), dtype=np.int8)  # so that each level is a pattern
    cases, group = rng.random(200), rng.integers(2, size=200)
    length, side = np.array([2, 3, 5]), np.array([BELOW, NO_CLASS, ABOVE], np.int8)
    totals = ValidationSet(levels, cases, cases / 3).totals(length, side, group, 2)
    n_items, given_class = length[levels[:, 0]], side[levels[:, 0]]
    has_class, is_flagged = given_class != NO_CLASS, given_class == ABOVE
    by_row = Performance(
        n=np.ones(200),
        items=n_items,
        squared_items=n_items**2,
        cases=cases * has_class,
        caught=cases * is_flagged,
        case_items=cases * has_class * n_items,
        others=(1 - cases) * has_class,
        cleared=(1 - cases) * (given_class == BELOW),
        other_items=(1 - cases) * has_class * n_items,
        severe=cases / 3 * has_class,
        severe_caught=cases / 3 * is_flagged,
    )
    assert totals == pytest.approx(np.array([np.bincount(group, values) for values in by_row]).T)


@pytest.mark.parametrize("seed", range(5))
def test_no_move_of_one_fitted_bound_lowers_the_cost_of_a_card(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_patterns, cut = 5, 400, 5
    levels = rng.binomial(2, rng.random(n_patterns), (n_rows, n_patterns)).astype(np.int8)
    weight = rng.dirichlet(np.ones(n_patterns))
    is_case = levels.sum(axis=0) >= cut
    shares = np.array([weight * is_case, weight * ~is_case, np.zeros(n_patterns)])
    sample = bounds.Sample(levels, weight, np.ones((2, n_patterns), np.int8), shares)
    free = np.full((2, n_rows), bounds.FREE)
    card = bounds.Layout(np.arange(n_rows), np.full(n_rows, 2), np.zeros(n_rows, bool), free, 0, (cut, cut))
    costs, fitted, figures = np.full((7, 3), 20.0), np.empty((6, 2, n_rows), np.int64), np.empty((6, 4))
    work = bounds.workspace(sample, n_rows, 2 * n_rows)
    bounds.fit_bounds(sample, card, np.ones(3), np.zeros(6), costs, fitted, figures, work)

    def cost(low, high):
        totals = levels.T.cumsum(axis=1)
        last = ((totals <= low) | (totals >= high)).argmax(axis=1)
        is_flagged = totals[np.arange(n_patterns), last] >= high[last]
        return weight @ (last + 1 + 20 * (is_flagged != is_case))

    least_cost = cost(*fitted[-1])
    assert least_cost == pytest.approx(figures[-1] @ [1, 20, 20, 20])
    for side, row, change in product(range(2), range(n_rows - 1), (-1, 1)):
        moved = fitted[-1].copy()
        moved[side, row] += change
        assert cost(*moved) >= least_cost - 1e-3


def test_smoothing_by_table_is_the_limit_of_smoothing_by_copies():
    bank = bank_of(*[(1.5, (-0.5, 0.5))] * 4)
    plan, levels = Plan(bank, protocol(cut_sum=4)), generated(bank, 3000).to_numpy(np.int8)
    exact, copied = (population.smoothed(plan, levels, None, kind, np.random.default_rng(2)) for kind in (True, False))
    shares = [{tuple(row): mass.sum() for row, mass in zip(*people[:2], strict=True)} for people in (exact, copied)]
    assert len(shares[0]) == 3**4 and shares[1] == pytest.approx(shares[0], abs=6e-4)


def test_rounding_in_the_weights_does_not_change_a_subsample():
    rng = np.random.default_rng(0)
    levels = np.array(list(np.ndindex(4, 4, 4, 4, 4)), np.int8)
    is_case = levels.sum(axis=1) >= 8
    weight = rng.dirichlet(np.ones(len(levels)))
    samples = set()
    for _ in range(20):
        mass = (weight * rng.normal(1, 1e-15, len(weight)))[:, None] * np.column_stack([~is_case, is_case])
        samples.add(
            population.subsample(
                population.Population(levels, mass, 0.0), 200, np.random.default_rng(1)
            ).levels.tobytes()
        )
    assert len(samples) == 1
