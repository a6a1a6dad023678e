"""What the routes share: the tests on offer, the store, the alerts and the key."""

import hmac
import re
import secrets
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import sqlalchemy as sa
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool

from catengine.cat.earlier import Earlier
from catengine.cat.session import Session
from catengine.embed.instrument import Instrument
from catengine.embed.lineup import Lineup
from catengine.errors import InputError, listed
from catengine.findings import Finding
from catengine.service import audit
from catengine.service.access import Write
from catengine.service.alerts.events import alerts_between
from catengine.service.alerts.outbox import PATIENTS, Outbox
from catengine.service.alerts.receivers import Receivers
from catengine.service.alerts.reminders import Reminders
from catengine.service.alerts.sender import Sender, channels_of, receivers_digest
from catengine.service.attempts import Attempts
from catengine.service.backlog import Backlog
from catengine.service.claims import Claim
from catengine.service.courses import History
from catengine.service.database import connect, database_url, shown
from catengine.service.invitations import accept, find_invitation
from catengine.service.private import api_key
from catengine.service.records import ID, Record
from catengine.service.retention import Retention
from catengine.service.schedules import enrolments
from catengine.service.schedules.schedule import Schedule
from catengine.service.settings import Offer, Settings
from catengine.service.sittings import FindEarlier, Sitting
from catengine.service.store import Store
from catengine.service.tables import AUDIT, SESSIONS
from catengine.service.worsening import with_signs
from catengine.spec.protocol import Normal

_BEARER = HTTPBearer(auto_error=False, scheme_name="key")
_NO_SESSION = "There is no such session."
LINK_ENDED = "This link has expired or was withdrawn. Ask the clinic for a new one."


class NotDue(NamedTuple):
    """What an enrolment's link opens between its visits."""

    test: str
    participant: str
    schedule: Schedule


def _compile(instrument: Instrument, offer: Offer) -> None:
    """Take a step of each kind now, so that no patient waits for the compiler."""
    for earlier in (None, Normal()) if instrument.takes_earlier and offer.use_earlier else (None,):
        Session(instrument.bank, instrument.protocol, earlier=earlier, force=True).result  # noqa: B018


class Context:
    """One running service. Making it loads the tests, opens the database and claims it."""

    def __init__(self, settings: Settings) -> None:
        """Check all that needs no database first, so that a faulty start leaves none behind."""
        self.settings = settings
        self.tests = {name: offer.load(name, settings.folder) for name, offer in settings.tests.items()}
        settings.refuse_unwatched_flags(self.tests)
        self.lineups = settings.lineups(self.tests)
        has_schedules = any(battery.repeat for battery in settings.batteries.values())
        self.receivers = Receivers(settings.alerts, settings.teams)
        channels = channels_of(self.receivers, settings.site, has_schedules)
        self.sends_reminders = PATIENTS in channels
        url = database_url(settings.database, settings.folder)
        self._key, self.key_place = api_key(settings.folder / settings.key_file)
        for name, instrument in self.tests.items():
            _compile(instrument, settings.tests[name])
        self.store = Store(connect(url))
        self.outbox = Outbox(self.store.access, self.receivers)
        self.claim = Claim(self.store.access, receivers_digest(self.receivers, channels), self.tests, shown(url))
        self.reminders = Reminders(
            self.store.access, self.outbox, self.lineups, settings.public_url, settings.alerts.reminders_per_minute
        )
        self.sender = Sender(self.store.access, self.outbox, self.reminders, self.claim, channels)
        self.backlog = Backlog(self.store.access)
        self.attempts = Attempts(self.store.access, self.backlog)
        self.audit = audit.AuditLog(self.backlog, self.signature)
        self.retention = Retention(self.store, self.audit, settings.retention_days)
        try:
            self.claim.acquire()
            for instrument in self.tests.values():
                self.store.publish(instrument)
        except InputError:
            self.store.engine.dispose()
            raise

    def alert_failures(self) -> list[Finding]:
        """Say why alerts that should be sent are not."""
        if self.claim.is_held():
            return self.outbox.failures()
        message = "Another service has taken this database over, and sends its alerts to its own receivers."
        return [Finding("database_taken_over", message)]

    def alert_troubles(self) -> list[Finding]:
        """Return the warnings for the staff pages."""
        failures = self.alert_failures()
        if failures or self.settings.alerts.has_channel:
            return failures
        message = "No alerts are sent, because no email address or webhook is set. Flags show only on these pages."
        return [Finding("no_alert_receivers", message)]

    def start(self) -> None:
        """Start the threads, unless they run."""
        self.sender.start()
        self.retention.start()

    def close(self) -> None:
        self.retention.stop()
        self.sender.stop()
        self.audit.close()
        self.backlog.close()
        self.store.close()

    def site(self, request: Request) -> str:
        """Return the service's address as the outside sees it, with no slash at its end."""
        root = request.url.replace(path=request.scope.get("root_path", ""), query="")
        return (self.settings.public_url or str(root)).rstrip("/")

    @property
    def first_test(self) -> Instrument:
        return next(iter(self.tests.values()))

    def test(self, name: str | None) -> Instrument:
        """Return the named test, or reply with a 404. A service's only test needs no name."""
        if name is None and len(self.tests) == 1:
            return self.first_test
        if name not in self.tests:
            raise self.unknown_test(with_batteries=False)
        return self.tests[name]

    def lineup(self, name: str | None) -> Lineup:
        """Return what the name of a test or a battery gives, or reply with a 404. The only one needs no name."""
        if name is None and len(self.lineups) == 1:
            name = self.first_test.name
        if name not in self.lineups:
            raise self.unknown_test()
        return self.lineups[name]

    def title_of(self, name: str) -> str:
        """Return what a patient reads as the name of a test or a battery, which may no longer be offered."""
        return self.lineups[name].title if name in self.lineups else name

    def unknown_test(self, with_batteries: bool = True) -> HTTPException:
        names = self.lineups if with_batteries else self.tests
        return HTTPException(404, f"Name one of this service's tests with 'test': {listed(names, 20)}.")

    def record(self, session: str) -> Record:
        """Return a stored session, or reply with a 404."""
        record = self.store.get(session) if re.fullmatch(ID, session) else None
        if record is None:
            raise HTTPException(404, _NO_SESSION)
        return record

    def sitting(self, session: str) -> Sitting:
        """Return the sitting that a stored session belongs to, or reply with a 404."""
        sitting = self.store.sitting(session) if re.fullmatch(ID, session) else None
        if sitting is None:
            raise HTTPException(404, _NO_SESSION)
        return sitting

    def _earlier(self, history: History) -> FindEarlier:
        def earlier(instrument: Instrument) -> Earlier | None:
            offer = self.settings.tests.get(instrument.name)
            return history.earlier(instrument, with_theta=offer is not None and offer.use_earlier)

        return earlier

    def begin(self, lineup: Lineup, participant: str | None, group: str | None, vouched: bool) -> Sitting:
        """Return a new sitting, which is not stored yet. Only one that is vouched for has a history."""
        history = History(self.store, participant if vouched else None)
        return Sitting.begin(lineup, participant, group, vouched, self._earlier(history))

    def _accepted(self, invitation: Any) -> Sitting:
        """Return an invitation's sitting, which begins now unless it has begun."""
        if invitation.session is None and invitation.test in self.lineups:
            lineup = self.lineups[invitation.test]
            accept(self.store, invitation, self.begin(lineup, invitation.participant, invitation.group, vouched=True))
        if (sitting := self.store.sitting(invitation.id)) is None:
            raise HTTPException(410, LINK_ENDED)
        return sitting

    def _visit(self, enrolment: Any) -> Sitting | NotDue:
        """Return the visit that the patient is in the middle of, or else the one that is due, or else one in review."""
        latest = enrolments.latest_sitting(self.store, enrolment.id)
        if latest is not None and latest.closed:
            latest = None
        if latest is not None and latest.pending is not None and latest.first.revision > 0:
            return latest
        if (invitation := enrolments.due_invitation(self.store, enrolment)) is not None:
            return self._accepted(invitation)
        if latest is not None and latest.reviewing:
            return latest
        if (schedule := enrolments.schedule_of(self.store, enrolment.id)) is None:
            raise HTTPException(404, _NO_SESSION)
        return NotDue(enrolment.test, enrolment.participant, schedule)

    def opened(self, session: str) -> Sitting | NotDue:
        """Return what a link opens. The sitting of an invitation, or of a schedule's visit, may begin now."""
        if not re.fullmatch(ID, session):
            raise HTTPException(404, _NO_SESSION)
        if (sitting := self.store.sitting(session)) is not None:
            return sitting
        invitation = find_invitation(self.store, session)
        if invitation is None:
            raise HTTPException(404, _NO_SESSION)
        return self._visit(invitation) if invitation.scheduled else self._accepted(invitation)

    def update(self, session: str, change: Callable[[Sitting, FindEarlier], Sitting | None]) -> Sitting:
        """Store the revision that `change` gives, with all that follows from it. Return the sitting as it then stands.

        The first attempt skips reading if this process wrote last. A write succeeds only on what is stored.
        """
        remembered = self.store.last_written(session)
        while True:  # a failed attempt means that another request succeeded, and a sitting's writes are limited
            before = remembered or self.sitting(session)
            history = History(self.store, before.first.participant if before.first.vouched else None, before.id)
            if (after := change(before, self._earlier(history))) is not None:
                after = with_signs(before, after, self.settings.tests, history)
                alerts = alerts_between(before, after, self.settings.alerts.finished)
                progress = enrolments.progress_between(self.store, before, after)
                if self.store.advance(before, after, [*alerts, *progress]):
                    return after
            elif remembered is None:
                return before
            remembered = None

    def delete(self, session: str, who: audit.Actor) -> bool:
        """Delete a session's sitting, as `Store.delete` does.

        A program that deletes all that it stored of a patient leaves no id in its own entries of the audit log.
        """
        first = self.sitting(session).first
        also = []
        if who.name == audit.KEY_HOLDER and first.participant is not None:
            is_last = ~sa.exists().where(SESSIONS.c.participant == first.participant)
            also.append(Write(self.audit.forgetting(first.participant).where(AUDIT.c.who == who.name, is_last)))
        is_erased = self.store.delete(first.id, who, first.participant, *also)
        if first.participant is not None and first.vouched:
            enrolments.reassess(self.store, first.participant)
        return is_erased

    def signature(self, text: str) -> str:
        """Sign with the key, so that every worker of this service can check the text."""
        return hmac.new(self._key.encode(), text.encode(), "sha256").hexdigest()

    def is_key(self, given: str) -> bool:
        return secrets.compare_digest(given.encode("latin-1"), self._key.encode())  # as Starlette reads a header

    async def require_key(
        self, request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
    ) -> None:
        if given is None or not self.is_key(given.credentials):
            subject = "the API, with no key" if given is None else "the API, with a wrong key"
            await run_in_threadpool(self.audit.refusal, audit.Actor.of(request, audit.STRANGER), subject)
            raise HTTPException(401, "This needs the key: Authorization: Bearer KEY.", {"WWW-Authenticate": "Bearer"})
