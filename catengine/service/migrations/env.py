"""Alembic runs this, on the connection that `database.connect` has locked."""

from alembic import context

from catengine.service.database import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
