"""Whole sign-ins in a real browser: with an app's codes, and through a real OpenID provider."""

import re
import subprocess
import time
from pathlib import Path

import pyotp
import pytest
from browsing import check_looks, expect
from nursing import PASSWORD
from receivers import free_port
from servers import finish_vouched, phq
from support import HARM_FIRST, unavailable

SECRET = "a secret for this test"
CONFIG = f"""[tests.mood]
bank = "phq9"
protocol = "{HARM_FIRST}"
preview = true
[teams.north]
sso = ["north"]
[teams.south]
"""
SSO = '[sso]\nissuer = "{}"\nclient_id = "catengine"\nlabel = "the hospital"\nadmin = ["it"]\nexport = ["it"]\n'


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def give_password(page, name, password=PASSWORD):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    press(page, "Sign in")


def choose_password(page, password=PASSWORD):
    page.get_by_label("New password").fill(password)
    page.get_by_label("The same password again").fill(password)
    page.keyboard.press("Enter")


def set_up_app(page, examples):
    """Return the app and the recovery codes."""
    app = pyotp.TOTP(page.locator("#secret").inner_text().replace(" ", ""))
    check_looks(page, examples, "second-factor")
    page.reload()  # as a phone does on the way back from its app
    page.get_by_label("The six digits").fill(app.now())
    page.get_by_role("button", name="Confirm").dblclick()
    expect(page.locator("#codes li")).to_have_count(10)
    check_looks(page, examples, "recovery")
    codes = page.locator("#codes li").all_inner_texts()
    page.get_by_role("link", name="I have kept them").click()
    return app, codes


def started(serve, write, config, *options):
    server = serve(write("site.toml", config), *options)
    with server.client() as client:
        for team in ("north", "south"):
            finish_vouched(client, phq(2), participant=f"P-{team}", team=team)
    return server


def test_a_first_day_behind_a_proxy(serve, write, desk, examples):
    server = started(serve, write, CONFIG)
    desk.context.set_extra_http_headers({"X-Forwarded-For": "192.0.2.5"})
    desk.goto(re.search(r"\S+/staff/setup\S+", server.log.read_text())[0])
    desk.get_by_label("Your name").fill("Head nurse")
    choose_password(desk, "password1234")
    expect(desk.get_by_role("alert")).to_contain_text("too common")
    choose_password(desk)
    set_up_app(desk, examples)
    expect(desk.get_by_role("heading", name="Open flags: 2")).to_be_visible()
    check_looks(desk, examples, "worklist-teams")
    desk.go_back()
    expect(desk.locator("#codes")).to_have_count(0)

    desk.goto(f"{server.url}/staff/accounts")
    form = desk.locator("#add")
    form.get_by_label("Name").fill("Night nurse")
    form.get_by_label("Team north").check()
    press(desk, "Add the account")
    issued = desk.locator("code.strong").inner_text()
    desk.get_by_label("Change Night nurse").click()
    check_looks(desk, examples, "accounts-teams")
    desk.goto(f"{server.url}/staff/patients?patient=p-north")
    check_looks(desk, examples, "patients")
    desk.get_by_role("link", name="Their audit log").click()
    check_looks(desk, examples, "log")
    press(desk, "Sign out")

    give_password(desk, "night nurse", issued)
    expect(desk.get_by_role("heading", name="Choose your own password")).to_be_visible()
    check_looks(desk, examples, "own-password")
    choose_password(desk)
    app, recovery_codes = set_up_app(desk, examples)
    expect(desk.get_by_role("heading", name="Open flags: 1")).to_be_visible()
    code = app.at(int(time.time()) + 30)
    for typed, works in ((code, True), (code, False), (recovery_codes[0], True)):
        press(desk, "Sign out")
        give_password(desk, "night nurse")
        desk.get_by_label("Code").fill(typed)
        desk.get_by_role("button", name="Sign in").dblclick()
        expect(desk.get_by_text("Open flags: 1" if works else "That code has been used")).to_be_visible()
        if not works:
            check_looks(desk, examples, "code")


@pytest.fixture
def provider(examples, monkeypatch):
    """Its address, and a function that starts it for a service."""
    module = examples / "node_modules/oidc-provider/lib/index.js"
    if not module.exists():
        unavailable("oidc-provider is not installed: npm install --prefix docs/examples")
    monkeypatch.setenv("CATENGINE_SSO_SECRET", SECRET)
    port, processes = free_port(), []

    def start(server):
        script = Path(__file__).parents[1] / "openid_provider.mjs"
        command = ["node", script, module.as_uri(), str(port), f"{server.url}/staff/sso-return", SECRET]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        assert "listening\n" in iter(processes[-1].stdout.readline, "")
        return processes[-1]

    yield f"http://localhost:{port}", start
    for process in processes:
        process.kill()
        process.wait()


def through_provider(page, name):
    page.get_by_role("link", name="Sign in with the hospital").click()
    page.locator("input[name=login]").fill(name)
    page.locator("input[name=password]").fill("anything")
    press(page, "Sign-in")
    consent = page.get_by_role("button", name="Continue")
    expect(consent.or_(page.locator("main"))).to_be_visible()
    if consent.count():
        consent.click()


def test_single_sign_on(serve, write, desk, examples, provider, cli):
    issuer, start_provider = provider
    server = started(serve, write, CONFIG + SSO.format(issuer))
    process = start_provider(server)
    issued = re.search(r"is: (\S+)", cli("staff", "add", "Local", "site.toml").out)[1]
    desk.route(re.compile("^https:"), lambda route: route.abort())  # the provider's form asks for a font
    returns = []
    desk.on("request", lambda request: "/sso-return" in request.url and returns.append(request.url))

    desk.goto(f"{server.url}/staff/invitations")
    check_looks(desk, examples, "sign-in-sso")
    through_provider(desk, "north")
    expect(desk.get_by_role("heading", name="Roster")).to_be_visible()
    desk.get_by_role("link", name="Worklist").click()
    expect(desk.get_by_role("heading", name="Open flags: 1")).to_be_visible()
    assert "P-south" not in desk.content() and "Accounts" not in desk.content()
    press(desk, "Sign out")
    desk.goto(returns[0])
    expect(desk.get_by_role("alert")).to_contain_text("did not work")

    through_provider(desk, "kitchen")  # the provider asks again who it is
    expect(desk.get_by_role("alert")).to_contain_text("has not given you access")
    desk.context.set_extra_http_headers({"X-Forwarded-For": "192.0.2.5"})
    through_provider(desk, "it")  # its token shows no second factor
    set_up_app(desk, examples)
    desk.get_by_role("link", name="Accounts").click()
    expect(desk.get_by_role("row", name="Dr it")).to_contain_text("administrator; all patients; may export")
    press(desk, "Sign out")
    assert "administrator" in cli("staff", "remove", "Local", "site.toml", status=2).err

    process.kill()
    give_password(desk, "Local", issued)
    choose_password(desk)
    set_up_app(desk, examples)
    expect(desk.get_by_role("heading", name="Open flags: 2")).to_be_visible()
