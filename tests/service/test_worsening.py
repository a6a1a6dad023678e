"""The alert that a patient has got worse, their one page, and the use of their last result."""

import re

import pytest
from batteries import TESTS, answers, intake, visit
from nursing import Nurse, stored_alerts
from servers import AUTH, eventually, finish, send

import catengine as ce
from catengine.service.staff import patient


@pytest.fixture
def clinic(service):
    def make(database="catengine.db", mood=None, **more_tests):
        tests = TESTS | {"mood": TESTS["mood"] | (mood or {})} | more_tests
        return service(database, tests, batteries=intake())

    return make


def summing_to(total):
    return {f"phq{n}": min(max(total - 3 * (n - 1), 0), 3) for n in range(1, 10)}


def worsened(client):
    return [alert for alert in stored_alerts(client) if alert.type == "score.worsened"]


def course(client, totals, test="mood"):
    return [visit(client, answers() | summing_to(total), test=test)["worsened"] for total in totals]


def test_a_rise_reaches_the_webhook_and_is_repeated_until_it_is_acknowledged(service, database, hook, quick):
    client = service(database, TESTS, alerts={"webhook": hook.url, "remind_minutes": 0.01})
    course(client, [1, 23])
    eventually(lambda: len(hook.accepted) >= 2)
    assert [(call["type"], call["data"]["reminder"]) for call in hook.accepted[:2]] == [
        ("score.worsened", 0),
        ("score.worsened", 1),
    ]
    assert "P1" not in hook.accepted[0]["raw"]
    alert = client.post(f"/alerts/{hook.accepted[0]['data']['alert']}/acknowledgement", headers=AUTH).json()
    assert (alert["state"], alert["participant"], alert["test"], alert["item"]) == ("acknowledged", "P1", "mood", None)


@pytest.mark.parametrize(
    ("totals", "alerts"),
    [
        ([4, 9], [False, False]),
        ([4, 10], [False, True]),
        ([4, 7, 10], [False, False, True]),  # against the first visit alone
        ([20, 4, 10], [False, False, True]),  # against the previous one alone
        ([20, 10, 14], [False, False, False]),
    ],
)
def test_it_follows_the_banks_threshold_against_the_previous_visit_and_the_first(clinic, totals, alerts):
    client = clinic()
    assert course(client, totals) == alerts
    assert len(worsened(client)) == sum(alerts)


def test_a_visit_with_no_answer_is_not_the_previous_one(clinic):
    client = clinic()
    course(client, [20, 2])
    visit(client, {}, test="mood")
    assert course(client, [9]) == [True]


def test_an_unverified_result_is_compared_with_nothing(clinic):
    client = clinic()
    course(client, [0])
    finish(client, summing_to(24), test="mood", participant="P1")
    finish(client, summing_to(0), test="mood", participant="P2")
    visit(client, summing_to(24), "P2", "mood")
    assert worsened(client) == []


def test_two_scales_that_worsen_raise_one_alert_that_names_both(clinic, database):
    nurse = Nurse(clinic(database))
    visit(nurse.client, answers())
    visit(nurse.client, answers(mood=2, worry=3))
    assert len(worsened(nurse.client)) == 1
    assert re.findall(r"Rose from 0 at the previous visit to (\d+)", nurse.read()) == ["16", "21"]


def answer_test(client, state, code):
    test = state["item"]["test"]
    while state["item"] and state["item"]["test"] == test:
        state = send(client, state, 0 if state["item"]["id"] == "phq9" else code).json()
    return state


def half_a_worse_visit(client):
    visit(client, answers())
    begun = client.post("/sessions", json={"test": "intake", "participant": "P1"}, headers=AUTH).json()
    return answer_test(client, begun, 2)


def test_a_scale_that_worsens_later_in_the_visit_cannot_be_acknowledged_unseen(clinic):
    nurse = Nurse(clinic())
    state = half_a_worse_visit(nurse.client)
    (alert,) = worsened(nurse.client)
    answer_test(nurse.client, state, 3)
    assert nurse.post(f"/alerts/{alert.id}", repeats=0, note="Phoned").status_code == 409


def test_a_scale_that_worsens_after_the_acknowledgement_raises_a_new_alert(clinic):
    nurse = Nurse(clinic())
    state = half_a_worse_visit(nurse.client)
    nurse.post(f"/alerts/{worsened(nurse.client)[0].id}", repeats=0, note="Phoned").raise_for_status()
    answer_test(nurse.client, state, 3)
    assert [alert.state for alert in worsened(nurse.client)] == ["acknowledged", "open"]


def test_changed_answers_neither_remove_the_alert_nor_repeat_it(clinic):
    nurse = Nurse(clinic())
    state = half_a_worse_visit(nurse.client)
    for n in range(1, 9):
        send(nurse.client, state, 0, f"phq{n}", "changes").raise_for_status()
    assert [(alert.state, alert.repeats) for alert in worsened(nurse.client)] == [("open", 0)]
    assert "until an answer was changed" in nurse.read()


def test_a_clinic_can_add_a_band_and_turn_the_rule_off(clinic):
    client = clinic(mood={"alert_band": "Moderately severe", "alert_worsening": False})
    assert course(client, [16, 22, 14, 15, 0, 14]) == [True, False, False, True, False, False]


def test_a_band_that_the_bank_lacks_is_refused(clinic):
    with pytest.raises(ce.InputError, match="no band 'bad'"):
        clinic(mood={"alert_band": "bad"})


def test_one_bank_is_one_course_alone_in_a_battery_and_as_a_domain(clinic, tmp_path):
    ce.save_bank(ce.join_banks({"low": ce.load_bank("phq9"), "tense": ce.load_bank("gad7")}), tmp_path / "both.csv")
    nurse = Nurse(clinic(both={"bank": "both.csv", "protocol": "full"}))
    visit(nurse.client, answers(mood=2), test="mood")
    visit(nurse.client, answers(mood=1, worry=1))
    assert visit(nurse.client, answers(worry=3), test="both")["worsened"]
    page = nurse.read(nurse.links()[-1])  # of the first visit, which had no GAD-7
    assert page.count("Scores over time: ") == 2
    changes = re.findall(r"[+-]\d+, reliable \w+", page)
    assert changes == [
        "-8, reliable fall",
        "-16, reliable fall",
        *["-8, reliable fall"] * 2,
        *["+14, reliable rise"] * 2,
    ]


def test_a_long_course_is_still_measured_from_its_first_visit(clinic, monkeypatch):
    monkeypatch.setattr(patient, "MOST_VISITS", 2)
    nurse = Nurse(clinic())
    assert course(nurse.client, [0, 3, 4, 5, 6])[-1]
    assert "+1, not reliable +6, reliable rise" in nurse.read(nurse.links()[0])


def adaptive_visits(client):
    """Return the items of a second visit, after a severe first one."""
    return [visit(client, answers(worry=code), test="short")["shown"] for code in (3, 2)]


@pytest.fixture
def short(write):
    return {
        "bank": "gad7",
        "protocol": str(write("short.toml", "max_items = 3\n[select]\nkind = 'mfi'\nstart_theta = -2")),
    }


def test_the_last_result_chooses_the_items_as_it_does_in_a_session(clinic, short, database):
    bank, protocol, earlier, expected = ce.load_bank("gad7"), ce.load_protocol(short["protocol"]), None, []
    for code in (3, 2):
        session = ce.Session(bank, protocol, earlier=earlier)
        while item := session.next_item():
            session.answer(item.id, code)
        earlier = session.result
        expected.append(list(session.responses))
    assert expected[0][0] != expected[1][0]
    assert adaptive_visits(clinic(database, short=short)) == expected


def test_a_patients_visits_rotate_their_items_as_sessions_do(clinic, write, database):
    rules = "max_items = 2\nblueprint = [{ where = { id = ['gad1', 'gad2'] }, max = 1 }]\n"
    path = write("diary.toml", rules + "[select]\nkind = 'mfi'\navoid_repeats = 2")
    bank, protocol, results = ce.load_bank("gad7"), ce.load_protocol(path), []
    client = clinic(database, diary={"bank": "gad7", "protocol": str(path)})
    for _ in range(4):
        session = ce.Session(bank, protocol, earlier=results)
        while item := session.next_item():
            session.answer(item.id, 1)
        results.append(session.result)
        assert visit(client, answers(worry=1), test="diary")["shown"] == list(session.responses)
    assert len({name for result in results[:3] for name in result.answers}) == 6


def test_a_stranger_learns_nothing_from_the_first_item_and_a_clinic_can_opt_out(clinic, short):
    client = clinic(short=short, plain=short | {"use_earlier": False})
    first, _ = adaptive_visits(client)
    start = {"test": "short", "participant": "P1"}
    assert client.post("/sessions", json=start).json()["item"]["id"] == first[0]
    assert client.post("/sessions", json=start | {"test": "plain"}, headers=AUTH).json()["item"]["id"] == first[0]


def test_a_screener_and_its_full_form_are_one_visit(service):
    tests = {"screen": {"bank": "phq9", "protocol": "phq9-card"}, "mood": TESTS["mood"]}
    parts = ["screen", {"test": "mood", "when": {"test": "screen", "classification": "above"}}]
    nurse = Nurse(service(tests=tests, batteries={"intake": {"tests": parts}}))
    for _ in range(3):
        state = nurse.client.post("/sessions", json={"test": "intake", "participant": "P1"}, headers=AUTH).json()
        while state["item"]:
            state = send(nurse.client, state, 0 if state["item"]["id"].endswith("phq9") else 3).json()
    assert worsened(nurse.client) == []
    assert re.findall(r"[+-]\d+, \w+ \w+", nurse.read(nurse.links()[0])) == ["+0, not reliable"] * 4


def test_a_test_that_was_mostly_skipped_is_no_baseline(clinic):
    client = clinic()
    visit(client, {"phq1": 3, "phq9": 0}, test="mood")
    assert course(client, [1, 6, 11]) == [False, False, True]


def test_a_test_that_was_mostly_skipped_can_show_a_rise_but_no_recovery(clinic):
    nurse = Nurse(clinic())
    course(nurse.client, [10])
    visit(nurse.client, {"phq9": 0, "phq1": 0, "phq2": 0}, test="mood")
    assert visit(nurse.client, summing_to(15) | {"phq6": None, "phq7": None, "phq8": None, "phq9": None}, test="mood")[
        "worsened"
    ]
    page = nurse.read(nurse.links()[0])
    assert (page.count("many questions skipped"), "reliable fall" in page) == (2, False)
