"""Where the live pool is in what a unit renders, and the goals that its changes give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.model.changes import CONSOLIDATE_AFTER, POLICY, Change, apply_changes, policy_in_v1
from bot.model.karpenter import NodePool, NodePoolSpec
from bot.model.text import code
from bot.sources import v1beta1
from bot.sources.documents import Object
from bot.sources.edit.shapes import UNRENDERED, shapes_of
from bot.sources.fields import DISRUPTION, REQUIREMENTS
from bot.sources.formats.units import Unit
from bot.sources.proof import differences, is_pool, read_pool, still_needed
from bot.sources.refusals import Code, Place, Refused
from renderers.yaml_splice import KeyPath, value_at


@dataclass(frozen=True)
class Subject:
    """Paths start with the index of an object."""

    requirements: KeyPath
    disruption: KeyPath
    spec: NodePoolSpec
    api_version: str | None  # None for a match by shape

    def settings(
        self, changes: Sequence[Change], objects: Sequence[Object], place: Place
    ) -> Iterator[tuple[KeyPath, str, str | list[str]]]:
        """The block, field and value of each change that is still needed, as it is written."""
        needed = still_needed(changes, self.spec)
        for change in needed:
            if isinstance(change.after, tuple):
                yield self.requirements, change.field, list(change.after)
        written = {c.field: c.after for c in needed if isinstance(c.after, str)}
        block = value_at(objects, self.disruption) or {}
        wanted = apply_changes(self.spec, needed)
        if POLICY in written:
            written[POLICY] = policy_in_v1(written[POLICY])
        if written and self.api_version == "v1beta1":
            delay = (block | written).get(CONSOLIDATE_AFTER)
            policy = v1beta1.written_policy(wanted.consolidation_policy, delay, place)
            written |= {POLICY: policy} if POLICY in written else {}
        elif written and self.api_version and not block:
            written = {CONSOLIDATE_AFTER: wanted.consolidate_after} | written  # the block needs it
        yield from ((self.disruption, field, value) for field, value in written.items())


def subject_of(
    unit: Unit, objects: Sequence[Object], live: NodePool, changes: Sequence[Change]
) -> Subject:
    """One that already has the changes counts too: they may be merged and not yet deployed."""
    specs = (live.spec, apply_changes(live.spec, changes))
    indexes = [index for index, found in enumerate(objects) if is_pool(found, live.name)]
    if len(indexes) > 1:
        cause = f"The pool is in {unit.description} more than once."
        raise Refused(Code.AMBIGUOUS, cause, unit.place)
    if not indexes:
        return _by_shape(unit, objects, live.name, specs)
    pool = read_pool(objects[indexes[0]], unit.place)
    if all(differences(pool.spec, spec) for spec in specs):
        settings = ", ".join(differences(pool.spec, live.spec))
        cause = (
            f"The live pool differs from the one in {unit.description} ({settings}). "
            "Bring them into line first."
        )
        raise Refused(Code.DRIFTED, cause, unit.place)
    return Subject((*indexes, *REQUIREMENTS), (*indexes, *DISRUPTION), pool.spec, pool.api_version)


def unrendered_charts(objects: Sequence[Object]) -> list[str]:
    return [code(found.get("chart")) for found in objects if found.get("kind") == UNRENDERED]


def _by_shape(
    unit: Unit, objects: Sequence[Object], name: str, specs: Sequence[NodePoolSpec]
) -> Subject:
    for spec in specs:
        subjects = [
            Subject((index, *requirements), (index, *disruption), spec, None)
            for index, found in enumerate(objects)
            if found.get("kind") == UNRENDERED and "values" in found
            for requirements, disruption in shapes_of(found, name, spec)
        ]
        if len(subjects) > 1:
            cause = f"Several parts of the values of {unit.description} look like the pool."
            raise Refused(Code.AMBIGUOUS, cause, unit.place)
        if subjects:
            return subjects[0]
    cause = f"The pool is not in {unit.description}."
    if charts := unrendered_charts(objects):
        cause += f" The chart {charts[0]} is from elsewhere, and no values look like the pool."
    raise Refused(Code.NOT_FOUND, cause, unit.place)
