"""Walk the table of staff routes, as each kind of person who must be refused."""

import re
from types import SimpleNamespace
from typing import NamedTuple

import pytest
import sqlalchemy as sa
from batteries import FORTNIGHTLY, TESTS, answers, enrol, intake, opened
from fastapi import FastAPI
from fastapi.testclient import TestClient
from nursing import PASSWORD, Nurse, logged
from servers import AUTH, finish

from catengine.service.access import Write
from catengine.service.clock import from_now
from catengine.service.staff.routes import staff_routes
from catengine.service.tables import ALERTS, INVITATIONS, METADATA, SIGN_INS

SITE = "https://testserver"
PATIENT = "secret-patient"


class Route(NamedTuple):
    needs: str  # nothing, password, sign-in, export or admin
    of_patient: bool = False  # whether the request itself names a patient or one of their records


OPEN, STEP, STAFF, CARE = Route("nothing"), Route("password"), Route("sign-in"), Route("sign-in", True)
ROUTES = {
    "get /sign-in": OPEN,
    "post /sign-in": OPEN,
    "get /setup": OPEN,
    "post /setup": OPEN,
    "get /sso": OPEN,
    "get /sso-return": OPEN,
    "get /tablet": OPEN,
    "post /tablet": OPEN,
    "get /code": STEP,
    "post /code": STEP,
    "post /sign-out": STEP,
    "get /password": STAFF,
    "post /password": STAFF,
    "get /second-factor": STAFF,
    "post /second-factor": STAFF,
    "get ": STAFF,
    "get /status": STAFF,
    "get /overdue": STAFF,
    "get /alerts": STAFF,
    "post /alerts": STAFF,
    "get /invite": STAFF,
    "get /invitations": STAFF,
    "post /hand-over": STAFF,
    "post /invite": CARE,
    "get /alerts/{id}": CARE,
    "post /alerts/{id}": CARE,
    "post /alerts/{id}/arrival": CARE,
    "get /sessions/{number}-{start}": CARE,
    "get /sessions/{number}-{start}/news": CARE,
    "get /schedules/{number}-{start}": CARE,
    "post /schedules/{number}-{start}": CARE,
    "get /invitations/{batch}": CARE,
    "get /invitations/{batch}/sheet": CARE,
    "get /invitations/{batch}/links.csv": CARE,
    "post /invitations/{batch}/revocation": CARE,
    "post /invitations/{batch}/deletion": CARE,
    "post /revoke": CARE,
    "post /delete-invitation": CARE,
    "post /export": Route("export"),
    "get /accounts": Route("admin"),
    "post /accounts": Route("admin"),
    "get /log": Route("admin"),
    "post /log": Route("admin"),
    "get /patients": Route("admin", True),
    "post /patients/team": Route("admin", True),
    "post /patients/export": Route("admin", True),
    "post /patients/erasure": Route("admin", True),
    "post /sessions/{number}-{start}": Route("admin", True),
}
ENDS_THE_SIGN_IN = ("post /sign-out", "post /hand-over")


def browser(app, **options):
    return TestClient(app, SITE, **options)


@pytest.fixture
def ward(service, time_travel):
    """A public service. A patient of the team north has an open flag, an unused link and an overdue visit."""
    time_travel(to="2031-03-03T09:00Z")
    settings = {"batteries": intake(repeat=FORTNIGHTLY), "teams": {"north": {}, "south": {}}, "public_url": SITE}
    app = service(tests=TESTS, origins=["https://survey.example.org"], **settings).app
    admin = Nurse(browser(app), "Administrator")
    (link,) = enrol(admin, PATIENT, team="north", start="2031-03-03")
    finish(admin.client, answers(phq9=2), opened(admin.client, link))
    time_travel(days=25)
    admin.sign_in()
    (unused,) = admin.invite(PATIENT, test="mood")
    access = app.state.context.store.access
    places = {
        "/sessions/{number}-{start}": admin.links()[0],
        "/schedules/{number}-{start}": link["page"],
        "{id}": access.scalar(sa.select(ALERTS.c.id).where(ALERTS.c.state == "open").limit(1)),
        "{batch}": access.scalar(sa.select(INVITATIONS.c.batch).where(INVITATIONS.c.id == unused["id"])),
    }
    form = {"patient": PATIENT, "patients": PATIENT, "invitation": unused["id"], "test": "mood", "receiver": "x"}
    form |= {"action": "pause", "note": "Phoned", "repeats": 0}

    def request(client, token, route, headers=None, **fields):
        method, _, path = route.partition(" ")
        for pattern, value in places.items():
            path = path.replace(pattern, value)
        data = form | fields | {"form_token": token} if method == "post" else None
        query = {"patient": PATIENT} if path == "/patients" else None
        return client.request(method, f"/staff{path}", params=query, data=data, headers=headers, follow_redirects=False)

    def records():
        changing = ("catengine_audit", "catengine_sign_ins", "catengine_attempts", "catengine_service")
        return [access.rows(sa.select(table)) for name, table in METADATA.tables.items() if name not in changing]

    return SimpleNamespace(app=app, admin=admin, request=request, records=records, access=access)


def needing(*needs):
    return [name for name, route in ROUTES.items() if route.needs in needs]


def test_the_table_has_every_route():
    app = FastAPI()
    app.include_router(staff_routes())
    paths = app.openapi()["paths"]
    assert {f"{method} {path.removeprefix('/staff')}" for path in paths for method in paths[path]} == set(ROUTES)


@pytest.mark.parametrize("state", ["never", "signed out", "idle", "removed", "tablet", "the key"])
def test_someone_who_is_signed_out(ward, cli, tmp_path, state):
    nurse = Nurse(browser(ward.app), admin=True)
    cookies = dict(nurse.client.cookies)
    if state == "signed out":
        nurse.post("/sign-out")
    elif state == "idle":
        ward.access.together(Write(SIGN_INS.update().values(active=from_now(minutes=-16))))
    elif state == "removed":
        cli("staff", "remove", "nurse one", "--database", tmp_path / "catengine.db")
    elif state == "tablet":
        nurse.post("/hand-over")
        cookies = dict(nurse.client.cookies)
    else:
        cookies = {}
    stranger, before = browser(ward.app, cookies=cookies, headers=AUTH if state == "the key" else {}), ward.records()
    for route, (needs, _) in ROUTES.items():
        reply = ward.request(stranger, nurse.token, route)
        assert needs == "nothing" or "/sign-in" in reply.headers["location"], route
        assert PATIENT not in reply.text
    assert ward.records() == before


@pytest.mark.parametrize("has_app", [True, False])
def test_someone_who_has_given_only_a_password(ward, cli, tmp_path, has_app):
    nurse = Nurse(browser(ward.app), admin=True)
    if not has_app:
        cli("staff", "reset-factor", nurse.name, "--database", tmp_path / "catengine.db")
    step = nurse.give_password().url.path
    assert step == ("/staff/code" if has_app else "/staff/second-factor")
    before = ward.records()
    for route in needing("sign-in", "export", "admin"):
        reply = ward.request(nurse.client, nurse.token, route, password=f"new {PASSWORD}", again=f"new {PASSWORD}")
        if has_app or not route.endswith("/second-factor"):
            assert step.removeprefix("/staff") in reply.headers["location"], route
        assert PATIENT not in reply.text and "Open flags" not in reply.text
    assert ward.records() == before


def test_someone_who_lacks_the_right(ward):
    nurse = Nurse(browser(ward.app), exports=False)
    before = ward.records()
    for route in needing("export", "admin"):
        n_entries = len(logged(nurse.client))
        reply = ward.request(nurse.client, nurse.token, route)
        assert reply.status_code == 403 and PATIENT not in reply.text, route
        ((who, what, _),) = logged(nurse.client)[n_entries:]
        assert who == nurse.name and what.startswith("was refused")
    assert ward.records() == before


def test_someone_of_another_team(ward):
    nurse = Nurse(browser(ward.app), teams=("south",))
    before = ward.records()
    for route in set(ROUTES) - set(ENDS_THE_SIGN_IN) - set(needing("nothing")):
        reply = ward.request(nurse.client, nurse.token, route, team="south")
        assert reply.status_code == 403 or not ROUTES[route].of_patient, route
        assert PATIENT not in reply.text or route == "post /invite", route  # which shows what she typed
    assert ward.records() == before
    assert re.search("Open flags: 0 .*Overdue: 0", nurse.read())
    assert (nurse.name, "was refused a patient of another team", PATIENT) in logged(nurse.client)


@pytest.mark.parametrize("rights", [{"teams": ("north",)}, {"admin": True}])
def test_each_route_that_shows_a_patient_writes_an_entry(ward, rights):
    nurse = Nurse(browser(ward.app), **rights)
    reading = [route for route in ROUTES if route.startswith("get ")]
    showing = set()
    for route in [*reading, "post /invite", "post /export", "post /log", "post /patients/export"]:
        n_entries = len(logged(nurse.client))
        if PATIENT in ward.request(nurse.client, nurse.token, route, team="north").text:
            showing.add(route)
            named = {patient for who, _, patient in logged(nurse.client)[n_entries:] if who == nurse.name}
            assert named == ({PATIENT} if ROUTES[route].of_patient else {None}), route
    assert {"get ", "get /overdue", "get /invitations", "post /export", "post /invite"} < showing
    assert len(showing) == (14 if "admin" in rights else 10)


def test_every_form_needs_its_token_and_this_site(ward):
    client, before = ward.admin.client, ward.records()
    for route in needing("password", "sign-in", "export", "admin"):
        if route.startswith("post"):
            assert ward.request(client, "é", route).status_code == 403, route
            foreign = {"Origin": "https://survey.example.org"}
            assert ward.request(client, ward.admin.token, route, foreign).status_code == 403, route
    assert ward.records() == before
    assert "frame-ancestors 'none'" in client.get("/staff").headers["content-security-policy"]
