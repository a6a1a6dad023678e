"""Who gets which alert. A receiver is known by its address in the outbox."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from catengine.findings import advice
from catengine.service.alerts.events import FINISHED, TEST
from catengine.service.alerts.settings import Addresses, AlertSettings

WEBHOOK = ""  # the address of the service's own webhook, since the real one may be a secret
_TEAM_WEBHOOK = "webhook of "  # and the team's name


class Receivers:
    """The receivers of a service and of its teams."""

    def __init__(self, settings: AlertSettings, teams: Mapping[str, Addresses]) -> None:
        self.settings = settings
        self.teams = {name: team for name, team in teams.items() if team.has_channel}
        urls = {WEBHOOK: settings.webhook} | {_TEAM_WEBHOOK + name: team.webhook for name, team in self.teams.items()}
        self.webhooks = {address: url for address, url in urls.items() if url}

    def _of_team(self, name: str, is_reminder: bool) -> list[str]:
        team = self.teams[name]
        webhook = [_TEAM_WEBHOOK + name] if team.webhook else []
        return [*webhook, *team.email, *(team.escalate_to if is_reminder else ())]

    def of(self, kind: str, reminder: int = 0, team: str | None = None) -> list[str]:
        """Return who gets an alert of this kind, for a patient of this team. `reminder` is 0 for the alert itself.

        A team's own addresses take the place of the service's email addresses, which get the reminders.
        """
        addresses = [WEBHOOK] if self.settings.webhook else []
        if kind == FINISHED:
            return addresses
        is_reminder = reminder > 0 or kind == TEST
        if is_reminder or team not in self.teams:
            addresses += self.settings.email
        if is_reminder:
            addresses += self.settings.escalate_to
        for name in self.teams:
            if name == team or kind == TEST:
                addresses += self._of_team(name, is_reminder)
        return list(dict.fromkeys(addresses))

    @property
    def addresses(self) -> list[str]:
        return self.of(TEST)

    def name_of(self, address: str) -> str:
        if address == WEBHOOK or address in self.webhooks:
            return f"the {address or 'webhook'} at {urlsplit(self.webhooks.get(address, '')).hostname}"
        return address

    def describe(self) -> str:
        """Say where alerts go, as the rest of a sentence that starts with "Alerts"."""
        settings = self.settings
        if not settings.has_channel:
            return advice("go to nobody. Flags show only on the staff pages. Give {email} or {webhook}")
        first = [*settings.email, *([self.name_of(WEBHOOK)] if settings.webhook else [])]
        also = f", also to {', '.join(settings.escalate_to)}" if settings.escalate_to else ""
        text = f"go to {', '.join(first)}; unless acknowledged, again after {settings.remind_minutes:g} minutes{also}"
        for name in self.teams:
            text += f". Those of team {name} go first to {', '.join(map(self.name_of, self._of_team(name, False)))}"
        return text
