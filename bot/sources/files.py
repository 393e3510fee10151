"""The files of one checkout. Nothing outside it is ever read."""

import io
import os
import posixpath
import re
import stat
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from bot.model.edits import Checkout, FileChange
from bot.model.encoding import Encoding, decode_leniently
from bot.model.errors import InputError
from bot.model.patches import Target
from bot.model.quantity import MIB
from bot.model.text import code
from bot.sources.checkout import tracked_paths
from bot.sources.refusals import Code, Place, Refused

MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
TERRAFORM_SUFFIXES = (".tf", ".tftpl", ".tofu")
HCL_SUFFIXES = (".tf", ".tfvars", ".hcl")
PROSE_SUFFIXES = (".md", ".mdx", ".rst", ".adoc", ".html")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
SOURCE_SUFFIXES = (
    *(*MANIFEST_SUFFIXES, *TERRAFORM_SUFFIXES, *HCL_SUFFIXES, *KUSTOMIZATIONS),
    *("tpl", "tmpl", "sonnet", ".j2"),
)

LARGEST_BYTES = 16 * MIB  # Argo CD reads at most 10 MB of manifests
_KEPT_BYTES = 256 * 2**20  # past this, a file is read again when it is needed
_GROUPS = {
    "NodePool": "karpenter.sh",
    "EC2NodeClass": "karpenter.k8s.aws",
    "Application": "argoproj.io",
    "ApplicationSet": "argoproj.io",
    "Kustomization": "kustomize.toolkit.fluxcd.io",
    "HelmRelease": "helm.toolkit.fluxcd.io",
    "GitRepository": "source.toolkit.fluxcd.io",
}
# Loose enough for YAML, JSON, HCL and templates of them.
_KIND = r"""kind\\?["']?\s*[:=]\s*\\?["']?{}\b"""
_SCHEMA = "openAPIV3Schema"
_NAME = re.compile(r"""\bname["']?: *["']?([a-z0-9][\w.-]*)""")


class Files:
    """Paths are from the root, with forward slashes. The root itself is the empty path."""

    def __init__(self, checkout: Checkout, edits: Iterable[FileChange] = ()) -> None:
        """Read the checkout as if the `edits` were written."""
        self.checkout = checkout
        self._root = checkout.root.resolve()
        self.paths: set[str] = set()
        self.links: dict[str, str] = {}  # each symbolic link that stays inside, to its target
        self.oversized: set[str] = set()
        self._contents: dict[str, bytes] = {}
        self._resolved: dict[str, str | None] = {}
        self._declarations: dict[str, dict[str, str]] = {}
        self._room = _KEPT_BYTES
        self._real_folders = {"": True}
        listed = tracked_paths(self._root) if (self._root / ".git").exists() else self._walk()
        for path in listed:
            if self._is_real(folder_of(path)):
                self._add(path)
        for edit in edits:
            self._contents[edit.path] = edit.after or b""
            self.paths = self.paths | {edit.path} if edit.after else self.paths - {edit.path}

    def resolve(self, path: str) -> str | None:
        """Return the path with links and `..` followed, or None if it leads outside."""
        if "\0" in path:
            return None
        if path not in self._resolved:
            real = Path(os.path.realpath(self._root / path))
            inside = real.relative_to(self._root) if real.is_relative_to(self._root) else None
            self._resolved[path] = None if inside is None else "/".join(inside.parts)
        return self._resolved[path]

    def read(self, path: str) -> str:
        """Return the text, with its own line ends. A missing or oversized file has none."""
        return decode_leniently(self._bytes(path))

    def encoding(self, path: str) -> Encoding:
        return Encoding.of(self._bytes(path))

    def content(self, path: str, text: str | None = None) -> bytes:
        """Return the file's bytes, or those that it would have with a new text."""
        if path in self.oversized:
            raise too_large(path)
        return self._bytes(path) if text is None else self.encoding(path).encode(text)

    def is_encrypted(self, path: str) -> bool:
        return self._bytes(path).startswith(b"\0GITCRYPT")

    def holds_any(self, path: str, words: tuple[bytes, ...]) -> bool:
        """Search a file of any size and encoding for short, lower-case ASCII words."""
        tail = b""
        with self._open(path) as file:
            while chunk := file.read(MIB):
                window = tail + chunk.replace(b"\0", b"").lower()
                if any(word in window for word in words):
                    return True
                tail = window[-64:]
        return False

    def containing(self, word: str, suffixes: tuple[str, ...] = ("",)) -> Iterator[tuple[str, str]]:
        """Yield the path and text of each file that holds a word, prose and binary files aside."""
        needle = os.fsencode(word)
        for path in self._searched:
            if path.endswith(suffixes):
                content = self._bytes(path)
                if b"\0" not in content:
                    if needle in content:
                        yield path, self.read(path)
                elif self._is_text(path) and word in (text := self.read(path)):
                    yield path, text

    def declaring(self, kind: str) -> dict[str, str]:
        """Return the text of each file that seems to define such an object, in any language."""
        if kind not in self._declarations:
            found = self.containing(kind)
            self._declarations[kind] = {path: text for path, text in found if _declares(text, kind)}
        return self._declarations[kind]

    def about(self, target: Target) -> list[str]:
        """List the files that may define this object. A cluster has few that have no namespace."""
        return [
            path
            for path, text in self.declaring(target.kind).items()
            if not target.namespace
            or not self.is_manifest(path)
            or any(name in target.name for name in _NAME.findall(text))
        ]

    def first_in(self, folder: str, *names: str) -> str | None:
        paths = (posixpath.join(folder, name) for name in names)
        return next((path for path in paths if path in self.paths or path in self.links), None)

    def chart_of(self, path: str) -> str | None:
        return next(
            filter(None, (self.first_in(folder, "Chart.yaml") for folder in folders_above(path))),
            None,
        )

    def is_manifest(self, path: str) -> bool:
        """Tell whether a file is YAML or JSON, and not a chart's template."""
        is_data = path.endswith(MANIFEST_SUFFIXES)
        return is_data and not ("templates/" in path and self.chart_of(path))

    def under(self, folder: str) -> list[str]:
        """List the files in a folder and below it, in order."""
        if not folder:
            return self._sorted
        start, end = (bisect_left(self._sorted, folder + last) for last in "/0")  # 0 follows /
        return self._sorted[start:end]

    def links_under(self, folder: str) -> dict[str, str]:
        prefix = f"{folder}/" if folder else ""
        return {link: to for link, to in self.links.items() if link.startswith(prefix)}

    def named(self, *names: str) -> list[str]:
        """List the files with one of these names, in any folder."""
        endings = tuple(f"/{name}" for name in names)
        return [path for path in self._sorted if path.endswith(endings) or path in names]

    @cached_property
    def folders(self) -> set[str]:
        direct = set(map(folder_of, self.paths))
        return direct.union(*map(folders_above, direct)) - {""}

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self.paths)

    @cached_property
    def _searched(self) -> list[str]:
        return [path for path in self._sorted if not path.endswith(PROSE_SUFFIXES)]

    def _is_text(self, path: str) -> bool:
        """Tell a damaged source, or wide text, from a binary file. All of them hold zeros."""
        is_source = path.endswith(SOURCE_SUFFIXES) and not self.is_encrypted(path)
        return is_source or self.encoding(path).is_wide

    def _walk(self) -> list[str]:
        start = len(f"{self._root}/")
        return [
            f"{folder}/{name}"[start:]
            for folder, folders, names in os.walk(self._root)
            for name in (*names, *folders)
        ]

    def _is_real(self, folder: str) -> bool:
        """Tell whether no symbolic link is on the way to a folder."""
        if folder not in self._real_folders:
            is_link = (self._root / folder).is_symlink()
            self._real_folders[folder] = not is_link and self._is_real(folder_of(folder))
        return self._real_folders[folder]

    def _add(self, path: str) -> None:
        try:
            status = os.lstat(f"{self._root}/{path}")
        except OSError:
            return  # tracked, but deleted
        if stat.S_ISLNK(status.st_mode) and (target := self.resolve(path)) is not None:
            self.links[path] = target
        elif stat.S_ISREG(status.st_mode):
            self.paths.add(path)
            if status.st_size > LARGEST_BYTES:
                self.oversized.add(path)
                self._contents[path] = b""

    def _bytes(self, path: str) -> bytes:
        if path in self._contents or path not in self.paths:
            return self._contents.get(path, b"")
        with self._open(path) as file:
            content = file.read()
        if len(content) <= self._room:
            self._room -= len(content)
            self._contents[path] = content
        return content

    @contextmanager
    def _open(self, path: str) -> Iterator[io.FileIO]:
        location = f"{self._root}/{path}"
        try:
            with io.FileIO(location) as file:  # several times faster than pathlib
                yield file
        except OSError as error:
            raise InputError(f"Cannot read {location}: {error.strerror}.") from error


def _declares(text: str, kind: str) -> bool:
    """Tell whether a text seems to define an object of this kind.

    A CRD names its kind, and defines no such object. Other projects have a NodePool too.
    """
    if _SCHEMA in text:
        text = "".join(document for document in text.split("\n---") if _SCHEMA not in document)
    group = rf"{re.escape(_GROUPS[kind])}\\?/(v[0-9]|\{{|\$)" if kind in _GROUPS else ""
    return bool(re.search(_KIND.format(kind), text) and re.search(group, text))


def too_large(path: str) -> Refused:
    cause = (
        f"{code(path)} may bear on the change, and is over the limit of {LARGEST_BYTES // MIB} MiB "
        "for one file. Split it, or take it out of the repository."
    )
    return Refused(Code.UNREADABLE, cause, Place(path))


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def folders_above(path: str) -> Iterator[str]:
    """Yield the folders that hold a path, from its own up to the root."""
    while path:
        path = folder_of(path)
        yield path


def clean(path: str) -> str:
    """Return one spelling for `./a/b/`, `/a/b` and `a//b`."""
    return "" if (normal := posixpath.normpath(path).lstrip("/")) == "." else normal
