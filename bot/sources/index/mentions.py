"""Files that point at the owner's, though nothing is known to deploy them."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from bot.model.text import code
from bot.sources.deployers.deployed import DeployedSource, Opaque
from bot.sources.files import (
    HCL_SUFFIXES,
    KUSTOMIZATIONS,
    MANIFEST_SUFFIXES,
    Files,
    clean,
    folder_of,
    folders_above,
)
from bot.sources.formats.terraform.layout import is_code
from bot.sources.formats.units import Renderable
from bot.sources.index.other_tools import (
    read_under,
)
from bot.sources.index.source_index import SourceIndex
from bot.sources.names import is_named_for
from bot.sources.patterns import COMMENT, PLACEHOLDER, may_equal
from bot.sources.refusals import Place

_CONFIGURATION = (*MANIFEST_SUFFIXES, *HCL_SUFFIXES, "tpl", ".gotmpl", "sonnet", ".j2")
_KIND = re.compile(r"""(?m)^kind: *["']?(\S+?)["']?\s*$""")
_RELATIVE_PATH = rf"""["']?[ \t]*[:=][ \t]*["']?(?!/)((?:{PLACEHOLDER.pattern}|[\w./-])++)"""
_PATH_SETTING = re.compile(rf"(?:[Pp]ath|\bchart){_RELATIVE_PATH}")
_PATCH_SETTING = re.compile(rf"(?:[Pp]ath|\bvalue){_RELATIVE_PATH}")  # JSON 6902


def links_to(owner: DeployedSource) -> Iterator[Renderable]:
    files = owner.unit.files
    for link, target in sorted(files.links.items()):
        if folder_of(link).endswith("/ci") and files.first_in(
            folder_of(folder_of(link)), "Chart.yaml"
        ):
            continue  # chart-testing lints with it, and deploys nothing
        if read := frozenset(
            path for path in owner.reads if target in (path, *folders_above(path))
        ):
            yield Opaque(files, Place(link), "a symbolic link", read)


def mentions_of(owner: DeployedSource, index: SourceIndex) -> Iterator[Renderable]:
    """Yield the templates, patches and values that name one of its folders and were not read."""
    files = owner.unit.files
    argo = files.declaring("Application") | files.declaring("ApplicationSet")
    followed = {source.unit.place.path for source in index.declared if source.environment}
    paths = (path for path in owner.reads if not is_code(path))
    folders = {folder_of(files.chart_of(path) or path) for path in paths} - {""}
    for folder in sorted(folders):
        texts = dict(files.containing(folder, _CONFIGURATION)) | argo
        read = read_under(owner, folder)
        read = frozenset(path for path in read if not is_named_for(path, index.report.cluster))
        for path, text in sorted(texts.items()):
            is_followed = path in followed or (files, path) in index.definitions.understood
            if is_followed or path in owner.reads or _is_bystander(path, files):
                continue
            above = list(folders_above(folder)) if path in argo and "recurse" in text else []
            if line := _line_naming(text, [folder, *above]):
                description = f"a template or its values, which names {code(folder)},"
                is_plain = path not in argo and not PLACEHOLDER.search(text)
                unnamed = (
                    name
                    for name in owner.value_files
                    if is_plain and posixpath.basename(name) not in text
                )
                yield Opaque(files, Place(path, line), description, read.difference(unnamed))


def _is_bystander(path: str, files: Files) -> bool:
    is_kustomization = posixpath.basename(path) in KUSTOMIZATIONS
    # Flux's image automation names the folders that it commits to, and deploys none.
    if set(_KIND.findall(files.read(path))) == {"ImageUpdateAutomation"}:
        return True
    return path.startswith(".") or (is_kustomization and "/spec/source" not in files.read(path))


def _line_naming(text: str, folders: Sequence[str]) -> int | None:
    settings = _PATCH_SETTING if "/spec/source" in text else _PATH_SETTING
    for number, line in enumerate(text.split("\n"), start=1):
        for setting in settings.findall(COMMENT.sub("", line)):
            # A path that is all placeholders gets its value elsewhere, and is found there.
            is_telling = PLACEHOLDER.sub("", setting).strip("/")
            if is_telling and any(may_equal(clean(setting), folder) for folder in folders):
                return number
    return None
