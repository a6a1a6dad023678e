"""The limit on exposure, and rotation over a person's sessions."""

from collections import Counter

import numpy as np
import pytest
from blueprints import described_bank, pool

import catengine as ce

BANK = described_bank(np.random.default_rng(4), 20, critical=[7])
DIARY = ce.Protocol(max_items=4, select={"kind": "mfi", "avoid_repeats": 2})


def finished(session, answer_of=lambda name: 1):
    while item := session.next_item():
        session.answer(item.id, answer_of(item.id))
    return session


def course(bank, protocol, n_sessions):
    results = []
    for _ in range(n_sessions):
        results.append(finished(ce.Session(bank, protocol, earlier=results)).result)
    return results


@pytest.mark.parametrize("has_blueprint", [False, True])
def test_no_item_of_the_fatigue_pool_goes_to_more_than_the_limit(shared, has_blueprint):
    bank, protocol = pool(shared, "fatigue_95")
    protocol = protocol if has_blueprint else ce.Protocol(max_items=12)
    result = ce.simulate(bank, protocol.override(max_exposure=0.25), n=20_000, seed=5)
    constrained, free = result.cost.to_dict("records")
    assert 0.22 < constrained["highest_exposure"] < 0.26
    assert free["highest_exposure"] == 1
    assert constrained["overlap"] < free["overlap"] / 2
    assert result.summary.get("rules_broken", 0) == 0
    assert result.warnings == []


def test_sessions_keep_the_limit_ask_the_critical_item_and_resume_with_the_same_items():
    protocol = ce.Protocol(max_items=4).override(max_exposure=0.3)
    simulated = ce.simulate(BANK, protocol, n=600)
    levels = simulated.runner.source[slice(0, 600)].levels
    counts = Counter()
    for row, answers in zip(simulated.respondents.itertuples(), levels, strict=True):
        session = ce.Session(BANK, protocol, seed=row.seed)
        while item := session.next_item():
            session.answer(item.id, int(answers[BANK.ids.index(item.id)]))
            session = ce.Session.from_json(BANK, protocol, session.to_json())
        assert " ".join(session.responses) == row.items
        counts.update(session.responses.keys())
    (critical, n_critical), (_, n_next) = counts.most_common(2)
    assert (critical, n_critical) == ("q7", 600)
    assert n_next < 0.35 * 600


def test_a_limit_that_the_bank_is_too_small_for_is_a_fault_that_can_be_forced():
    protocol = ce.Protocol(max_items=10).override(max_exposure=0.3)
    with pytest.raises(ce.InputError, match="too few items to keep each under"):
        ce.Session(BANK, protocol)
    assert finished(ce.Session(BANK, protocol, force=True)).result.n_items == 10


def test_an_item_that_the_rules_imply_is_exempt_from_the_limit():
    rules = [{"items": ["q0", "q1"], "min": 1}, {"items": ["q1"], "max": 0}]
    result = ce.simulate(BANK, ce.Protocol(max_items=4, blueprint=rules).override(max_exposure=0.3), n=2000)
    assert result.warnings == []
    assert list(result.exposure.query("share > 0.35")["item"]) == ["q0", "q7"]


def test_a_population_that_differs_from_the_prior_is_warned_of_and_can_be_stated():
    protocol, patients = ce.Protocol(max_items=3).override(max_exposure=0.2), ce.Normal(mean=2, sd=0.5)
    bank = described_bank(np.random.default_rng(4), 60)
    for stated, is_warned in ((None, True), (patients, False)):
        result = ce.simulate(bank, protocol.override(exposure_population=stated), n=4000, population=patients)
        assert any("although max_exposure is 0.2" in text for text in result.warnings) == is_warned


def test_rotation_avoids_the_last_sessions_items_but_never_the_critical_one():
    tests = [set(result.answers) for result in course(BANK, DIARY, 6)]
    for number in range(2, 6):
        assert tests[number] & (tests[number - 1] | tests[number - 2]) == {"q7"}
    assert len(tests[3] & tests[0]) > 1


def test_when_too_few_items_are_left_the_oldest_come_back_first():
    bank = described_bank(np.random.default_rng(4), 9)
    first, second, third = (set(result.answers) for result in course(bank, DIARY, 3))
    assert (len(third), len(third & first), len(third & second)) == (4, 3, 0)


def test_earlier_sessions_are_saved_and_never_enter_the_score():
    session = ce.Session(BANK, DIARY, earlier=course(BANK, DIARY, 3))
    session.answer(session.next_item().id, 0)
    resumed = finished(ce.Session.from_json(BANK, DIARY, session.to_json()))
    assert resumed.log == finished(session).log
    assert resumed.result.theta == pytest.approx(ce.Session.from_log(BANK, DIARY, session.log, seed=0).result.theta)


def test_rotation_holds_in_each_domain_and_gives_way_to_a_blueprint():
    bank = described_bank(np.random.default_rng(4), 24, "ab")
    protocol = DIARY.override(avoid_repeats=1, blueprint=[{"items": ["q0"], "min": 1}])
    first, second = course(bank, protocol, 2)
    assert set(first.answers) & set(second.answers) == {"q0"}


@pytest.mark.parametrize("more", [{}, {"max_exposure": 0.4}, {"blueprint": [{"where": {"topic": "x"}, "min": 2}]}])
def test_simulated_occasions_are_sessions_that_are_given_the_earlier_results(more):
    protocol = DIARY.override(**more)
    occasions = list(ce.simulate(BANK, protocol, n=12, occasions=4).runner.occasions(slice(0, 12)))
    for person in range(12):
        results = []
        for people, tests in occasions:
            session = ce.Session(BANK, protocol, seed=people.seeds[person], earlier=results)
            results.append(
                finished(session, dict(zip(BANK.ids, people.levels[person].tolist(), strict=True)).get).result
            )
            assert list(session.responses) == [BANK.ids[j] for j in tests.path[person]]


def test_the_table_of_occasions_shows_repeats_with_rotation_and_without():
    table = ce.simulate(BANK, DIARY, n=2000, occasions=3).occasions.set_index(["avoid_repeats", "occasion"])
    assert table.repeating[2, 3] == 0
    assert table.repeating[0, 3] > 0.7
    assert table.true_rmse[2, 1] == table.true_rmse[0, 1]
    assert table.true_rmse[2, 3] > table.true_rmse[0, 3]
