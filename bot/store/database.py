"""Open SQLite or PostgreSQL, and bring its tables up to date."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
import structlog
import tenacity
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from psycopg import pq

from bot.model.errors import InputError

STORE_FILE = "nodeopt.db"  # in the data folder

_PRIVATE, _OTHERS = 0o600, 0o077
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


def keep_private(url: sa.URL) -> None:
    """Let only this user read a SQLite database. SQLite gives its side files the same mode."""
    if url.get_backend_name() != "sqlite":
        return
    file = Path(url.database or "").resolve()
    try:
        # One that exists is not opened: closing it would drop this process's locks on it.
        with suppress(FileExistsError):
            file.touch(_PRIVATE, exist_ok=False)
        for suffix in ("", "-wal", "-shm", "-journal"):
            path = Path(f"{file}{suffix}")
            with suppress(FileNotFoundError):
                if path.is_file() and path.stat().st_mode & _OTHERS:
                    path.chmod(_PRIVATE)
    except OSError as error:
        raise InputError(
            f"Cannot make {error.filename} private: {error.strerror}. The server's user must own "
            "it, and be able to write to its folder."
        ) from error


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
    """Lock the data folder against a second server, until this one ends or is killed.

    On SQLite a server takes each unfinished job for its own.
    """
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
            keep_private(url)
            for attempt in start_attempts(url):
                with attempt:
                    _migrate(engine)
        yield engine
    finally:
        engine.dispose()


def start_attempts(url: sa.URL) -> tenacity.Retrying:
    """Wait for a PostgreSQL that is away: `for attempt in start_attempts(url): with attempt:`."""
    was_up = False

    def may_pass(error: BaseException) -> bool:
        """Tell whether to try again. A server that is up and refuses twice will not relent."""
        nonlocal was_up
        if url.get_backend_name() == "sqlite" or not isinstance(error, sa.exc.OperationalError):
            return False
        was_up_before, was_up = was_up, _is_up(url)
        if was_up_before and was_up:
            return False
        log.warning("waiting for the database", cause=_cause(error))
        return True

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        stop=tenacity.stop_after_delay(_PATIENCE_SECONDS),
        wait=tenacity.wait_fixed(_PAUSE_SECONDS),
        reraise=True,
    )


def _is_up(url: sa.URL) -> bool:
    url = url.set(drivername="postgresql").update_query_dict(
        {"connect_timeout": str(_POSTGRES_CONNECT_SECONDS)}
    )
    answer = pq.PGconn.ping(url.render_as_string(hide_password=False).encode())
    return answer not in (pq.Ping.NO_RESPONSE, pq.Ping.REJECT)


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
    """Turn a failure to open the database into a message."""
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
