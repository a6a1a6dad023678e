"""Teams: whose patients are in each list, and where their alerts go."""

import re

import pytest
from fastapi.testclient import TestClient
from nursing import Nurse, logged, text_of
from servers import AUTH, eventually, finish, finish_vouched, phq

from catengine.errors import InputError

TEAMS = {"north": {}, "south": {}}


def colleague(nurse, name, *teams, **rights):
    return Nurse(TestClient(nurse.client.app), name, teams=teams or None, **rights)


def patients_in(text):
    return sorted(set(re.findall(r"P-[a-z]+", text)))


@pytest.fixture
def admin(service, database):
    """Each team has a patient with an open flag and a link, and so has no team."""
    admin = Nurse(service(database, teams=TEAMS), "Administrator")
    for team in ("north", "south", ""):
        (link,) = admin.invite(f"P-{team or 'none'}", team=team)
        finish(admin.client, phq(2), admin.client.get(f"/sessions/{link['id']}").json())
    return admin


@pytest.mark.parametrize("teams", [("north",), ("north", "south"), ()])
def test_every_list_count_and_export_has_the_patients_of_ones_teams(admin, teams):
    nurse = colleague(admin, "Nurse", *teams)
    expected = sorted(f"P-{team}" for team in teams or ("north", "south", "none"))
    for page in ("", "?show=above&test=phq9", "/invitations", "/invitations?status=done"):
        assert patients_in(nurse.read(page)) == expected
    assert patients_in(nurse.post("/export").text) == expected
    assert f"Open flags: {len(expected)}" in nurse.read() and f"Worklist {len(expected)}" in nurse.read("/status")
    assert ("P-south" in nurse.read("?patient=p-south").partition("Recent results")[2]) == ("P-south" in expected)
    assert ("P-south" in nurse.read("/invitations?patient=p-south")) == ("P-south" in expected)


def test_pages_of_two_teams_leave_nobody_out(admin, monkeypatch):
    monkeypatch.setattr("catengine.service.staff.listings.PAGE", 2)
    monkeypatch.setattr("catengine.service.staff.worklist.PAGE", 2)
    for n, team in enumerate(["north", "north", "north", "south", "north", "south", "south"]):
        finish_vouched(admin.client, phq(0), participant=f"P-{n}", team=team)
    nurse, seen, query = colleague(admin, "Nurse", "north", "south"), [], ""
    while query is not None:
        page = nurse.client.get(f"/staff?{query}").text
        seen += re.findall(r">(P-\w+)<", page.partition('id="results"')[2])
        older = re.search(r'href="[^"?]*\?([^"]*\bbefore=[^"]*)"', page)
        query = older and older[1].replace("&amp;", "&")
    assert seen == [f"P-{n}" for n in (6, 5, 4, 3, 2, 1, 0, "south", "north")]


def test_a_patient_moves_with_all_of_their_records(admin):
    north, south = colleague(admin, "North", "north"), colleague(admin, "South", "south")
    (page,) = set(north.links())
    assert "Patients moved: 2" in admin.post("/patients/team", patients="P-north\nP-none", team="south").text
    assert patients_in(south.read("/invitations")) == ["P-none", "P-north", "P-south"] and not north.links()
    assert "Open flags: 3" in south.read() and north.client.get(f"/staff{page}").status_code == 403
    assert "moved to another team" in north.read(f"{page}/news?refresh=1")
    assert ("Administrator", "put a patient in team south", "P-north") in logged(admin.client)
    assert "letter case" in admin.post("/patients/team", patients="p-north", team="north").text


def test_a_flag_under_a_members_id_goes_to_their_team_however_the_test_began(admin):
    finish(admin.client, phq(3), participant="P-north")
    assert "Open flags: 2" in colleague(admin, "Nurse", "north").read()


@pytest.mark.parametrize("patient", ["P-south", "P-none"])
def test_an_invitation_takes_nobody_over(admin, patient):
    nurse = colleague(admin, "Nurse", "north")
    reply = nurse.post("/invite", patients=f"P-new\n{patient}", team="north")
    assert reply.status_code == 403 and f"{patient} is known here" in text_of(reply)
    assert nurse.post("/invite", patients="P-new", team="south").status_code == 422
    nurse.invite("P-new", team="north")
    assert patients_in(nurse.read("/invitations")) == ["P-new", "P-north"]


def test_an_invitation_opens_no_unverified_test_and_gives_no_id_away(admin):
    finish(admin.client, phq(3), participant="P-walk")
    admin.post("/patients/team", patients="P-listed", team="south")
    nurse = colleague(admin, "Nurse", "north")
    for typed in ("P-walk", "p-south", "p-listed"):
        reply = nurse.post("/invite", patients=typed, team="north")
        assert reply.status_code == 403 and set(patients_in(reply.text)) <= {typed}


def test_a_refused_session_moves_nobody(admin):
    start = {"participant": "P-south", "team": "north", "group": "unknown"}
    assert admin.client.post("/sessions", json=start, headers=AUTH).status_code == 422
    assert patients_in(colleague(admin, "Nurse", "north").read()) == ["P-north"]


def test_only_the_key_gives_a_team(admin):
    start = {"participant": "P-south", "team": "north"}
    assert admin.client.post("/sessions", json=start).status_code == 403
    assert "Did you mean" in admin.client.post("/sessions", json=start | {"team": "nort"}, headers=AUTH).text


def test_a_tablet_opens_only_the_links_of_its_teams(admin):
    links = [admin.invite(f"P-{team}", visit="2")[0] for team in ("north", "south")]
    nurse = colleague(admin, "Nurse", "north")
    nurse.post("/hand-over")
    assert [nurse.post("/tablet", code=link["code"]).status_code for link in links] == [200, 404]


def test_without_teams_everyone_sees_all_and_a_team_that_is_gone_hides_no_flag(admin, service, database):
    colleague(admin, "Nurse", "north")
    assert "Open flags: 3" in Nurse(service(database), "Nurse", has_account=True).read()
    assert "Open flags: 3" in Nurse(service(database, teams={"east": {}}), admin.name, has_account=True).read()


def test_the_last_administrator_stays(admin, cli, database):
    colleague(admin, "Nurse", "north")
    assert "administrator" in cli("staff", "remove", admin.name, "--database", database, status=2).err
    assert "administrator" in cli("staff", "rights", admin.name, "--no-admin", "--database", database, status=2).err


def test_rights_hold_from_the_next_request(admin):
    nurse = colleague(admin, "Nurse")
    admin.post("/accounts", action="rights", name="nurse", team="south").raise_for_status()
    assert patients_in(nurse.read()) == ["P-south"] and nurse.post("/export").status_code == 403
    change = "changed the rights of Nurse from (staff; all patients; may export) to (staff; the patients of south)"
    assert ("Administrator", change, None) in logged(admin.client)
    assert "Tick the account" in admin.post("/accounts", action="rights", name="nurse").text


def test_an_alert_goes_to_its_team_and_its_reminder_to_the_service_too(service, mailbox, hook, quick, time_travel):
    teams = {"north": {"email": ["north@example.org"]}, "south": {"webhook": hook.url}, "east": {}}
    client = service(teams=teams, alerts={"email": ["duty@example.org"]})

    def recipients(count):
        eventually(lambda: len(mailbox.letters) + len(hook.calls) >= count)
        return sorted(letter["To"].partition("@")[0] for letter in mailbox.letters) + ["south"] * len(hook.calls)

    for team in ("north", "south", "east"):
        finish_vouched(client, phq(2), participant=f"P-{team}", team=team)
    assert recipients(3) == ["duty", "north", "south"]
    time_travel(minutes=31)
    assert recipients(8) == ["duty"] * 4 + ["north"] * 2 + ["south"] * 2


def test_teams_with_addresses_need_one_for_everyone_else(service):
    with pytest.raises(InputError, match="patients of no team"):
        service(teams={"north": {"email": ["north@example.org"]}})
