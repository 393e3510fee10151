"""Files and folders of `kubectl get` output, or of reports, to `ClusterReport`s."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from bot.cluster.documents import documents_in, whole_json
from bot.cluster.inventory import Inventory
from bot.cluster.kinds import KINDS, kind_of, misspelt
from bot.cluster.partial import without_partial_kinds
from bot.cluster.schema import Schema
from bot.cluster.transcript import listings
from bot.model import wire
from bot.model.bounds import refuse_odd_report
from bot.model.encoding import decode_text
from bot.model.errors import InputError
from bot.model.quantity import GIB, MIB
from bot.model.report import ClusterReport
from bot.model.text import quoted

MAX_DUMP_BYTES = 4 * GIB

_SUFFIXES = (".json", ".yaml", ".yml")
_STDIN = Path("-")
# What the start of a dump or a report has, however it was damaged later on.
_SIGN_OF_A_DUMP = re.compile(
    rb'\b(?:resourceVersion|creationTimestamp)"?\s*:|"kind"\s*:\s*"\w*List"|"nodeopt\.'
)
_API_GROUP = re.compile(rb"""\bapiVersion"?\s*:\s*["']?(?:([\w.-]+)/)?""")
_GROUPS = {kind.group.encode() for kind in KINDS} | {b"events.k8s.io"}
_PLURALS = {kind.plural for kind in KINDS}


class _NoKindError(InputError):
    """A list in which nothing names a kind."""


class _Header(Schema):
    kind: str = ""
    api_version: str = ""
    items: list[msgspec.Raw] | None = None
    metadata: msgspec.Raw = msgspec.Raw()
    format: str = ""  # of nodeopt's own documents


class _DumpFile(NamedTuple):
    path: Path
    inventory: Inventory


def read_reports(paths: Sequence[Path]) -> list[ClusterReport]:
    """Return a report of every moment that the inputs show, oldest first."""
    reports: list[ClusterReport] = []
    parts: list[_DumpFile] = []
    for given in paths:
        found = [(path, _read(path, in_folder=path != given)) for path in _files(given)]
        reports += [content for _, content in found if isinstance(content, ClusterReport)]
        parts += [
            _DumpFile(path, content) for path, content in found if isinstance(content, Inventory)
        ]
        if all(content is None for _, content in found):
            raise InputError(
                f"{_name(given)} holds no Kubernetes objects. "
                "Give the output of `kubectl get ... -o json`, or a report."
            )
    reports += [inventory.report() for inventory in _moments(parts)]
    source = ", ".join(map(_name, paths))
    if not any(report.kinds for report in reports):
        why = next((f" ({why})" for report in reports for why in report.unread.values()), "")
        raise InputError(f"{source}: no nodes, pods or NodePools are in there{why}.")
    for report in reports:
        refuse_odd_report(report, source)
    reports.sort(key=lambda report: report.taken_at or datetime.min.replace(tzinfo=UTC))
    return [without_partial_kinds(report) for report in reports]


def report_of(objects: Iterable[object], source: str) -> ClusterReport:
    """Return the report of objects that are already parsed, such as a repository's manifests."""
    inventory = Inventory()
    for item in objects:
        try:
            _take(inventory, msgspec.Raw(msgspec.json.encode(item)), source)
        except TypeError as error:
            raise InputError(
                f"{source} holds a value that JSON has no form for: {error}."
            ) from error
    return inventory.report(relevant_only=False)


def _name(path: Path) -> str:
    return "standard input" if path == _STDIN else str(path)


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for file in sorted(path.rglob("*")):
        # macOS leaves `._name.json` beside each file that it copies.
        wanted = file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)
        if wanted and file.is_file() and not file.name.startswith("."):
            yield file


def _read(path: Path, in_folder: bool) -> ClusterReport | Inventory | None:
    source = _name(path)
    content = wire.gunzip(_body(path), source, MAX_DUMP_BYTES)
    try:
        return _parse(content, source)
    except InputError as error:
        # A support bundle also holds logs, settings and other tools' results.
        is_damaged = not isinstance(error, _NoKindError) and _starts_as_a_dump(content)
        if in_folder and not is_damaged and not _is_named_after_a_kind(path):
            return None
        raise


def _starts_as_a_dump(content: bytes) -> bool:
    # Less its zeros, UTF-16 shows its ASCII even where it cannot be decoded.
    start = content[:MIB].replace(b"\0", b"")
    if first := _API_GROUP.search(start):
        return (first[1] or b"") in _GROUPS
    return bool(_SIGN_OF_A_DUMP.search(start))


def _is_named_after_a_kind(path: Path) -> bool:
    names = (path.name.partition(".")[0], path.parent.name)
    return any(name.lower().replace("-", "") in _PLURALS for name in names)


def _body(path: Path) -> bytes:
    try:
        if path == _STDIN:
            return _drain(sys.stdin.buffer, _name(path))
        _check_size(path.stat().st_size, _name(path))
        with path.open("rb") as file:
            return _drain(file, _name(path))
    except OSError as error:
        raise InputError(f"Cannot read {_name(path)}: {error.strerror}.") from error


def _drain(stream: BinaryIO, source: str) -> bytes:
    """Read in pieces, since a read reserves all that it asks for, and a pipe has no size."""
    body = io.BytesIO()
    while piece := stream.read(MIB):
        body.write(piece)
        _check_size(body.tell(), source)
    return body.getvalue()


def _check_size(size_bytes: int, source: str) -> None:
    if size_bytes > MAX_DUMP_BYTES:
        raise InputError(f"{source} is over the limit of {MAX_DUMP_BYTES // GIB} GiB.")


def _parse(content: bytes, source: str) -> ClusterReport | Inventory | None:
    inventory, recognised = Inventory(), False
    for document in whole_json(content) or _listed(decode_text(content, source), inventory, source):
        header = _header(document)
        if header.format.startswith("nodeopt."):
            return wire.decode(bytes(document), ClusterReport, source)
        recognised |= _take(inventory, document, source, header)
    return inventory if recognised or inventory.kinds or inventory.unread else None


def _listed(text: str, inventory: Inventory, source: str) -> Iterator[msgspec.Raw]:
    """Yield the text's documents, and note what it says of each kind that was asked for."""
    for listing in listings(text, source):
        if listing.kind and listing.failure:
            inventory.lacks(listing.kind, listing.failure, not_installed=listing.not_installed)
            continue
        documents = documents_in(listing.text, source)
        if listing.kind is None:
            yield from documents
            continue
        headers = [_header(document) for document in documents]
        if not any(header.kind.endswith("List") for header in headers):
            raise InputError(
                f"{source} has no list of {listing.kind.plural} where it says that they were "
                "read. Give kubectl `-o json`."
            )
        inventory.kinds.add(listing.kind.name)
        # An empty list is left out, since it is known whose it is.
        yield from compress(documents, (header.items for header in headers))


def _header(document: msgspec.Raw) -> _Header:
    try:
        if memoryview(document)[0] == ord("["):
            items = msgspec.json.decode(document, type=list[msgspec.Raw])
            return _Header(kind="List" if any(map(_is_object, items)) else "", items=items)
        return msgspec.json.decode(document, type=_Header)
    except (msgspec.ValidationError, UnicodeDecodeError):
        return _Header()


def _take(
    inventory: Inventory, document: msgspec.Raw, source: str, header: _Header | None = None
) -> bool:
    """Add an object or a list of them. False when the document is neither."""
    header = header or _header(document)
    if not header.kind.endswith("List"):
        if header.items:
            raise _kindless(header.items, source)
        if kind := kind_of(header.kind, header.api_version):
            inventory.add(kind, document, source)
        elif meant := misspelt(header.kind):
            raise InputError(
                f"{source} has the kind {quoted(header.kind)}. Spell it {meant.name!r}."
            )
        return bool(header.kind)
    of_list = _Header(kind=header.kind.removesuffix("List"), api_version=header.api_version)
    if kind := kind_of(of_list.kind, of_list.api_version):
        inventory.kinds.add(kind.name)  # known, even when there are none
    if header.kind == "List" and not header.items:
        inventory.empty_lists += 1
    for index, item in enumerate(header.items or (), 1):
        own = _header(item)
        if not _take(inventory, item, source, own if own.kind else of_list):
            raise InputError(f"{source}: item {index} of the list has no `kind`. Dump it again.")
    return True


def _is_object(document: msgspec.Raw) -> bool:
    header = _header(document)
    return bool(header.kind and (header.api_version or header.metadata))


def _kindless(items: Sequence[msgspec.Raw], source: str) -> InputError:
    if any(map(_is_object, items)):
        return InputError(
            f"{source} has `items` but no `kind: List`, so it may be cut short. Dump it again."
        )
    return _NoKindError(
        f"{source} is a list that names no `kind`. Save the output of `kubectl get ... -o json`."
    )


def _moments(parts: Sequence[_DumpFile]) -> list[Inventory]:
    """Merge the files into one moment, or into several if several list the cluster's nodes."""
    with_nodes = [(part, part.inventory.names("Node")) for part in parts]
    anchors = [part for part, nodes in with_nodes if nodes]
    listed = [name for _, nodes in with_nodes for name in nodes]
    whole = sum("Pod" in anchor.inventory.kinds for anchor in anchors)
    if len(listed) == len(set(listed)) and whole < 2:
        merged = Inventory()
        for part in parts:
            merged.merge(part.inventory)
        return [merged] if parts else []
    for part in (part for part, nodes in with_nodes if not nodes):
        for anchor in _nearest(part, anchors):
            anchor.inventory.merge(part.inventory)
    return [anchor.inventory for anchor in anchors]


def _nearest(part: _DumpFile, anchors: Sequence[_DumpFile]) -> list[_DumpFile]:
    def shared_folders(anchor: _DumpFile) -> int:
        return len(os.path.commonpath([part.path.resolve(), anchor.path.resolve()]))

    closest = max(map(shared_folders, anchors))
    nearest = [anchor for anchor in anchors if shared_folders(anchor) == closest]
    if len(nearest) > 1 and "Pod" in part.inventory.kinds:
        raise InputError(
            f"{nearest[0].path} and {nearest[1].path} each list the nodes, so it is unclear when "
            f"{part.path} was taken. Put the files of each moment in a folder of their own."
        )
    return nearest
