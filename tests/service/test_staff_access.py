"""Lock-outs, weak keys, and the staff pages while the database cannot be written."""

import re
import sqlite3
import time
from contextlib import closing

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient
from nursing import PASSWORD, Nurse, text_of, unwritable
from servers import eventually, finish, phq

from catengine.errors import InputError
from catengine.service import access, backlog
from catengine.service.audit import COMMAND_LINE
from catengine.service.staff import accounts, passwords, sign_ins
from catengine.service.tables import AUDIT

WARNING = "The database cannot be written"


def sign_in(app, name="Nurse One", password=PASSWORD, address="127.0.0.2"):
    return TestClient(app, "http://localhost", client=(address, 1)).post(
        "/staff/sign-in", data={"name": name, "password": password}
    )


def guesses(app, count, name="Nurse One"):
    return [sign_in(app, name, "a wrong password").status_code for _ in range(count)]


@pytest.fixture
def nurse(service, database):
    """With an open flag of P1."""
    nurse = Nurse(service(database))
    finish(nurse.client, phq(1), participant="P1")
    return nurse


@pytest.mark.parametrize("way", ["page", "command"])
def test_a_new_password_lifts_the_lock_out(service, cli, tmp_path, way):
    administrator = Nurse(service(), "Administrator")
    app = Nurse(TestClient(administrator.client.app)).client.app
    assert guesses(app, 6)[-1] == 429
    if way == "page":
        reply = administrator.post("/accounts", action="reset", name="nurse one")
        password = re.search(r'strong">(.*)</code', reply.text)[1]
    else:
        printed = cli("staff", "reset", "nurse one", "--database", tmp_path / "catengine.db").out
        password = re.search(r"is: (\S+)", printed)[1]
    assert sign_in(app, password=password).url.path == "/staff/password"


def test_wrong_names_lock_out_nobody_else_at_that_address(service, monkeypatch):
    monkeypatch.setattr(passwords, "_HASHER", passwords.PasswordHasher(1, 8, 1))
    monkeypatch.setattr(passwords, "_decoy", lambda: passwords._HASHER.hash("a decoy"))
    app = Nurse(service()).client.app
    assert {sign_in(app, f"Nobody {n}").status_code for n in range(110)} == {422}
    assert sign_in(app).url.path == "/staff"


@pytest.mark.parametrize("name", ["Nurse One", "Nobody"])
def test_guessing_from_many_addresses_is_bounded_whether_or_not_the_name_exists(service, monkeypatch, name):
    monkeypatch.setattr(accounts, "GUESSES_IN_ALL", 3)
    app = Nurse(service()).client.app
    replies = [sign_in(app, name, "a wrong password", f"127.0.1.{n}") for n in range(4)]
    assert [reply.status_code for reply in replies] == [422, 422, 422, 429]


@pytest.mark.parametrize("key", ["a", "0123456789abcde", "ab" * 20])
@pytest.mark.parametrize("place", ["variable", "file"])
def test_a_key_that_could_be_guessed_is_refused(service, monkeypatch, tmp_path, key, place):
    (tmp_path / "catengine.key").write_text(key)
    monkeypatch.setenv("CATENGINE_API_KEY", key if place == "variable" else "")
    with pytest.raises(InputError, match=f"could be guessed.*openssl rand -hex 32.*the {place}"):
        service()


def test_views_are_logged_by_themselves_once_writes_work_again(nurse, monkeypatch):
    monkeypatch.setattr(backlog, "RETRY_SECONDS", 0.05)
    app, page = nurse.client.app, nurse.links()[0]
    with unwritable(app):
        assert re.search(f"{WARNING}.* Open flags: 1", nurse.read())
        assert re.search(f"{WARNING}.* Patient P1", nurse.read(page))
    viewers = sa.select(AUDIT.c.who).where(AUDIT.c.participant == "P1", AUDIT.c.action == "viewed")
    assert eventually(lambda: app.state.context.store.access.rows(viewers)) == [("Nurse One",)]
    assert WARNING not in nurse.read()


def test_a_full_backlog_shows_no_patient_unrecorded_and_still_signs_out(nurse, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_WAITING", 3)
    with unwritable(nurse.client.app):
        assert [nurse.client.get("/staff").status_code for _ in range(3)] == [200, 200, 503]
        assert nurse.post("/sign-out").url.path == "/staff/sign-in"


def test_a_sign_in_without_writes_holds_in_another_worker_until_it_expires(nurse, service, database, monkeypatch):
    nurse.client.cookies.clear()
    with unwritable(nurse.client.app):
        nurse.sign_in()
    other_worker = TestClient(service(database).app, cookies=dict(nurse.client.cookies))
    assert "Open flags: 1" in text_of(other_worker.get("/staff"))
    later = time.time() + 15 * 60
    monkeypatch.setattr(sign_ins.time, "time", lambda: later)
    assert other_worker.get("/staff").url.path == "/staff/sign-in"


@pytest.mark.parametrize("end", ["sign-out", "new password", "removal", "altered expiry"])
def test_a_sign_in_without_writes_ends_like_any_other(nurse, end):
    app = nurse.client.app
    with unwritable(app):
        nurse.sign_in()
    token, stored = nurse.client.cookies["catengine_staff"], accounts.Accounts(app.state.context.store.access)
    if end == "sign-out":
        nurse.post("/sign-out")
    elif end == "new password":
        stored.set_password(nurse.name, PASSWORD, COMMAND_LINE)
    elif end == "removal":
        stored.remove(nurse.name, COMMAND_LINE)
    else:
        token = f"9{token}"
    assert TestClient(app, cookies={"catengine_staff": token}).get("/staff").url.path == "/staff/sign-in"


def test_a_sign_out_without_writes_holds_then_and_afterwards(nurse):
    app = nurse.client.app
    copy = TestClient(app, cookies=dict(nurse.client.cookies))
    with unwritable(app):
        nurse.post("/sign-out")
        assert copy.get("/staff").url.path == "/staff/sign-in"
    nurse.sign_in()
    assert copy.get("/staff").url.path == "/staff/sign-in"


def test_guesses_with_and_without_writes_share_one_limit(nurse):
    app = nurse.client.app
    assert guesses(app, 2) == [422, 422]
    with unwritable(app):
        assert sign_in(app).url.path == "/staff"
        assert guesses(app, 4) == [422, 422, 422, 429]
    assert sign_in(app).status_code == 429


def test_a_locked_database_judges_no_password(service, tmp_path, monkeypatch):
    monkeypatch.setattr(access, "PATIENCE", 0.1)
    app = Nurse(service()).client.app
    with closing(sqlite3.connect(tmp_path / "catengine.db")) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        assert [*guesses(app, 1), sign_in(app).status_code] == [503, 503]
