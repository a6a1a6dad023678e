"""200 respondents at once on loopback, beside a bare FastAPI route that commits one row. Needs wrk.

It also times alerts and the worklist.

python benchmarks/service.py [URL of an empty PostgreSQL database]
"""

import asyncio
import base64
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from threading import Lock

import httpx
import sqlalchemy as sa
from aiosmtpd.controller import Controller
from fastapi import FastAPI
from measure import row, seconds

from catengine.service.access import Access, Write
from catengine.service.audit import COMMAND_LINE
from catengine.service.database import connect, database_url
from catengine.service.erasure import WITH_PATIENTS
from catengine.service.staff.accounts import Accounts, Rights
from catengine.service.tables import ACCOUNTS, ALERTS, SESSIONS

HERE = Path(__file__).parent
OURS = ("catengine", "serve", "bss-nl", "--protocol", "bss-short", "--preview", "--sessions-per-minute", "9999999")
HANGING = "away@example.org"
PASSWORD = "a password for this benchmark"


def bare_app():
    """With the service's own connection settings and, on SQLite, its way of taking turns."""
    app, engine, turn = FastAPI(), connect(database_url(os.environ["CATENGINE_DATABASE"])), Lock()
    table = sa.Table(
        "bare", sa.MetaData(), sa.Column("number", sa.Integer, primary_key=True), sa.Column("text", sa.Text)
    )
    table.create(engine, checkfirst=True)

    @app.post("/sessions")
    def commit():
        with turn if engine.name == "sqlite" else Lock(), engine.connect() as connection:
            connection.execute(table.insert().inline(), {"text": "one row"})
        return {}

    return app


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Receivers:
    """A webhook receiver and a mail server, which note when each message arrives."""

    def __init__(self):
        self.arrivals = {"webhook": [], "email": []}
        mail, port = Controller(self, hostname="127.0.0.1", port=free_port()), free_port()
        mail.start()
        asyncio.run_coroutine_threadsafe(asyncio.start_server(self.webhook, "127.0.0.1", port), mail.loop).result()
        os.environ["CATENGINE_SMTP_URL"] = f"smtp://127.0.0.1:{mail.port}"
        os.environ["CATENGINE_WEBHOOK_SECRET"] = "whsec_" + base64.b64encode(os.urandom(32)).decode()
        self.options = {"webhook": ("--webhook", f"http://127.0.0.1:{port}"), "email": ("--email", "duty@example.org")}
        self.webhook_hangs = False

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address == HANGING:
            await asyncio.sleep(3600)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, *_):
        self.arrivals["email"].append(time.perf_counter())
        return "250 OK"

    async def webhook(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while headers := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers.lower())[1]))
                while self.webhook_hangs:  # its reply trickles without end
                    writer.write(b" ")
                    await writer.drain()
                    await asyncio.sleep(1)
                self.arrivals["webhook"].append(time.perf_counter())
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")


@contextmanager
def running(database, *arguments):
    port = free_port()
    environment = os.environ | {"CATENGINE_DATABASE": database, "CATENGINE_API_KEY": "a-key-for-this-benchmark"}
    command = [sys.executable, "-m", *arguments, "--port", str(port)]
    with subprocess.Popen(command, cwd=HERE, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)) and server.poll() is None:
                time.sleep(0.2)
            url = f"http://127.0.0.1:{port}"
            httpx.get(f"{url}/health", trust_env=False, timeout=120)  # the port is held while the service still starts
            yield url
        finally:
            server.terminate()


def under_load(database, *arguments, route="choices"):
    with running(database, *arguments) as url:
        wrk = ["wrk", "-t1", "-c200", "-d10s", "--timeout=10s", "-s", HERE / "respondents.lua", url, "--", route]
        output = subprocess.check_output(wrk, text=True)
    rate, p50, p99, failed = map(float, output.split("RESULT")[1].split())
    assert failed == 0, output
    return rate, f"{rate:,.0f} a second, p50 {p50:.0f} ms, p99 {p99:.0f} ms"


def forget_alerts(database):
    """Or the next service would be sending what the last one left."""
    Access(connect(database_url(database))).together(Write(ALERTS.delete()))


def alert_delays(database, receivers, hanging):
    """The seconds from each of 100 critical answers to its arrival by each channel that works."""
    receivers.webhook_hangs = hanging == "the webhook"
    receivers.arrivals = {"webhook": [], "email": []}
    taps, arrivals = [], {"email": receivers.arrivals["email"]} if receivers.webhook_hangs else receivers.arrivals
    options = [*receivers.options["webhook"], *receivers.options["email"]]
    if hanging == "one recipient":
        options += ["--email", HANGING]
    with running(database, *OURS, *options) as url, httpx.Client(base_url=url, trust_env=False) as client:
        for n in range(100):
            state = client.post("/sessions").json()
            while 2 not in state["item"]["help_on"]:
                state = client.post(
                    f"/sessions/{state['id']}/answers", json={"item": state["item"]["id"], "response": 1}
                ).json()
            time.sleep(n % 7 / 20)  # so that taps do not keep in step with the sender
            taps.append(time.perf_counter())
            client.post(f"/sessions/{state['id']}/answers", json={"item": state["item"]["id"], "response": 2})
            while min(map(len, arrivals.values())) <= n:
                time.sleep(0.005)
    receivers.webhook_hangs = False
    forget_alerts(database)
    return {name: [end - tap for tap, end in zip(taps, times, strict=True)] for name, times in arrivals.items()}


def add_account(access, name, teams=None):
    Accounts(access).add(name, PASSWORD, Rights(teams=teams), COMMAND_LINE)
    access.together(Write(ACCOUNTS.update().values(must_change=False)))


def worklist_seconds(database, config, name):
    """The slowest of the worklist's views, for one account."""
    with running(database, "catengine", "serve", config) as url, httpx.Client(base_url=url, trust_env=False) as client:
        client.post("/staff/sign-in", data={"name": name, "password": PASSWORD})
        views = ("", "?show=above", "?show=below", "?show=unfinished", "?patient=nobody", "?band=none&test=bss-nl")
        return max(seconds(lambda view=view: client.get(f"/staff{view}").raise_for_status(), 20) for view in views)


def worklists(database):
    """Of ten teams, the smallest has 3% of the first sessions, and no later one."""
    accounts = {"all patients": None, "two teams": ("t1", "t2"), "the smallest team": ("t0",)}
    for name, teams in accounts.items():
        add_account(Access(connect(database_url(database))), name, teams)
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "site.toml")
        teams = "".join(f"[teams.t{n}]\n" for n in range(10))
        config.write_text(f'[tests.bss-nl]\nbank = "bss-nl"\nprotocol = "bss-short"\npreview = true\n{teams}')
        times = {}
        for total in (1000, 1_000_000):
            fill(database, total)
            times[total] = {name: worklist_seconds(database, str(config), name) for name in accounts}
    access = Access(connect(database_url(database)))
    if database_url(database).get_backend_name() == "sqlite":
        row("sqlite, the rewrite after an erasure", f"{seconds(lambda: access.rewrite(WITH_PATIENTS), 1):.0f} s")
    for name in accounts:
        many, few = times[1_000_000][name], times[1000][name]
        what = f"{database_url(database).get_backend_name()}, the worklist of {name}: a million sessions; a thousand"
        row(what, f"{1000 * many:.1f} ms", f"{1000 * few:.1f} ms", many / few)


def fill(database, total):
    """Copy or delete stored sessions until there are `total`, and give each flagged one an open alert."""
    engine = connect(database_url(database))
    new_id = "lower(hex(randomblob(16)))" if engine.name == "sqlite" else "md5(random()::text || number)"
    others = [column for column in SESSIONS.c if column.name not in ("number", "id")]
    with engine.connect() as connection:
        connection.execute(ALERTS.delete())
        connection.execute(SESSIONS.delete().where(SESSIONS.c.number > total))
        while (stored := connection.scalar(sa.select(sa.func.count()).select_from(SESSIONS))) < total:
            copies = sa.select(sa.literal_column(new_id), *others).limit(total - stored)
            connection.execute(SESSIONS.insert().from_select(["id", *others], copies))
        number = SESSIONS.c.number
        team = sa.case(((number <= 1000) & (number % 33 == 0), "t0"), else_="t" + sa.cast(number % 9 + 1, sa.Text))
        connection.execute(SESSIONS.update().values(team=team))
        fixed = {"type": "flag.raised", "item": "bss12", "state": "open"}
        alerts = sa.select(
            SESSIONS.c.id, SESSIONS.c.id, SESSIONS.c.updated, SESSIONS.c.team, *map(sa.literal, fixed.values())
        )
        connection.execute(
            ALERTS.insert().from_select(["id", "session", "created", "team", *fixed], alerts.where(SESSIONS.c.flagged))
        )
        # Or the database would be tidying up after this while it is timed.
        tidying = ["SET lock_timeout = 0", "VACUUM ANALYZE", "CHECKPOINT"]  # it may have to wait for autovacuum
        for sql in ["PRAGMA wal_checkpoint(TRUNCATE)"] if engine.name == "sqlite" else tidying:
            connection.exec_driver_sql(sql)
    os.sync()


def main(database):
    name, receivers = database_url(database).get_backend_name(), Receivers()
    for hanging in ("nothing", "one recipient", "the webhook"):
        for channel, delays in alert_delays(database, receivers, hanging).items():
            times = f"median {median(delays):.2f} s, worst {max(delays):.2f} s"
            row(f"{name}, tap to {channel} while {hanging} hangs", times)

    def answering(what, *options, route="choices"):
        bare, bare_text = under_load(database, "uvicorn", "service:bare_app", "--factory", "--log-level", "warning")
        before = sum(map(len, receivers.arrivals.values()))
        rate, text = under_load(database, *OURS, *options, route=route)
        delivered = sum(map(len, receivers.arrivals.values())) - before
        row(f"{name}, {what}", f"{text}, {delivered:,} alerts delivered", bare_text, rate / bare)

    answering("alerts by webhook", *receivers.options["webhook"])
    answering("the same, by the route /answers", *receivers.options["webhook"], route="answers")
    answering("alerts by webhook and email", *receivers.options["webhook"], *receivers.options["email"])
    worklists(database)
    answering("alerts by webhook, a million sessions stored", *receivers.options["webhook"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1] if sys.argv[1:] else f"{folder}/benchmark.db")
