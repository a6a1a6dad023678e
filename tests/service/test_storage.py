"""Locks, snapshots, polling and what is left on disk."""

import shutil
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pandas as pd
import pytest
import sqlalchemy as sa
from nursing import Nurse
from servers import AUTH, finish, phq, send

from catengine.service import access, export, store
from catengine.service.clock import timestamp
from catengine.service.database import database_url
from catengine.service.tables import INSTRUMENTS, METADATA, SESSIONS


@contextmanager
def connected(database):
    engine = sa.create_engine(database_url(database), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        yield connection.exec_driver_sql


@contextmanager
def write_lock(database):
    with connected(database) as sql:
        sql("BEGIN; LOCK catengine_sessions IN EXCLUSIVE MODE" if "://" in database else "BEGIN IMMEDIATE")
        yield


def polled(client, since):
    reply = client.get("/sessions", params={"flagged": True, "since": since}, headers=AUTH)
    return [one["id"] for one in reply.raise_for_status().json()]


def test_polling_finds_a_flag_that_waited_for_a_lock(service, database):
    client = service(database)
    state = client.post("/sessions").json()
    with ThreadPoolExecutor() as pool:
        with write_lock(database):
            answering = pool.submit(send, client, state, 3)
            time.sleep(0.3)
            asked = timestamp()
            assert polled(client, asked[:10]) == []
        answering.result().raise_for_status()
    assert polled(client, asked) == polled(client, asked[:10]) == [state["id"]]


@pytest.mark.parametrize("delay", [0.5, 2.5], ids=["slow", "stalled"])
def test_polling_finds_a_flag_whose_commit_is_slow(service, postgres, delay):
    client = service(postgres[0])
    state = client.post("/sessions").json()
    with connected(postgres[0]) as sql:
        sql(
            f"CREATE FUNCTION slow() RETURNS trigger AS 'BEGIN PERFORM pg_sleep({delay}); RETURN NEW; END' "
            "LANGUAGE plpgsql"
        )
        sql("CREATE TRIGGER slow AFTER UPDATE OF log ON catengine_sessions FOR EACH ROW EXECUTE FUNCTION slow()")
    with ThreadPoolExecutor() as pool:
        pool.submit(send, client, state, 3)
        time.sleep(0.2)
        asked = timestamp()
        first = polled(client, "2000-01-01")
    assert state["id"] in first + polled(client, asked)


def test_polling_from_the_latest_time_seen_misses_no_flag_under_load(serve, database):
    server = serve("phq9", "--preview", "--database", database, "--workers", 2)

    def endorse(_):
        with server.client() as client:
            return [send(client, client.post("/sessions").json(), 3).json()["id"] for _ in range(40)]

    since, seen, client = "2000-01-01", set(), server.client()
    with ThreadPoolExecutor(6) as pool:
        jobs, last = [pool.submit(endorse, n) for n in range(6)], False
        while not last:
            last = all(job.done() for job in jobs)
            found = client.get("/sessions", params={"flagged": True, "since": since}, headers=AUTH).json()
            since, seen = max([since, *(one["updated"] for one in found)]), seen | {one["id"] for one in found}
    assert seen == {name for job in jobs for name in job.result()}


@pytest.mark.parametrize("workers", [1, 2])
def test_after_a_clean_stop_the_database_file_holds_every_session(serve, tmp_path, workers):
    server = serve("phq9", "--preview", "--workers", workers)
    ids = [finish(server.client(), phq(1))["id"] for _ in range(4)]
    server.process.send_signal(signal.SIGTERM)
    server.process.wait(60)
    with closing(sqlite3.connect(shutil.copy(tmp_path / "catengine.db", tmp_path / "copy.db"))) as copy:
        assert [name for (name,) in copy.execute("SELECT id FROM catengine_sessions ORDER BY number")] == ids


def test_deletion_says_when_a_reader_keeps_the_bytes_and_erases_them_afterwards(service, tmp_path):
    client = service()
    gone = finish(client, phq(1, phq9=0), participant="forget-me")["id"]
    with connected(str(tmp_path / "catengine.db")) as sql:
        sql("BEGIN")
        sql("SELECT count(*) FROM catengine_sessions").all()
        assert client.delete(f"/sessions/{gone}", headers=AUTH).status_code == 202
        assert (client.get(f"/sessions/{gone}").status_code, client.post("/sessions").status_code) == (404, 200)
    deadline = time.monotonic() + 20
    while any(b"forget-me" in path.read_bytes() for path in tmp_path.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_waits_for_a_lock_do_not_add_up_and_health_tells_of_it(service, database, monkeypatch):
    monkeypatch.setattr(access, "PATIENCE", 1.0)
    client, attempts = service(database), []
    sa.event.listen(client.app.state.context.store.engine, "handle_error", attempts.append)
    with write_lock(database), ThreadPoolExecutor(30) as pool:
        assert set(pool.map(lambda _: client.post("/sessions").status_code, range(30))) == {503}
        # An attempt waits a quarter of a second. Thirty whole waits, one after another, would be 120 attempts.
        assert len(attempts) <= (30 if "://" not in database else 60)
        assert client.get("/health").status_code == 503
    assert client.get("/health").status_code == 200 and client.get("/sessions", headers=AUTH).json() == []


def test_an_export_is_one_snapshot_and_works_under_a_write_lock(service, database, cli, monkeypatch):
    monkeypatch.setattr(store, "_PAGE", 1)
    client = service(database)
    states = [client.post("/sessions").json() for _ in range(2)]
    rows = export._session_rows

    def with_writes_in_between(snapshot, domains, page):
        for _ in page:
            writer = threading.Thread(target=lambda: (send(client, states[1], 3), client.post("/sessions")))
            writer.start()
            writer.join()
        return rows(snapshot, domains, page)

    with monkeypatch.context() as patch:
        patch.setattr(export, "_session_rows", with_writes_in_between)
        cli("export", "--database", database, "--out", "during")
    assert [len(pd.read_csv(f"during/{name}.csv")) for name in ("sessions", "log", "responses")] == [2, 0, 2]
    with write_lock(database):
        cli("export", "--database", database, "--out", "locked")
        assert client.get("/export/log.csv", headers=AUTH).text.count("\n") == 2
    assert len(pd.read_csv("locked/sessions.csv")) == 4


def test_the_migration_flags_skipped_critical_items_in_both_databases(service, database):
    client = service(database)
    skipped, _ = (finish(client, phq(0, phq9=code))["id"] for code in (None, 0))
    client.app.state.context.close()
    with connected(database) as sql:  # back to format 1
        for table in reversed(METADATA.sorted_tables):
            if table not in (SESSIONS, INSTRUMENTS):
                sql(f"DROP TABLE {table.name}")
        for index in ("patient", "ended", "test", "classification", "band", "updated", "sitting", "team"):
            sql(f"DROP INDEX catengine_sessions_{index}")
        for index in ("test", "classification", "band"):
            sql(f"DROP INDEX catengine_sessions_team_{index}")
        added = ["review_until", "late", "receipts", "ended", "expires", "classification", "band", "vouched"]
        for column in (*added, "earlier", "worsened", "battery", "sitting", "lineup", "dropped", "team"):
            sql(f"ALTER TABLE catengine_sessions DROP COLUMN {column}")
        sql("UPDATE catengine_sessions SET flagged = false")
        sql("UPDATE catengine_version SET version_num = '1'")
    nurse = Nurse(service(database))
    assert polled(nurse.client, "2000-01-01") == [skipped]
    assert "Open flags: 1" in nurse.read() and len(nurse.links("?show=below")) == 3
