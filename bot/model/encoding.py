"""Turn a file's bytes into text, however a person saved it."""

import json
import re

from bot.model.errors import InputError
from bot.model.record import Record

# UTF-32 first, since one of its marks starts with UTF-16's.
_UNICODE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_MARKS = {codec: "\ufeff".encode(codec) for codec in _UNICODE}

# How `Encoding.decode` keeps a byte that is not UTF-8, such as Windows-1252's é.
STRAY_BYTE = re.compile("[\udc80-\udcff]")


class NotTextError(InputError):
    def __init__(self, source: str, encoding: str, line: int) -> None:
        super().__init__(source, encoding, line)  # all three, so that it can be pickled
        self.source = source
        self.encoding = encoding
        self.line = line

    def __str__(self) -> str:
        return (
            f"{self.source} is not {self.encoding} text at line {self.line}. It is cut short, or "
            "in an older encoding such as Windows-1252. Save it as UTF-8."
        )


def decode_text(content: bytes, source: str) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with a byte-order mark or without."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise NotTextError(source, error.encoding.upper(), line) from error


class Encoding(Record):
    """How a file was saved, so that an edit to its text can be saved the same way."""

    codec: str
    mark: bytes = b""

    @classmethod
    def of(cls, content: bytes) -> "Encoding":
        """Detect it as `decode_text` does. A binary file counts as UTF-8 with stray bytes."""
        codec = json.detect_encoding(content)
        if codec == "utf-8":
            return cls(codec)
        for marked, mark in _MARKS.items():
            if content.startswith(mark):
                return cls(marked, mark)
        # git-crypt's files start with a zero too, but wide text is full of them.
        return cls(codec if 4 * content.count(0) > len(content) else "utf-8")

    @property
    def is_wide(self) -> bool:
        return self.codec != "utf-8"

    @property
    def name(self) -> str:
        return self.codec.upper().removesuffix("-LE").removesuffix("-BE")

    def decode(self, content: bytes) -> str:
        """Return the text without its mark. Only damaged wide text cannot be encoded back."""
        errors = "replace" if self.is_wide else "surrogateescape"
        return content.removeprefix(self.mark).decode(self.codec, errors)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec, "surrogateescape")


def decode_leniently(content: bytes) -> str:
    """Decode a repository's file, which may be binary, or have a comment in an older encoding."""
    return Encoding.of(content).decode(content)
