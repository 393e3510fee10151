"""Open the database only to read it, whether or not a server is using it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from bot.model.errors import InputError
from bot.store.database import explained, migrations, new_engine

_WHERE = "Check --data-dir and NODEOPT_DATABASE_URL, and run this where the server runs."


@contextmanager
def open_to_read(url: sa.URL) -> Iterator[tuple[sa.Engine, str]]:
    """Yield a read-only engine, with the schema's version, which must be today's."""
    if url.get_backend_name() == "sqlite":
        engine = new_engine(_read_only(Path(url.database or "")))
    else:
        engine = new_engine(url)
        engine.update_execution_options(postgresql_readonly=True)
    try:
        yield engine, _current_version(engine, url)
    finally:
        engine.dispose()


def _read_only(file: Path) -> sa.URL:
    if not file.exists():
        raise InputError(f"There is no {file}. `nodeopt serve` makes it at its start. {_WHERE}")
    # With no server's log beside the file, `mode=ro` would make one and leave it behind.
    access = {"mode": "ro"} if Path(f"{file}-wal").exists() else {"immutable": "1"}
    return sa.URL.create("sqlite", database=file.as_uri(), query={"uri": "true", **access})


def _current_version(engine: sa.Engine, url: sa.URL) -> str:
    scripts = ScriptDirectory.from_config(migrations())
    try:
        with explained(url), engine.connect() as connection:
            version = MigrationContext.configure(connection).get_current_revision()
            if version:
                scripts.get_revision(version)  # which refuses one that it does not know
    except InputError as error:
        raise InputError(f"{error} {_WHERE}") from error
    if version is None or version != scripts.get_current_head():
        has = f"the older schema {version}" if version else "no tables"
        raise InputError(f"The database has {has}. Start `nodeopt serve`, which migrates it.")
    return version
