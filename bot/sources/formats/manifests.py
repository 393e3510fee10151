"""Manifests that are applied as they are written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bot.model.text import code
from bot.sources.documents import Object, objects_in
from bot.sources.files import Files
from bot.sources.formats.goals import Alternatives, Goal, splice
from bot.sources.formats.units import Edited, Renderable, text_of
from bot.sources.refusals import Code, Place, Refused
from bot.sources.unreadable import check_readable
from renderers import yaml_splice as yaml


@dataclass(frozen=True)
class Directory(Renderable):
    files: Files
    place: Place
    name: str  # a folder, or the one file
    manifests: frozenset[str]
    deployer: str = ""

    @property
    def description(self) -> str:
        return self.deployer or f"the plain YAML in {code(self.name or '.')}"

    def paths(self) -> Sequence[str]:
        return sorted(self.manifests)

    def render(self, edited: Edited) -> Sequence[Object]:
        return [found for _, _, found in self._objects(edited)]

    def overrides(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
        for path, at, found in self._objects(edited):
            if found == goal.found and goal.value is None:
                yield goal.removals(path, (*at, *goal.at))[:1]
            elif found == goal.found:
                yield [splice(path, (*at, *goal.at), goal.value)]

    def about(self, kind: str, name: str) -> "Directory":
        """Keep the files that may define this object, so that no other one needs to be valid."""
        texts = self.files.declaring(kind)
        kept = (path for path in self.manifests if name in texts.get(path, ""))
        return replace(self, manifests=frozenset(kept))

    def place_at(self, position: int) -> Place:
        path, at, _ = list(self._objects({}))[position]
        return Place(path, yaml.line_of(self.files.read(path), (*at, "metadata", "name")))

    def _objects(self, edited: Edited) -> Iterator[tuple[str, yaml.KeyPath, Object]]:
        for path in self.paths():
            check_readable(self.files, path)
            try:
                objects = objects_in(text_of(self.files, path, edited))
            except yaml.YamlError as error:
                cause = f"A manifest cannot be read: {error}."
                raise Refused(Code.UNREADABLE, cause, Place(path, error.line)) from error
            yield from ((path, at, found) for at, found in objects.items())
