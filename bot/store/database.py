"""Open SQLite or PostgreSQL, and bring its tables up to date."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from bot.model.errors import InputError

STORE_FILE = "nodeopt.db"  # in the data folder

_SQLITE_BUSY_SECONDS = 30
_POSTGRES_CONNECT_SECONDS = 10


def sqlite_url(file: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(file.absolute()))


def postgres_url(text: str, source: str) -> sa.URL:
    with suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(text)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
    # The text may hold a password, so it is not repeated.
    raise InputError(
        f"{source} must look like postgresql://USER:PASSWORD@HOST/DATABASE. Unset it to use SQLite."
    )


@contextmanager
def open_database(url: sa.URL) -> Iterator[sa.Engine]:
    engine = new_engine(url)
    try:
        with explained(url):
            _migrate(engine)
        yield engine
    finally:
        engine.dispose()


def new_engine(url: sa.URL) -> sa.Engine:
    is_sqlite = url.get_backend_name() == "sqlite"
    return sa.create_engine(
        url,
        connect_args={"timeout": _SQLITE_BUSY_SECONDS}
        if is_sqlite
        else {"connect_timeout": _POSTGRES_CONNECT_SECONDS},
        hide_parameters=True,
        pool_pre_ping=True,
    )


def migrations() -> Config:
    config = Config()
    config.set_main_option("script_location", "bot.store:migrations")
    return config


@contextmanager
def explained(url: sa.URL) -> Iterator[None]:
    """Turns a failure to open the database into a message."""
    place = url.set(query={}).render_as_string(hide_password=True)
    try:
        yield
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise InputError(f"Cannot open the database {place}: {cause}.") from error
    except CommandError as error:
        raise InputError(
            f"The database {place} was last used by a newer nodeopt ({error}). Upgrade nodeopt."
        ) from error


def _migrate(engine: sa.Engine) -> None:
    config = migrations()
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # Readers do not wait for a large report to be written.
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            # Python's driver opens no transaction for DDL, and a kill would leave half of it.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
