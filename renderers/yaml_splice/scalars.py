"""Scalars as Kubernetes and Helm read them: YAML 1.1, in the dialect of go-yaml v2."""

import json
import math
import re

_WORDS: dict[str, object] = {
    spelling: value
    for words, value in (
        ("y yes on true", True),
        ("n no off false", False),
        ("~ null", None),
        (".inf +.inf", math.inf),
        ("-.inf", -math.inf),
    )
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,19}|0x[0-9a-f]+|0o[0-7]+|0b[01]+)", re.IGNORECASE)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_BARE = re.compile(r"[A-Za-z0-9/][A-Za-z0-9._/%-]*")
_DATE = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}")


def read_plain(text: str) -> object:
    """The value of a scalar that has no quotes."""
    if not text or text in _WORDS:
        return _WORDS.get(text)
    if text[0] not in "0123456789+-.":  # most are words
        return text
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    return float(digits) if _FLOAT.fullmatch(digits) else text


def needs_quotes(value: str) -> bool:
    return not _BARE.fullmatch(value) or read_plain(value) != value or bool(_DATE.match(value))


def quoted(value: str, quote: str) -> str:
    if quote == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return json.dumps(value, ensure_ascii=False) if quote else value
