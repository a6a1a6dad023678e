"""Teams, rights, second factors, single sign-on, and an audit log that can be searched."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def _index(table: str, name: str, *columns: Any, where_set: str = "") -> None:
    is_set = sa.text(f"{where_set} IS NOT NULL") if where_set else None
    op.create_index(
        f"catengine_{table}_{name}", f"catengine_{table}", list(columns), sqlite_where=is_set, postgresql_where=is_set
    )


def _switch(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def upgrade() -> None:
    """Bring the tables to format 6. Every account could export, and keeps that right."""
    op.create_table(
        "catengine_members",
        sa.Column("participant", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("team", "since")),
    )
    for table, order in (("sessions", ["ended"]), ("alerts", ["state"]), ("invitations", [])):
        op.add_column(f"catengine_{table}", sa.Column("team", sa.Text))
        _index(table, "team", "team", *order, "number", where_set="team")
    for name in ("test", "classification", "band"):
        _index("sessions", f"team_{name}", "team", name, "ended", "number", where_set="team")

    for column in (
        _switch("exports"),
        _switch("must_change"),
        sa.Column("teams", sa.JSON),
        *(sa.Column(name, sa.Text) for name in ("subject", "totp", "recovery", "lent_code", "lent_until")),
        sa.Column("totp_step", sa.BigInteger, nullable=False, server_default="0"),
    ):
        op.add_column("catengine_accounts", column)
    op.execute(sa.table("catengine_accounts", sa.column("exports")).update().values(exports=sa.true()))
    op.create_index("catengine_accounts_subject", "catengine_accounts", ["subject"], unique=True)
    op.add_column("catengine_sign_ins", _switch("proved"))

    op.add_column("catengine_audit", sa.Column("address", sa.Text))
    _index("audit", "patient", sa.text("lower(participant)"), "number", where_set="participant")
    _index("audit", "who", sa.text("lower(who)"), "number")
