"""Files that released versions wrote, on an invented bank. They must keep opening, so they are never regenerated."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from servers import AUTH, KEY, finish, result

import catengine as ce

FIRST = Path(__file__).parent / "1"


def test_a_bank_a_protocol_and_a_session_of_format_1():
    bank, protocol = ce.load_bank(FIRST / "bank.csv"), ce.load_protocol(FIRST / "protocol.toml")
    session = ce.Session.from_json(bank, protocol, (FIRST / "session.json").read_text())
    assert (session.result.answers, session.result.flags) == ({"harm": 1, "sad": 2}, ("harm",))
    assert (session.next_item().id, session.result.score) == ("calm", pytest.approx(50.7687, abs=1e-3))


def test_a_database_of_format_1(tmp_path, monkeypatch):
    clients = pytest.importorskip("fastapi.testclient", reason="the 'serve' extra is not installed")
    with closing(sqlite3.connect(tmp_path / "catengine.db")) as connection:
        connection.executescript((FIRST / "database.sql").read_text(encoding="utf-8"))
    (tmp_path / "site.toml").write_text('[tests.other]\nbank = "phq9"\npreview = true\n')
    monkeypatch.setenv("CATENGINE_API_KEY", KEY)
    client = clients.TestClient(ce.create_app(tmp_path / "site.toml"))
    done, under_way = client.get("/sessions", headers=AUTH).json()
    assert (done["participant"], done["classification"], done["flags"]) == ("generated-1", "above", ["harm"])
    assert result(client, done)["answers"] == [{"item": "harm", "response": 2}]
    resumed = finish(client, {"sad": 1, "calm": 3, "tired": 1}, client.get(f"/sessions/{under_way['id']}").json())
    assert resumed["classification"] == "below"
