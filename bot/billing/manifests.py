"""Which of a folder's files are the bill. No I/O.

Every delivery of an export repeats its month so far, so exactly one counts for each month: the one
that the month's manifest names.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

import msgspec

from bot.billing.content import DOWNLOAD_AGAIN
from bot.billing.folders import ListedFile, is_manifest
from bot.model.encoding import decode_text
from bot.model.errors import InputError
from bot.model.record import Record

Lister = Callable[[ListedFile], Sequence[str]]  # the keys in a manifest
Namer = Callable[[str], str]  # a key, as a message should call it

_RUN_TIME = r"(\d{4})-?(\d\d)-?(\d\d)T(\d\d)\D?(\d\d)\D?(\d\d)"
_RUN = rf"(?:{_RUN_TIME}[^/]*|[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}})"
_EXPORT = r"(?P<export>(?:.*/)?)"
_SHORTEST_EXPORT = r"(?P<export>(?:.*?/)??)"
_YEAR = r"(?P<year>\d{4})"
_FILE = r"(?P<file>[^/]*)"
_RUN_AND_FILE = rf"(?:(?P<run>[^/]+)/)?{_FILE}"
_LAYOUTS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        # The legacy report, versioned or overwritten.
        rf"{_EXPORT}{_YEAR}(?P<month>\d\d)01-\d{{8}}/{_RUN_AND_FILE}",
        # Its Athena integration, whose manifests stay in the legacy folders.
        rf"{_EXPORT}[^/]+/year={_YEAR}/month=(?P<month>\d\d?)/{_FILE}",
        # Data Exports: CUR 2.0 and FOCUS.
        rf"{_SHORTEST_EXPORT}(?:(?:meta)?data/)?"
        rf"billing_period={_YEAR}-(?P<month>\d\d)/{_RUN_AND_FILE}",
        # Any other folder, which may be a month's under a new name.
        rf"{_SHORTEST_EXPORT}(?:(?P<run>{_RUN})/)?{_FILE}",
    )
]
_CHUNK_NUMBER = re.compile(r"-\d+\.[^/]*\Z")
# AWS delivers hours apart. Times closer than this are those of a copy, and tell no order.
_DELIVERIES_APART = timedelta(minutes=30)


class ExportKey(Record):
    """What a key tells of its file, whatever the layout."""

    export: str
    month: str  # 2026-09, or empty where no folder tells it
    run: str  # the delivery's own folder, or empty where each delivery overwrites the last
    file: str


class ExportDelivery(Record):
    """Files to read together. Unequal to its former self as soon as any of them is rewritten."""

    month: str
    chunks: tuple[ListedFile, ...]
    manifests: tuple[ListedFile, ...]


class _DataFile(Record, rename="camel"):
    s3_uri: str


class _ExportManifest(Record, rename="camel"):
    report_keys: tuple[str, ...] | None = None
    data_files: tuple[str | _DataFile, ...] | None = None


def parse_manifest(content: bytes, name: str) -> list[str]:
    """Return the keys of the chunks that a manifest lists."""
    try:
        manifest = msgspec.json.decode(decode_text(content, name), type=_ExportManifest)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{name} is a damaged manifest ({error}). {DOWNLOAD_AGAIN}") from error
    listed = manifest.report_keys if manifest.data_files is None else manifest.data_files
    if listed is None:
        raise InputError(f"{name} has neither reportKeys nor dataFiles. {DOWNLOAD_AGAIN}")
    return [chunk if isinstance(chunk, str) else chunk.s3_uri for chunk in listed]


def current_deliveries(
    entries: Iterable[ListedFile],
    listed_in: Lister,
    name: Namer,
    months: int | None = None,
) -> list[ExportDelivery]:
    """Return a delivery for each of the newest `months` (default: all), and any loose files."""
    groups: dict[tuple[str, str], dict[ListedFile, ExportKey]] = defaultdict(dict)
    for entry in sorted(entries):
        place = place_of(entry.key)
        groups[place.month, place.export][entry] = place
    newest = sorted({month for month, _ in groups if month}, reverse=True)[:months]
    wanted = sorted(key for key in groups if key[0] in ("", *newest))
    _refuse_rival_exports(wanted, name)
    return [
        _delivery(month, files, listed_in, name)
        for month, export in wanted
        for files in _candidates(groups[month, export], month, name)
    ]


def place_of(key: str) -> ExportKey:
    parts = next(filter(None, (layout.fullmatch(key) for layout in _LAYOUTS))).groupdict()
    month = f"{parts['year']}-{parts['month']:0>2}" if "year" in parts else ""
    return ExportKey(parts["export"], month, parts.get("run") or "", parts["file"])


def _refuse_rival_exports(groups: Iterable[tuple[str, str]], name: Namer) -> None:
    exports: dict[str, str] = {}
    for month, export in groups:
        if month and (other := exports.setdefault(month, export)) != export:
            raise InputError(
                f"{name(other)} and {name(export)} are both exports of {month}, so its usage "
                "could count twice. Give one of them, or each as a source if their accounts differ."
            )


def _candidates(
    files: Mapping[ListedFile, ExportKey], month: str, name: Namer
) -> list[Mapping[ListedFile, ExportKey]]:
    """Return a month's files, narrowed to its newest run where no manifest names one."""
    runs: dict[str, dict[ListedFile, ExportKey]] = defaultdict(dict)
    for entry, place in files.items():
        runs[place.run][entry] = place
    # A run's manifest is written last, so a run without one may be unfinished.
    finished = {
        run: own for run, own in runs.items() if any(is_manifest(entry.key) for entry in own)
    }
    if "" in finished:
        return [
            {
                entry: place
                for entry, place in files.items()
                if not (place.run and is_manifest(entry.key))
            }
        ]
    if not month or not all(re.fullmatch(_RUN, run) for run in runs if run):
        return list(runs.values())  # not known to be deliveries of one month
    return [runs[_newest(finished or runs, name)]]


def _newest(runs: Mapping[str, Iterable[ListedFile]], name: Namer) -> str:
    matches = {run: re.match(_RUN_TIME, run) for run in runs}
    stamps = {run: match.groups() for run, match in matches.items() if match}
    if len(stamps) == len(runs):
        return max(stamps, key=stamps.__getitem__)
    written: list[tuple[datetime, str, str]] = sorted(
        (max((entry.modified, run, entry.key) for entry in runs[run]) for run in runs), reverse=True
    )
    (newest, run, key), *older = written
    if older and newest - older[0][0] < _DELIVERIES_APART:
        one, other = (name(posixpath.dirname(key)) for key in (key, older[0][2]))
        raise InputError(
            f"{one} and {other} are deliveries of one month, and nothing tells which is newer. "
            "Add the month's Manifest.json, or give only the newer folder."
        )
    return run


def _delivery(
    month: str, files: Mapping[ListedFile, ExportKey], listed_in: Lister, name: Namer
) -> ExportDelivery:
    manifests = tuple(entry for entry in files if is_manifest(entry.key))
    data = {
        (place.run, place.file): entry for entry, place in files.items() if entry not in manifests
    }
    listed = {
        _find(key, data, files[manifest], name(manifest.key))
        for manifest in manifests
        for key in listed_in(manifest)
    }
    # A folder of the user's own may hold other bills too. Those have other names.
    reports = {_CHUNK_NUMBER.sub("", files[chunk].file) for chunk in listed}
    others = {
        entry
        for entry, place in files.items()
        if entry not in manifests
        and not (manifests and month)
        and _CHUNK_NUMBER.sub("", place.file) not in reports
    }
    return ExportDelivery(month, tuple(sorted(listed | others)), manifests)


def _find(
    key: str, data: Mapping[tuple[str, str], ListedFile], manifest: ExportKey, name: str
) -> ListedFile:
    """Return the chunk that a manifest lists.

    A listed key starts at the bucket, and a copy may be anywhere, so only its end is compared.
    """
    wanted = place_of(key)
    chunk = data.get((wanted.run, wanted.file))
    if not chunk and not manifest.month:  # downloaded by hand, to lie beside the manifest
        chunk = data.get((manifest.run, wanted.file))
    if not chunk:
        raise InputError(
            f"{name} lists {key!r}, which is missing, so its month would be incomplete. "
            "Give the export's whole folder, with every file of the delivery."
        )
    return chunk
