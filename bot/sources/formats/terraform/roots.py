"""Every way in which a repository's Terraform is applied, and what each one declares.

Where nothing says how variable files are passed, these are assumed:

- `common`, `global`, `shared`, `base` and `defaults` lie under each of the others.
- A file lies under those in the folders below it, if none of them sets its variables.
- `prod.tfvars` goes with the workspace `prod`.
- A folder's files go together if their names hold no environment and they share no variable.
- A root's defaults are one more environment if they name a cluster that no variable file does.
"""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from bot.model.settings import SourceMapping
from bot.model.text import code, listed
from bot.sources.files import clean, folder_of, folders_above
from bot.sources.formats.terraform.evaluation import EvaluationScope
from bot.sources.formats.terraform.layout import Layout
from bot.sources.formats.terraform.modules import Module, ModuleInputs
from bot.sources.formats.terraform.remote import called
from bot.sources.formats.terraform.resources import (
    EKS_MODULE,
    GROUP_MODULE,
    PRESUMED_GROUP,
    Resource,
)
from bot.sources.formats.terraform.runs import CHECKOUT, OTHER_WORKSPACE, TerraformRun
from bot.sources.formats.terraform.syntax import parse_file
from bot.sources.formats.terraform.terragrunt import Configuration
from bot.sources.formats.terraform.values import (
    Invalid,
    Value,
    as_text,
    from_plain,
    merged,
    unknown,
)
from bot.sources.formats.units import Edited
from bot.sources.names import environments_in
from bot.sources.refusals import Code, Place, Refused

_MOST_WORKSPACES = 24
_CLUSTER_NAMES = (
    {EKS_MODULE: "cluster_name", "aws_eks_cluster": "name"},
    dict.fromkeys((GROUP_MODULE, PRESUMED_GROUP, "aws_eks_node_group"), "cluster_name"),
    {"data.aws_eks_cluster": "name", "data.aws_eks_cluster_auth": "name"},
)
_COMMON = re.compile(r"_?(common|globals?|shared|base|defaults?)")


@dataclass(frozen=True)
class Root:
    """One state: a root module or a Terragrunt unit, with its variable files and workspace."""

    layout: Layout
    folder: str
    var_files: tuple[str, ...] = ()
    workspace: str = OTHER_WORKSPACE
    terragrunt: str | None = None
    doubts_defaults: bool = False
    watched: str | None = None

    @property
    def label(self) -> str:
        """The words that may tell which cluster it is for."""
        workspace = self.workspace.removeprefix(OTHER_WORKSPACE)
        return " ".join((self.folder, *self.var_files, workspace))

    def __str__(self) -> str:
        if self.terragrunt:
            return code(self.terragrunt)
        given = [*map(code, self.var_files)]
        if self.workspace != OTHER_WORKSPACE:
            given.append(f"the workspace {code(self.workspace)}")
        root = f"the root {code(self.folder or '.')}"
        return f"{root} with {listed(given)}" if given else root

    def plan(self, edited: Edited) -> "EvaluatedRoot":
        run = TerraformRun(
            self.layout,
            edited,
            self.workspace,
            self.folder,
            self.watched,
            doubts_defaults=self.doubts_defaults,
        )
        try:
            resources, cluster = self._evaluate(run)
        except Refused as refused:
            return EvaluatedRoot(self, run, {}, unknown(), refused)
        except (RecursionError, Invalid):
            cause = f"The expressions of {self} nest too deeply, or are not valid."
            return EvaluatedRoot(self, run, {}, unknown(), Refused(Code.UNREADABLE, cause))
        return EvaluatedRoot(
            self, run, {resource.address: resource for resource in resources}, cluster
        )

    def _evaluate(self, run: TerraformRun) -> tuple[list[Resource], Value]:
        paths = (*self.layout.automatic_files(self.folder), *self.var_files)
        layers = [_variables(run, path) for path in paths]
        if not self.terragrunt:
            return _applied(Module(run, self.folder, ModuleInputs.of(_stacked(layers))))
        unit, place = Configuration(run, self.terragrunt), Place(self.terragrunt)
        resources, cluster = self._evaluate_unit(run, unit, layers, place)
        if self.watched:
            resources.append(Resource("generate", "generate", Value(unit.generated()), place))
        return resources, cluster

    def _evaluate_unit(
        self, run: TerraformRun, unit: Configuration, layers: list[Value], place: Place
    ) -> tuple[list[Resource], Value]:
        folder: str | None = self.folder
        if unit.source.data is not None:
            source = run.source = as_text(unit.source.plain)
            is_local = source.startswith(CHECKOUT)
            folder = run.locate(source) if is_local else self.layout.module_at(source, self.folder)
            run.module = self.layout.published(source) if folder is None else folder
        layers = [*layers, *_passed(run, unit.variable_files())]
        if folder is None:
            inputs = _stacked([unit.inputs, *layers])
            return list(called("module", run.source, inputs, place)), unknown()
        own = [_variables(run, path) for path in self.layout.automatic_files(folder)]
        # Many units may be passed one file, and only their modules show which use what.
        is_passed = self.watched in run.reads and ".tfvars" in self.watched
        if not (is_passed or run.opens(folder)):
            return [Resource("module", "module", unit.inputs, place)], unknown()
        inputs = _stacked([unit.inputs, *own, *layers])
        return _applied(Module(run, folder, ModuleInputs.of(inputs), depth=1))


def _stacked(layers: list[Value]) -> Value:
    return layers[0] if len(layers) == 1 else merged(*layers)


def _applied(module: Module) -> tuple[list[Resource], Value]:
    return list(module.resources()), module.cluster_name


@dataclass(frozen=True)
class EvaluatedRoot:
    """What a root declares, as far as it can be evaluated."""

    root: Root
    run: TerraformRun
    resources: dict[str, Resource]
    cluster_variable: Value
    failure: Refused | None = None

    @property
    def clusters(self) -> list[Value]:
        """The names of the clusters that it creates, or else of those that it refers to."""
        for fields in _CLUSTER_NAMES:
            resources = (
                resource for resource in self.resources.values() if resource.type in fields
            )
            if found := [resource.settings.get(fields[resource.type]) for resource in resources]:
                return found
        return [self.cluster_variable]

    def may_read(self, path: str) -> bool:
        if self.failure and folder_of(path) in self.root.layout.reached_from(self.root.folder):
            return True
        return path in self.run.reads


def plans_of(
    layout: Layout, cluster: str | None, mapping: SourceMapping | None
) -> list[EvaluatedRoot]:
    units = [Root(layout, folder_of(path), terragrunt=path) for path in layout.terragrunt_files]
    plans = [unit.plan({}) for unit in units]
    included = {path for plan in plans for path in plan.run.reads - {plan.root.terragrunt}}
    plans = [plan for plan in plans if plan.root.terragrunt not in included]
    driven = {folder for plan in plans for folder in (plan.root.folder, plan.run.module)}
    for folder in layout.roots:
        if folder not in driven:
            own = mapping if mapping and clean(mapping.path) == folder else None
            plans += _with_defaults([*_plans_in(layout, folder, cluster, own)])
    return plans


def bystanders_of(layout: Layout, path: str, words: tuple[str, ...]) -> Iterator[EvaluatedRoot]:
    """Yield the roots that define no pool, but may read the file and have one of the words."""
    whole = layout.whole
    folders = (
        folder
        for folder in whole.roots
        if folder not in layout.relevant and whole.leads_to(folder, path)
    )
    for folder in folders:
        if whole.mentions(folder, words):
            yield from _plans_in(whole, folder, None, None)


def is_mapped(plan: EvaluatedRoot, mapping: SourceMapping) -> bool:
    root = plan.root
    return (
        root.folder == clean(mapping.path)
        and (not mapping.var_files or root.var_files == tuple(map(clean, mapping.var_files)))
        and (mapping.workspace in (None, root.workspace) or not plan.run.uses_workspace)
    )


def _plans_in(
    layout: Layout, folder: str, cluster: str | None, mapping: SourceMapping | None
) -> Iterator[EvaluatedRoot]:
    mapped = tuple(map(clean, mapping.var_files)) if mapping else ()
    for var_files in _variants(layout, folder, mapped):
        plan = Root(layout, folder, var_files).plan({})
        if not plan.run.uses_workspace:
            yield plan
        elif mapping and mapping.workspace and var_files == mapped:
            yield replace(plan.root, workspace=mapping.workspace).plan({})
            if not var_files:
                yield from _workspaces(plan, cluster, mapping.workspace)
        elif var_files and not _COMMON.fullmatch(_environment(var_files[-1])):
            yield replace(plan.root, workspace=_environment(var_files[-1])).plan({})
        else:
            yield from _workspaces(plan, cluster, None)


def _with_defaults(plans: list[EvaluatedRoot]) -> list[EvaluatedRoot]:
    """Add the root with no variable file, if its defaults name a cluster that no file does."""
    if not all(plan.root.var_files and not plan.run.uses_workspace for plan in plans):
        return plans
    bare = replace(plans[0].root, var_files=()).plan({})
    taken = [name.data for plan in plans for name in plan.clusters]
    is_own = all(isinstance(name.data, str) and name.data not in taken for name in bare.clusters)
    return [*plans, bare] if is_own and not bare.run.unset else plans


def _variants(layout: Layout, folder: str, mapped: tuple[str, ...]) -> list[tuple[str, ...]]:
    """List each environment's variable files, on top of any that all of them share."""
    paths = layout.variable_files(folder)
    common = tuple(
        path for path in paths if _is_common(path, paths) or _is_parent(layout, path, paths)
    )
    # `stage/common.tfvars` is not for `prod/eks.tfvars`, if `stage` has a file of its own.
    for_all = {shared for shared in common if not _around(shared, paths)}
    variants = []
    for own in _layered(layout, [path for path in paths if path not in (*common, *mapped)]):
        above = set(folders_above(own[0]))
        under = (shared for shared in common if shared in for_all or folder_of(shared) in above)
        variants.append(tuple(dict.fromkeys((*under, *_inherited(mapped, own[0]), *own))))
    if mapped:
        variants.append(mapped)
    if not variants or layout.automatic_files(folder):
        variants.append(common)
    return list(dict.fromkeys(variants))


def _inherited(mapped: tuple[str, ...], path: str) -> Iterator[str]:
    """Yield the files under a mapped cluster's last one, which lie under its neighbours' too."""
    for lower in mapped[:-1]:
        is_near = posixpath.commonpath([lower, mapped[-1]]) in folders_above(path)
        if is_near and not environments_in(posixpath.basename(lower)):
            yield lower


def _is_common(path: str, paths: list[str]) -> bool:
    """Tell whether a variable file is named as one for all environments.

    Alone in an environment's folder, a file with such a name is that environment.
    """
    is_alone = environments_in(posixpath.basename(folder_of(path))) and not _has_peer(path, paths)
    return bool(_COMMON.fullmatch(_environment(path))) and not is_alone


def _is_parent(layout: Layout, path: str, paths: list[str]) -> bool:
    """Tell whether a file completes those in the folders below it, which lack its variables."""
    names, others = layout.assigned_in(path), _around(path, paths)
    return (
        bool(names)
        and any(folder_of(other) != folder_of(path) for other in others)
        and all(names.isdisjoint(layout.assigned_in(other)) for other in others)
    )


def _around(path: str, paths: list[str]) -> list[str]:
    """List the other files in its folder, and below it."""
    prefix = posixpath.join(folder_of(path), "")
    return [other for other in paths if other != path and other.startswith(prefix)]


def _has_peer(path: str, paths: list[str]) -> bool:
    return any(folder_of(other) == folder_of(path) and other != path for other in paths)


def _layered(layout: Layout, paths: list[str]) -> Iterator[tuple[str, ...]]:
    """Group a folder's files, if they name no environment and share no variable."""
    for _, group in groupby(sorted(paths, key=folder_of), folder_of):
        files = tuple(group)
        names = [layout.assigned_in(path) for path in files]
        is_named = any(environments_in(posixpath.basename(path)) for path in files)
        if all(names) and not is_named and sum(map(len, names)) == len(set().union(*names)):
            yield files
        else:
            yield from ((path,) for path in files)


def _workspaces(
    other: EvaluatedRoot, cluster: str | None, taken: str | None
) -> Iterator[EvaluatedRoot]:
    """Yield the workspaces that the source names, one that gives the cluster, and any other."""
    yield other
    named = sorted(other.run.workspaces - {OTHER_WORKSPACE, taken or ""})
    if len(named) > _MOST_WORKSPACES:
        cause = f"More than {_MOST_WORKSPACES} workspaces use {other.root}."
        yield replace(other, resources={}, failure=Refused(Code.UNREADABLE, cause))
        return
    for name in named:
        yield replace(other.root, workspace=name).plan({})
    for cluster_name in other.clusters:
        head, found, tail = str(cluster_name.data).partition(OTHER_WORKSPACE)
        if found and cluster and cluster.startswith(head) and cluster.endswith(tail):
            name = cluster.removeprefix(head).removesuffix(tail)
            if name not in (*named, taken):
                yield replace(other.root, workspace=name).plan({})
                return


def _environment(path: str) -> str:
    name = posixpath.basename(path).partition(".tfvars")[0].removeprefix("terraform")
    return name.removesuffix(".auto").strip(".-_") or posixpath.basename(folder_of(path))


def _variables(run: TerraformRun, path: str) -> Value:
    """Evaluate a variable file. One that is absent or encrypted could set anything."""
    files = run.layout.files
    if files.links.get(path, path) not in files.paths:
        return unknown()
    source = run.read(path)
    if "\0" in source.text:
        return unknown()
    if path.endswith(".json"):
        return _from_json(source.text)
    return EvaluationScope(run, lambda _: unknown()).settings(parse_file(source))


def _from_json(text: str) -> Value:
    """Read variables with no site to edit: programs write these files, and JSON cannot say so."""
    try:
        data = json.loads(text)
    except ValueError:
        return unknown()
    return from_plain(data) if isinstance(data, dict) else unknown()


def _passed(run: TerraformRun, paths: Sequence[Value]) -> Iterator[Value]:
    for path in paths:
        if not isinstance(path.data, str):
            yield unknown()
        elif (found := run.locate(path.data)) and found in run.layout.files.paths:
            yield _variables(run, found)
