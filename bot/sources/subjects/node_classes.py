"""EC2NodeClasses."""

from collections.abc import Iterator

from bot.model import keys
from bot.model.karpenter import NodeClass
from bot.model.patches import NODE_CLASS, Path, Target
from bot.model.report import ClusterReport
from bot.model.requests import FieldChange
from bot.model.text import names
from bot.sources.documents import Object
from bot.sources.refusals import Refused
from bot.sources.subjects.node_pools import new_faults
from bot.sources.subjects.shapes import maps_in, moved_to
from bot.sources.subjects.subject import Changes, Subject, is_unknown, parsed


def subjects_in(report: ClusterReport) -> Iterator[Subject]:
    return (LiveClass(report, node_class) for node_class in report.node_classes)


class LiveClass(Subject):
    group = keys.KARPENTER_DOMAIN

    def __init__(self, report: ClusterReport, node_class: NodeClass) -> None:
        super().__init__(report, Target(NODE_CLASS, node_class.name), node_class.marks)
        self._digests = node_class.digests

    def differing(self, found: Object, changes: Changes, is_named: bool) -> Iterator[Path]:
        spec = found["spec"] if isinstance(found.get("spec"), dict) else {}
        unknown = {name for name, value in spec.items() if is_unknown(value)}
        written = self._digests_of({name: spec[name] for name in spec.keys() - unknown}, found)
        if "amiSelectorTerms" in unknown:
            unknown.add("amiFamily")  # which the alias implies
        for name in sorted((written.keys() | self._digests.keys()) - unknown):
            if written.get(name) != self._digests.get(name):
                yield "spec", name

    def why_needed(self) -> str | None:
        specs = {pool.name: pool.spec for pool in self.report.node_pools}
        users = [
            name
            for name, spec in specs.items()
            if spec.node_class == self.name and not spec.auto_mode
        ]
        return f"{names(users)} could launch no node without it" if users else None

    def faults_after(self, before: Object, after: Object) -> Iterator[str]:
        return new_faults(before, after, self.report)

    def in_values(self, chart: Object, changes: Changes) -> list[list[FieldChange]]:
        """Take each map whose changing fields are spelt as in the manifest, and equal the live."""
        fields = {change.path[1] for change in changes if change.path[1:]}
        places: list[list[FieldChange]] = []
        for at, scope in maps_in(chart["values"]):
            if fields and fields <= scope.keys() and self._has(scope, fields):
                places += filter(None, [moved_to({("spec",): at}, changes)])
        return places

    def _has(self, scope: Object, fields: set[str]) -> bool:
        try:
            written = self._digests_of({name: scope[name] for name in fields}, {})
        except Refused:
            return False
        return all(written.get(name) == self._digests.get(name) for name in fields)

    def _digests_of(self, spec: Object, found: Object) -> dict[str, str]:
        version = found.get("apiVersion", f"{self.group}/v1")
        bare = {"apiVersion": version, "kind": NODE_CLASS, "metadata": {"name": self.name}}
        return parsed(bare | {"spec": spec}).node_classes[0].digests
