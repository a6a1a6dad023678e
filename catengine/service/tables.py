"""The database's tables. Times are ISO 8601 text in UTC, which sorts and reads the same in both databases."""

from typing import Any

import sqlalchemy as sa

METADATA = sa.MetaData()


def _number() -> sa.Column[int]:
    return sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def _texts(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=nullable) for name in names]


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, nullable=False, server_default="0")


def _switches(*names: str) -> list[sa.Column[bool]]:
    return [sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()) for name in names]


def _only(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


_IN_TEAM = _only("team IS NOT NULL")
# Each patient who has a team. Sessions, alerts and invitations hold a copy of it, for their indexes (see teams.py).
MEMBERS = sa.Table(
    "catengine_members", METADATA, sa.Column("participant", sa.Text, primary_key=True), *_texts("team", "since")
)
INSTRUMENTS = sa.Table(
    "catengine_instruments", METADATA, sa.Column("digest", sa.Text, primary_key=True), *_texts("created", "content")
)
# One row holds a whole session, so an answer, its result and its flag are one atomic write.
SESSIONS = sa.Table(
    "catengine_sessions",
    METADATA,
    _number(),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("test", sa.Text, nullable=False),
    sa.Column("instrument", sa.Text, sa.ForeignKey(INSTRUMENTS.c.digest), nullable=False),
    *_texts("participant", "group", nullable=True),
    sa.Column("seed", sa.BigInteger, nullable=False),
    *_texts("started", "updated"),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("pending", sa.Text),
    sa.Column("flagged", sa.Boolean, nullable=False),
    sa.Column("log", sa.JSON, nullable=False),
    sa.Column("result", sa.JSON, nullable=False),
    sa.Column("review_until", sa.Text),
    sa.Column("late", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("receipts", sa.JSON, nullable=False, server_default="[]"),
    *_texts("ended", "expires", nullable=True),
    *_texts("classification", "band", nullable=True),  # copied from the result of a finished test, for the indexes
    # Whether it began with an invitation or the key, so that its participant is more than the respondent's own word.
    *_switches("vouched"),
    sa.Column("earlier", sa.JSON(none_as_null=True)),
    sa.Column("worsened", sa.JSON, nullable=False, server_default="[]"),
    *_texts("battery", "sitting", "lineup", nullable=True),
    *_switches("dropped"),
    sa.Column("team", sa.Text),
    sa.Index("catengine_sessions_sitting", "sitting", **_only("sitting IS NOT NULL")),
    sa.Index("catengine_sessions_updated", "updated"),
    sa.Index("catengine_sessions_flagged", "flagged", "number"),
    sa.Index("catengine_sessions_participant", "participant", "number"),
    sa.Index("catengine_sessions_patient", sa.text("lower(participant)"), **_only("participant IS NOT NULL")),
    sa.Index("catengine_sessions_ended", "ended", "number"),
    *(
        sa.Index(f"catengine_sessions_{name}", name, "ended", "number", **_only("ended IS NOT NULL"))
        for name in ("test", "classification", "band")
    ),
    sa.Index("catengine_sessions_team", "team", "ended", "number", **_IN_TEAM),
    *(
        sa.Index(f"catengine_sessions_team_{name}", "team", name, "ended", "number", **_IN_TEAM)
        for name in ("test", "classification", "band")
    ),
)
ALERTS = sa.Table(
    "catengine_alerts",
    METADATA,
    _number(),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    *_texts("type", "created", "state"),  # the state is open, acknowledged, or notice for one that needs no reply
    sa.Column("session", sa.Text, sa.ForeignKey(SESSIONS.c.id, ondelete="CASCADE")),
    *_texts("item", "send_at", "acknowledged", "acknowledged_by", "note", nullable=True),
    _count("rounds"),  # how often it has been queued for delivery
    _count("repeats"),  # further critical answers to its item while it was open
    sa.Column("scheduled", sa.Text),  # when `send_at` was set, which shows a step of the clock
    sa.Column("enrolment", sa.Text),  # of a reminder that goes to a patient
    sa.Column("team", sa.Text),
    sa.Index("catengine_alerts_team", "team", "state", "number", **_IN_TEAM),
    sa.Index("catengine_alerts_enrolment", "enrolment", **_only("enrolment IS NOT NULL")),
    sa.Index("catengine_alerts_scheduled", "scheduled", **_only("send_at IS NOT NULL")),
    sa.Index("catengine_alerts_state", "state", "number"),
    sa.Index("catengine_alerts_session", "session"),
    sa.Index("catengine_alerts_open", "session", "type", "item", unique=True, **_only("state = 'open'")),
    sa.Index("catengine_alerts_due", "send_at", **_only("send_at IS NOT NULL")),
)
# What staff added to an alert after its acknowledgement. On a test alert, the text names a receiver that it reached.
NOTES = sa.Table(
    "catengine_notes",
    METADATA,
    _number(),
    sa.Column("alert", sa.Text, sa.ForeignKey(ALERTS.c.id, ondelete="CASCADE"), nullable=False),
    *_texts("time", "who", "text"),
    sa.Index("catengine_notes_alert", "alert"),
)
# Messages that have not been delivered yet.
DELIVERIES = sa.Table(
    "catengine_deliveries",
    METADATA,
    sa.Column("alert", sa.Text, sa.ForeignKey(ALERTS.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("reminder", sa.Integer, primary_key=True),
    sa.Column("address", sa.Text, primary_key=True),  # see outbox.py for those that are no email addresses
    *_texts("channel", "type", "created", "due"),
    _count("attempts"),
    sa.Column("error", sa.Text),
    sa.Index("catengine_deliveries_due", "address", "due"),
    sa.Index("catengine_deliveries_failing", "address", **_only("error IS NOT NULL")),
)
INVITATIONS = sa.Table(
    "catengine_invitations",
    METADATA,
    _number(),
    sa.Column("id", sa.Text, nullable=False, unique=True),  # the id that its session gets
    *_texts("code", "batch", "test", "participant", "visit", "created", "expires"),
    *_texts("group", "revoked", nullable=True),
    sa.Column("session", sa.Text, sa.ForeignKey(SESSIONS.c.id, ondelete="CASCADE"), unique=True),
    # A visit of a schedule gets an invitation when it is first opened. It is on no list, and has no code.
    sa.Column("enrolment", sa.Text),  # the id of the invitation whose link opened it
    sa.Column("turn", sa.Integer),  # its place in the schedule, from 0
    sa.Column("team", sa.Text),
    sa.Index("catengine_invitations_team", "team", "number", **_IN_TEAM),
    sa.Index("catengine_invitations_visits", "enrolment", "turn", **_only("enrolment IS NOT NULL")),
    sa.Index("catengine_invitations_code", "code"),
    sa.Index("catengine_invitations_batch", "batch"),
    sa.Index("catengine_invitations_patient", sa.text("lower(participant)")),
)
# An enrolment is an invitation with a schedule. Its link opens the visit that is due, and it has no session itself.
SCHEDULES = sa.Table(
    "catengine_schedules",
    METADATA,
    sa.Column("enrolment", sa.Text, sa.ForeignKey(INVITATIONS.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("repeat", sa.JSON, nullable=False),  # as the config file gave it at the enrolment
    *_texts("zone", "site", "start", "state"),  # see schedules/schedule.py for these and the next
    *(_count(name) for name in ("first_round", "next_turn", "concern")),
    *_texts("excused", "overdue_from", "email", "stopped", "remind_at", nullable=True),
    sa.Column("follow_ups", sa.JSON, nullable=False),
    sa.Column("stop_token", sa.Text, nullable=False, unique=True),
    sa.Index("catengine_schedules_overdue", "concern", "overdue_from", **_only("overdue_from IS NOT NULL")),
    sa.Index("catengine_schedules_remind", "remind_at", **_only("remind_at IS NOT NULL")),
)
# The later lists that an invitation stands on, besides the one that made it.
RELISTED = sa.Table(
    "catengine_relisted",
    METADATA,
    sa.Column("batch", sa.Text, primary_key=True),
    sa.Column("invitation", sa.Text, sa.ForeignKey(INVITATIONS.c.id, ondelete="CASCADE"), primary_key=True),
)
ACCOUNTS = sa.Table(
    "catengine_accounts",
    METADATA,
    sa.Column("key", sa.Text, primary_key=True),  # the name, without letter case
    *_texts("name", "password", "created"),
    sa.Column("admin", sa.Boolean, nullable=False),
    *_switches("exports", "must_change"),  # the second is for a password that someone else chose, or a common one
    sa.Column("teams", sa.JSON(none_as_null=True)),  # NULL if it sees all patients
    sa.Column("subject", sa.Text),  # the issuer and the subject of single sign-on; the password is then empty
    *_texts("totp", "recovery", "lent_code", "lent_until", nullable=True),  # see staff/factors.py
    sa.Column("totp_step", sa.BigInteger, nullable=False, server_default="0"),
    sa.Index("catengine_accounts_subject", "subject", unique=True),
)
SIGN_INS = sa.Table(
    "catengine_sign_ins",
    METADATA,
    sa.Column("token", sa.Text, primary_key=True),  # its SHA-256 digest
    *_texts("kind", "active", "expires"),  # the kind is staff, tablet, setup, or ended (see sign_ins.py)
    sa.Column("account", sa.Text, sa.ForeignKey(ACCOUNTS.c.key, ondelete="CASCADE")),
    sa.Column("next_code", sa.Text),  # the invitation that a tablet opens first
    *_switches("proved"),  # whether a second factor was given
)
ATTEMPTS = sa.Table(
    "catengine_attempts",
    METADATA,
    _number(),
    *_texts("key", "time"),
    sa.Index("catengine_attempts_key", "key"),
)
AUDIT = sa.Table(
    "catengine_audit",
    METADATA,
    _number(),
    *_texts("time", "who", "action", "subject"),
    *_texts("participant", "address", nullable=True),
    sa.Index("catengine_audit_patient", sa.text("lower(participant)"), "number", **_only("participant IS NOT NULL")),
    sa.Index("catengine_audit_who", sa.text("lower(who)"), "number"),
)
# One row, about the database as a whole.
SERVICE = sa.Table(
    "catengine_service",
    METADATA,
    sa.Column("identity", sa.Text, primary_key=True),  # random, to tell one database from another
    *_texts("receivers", "tests", "asked", "answered"),  # see claims.py
    *_texts("latest"),  # the latest time stamp of a session that has been deleted
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("writes", "file_writes", "file_schema")),  # marks.py
)
