"""The objects in what a program printed."""

import re
from collections.abc import Iterable
from functools import lru_cache

from bot.sources.documents import Object, objects_in
from bot.sources.refusals import Code, Place, Refused
from renderers.yaml_splice import YamlError

_SCHEMA = re.compile(r"^kind: CustomResourceDefinition\s*$", re.MULTILINE)
_POOL = re.compile(r"""^kind: ["']?NodePool\b""", re.MULTILINE)


def documents_of(output: str) -> list[str]:
    return re.split(r"(?m)^---[ \t]*(?:#.*)?$", output)


def objects_of(documents: Iterable[str], place: Place) -> list[Object]:
    try:
        return [found for document in documents for found in _objects(document)]
    except YamlError as error:
        cause = f"A rendered NodePool cannot be read: {error}."
        raise Refused(Code.UNREADABLE, cause, place) from error


@lru_cache(maxsize=2048)  # an edit leaves most documents as they were
def _objects(document: str) -> list[Object]:
    """Parse a document. A schema, which is slow, or an odd one stays text, to be compared."""
    try:
        return (
            [{"text": document}] if _SCHEMA.search(document) else [*objects_in(document).values()]
        )
    except YamlError:
        if _POOL.search(document):
            raise
        return [{"text": document}]
