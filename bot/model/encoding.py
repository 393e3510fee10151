"""How a file that a person has saved is encoded."""

import codecs


def wide_encoding(content: bytes) -> str | None:
    """UTF-16 or UTF-32, as Python names it. None is UTF-8."""
    # UTF-32 first, since one of its marks starts with UTF-16's.
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # With no byte-order mark, the zero of the first character tells (YAML 1.2, section 5.2).
    return {0: "utf-16-be", 1: "utf-16-le"}.get(content.find(0, 0, 2))
