"""Manifests that are applied as they are written."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.model.text import code
from bot.sources.documents import Object, objects_in
from bot.sources.files import Files
from bot.sources.formats.units import Edited, text_of
from bot.sources.manifests import Manifest, manifests_of
from bot.sources.refusals import Code, Place, Refused
from bot.sources.unreadable import check_readable
from renderers.yaml_splice import YamlError


@dataclass(frozen=True)
class Directory:
    files: Files
    place: Place
    name: str  # a folder, or the one file
    manifests: frozenset[str]
    deployer: str = ""

    @property
    def description(self) -> str:
        return self.deployer or f"the plain YAML in {code(self.name or '.')}"

    def reads(self) -> frozenset[str]:
        return self.manifests

    def render(self, edited: Edited) -> Sequence[Object]:
        found: list[Object] = []
        for path in sorted(self.manifests):
            check_readable(self.files, path)
            try:
                found += objects_in(text_of(self.files, path, edited)).values()
            except YamlError as error:
                cause = f"A manifest cannot be read: {error}."
                raise Refused(Code.UNREADABLE, cause, Place(path, error.line)) from error
        return found

    def manifest_of(self, pool: str) -> Manifest | None:
        found = list(manifests_of(pool, self.files, sorted(self.manifests)))
        if len(found) > 1:
            cause = f"The pool is deployed twice, from {found[0].place} and {found[1].place}."
            raise Refused(Code.AMBIGUOUS, cause, found[0].place)
        return found[0] if found else None
