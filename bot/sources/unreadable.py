"""Files that nodeopt or their deployer cannot read, and the refusals that say why.

`Files` decodes whatever it can, so that such a file is still found as a pool's owner or reader.
What each program accepts was tried with kubectl, Helm, Kustomize and OpenTofu.
"""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from bot.model.encoding import STRAY_BYTE, NotTextError, decode_text
from bot.model.text import code
from bot.sources.files import MANIFEST_SUFFIXES, SOURCE_SUFFIXES, Files, too_large
from bot.sources.refusals import Code, Place, Refused

_SIGNS_OF_POOLS = (
    *(b"karpenter", b"nodepool", b"consolidat", b"instance_type", b"node_group"),
    *(b"argoproj.io", b"fluxcd.io", b"valuefiles", b"releases:"),
)


def wrongly_saved(path: str, fault: str, line: int = 1) -> Refused:
    return Refused(Code.UNREADABLE, f"{code(path)} {fault}. Save it as UTF-8.", Place(path, line))


def check_readable(files: Files, path: str) -> None:
    """Refuse a file that is over the limit, or that kubectl, Helm and Kustomize all reject."""
    content, encoding = files.content(path), files.encoding(path)
    if not encoding.is_wide:
        return
    if encoding.name == "UTF-32" or not encoding.mark:
        form = encoding.name if encoding.mark else f"{encoding.name} without a byte-order mark"
        raise wrongly_saved(path, f"is {form}, which kubectl, Helm and Kustomize reject")
    try:
        decode_text(content, path)
    except NotTextError as error:
        raise wrongly_saved(path, "is UTF-16 that is cut short or damaged", error.line) from error


def encoding_fault(files: Files, path: str, program: str) -> Refused | None:
    """Say how a file differs from UTF-8, for a program that takes nothing else."""
    if (encoding := files.encoding(path)).is_wide:
        return wrongly_saved(path, f"is {encoding.name}, which {program} rejects")
    text = files.read(path)
    if not files.is_encrypted(path) and (stray := STRAY_BYTE.search(text)):
        return stray_byte(Place.at(path, text, stray.start()), program)
    return None


def stray_byte(place: Place, program: str) -> Refused:
    fault = (
        f"has Windows-1252 or another old encoding on line {place.line}, which {program} rejects"
    )
    return wrongly_saved(place.path, fault, place.line)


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


def _may_matter(files: Files, path: str) -> bool:
    if not path.endswith(MANIFEST_SUFFIXES) or files.chart_of(path):
        return path.endswith(SOURCE_SUFFIXES)
    if path.endswith((".tf.json", ".tfvars.json")) or files.holds_any(path, _SIGNS_OF_POOLS):
        return True
    if path.endswith(".json") or files.holds_any(path, (b"apiversion:",)):
        return False
    # It may be a kustomization, or hold values in a chart's own words.
    has_chart = any(map(files.chart_of, files.declaring("NodePool")))
    return has_chart or posixpath.basename(path).startswith("kustomization.")
