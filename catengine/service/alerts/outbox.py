"""The queue of messages in the database, which any number of senders share.

A message leaves the queue only once it is delivered. A sender leases what it takes, so after a crash the messages
become due again.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from catengine.findings import Finding
from catengine.service.access import Access
from catengine.service.alerts.receivers import Receivers
from catengine.service.clock import from_now, timestamp
from catengine.service.tables import ALERTS, DELIVERIES

LEASE = 30.0  # seconds
FIRST_RETRY, LONGEST_RETRY = 5.0, 40.0  # seconds; with the time that an attempt may take, under a minute
BATCH = 200
PATIENTS = "patients"  # the address in the queue of every reminder to a patient, whose own is looked up to send it
_LONGEST_PATIENT_RETRY = 3600.0  # seconds, since a mistyped address is refused for as long as its visit is open
_BEHIND = 2.0  # minutes, which is also more than any lease or wait
_LONGEST_REMINDER = 1440  # minutes
_KEY = DELIVERIES.c.alert, DELIVERIES.c.reminder, DELIVERIES.c.address
_IS_MESSAGE = [column == sa.bindparam(f"the_{column.name}") for column in _KEY]


class Letter(NamedTuple):
    """A reminder to a patient, in their test's wording."""

    recipient: str
    subject: str
    body: str
    stop_link: str


class Message(NamedTuple):
    """One alert, or one of its reminders, for one receiver."""

    alert: str
    reminder: int  # 0 for the alert itself
    address: str
    type: str
    created: str
    attempts: int
    letter: Letter | None = None

    @property
    def id(self) -> str:
        """It is the same at each retry. A reminder has its own, so that no receiver drops it as a duplicate."""
        return f"{self.alert}_{self.reminder}" if self.reminder else self.alert

    @property
    def recipient(self) -> str:
        return self.letter.recipient if self.letter else self.address

    @property
    def key(self) -> dict[str, Any]:
        return {"the_alert": self.alert, "the_reminder": self.reminder, "the_address": self.address}


class Outcome(NamedTuple):
    """What became of a message that was taken. It was delivered if it was tried, and there is no error."""

    message: Message
    tried: bool
    error: str | None


class Outbox:
    """Turns due alerts into messages, leases them to senders, and records what became of them."""

    def __init__(self, access: Access, receivers: Receivers) -> None:
        self._access, self._receivers, self._settings = access, receivers, receivers.settings
        self.addresses = receivers.addresses

    def resume(self) -> None:
        """At a start, send an alert anew if it waits for an address that the settings no longer have."""
        gone = DELIVERIES.c.address.not_in([*self.addresses, PATIENTS])

        def work(connection: sa.Connection) -> None:
            waiting = ALERTS.c.id.in_(sa.select(DELIVERIES.c.alert).where(gone))
            now = timestamp()
            connection.execute(
                ALERTS.update().where(waiting, ALERTS.c.state == "open").values(send_at=now, scheduled=now)
            )
            connection.execute(DELIVERIES.delete().where(gone))

        if self._access.rows(sa.select(DELIVERIES.c.alert).where(gone).limit(1)):
            self._access.atomically(work)

    def follow_clock(self) -> None:
        """After the clock has stepped back, move what is waiting back with it."""
        scheduled_later = ALERTS.c.send_at.is_not(None), ALERTS.c.scheduled > from_now(seconds=1)
        due_much_later = DELIVERIES.c.address.in_(self.addresses), DELIVERIES.c.due > from_now(minutes=_BEHIND)

        def work(connection: sa.Connection) -> None:
            alerts = sa.select(ALERTS.c.id, ALERTS.c.scheduled, ALERTS.c.send_at).where(*scheduled_later)
            for alert, scheduled, send_at in connection.execute(alerts.limit(10 * BATCH)).all():
                wait = datetime.fromisoformat(send_at) - datetime.fromisoformat(scheduled)
                moved = {"scheduled": timestamp(), "send_at": from_now(seconds=wait.total_seconds())}
                connection.execute(ALERTS.update().where(ALERTS.c.id == alert, *scheduled_later).values(moved))
            connection.execute(DELIVERIES.update().where(*due_much_later).values(due=timestamp()))

        stepped = sa.exists().where(*scheduled_later) | sa.exists().where(*due_much_later)
        if self._access.scalar(sa.select(stepped)):
            self._access.atomically(work)

    def fill(self) -> bool:
        """Queue the messages of the alerts that are due, and time their next reminders. Return whether more are due."""
        names = ("id", "type", "created", "state", "rounds", "team")
        due = sa.select(*(ALERTS.c[name] for name in names)).where(ALERTS.c.send_at <= timestamp())

        def work(connection: sa.Connection) -> bool:
            first = due.order_by(ALERTS.c.send_at).limit(BATCH).with_for_update(skip_locked=True)
            alerts = connection.execute(first).all()
            now = timestamp()
            messages = []
            rounds: dict[tuple[int, bool], list[str]] = {}
            for alert, kind, created, state, reminder, team in alerts:
                rounds.setdefault((reminder, state == "open"), []).append(alert)
                common = {"alert": alert, "reminder": reminder, "type": kind, "created": created, "due": now}
                for address in self._receivers.of(kind, reminder, team):
                    channel = "webhook" if address in self._receivers.webhooks else "email"
                    messages.append(common | {"address": address, "channel": channel})
            for (reminder, is_open), ids in rounds.items():
                minutes = min(self._settings.remind_minutes * 2 ** min(reminder, 20), _LONGEST_REMINDER)
                send_at = from_now(minutes=minutes) if is_open else None
                following = {"rounds": reminder + 1, "send_at": send_at, "scheduled": now}
                connection.execute(ALERTS.update().where(ALERTS.c.id.in_(ids)).values(following))
            if messages:
                connection.execute(DELIVERIES.insert(), messages)
            return len(alerts) == BATCH

        return bool(self._access.rows(due.limit(1))) and self._access.atomically(work)

    def take(self, addresses: Sequence[str], most: int = BATCH) -> dict[str, list[Message]]:
        """Lease the messages that are due for these receivers."""
        columns = [DELIVERIES.c[name] for name in Message._fields if name != "letter"]
        is_due = DELIVERIES.c.due <= timestamp()

        def work(connection: sa.Connection) -> dict[str, list[Message]]:
            taken = {}
            for address in addresses:
                due = sa.select(*columns).where(DELIVERIES.c.address == address, is_due).order_by(DELIVERIES.c.due)
                rows = connection.execute(due.limit(most).with_for_update(skip_locked=True))
                # One that keeps failing goes last, where it holds up no other.
                messages = [Message(*row) for row in sorted(rows, key=lambda row: (row.attempts, row.created))]
                if messages:
                    lease = DELIVERIES.update().where(*_IS_MESSAGE).values(due=from_now(seconds=LEASE))
                    connection.execute(lease, [message.key for message in messages])
                    taken[address] = messages
            return taken

        any_due = sa.select(sa.exists().where(DELIVERIES.c.address.in_(addresses), is_due))
        return self._access.atomically(work) if self._access.scalar(any_due) else {}

    def settle(self, outcomes: Sequence[Outcome]) -> None:
        """Remove the messages that were delivered, and set when the others are tried again."""
        delivered, failed, handed_back = [], [], []
        for message, tried, error in outcomes:
            if error:
                longest = _LONGEST_PATIENT_RETRY if message.address == PATIENTS else LONGEST_RETRY
                due = from_now(seconds=min(FIRST_RETRY * 2 ** min(message.attempts, 10), longest))
                attempts = message.attempts + 1 if tried else message.attempts
                failed.append(message.key | {"attempts": attempts, "error": error, "due": due})
            elif tried:
                delivered.append(message.key)
            else:
                handed_back.append(message.key | {"due": timestamp()})

        def work(connection: sa.Connection) -> None:
            if delivered:
                connection.execute(DELIVERIES.delete().where(*_IS_MESSAGE), delivered)
            for changes in filter(None, (failed, handed_back)):
                connection.execute(DELIVERIES.update().where(*_IS_MESSAGE), changes)

        self._access.atomically(work)

    def failures(self) -> list[Finding]:
        """Say which receivers are not getting their alerts, and why."""
        if not self._settings.has_channel:
            return []
        failing = (
            sa.select(DELIVERIES.c.address, sa.func.max(DELIVERIES.c.error), sa.func.count())
            .where(DELIVERIES.c.error.is_not(None), DELIVERIES.c.address != PATIENTS)
            .group_by(DELIVERIES.c.address)
        )
        failures = []
        for address, error, count in self._access.rows(failing):
            receiver = self._receivers.name_of(address)
            message = f"Alerts to {receiver} are failing: {error}. Messages that wait to be tried again: {count:,}."
            failures.append(Finding("receiver_failing", message, receiver))
        long_ago = from_now(minutes=-_BEHIND)
        late_message = sa.exists().where(DELIVERIES.c.address.in_(self.addresses), DELIVERIES.c.due < long_ago)
        late_alert = sa.exists().where(ALERTS.c.send_at < long_ago)
        if self._access.scalar(sa.select(late_message | late_alert)):
            failures.append(Finding("alerts_behind", "Alerts are more than two minutes behind."))
        return failures

    def undelivered(self, *conditions: sa.ColumnElement[bool], skip: int = 0, most: int | None = None) -> list[Any]:
        """Return the alerts' messages that are not delivered yet, oldest first."""
        of_alerts = sa.select(DELIVERIES).where(DELIVERIES.c.address != PATIENTS, *conditions)
        messages = of_alerts.order_by(DELIVERIES.c.created, *_KEY)
        return self._access.rows(messages.offset(skip).limit(most))
