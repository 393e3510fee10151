"""Turn a file's bytes into text, however a person saved it."""

import codecs
import json

from bot.model.errors import InputError


def decode_text(content: bytes, source: str) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with a byte-order mark or without."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise InputError(
            f"{source} is not {error.encoding.upper()} text at line {line}. It is cut short, or "
            "in an older encoding such as Windows-1252. Save it as UTF-8."
        ) from error


def wide_encoding(content: bytes) -> str | None:
    """UTF-16 or UTF-32, as Python names it. None is UTF-8."""
    # UTF-32 first, since one of its marks starts with UTF-16's.
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # With no byte-order mark, the zero of the first character tells (YAML 1.2, section 5.2).
    return {0: "utf-16-be", 1: "utf-16-le"}.get(content.find(0, 0, 2))
