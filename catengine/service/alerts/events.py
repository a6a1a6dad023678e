"""Which alerts a write to a session raises."""

import secrets

import sqlalchemy as sa

from catengine.embed.instrument import Instrument
from catengine.service.access import Write
from catengine.service.clock import from_now, timestamp
from catengine.service.records import Record
from catengine.service.sittings import Sitting
from catengine.service.tables import ALERTS

FLAG, SKIP, FINISHED, TEST = "flag.raised", "critical.skipped", "session.finished", "alert.test"
WORSENED = "score.worsened"
TO_ACKNOWLEDGE = (FLAG, SKIP, WORSENED)
VISIT_OPEN, VISIT_CLOSING = "visit.open", "visit.closing"  # the reminders that go to a patient
_LEAVER_WAIT = 30  # minutes
# An item has one open alert of each type. Once that is acknowledged, another critical answer raises a new one.
_RAISE = sa.text(
    "INSERT INTO catengine_alerts (id, type, session, item, created, state, send_at, scheduled, team) "
    "VALUES (:id, :type, :session, :item, :created, :state, :send_at, :scheduled, "
    "(SELECT team FROM catengine_sessions WHERE id = :session)) "
    "ON CONFLICT (session, type, item) WHERE state = 'open' DO UPDATE SET repeats = catengine_alerts.repeats + 1"
)
_WITHDRAW = ALERTS.delete().where(
    ALERTS.c.session == sa.bindparam("session"), ALERTS.c.type == FINISHED, ALERTS.c.rounds == 0
)


def new_alert_id() -> str:
    return f"alert_{secrets.token_hex(12)}"


def new_alert(kind: str, session: str | None = None, item: str | None = None, at: str | None = None) -> Write:
    """Return the write that raises an alert, now or `at` a later time."""
    now = timestamp()
    row = {
        "id": new_alert_id(),
        "type": kind,
        "session": session,
        "item": item,
        "created": at or now,
        "send_at": at or now,
        "scheduled": now,
        "state": "open" if kind in TO_ACKNOWLEDGE else "notice",
    }
    return Write(_RAISE, row)


def _flags(instrument: Instrument, before: Record | None, after: Record) -> list[Write]:
    n_logged, n_late = (len(before.log), len(before.late)) if before else (0, 0)
    new_entries = [*after.log[n_logged:], *after.late[n_late:]]
    endorsed = dict.fromkeys(item for item, response, _ in new_entries if instrument.raises_flag(item, response))
    skipped_before = before.result["unanswered_critical"] if before else ()
    skipped = [item for item in dict.fromkeys(after.result["unanswered_critical"]) if item not in skipped_before]
    return [new_alert(kind, after.id, item) for kind, items in ((FLAG, endorsed), (SKIP, skipped)) for item in items]


def _worse_scales(sitting: Sitting) -> set[tuple[str, str]]:
    return {(test, sign["scale"]) for test, record in sitting.records.items() for sign in record.worsened}


def _worsening(before: Sitting, after: Sitting) -> list[Write]:
    """A sitting has one such alert, on the session that first showed it. A further scale joins it while it is open."""
    if _worse_scales(after) <= _worse_scales(before):
        return []
    signs = [(sign["time"], record.id) for record in after.records.values() for sign in record.worsened]
    return [new_alert(WORSENED, min(signs)[1], item="")]  # the index that joins open alerts passes over a NULL


def _notices(before: Sitting, after: Sitting) -> list[Write]:
    """The notice of a finished test waits for the end of the review, since the result can change until then."""
    writes = [Write(_WITHDRAW, {"session": record.id}) for record in before.records.values() if record.ended]
    # The respondent may leave at a pretest item, or at a battery's next test.
    at = after.first.review_until if after.pending is None else from_now(minutes=_LEAVER_WAIT)
    return writes + [new_alert(FINISHED, record.id, at=at) for record in after.records.values() if record.ended]


def alerts_between(before: Sitting, after: Sitting, finished: bool) -> list[Write]:
    """Return the writes that belong in one transaction with `after`. `finished` asks for notice of each test's end."""
    writes = []
    for test, record in after.records.items():
        writes += _flags(after.lineup.tests[test], before.records.get(test), record)
    writes += _worsening(before, after)
    if finished and not before.closed:
        writes += _notices(before, after)
    return writes
