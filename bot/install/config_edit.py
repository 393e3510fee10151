"""Add to the server's configuration file, and leave every other line as it is."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from bot.config_file import ConfigError, content_of, parse
from bot.config_file.document import Unreadable, decode
from bot.install.files import draft_of, writing
from bot.model.encoding import Encoding
from bot.model.errors import InputError
from bot.server.config import Config, read_config
from renderers.yaml_splice import Data, YamlError, put, with_value

Settings = Mapping[tuple[str, ...], Data]  # each by its keys

_NEW_FILE = b"# For `nodeopt serve`. It holds no secret, so it can be kept in Git.\n"
_NEW_MODE = 0o644
_ANOTHER = "Give another with --config."


def spliced(text: str, settings: Settings) -> str:
    for keys, value in settings.items():
        text = put(text, (0, *keys), value)
    return text


def check_values(settings: Settings) -> None:
    """Check values that come from options by the configuration's own rules."""
    data: dict[str, Data] = {}
    for keys, value in settings.items():
        data = with_value(data, keys, value)
    try:
        parse(msgspec.json.encode(data), "", Config)
    except ConfigError as error:
        raise InputError(error.problem) from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lock the file's folder, so that commands run side by side do not undo each other.

    The file itself cannot be locked, since it gets replaced.
    """
    with writing(path, _ANOTHER):
        folder = os.open(path.resolve().parent, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def rehearse(path: Path, settings: Settings) -> None:
    """Raise whatever `save` would, and change nothing."""
    with _drafted(path, settings):
        pass


def save(path: Path, settings: Settings) -> None:
    with _drafted(path, settings) as draft:
        draft.replace(path.resolve())


@contextmanager
def _drafted(path: Path, settings: Settings) -> Iterator[Path]:
    with writing(path, _ANOTHER):
        before = content_of(path) if path.exists() else _NEW_FILE
    try:
        after = spliced(decode(before), settings)
    except (YamlError, Unreadable) as error:
        raise ConfigError(str(path), error.line, f"{error}. Edit it by hand.") from None
    with (
        writing(path, _ANOTHER),
        draft_of(path.resolve(), Encoding.of(before).encode(after)) as draft,
    ):
        try:
            read_config(draft)
        except ConfigError as error:
            raise InputError(f"{path} is unchanged, since {error.problem}") from None
        _keep_access(path, draft)
        yield draft


def _keep_access(old: Path, new: Path) -> None:
    if not old.exists():
        new.chmod(_NEW_MODE)
        return
    stat = old.stat()
    new.chmod(stat.st_mode)
    with suppress(PermissionError):  # under sudo, it must stay the server's
        os.chown(new, stat.st_uid, stat.st_gid)
