"""Where an offset lies on its line."""


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def line_end(text: str, offset: int) -> int:
    """Before the line's CRLF or LF."""
    end = text.find("\n", offset)
    if end < 0:
        return len(text)
    return end - 1 if end > offset and text[end - 1] == "\r" else end


def column(text: str, offset: int) -> int:
    return offset - line_start(text, offset)


def indent(text: str, offset: int) -> str:
    before = text[line_start(text, offset) : offset]
    return before.removesuffix(before.lstrip(" \t"))


def newline(text: str, offset: int) -> str:
    """How this line ends or, if it is the last, the one before it."""
    end = text.find("\n", offset)
    return "\r\n" if text.endswith("\r", 0, end if end >= 0 else text.rfind("\n")) else "\n"


def ended(text: str) -> str:
    """Return the text with a line break after its last line, if it has a line."""
    if text.endswith("\n") or not text.lstrip("\ufeff"):
        return text
    return text + newline(text, len(text))
