"""Passwords, the second factor, and the ways in when it is not at hand."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pyotp
import pytest
from fastapi.testclient import TestClient
from nursing import PASSWORD, Nurse, add_account, logged, text_of, unwritable
from servers import finish, phq

from catengine.errors import InputError
from catengine.service import clock
from catengine.service.access import Write
from catengine.service.staff import passwords
from catengine.service.tables import ACCOUNTS

SITE = "https://testserver"
NEW = {"password": "marble window salmon", "again": "marble window salmon"}


@pytest.fixture
def nurse(service, database, time_travel):
    """On a public service, with an app whose first code is used."""
    time_travel(to="2031-03-03T09:00:01Z")
    return Nurse(TestClient(service(database, public_url=SITE).app, SITE))


def elsewhere(nurse):
    """Return the same person in another browser, where they have given their password."""
    return Nurse(TestClient(nurse.client.app, SITE), nurse.name, has_account=True, gives_code=False)


def app_code(nurse, steps=0):
    return pyotp.TOTP(nurse.secret).at(clock.now() + timedelta(seconds=30 * steps))


@pytest.mark.parametrize(
    ("settings", "visitor", "is_needed"),
    [
        ({}, {}, False),
        ({"public_url": "http://localhost:8000"}, {}, False),
        ({"host": "0.0.0.0"}, {}, True),
        ({"public_url": "http://cat.example.org"}, {}, True),
        ({}, {"client": ("192.0.2.1", 1)}, True),
        ({}, {"headers": {"X-Forwarded-For": "127.0.0.1"}}, True),
        ({}, {"base_url": "http://cat.example.org"}, True),
    ],
)
def test_a_second_factor_is_needed_unless_all_is_on_loopback(service, settings, visitor, is_needed):
    local = {"base_url": "http://localhost", "client": ("127.0.0.1", 1)}
    client = TestClient(service(**settings).app, **local | visitor)
    page = Nurse(client, gives_code=False).client.get("/staff")
    assert page.url.path == ("/staff/second-factor" if is_needed else "/staff")


def test_an_app_that_was_optional_is_asked_for_from_then_on(service):
    nurse = Nurse(service())
    assert "password is wrong" in nurse.post("/second-factor", code="000000", current="a wrong password").text
    nurse.enrol(current=PASSWORD)
    assert nurse.give_password().url.path == "/staff/code"


def test_a_code_works_once_and_an_earlier_one_no_longer(nurse, time_travel):
    other = elsewhere(nurse)
    assert "has been used" in other.post("/code", code=app_code(nurse)).text
    time_travel(seconds=90)
    assert "is wrong" in other.post("/code", code=app_code(nurse, -2)).text
    assert other.post("/code", code=" ".join(app_code(nurse))).url.path == "/staff"
    for steps in (0, -1):
        assert "has been used" in elsewhere(nurse).post("/code", code=app_code(nurse, steps)).text


@pytest.mark.parametrize("kind", ["app", "recovery"])
def test_one_code_in_four_browsers_at_once_signs_one_in(nurse, kind):
    code = app_code(nurse, 1) if kind == "app" else nurse.recovery_codes[0]
    with ThreadPoolExecutor(4) as threads:
        replies = threads.map(lambda other: other.post("/code", code=code), [elsewhere(nurse) for _ in range(4)])
    assert sorted(reply.status_code for reply in replies) == [200, 422, 422, 422]


def test_after_five_wrong_codes_a_recovery_code_still_works(nurse):
    other = elsewhere(nurse)
    assert [other.post("/code", code=app_code(nurse, 9)).status_code for _ in range(6)] == [422] * 5 + [429]
    assert elsewhere(nurse).post("/code", code=app_code(nurse, 1)).status_code == 429
    assert other.post("/code", code=nurse.recovery_codes[3].upper().replace("-", " ")).url.path == "/staff"
    assert logged(nurse.client)[-2][:2] == (nurse.name, "signed in with a recovery code")


def test_a_stranger_cannot_lock_out_someone_who_has_a_recovery_code(nurse):
    client = TestClient(nurse.client.app, SITE)
    for _ in range(5):
        client.post("/staff/sign-in", data={"name": nurse.name, "password": "a wrong password"})
    form = {"name": nurse.name, "password": PASSWORD}
    assert "add a recovery code" in client.post("/staff/sign-in", data=form).text
    assert client.post("/staff/sign-in", data=form | {"code": "a guess"}).status_code == 429
    form["code"] = nurse.recovery_codes[0]
    assert client.post("/staff/sign-in", data=form | {"password": "a wrong password"}).status_code == 422
    assert client.post("/staff/sign-in", data=form).url.path == "/staff"


def test_the_last_recovery_codes_bring_a_warning(nurse):
    for code in nurse.recovery_codes[:8]:
        assert "Recovery codes left" not in nurse.read()
        nurse.give_password()
        nurse.post("/code", code=code).raise_for_status()
    assert "Recovery codes left: 2" in nurse.read()


@pytest.mark.parametrize("has_app", [True, False])
def test_a_lent_code_leads_to_the_alert_once_and_within_an_hour(nurse, cli, database, time_travel, has_app):
    finish(nurse.client, phq(2), participant="P1")
    (flag,) = nurse.open_flags(nurse.links()[0])
    if not has_app:
        cli("staff", "reset-factor", nurse.name, "--database", database)

    def lent():
        return re.search(r"is: (\S+)", cli("staff", "code", nurse.name, "--database", database).out)[1]

    code = lent()
    assert "Patient P1" in text_of(elsewhere(nurse).post(f"/code?next={flag}", code=code))
    assert elsewhere(nurse).post("/code", code=code).status_code == 422
    code = lent()
    time_travel(minutes=61)
    assert elsewhere(nurse).post("/code", code=code).status_code == 422


def test_a_reset_signs_out_and_leads_to_a_new_app(nurse):
    colleague = Nurse(TestClient(nurse.client.app, SITE), "Colleague")
    old_code, old_secret = colleague.recovery_codes[0], colleague.secret
    nurse.post("/accounts", action="reset-factor", name="colleague").raise_for_status()
    assert colleague.client.get("/staff").url.path == "/staff/sign-in"
    assert elsewhere(colleague).post("/code", code=old_code).status_code == 422
    colleague.sign_in()
    assert colleague.secret != old_secret and "Open flags" in colleague.read()
    assert "Another administrator" in nurse.post("/accounts", action="reset-factor", name=nurse.name).text


def test_a_new_password_is_no_way_around_the_app(nurse, cli, database):
    issued = re.search(r"is: (\S+)", cli("staff", "reset", nurse.name, "--database", database).out)[1]
    assert nurse.give_password(issued).url.path == "/staff/code"
    assert nurse.post("/password", **NEW).url.path == "/staff/code"
    assert nurse.arrive(nurse.post("/code", code=app_code(nurse, 1))).url.path == "/staff/password"
    assert nurse.client.get("/staff").url.path == "/staff/password"
    assert "the present password" in nurse.post("/password", password=issued, again=issued).text
    assert nurse.post("/password", **NEW).url.path == "/staff"


def test_a_full_disk_keeps_nobody_out_and_takes_no_code_twice(nurse):
    code = app_code(nurse, 1)
    with unwritable(nurse.client.app):
        other = elsewhere(nurse)
        assert other.client.get("/staff").url.path == "/staff/code"
        assert "Open flags" in other.post("/code", code=code).text
        assert elsewhere(nurse).post("/code", code=code).status_code == 422
    assert elsewhere(nurse).post("/code", code=code).status_code == 422


@pytest.mark.parametrize(
    "password",
    ["password1234", "Password1234!", "123456789012", "qwertyuiop12", "a" * 150, "catengine2027", "Annemarie Bakker"],
)
def test_a_common_password_is_refused(password):
    with pytest.raises(InputError, match="too common"):
        passwords.hashed(password, "Annemarie Bakker")


def test_issued_passwords_are_never_refused():
    assert not any(passwords.is_guessable(passwords.new_password(), "Ann") for _ in range(50))


def test_a_common_password_of_an_earlier_release_must_be_changed(service):
    client = service()
    access = client.app.state.context.store.access
    add_account(access, "Ann")
    access.together(Write(ACCOUNTS.update().values(password=passwords._HASHER.hash("password1234"))))
    page = client.post("/staff/sign-in", data={"name": "Ann", "password": "password1234"})
    assert page.url.path == "/staff/password"


@pytest.mark.parametrize(
    ("site", "hsts", "cookie"),
    [
        ("http://localhost", None, "catengine_staff="),
        (SITE, "max-age=31536000; includeSubDomains", "__Host-catengine_staff="),
        (f"{SITE}/tests", "max-age=31536000", "__Host-catengine_staff_"),
    ],
)
def test_tls_brings_hsts_and_a_prefixed_cookie(service, site, hsts, cookie):
    client = TestClient(service(public_url=site).app, site.removesuffix("/tests"))
    add_account(client.app.state.context.store.access, "Ann")
    reply = client.post("/staff/sign-in", data={"name": "Ann", "password": PASSWORD}, follow_redirects=False)
    assert reply.headers["set-cookie"].startswith(cookie)
    assert ("Path=/; SameSite=lax; Secure" in reply.headers["set-cookie"]) == bool(hsts)
    assert [client.get(path).headers.get("strict-transport-security") for path in ("/", "/nothing")] == [hsts] * 2
