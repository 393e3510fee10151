"""The Terraform resources that may deploy a live object, or install a deployer."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from bot.model.patches import NODE_GROUP
from bot.model.settings import SourceMapping
from bot.model.text import code
from bot.sources.deployers.definitions import KINDS
from bot.sources.deployers.deployed import DeployedSource, Opaque
from bot.sources.deployers.marks import RELEASE_NAME, is_managed_by
from bot.sources.documents import dig
from bot.sources.files import MANIFEST_SUFFIXES, Files
from bot.sources.formats.terraform import groups, manifests, releases
from bot.sources.formats.terraform.applied import Applied, AppliedGroup, AppliedRelease
from bot.sources.formats.terraform.layout import Layout, is_code
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.roots import EvaluatedRoot, plans_of
from bot.sources.formats.terraform.runs import OTHER_WORKSPACE
from bot.sources.formats.terraform.values import Unknown, Value
from bot.sources.mapping import mapping_for
from bot.sources.names import environments_in, meaning_of
from bot.sources.patterns import UNKNOWN_MARK
from bot.sources.refusals import Place, only_terraform_knows
from bot.sources.subjects import Subject

_ENVIRONMENT = re.compile(r"(\w+_)?(env|environment|stage)(_name)?")

# Whether a resource has the object's name. None if its name is unknown, and could be that.
_IsNamed = Callable[[Resource], bool | None]


class Terraform:
    """The Terraform of one checkout. Each root is evaluated once."""

    def __init__(self, files: Files, cluster: str | None) -> None:
        self._files, self._cluster = files, cluster
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._plans: dict[tuple[tuple[str, ...], SourceMapping | None], list[EvaluatedRoot]] = {}

    def sources_of(self, subject: Subject) -> list[DeployedSource]:
        """Return the resources with the object's name, and the rivals that cannot be read."""
        words, unit, is_named = _search_for(subject)
        plans = self._plans_of(words, mapping_for(self._files, self._cluster, subject.target))
        # With a manifest in sight, a block that is switched off may be the object's old home.
        is_surely_here = is_managed_by(subject.marks, "terraform") or not any(
            path.endswith(MANIFEST_SUFFIXES) for path in self._files.declaring(subject.target.kind)
        )
        if is_surely_here and not any(
            is_named(declared) for plan in plans for declared in plan.resources.values()
        ):
            plans = [*map(switched_on, plans)]
        named, rivals = [], []
        for plan in plans:
            for resource in plan.resources.values():
                if verdict := is_named(resource):
                    named.append(_deployed(unit(plan, resource, plans), plan, resource))
                elif verdict is None:
                    why = only_terraform_knows(resource.place)
                    unread = Opaque(self._files, resource.place, code(resource.address), why=why)
                    rivals.append(_deployed(unread, plan, resource))
        is_expected = bool(named) or is_managed_by(subject.marks, "terraform")
        failed = [
            _deployed(Opaque(self._files, _place(plan), str(plan.root), why=plan.failure), plan)
            for plan in plans
            if plan.failure and (is_expected or _may_make(plan, subject))
        ]
        return [*named, *failed, *(rivals if is_expected else ())]

    def installers(self, deployer_files: Sequence[str]) -> Iterator[DeployedSource]:
        """Yield the resources that write out a deployer. One in a YAML file is read from there."""
        own = {path for path in deployer_files if not path.endswith(MANIFEST_SUFFIXES)}
        templates = sorted(posixpath.basename(path) for path in own if not is_code(path))
        plans = self._plans_of(("argoproj.io/", "fluxcd.io/", *templates), None) if own else []
        for plan in plans:
            for resource in plan.resources.values() if own & plan.run.reads else ():
                if resource.type in manifests.BODIES and _is_deployer(resource):
                    unit = Applied(plan, resource, plans)
                    if own & unit.reads():
                        yield _deployed(unit, plan, resource)

    def neighbours(self, owner: AppliedRelease) -> Iterator[AppliedRelease]:
        """Yield the other releases, which may be of the same chart."""
        for plan in owner.peers:
            for resource in plan.resources.values():
                if resource.type == releases.RESOURCE and resource is not owner.resource:
                    yield AppliedRelease(plan, resource, owner.peers)

    def _plans_of(
        self, words: tuple[str, ...], mapping: SourceMapping | None
    ) -> list[EvaluatedRoot]:
        if words not in self._layouts:
            self._layouts[words] = Layout(self._files, words)
        if (words, mapping) not in self._plans:
            self._plans[words, mapping] = plans_of(self._layouts[words], self._cluster, mapping)
        return self._plans[words, mapping]


def names_cluster(names: Sequence[Value], cluster: str | None) -> bool:
    return cluster is not None and any(name.data == cluster for name in names)


def may_be_ours(plan: EvaluatedRoot, names: Sequence[Value], cluster: str | None) -> bool:
    """Judge a root that does not give the cluster's name."""
    ours, theirs = map(environments_in, (cluster or "", plan.root.label))
    is_elsewhere = ours and theirs and ours.isdisjoint(theirs)
    # Where each environment's account has a `shop`, people call one of them `shop-prod`.
    qualified = [meaning_of(name.data) | ours for name in names if isinstance(name.data, str)]
    is_qualified = bool(ours) and ours == theirs and meaning_of(cluster or "") in qualified
    return is_qualified or (not is_elsewhere and any(_may_name(name, cluster) for name in names))


def switched_on(plan: EvaluatedRoot) -> EvaluatedRoot:
    """Evaluate a root again, with the blocks on that only a default switches off.

    The object exists, so a root with no variable file in Git gets its switch from outside.
    """
    root = plan.root
    if not plan.run.has_switched_off or root.var_files or root.layout.automatic_files(root.folder):
        return plan
    return replace(root, doubts_defaults=True).plan({})


def why_shared(plan: EvaluatedRoot, is_mapped: bool) -> str | None:
    """Say why a root is applied to more clusters than one."""
    if plan.run.uses_workspace and plan.root.workspace == OTHER_WORKSPACE:
        return f"Several workspaces may use {plan.root}, and this cluster's is unknown."
    variable = next(filter(_ENVIRONMENT.fullmatch, sorted(plan.run.unset)), None)
    if variable and not is_mapped and not environments_in(plan.root.label):
        return (
            f"The variable {code(variable)} is set outside the repository, so several "
            f"environments may use {plan.root}."
        )
    return None


def _search_for(subject: Subject) -> tuple[tuple[str, ...], type[Applied], _IsNamed]:
    """Return the words that lead to such a resource, its kind of unit, and the test of its name."""
    kind, release = subject.target.kind, subject.marks.annotations.get(RELEASE_NAME)

    def is_group(resource: Resource) -> bool | None:
        return resource.type in groups.TYPES and groups.is_named(resource, subject.name)

    def is_release(resource: Resource) -> bool | None:
        name = resource.settings.get("name").data if resource.type == releases.RESOURCE else None
        return None if isinstance(name, Unknown) and name.may_be(str(release)) else name == release

    def is_manifest(resource: Resource) -> bool | None:
        objects = manifests.objects_of(resource) if manifests.applies_manifests(resource) else ()
        if any(map(subject.is_it, objects)):
            return True
        names = (
            str(dig(found, "metadata", "name")) for found in objects if found.get("kind") == kind
        )
        unknown = (Unknown(name) for name in names if UNKNOWN_MARK.search(name))
        return None if any(name.may_be(subject.name) for name in unknown) else False

    if kind == NODE_GROUP:
        return groups.WORDS, AppliedGroup, is_group
    if release:
        return (releases.RESOURCE,), AppliedRelease, is_release
    return manifests.types_applying(kind), Applied, is_manifest


def _deployed(
    unit: Applied | Opaque, plan: EvaluatedRoot, resource: Resource | None = None
) -> DeployedSource:
    is_group = resource is not None and resource.type in groups.TYPES
    clusters = [resource.settings.get("cluster_name")] if resource and is_group else plan.clusters
    return DeployedSource(unit, plan.root.folder, root=plan, clusters=clusters)


def _is_deployer(resource: Resource) -> bool:
    return any(found.get("kind") in KINDS for found in manifests.objects_of(resource))


def _place(plan: EvaluatedRoot) -> Place:
    return (plan.failure and plan.failure.place) or Place(plan.root.folder or ".")


def _may_name(name: Value, cluster: str | None) -> bool:
    if isinstance(name.data, Unknown):
        return cluster is None or name.data.may_be(cluster)
    return cluster is None or not isinstance(name.data, str)


def _may_make(plan: EvaluatedRoot, subject: Subject) -> bool:
    """Judge a root that cannot be evaluated by its text, and by the files that it names."""
    layout, folder, kind = plan.root.layout, plan.root.folder, subject.target.kind
    release = subject.marks.annotations.get(RELEASE_NAME)
    word = f'"{subject.name}"' if subject.target.namespace else kind
    if layout.mentions(folder, (f'"{release}"' if release else word,)):
        return True
    named = {layout.files.chart_of(path) or path for path in layout.files.about(subject.target)}
    return any(path in plan.run.reads or layout.leads_to(folder, path) for path in named)
