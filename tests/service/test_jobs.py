"""The service's jobs without the command line, and how the service spells options for whoever reads them."""

import pytest

import catengine as ce
from catengine.findings import advice
from catengine.jobs import database, serving, staff
from catengine.jobs.result import Listener
from catengine.service import server
from catengine.service.context import Context
from catengine.service.staff.accounts import Accounts

CONFIG = """
port = 9001
origins = ["https://a.example"]
[tests.mood]
bank = "phq9"
preview = true
[alerts]
email = ["duty@example.org"]
"""


def refuse_with_an_option(*_):
    raise ce.InputError(advice("Give {first_code}.", first_code=1))


@pytest.fixture
def config(write):
    return str(write("site.toml", CONFIG))


def test_an_option_replaces_the_config_files_value(config):
    assert serving.settings_for(config, {}, {"port": 0}, {}, ()).port == 0


def test_an_option_that_is_not_given_keeps_the_config_files_value(config):
    settings = serving.settings_for(config, {"preview": False}, {"port": None}, {"email": None}, ())
    assert settings.port == 9001
    assert settings.alerts.email == ("duty@example.org",)


def test_origins_are_added_to_the_config_files(config):
    settings = serving.settings_for(config, {}, {}, {}, ["https://b.example"])
    assert settings.origins == ("https://a.example", "https://b.example")


def test_a_tests_option_is_refused_beside_a_config_file(config):
    with pytest.raises(ce.InputError) as refusal:
        serving.settings_for(config, {"first_code": 0}, {}, {}, ())
    assert [option.name for option in refusal.value.message.options] == ["first_code"]


def test_jobs_print_nothing(tmp_path, capsys):
    path, announced = str(tmp_path / "answers.db"), []
    listener = Listener(announce=lambda notes, warnings: announced.extend(notes))
    staff.add(listener, name="Ada", database=path)
    database.backup(listener, file=tmp_path / "copy.db", database=path)
    serving.static(listener, bank="phq9", test={"preview": True})
    assert len(announced) == 2
    assert capsys.readouterr().out == ""


def test_the_banner_spells_options_as_flags(cli, monkeypatch):
    def stop_at_once(self, sockets):
        self.config.app.state.context.close()

    monkeypatch.setattr(server.uvicorn.Server, "run", stop_at_once)
    assert "Give --email or --webhook" in cli("serve", "phq9", "--preview", "--port", 0).out


@pytest.mark.parametrize("path", ["/wording", "/fhir/Questionnaire/phq9"])
def test_a_json_refusal_spells_options_as_flags(service, monkeypatch, path):
    client = service()
    monkeypatch.setattr(Context, "test", refuse_with_an_option)
    monkeypatch.setattr(Context, "lineup", refuse_with_an_option)
    assert "Give --first-code 1." in client.get(path).text


def test_a_staff_page_spells_options_as_flags(service, monkeypatch):
    monkeypatch.setattr(Accounts, "verified", refuse_with_an_option)
    assert "Give --first-code 1." in service().post("/staff/sign-in").text


def test_a_service_without_receivers_has_a_finding(service):
    assert [finding.code for finding in service().app.state.context.alert_troubles()] == ["no_alert_receivers"]
