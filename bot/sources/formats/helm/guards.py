"""Keep a chart from reaching anything but its own files."""

import gzip
import io
import json
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from bot.model.quantity import MIB
from bot.model.text import code
from bot.sources.refusals import Code, Place, Refused

_MOST_UNPACKED_BYTES = 32 * 2**20
_ARCHIVE = re.compile(r"(.*/)?charts/[^/]+\.tgz")
_DRAFT = re.compile(r"https?://json-schema\.org/(draft-0[467]/|draft/20(19-09|20-12)/)?schema#?")


def unpacked(tree: Mapping[str, bytes], place: Place) -> dict[str, bytes]:
    """Return the tree with each packed dependency as a folder, so that it can be checked too."""
    pending, files, room = list(tree.items()), {}, _MOST_UNPACKED_BYTES
    for name, saved in pending:
        if not _ARCHIVE.fullmatch(name):
            files[name] = saved
            continue
        try:
            with gzip.open(io.BytesIO(saved)) as packed:
                content = packed.read(room + 1)
            if (room := room - len(content)) < 0:
                raise ValueError(f"too large, at over {_MOST_UNPACKED_BYTES // MIB} MiB")
            pending += [(f"{name}.d/{inner}", data) for inner, data in _members(content)]
        except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
            cause = f"The archive {code(name)} cannot be unpacked: {code(error)}."
            raise Refused(Code.UNREADABLE, cause, place) from error
    return files


def checked_chart(archive: bytes) -> dict[str, bytes]:
    """Return the files of a packed chart, once they have passed every guard."""
    name, place = "charts/pulled.tgz", Place("Chart.yaml")
    found = unpacked({name: archive}, place)
    tree = {path.removeprefix(f"{name}.d/"): content for path, content in found.items()}
    if "Chart.yaml" not in tree:
        raise Refused(Code.UNREADABLE, "The archive has no `Chart.yaml`.", place)
    tree.pop(".helmignore", None)  # Helm applies it to a folder, but not to an archive
    check_schemas(tree, place)
    return tree


def check_schemas(tree: Mapping[str, bytes], place: Place) -> None:
    """Refuse a values schema with a remote reference, which Helm would fetch."""
    for name, content in tree.items():
        if name.endswith("values.schema.json") and content.strip():
            try:
                json.loads(content, object_pairs_hook=_check_references)
            except (ValueError, RecursionError) as error:
                cause = f"The schema {code(name)} cannot be used: {code(error)}."
                raise Refused(Code.UNSUPPORTED, cause, place) from error


def _members(content: bytes) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for member in archive:
            if member.isdir():
                continue
            is_inside = not member.name.startswith("/") and ".." not in member.name.split("/")
            if not is_inside or not member.isfile() or member.issparse():
                raise ValueError(f"{member.name} is not a plain file inside it")
            data = content[member.offset_data : member.offset_data + member.size]
            yield member.name.partition("/")[2], data


def _check_references(entries: list[tuple[str, Any]]) -> None:
    for key, target in entries:
        if isinstance(target, str) and (
            (key in ("$ref", "$dynamicRef", "$recursiveRef") and not target.startswith("#"))
            or (key == "$schema" and not _DRAFT.fullmatch(target))
        ):
            raise ValueError(f"it has a remote reference, {target}")
