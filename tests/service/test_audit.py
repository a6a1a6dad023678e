"""What the audit log records, and how it is reviewed."""

import csv
import io

from fastapi.testclient import TestClient
from nursing import Nurse, logged
from servers import AUTH, finish, phq


def exported(admin, **filters):
    return list(csv.DictReader(io.StringIO(admin.post("/log", **filters).content.decode("utf-8-sig"))))


def test_failed_sign_ins_and_the_use_of_the_key_have_their_address(service, database):
    admin = Nurse(service(database))
    session = finish(admin.client, phq(0), participant="P1")["id"]
    remote = TestClient(admin.client.app, client=("192.0.2.9", 1))
    for name in ("nurse one", "my password typed as a name"):
        remote.post("/staff/sign-in", data={"name": name, "password": "a wrong password"})
    for _ in range(3):
        remote.get("/sessions", headers={"Authorization": "Bearer a guess"})
        for path in ("/sessions?participant=P1", f"/sessions/{session}/result"):
            remote.get(path, headers=AUTH).raise_for_status()
    remote.get("/export/responses.csv", headers=AUTH).raise_for_status()
    entries = [row for row in reversed(exported(admin)) if row["address"] == "192.0.2.9"]
    assert [(row["who"], row["action"], row["subject"], row["patient"]) for row in entries] == [
        ("Nurse One", "failed to sign in", "with a wrong password", ""),
        ("(unknown)", "failed to sign in", "with a wrong name", ""),
        ("(unknown)", "was refused", "the API, with a wrong key", ""),
        ("(the API key)", "read", "the sessions by participant", "P1"),
        ("(the API key)", "read", f"the result {session[:8]} of test phq9", "P1"),
        ("(the API key)", "exported", "responses.csv", ""),
    ]


def test_the_log_is_filtered_by_patient_account_and_day(service, database, time_travel):
    time_travel(to="2031-03-03T23:00Z")
    admin = Nurse(service(database))
    admin.invite("P1\n=P2")
    time_travel(hours=2)
    Nurse(TestClient(admin.client.app), "Nurse Two").invite("P1", visit="2")
    admin.sign_in()

    def invitations(**filters):
        return [(row["who"], row["patient"]) for row in exported(admin, **filters) if row["action"] == "invited"]

    assert invitations(patient=" p1 ") == [("Nurse Two", "P1"), ("Nurse One", "P1")]
    assert invitations(account="nurse  two") == invitations(since="2031-03-04") == [("Nurse Two", "P1")]
    assert invitations(until="2031-03-03") == [("Nurse One", "'=P2"), ("Nurse One", "P1")]
    page = admin.read("/log?patient=P1&account=Nurse+Two")
    assert "Nurse Two invited a patient to test phq9 P1" in page and "Nurse One invited" not in page
    assert ("Nurse One", "exported the audit log", None) in logged(admin.client)


def test_an_export_has_every_entry_once(service, monkeypatch):
    monkeypatch.setattr("catengine.service.staff.log._ROWS_AT_ONCE", 7)
    admin = Nurse(service())
    admin.invite("\n".join(f"P{n}" for n in range(20)))
    numbers = [int(row["number"]) for row in exported(admin)]
    assert numbers == list(range(len(logged(admin.client)), 0, -1))
