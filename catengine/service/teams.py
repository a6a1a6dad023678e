"""Which team a patient belongs to. A patient has at most one, and all of their records follow it."""

from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from catengine.errors import InputError
from catengine.service import audit
from catengine.service.clock import timestamp
from catengine.service.tables import ALERTS, INVITATIONS, MEMBERS, SESSIONS

Teams = tuple[str, ...] | None
"""The teams whose patients someone may see, or None for all patients, with or without a team."""


class OtherTeamError(InputError):
    """A patient is known here, and is in none of the teams of the person who names them."""

    def __init__(self, patient: str) -> None:
        super().__init__(
            f"Patient {patient} is known here, and is in none of your teams. Leave them out, or ask an administrator "
            "to put them in one."
        )
        self.patient = patient


class Placement(NamedTuple):
    """Who invites: the teams that they may see, and the one that they give to a patient who has none."""

    visible: Teams = None
    team: str | None = None

    def team_for(self, patient: str, stored: str | None, has_records: bool) -> str | None:
        """Return a patient's team once they are invited. An invitation must open nobody's records to the inviter."""
        if (stored or has_records) and not may_see(self.visible, stored):
            raise OtherTeamError(patient)
        return stored or self.team


def may_see(teams: Teams, team: str | None) -> bool:
    return teams is None or team in teams


def within(teams: Teams, column: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Match the rows that may be seen, in a query that has a better index than the team's."""
    return sa.true() if teams is None else sa.func.coalesce(column, "").in_(teams)


def for_each(teams: Teams, query: sa.Select[Any], column: sa.ColumnElement[str]) -> list[sa.Select[Any]]:
    """Return a query once for each team. An index has only one team's rows in order."""
    return [query] if teams is None else [query.where(column == team) for team in teams]


def team_of(patient: Any) -> sa.ScalarSelect[str]:
    """Return a patient's team in SQL. It waits for a move that is under way."""
    return (
        sa.select(MEMBERS.c.team).where(MEMBERS.c.participant == patient).with_for_update(read=True).scalar_subquery()
    )


def stored_teams(connection: sa.Connection, patients: Collection[str]) -> dict[str, str]:
    rows = connection.execute(sa.select(MEMBERS).where(MEMBERS.c.participant.in_(patients)))
    return {row.participant: row.team for row in rows}


def assign(connection: sa.Connection, patients: Collection[str], team: str | None, who: audit.Actor) -> int:
    """Put patients in a team, or in none, within an exclusive transaction. Return how many have moved."""
    before = stored_teams(connection, patients)
    moved = sorted({patient for patient in patients if before.get(patient) != team})
    if not moved:
        return 0
    now, listed = timestamp(), MEMBERS.c.participant.in_(moved)
    if team is None:
        connection.execute(MEMBERS.delete().where(listed))
    else:
        connection.execute(MEMBERS.update().where(listed).values(team=team, since=now))
        if new := [{"participant": patient, "team": team, "since": now} for patient in moved if patient not in before]:
            connection.execute(MEMBERS.insert(), new)
    invited = sa.func.lower(INVITATIONS.c.participant).in_([sa.func.lower(patient) for patient in moved])
    connection.execute(INVITATIONS.update().where(invited, INVITATIONS.c.participant.in_(moved)).values(team=team))
    connection.execute(SESSIONS.update().where(SESSIONS.c.participant.in_(moved)).values(team=team))
    alerts = ALERTS.update().where(
        ALERTS.c.session.in_(sa.select(SESSIONS.c.id).where(SESSIONS.c.participant.in_(moved)))
    )
    connection.execute(alerts.values(team=team))
    # The new team is told of open flags now, and not at their next reminder.
    connection.execute(
        alerts.where(ALERTS.c.state == "open", ALERTS.c.send_at > now).values(send_at=now, scheduled=now)
    )
    connection.execute(
        audit.entries(
            who, "put", [(f"a patient in {f'team {team}' if team else 'no team'}", patient) for patient in moved]
        )
    )
    return len(moved)
