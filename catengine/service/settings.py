"""What a service offers, and how: from the command's options, or from one config file."""

import ipaddress
import re
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints, field_validator, model_validator

from catengine.cat.conditions import band_positions
from catengine.embed.instrument import Instrument
from catengine.embed.lineup import Lineup
from catengine.embed.origins import LOOPBACK, checked_origins
from catengine.embed.pages import IDLE_MINUTES
from catengine.errors import InputError, listed, suggest
from catengine.files.banks import load_bank
from catengine.files.protocols import DEFAULT_PROTOCOL, load_protocol
from catengine.files.shipped import locate
from catengine.files.wordings import wording_for
from catengine.findings import advice
from catengine.inputs.formats.text import read_toml
from catengine.service.alerts.settings import AlertSettings, Team
from catengine.service.clock import zone_named
from catengine.spec.bank import Bank
from catengine.spec.battery import Battery
from catengine.spec.failures import refuse_faults
from catengine.spec.options import BankOptions, Sampling
from catengine.spec.protocol import Protocol
from catengine.spec.schema import Frozen

DEFAULT_DATABASE = "catengine.db"
NAME = r"^[A-Za-z0-9][A-Za-z0-9.-]{0,63}$"  # what FHIR allows in an id
Name = Annotated[str, StringConstraints(pattern=NAME)]


def name_for(bank: str) -> str:
    """Return the name of the test that is served from a bank's file or name."""
    return re.sub(r"[^A-Za-z0-9.]+", "-", Path(bank).stem).strip(".-")[:64] or "test"


def http_address(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_loopback(host: str | None) -> bool:
    """Return whether a name or an address stands for this machine alone."""
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host in LOOPBACK


class SingleSignOn(Frozen):
    """The [sso] table of a config file. Each right lists the values of the claim that give it."""

    issuer: str
    client_id: str
    label: str = "your organisation's account"
    scope: str = "openid profile"
    claim: str = "groups"
    all_patients: tuple[str, ...] = ()
    admin: tuple[str, ...] = ()
    export: tuple[str, ...] = ()
    provider_checks_second_factor: bool = False  # although its tokens do not say so

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        url = urlsplit(self.issuer)
        if not url.hostname or url.scheme not in (("https", "http") if is_loopback(url.hostname) else ("https",)):
            raise ValueError("the 'issuer' of [sso] is the provider's address, which starts with https://")
        if "openid" not in self.scope.split():
            raise ValueError("the 'scope' of [sso] must include openid")
        return self


class Offer(BankOptions, Sampling):
    """One test that a service offers: the names of its files, and its options."""

    bank: str
    protocol: str = DEFAULT_PROTOCOL
    wording: str | None = None
    preview: bool = False
    show_result: bool = False
    invited_only: bool = False
    force: bool = False  # use a bank or protocol in spite of a fault
    alert_worsening: bool = True
    alert_band: str | None = None  # also alert when a patient reaches this band
    use_earlier: bool = True  # let a patient's last result help to choose the items

    def bank_and_protocol(self, folder: Path) -> tuple[Bank, Protocol]:
        """Read the bank and the protocol, whose paths start from `folder`."""
        bank = load_bank(locate("bank", self.bank, folder), **self.for_loading_from(folder))
        protocol = load_protocol(locate("protocol", self.protocol, folder))
        if sampling := self.model_dump(include=set(Sampling.model_fields), exclude_none=True):
            protocol = protocol.override(**sampling)
        return bank, protocol

    def load(self, name: str, folder: Path = Path()) -> Instrument:
        """Read the test's files, and refuse a fault unless `force` is set."""
        if self.preview == (self.wording is not None):
            raise InputError(
                f"Test {name}: "
                + advice(
                    "give either {wording}, a file with the questions and the help resources, or {preview} to try "
                    "the test with topic labels. 'catengine wording BANK {out} DIR' writes a file to fill in."
                )
            )
        bank, protocol = self.bank_and_protocol(folder)
        wording = wording_for(bank.coded_from(protocol.first_code), folder / self.wording if self.wording else None)
        instrument = Instrument.of(name, bank, protocol, wording)
        instrument.review.refuse_faults(self.force)
        if self.alert_band is not None:
            band_positions(instrument.plan, self.alert_band, list(instrument.scales))
        return instrument


class Settings(Frozen):
    """A service's whole configuration, with the keys of its config file."""

    format: Literal[1] = 1
    tests: dict[Name, Offer] = Field(min_length=1)
    batteries: dict[Name, Battery] = {}
    time_zone: str | None = None  # the clinic's, which the form for enrolment offers
    database: str = Field(DEFAULT_DATABASE, repr=False)  # a SQLite file, or a URL
    key_file: str = "catengine.key"
    origins: tuple[str, ...] = ()
    public_url: Annotated[str, StringConstraints(pattern=r"^https?://\S+$")] | None = None
    open_fhir: bool = False
    alerts: AlertSettings = AlertSettings()
    teams: dict[Name, Team] = Field({}, max_length=200)
    sso: SingleSignOn | None = None
    retention_days: int | None = Field(None, ge=1, le=50_000)
    staff_idle_minutes: float = Field(15, ge=1, le=720)
    sessions_per_minute: int = Field(6000, ge=1)  # from one address, to one worker
    idle_minutes: float = Field(IDLE_MINUTES, ge=1, le=1440)
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: int = Field(1, ge=1, le=256)
    folder: Path = Path()  # what relative paths start from

    @field_validator("origins")
    @classmethod
    def _normalise_origins(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(checked_origins(origins))

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        return name and zone_named(name)

    @model_validator(mode="after")
    def _batteries_name_tests(self) -> Self:
        for name, battery in self.batteries.items():
            if name in self.tests:
                raise ValueError(f"a test and a battery are both named '{name}'. Rename one")
            for part in battery.tests:
                if part.test not in self.tests:
                    raise ValueError(
                        f"battery {name} lists '{part.test}', which is no test. {suggest(part.test, self.tests)}"
                    )
        return self

    @model_validator(mode="after")
    def _leaves_nobody_out(self) -> Self:
        if any(team.has_channel for team in self.teams.values()) and not self.alerts.has_channel:
            raise ValueError("teams have addresses, so [alerts] needs one too: for reminders, and patients of no team")
        if self.sso and not (self.sso.all_patients or self.sso.admin or any(team.sso for team in self.teams.values())):
            raise ValueError("[sso] lets nobody in. List values of its claim under 'all_patients', or a team's 'sso'")
        return self

    def refuse_unwatched_flags(self, tests: Mapping[str, Instrument]) -> None:
        for_patients = [name for name, test in tests.items() if test.plan.flag_levels and not test.wording.preview]
        if for_patients and not (self.alerts.has_channel or self.alerts.flags_watched):
            raise InputError(
                f"Test {listed(for_patients)} has critical items, but nobody would be told of a flag. "
                + advice(
                    "Give {email} or {webhook}. If someone watches the worklist or polls for flags instead, say so "
                    "with {flags_watched}. In a config file, these go under [alerts].",
                    flags_watched=True,
                )
            )

    def team_named(self, name: str) -> str:
        if name not in self.teams:
            cure = suggest(name, self.teams) if self.teams else "Add a [teams.NAME] table to the config file."
            raise InputError(f"There is no team '{name[:64]}'. {cure}")
        return name

    @property
    def is_public(self) -> bool:
        """Whether other machines can reach it, by its own address or by a proxy's."""
        return not (is_loopback(self.host) and is_loopback(urlsplit(self.public_url or "//localhost").hostname))

    def is_invited_only(self, name: str) -> bool:
        """Whether a test or a battery needs a personal link. A battery must be no way around a test's own need."""
        if name in self.tests:
            return self.tests[name].invited_only
        battery = self.batteries[name]
        return battery.invited_only or any(self.tests[part.test].invited_only for part in battery.tests)

    def lineups(self, tests: Mapping[str, Instrument]) -> dict[str, Lineup]:
        """Return what each name gives. Refuse a battery whose conditions cannot work."""
        lineups = {name: Lineup.alone(instrument) for name, instrument in tests.items()}
        for name, battery in self.batteries.items():
            lineups[name] = lineup = Lineup(name, tests, battery)
            is_forced = any(self.tests[test].force for test in lineup.tests)
            try:
                refuse_faults(lineup.faults, force=lineup.preview or is_forced)
            except InputError as error:
                raise InputError(f"Battery {name}: " + error.message) from None
        return lineups

    @property
    def site(self) -> str:
        """The address that alerts link to."""
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return (self.public_url or http_address(host, self.port)).rstrip("/")


def load_settings(path: str | Path) -> Settings:
    data = read_toml(Path(path))
    if "tests" not in data:
        raise InputError(f"{path} names no test. Add a [tests.NAME] table; to serve one bank, give its CSV file.")
    return Settings.checked({"folder": Path(path).parent} | data, str(path))
