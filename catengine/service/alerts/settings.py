"""Where alerts go."""

import re
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from catengine.findings import advice
from catengine.spec.schema import Frozen, Names

_ADDRESS = re.compile(r"[\w.+'=-]{1,64}@[A-Za-z0-9][A-Za-z0-9.-]{0,200}", re.ASCII)


def _is_web_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        plain = text.isascii() and text.isprintable() and " " not in text and url.username is None and url.port != 0
    except ValueError:
        return False
    return plain and url.scheme in ("http", "https") and bool(url.hostname)


def _check_email(address: str) -> None:
    if not _ADDRESS.fullmatch(address):
        raise ValueError(f"{address[:80]!r} is not an email address. Write it as in duty@example.org")


class Addresses(Frozen):
    """Where the alerts of a service, or of one team, go."""

    webhook: str | None = Field(None, repr=False)  # its path may be a secret
    email: Names = ()
    escalate_to: Names = ()  # these get the reminders only

    @model_validator(mode="after")
    def _check_addresses(self) -> Self:
        if self.webhook is not None and not _is_web_address(self.webhook):
            raise ValueError(advice("{webhook} takes an http:// or https:// address, with no user name in it"))
        for address in (*self.email, *self.escalate_to):
            _check_email(address)
        if self.escalate_to and not self.has_channel:
            raise ValueError(advice("{escalate_to} gets reminders only. Set {email} for the first alert"))
        return self

    @property
    def has_channel(self) -> bool:
        return bool(self.webhook or self.email)


class Team(Addresses):
    """A [teams.NAME] table of a config file."""

    sso: tuple[str, ...] = ()  # the values of single sign-on's claim that make someone a member


class AlertSettings(Addresses):
    """The [alerts] table of a config file."""

    sender: str | None = None
    remind_minutes: float = Field(30, ge=0.01, le=1440)
    reminders_per_minute: int = Field(600, ge=1)  # to patients, from each worker
    finished: bool = False
    flags_watched: bool = False  # by someone who reads the worklist or polls, so that no channel is needed

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.sender is not None:
            _check_email(self.sender)
        if self.finished and not self.webhook:
            raise ValueError(advice("only a webhook can be told of finished tests. Set {webhook}"))
        return self
