"""The thread that moves messages between the outbox and each receiver's courier."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from threading import Event, Lock, Thread

from catengine.service.access import Access, UnavailableError
from catengine.service.alerts.channels import Channel
from catengine.service.alerts.courier import Courier
from catengine.service.alerts.mail import SMTP_VARIABLE, Email
from catengine.service.alerts.outbox import PATIENTS, Outbox, Outcome
from catengine.service.alerts.receivers import Receivers
from catengine.service.alerts.reminders import Reminders
from catengine.service.alerts.webhook import Webhook
from catengine.service.claims import NOBODY, Claim
from catengine.spec.schema import digest_of

POLL = 0.5  # seconds between looks at the queue
_LOG = logging.getLogger("catengine")


def channels_of(receivers: Receivers, site: str, has_schedules: bool = False) -> dict[str, Channel]:
    """Return each receiver's channel, by its address in the outbox. Patients have one if there is a mail server."""
    channels: dict[str, Channel] = {address: Webhook(url, site) for address, url in receivers.webhooks.items()}
    addresses = [address for address in receivers.addresses if address not in channels]
    first_recipient = next(iter(addresses), None)
    if has_schedules and os.environ.get(SMTP_VARIABLE, "").strip():
        addresses.append(PATIENTS)
    if addresses:
        channels |= dict.fromkeys(addresses, Email(receivers.settings.sender, first_recipient, site))
    return channels


def receivers_digest(receivers: Receivers, channels: Mapping[str, Channel]) -> str:
    """Return a digest of where alerts go, which is the same for all workers of one service."""
    settings = receivers.settings
    if not settings.has_channel:
        return NOBODY
    for_alerts = [channel for address, channel in channels.items() if address != PATIENTS]
    servers = sorted({(channel.host, channel.port) for channel in for_alerts if isinstance(channel, Email)})
    of_teams = [(name, team.webhook, team.email, team.escalate_to) for name, team in sorted(receivers.teams.items())]
    return digest_of([settings.webhook, sorted(settings.email), sorted(settings.escalate_to), servers, *of_teams])


class Sender:
    """Each worker has one. It also answers for the service's claim to the database, even with no receivers."""

    def __init__(
        self, access: Access, outbox: Outbox, reminders: Reminders, claim: Claim, channels: Mapping[str, Channel]
    ) -> None:
        self._access, self._outbox, self._reminders, self._claim = access, outbox, reminders, claim
        self._thread: Thread | None = None
        self._stopping = Event()
        self._wake = Event()
        self._starting = Lock()
        self._couriers = {address: Courier(channel, self._wake) for address, channel in channels.items()}
        self._unsettled: list[Outcome] = []
        self._logged: dict[str, str | None] = {}  # each address's last error
        self._has_resumed = False

    def start(self) -> None:
        """Start the thread unless it runs. It does not survive a fork."""
        with self._starting:
            if self._thread is None or not self._thread.is_alive() or self._stopping.is_set():
                self._stopping = Event()
                self._thread = Thread(target=self._run, args=(self._stopping,), daemon=True)
                self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        if self._thread:
            self._thread.join(2)  # what it has not delivered by then stays in the queue

    def _run(self, stopping: Event) -> None:
        while not stopping.is_set():
            self._wake.clear()
            try:
                self._take_turn()
            except UnavailableError:
                pass  # it is logged, and the queue is still there at the next look
            except Exception as error:  # the thread must go on, and the staff pages show that alerts are behind
                _LOG.error("Sending alerts failed with %s.", type(error).__name__)
            for courier in self._couriers.values():
                courier.tend()
            if not stopping.is_set():
                self._wake.wait(POLL)
        with suppress(UnavailableError):
            self._settle(stopping=True)

    def _take_turn(self) -> None:
        """Record what the couriers have done, and hand out the alerts that are due, and after them the reminders."""
        self._access.check_files()
        if not self._claim.defend() or not self._couriers:
            return
        self._settle()
        if self._outbox.addresses:
            self._hand_out_alerts()
        if PATIENTS in self._couriers:
            self._hand_out_reminders(self._couriers[PATIENTS])

    def _hand_out_alerts(self) -> None:
        if not self._has_resumed:
            self._outbox.resume()
            self._has_resumed = True
        self._outbox.follow_clock()
        if self._outbox.fill():
            self._wake.set()
        ready = [address for address in self._outbox.addresses if self._couriers[address].wants_messages]
        for address, messages in self._outbox.take(ready).items():
            self._couriers[address].add(messages)
            self._couriers[address].tend()  # so that they leave before any work on reminders

    def _hand_out_reminders(self, courier: Courier) -> None:
        if self._reminders.fill():
            self._wake.set()
        if courier.wants_messages and (messages := self._reminders.take()):
            courier.add(messages)

    def _settle(self, stopping: bool = False) -> None:
        """Store the couriers' outcomes. They are kept for the next turn if the database cannot be written."""
        for address, courier in self._couriers.items():
            outcomes = courier.outcomes(stopping)
            self._unsettled += outcomes
            for outcome in outcomes:
                if outcome.tried:
                    self._log_once(address, outcome.error)
        if self._unsettled:
            self._outbox.settle(self._unsettled)
            self._unsettled = []

    def _log_once(self, address: str, error: str | None) -> None:
        """Log a receiver's error, unless that would repeat its last line in the log."""
        if error is not None and error != self._logged.get(address):
            by_channel = "Alerts by email" if "@" in address else "Alerts by webhook"
            _LOG.error("%s are failing: %s.", "Reminders to patients" if address == PATIENTS else by_channel, error)
        self._logged[address] = error
