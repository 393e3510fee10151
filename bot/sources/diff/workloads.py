"""The workloads, budgets, HPAs and autoscaler settings that a change alters for one cluster."""

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from msgspec.structs import replace

from bot.cluster.schema import without_nulls
from bot.model.difference import Difference, Lines, WorkloadChange, WorkloadRecord
from bot.model.gitops import ArgoApplication, FluxRelease
from bot.model.patches import AUTOSCALER, Target
from bot.model.report import ClusterReport, Workload
from bot.model.text import code, names
from bot.sources.deployers.marks import deployer_name
from bot.sources.diff.lines import changed_lines
from bot.sources.diff.matching import Pair, Side, Sides, Source
from bot.sources.diff.objects import Name, workload_name_of
from bot.sources.diff.outputs import Outputs
from bot.sources.diff.placement import (
    deciding,
    differs_in_placement,
    is_only_images,
    seems_to_decide,
)
from bot.sources.diff.relevance import may_matter, with_link_targets
from bot.sources.diff.spans import lines_about
from bot.sources.diff.workload_sources import WorkloadSourceFinder
from bot.sources.documents import Object, dig
from bot.sources.files import MANIFEST_SUFFIXES, Files
from bot.sources.formats.helm import Release
from bot.sources.index.source_index import WORKLOAD_KINDS, SourceIndex
from bot.sources.refusals import Refused, described
from bot.sources.subjects import Subject, subjects_in
from bot.sources.subjects.autoscalers import given_by
from bot.sources.subjects.subject import is_unknown, parsed

_Objects = dict[Target, Object]


def workloads_changed(
    report: ClusterReport, before: Sequence[Files], after: Sequence[Files], paths: frozenset[str]
) -> Difference:
    """Return the changes that decide placement.

    What cannot be read is `unread`, and only where its keys seem to decide placement.
    """
    (old,), (new,) = {*before} - {*after}, {*after} - {*before}
    paths = frozenset(
        path
        for path in with_link_targets(paths, old, new)
        if path.endswith(MANIFEST_SUFFIXES) or may_matter(path, old, new, report)
        if not is_only_images(path, old, new)
    )
    if not paths or not (report.workloads or any(map(new.declaring, WORKLOAD_KINDS))):
        return Difference()
    report = report.with_all_deployers()
    subjects = subjects_in(report)
    live = {target: subject for target, subject in subjects.items() if target.namespace}
    wanted = _named_in(subjects, paths, new)
    base = Side(SourceIndex(report, before, wanted), old, of_workloads=True)
    head = Side(SourceIndex(report, after, wanted), new, of_workloads=True)
    try:
        return _Comparison(Sides(base, head, paths), live).difference()
    except Refused as refused:
        if not any(seems_to_decide(path, old, new) for path in paths):
            return Difference()
        return Difference(unread=(f"The workloads' sources cannot be read. {refused}",))


def _named_in(
    subjects: Mapping[Target, Subject], paths: frozenset[str], head: Files
) -> list[Subject]:
    """Return where the index should start: the pools, and each release that the change names."""
    text = "\n".join([*paths, *map(head.read, paths)])
    named = {
        subject.release: subject
        for target, subject in subjects.items()
        if target.namespace
        and (target.name in text or (deployer_name(subject.marks) or "\0") in text)
    }
    return [
        *(subject for target, subject in subjects.items() if target.makes_nodes),
        *named.values(),
    ]


class _Comparison:
    def __init__(self, sides: Sides, live: Mapping[Target, Subject]) -> None:
        self._sides, self._report, self._live = sides, sides.report, live
        self._outputs = Outputs(of_workloads=True)
        self._finder = WorkloadSourceFinder(sides, self._outputs, live)
        self._unread: list[str] = []

    def difference(self) -> Difference:
        """Compare all sources at once, so that an object that moves between two has not changed."""
        rendered = {
            pair: (self._objects(pair, pair.before), self._objects(pair, pair.after))
            for pair in self._finder.touched()
            if self._is_rendered(pair)
        }
        before: _Objects = {}
        after: _Objects = {}
        lines: dict[Target, list[Lines]] = {}
        changes = [change for pair in rendered for change in self._in_values(pair)]
        for pair, (old, new) in rendered.items():
            for target in old | new:
                if old.get(target) != new.get(target) and self._is_owner(pair, target, rendered):
                    before |= {target: old[target]} if target in old else {}
                    after |= {target: new[target]} if target in new else {}
                    lines.setdefault(target, []).extend(self._lines(pair, target))
        for target in sorted(lines):
            own = tuple(dict.fromkeys(lines[target]))
            changes += self._changes(target, before.get(target), after.get(target), own)
        return Difference(
            workloads=tuple(deciding(changes, self._report)),
            unread=tuple(dict.fromkeys((*self._unread, *self._of_unlisted_kinds()))),
        )

    def _is_rendered(self, pair: Pair) -> bool:
        old, new = self._outputs[pair.before], self._outputs[pair.after]
        failures = new.failures or old.failures
        if failures and self._seems_to_decide(pair):
            self._unread.append(
                f"The change may alter the workloads of {pair.description}, which cannot be "
                f"rendered. {failures[0]}"
            )
        # An Application's other sources can still be compared.
        return [*map(str, old.failures)] == [*map(str, new.failures)]

    def _seems_to_decide(self, pair: Pair) -> bool:
        sides = self._sides
        old, new = sides.base.files, sides.head.files
        return any(seems_to_decide(path, old, new) for path in self._paths(pair))

    def _paths(self, pair: Pair) -> set[str]:
        sides, own = self._sides, (pair.after or pair.before)[0].definitions()[:1]
        defining = {found.place.path for found in own if pair.is_redefined}
        return sides.reach(pair) | (defining & sides.paths)

    def _lines(self, pair: Pair, target: Target) -> list[Lines]:
        old, new = self._sides.base.files, self._sides.head.files
        runs = changed_lines(old, new, self._paths(pair))
        return lines_about(Name(target.kind, target.name), runs, new.read)

    def _objects(self, pair: Pair, source: Source) -> _Objects:
        objects = {}
        for found in self._outputs[source].objects:
            if name := workload_name_of(found):
                written = dig(found, "metadata", "namespace")
                is_given = isinstance(written, str) and written and not is_unknown(written)
                namespace = written if is_given else self._namespace(name, pair, source)
                metadata = found["metadata"] | {"namespace": namespace}
                objects[Target(name.kind, name.name, namespace)] = found | {"metadata": metadata}
        return objects

    def _namespace(self, name: Name, pair: Pair, source: Source) -> str:
        """Return the deployer's, else that of what the source owns, else a live namesake's."""
        for definition in source[0].definitions()[:1]:
            deployer = definition.deployer
            if isinstance(deployer, ArgoApplication) and deployer.destination_namespace:
                return deployer.destination_namespace
            if isinstance(deployer, FluxRelease) and (
                deployer.target_namespace or deployer.namespace
            ):
                return deployer.target_namespace or deployer.namespace
            if given := dig(definition.body, "spec", "targetNamespace"):
                return str(given)
        owned = [target for target, owners in self._finder.owners.items() if pair in owners]
        namesakes = (
            target for target in (*owned, *self._live) if (target.kind, target.name) == name
        )
        if known := next(namesakes, None) or next(iter(owned), None):
            return known.namespace
        unit = source[0].unit
        return unit.namespace if isinstance(unit, Release) else "default"

    def _is_owner(
        self, pair: Pair, target: Target, rendered: Mapping[Pair, tuple[_Objects, _Objects]]
    ) -> bool:
        """Tell whether this source's change to an object counts.

        Of several sources that may own an object, one speaks for all that change it alike.
        """
        owners = self._finder.owners.get(target)
        old, new = (side.get(target) for side in rendered[pair])
        if not (owners and old):
            return True
        if pair not in owners:
            return False
        if all(owner in rendered and rendered[owner][1].get(target) == new for owner in owners):
            return True
        if differs_in_placement(old, new):
            places = names((owner.first.unit.place.path for owner in owners), 3)
            self._unread.append(
                f"Any of {places} may define {described(target)}, and the change does not do the "
                "same to all of them."
            )
        return False

    def _changes(
        self, target: Target, old: Object | None, new: Object | None, lines: tuple[Lines, ...]
    ) -> Iterator[WorkloadChange]:
        try:
            before, after = _records(old), _records(new)
        except Refused as refused:
            if differs_in_placement(old, new):
                self._unread.append(
                    f"The change to {described(target)} was not evaluated. {refused}"
                )
            return
        was, now = before.pop(target.kind, None), after.pop(target.kind, None)
        if _placeholders(now) - _placeholders(was):
            self._unread.append(
                f"The rules of {described(target)} are filled in only when it is deployed."
            )
        elif was or now:
            yield WorkloadChange(target, was, now, lines)
        if AUTOSCALER in before.keys() & after.keys():
            autoscaler = replace(target, kind=AUTOSCALER)
            yield WorkloadChange(autoscaler, before[AUTOSCALER], after[AUTOSCALER], lines)

    def _in_values(self, pair: Pair) -> Iterator[WorkloadChange]:
        """Yield the changes to an autoscaler's own values, all that is known of a remote chart."""
        old, new = (
            {str(found.get("chart")): found for found in self._outputs[side].charts}
            for side in (pair.before, pair.after)
        )
        for chart in old | new:
            before, after = (given_by(side.get(chart), self._report) for side in (old, new))
            if before and after and before != after:
                target = Target(AUTOSCALER, before.name, before.namespace)
                yield WorkloadChange(target, before, after, tuple(self._lines(pair, target)))
            if differs_in_placement(*(dig(side.get(chart), "values") for side in (old, new))):
                self._unread.append(
                    f"The change may alter the workloads of the chart {code(chart)} in "
                    f"{pair.description}. It comes from elsewhere, so nodeopt cannot render it."
                )

    def _of_unlisted_kinds(self) -> Iterator[str]:
        """Yield a doubt for each kind that the report lacks, and whose files change placement."""
        sides, report = self._sides, self._report
        old, new = sides.base.files, sides.head.files
        for kind in filter(report.failed_to_list, WORKLOAD_KINDS):
            if any(
                seems_to_decide(path, old, new)
                for path in sides.paths.intersection(new.declaring(kind))
            ):
                yield f"The report lacks {kind} objects, so a change to one was not evaluated."


def _records(found: Object | None) -> dict[str, WorkloadRecord]:
    """Return an object's record by its kind. An autoscaler's Deployment has two."""
    if found is None:
        return {}
    report = parsed(cast(Object, without_nulls(found)))
    own: list[WorkloadRecord] = [*report.workloads, *report.disruption_budgets]
    own += report.horizontal_autoscalers
    records: dict[str, WorkloadRecord] = {found["kind"]: own[0]} if own else {}
    if autoscaler := report.karpenter or report.cluster_autoscaler:
        records[AUTOSCALER] = autoscaler
    return records


def _placeholders(record: WorkloadRecord | None) -> set[str]:
    if not (isinstance(record, Workload) and record.pod_template):
        return set()
    rules = record.pod_template.pod.rules
    return {
        str(rule) for rule in (*rules.node_requirements(), *rules.tolerations) if is_unknown(rule)
    }
