import json
import os
import secrets
import threading
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import HARM_FIRST, generated, unavailable

import catengine as ce

pytest.importorskip("fastapi", reason="the 'serve' extra is not installed")

import sqlalchemy as sa
from fastapi.testclient import TestClient
from receivers import SECRET, Hook, Mailbox
from servers import AUTH, KEY, Server, acknowledge_and_delete

from catengine.embed.pages import static_page
from catengine.service import claims, clock
from catengine.service.alerts import outbox, sender
from catengine.service.database import database_url
from catengine.service.settings import Offer, Settings

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
MARKUP = "</script><img src=x onerror=window.hacked=1> & {{7*7}}"


@pytest.fixture
def postgres():
    """A new database's URL, and a function that runs SQL beside it."""
    if not os.environ.get("CATENGINE_TEST_POSTGRES"):
        unavailable("CATENGINE_TEST_POSTGRES names no PostgreSQL server")
    url, name = database_url(os.environ["CATENGINE_TEST_POSTGRES"]), f"test_{secrets.token_hex(6)}"
    with sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as admin:
        admin.exec_driver_sql(f"CREATE DATABASE {name}")
        yield url.set(database=name).render_as_string(False), lambda sql: admin.exec_driver_sql(sql.format(name))
        admin.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    return str(tmp_path / "answers.db") if request.param == "sqlite" else request.getfixturevalue("postgres")[0]


@pytest.fixture
def service(tmp_path, monkeypatch):
    """Make a client of an app in this process. By default it serves phq9 with item 9 first."""
    monkeypatch.setenv("CATENGINE_API_KEY", KEY)
    apps = []

    def make(database="catengine.db", tests=None, **settings):
        offers = tests or {"phq9": {"bank": "phq9", "protocol": HARM_FIRST}}
        offers = {name: {"preview": "wording" not in offer} | offer for name, offer in offers.items()}
        settings["alerts"] = {"flags_watched": True} | settings.get("alerts", {})
        apps.append(ce.create_app(Settings(tests=offers, database=database, folder=tmp_path, **settings)))
        return TestClient(apps[-1])

    yield make
    for app in apps:
        app.state.context.retention.stop()
        app.state.context.sender.stop()
        app.state.context.store.engine.dispose()


@pytest.fixture
def quick(monkeypatch):
    """Shorten the waits of services in this process."""
    monkeypatch.setattr(sender, "POLL", 0.05)
    monkeypatch.setattr(outbox, "FIRST_RETRY", 0.2)
    monkeypatch.setattr(claims, "ANSWER_WAIT", 1.0)


@pytest.fixture
def time_travel(monkeypatch):
    """Move the clock of services in this process: on by a span, or `to` a time. It goes on ticking from there."""
    ahead = [timedelta()]
    monkeypatch.setattr(clock, "now", lambda: datetime.now(UTC) + ahead[0])

    def move(to=None, **span):
        ahead[0] = datetime.fromisoformat(to) - datetime.now(UTC) if to else ahead[0] + timedelta(**span)

    return move


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("CATENGINE_WEBHOOK_SECRET", SECRET)
    receiver = Hook()
    yield receiver
    receiver.stop()


@pytest.fixture
def mailbox(monkeypatch):
    receiver = Mailbox()
    monkeypatch.setenv("CATENGINE_SMTP_URL", receiver.url)
    yield receiver
    receiver.stop()


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(*arguments, **options):
        servers.append(Server(tmp_path, *arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def wording(write):
    """Wording for phq9, with markup in every kind of text."""
    text = json.dumps(MARKUP)
    head = f'title = {text}\ninstructions = {text}\nlanguage = "nl"\noptions = ["Nooit", "Soms", {text}, "Altijd"]\n'
    resources = (
        f'[help]\ntext = "Bel ons."\nlinks = [{{ label = {text}, url = "tel:000" }}]\n[interface]\nnext = "Verder"\n'
    )
    items = "".join(f"[items.phq{n}]\ntext = {json.dumps(f'Vraag {n} {MARKUP}')}\n" for n in range(1, 10))
    return write("wording.toml", head + resources + items)


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture
def page(browser):
    from browsing import LISTEN, PHONE

    with browser.new_context(**PHONE) as context:
        context.set_default_timeout(15_000)
        context.add_init_script(LISTEN)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@pytest.fixture
def desk(browser):
    from browsing import DESKTOP

    with browser.new_context(**DESKTOP) as context:
        context.set_default_timeout(15_000)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert errors == []


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Another origin. `site.page(html)` gives the address of a new page on it."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    folder = tmp_path_factory.mktemp("site")
    (folder / "node_modules").symlink_to(EXAMPLES / "node_modules")

    def page(html):
        name = f"{secrets.token_hex(4)}.html"
        (folder / name).write_text(html, encoding="utf-8")
        return f"{server.url}/{name}"

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        server.url, server.page = f"http://127.0.0.1:{server.server_port}", page
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def _clinic(tmp_path_factory, site):
    folder = tmp_path_factory.mktemp("clinic")
    question = "How often did you notice generated topic {} during the two weeks that have just passed?"
    (folder / "wording.toml").write_text(
        'title = "Mood check"\noptions = ["Never", "Now and then", "Often", "Always"]\n[help]\n'
        'text = "You do not have to cope with this alone. If you feel unsafe, call us at any hour."\n'
        'links = [{ label = "Call 0800 123 456", url = "tel:0800123456" }]\n'
        + "".join(f'[items.phq{n}]\ntext = "{question.format(n)}"\n' for n in range(1, 10))
    )
    options = ("--wording", "wording.toml", "--flags-watched", "--show-result", "--origin", site.url)
    server = Server(folder, "phq9", "--protocol", HARM_FIRST, *options)
    yield server
    server.kill()


@pytest.fixture
def clinic(_clinic):
    """A running service with no sessions: phq9, with questions of a real length, which `site` may embed."""
    with _clinic.client() as client:
        for session in client.get("/sessions", headers=AUTH).json():
            acknowledge_and_delete(client, session["id"])
    return _clinic


@pytest.fixture(scope="session")
def static_phq(_clinic, site):
    """The text of the static file for the same questions, under a protocol that is quick to write out."""
    (_clinic.folder / "short.toml").write_text("cut_sum = 10\nmin_items = 2\nmax_items = 4\n")
    offer = Offer(bank="phq9", protocol="short.toml", wording="wording.toml")
    return static_page(offer.load("phq9", _clinic.folder), [site.url])


@pytest.fixture(params=["generated", "study"])
def bss_cases(request):
    """Rows of answers, and the items and class that `simulate` gives each under bss-short."""
    bank = ce.load_bank("bss-nl")
    if request.param == "study":
        frame = (
            ce.read_table(request.getfixturevalue("shared") / "data/bss-nl-simulated.csv").frame[bank.ids].astype(int)
        )
    else:
        frame = generated(bank, 60, gaps=0.02)
    tests = ce.simulate(bank, ce.load_protocol("bss-short"), frame).respondents
    rows = [row.dropna().astype(int).to_dict() for _, row in frame.iterrows()]
    return rows, list(zip(tests["items"].str.split(), tests.classification, strict=True))
