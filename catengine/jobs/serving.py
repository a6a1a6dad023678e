"""The jobs of `serve`, `config` and `static`, which put a test to respondents.

Their mappings hold options by the keys of a config file. An option that is None or False was not given.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from catengine.embed.pages import IDLE_MINUTES, static_page
from catengine.errors import InputError
from catengine.files.banks import bank_files
from catengine.files.output import Content
from catengine.files.protocols import protocol_toml
from catengine.findings import option
from catengine.jobs.result import QUIET, JobResult, Listener
from catengine.jobs.shared import describe
from catengine.service.settings import Offer, Settings, load_settings, name_for

Options = Mapping[str, Any]
CONFIG_FILE = "site.toml"


def _given(options: Options) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    return {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}


def _offer(bank: str, test: Options) -> Offer:
    return Offer.checked({"bank": bank} | _given(test), "The test")


def settings_for(bank: str, test: Options, service: Options, alerts: Options, origins: Sequence[str]) -> Settings:
    """Return the settings for one bank, or those of the config file that `bank` names, with the options laid over them.

    `origins` are added to a config file's.
    """
    settings: dict[str, Any]
    if not bank.lower().endswith(".toml"):
        settings = {"tests": {name_for(bank): _offer(bank, test)}}
    elif misplaced := list(_given(test)):
        raise InputError(option(misplaced[0]) + f" belongs to one test. Set it in {bank}.")
    else:
        settings = dict(load_settings(bank))
    settings |= _given(service)
    database = service.get("database")
    if database and "://" not in database:  # from here, not from the config file's folder
        settings["database"] = str(Path(database).absolute())
    settings["alerts"] = dict(settings.get("alerts", ())) | _given(alerts)
    settings["origins"] = [*settings.get("origins", ()), *origins]
    return Settings.checked(settings, "The service's options")


def serve(listener: Listener = QUIET, *, settings: Settings) -> JobResult:
    """Run a service until it is stopped. Its addresses and warnings are announced once it has started."""
    from catengine.service import server  # the web framework, which `static` does without

    server.serve(settings, lambda banner: listener.announce([banner], ()))
    return JobResult([])


def config(listener: Listener = QUIET, *, bank: str, test: Options, alerts: Options) -> JobResult:
    """Make a config file for invited patients, with copies of the bank, the protocol and the wording beside it."""
    settings = settings_for(bank, test, {}, alerts, ())
    if bank.lower().endswith(".toml"):
        raise InputError(f"{bank} is a config file already. Give a bank.")
    ((name, offer),) = settings.tests.items()
    instrument = offer.load(name)
    settings.refuse_unwatched_flags({name: instrument})
    files: dict[str, Content] = {
        **bank_files(instrument.bank, "bank"),
        "protocol.toml": protocol_toml(instrument.protocol),
    }
    copied = {"bank": "bank.csv", "protocol": "protocol.toml", "invited_only": True}
    copied |= offer.model_dump(include={"preview", "force"}, exclude_defaults=True)
    if offer.wording:
        files["wording.toml"], copied["wording"] = Path(offer.wording).read_bytes(), "wording.toml"
    files[CONFIG_FILE] = tomli_w.dumps({"tests": {name: copied}, "alerts": _given(alerts)})
    notes = [describe(instrument.bank), f"To start the service, in that folder: catengine serve {CONFIG_FILE}"]
    if settings.alerts.email:
        notes.append("It needs your mail server's address in CATENGINE_SMTP_URL.")
    listener.announce(notes, instrument.review.warnings)
    return JobResult([], lambda: files)


def static(
    listener: Listener = QUIET,
    *,
    bank: str,
    test: Options,
    origins: Sequence[str] = (),
    idle_minutes: float | None = None,
) -> JobResult:
    """Make one HTML file that gives the test without a server."""
    instrument = _offer(bank, test).load(name_for(bank))
    page = static_page(instrument, origins, idle_minutes or IDLE_MINUTES)
    review = instrument.review
    listener.announce([describe(instrument.bank)], [*review.faults, *review.warnings])
    summary = (
        "The file stores nothing. It starts once a host page answers it, and that page must keep what it posts.\n"
        "docs/examples/static.html is such a page. The file's source holds the item parameters and the rules.\n"
        f"Besides its own site, it posts to {', '.join(origins) or 'none; name the host with --origin'}.\n"
        f"Flags: {instrument.flagging}."
    )
    return JobResult([summary], lambda: {"test.html": page})
