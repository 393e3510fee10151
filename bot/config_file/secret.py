"""Read a token, a key or a secret, however it was saved. No message repeats any of it."""

import os
from pathlib import Path

from bot.model.encoding import decode_text
from bot.model.errors import InputError

_MOST_BYTES = 64 * 1024


def secret_in_file(file: Path, what: str, *, is_one_line: bool = True) -> str:
    try:
        with file.open("rb") as opened:
            content = opened.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {what} from {file}: {error.strerror}.") from error
    if len(content) > _MOST_BYTES:
        raise InputError(f"{file} is over {_MOST_BYTES // 1024} KiB, too large for {what}.")
    return _secret(content, str(file), what, is_one_line)


def secret_in_variable(variable: str, what: str, *, is_one_line: bool = True) -> str:
    """A variable is often filled from a file, with that file's byte-order mark."""
    return _secret(os.fsencode(os.getenv(variable, "")), variable, what, is_one_line)


def _secret(content: bytes, source: str, what: str, is_one_line: bool) -> str:
    lines = [line.strip() for line in decode_text(content, source).strip().splitlines()]
    if is_one_line and len(lines) > 1:
        raise InputError(f"{source} has {len(lines)} lines. There must be only one in {what}.")
    for number, line in enumerate(lines, 1):
        if not line.replace("\t", " ").isprintable():
            raise InputError(
                f"{source} has an invisible character at line {number}, which cannot be in "
                f"{what}. Save it again as plain UTF-8 text."
            )
    return "\n".join(filter(None, lines))
