"""From the cluster's sources, rendered on both sides, to what differs and what is unknown."""

from collections.abc import Iterator, Sequence

from bot.model.difference import ClassChange, Difference, Fault, Lines, PoolChange
from bot.model.text import code, listed
from bot.sources.deployers.helmfile import releases_of
from bot.sources.deployers.omissions import why_kept
from bot.sources.deployers.recreation import annotations_by_pool, applier_of
from bot.sources.diff.cluster_sources import ClusterSources
from bot.sources.diff.deploy_time_values import DeployTimeValues, left_out, may_have_placeholders
from bot.sources.diff.lines import causes, changed_lines
from bot.sources.diff.matching import Pair, Sides
from bot.sources.diff.objects import (
    CLASS,
    Name,
    against_live,
    by_name,
    change_of,
    changes_between,
    record_of,
)
from bot.sources.diff.outputs import (
    DEPLOYERS,
    Outputs,
    has_pool_values,
    is_bystander,
    speaks_of_pools,
)
from bot.sources.diff.rollouts import (
    chart_held_back,
    with_held_back,
    with_recreated,
    with_recreated_classes,
)
from bot.sources.diff.same_cluster import destination_of
from bot.sources.diff.spans import located
from bot.sources.documents import Object, dig, is_kind, objects_in
from bot.sources.files import KUSTOMIZATIONS
from bot.sources.formats.helm import Release
from bot.sources.mapping import CURE
from bot.sources.refusals import Code, Place, Refused
from renderers.yaml_splice import YamlError

_ASSUMED = "The plan assumes that it is deleted."
_STOPS = (Code.PINNED, Code.OTHER_BRANCH, Code.OTHER_REPOSITORY)


class Comparison:
    def __init__(self, sides: Sides, outputs: Outputs) -> None:
        self._sides, self._outputs = sides, outputs

    def of(self, sources: ClusterSources) -> Difference:
        ours, unknown = dict(sources.ours), []
        for name, pairs in sources.ties.items():
            first, *rest = (_essentials(self._together({pair: {name}})) for pair in pairs)
            if all(other == first for other in rest):
                ours[pairs[0]] = ours.get(pairs[0], set()) | {name}
            else:
                places = listed([str(pair.first.unit.place) for pair in pairs], 3)
                unknown.append(
                    f"Any of {places} may define {name}, and the change does not do the same to "
                    f"all of them. {CURE}"
                )
        for pair in sources.unsure:
            if self._together({pair: set()}):
                unknown.append(
                    f"The change gives pools to {pair.description}, and nothing shows whether "
                    "this cluster deploys that."
                )
        unknown += (
            f"The change to {name} was not evaluated. {why} In a fork, give `--base` a branch of "
            "the remote with that URL."
            for name, why in sources.forked.items()
        )
        total = self._together(ours)
        # Two sources can hold one broken file.
        pools = {pool.name: pool for pool in total.pools}.values()
        classes = {node_class.name: node_class for node_class in total.classes}.values()
        said = tuple(dict.fromkeys((*total.unknown, *unknown, *self._rerouted(ours))))
        return Difference(tuple(pools), tuple(classes), unknown=said)

    def _rerouted(self, ours: dict[Pair, set[Name]]) -> Iterator[str]:
        """Yield a doubt for each new destination of a deployer, which may be another cluster."""
        for previous in (pair for pair in ours if pair.first.definition and not pair.after):
            for receiving in (pair for pair in ours if pair.first.definition and not pair.before):
                moved = self._outputs[previous.before].names & self._outputs[receiving.after].names
                if moved and destination_of(previous.first) != destination_of(receiving.first):
                    yield (
                        f"The change sends {min(moved)} to another destination, by "
                        f"{receiving.description}. The plan assumes that this is the same cluster."
                    )

    def _together(self, ours: dict[Pair, set[Name]]) -> Difference:
        """Compare all sources at once, so that an object that moves between two has not changed."""
        sides, total = self._sides, Difference()
        before: list[Object] = []
        after: list[Object] = []
        compared = []
        for pair in filter(sides.is_touched, ours):
            if (instead := self._incomparable(pair, ours[pair])) is not None:
                total += instead
                continue
            compared.append(pair)
            before += self._outputs[pair.before].objects
            after += self._outputs[pair.after].objects
            total += Difference(unknown=tuple(self._from_elsewhere(pair, ours[pair])))
            total += Difference(unknown=tuple(left_out(pair, sides.reach(pair))))
        rest = [
            found
            for pair in ours
            if not sides.is_touched(pair)
            for found in self._outputs[pair.before].objects
        ]
        placeholders = DeployTimeValues(
            before,
            [
                one
                for pair in compared
                if may_have_placeholders(pair)
                for one in self._outputs[pair.after].objects
            ],
        )
        found = changes_between(
            rest + placeholders.without(before), rest + placeholders.filled(after), sides.report, ()
        )
        found = placeholders.excused(found)
        changes = _changes(found)
        for pair in compared:
            for name, old in by_name(self._outputs[pair.before].objects).items():
                is_gone = any(change.name == name.name and not change.after for change in changes)
                if (
                    is_gone
                    and name not in by_name(rest + after)
                    and (doubt := why_kept(old, pair.after[0] if pair.after else None))
                ):
                    cause = f"The change removes {name} from Git. {doubt} {_ASSUMED}"
                    total += Difference(unknown=(cause,))
        recreated = dict(cause for pair in compared for cause in self._recreated(pair, found))
        held_back = dict(cause for pair in compared for cause in self._held_back(pair))
        found = with_held_back(with_recreated(found, recreated, sides.report), held_back)
        classes = dict(cause for pair in compared for cause in self._recreated_classes(pair))
        found = with_recreated_classes(found, classes, sides.report, ())
        return self._located(found, compared) + total

    def _recreated_classes(self, pair: Pair) -> Iterator[tuple[str, str]]:
        old, new = self._outputs[pair.before], self._outputs[pair.after]
        written = by_name(new.objects)
        for live in self._sides.report.node_classes if pair.after else ():
            annotations = dig(written.get(Name(CLASS, live.name)), "metadata", "annotations")
            applier = applier_of(pair.after[0], live.marks)
            cause = isinstance(annotations, dict) and applier.recreation(annotations)
            if cause and (old.objects != new.objects or _upgrades(pair)):
                yield live.name, cause

    def _held_back(self, pair: Pair) -> Iterator[tuple[str, str]]:
        """Yield each pool whose change a merge would not deploy, with the cause."""
        if not (pair.before and pair.after):
            return
        old, new, of_chart = pair.before[0].unit, pair.after[0].unit, None
        if isinstance(old, Release) and isinstance(new, Release) and not _respecifies_chart(pair):
            of_chart = chart_held_back(old, new, self._sides.reach(pair))
        for name, annotations in annotations_by_pool(self._outputs[pair.after].objects).items():
            live = self._sides.report.node_pool(name)
            of_hook = live and applier_of(pair.after[0], live.marks).omission(annotations)
            if cause := of_chart or of_hook:
                yield name, cause

    def _recreated(self, pair: Pair, found: Difference) -> Iterator[tuple[str, str]]:
        """Yield each pool that deploying the change deletes and creates again, with the cause."""
        old, new = self._outputs[pair.before], self._outputs[pair.after]
        rejected = {change.name for change in found.pools if change.faults}
        for name, annotations in annotations_by_pool(new.objects).items():
            if not (live := self._sides.report.node_pool(name)):
                continue
            applier = applier_of(pair.after[0], live.marks)
            cause = applier.recreation(annotations)
            if name in rejected:
                cause = cause or applier.recreation_if_rejected(annotations)
            if cause and (old.objects != new.objects or _upgrades(pair)):
                yield name, cause

    def _located(self, found: Difference, pairs: Sequence[Pair]) -> Difference:
        lines: dict[Name, list[Lines]] = {}
        for pair in pairs if found else ():
            changed = self._lines(pair)
            proven = self._causes(pair, changed)
            for name in self._outputs[pair.before].names | self._outputs[pair.after].names:
                lines.setdefault(name, []).extend(proven.get(name, changed))
        return located(found, lines, self._sides.head.files.read)

    def _lines(self, pair: Pair) -> list[Lines]:
        sides = self._sides
        paths = sides.reach(pair)
        if not _has_release(pair):
            paths = {path for path in paths if self._bears(path) or self._names(path, pair)}
        if pair.is_redefined and pair.after:
            above = pair.after[0].installers()[:1]
            paths |= {
                definition.place.path for definition in pair.after[0].definitions()[:1]
            } & sides.paths
            paths |= {path for source in above for path in source.value_files} & sides.paths
        return changed_lines(sides.base.files, sides.head.files, paths)

    def _names(self, path: str, pair: Pair) -> bool:
        """Tell whether the file may define or patch the source's own deployer."""
        text = self._sides.head.files.read(path)
        return any(definition.deployer.name in text for definition in pair.first.definitions()[:1])

    def _causes(self, pair: Pair, changed: Sequence[Lines]) -> dict[Name, list[Lines]]:
        """Find the lines that change each object of a release, by undoing them one at a time."""
        head = self._sides.head.files
        if len(pair.after) != 1 or pair.is_redefined or pair.has_other_files:
            return {}
        (only,) = pair.after
        if not isinstance(only.unit, Release) or only.unit.files is not head:
            return {}
        return causes(changed, self._sides.base.files, only.remembered)

    def _incomparable(self, pair: Pair, owned: set[Name]) -> Difference | None:
        """Return what can be said if the two sides cannot be compared, or None if they can."""
        old, new = self._outputs[pair.before], self._outputs[pair.after]
        if why := self._why_stopped(pair) if pair.after else self._why_lost(pair):
            return _unknown(f"After the change, {pair.description} cannot be read.", why)
        if pair.is_repinned:
            cause = f"The change moves a revision that {pair.description} depends on."
            return Difference(unknown=(f"{cause} nodeopt has not rendered the new one.",))
        if not old.failures and not new.failures:
            return None
        fails_alike = [*map(str, old.failures)] == [*map(str, new.failures)]
        if fails_alike and owned and owned <= old.names:
            return None  # another source of the same Application
        if fails_alike and self._is_beside_the_point(pair):
            return Difference()
        if not old.failures:
            faults = self._broken_files(pair)
            return faults or _unknown(
                f"After the change, {pair.description} cannot be rendered.", new.failures[0]
            )
        is_repair = (
            all(failure.code is Code.UNREADABLE for failure in old.failures) and not new.failures
        )
        if is_repair and owned <= new.names:
            return self._located(against_live(new.objects, self._sides.report), [pair])
        cause = f"The change reaches {pair.description}, which cannot be rendered."
        return _unknown(cause, (new.failures or old.failures)[0])

    def _why_stopped(self, pair: Pair) -> Refused | None:
        """Say why a source that still renders would stop its tool before it is deployed."""
        old, new, after = self._sides.base.files, self._sides.head.files, pair.after[0]
        if after.environment and "missingFileHandler" not in new.read(after.unit.place.path):
            for path in after.value_files:
                if path in old.paths and path not in new.paths:
                    return Refused(Code.UNREADABLE, "A file of values is missing.", Place(path))
        if not (pair.before and pair.is_redefined):
            return None
        earlier, later = (
            [why for above in side[0].installers() for why in self._outputs[above,].failures]
            for side in (pair.before, pair.after)
        )
        return later[0] if later and not earlier else None

    def _why_lost(self, pair: Pair) -> Refused | None:
        """Say why a deployer is missing from the head, if what defines it is broken."""
        sides = self._sides
        head = sides.head.files
        for source in pair.first.lineage():
            path = source.unit.place.path if source.environment else ""
            path = source.definition.place.path if source.definition else path
            if path in sides.paths and path in head.paths and head.is_manifest(path):
                name = source.definition.deployer.name if source.definition else ""
                is_read = (head, path) in sides.head.index.definitions.understood
                if error := _syntax_error(head.read(path)) if name else None:
                    return Refused(Code.UNREADABLE, f"{code(path)} is at fault: {error}.")
                if name and not is_read and name in head.read(path):
                    return Refused(Code.UNREADABLE, f"{code(path)} has a form that is not known.")
            if source.environment and path in head.paths:
                try:
                    releases_of(head, path)
                except Refused as refused:
                    return refused
            if (
                source is not pair.first
                and (new := self._outputs[sides.pair_of(source).after]).failures
            ):
                return new.failures[0]
        return None

    def _is_beside_the_point(self, pair: Pair) -> bool:
        """Tell whether only other things' manifests change, in a folder that also holds pools."""
        if pair.is_redefined or _has_release(pair):
            return False
        return not any(map(self._bears, self._sides.reach(pair)))

    def _bears(self, path: str) -> bool:
        """Tell whether the change to a file of a folder or an overlay could alter a pool."""
        old, new = self._sides.base.files, self._sides.head.files
        if not new.is_manifest(path):
            return True
        return _bearing(path, old.read(path)) != _bearing(path, new.read(path))

    def _broken_files(self, pair: Pair) -> Difference:
        """Mark as invalid the objects of each file that no tool could apply."""
        base, head, total = self._sides.base.files, self._sides.head.files, Difference()
        rendered = by_name(self._outputs[pair.before].objects)
        for path in sorted(self._sides.reach(pair)):
            if not head.is_manifest(path) or _syntax_error(base.read(path)):
                continue
            if (error := _syntax_error(head.read(path))) and "YAML" in str(error):
                at = Lines(path, *[min(error.line, len(head.read(path).splitlines()))] * 2)
                fault = Fault("", f"{code(path)} cannot be read: {error}.", at)
                lines = changed_lines(base, head, [path])
                for name in sorted(by_name(objects_in(base.read(path)).values()).keys() & rendered):
                    total += change_of(name, record_of(rendered[name]), None, [fault], lines)
        return total

    def _from_elsewhere(self, pair: Pair, owned: set[Name]) -> Iterator[str]:
        old, new = self._outputs[pair.before], self._outputs[pair.after]
        changed = [
            chart
            for chart in old.charts + new.charts
            if (chart in old.charts) != (chart in new.charts)
        ]
        hidden = sorted(owned - old.names)
        if old.charts and hidden and pair.is_redefined and not changed and _is_flux(pair):
            changed = old.charts  # Flux keeps a chart's version in the deployer
        if changed and (hidden or has_pool_values(changed)):
            what = listed(map(str, hidden), 3) if hidden else "pools"
            how = "gives it another version or other values" if pair.after else "removes it"
            yield (
                f"The chart {code(changed[0].get('chart'))} of {pair.description} may make {what}, "
                f"and the change {how if pair.before else 'adds it'}. It comes from elsewhere, "
                "so nodeopt cannot render it."
            )


def _has_release(pair: Pair) -> bool:
    return any(isinstance(source.unit, Release) for source in pair.before + pair.after)


def _respecifies_chart(pair: Pair) -> bool:
    """Tell whether a HelmRelease asks for its chart in another way, so that Flux builds it anew."""
    old, new = (
        [dig(definition.body, "spec", "chart") for definition in side[0].definitions()[:1]]
        for side in (pair.before, pair.after)
    )
    return old != new


def _upgrades(pair: Pair) -> bool:
    """Tell whether anything that a release renders changes, a pool or not."""
    try:
        old, new = (
            [part.remembered.render({}) for part in side if isinstance(part.unit, Release)]
            for side in (pair.before, pair.after)
        )
    except Refused:
        return True
    return old != new


def _is_flux(pair: Pair) -> bool:
    return any(
        "HelmRelease" in str(definition.body.get("kind"))
        for definition in pair.first.definitions()[:1]
    )


def _unknown(what: str, why: Refused) -> Difference:
    cause = str(why)
    if why.code is Code.PINNED:
        cause = "It is pinned to a tag or a commit, and nodeopt reads only branches."
    where = f" See {why.place}." if why.place and why.code not in _STOPS else ""
    return Difference(unknown=(f"{what} {cause}{where}",))


def _changes(found: Difference) -> list[PoolChange | ClassChange]:
    return [*found.pools, *found.classes]


def _essentials(found: Difference) -> object:
    changes = [(change.name, change.before, change.after) for change in _changes(found)]
    return changes, [bool(pool.recreated) for pool in found.pools], bool(found.unknown)


def _syntax_error(text: str) -> YamlError | None:
    try:
        objects_in(text)
    except YamlError as error:
        return error
    return None


def _bearing(path: str, text: str) -> object:
    """Return the parts of a file that could change a pool."""
    if _syntax_error(text) or speaks_of_pools(text) or (text and not objects_in(text)):
        return text
    found = objects_in(text).values()
    if path.endswith(KUSTOMIZATIONS):
        return [{key: value for key, value in one.items() if key != "images"} for one in found]
    return [one for one in found if not is_bystander(one) and not _is_deployer(one)]


def _is_deployer(found: Object) -> bool:
    is_flux = is_kind(found, "kustomize.toolkit.fluxcd.io", "Kustomization")
    return is_flux or found.get("kind") in DEPLOYERS
