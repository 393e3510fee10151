"""Open SQLite or PostgreSQL, and bring its tables up to date."""

import fcntl
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
import structlog
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from psycopg import pq

from bot.model.errors import InputError

STORE_FILE = "nodeopt.db"  # in the data folder

_SQLITE_BUSY_SECONDS = 30
_POSTGRES_CONNECT_SECONDS = 10
# Or a statement would wait for hours on a server that vanished in a failover.
_POSTGRES_KEEPALIVE = {"keepalives_idle": "15", "tcp_user_timeout": "30000"}
_MIGRATION_LOCK = int.from_bytes(b"nodeopt")
_PATIENCE_SECONDS = 120
_PAUSE_SECONDS = 1
# A password ends at its first @. The rest would pass for the host, and so reach the log.
_SPLIT_PASSWORD = re.compile(r"[^:]*://[^:/]*:[^@]*@[^@]*@")

log = structlog.get_logger(__name__)


def sqlite_url(file: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(file.absolute()))


def postgres_url(text: str, source: str) -> sa.URL:
    with suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(text)
        if url.get_backend_name() in ("postgres", "postgresql") and not _SPLIT_PASSWORD.match(text):
            return url.set(drivername="postgresql+psycopg", query=_POSTGRES_KEEPALIVE | url.query)
    # The text may hold a password, so it is not repeated.
    raise InputError(
        f"{source} must look like postgresql://USER:PASSWORD@HOST/DATABASE, with any other @ "
        "written as %40. Unset it to use SQLite."
    )


@contextmanager
def only_server_of(folder: Path) -> Iterator[None]:
    """On SQLite a server takes each unfinished job for its own. A kill frees the lock too."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context((folder / "server.lock").open("a"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another `nodeopt serve` is using {folder}, and SQLite serves only one. Stop it, "
                "or set NODEOPT_DATABASE_URL to run several replicas on PostgreSQL."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot lock the folder {folder}: {error.strerror}. Give another with --data-dir."
            ) from error
        yield


@contextmanager
def open_database(url: sa.URL) -> Iterator[sa.Engine]:
    engine = new_engine(url)
    try:
        with explained(url):
            for attempt in Attempts(url):
                with attempt:
                    _migrate(engine)
        yield engine
    finally:
        engine.dispose()


class Attempts:
    """For a start while PostgreSQL is away: `for attempt in Attempts(url): with attempt: ...`."""

    def __init__(self, url: sa.URL) -> None:
        self._url = url
        self._deadline = time.monotonic() + _PATIENCE_SECONDS
        self._is_done = False
        self._was_up = False

    def __iter__(self) -> Iterator[AbstractContextManager[None]]:
        while not self._is_done:
            yield self._attempt()

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        try:
            yield
            self._is_done = True
        except sa.exc.OperationalError as error:
            if not self._may_pass():
                raise
            log.warning("waiting for the database", cause=_cause(error))
            time.sleep(_PAUSE_SECONDS)

    def _may_pass(self) -> bool:
        """A server that is up and refuses us twice will not relent: a wrong password, say."""
        if self._url.get_backend_name() == "sqlite" or time.monotonic() >= self._deadline:
            return False
        url = self._url.set(drivername="postgresql").update_query_dict(
            {"connect_timeout": str(_POSTGRES_CONNECT_SECONDS)}
        )
        answer = pq.PGconn.ping(url.render_as_string(hide_password=False).encode())
        was_up, self._was_up = self._was_up, answer not in (pq.Ping.NO_RESPONSE, pq.Ping.REJECT)
        return not (was_up and self._was_up)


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
        raise InputError(f"Cannot open the database {place}: {_cause(error)}.") from error
    except CommandError as error:
        raise InputError(
            f"The database {place} was last used by a newer nodeopt ({error}). Upgrade nodeopt."
        ) from error


def _cause(error: sa.exc.DBAPIError) -> str:
    return str(error.orig).partition("\n")[0]


def _migrate(engine: sa.Engine) -> None:
    config = migrations()
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # Readers do not wait for a large report to be written.
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            # Python's driver opens no transaction for DDL, and a kill would leave half of it.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            # Of replicas that start together one migrates, and the others then find it done.
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
