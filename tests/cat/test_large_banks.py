"""The shortcuts that keep large banks fast, each against the slow and obvious way."""

import gc
import runpy
import weakref
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import twins
from hypothesis import given, settings
from hypothesis import strategies as st
from protocols import generated_bank
from scipy.special import softmax
from support import bank_of, generated, protocol

import catengine as ce
from catengine.cat.classes import likeliest_bands
from catengine.cat.plan import Plan
from catengine.cat.predict import totals_of
from catengine.cat.score import full_scores
from catengine.cat.totals import predicted_sums
from catengine.irt.draw import Respondents
from catengine.irt.models import log_curves, parameters, precision_curves
from catengine.irt.tables import tabulate

GRID = np.linspace(-10, 10, 4001)


def large_bank(rng, size, kind):
    """Items of two categories, of one model, or of every kind. Every tenth is a copy of the one before it."""
    items = []
    for j in range(size):
        steps = 1 if kind == "binary" else rng.integers(1, 6)
        model = rng.choice(["grm", "gpcm"]) if kind == "mixed" else "gpcm" if kind == "gpcm" else "grm"
        b = rng.normal(0, 1.3) + np.cumsum(rng.uniform(0.1, 1, steps)) - 0.3 * steps
        item = items[-1] if j % 10 == 9 else {"a": rng.uniform(0.4, 3.5), "b": b, "model": model, "first_code": 0}
        items.append(item | {"id": f"q{j}"})
    return ce.Bank(items=items)


def exact_scores(bank, levels):
    """Each row's posterior mean and SD on a very fine grid."""
    log_p = log_curves(parameters(bank.items), GRID)
    logs = [sum(log_p[j, level] for j, level in enumerate(row) if level >= 0) - GRID**2 / 2 for row in levels]
    weights = softmax(logs, axis=1)
    mean = weights @ GRID
    return np.column_stack([mean, np.sqrt(weights @ GRID**2 - mean**2)])


def levels_of(bank, answers):
    return [answers.get(name, -1) for name in bank.ids]


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from(["binary", "grm", "mixed"]), st.sampled_from(["eap", "wle"]))
def test_each_item_is_the_most_informative_of_the_whole_bank(seed, kind, estimator):
    rng = np.random.default_rng(seed)
    bank = large_bank(rng, 300, kind)
    start = rng.choice([0, 4.9, -7])  # the last lies outside the ranking
    session = ce.Session(
        bank, protocol(max_items=25, estimator=estimator, select={"kind": "mfi", "start_theta": start})
    )
    answers = generated(bank, 1, theta=rng.normal(0, 2, 1)).iloc[0]
    theta = start
    while item := session.next_item():
        information = precision_curves(parameters(bank.items), np.array([theta])).information[:, 0]
        information[bank.indices(session.responses)] = 0
        assert item.id == bank.ids[information.argmax()]
        session.answer(item.id, int(answers[item.id]))
        theta = session.result.theta


@pytest.mark.parametrize("kind", ["binary", "grm", "mixed"])
@pytest.mark.parametrize("length", [1, 5, 30])
def test_a_short_test_of_a_large_bank_is_scored_exactly_on_its_coarser_grid(kind, length):
    bank = large_bank(np.random.default_rng(length), 400, kind)
    rules = protocol(max_items=length)
    plan = Plan(bank, rules)
    assert len(plan.arrays.tables.nodes) < len(plan.scale.tables.nodes)
    rows = ce.simulate(bank, rules, generated(bank, 9, theta=np.linspace(-8, 8, 9))).respondents
    answers = generated(bank, 9, theta=np.linspace(-8, 8, 9)).to_dict("records")
    asked = [{name: row[name] for name in items.split()} for row, items in zip(answers, rows["items"], strict=True)]
    expected = exact_scores(bank, [levels_of(bank, row) for row in asked])
    assert rows[["theta", "se"]].to_numpy() == pytest.approx(expected, abs=1e-6)


def test_a_log_with_more_answers_than_the_limit_is_scored_exactly():
    bank = bank_of(*((2.5, (j / 1000,)) for j in range(400)))
    answers = {name: int(j % 3 == 0) for j, name in enumerate(bank.ids)}
    result = ce.Session.from_log(bank, protocol(max_items=3), answers.items(), seed=0).result
    assert (result.theta, result.se) == pytest.approx(exact_scores(bank, [levels_of(bank, answers)])[0], abs=1e-6)


@pytest.mark.parametrize("kind", ["binary", "gpcm", "grm", "mixed"])
@pytest.mark.parametrize(("size", "n_people"), [(7, 6000), (60, 1100), (61, 1100), (700, 60)])
def test_every_way_to_score_a_full_form_equals_the_integral(kind, size, n_people):
    rng = np.random.default_rng(size)
    bank = large_bank(rng, size, kind)
    tables = tabulate(bank.items)
    levels = Respondents(bank.items).answers(rng.normal(0, 2, n_people), rng)
    levels[-1], levels[-2], levels[-3] = 0, tables.levels - 1, rng.integers(tables.levels)
    levels[-30:-20][rng.random((10, size)) < np.linspace(0.05, 0.99, 10)[:, None]] = -1
    levels[-30:-20, 0] = 1
    levels[0] = rng.choice([-1, -2], size)
    scores = full_scores(tables, levels)
    assert np.isnan(scores[0]).all()
    assert scores[-40:] == pytest.approx(exact_scores(bank, levels[-40:]), abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_quick_band_is_the_band_of_the_exact_distribution(seed):
    rng = np.random.default_rng(seed)
    scale = Plan(generated_bank(rng, 40), ce.Protocol()).scale
    levels = Respondents(scale.bank.items).answers(rng.normal(size=500), rng)
    levels[rng.random(levels.shape) < rng.random((500, 1)) ** 0.2] = rng.choice([-1, -2])
    assert np.array_equal(likeliest_bands(scale, levels), totals_of(scale, levels).band)


@pytest.mark.parametrize("size", [30, 260])
def test_the_band_rule_stops_at_the_first_band_that_is_likely_enough(size):
    bank = generated_bank(np.random.default_rng(2), size)
    rules = protocol(max_items=12, ask_critical=False, stop=[{"kind": "band", "probability": 0.8}])
    for answers in generated(bank, 10).to_dict("records"):
        session = ce.Session(bank, rules)
        while item := session.next_item():
            assert (session.result.band_probability or 0) < 0.8
            session.answer(item.id, answers[item.id])
        assert (session.result.stopped_by == "band") == (session.result.band_probability >= 0.8)


@pytest.mark.parametrize("n_thresholds", [[1] * 200, [1, 2, 1, 4, 3, 1, 1] * 9, [31, 1, 1, 5, 9, 10, 2]])
def test_the_predicted_sum_equals_the_plain_recursion(n_thresholds):
    rng = np.random.default_rng(0)
    bank = bank_of(*((rng.uniform(0.5, 3), tuple(np.sort(rng.normal(size=n)))) for n in n_thresholds))
    scale = Plan(bank, ce.Protocol()).scale
    levels = np.full((1, len(bank)), -1, np.int8)
    levels[0, 2] = 1
    sums, posterior = predicted_sums(scale.tables, scale.sums, levels)
    others = [twins.probabilities(item, scale.tables.nodes) for j, item in enumerate(bank.items) if j != 2]
    expected = np.zeros(sums.shape[1])
    for q, weight in enumerate(posterior[0]):
        expected[1 : 2 + sum(len(p) - 1 for p in others)] += weight * reduce(np.convolve, (p[:, q] for p in others))
    assert sums[0] == pytest.approx(expected, abs=1e-11)


def test_the_approximate_chances_stay_within_their_margins_on_hard_banks():
    study = runpy.run_path(str(Path(__file__).parents[2] / "simulations/sum_tails.py"))
    shares = np.concatenate([study["shares_of_the_margin"](np.random.default_rng(seed)) for seed in range(2000, 2030)])
    assert 0.05 < shares.max() < 1


def test_a_simulation_that_is_dropped_frees_its_tables():
    result = ce.simulate(ce.load_bank("phq9"), protocol(cut_sum=10), n=10)
    tables = weakref.ref(result.plan.arrays.factors)
    del result
    gc.collect()
    assert tables() is None


def test_unasked_and_skipped_items_never_make_two_rows_alike():
    scale = Plan(ce.load_bank("gad7"), protocol(cut_sum=10)).scale
    rows = np.full((2, 7), 1, np.int8)
    rows[:, :2] = [[-2, 3], [3, 2]]  # as digits, −1 would borrow from its neighbour
    answers = [{scale.bank.ids[j]: int(level) for j, level in enumerate(row) if level >= 0} for row in rows]
    expected = [twins.sum_distribution(scale.bank, row)[10:].sum() for row in answers]
    assert scale.chance_above(rows) == pytest.approx(expected, abs=1e-5)
