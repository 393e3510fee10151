"""Spare Kustomize the schemas of CRDs, which can be nine tenths of a build's time."""

import re
import zlib
from collections.abc import Mapping

_KEY = b"openAPIV3Schema"
_SEPARATOR = re.compile(rb"(?m)^(?=---)")
_DEFINITION = re.compile(rb"(?m)^kind: CustomResourceDefinition\s*$")
_SCHEMA = re.compile(rb"(?m)^( +)openAPIV3Schema:\r?\n(?:\1 [^\n]*+\n?|[ ]*+\r?\n)++")
_IN_A_PATH = (b"/" + _KEY, b"." + _KEY)


def without_schemas(tree: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the files with a checksum for each schema, so that a change to one still shows.

    They all stay if a patch or a replacement reaches into one.
    """
    holders = {path: content for path, content in tree.items() if _KEY in content}
    if any(word in content for content in holders.values() for word in _IN_A_PATH):
        return dict(tree)
    return {**tree, **{path: _shortened(content) for path, content in holders.items()}}


def _shortened(content: bytes) -> bytes:
    return b"".join(
        _SCHEMA.sub(_checksum, document) if _DEFINITION.search(document) else document
        for document in _SEPARATOR.split(content)
    )


def _checksum(schema: re.Match[bytes]) -> bytes:
    return b"%s%s: {description: crc-%d}\n" % (schema[1], _KEY, zlib.crc32(schema[0]))
