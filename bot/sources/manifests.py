"""NodePools in plain manifests: find one, and splice changes into it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bot.model.changes import CONSOLIDATE_AFTER, POLICY, Change, apply_changes, policy_in_v1
from bot.model.duration import parse_timer
from bot.model.karpenter import NodePool, NodePoolSpec
from bot.sources import v1beta1
from bot.sources.documents import dig, objects_in
from bot.sources.fields import DISRUPTION, REQUIREMENTS
from bot.sources.files import Files
from bot.sources.proof import is_pool, prove, read_pool, still_needed
from bot.sources.refusals import Code, Place, Refused
from bot.sources.unreadable import check_readable
from renderers import yaml_splice as yaml


@dataclass(frozen=True)
class Manifest:
    """One NodePool in one file."""

    files: Files
    place: Place
    text: str
    at: yaml.KeyPath
    pool: NodePool

    def edited(self, changes: Sequence[Change]) -> str | None:
        """Return the text with the proved edit, or None if it already says so."""
        spec = self.pool.spec
        needed = still_needed(changes, spec)
        if not needed:
            return None
        wanted = apply_changes(spec, needed)
        try:
            text = self._spliced(needed, wanted)
        except yaml.YamlError as error:
            reason = Code.SHARED if isinstance(error, yaml.SharedValueError) else Code.UNREADABLE
            place = Place(self.place.path, error.line)
            raise Refused(reason, f"The file cannot be edited: {error}.", place) from error
        before, after = (list(objects_in(version).values()) for version in (self.text, text))
        prove(before, after, self.pool.name, wanted, self.place)
        return text

    def _spliced(self, changes: Sequence[Change], wanted: NodePoolSpec) -> str:
        text = self.text
        for change in changes:
            if isinstance(change.after, tuple):
                text = self._with_requirement(text, change.field, change.after)
        if settings := {c.field: c.after for c in changes if isinstance(c.after, str)}:
            text = self._with_disruption(text, settings, wanted)
        return text

    def _with_requirement(self, text: str, key: str, values: tuple[str, ...]) -> str:
        path = (*self.at, *REQUIREMENTS)
        indexes = [
            index
            for index, entry in enumerate(self.pool.spec.requirements)
            if (entry.key, entry.operator) == (key, "In")
        ]
        if not indexes:
            return yaml.append_item(text, path, {"key": key, "operator": "In", "values": [*values]})
        for index in indexes:
            text = yaml.set_value(text, (*path, index, "values"), values)
        return text

    def _with_disruption(self, text: str, settings: dict[str, str], wanted: NodePoolSpec) -> str:
        written: dict[str, str | None] = dict(settings)
        if POLICY in settings:
            written[POLICY] = policy_in_v1(settings[POLICY])
        if dig(objects_in(text)[self.at], *DISRUPTION, CONSOLIDATE_AFTER) is None:
            written[CONSOLIDATE_AFTER] = wanted.consolidate_after  # required once the block exists
        if self.pool.api_version == "v1beta1":
            written |= self._in_v1beta1(wanted)
        for key in sorted(written, key=lambda key: key != POLICY):
            path, value = (*self.at, *DISRUPTION, key), written[key]
            text = (
                yaml.remove_key(text, path) if value is None else yaml.set_value(text, path, value)
            )
        return text

    def _in_v1beta1(self, wanted: NodePoolSpec) -> dict[str, str | None]:
        """Where the policy takes no delay, one of zero is left out."""
        policy, delay = wanted.consolidation_policy, wanted.consolidate_after
        if policy == "WhenEmpty":
            return {}
        kept = delay if parse_timer(delay) else None
        return {POLICY: v1beta1.written_policy(policy, kept, self.place)} | (
            {} if kept else {CONSOLIDATE_AFTER: None}
        )


def manifests_of(name: str, files: Files, paths: Iterable[str]) -> Iterator[Manifest]:
    """Every definition of the pool in these files."""
    texts = files.declaring("NodePool")
    for path in paths:
        if name not in (text := texts.get(path, "")):
            continue
        check_readable(files, path)
        try:
            objects = objects_in(text)
        except yaml.YamlError as error:
            cause = f"A file that may define the pool cannot be read: {error}."
            raise Refused(Code.UNREADABLE, cause, Place(path, error.line)) from error
        for at, found in objects.items():
            if is_pool(found, name):
                place = Place(path, yaml.line_of(text, (*at, "metadata", "name")))
                yield Manifest(files, place, text, at, read_pool(found, place))
