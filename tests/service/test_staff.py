"""Sign-in, the worklist and a patient's page."""

import html
import re

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from fastapi import FastAPI
from fastapi.testclient import TestClient
from nursing import PASSWORD, Nurse, text_of
from servers import AUTH, finish, finish_vouched, phq, send

from catengine.service.clock import from_now
from catengine.service.database import VERSION_TABLE
from catengine.service.staff import listings, worklist
from catengine.service.staff.sign_ins import SignIns
from catengine.service.tables import METADATA, SIGN_INS

FULL = {"phq9": {"bank": "phq9", "protocol": "full"}}


def test_the_first_link_works_once(service, database):
    client = service(database, public_url="https://testserver")
    client.base_url = "https://testserver"
    sign_ins = SignIns(client.app.state.context.store.access)
    link, form = (
        f"/staff/setup?token={sign_ins.setup_token()}",
        {"name": "Ann", "password": PASSWORD, "again": PASSWORD},
    )
    assert "passwords differ" in client.post(link, data=form | {"again": "other"}).text
    assert "12 to 200 characters" in client.post(link, data=form | {"password": "short", "again": "short"}).text
    made = client.post(link, data=form, follow_redirects=False)
    assert re.search("HttpOnly; Path=/; SameSite=lax; Secure$", made.headers["set-cookie"])
    assert "Audit log" in Nurse(client, "Ann", has_account=True).read()
    assert client.post(link, data=form | {"name": "Eve"}).status_code == 403 and sign_ins.setup_token() is None


def test_guessing_is_limited_for_one_address(service, database):
    client = Nurse(service(database)).client
    wrong = [client.post("/staff/sign-in", data={"name": "NURSE ONE", "password": f"guess {n}"}) for n in range(6)]
    assert [reply.status_code for reply in wrong] == [422] * 5 + [429]
    right = {"name": "nurse one", "password": PASSWORD}
    assert client.post("/staff/sign-in", data=right).status_code == 429
    assert TestClient(client.app, client=("192.0.2.7", 1)).post("/staff/sign-in", data=right).status_code == 200


def test_updating_by_itself_keeps_nobody_signed_in(service):
    nurse = Nurse(service())
    access, then = nurse.client.app.state.context.store.access, from_now(minutes=-10)
    access.rows(SIGN_INS.update().values(active=then).returning(SIGN_INS.c.kind))
    nurse.read("?refresh=1&idle=1")
    assert access.rows(sa.select(SIGN_INS.c.active)) == [(then,)]
    nurse.read("/invite")
    assert access.rows(sa.select(SIGN_INS.c.active))[0][0] > then


def test_accounts_from_the_command_line_and_the_page(service, cli):
    password = re.search(r"is: (\S+)", cli("staff", "add", "Ann").out)[1]
    assert "already" in cli("staff", "add", "ann", status=2).err
    app = service().app

    def first_sign_in(name, issued):
        client = TestClient(app)
        page = client.post("/staff/sign-in?next=//elsewhere.example", data={"name": name, "password": issued})
        assert str(page.url).endswith("/staff/password")
        token = re.search(r'name="form_token" value="(\w+)"', page.text)[1]
        client.post("/staff/password", data={"form_token": token, "password": PASSWORD, "again": PASSWORD})
        return Nurse(client, name, has_account=True)

    made = first_sign_in("Ann", password).post("/accounts", action="add", name="Bo")
    other = first_sign_in("Bo", re.search(r'strong">(.*)</code', made.text)[1])
    assert [other.client.get(f"/staff{path}").status_code for path in ("", "/accounts", "/log")] == [200, 403, 403]
    assert other.post("/export").status_code == 403
    cli("staff", "rights", "bo", "--export")
    assert other.post("/export").status_code == 200
    cli("staff", "reset", "bo")
    assert other.client.get("/staff").url.path == "/staff/sign-in"
    assert re.search(r"Ann +administrator.*\nBo +staff; all patients; may export", cli("staff", "list").out)


def test_a_flag_is_acknowledged_once_and_only_as_it_was_seen(service, database):
    client = service(database)
    first, second = Nurse(client), Nurse(TestClient(client.app), "Nurse Two")
    state = send(client, client.post("/sessions", json={"participant": "P1"}).json(), 1).json()
    (page,) = first.links()
    (flag,) = first.open_flags(page)
    assert client.get(f"/staff{flag}").url.path == f"/staff{page}"
    assert first.post(flag, repeats=0, note=" ").status_code == 422
    assert "open flag" in first.post(page).text
    send(client, state, 3, "phq9", "changes")
    again = text_of(first.post(flag, repeats=0, note="Only mild"))
    assert "answered this question again" in again and "“Several days”, then “Nearly every day”" in again
    assert [first.post(flag, repeats=1, note="Phoned").status_code for _ in range(2)] == [200, 200]
    later = [text_of(second.post(flag, repeats=1, note="Mine")) for _ in range(2)][-1]
    assert re.search(r": Phoned Added by Nurse Two , [\d :-]+ UTC : Mine Add a note", later)
    assert re.search(r"Acknowledged by Nurse One , [\d :-]+ UTC : Phoned", second.read(page))
    assert "Open flags: 0" in second.read() and second.post(page).status_code == 403

    assert "P1" in second.post("/export").text
    first.post(page).raise_for_status()
    assert client.get("/sessions", headers=AUTH).json() == [] and client.get(f"/staff{page}").status_code == 404
    log = first.read("/log")
    assert log.count("acknowledged a flag") == 1 and "Nurse Two exported every session's result" in log
    assert "Nurse Two viewed the patient's page, at session 1 P1" in log and "Nurse One deleted session 1" in log


def test_the_worklist_is_filtered_and_paged_without_losing_a_row(service, database, monkeypatch, write):
    for module in (listings, worklist):
        monkeypatch.setattr(module, "PAGE", 2)
        monkeypatch.setattr(module, "FLAGS_PAGE", 2)
    nurse = Nurse(service(database, {"phq9": {"bank": "phq9", "protocol": str(write("all.toml", "cut_sum = 10"))}}))
    for n, code in enumerate([0, 3, 1, 2, 0]):
        finish(nurse.client, phq(code), participant=f"Pat{n}")
    send(nurse.client, nurse.client.post("/sessions", json={"participant": "Pat5"}).json(), 0)

    def listed(query, pattern=r'scope="row"><a href="[^"]*">Pat(\d)', more="results"):
        page = nurse.client.get(f"/staff{query}").text
        older = re.search(rf'href="([^"]*)">Older {more}', page)
        return "".join(re.findall(pattern, page)) + (
            listed(older[1].replace("&amp;", "&"), pattern, more) if older else ""
        )

    queries = ["", "?show=above", "?show=below", "?band=minimal", "?patient=+pat3", "?show=unfinished", "?test=other"]
    assert [listed(query) for query in queries] == ["43210", "31", "420", "40", "3", "5", ""]
    assert listed("", r"flag of Pat(\d)", "open flags") == "321"
    assert re.search(r"Pat3 .* 18 moderately severe above the cut-off Flagged", nurse.read())


def test_a_patients_page_gives_reliable_change_within_one_test(service):
    nurse = Nurse(service(tests=FULL | {"gad7": {"bank": "gad7"}}))
    for answers in (phq(0, phq1=1, phq2=1), phq(2, phq9=0), phq(2, phq9=0, phq1=1)):
        finish_vouched(nurse.client, answers, participant="P1", test="phq9")
    finish(nurse.client, phq(3), participant="P2", test="phq9")
    finish_vouched(nurse.client, {f"gad{n}": 3 for n in range(1, 8)}, participant="P1", test="gad7")
    page = nurse.read(nurse.links("?patient=P1&test=phq9")[-2])
    assert (
        re.findall(r"[+-]\d+, (?:not reliable|reliable \w+)", page)
        == ["-1, not reliable", "+13, reliable rise"] + ["+14, reliable rise"] * 2
    )
    assert "Scores over time: Generalised Anxiety" in page and "P2" not in page


def test_a_patients_page_uses_the_banks_threshold_for_predicted_and_observed_sums(service):
    nurse = Nurse(service(tests=FULL | {"short": {"bank": "phq9", "protocol": "phq9-short"}}))
    for answers in (phq(1, phq9=0), phq(3, phq9=0)):
        finish_vouched(nurse.client, answers, participant="worse", test="short")
    for answers in (phq(0), phq(0, phq1=1, phq2=1, phq3=1, phq4=1)):
        finish_vouched(nurse.client, answers, participant="steady", test="phq9")
    worse, steady = (nurse.read(nurse.links(f"?patient={name}")[-1]) for name in ("worse", "steady"))
    assert set(re.findall(r"[+-]\d+, (not reliable|reliable \w+)", worse)) == {"reliable rise"}
    assert re.findall(r"[+-]\d+, (?:not reliable|reliable \w+)", steady) == ["+4, not reliable"] * 2
    assert "moves by 6 points or more" in worse
    assert "With no true change" in worse


def test_users_text_stays_text(service, wording, markup):
    nurse = Nurse(service(tests={"phq9": {"bank": "phq9", "protocol": "full", "wording": str(wording)}}))
    links = nurse.invite(f"{markup}\n=1+1", visit=markup)
    finish(nurse.client, phq(2), nurse.client.get(f"/sessions/{links[0]['id']}").json())
    page = nurse.links()[0]
    nurse.post(nurse.open_flags(page)[0], repeats=0, note=markup)
    invitation = f"/invitations/2-{links[1]['id'][:8]}"
    for path in ("", page, "/invitations", invitation, f"{invitation}/sheet", "/invite", "/log"):
        assert "<img src=x" not in nurse.client.get(f"/staff{path}").text and markup in nurse.read(path)
    assert links[1]["patient"] == "'=1+1"


def test_the_pages_work_where_the_service_is_mounted(service):
    app = FastAPI()
    app.mount("/tests", Nurse(service()).client.app)
    client = TestClient(app)
    assert client.get("/tests/staff/invitations").url.path == "/tests/staff/sign-in"
    page = client.post("/tests/staff/sign-in?next=/invitations", data={"name": "Nurse One", "password": PASSWORD})
    assert page.url.path == "/tests/staff/invitations" and "Roster" in page.text


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_make_the_tables_that_the_code_declares(service, database):
    with service(database).app.state.context.store.engine.connect() as connection:
        assert (
            compare_metadata(MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE}), METADATA)
            == []
        )


def test_only_a_new_answer_makes_a_patients_page_outdated(service, database):
    nurse = Nurse(service(database))
    client, state = nurse.client, nurse.client.post("/sessions", json={"participant": "P1"}).json()
    choices = f"/sessions/{state['id']}/choices"
    while item := state["item"]:
        state = client.post(choices, json={"choices": [{"key": item["id"], "item": item["id"], "response": 0}]}).json()
    status = html.unescape(
        re.search(r'data-refresh="[./]*staff([^"]+)', client.get(f"/staff{nurse.links()[0]}").text)[1]
    )
    client.post(choices, json={"finish": True}).raise_for_status()
    assert "has answered since" not in nurse.read(status)
    client.post(choices, json={"choices": [{"key": "late", "item": "phq9", "response": 1}]})
    assert "has answered since" in nurse.read(status)
