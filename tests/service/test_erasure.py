"""Exporting and erasing one patient, and the retention period."""

import json
import random

import pytest
import sqlalchemy as sa
from batteries import FORTNIGHTLY, TESTS, answers, enrol, intake, opened, visit
from nursing import Nurse, logged, stored_alerts
from servers import AUTH, eventually, finish, finish_vouched, phq, send

from catengine.service.access import Write
from catengine.service.clock import timestamp
from catengine.service.tables import METADATA, SESSIONS

PATIENT, NOTE, ADDRESS = "Zq-erased-77", "A generated note on Zq", "zq@example.org"


def acknowledge_all(nurse, note=NOTE):
    for alert in stored_alerts(nurse.client):
        if alert.state == "open":
            nurse.post(f"/alerts/{alert.id}", note=note, repeats=alert.repeats).raise_for_status()


def erase(admin, patient=PATIENT):
    return admin.post("/patients/erasure", patient=patient, again=patient)


def all_rows(client):
    access = client.app.state.context.store.access
    return str([access.rows(sa.select(table)) for table in METADATA.tables.values()])


def files(folder):
    return b"".join(path.read_bytes() for path in folder.glob("*.db*"))


def stored_patients(client):
    return sorted({session["participant"] for session in client.get("/sessions", headers=AUTH).json()})


@pytest.fixture
def admin(service, database, mailbox, time_travel):
    """The patient has a team, a schedule, an address, a link, flags, and an unverified test."""
    time_travel(to="2031-03-03T09:00Z")
    settings = {"batteries": intake(repeat=FORTNIGHTLY), "teams": {"north": {}}, "public_url": "http://localhost"}
    admin = Nurse(service(database, TESTS, alerts={"sender": "clinic@example.org"}, **settings))
    (link,) = enrol(admin, f"patient,visit,email\n{PATIENT},2031-03-03,{ADDRESS}", team="north")
    finish(admin.client, answers(phq9=2), opened(admin.client, link))
    finish(admin.client, phq(1), test="mood", participant=PATIENT)
    admin.secrets = [link["id"], admin.invite(PATIENT, test="worry")[0]["id"]]
    admin.read(admin.links()[0])
    visit(admin.client, answers(), "P-kept")
    return admin


def test_the_export_has_all_records_and_opens_no_test(admin):
    acknowledge_all(admin)
    text = admin.post("/patients/export", patient=PATIENT).text
    held = json.loads(text)
    assert [session["test"] for session in held["sessions"]] == ["mood", "worry", "ideation", "mood"]
    assert [choice["answer"] for choice in held["sessions"][-1]["choices"]] == ["Several days"] * 9
    assert (held["team"], held["schedules"][0]["email"]) == ("north", ADDRESS)
    assert NOTE in text and held["audit_log"][-1]["action"] == "exported" and "P-kept" not in text
    sessions = [session["id"] for session in admin.client.get("/sessions", headers=AUTH).json()]
    assert not any(secret in text for secret in admin.secrets + sessions)


def test_an_erasure_leaves_only_entries_under_a_pseudonym(admin, tmp_path):
    assert "has an open flag" in erase(admin).text
    acknowledge_all(admin)
    assert "type the patient" in admin.post("/patients/erasure", patient=PATIENT, again="P-kept").text
    own = admin.client.get(f"/sessions?participant={PATIENT}", headers=AUTH).json()
    traces = [PATIENT, PATIENT.lower(), NOTE, ADDRESS, *admin.secrets, *(session["id"] for session in own)]
    traces += [json.dumps(own[0]["theta"])]
    assert sum(trace in all_rows(admin.client) for trace in traces) == len(traces) - 1
    assert "The patient is erased" in erase(admin).text
    for page in ("", "/invitations", "/patients"):
        admin.read(f"{page}?patient={PATIENT}")
    assert "Nurse One erased a patient (erased) " in admin.read(f"/log?patient={PATIENT}")
    assert "viewed" in admin.read(f"/log?patient={PATIENT}")
    assert [trace for trace in traces if trace in all_rows(admin.client) or trace.encode() in files(tmp_path)] == []
    assert stored_patients(admin.client) == ["P-kept"] and erase(admin).status_code == 404
    assert admin.client.get(f"/sessions/{admin.secrets[0]}").status_code == 404


@pytest.mark.parametrize(
    ("typed", "stored"), [("Z9", "Z9 "), ("Jos\u00e9", "Jose\u0301"), ("öz", "ÖZ"), ("42", "0042")]
)
def test_another_spelling_is_found_and_reported_after_an_erasure(service, typed, stored):
    admin = Nurse(service())
    for patient in (typed, stored):
        finish(admin.client, phq(0), participant=patient)
    assert "several spellings" in admin.read(f"/patients?patient={typed}%09")
    assert "still stored: 1" in erase(admin, typed).text
    assert "still stored" not in erase(admin, stored).text and stored_patients(admin.client) == []


def test_no_erased_id_stays_in_a_file_whose_pages_have_split_and_merged(service, tmp_path):
    admin = Nurse(service(teams={"north": {}}))
    generator = random.Random(1)
    patients = [f"Id{generator.getrandbits(64):x}" for _ in range(900)]
    for start in range(0, 900, 100):
        links = admin.invite("\n".join(patients[start : start + 100]), team="north")
        for link in links[:10]:
            send(admin.client, admin.client.get(f"/sessions/{link['id']}").json(), 0)
    for patient in patients[::9]:
        erase(admin, patient).raise_for_status()
    assert len(stored_patients(admin.client)) == sum(n % 100 < 10 and n % 9 > 0 for n in range(900))
    stored = files(tmp_path).lower()
    assert [patient for patient in patients if patient.lower().encode() not in stored] == patients[::9]


def test_retention_removes_what_is_old_but_no_open_flag(service, database, time_travel, tmp_path):
    admin = Nurse(service(database, TESTS, batteries=intake(), retention_days=30, teams={"north": {}}))
    client, retention = admin.client, admin.client.app.state.context.retention
    finish_vouched(client, phq(2), test="mood", participant="P-acknowledged")
    acknowledge_all(admin)
    finish_vouched(client, phq(0), test="mood", participant="P-calm", team="north")
    visit(client, answers(phq9=1), "P-flagged")
    admin.invite("P-unopened", test="mood")
    admin.invite("P-waiting", test="mood", days=90)
    time_travel(days=29)
    finish_vouched(client, phq(0), test="mood", participant="P-recent")
    stamp = SESSIONS.update().where(SESSIONS.c.participant == "P-recent").values(updated=timestamp())
    client.app.state.context.store.access.together(Write(stamp))  # the database's own clock has not moved
    retention.remove_old_records()
    assert len(stored_patients(client)) == 4
    time_travel(days=16)
    retention.remove_old_records()
    assert stored_patients(client) == ["P-flagged", "P-recent"]
    assert len(client.get("/sessions?participant=P-flagged", headers=AUTH).json()) == 3
    stored = all_rows(client) + str(files(tmp_path))
    assert [name for name in ("P-acknowledged", "P-calm", "P-unopened", "P-waiting") if name in stored] == ["P-waiting"]
    assert [what for who, what, _ in logged(client) if who == "(retention)"].count("deleted a result") == 2
    admin.sign_in()
    acknowledge_all(admin)
    retention.remove_old_records()
    assert "P-flagged" in stored_patients(client)  # the note is new
    time_travel(days=31)
    retention.remove_old_records()
    assert stored_patients(client) == []


def test_retention_runs_by_itself_and_keeps_a_schedule_going(service, time_travel, monkeypatch):
    monkeypatch.setattr("catengine.service.retention.EVERY_SECONDS", 0.05)
    time_travel(to="2031-03-03T09:00Z")
    admin = Nurse(service(tests=TESTS, batteries=intake(repeat=FORTNIGHTLY), retention_days=1))
    (link,) = enrol(admin, "P1", start="2031-03-03")
    finish(admin.client, answers(), opened(admin.client, link))
    time_travel(days=14)
    eventually(lambda: not stored_patients(admin.client))
    assert finish(admin.client, answers(), opened(admin.client, link))["finished"]
