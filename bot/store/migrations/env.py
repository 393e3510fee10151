"""Alembic runs this file, on the connection that `bot.store.database` lends it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
