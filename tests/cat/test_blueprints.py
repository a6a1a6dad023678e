"""A blueprint holds in every test, or is refused before the first."""

import json
import pickle
from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from blueprints import broken_rules, described_bank, generated_rule, pool
from protocols import tapped

import catengine as ce
from catengine.cat.plan import Plan
from catengine.cat.unfold import End, unfold
from catengine.simulation.blueprint import rule_table, rule_tally


def generated_case(seed, size=None):
    rng = np.random.default_rng(seed)
    domains = "ab" if rng.random() < 0.4 else ""
    bank = described_bank(rng, size or int(rng.integers(8, 12)), domains, critical=[3] if rng.random() < 0.5 else [])
    rules = [generated_rule(rng, bank) for _ in range(rng.integers(1, 5))]
    together = bool(domains) and rng.random() < 0.5
    if not together and rng.random() < 0.3:
        rules.append({"order_by": "part"})
    kinds = ["mfi", "mfi", "mpwi", "klp" if any("all_or_none" in rule for rule in rules) else "random"]
    select = {"kind": str(rng.choice(kinds)), "randomesque": int(rng.choice([1, 1, 3]))}
    select |= [{}, {"first": ["q0"]}, {"never_together": [["q1", "q2", "q4"]]}][rng.integers(3)]
    most = int(rng.integers(4, len(bank) + 1))
    fields = {"max_items": most, "min_items": int(rng.choice([1, 3, most])), "together": together}
    fields["stop"] = [[], [{"kind": "se", "below": 0.6}], [{"kind": "predicted-gain", "below": 0.1}]][rng.integers(3)]
    if domains and rng.random() < 0.5:
        fields["domains"] = {"a": {"min_items": 2, "max_items": len(bank) // 2}}
    return rng, bank, ce.Protocol(blueprint=rules, select=select, **fields)


def opening_of(bank, protocol):
    return {*protocol.select.first, *(item.id for item in bank.items if item.critical)}


def keeps_lengths(bank, protocol, answered):
    counts = Counter(bank.item_named(name).domain for name in answered)
    limits = [(len(answered), protocol.min_items, protocol.max_items)]
    for name in bank.domains:
        rules = protocol.domains.get(name)
        limits.append((counts[name], rules.min_items, rules.max_items) if rules else (counts[name], 1, len(bank)))
    return all(least <= count <= most for count, least, most in limits)


def any_test_meets(bank, protocol):
    for length in range(protocol.min_items, protocol.max_items + 1):
        for form in combinations(bank.ids, length):
            is_allowed = opening_of(bank, protocol) <= set(form) and keeps_lengths(bank, protocol, form)
            if is_allowed and not broken_rules(bank, protocol, form, opening=form):
                return True
    return False


def answers_of(rng, bank, skips):
    return {name: None if rng.random() < skips else int(rng.integers(3)) for name in bank.ids}


def check_case(seed, size=None):
    """Take some tests under a generated blueprint. Return whether it could be met."""
    rng, bank, protocol = generated_case(seed, size)
    try:
        ce.Session(bank, protocol)
    except ce.InputError:
        assert size or not any_test_meets(bank, protocol), seed
        return False
    opening = opening_of(bank, protocol)
    for skips, changes in ((0, 0), (0, 0.3), (0.3, 0), (0.3, 0.3), (1, 0)):
        session, pending = tapped(rng, bank, protocol, answers_of(rng, bank, skips), changes)
        assert broken_rules(bank, protocol, list(session.responses), opening) == [], seed
        assert opening <= set(session.responses), seed
        if not changes:
            assert session.result.n_items <= protocol.max_items, seed
        if not (skips or changes):
            assert keeps_lengths(bank, protocol, session.responses), seed
            domains = [bank.item_named(name).domain for name in session.responses]
            assert not protocol.together or domains == sorted(domains), seed
        taps = int(rng.integers(1, len(pending) + 1))
        resumed = ce.Session.from_log(bank, protocol, session.log[:taps], seed=session.seed)
        assert getattr(resumed.next_item(), "id", None) == pending[taps - 1], seed
    return True


def test_a_generated_blueprint_is_met_with_skips_and_changes_or_else_no_test_could_meet_it():
    could_be_met = [check_case(seed) for seed in range(150)]
    assert 0.2 < np.mean(could_be_met) < 0.9


def test_generated_blueprints_are_met_in_a_bank_that_is_larger_than_the_plan():
    assert sum(check_case(seed, size=90) for seed in range(15)) > 3


def test_the_simulator_asks_what_sessions_ask():
    n_compared = 0
    for seed in range(40):
        rng, bank, protocol = generated_case(seed)
        if not any_test_meets(bank, protocol):
            continue
        frame = pd.DataFrame([answers_of(rng, bank, 0.1) for _ in range(150)], dtype="Int64")
        result = ce.simulate(bank, protocol, frame, first_code=0, as_is=True)
        assert result.summary["rules_broken"] == 0
        for row, simulated in list(result.respondents.iterrows())[-8:]:
            session = ce.Session(bank, protocol, seed=simulated.get("seed", 0))
            while item := session.next_item():
                response = frame[item.id][row]
                session.skip(item.id) if response is pd.NA else session.answer(item.id, int(response))
            assert " ".join(session.result.answers) == simulated["items"]
            n_compared += 1
    assert n_compared > 100


@pytest.mark.parametrize(("name", "n", "exact_se"), [("fatigue_95", 5000, 0.180), ("science_1000", 500, 0.244)])
def test_the_published_specifications_hold_at_nearly_the_precision_of_exact_shadow_tests(shared, name, n, exact_se):
    result = ce.simulate(*pool(shared, name), n=n)
    assert result.blueprint.broken.sum() == 0
    assert result.summary["mean_se"] < 1.03 * exact_se


def test_the_report_counts_the_tests_that_break_a_rule(shared):
    bank, protocol = pool(shared, "fatigue_95")
    result = ce.simulate(bank, protocol, n=50)
    unconstrained = result.runner.under(protocol.override(blueprint=())).run(slice(0, 50))
    table = rule_table(result.plan, rule_tally(result.plan, unconstrained, np.ones(50))).set_index("rule")
    assert table.broken["C1"] == 0
    assert table.broken["C8"] > 25
    assert table.broken["C12"] > 0


@pytest.mark.parametrize("select", ["mfi", "mpwi", "klp"])
def test_a_blueprint_that_never_binds_changes_no_test(select):
    bank = described_bank(np.random.default_rng(1), 70)
    plain = ce.load_protocol("precision").override(select=select)
    loose = plain.override(blueprint=[{"where": {"topic": "x"}, "max": 20}])
    tests = [ce.simulate(bank, protocol, n=300).respondents["items"] for protocol in (plain, loose)]
    assert tests[0].equals(tests[1])


BANK = described_bank(np.random.default_rng(2), 30)


def taken(protocol, bank=BANK, skipped=()):
    answers = {name: None if name in skipped else 1 for name in bank.ids}
    return tapped(np.random.default_rng(0), bank, protocol, answers)[0]


def test_a_test_that_is_precise_goes_on_for_its_minimums_and_no_further():
    plain = ce.Protocol(stop={"kind": "se", "below": 0.5})
    asked = list(taken(plain).responses)
    weakest = [item.id for item in sorted(BANK.items, key=lambda item: item.a)[:5]]
    session = taken(plain.override(blueprint=[{"items": weakest, "min": 2}]))
    assert list(session.responses)[:-2] == asked
    assert set(list(session.responses)[-2:]) <= set(weakest)
    assert session.result.stopped_by == "se"


def test_a_skipped_item_is_replaced_where_the_maximum_leaves_room():
    names = ["q0", "q1", "q2"]
    for most, n_shown in ((1, 1), (2, 2), (3, 3)):
        protocol = ce.Protocol(max_items=2, blueprint=[{"items": names, "min": 1, "max": most}])
        assert len(set(taken(protocol, skipped=names).responses) & set(names)) == n_shown


def test_items_that_go_together_are_asked_when_they_are_worth_it():
    best = list(taken(ce.Protocol(max_items=3)).responses)
    assert set(taken(ce.Protocol(max_items=3, blueprint=[{"items": best, "all_or_none": True}])).responses) == set(best)


def in_testlets():
    """Twenty testlets of five items, each of about one difficulty."""
    bank = ce.Bank(items=sorted(described_bank(np.random.default_rng(6), 100).items, key=lambda item: item.b[0]))
    return bank, [{"items": bank.ids[first : first + 5], "all_or_none": True} for first in range(0, 100, 5)]


def test_a_testlet_is_finished_before_the_next_is_chosen_for_the_answers_so_far():
    bank, rules = in_testlets()
    tests = ce.simulate(bank, ce.Protocol(max_items=10, blueprint=rules), n=200).respondents["items"]
    testlets = {tuple(bank.ids.index(name) // 5 for name in test.split()) for test in tests}
    assert {(len(set(order[:5])), len(set(order[5:]))) for order in testlets} == {(1, 1)}
    assert len(testlets) > 2


def test_testlets_keep_a_limit_on_exposure():
    bank, rules = in_testlets()
    result = ce.simulate(bank, ce.Protocol(max_items=10, blueprint=rules, select={"max_exposure": 0.3}), n=4000)
    assert result.warnings == []
    assert result.summary["highest_exposure"] < 0.32


def test_domains_stay_together_when_an_early_one_needs_more_than_its_share():
    bank = described_bank(np.random.default_rng(3), 24, "ab")
    protocol = ce.Protocol(max_items=8, together=True, blueprint=[{"where": {"domain": "a"}, "min": 6}])
    assert [bank.item_named(name).domain for name in taken(protocol, bank).responses] == list("aaaaaabb")


def test_a_refusal_names_the_rules_that_conflict_and_no_others():
    rules = [
        {"where": {"topic": "z"}, "max": 3},
        {"where": {"topic": "x"}, "min": 4, "name": "sleep"},
        {"items": ["q1", "q2"], "max": 1},
        {"where": {"topic": "y"}, "min": 3},
    ]
    with pytest.raises(ce.InputError) as refusal:
        ce.Session(BANK, ce.Protocol(max_items=6, blueprint=rules), force=True)
    assert str(refusal.value) == (
        "No test can meet the blueprint, because these conflict: the length (1 to 6 items); rule sleep (at least 4 "
        "items with topic = x); rule 4 (at least 3 items with topic = y). Loosen one."
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"blueprint": [{"where": {"topik": "x"}, "max": 1}]}, "no column 'topik'. Did you mean topic"),
        ({"blueprint": [{"where": {"topic": "w"}, "max": 1}]}, "No item of bank bank has topic = w"),
        ({"blueprint": [{"items": ["q99"], "max": 1}]}, "no item 'q99'"),
        ({"blueprint": [{"items": [], "max": 1}]}, "at least 1 item"),
        ({"blueprint": [{"items": ["q1"]}]}, "needs either limits"),
        ({"blueprint": [{"items": ["q1"], "min": 2}]}, "cannot meet rule 1"),
        ({"blueprint": [{"min": 3, "max": 2}]}, "above max"),
        ({"blueprint": [{"max": 2}, {"min": -1}]}, "rule 2: 'min' must be a number of 0 or more"),
        ({"blueprint": [{"item": ["q1"], "max": 1}]}, "rule 1: unknown key 'item'. Did you mean items"),
        ({"blueprint": [{"items": ["q1", "q2"], "all_or_none": True}], "select": "random"}, "not at random"),
        ({"max_exposure": 0.5}, r"belongs under \[select\]"),
        ({"blueprint": [{"min": 0.5}]}, "whole numbers"),
        ({"blueprint": [{"sum": "topic", "max": 9}]}, "must hold numbers"),
        ({"blueprint": [{"where": {"words": {"over": 2}}, "max": 1}]}, "unknown test 'over'"),
        ({"blueprint": [{"items": ["q1"], "max": 0}], "always": ["q1"]}, "asking q1 of everyone"),
        ({"blueprint": [{"max": 3}], "select": "fixed"}, "short-form --blueprint"),
        ({"blueprint": [{"order_by": "part"}], "together": True}, "one order"),
    ],
)
def test_a_faulty_blueprint_is_refused_by_its_cause(fields, message):
    with pytest.raises(ce.InputError, match=message):
        ce.Session(BANK, ce.Protocol(**fields))


def test_a_misspelt_value_among_others_is_warned_of():
    protocol = ce.Protocol(max_items=3, blueprint=[{"where": {"topic": ["X", "why"]}, "max": 1}])
    assert "topic = why, which no item has" in ce.simulate(BANK, protocol, n=5).warnings[0]
    assert "topic = why, which no item has" in ce.short_form(BANK, 3, blueprint=protocol).conclusion[-1]


def test_a_log_of_other_items_is_completed_to_a_test_that_meets_the_blueprint():
    protocol = ce.Protocol(max_items=6, blueprint=[{"where": {"topic": [t]}, "min": 2, "max": 2} for t in "xyz"])
    session = ce.Session.from_log(BANK, protocol, [("q0", 1), ("q3", 1), ("q1", 0)], seed=0)
    while item := session.next_item():
        session.answer(item.id, 1)
    assert broken_rules(BANK, protocol, list(session.responses)) == []


def test_a_log_that_broke_a_rule_still_ends_with_a_result_and_its_flag():
    bank = described_bank(np.random.default_rng(2), 12, critical=[5])
    protocol = ce.Protocol(max_items=5, blueprint=[{"where": {"topic": ["x"]}, "max": 1}])
    session = ce.Session.from_log(bank, protocol, [("q0", 1), ("q3", 1)], seed=0)
    while item := session.next_item():
        session.answer(item.id, 1)
    assert (session.result.n_items, session.flags) == (5, ("q5",))
    assert not {"q6", "q9"} & set(session.responses)


def test_a_copied_session_goes_on_as_the_original_does(shared):
    bank, protocol = pool(shared, "fatigue_95")
    session = ce.Session(bank, protocol)
    for code in (4, 0, 3):
        session.answer(session.next_item().id, code)
    session.change(session.log[0][0], 0)
    assert pickle.loads(pickle.dumps(session)).next_item() == session.next_item()


def test_a_saved_session_refuses_a_bank_whose_columns_moved_items_between_rules():
    protocol = ce.Protocol(max_items=4, blueprint=[{"where": {"part": 1}, "min": 1}])
    saved = taken(protocol).to_json()
    relabelled = ce.Bank(items=[dict(item) | {"attributes": {"part": 1}} for item in BANK.items])
    assert ce.Session.from_json(BANK, protocol, saved).log == tuple(map(tuple, json.loads(saved)["log"]))
    with pytest.raises(ce.InputError, match="columns that the blueprint names have changed"):
        ce.Session.from_json(relabelled, protocol, saved)


def test_every_path_of_the_written_out_tree_meets_the_blueprint():
    protocol = ce.Protocol(max_items=4, blueprint=[{"where": {"topic": [t]}, "min": 1} for t in "xyz"])
    nodes = unfold(Plan(BANK, protocol))

    def paths(number):
        node = nodes[number]
        return [[]] if isinstance(node, End) else [[node.item, *rest] for to in node.next for rest in paths(to)]

    assert len(paths(0)) == 3**4
    assert not any(broken_rules(BANK, protocol, path) for path in paths(0))


def test_a_short_form_under_a_blueprint_is_nearly_the_best_that_meets_it():
    bank = described_bank(np.random.default_rng(5), 12, critical=[3])
    protocol = ce.Protocol(blueprint=[{"where": {"topic": ["y"]}, "min": 2}, {"sum": "words", "max": 16}])
    form = ce.short_form(bank, 4, blueprint=protocol)
    allowed = [ids for ids in combinations(bank.ids, 4) if "q3" in ids and not broken_rules(bank, protocol, ids)]
    best = min(ce.short_form(ce.Bank(items=bank.items_named(ids)), 4).summary["se"] for ids in allowed)
    assert tuple(sorted(form.bank.ids, key=bank.ids.index)) in allowed
    assert form.summary["se"] < 1.01 * best
