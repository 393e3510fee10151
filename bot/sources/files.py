"""The files of one checkout. Nothing outside it is ever read."""

import os
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from bot.model.edits import Checkout
from bot.model.errors import InputError
from bot.sources.checkout import tracked_paths

MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_LARGEST_BYTES = 16 * 2**20  # Argo CD reads at most 10 MB of manifests
_PROSE_SUFFIXES = (".md", ".mdx", ".rst", ".adoc", ".html")
_GROUPS = {
    "NodePool": "karpenter.sh",
    "Application": "argoproj.io",
    "ApplicationSet": "argoproj.io",
    "Kustomization": "kustomize.toolkit.fluxcd.io",
}
# Loose enough for YAML, JSON, HCL and templates of them.
_KIND = re.compile(rf"""kind\\?["']?\s*[:=]\s*\\?["']?({"|".join(_GROUPS)})\b""")


class Files:
    """Paths are from the root, with forward slashes. The root itself is the empty path."""

    def __init__(self, checkout: Checkout) -> None:
        self.checkout = checkout
        self._root = checkout.root.resolve()
        self.paths: set[str] = set()
        self.links: dict[str, str] = {}  # each symbolic link that stays inside, to its target
        listed = tracked_paths(self._root) if (self._root / ".git").exists() else self._walk()
        folders = {
            folder for folder in set(map(folder_of, listed)) if self.resolve(folder) == folder
        }
        for path in listed:
            if folder_of(path) in folders:
                self._add(path)

    def resolve(self, path: str) -> str | None:
        """The path with links and `..` followed, or None if it leads outside."""
        if "\0" in path:
            return None
        real = Path(os.path.realpath(self._root / path))
        return (
            "/".join(real.relative_to(self._root).parts)
            if real.is_relative_to(self._root)
            else None
        )

    def read(self, path: str) -> str:
        """Line ends and a byte-order mark stay. YAML that is not UTF-8 fails when it is parsed."""
        return self._bytes(path).decode(errors="surrogateescape")

    def containing(self, word: str, suffixes: tuple[str, ...] = ("",)) -> Iterator[tuple[str, str]]:
        """The path and text of each file that holds a word, prose and binary files aside."""
        needle = os.fsencode(word)
        for path in sorted(self.paths):
            if path.endswith(suffixes) and not path.endswith(_PROSE_SUFFIXES):
                content = self._bytes(path)
                if needle in content and b"\0" not in content:
                    yield path, content.decode(errors="surrogateescape")

    def declaring(self, kind: str) -> dict[str, str]:
        """The text of each file that seems to define such an object, in any language."""
        return self._declarations[kind]

    def first_in(self, folder: str, *names: str) -> str | None:
        paths = (posixpath.join(folder, name) for name in names)
        return next((path for path in paths if path in self.paths or path in self.links), None)

    def chart_of(self, path: str) -> str | None:
        return next(
            filter(None, (self.first_in(f, "Chart.yaml") for f in folders_above(path))), None
        )

    @cached_property
    def _declarations(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {kind: {} for kind in _GROUPS}
        for path, text in self.containing("kind"):
            for kind in set(_KIND.findall(text)):
                if re.search(rf"{re.escape(_GROUPS[kind])}\\?/(v[0-9]|\{{|\$)", text):
                    found[kind][path] = text
        return found

    def _walk(self) -> list[str]:
        return [
            Path(folder, name).relative_to(self._root).as_posix()
            for folder, folders, names in os.walk(self._root)
            for name in (*names, *folders)
        ]

    def _add(self, path: str) -> None:
        location = self._root / path
        if location.is_symlink():
            if (target := self.resolve(path)) is not None:
                self.links[path] = target
        elif location.is_file():
            self.paths.add(path)

    def _bytes(self, path: str) -> bytes:
        location = self._root / path
        try:
            if path not in self.paths or location.stat().st_size > _LARGEST_BYTES:
                return b""
            return location.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {location}: {error.strerror}.") from error


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def folders_above(path: str) -> Iterator[str]:
    """From the file's own folder up to the root."""
    while path:
        path = folder_of(path)
        yield path


def clean(path: str) -> str:
    """One spelling for `./a/b/`, `/a/b` and `a//b`."""
    return "" if (normal := posixpath.normpath(path).lstrip("/")) == "." else normal
