"""The worklist with many enrolled patients, a battery over HTTP, and its simulation.

python benchmarks/monitoring.py [URL of an empty PostgreSQL database]
"""

import os
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import sqlalchemy as sa
from fastapi.testclient import TestClient
from measure import row, seconds

import catengine as ce
from catengine.inputs.patients import Invitee
from catengine.service import clock
from catengine.service.audit import COMMAND_LINE
from catengine.service.schedules.enrolments import Clinic, enrol
from catengine.service.staff.accounts import Accounts, Rights
from catengine.service.tables import INVITATIONS, SCHEDULES
from catengine.service.teams import Placement

KEY = "a-key-for-this-benchmark-only"
ACCOUNT = {"name": "generated nurse", "password": "three unrelated words"}
CLINIC = Clinic("Europe/Amsterdam", "https://cat.example.org")
TESTS = {"mood": ("phq9", "phq9-bands"), "worry": ("gad7", "gad7-card"), "ideation": ("bss-nl", "bss-short")}
BATTERY = """[batteries.intake]
tests = ["mood", "worry", { test = "ideation", when = { test = "mood", flagged = true } }]
repeat = { every_days = 14, times = 6 }
"""


def write_config(folder, database):
    tests = [
        f'[tests.{name}]\nbank = "{bank}"\nprotocol = "{rules}"\npreview = true'
        for name, (bank, rules) in TESTS.items()
    ]
    path = Path(folder) / "site.toml"
    path.write_text("\n".join([f'database = "{database}"', *tests, BATTERY]))
    return path


def enrol_up_to(context, total):
    """Enrol patients ten days ago. A third start then and are overdue now, with every kind of last result."""
    access, today = context.store.access, datetime.now(UTC).date()
    real_now, clock.now = clock.now, lambda: datetime.now(UTC) - timedelta(days=10)
    for first in range(access.scalar(sa.select(sa.func.count()).select_from(SCHEDULES)), total, 1000):
        starts = [today + timedelta(days=-10 if n % 3 == 0 else 3) for n in range(1000)]
        people = [Invitee(f"P{first + n}", start.isoformat(), None) for n, start in enumerate(starts)]
        enrol(context.store, "intake", context.lineups["intake"].repeat, people, CLINIC, Placement(), COMMAND_LINE)
    clock.now = real_now
    for concern, divisor in ((1, 4), (2, 11)):
        chosen = sa.select(INVITATIONS.c.id).where(INVITATIONS.c.number % divisor == 0)
        update = SCHEDULES.update().where(SCHEDULES.c.enrolment.in_(chosen)).values(concern=concern)
        access.atomically(lambda connection, update=update: connection.execute(update))
    if context.store.engine.name == "postgresql":  # as its autovacuum would have done
        with context.store.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")


def take(client, test):
    start = {"test": test, "participant": "P1"}
    state = client.post("/sessions", json=start, headers={"Authorization": f"Bearer {KEY}"}).json()
    while state["item"]:
        answer = {"item": state["item"]["id"], "response": 1}
        state = client.post(f"/sessions/{state['id']}/answers", json=answer).json()


def main(config):
    os.environ["CATENGINE_API_KEY"] = KEY
    with TestClient(ce.create_app(config)) as client:
        context = client.app.state.context
        Accounts(context.store.access).add(*ACCOUNT.values(), Rights(), COMMAND_LINE, is_own=True)
        times = {}
        for total in (1000, 100_000):
            enrol_up_to(context, total)
            client.post("/staff/sign-in", data=ACCOUNT)
            for page in ("", "/overdue", "/invitations"):
                times[page, total] = seconds(lambda page=page: client.get(f"/staff{page}").raise_for_status(), 30)
        for page, name in (("", "the worklist"), ("/overdue", "all overdue patients"), ("/invitations", "the roster")):
            many, few = times[page, 100_000], times[page, 1000]
            row(f"{name}: 100,000 enrolled; 1,000", f"{1000 * many:.1f} ms", f"{1000 * few:.1f} ms", many / few)
        together = seconds(lambda: take(client, "intake"), 10)
        apart = seconds(lambda: [take(client, test) for test in TESTS], 10)
        row(
            "a battery over HTTP; its tests alone",
            f"{1000 * together:.0f} ms",
            f"{1000 * apart:.0f} ms",
            together / apart,
        )
    rules = [(ce.load_bank(bank), ce.load_protocol(protocol)) for bank, protocol in TESTS.values()]
    for n in (1000, 1_000_000):
        together = seconds(lambda n=n: ce.simulate_battery(config, n=n), 3)
        apart = seconds(lambda n=n: [ce.simulate(*test, n=n) for test in rules], 3)
        row(f"simulating it on {n:,}; its tests alone", f"{together:.3f} s", f"{apart:.3f} s", together / apart)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(write_config(folder, sys.argv[1] if sys.argv[1:] else "benchmark.db"))
