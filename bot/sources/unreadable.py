"""Files that nodeopt or their deployer cannot read, and the refusals that say why.

`Files` decodes whatever it can, so that such a file is still found as a pool's owner or reader.
What each program accepts was tried with kubectl, Helm, Kustomize and OpenTofu.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from bot.model.encoding import STRAY_BYTE, NotTextError, decode_text
from bot.model.text import code
from bot.sources.files import KUSTOMIZATIONS, MANIFEST_SUFFIXES, SOURCE_SUFFIXES, Files, too_large
from bot.sources.refusals import Code, Place, Refused
from renderers.yaml_splice.nodes import MAX_CHARACTERS

_KINDS = (
    "NodePool",
    "EC2NodeClass",
    "Application",
    "ApplicationSet",
    "Kustomization",
    "HelmRelease",
)
# Not deeply indented, as it is in the CRD of such a kind.
_DEFINES = re.compile(rf"""^[- ]{{0,2}}"?kind\W+({"|".join(_KINDS)})\b""", re.MULTILINE)
_WIDE_RUN = re.compile(r"(?:[ -~]\0){3}")  # as PowerShell's `>>` leaves in a UTF-8 file
_SIGNS_OF_POOLS = (
    *(b"karpenter", b"nodepool", b"consolidat", b"instance_type", b"node_group"),
    *(b"argoproj.io", b"fluxcd.io", b"valuefiles", b"releases:"),
)


def wrongly_saved(path: str, fault: str, line: int = 1) -> Refused:
    return Refused(Code.UNREADABLE, f"{code(path)} {fault}. Save it as UTF-8.", Place(path, line))


def reading_fault(files: Files, path: str) -> Refused | None:
    """Say why a YAML file is over a limit, or why kubectl, Helm and Kustomize all reject it."""
    if path in files.oversized:
        return too_large(path)
    if len(files.read(path)) > MAX_CHARACTERS:
        limit = f"the limit of {MAX_CHARACTERS:,} characters for a YAML file"
        return Refused(
            Code.UNREADABLE, f"{code(path)} is longer than {limit}. Split it.", Place(path)
        )
    encoding = files.encoding(path)
    if not encoding.is_wide:
        return _mixed(files, path) or line_end_fault(files, path)
    if encoding.name == "UTF-32" or not encoding.mark:
        form = encoding.name if encoding.mark else f"{encoding.name} without a byte-order mark"
        return wrongly_saved(path, f"is {form}, which kubectl, Helm and Kustomize reject")
    try:
        decode_text(files.content(path), path)
    except NotTextError as error:
        return wrongly_saved(path, "is UTF-16 that is cut short or damaged", error.line)
    return None


def check_readable(files: Files, path: str) -> None:
    if fault := reading_fault(files, path):
        raise fault


def check_layers_readable(files: Files, paths: Iterable[str]) -> None:
    """Refuse if a layer that may hold the value cannot be edited, so that no other one is."""
    for path in sorted(paths):
        if files.is_manifest(path):
            text = files.read(path)
            if "apiVersion" not in text or _DEFINES.search(text):
                check_readable(files, path)


def encoding_fault(
    files: Files, path: str, program: str, allow_8_bit: bool = False
) -> Refused | None:
    """Say how a file differs from the UTF-8 that a program needs."""
    if (encoding := files.encoding(path)).is_wide:
        return wrongly_saved(path, f"is {encoding.name}, which {program} rejects")
    if fault := _mixed(files, path):
        return fault
    text = files.read(path)
    if not (allow_8_bit or files.is_encrypted(path)) and (stray := STRAY_BYTE.search(text)):
        return stray_byte(Place.at(path, text, stray.start()), program)
    return None


def line_end_fault(files: Files, path: str) -> Refused | None:
    """Name old Mac line ends, with which a first comment takes in the whole file."""
    text = files.read(path)
    if "\n" in text or "\r" not in text.rstrip() or files.is_encrypted(path):
        return None
    cause = f"{code(path)} ends its lines with CR alone. Save it with LF or CRLF."
    return Refused(Code.UNREADABLE, cause, Place(path))


def stray_byte(place: Place, program: str) -> Refused:
    fault = f"has Windows-1252 or another old encoding on line {place.line}"
    return wrongly_saved(place.path, f"{fault}, which {program} rejects", place.line)


@contextmanager
def naming_encodings(files: Files, paths: Iterable[str]) -> Iterator[None]:
    """Add to a program's failure the file that is not UTF-8, since the program never says so."""
    try:
        yield
    except Refused as refused:
        if refused.code is not Code.UNREADABLE:
            raise
        sources = (path for path in paths if path.endswith(SOURCE_SUFFIXES))
        for path in sources:
            if fault := encoding_fault(files, path, "it most likely"):
                raise Refused(Code.UNREADABLE, f"{refused} {fault}", fault.place) from refused
        raise


def unread_definitions(files: Files) -> dict[str, Refused]:
    """Find the pools, deployers and kustomizations that a search had to pass over, by path."""
    paths = {*files.named(*KUSTOMIZATIONS)}
    paths |= {path for path in files.paths if posixpath.basename(path).startswith("helmfile.")}
    for kind in _KINDS:
        paths |= {path for path, text in files.declaring(kind).items() if _DEFINES.search(text)}
    found = {}
    for path in sorted(paths):
        fault = reading_fault(files, path) if path.endswith(SOURCE_SUFFIXES) else None
        if not fault and STRAY_BYTE.search(files.read(path)) and _is_kustomized(files, path):
            fault = encoding_fault(files, path, "Kustomize")
        if fault:
            found[path] = fault
    return found


def oversized_sources(files: Files) -> list[str]:
    """List the files that are too large to search, and could define a pool or read its source."""
    return [path for path in sorted(files.oversized) if _may_matter(files, path)]


def check_none_oversized(repositories: Iterable[Files]) -> None:
    for files in repositories:
        if paths := oversized_sources(files):
            raise too_large(paths[0])


def check_no_encrypted_twin(files: Files, path: str) -> None:
    """Refuse a guessed source if a file of the same name, which may be the real one, is locked."""
    for twin in files.named(posixpath.basename(path)):
        if files.is_encrypted(twin):
            cause = f"{code(twin)} may define the pool too, and is encrypted with git-crypt."
            raise Refused(Code.UNREADABLE, cause, Place(twin))


def _mixed(files: Files, path: str) -> Refused | None:
    text = files.read(path)
    if "\0" in text and not files.is_encrypted(path) and (run := _WIDE_RUN.search(text)):
        line = Place.at(path, text, run.start()).line
        return wrongly_saved(path, f"changes from UTF-8 to UTF-16 on line {line}", line)
    return None


def _is_kustomized(files: Files, path: str) -> bool:
    name = posixpath.basename(path)
    return name in KUSTOMIZATIONS or any(files.containing(name, KUSTOMIZATIONS))


def _may_matter(files: Files, path: str) -> bool:
    if path.endswith((*KUSTOMIZATIONS, ".tf.json", ".tfvars.json")):
        return True
    if not path.endswith(MANIFEST_SUFFIXES) or files.chart_of(path):
        return path.endswith(SOURCE_SUFFIXES)
    if files.holds_any(path, _SIGNS_OF_POOLS):
        return True
    # Values are in their chart's own words.
    may_be_values = not path.endswith(".json") and not files.holds_any(path, (b"apiversion:",))
    return may_be_values and any(map(files.chart_of, files.declaring("NodePool")))
