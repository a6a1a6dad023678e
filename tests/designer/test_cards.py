"""The design of scorecards, and what trees and cards share."""

import json
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cards import by_hand, patterns, taken
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import bank_of, banks, edited, generated, protocol

import catengine as ce
from catengine.cat.card_results import card_results
from catengine.cat.plan import Plan
from catengine.cat.state import ABOVE
from catengine.designer import population
from catengine.designer.cards.archive import as_card
from catengine.designer.cards.builder import Annealing, CardBuilder
from catengine.designer.evaluation.shortcut import complete_card_results
from catengine.designer.evaluation.validation import ValidationSet
from catengine.designer.limits import limits_of

SIX = edited(bank_of(*((2.6 - j / 4, (j / 8 - 0.3, 0.6, 1.4)) for j in range(6))), q0={"critical": 1})


def figures(people, length, above):
    below_mass, above_mass = people.mass.T
    return (
        people.mass.sum(axis=1) @ length,
        above_mass @ ~above / above_mass.sum(),
        below_mass @ above / below_mass.sum(),
    )


def shortest_by_enumeration(people, cut, allowed):
    """Every order of four items with three answers, with every pair of bounds in every row."""
    best = np.inf
    pairs = [
        [
            (low, high)
            for low in range(-1, min(cut, 2 * k + 1))
            for high in range(max(low + 1, 1), min(cut, 2 * k + 1) + 1)
        ]
        for k in (1, 2, 3)
    ]
    for order in permutations(range(4)):
        totals = people.levels[:, order].cumsum(axis=1)
        for bounds in product(*pairs):
            low, high = np.array([*bounds, (cut - 1, cut)]).T
            last = ((totals <= low) | (totals >= high)).argmax(axis=1)
            length, *errors = figures(people, last + 1, totals[np.arange(len(last)), last] >= high[last])
            best = min(best, length) if all(errors <= allowed) else best
    return best


@pytest.mark.parametrize("seed", range(3))
def test_the_search_comes_near_the_card_that_enumeration_finds(seed):
    rng = np.random.default_rng(seed)
    bank = bank_of(*((rng.uniform(1, 3), np.sort(rng.normal(0.5, 0.7, 2))) for _ in range(4)))
    plan, allowed = Plan(bank, protocol(cut_sum=4)), np.array([0.05, 0.03, 1])
    people = population.from_model(plan)
    builder = CardBuilder(plan, limits_of(plan), people, rng, Annealing())
    builder.search(allowed, 4, 0.5)
    _, side, length = card_results(plan.scale, builder.card(builder.shortest(allowed)), people.levels)
    length, *errors = figures(people, length, side == ABOVE)
    assert all(errors <= allowed[:2]) and length == pytest.approx(
        shortest_by_enumeration(people, 4, allowed[:2]), abs=0.03
    )


@settings(max_examples=25)
@given(banks(3, 5), st.booleans(), st.integers(1, 3), st.integers(3, 5), st.booleans())
def test_every_card_found_is_valid_and_has_the_figures_that_induction_gave(bank, on_sum, least, most, always):
    cut = (
        {"cut_sum": bank.lowest_sum + 2} if on_sum else {"cut": float(ce.score(bank, generated(bank, 99)).theta.mean())}
    )
    rules = protocol(**cut, min_items=least, max_items=most, always=["q1"] * always)
    plan = Plan(bank, rules)
    people = population.from_model(plan)
    assume(people.mass.sum(axis=0).all())
    builder = CardBuilder(plan, limits_of(plan), people, np.random.default_rng(0), Annealing())
    builder.search(np.array([0.05, 0.05, 1]), 1, 0.3)
    for number, (*_, expected) in enumerate(builder.archive.cards):
        card = Plan(bank, rules.model_copy(update={"card": as_card(builder.card(number), plan)}))
        _, side, length = card_results(card.scale, card.scale.card, people.levels)
        assert np.array_equal(complete_card_results(card.scale.card, people.levels.T), (length, side))
        mean, *errors = figures(people, length, side == ABOVE)
        assert errors == pytest.approx([*expected[1:3]], abs=1e-6) and mean <= expected[0] + 1e-6


@pytest.mark.parametrize("shape", ["scorecard", "tree"])
def test_limits_and_the_severe_target_hold(shape):
    plain = ce.design(SIX, cut_sum=6, sensitivity=0.85, shape=shape)
    strict = ce.design(SIX, cut_sum=6, sensitivity=0.85, shape=shape, severe=8, min_items=3)
    answers = generated(SIX, 40_000, seed=9)
    severe = answers[answers.sum(axis=1) >= 8]
    before, after = (ce.simulate(SIX, one.protocol, severe).summary["sensitivity"] for one in (plain, strict))
    assert before < 0.99 and after >= 0.995 and strict.summary["severe_sensitivity"] >= 0.995
    for one, least in ((plain, 2), (strict, 3)):
        paths = [taken(SIX, one.protocol, pattern)[0] for pattern in patterns(SIX, 300)]
        assert min(map(len, paths)) == least and all(path[0] != "q0" and "q0" in path for path in paths)
        fresh = ce.simulate(SIX, one.protocol, answers).summary
        assert fresh["mean_items"] == pytest.approx(one.summary["mean_items"], abs=0.03)
    with pytest.raises(ce.InputError, match="does not open with a critical item"):
        ce.design(SIX, cut_sum=6, shape=shape, first="q0")


def test_a_choice_that_fails_on_fresh_draws_is_made_again_and_judged_on_others(monkeypatch):
    def with_hidden_cases(plan, severe_levels, seed, is_second=False):
        """The first set has some cases who give the lowest answers, so any card misses too many there."""
        answers = generated(SIX, 20_000, seed=int(is_second)).to_numpy(np.int8, copy=True)
        is_case = answers.sum(axis=1) >= 6
        if not is_second:
            answers[:2000] = 0
        return ValidationSet(answers, is_case.astype(float), np.zeros(len(answers)))

    first = ce.design(SIX, cut_sum=6, sensitivity=0.9, shape="scorecard")
    monkeypatch.setattr("catengine.designer.search.fresh_validation_set", with_hidden_cases)
    monkeypatch.setattr("catengine.designer.evaluation.selection._WIDER_MARGINS", 10)
    second = ce.design(SIX, cut_sum=6, sensitivity=0.9, shape="scorecard")
    assert second.summary["met"]
    assert second.summary["sensitivity"] > first.summary["sensitivity"]


def test_a_card_for_certainty_makes_no_error():
    design = ce.design(SIX, generated(SIX, 500), cut_sum=6, sensitivity=1, specificity=1, shape="scorecard")
    every = pd.DataFrame(product(range(4), repeat=6), columns=SIX.ids)
    assert ((ce.score(SIX, every, design.protocol).classification == "above") == (every.sum(axis=1) >= 6)).all()


def test_the_rule_of_a_fixed_form_holds_as_written_for_reversed_items():
    bank = edited(SIX, q0={"reverse": True}, q3={"reverse": True})
    people = generated(bank, 500)
    table = ce.design(bank, people, cut_sum=6, shape="scorecard").alternatives
    rule = table[table.method == "fixed short form"].setting.iloc[-1]
    assert "(3 − q0)" in rule
    above = people.eval(rule.replace("−", "-").replace("≥", ">="))
    assert list(above) == list(ce.score(bank, people)["sum"] >= 6)


def test_the_report_says_who_is_missed_and_writes_the_fixed_forms(cli):
    ce.save_bank(SIX, "six.csv")
    task = ("--cut-sum", 6, "--shape", "scorecard", "--never-together", "q1+q2", "--specificity", 0.9, "--fixed", 3)
    assert "from 0 for an item's least severe answer" in cli("design", "six.csv", *task, "--out", "out").out
    summary, table = json.loads(Path("out/summary.json").read_text("utf-8")), pd.read_csv("out/alternatives.csv")
    rules, misses = ce.load_protocol("out/protocol.toml"), summary["misses"]
    assert misses["count"] == pytest.approx((1 - summary["sensitivity"]) * summary["n_above"])
    rows = generated(SIX, 20_000, seed=3).to_dict("records")
    cases = [(row, *by_hand(SIX, rules, row)) for row in rows if sum(row.values()) >= 6]
    missed = [(row, asked) for row, asked, side in cases if side == "below"]
    at_cut = sum(sum(row.values()) == 6 for row, _ in missed) / len(missed)
    assert misses["by_distance"][0]["missed"] / misses["count"] == pytest.approx(at_cut, abs=0.08)
    for one in misses["by_item"]:
        share = sum(one["item"] not in asked and row[one["item"]] > 0 for row, asked in missed) / len(missed)
        assert one["endorsed"] / misses["count"] == pytest.approx(share, abs=0.08)
    assert table.method[:2].tolist() == ["best tree", "best scorecard"] and table.setting[1] == "chosen"
    assert "Who is missed" in Path("out/report.html").read_text("utf-8")
    forms = ce.design(
        "six.csv", cut_sum=6, shape="scorecard", never_together=[["q1", "q2"]], specificity=0.9
    ).fixed_forms
    assert [ce.load_protocol(path) for path in Path("out").glob("fixed-*")] == [forms[3]]
    for form in table[table.method == "fixed short form"].itertuples():
        fixed = forms[round(form.mean_items)]
        assert form.setting == f"{' + '.join(row.item for row in fixed.card.rows)} ≥ {fixed.card.total}"
        assert ce.simulate(SIX, fixed, n=50_000).summary["specificity"] == pytest.approx(form.specificity, abs=0.01)


@pytest.mark.parametrize(
    ("bank", "data", "specificity", "most"),
    [("phq9", "nhanes-phq9.csv", 0.99, 3.45), ("gad7", "gad-swl-spin.csv", 0.985, 2.45)],
)
def test_cards_built_on_even_ids_meet_their_targets_on_odd_ids(shared, bank, data, specificity, most):
    bank, frame = ce.load_bank(bank), pd.read_csv(shared / "data" / data)
    design = ce.design(bank, frame[frame.id % 2 == 0], cut_sum=10, specificity=specificity, shape="scorecard")
    found = ce.simulate(bank, design.protocol, frame[frame.id % 2 == 1]).summary
    assert found["mean_items"] <= most and found["sensitivity"] >= 0.95 and found["specificity"] >= specificity


def test_the_bss_card_is_near_the_bound_for_any_test():
    bank = ce.load_bank("bss-nl")
    design = ce.design(bank, cut_sum=3, sensitivity=0.99, specificity=0.98, shape="scorecard")
    found = ce.simulate(bank, design.protocol, n=200_000, seed=5).summary
    # simulations/bss_lower_bound.py shows that no test that opens with an ordinary item can ask fewer than 5.89.
    assert 5.89 < found["mean_items"] < 6.15 and found["sensitivity"] >= 0.99 and found["specificity"] >= 0.98


def test_a_long_scale_and_a_small_sample_give_a_short_card(shared):
    """With 87 cases, one unusual respondent must not force a card that asks nearly everything."""
    frame = pd.read_csv(shared / "data/promis-anxiety.csv")[[f"R{j}" for j in range(1, 27)]]
    bank = ce.fit(frame[::2], last_code=5).bank
    design = ce.design(bank, frame[::2], cut_sum=55, shape="scorecard")
    found = ce.simulate(bank, design.protocol, frame[1::2]).summary
    assert found["mean_items"] < 12 and found["sensitivity"] >= 0.95 and found["specificity"] >= 0.98
