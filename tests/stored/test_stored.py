"""Files that released versions wrote, with generated answers. They must keep opening, so they are never regenerated."""

import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest
from servers import AUTH, KEY, eventually, finish, finish_vouched, phq, result

import catengine as ce

FIRST, SECOND, THIRD, FOURTH, FIFTH, SIXTH = (Path(__file__).parent / name for name in "123456")


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Make a client of today's service on a stored database."""
    clients = pytest.importorskip("fastapi.testclient", reason="the 'serve' extra is not installed")

    def open_database(dump, more=""):
        with closing(sqlite3.connect(tmp_path / "catengine.db")) as connection:
            connection.executescript(dump.read_text(encoding="utf-8"))
        (tmp_path / "site.toml").write_text('[tests.other]\nbank = "phq9"\npreview = true\n' + more)
        monkeypatch.setenv("CATENGINE_API_KEY", KEY)
        return clients.TestClient(ce.create_app(tmp_path / "site.toml"))

    return open_database


def travel_to(time, monkeypatch):
    monkeypatch.setattr("catengine.service.clock.now", lambda: datetime.fromisoformat(time))


def test_a_bank_a_protocol_and_a_session_of_format_1():
    bank, protocol = ce.load_bank(FIRST / "bank.csv"), ce.load_protocol(FIRST / "protocol.toml")
    session = ce.Session.from_json(bank, protocol, (FIRST / "session.json").read_text())
    assert (session.result.answers, session.result.flags) == ({"harm": 1, "sad": 2}, ("harm",))
    assert (session.next_item().id, session.result.score) == ("calm", pytest.approx(50.7687, abs=1e-3))


def test_a_database_of_format_1(opened):
    client = opened(FIRST / "database.sql")
    done, under_way = client.get("/sessions", headers=AUTH).json()
    assert (done["participant"], done["classification"], done["flags"]) == ("generated-1", "above", ["harm"])
    assert result(client, done)["answers"] == [{"item": "harm", "response": 2}]
    resumed = finish(client, {"sad": 1, "calm": 3, "tired": 1}, client.get(f"/sessions/{under_way['id']}").json())
    assert resumed["classification"] == "below"


def test_a_database_of_format_1_with_shipped_instruments(opened):
    client = opened(FIRST / "shipped-database.sql")
    flagged = client.get("/sessions?flagged=true", headers=AUTH).json()
    assert [(one["flags"], one["unanswered_critical"]) for one in flagged] == [(["phq9"], []), ([], ["phq9"])]
    mood, ideation = (
        client.get(f"/sessions/{one['id']}").json()
        for one in client.get("/sessions?finished=false", headers=AUTH).json()
    )
    assert finish(client, phq(0), mood)["classification"] == "below"
    assert finish(client, {f"bss{n:02}": 2 for n in range(1, 20)}, ideation)["classification"] == "above"


def test_a_bank_a_protocol_and_a_session_of_format_2():
    bank, protocol = ce.load_bank(SECOND / "bank.csv"), ce.load_protocol(SECOND / "protocol.toml")
    session = ce.Session.from_json(bank, protocol, (SECOND / "session.json").read_text())
    assert (session.next_item().id, session.result.band, bank.about.gate.opens) == ("harm", "low", ("tired",))
    assert session.result.expected_sum == pytest.approx(6.0571, abs=1e-3)


def test_a_database_of_format_2(opened):
    client = opened(SECOND / "database.sql")
    done, under_way = client.get("/sessions", headers=AUTH).json()
    assert (done["participant"], done["sum"], done["band"], done["flags"]) == ("generated-1", 9, "mild", ["phq9"])
    assert finish(client, phq(3), client.get(f"/sessions/{under_way['id']}").json())["band"] == "severe"


def test_the_flags_of_format_1_are_on_the_worklist_and_send_nothing(opened, monkeypatch):
    from nursing import Nurse
    from receivers import SECRET, Hook

    monkeypatch.setenv("CATENGINE_WEBHOOK_SECRET", SECRET)
    hook = Hook()
    settings = f'[alerts]\nwebhook = "{hook.url}"\nremind_minutes = 0.01\n'
    with opened(FIRST / "shipped-database.sql", settings) as client:
        nurse = Nurse(client)
        assert "Open flags: 2" in nurse.read() and "Skipped critical question" in nurse.read()
        assert all("Answers:" in nurse.read(page) for page in nurse.links() + nurse.links("?show=unfinished"))
        nurse.post("/alerts")
        eventually(lambda: hook.calls)
    hook.stop()
    assert [call["type"] for call in hook.calls] == ["alert.test"]


def test_a_database_of_format_3(opened):
    client = opened(THIRD / "database.sql")
    client.post("/staff/sign-in", data={"name": "generated nurse", "password": "three unrelated words"})
    assert "Open flags: 1" in client.get("/staff").text and "generated-3" in client.get("/staff/invitations").text
    assert "acknowledged a flag of session 1" in client.get("/staff/log").text


def test_accounts_invitations_and_alerts_of_format_3_migrate_whole(opened, tmp_path):
    opened(THIRD / "database.sql")
    with closing(sqlite3.connect(":memory:")) as then, closing(sqlite3.connect(tmp_path / "catengine.db")) as now:
        then.executescript((THIRD / "database.sql").read_text(encoding="utf-8"))
        for table in ("accounts", "invitations", "alerts", "audit"):
            before, after = (pd.read_sql(f"SELECT * FROM catengine_{table}", one) for one in (then, now))
            assert len(before) > 0
            pd.testing.assert_frame_equal(after[before.columns], before)


def test_an_account_of_format_3_sets_an_app_up_and_keeps_its_rights(opened):
    from nursing import Nurse

    client = opened(THIRD / "database.sql", "[teams.north]\n")
    client.headers["X-Forwarded-For"] = "192.0.2.1"
    nurse = Nurse(client, "generated nurse", has_account=True)
    assert len(nurse.recovery_codes) == 10 and "Open flags: 1" in nurse.read()
    assert "generated-1" in nurse.post("/export").text


def test_the_invitations_of_format_3_still_work_and_its_results_count_as_earlier_visits(opened, monkeypatch):
    travel_to("2027-01-05T12:00Z", monkeypatch)
    client = opened(THIRD / "database.sql", '[tests.mood]\nbank = "phq9"\nprotocol = "full"\npreview = true\n')
    unopened = finish(client, phq(1), client.get("/sessions/3c3dad373a6f408b5203d6c8b2450946").json())
    resumed = finish(client, phq(0), client.get("/sessions/db3e93b8049979244f6541bf65c351bd").json())
    assert [(one["participant"], one["finished"]) for one in (unopened, resumed)] == [
        ("generated-3", True),
        ("generated-2", True),
    ]
    assert finish_vouched(client, phq(3), test="mood", participant="generated-1")["worsened"]


def test_a_database_of_format_4(opened):
    client = opened(FOURTH / "database.sql")
    invited, stranger = client.get("/sessions", headers=AUTH).json()
    assert [(one["participant"], one["vouched"]) for one in (invited, stranger)] == [("g-1", True), ("g-1", False)]
    client.post("/staff/sign-in", data={"name": "generated nurse", "password": "three unrelated words"})
    page = client.get(f"/staff/sessions/1-{invited['id'][:8]}").text
    assert "A generated note" in page and "A later generated note" in page
    assert finish(client, phq(3), client.get(f"/sessions/{stranger['id']}").json())["flags"] == ["phq9"]


@pytest.mark.parametrize(("folder", "prefix"), [(FIRST, ""), (FIRST, "shipped-"), (SECOND, "")])
def test_an_export_keeps_every_column_in_its_place(opened, cli, tmp_path, folder, prefix):
    opened(folder / f"{prefix}database.sql")
    cli("export", "--out", "now")
    files = sorted((folder / f"{prefix}export").iterdir())
    assert [path.name for path in files] == sorted(path.name for path in (tmp_path / "now").glob("*.csv"))
    for path in files:
        then, now = (pd.read_csv(one, dtype=str) for one in (path, tmp_path / "now" / path.name))
        pd.testing.assert_frame_equal(now.iloc[:, : then.shape[1]], then)


def test_a_bank_with_pretest_and_added_items_opens():
    bank = ce.load_bank(Path(__file__).parent / "4/bank.csv")
    assert (bank.ids, bank.about.added, bank.metric) == (["q1", "q2", "q3"], ("q3",), "earlier")
    assert [(item.id, item.categories, item.critical) for item in bank.pretest] == [("new", 3, 2)]


def test_a_bank_with_asymptotes_and_its_own_distribution_opens():
    bank = ce.load_bank(FIFTH / "bank.csv")
    assert [item.asymptotes for item in bank.items] == [(0.2, 1), (0.1, 0.9), ()]
    scores = ce.score(bank, pd.DataFrame({"q1": [0], "q2": [0], "q3": [0]}))
    assert (scores.theta[0], scores.floor_probability[0]) == pytest.approx((-0.89987, 0.77743), abs=1e-4)


def test_a_database_of_format_5(opened, monkeypatch):
    from batteries import answers

    travel_to("2031-03-18T09:00Z", monkeypatch)
    client = opened(FIFTH / "database.sql")
    with closing(sqlite3.connect(client.app.state.context.store.engine.url.database)) as connection:
        (link,) = connection.execute("SELECT enrolment FROM catengine_schedules").fetchone()
    done = finish(client, answers(phq9=1), client.get(f"/sessions/{link}").json())
    assert [(name, test["worsened"]) for name, test in done["tests"].items()] == [
        ("mood", True),
        ("worry", False),
        ("ideation", False),
    ]
    assert client.get(f"/sessions/{link}").json()["next_visit"]["day"] == "2031-03-31"
    client.post("/staff/sign-in", data={"name": "generated nurse", "password": "three unrelated words"})
    assert "Rose from 0 at the previous visit to 17" in client.get("/staff").text


@pytest.mark.parametrize("has_phone", [True, False])
def test_a_database_of_format_6(opened, monkeypatch, has_phone):
    from nursing import Nurse

    travel_to("2031-03-04T09:00Z", monkeypatch)
    client = opened(SIXTH / "database.sql", "[teams.north]\n[teams.south]\n")
    nurse = Nurse(client, "generated nurse", has_account=True, gives_code=False)
    nurse.secret = "X5EMWAUYSL5WG73QMAUNA4ME3PKMHIFM"
    nurse.arrive(nurse.post("/code", code=nurse.code() if has_phone else "qhff-2s2r-5uhb-94mm-b5gz-zbbc"))
    assert "generated-north" in nurse.read() and "generated-south" not in nurse.read()
    assert nurse.post("/export").status_code == 403
