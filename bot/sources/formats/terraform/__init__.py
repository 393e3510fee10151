"""Managed node groups and NodePools that Terraform defines. Terraform itself is never run.

`layout` finds the roots, and `roots` evaluates each through `modules` and `evaluation`. A value
keeps the sites that could change it (`values`). `owners` picks the resource, `rewrites` proposes
edits at those sites, and `trials` keeps the first that changes none of the `readers`.
"""

from collections.abc import Sequence
from contextlib import suppress

from bot.model.changes import Change
from bot.model.edits import Edit
from bot.model.errors import InputError
from bot.model.karpenter import NodePool
from bot.model.node_groups import GroupDefinition
from bot.model.report import ClusterReport
from bot.sources.deployers.deployed import DeployedSource
from bot.sources.deployers.marks import RELEASE_NAME, is_managed_by
from bot.sources.files import HCL_SUFFIXES, Files
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.terraform import groups, pools, releases
from bot.sources.formats.terraform.owners import Search
from bot.sources.formats.terraform.roots import Plan
from bot.sources.index.readers import as_reader, check_alone
from bot.sources.index.source_index import SourceIndex
from bot.sources.names import is_copy
from bot.sources.refusals import Place, Refused
from bot.sources.unreadable import check_none_oversized

__all__ = ["edit_node_group", "edit_node_pool", "group_definitions"]


def edit_node_group(
    report: ClusterReport, name: str, changes: Sequence[Change], repositories: Sequence[Files]
) -> Edit:
    wanted = groups.wanted_by(changes)
    search = Search(repositories, report.cluster, groups.WORDS)
    edit = groups.edit(groups.owner_of(search, report, name, wanted), wanted)
    _check_not_deployed_too(edit, SourceIndex(report, [], repositories))
    return edit


def group_definitions(
    report: ClusterReport, repositories: Sequence[Files]
) -> dict[str, GroupDefinition]:
    """By the live group's name. A group that cannot be found is left out."""
    found: dict[str, GroupDefinition] = {}
    names = groups.live_names(report)
    with suppress(InputError, Refused):
        check_none_oversized(repositories if names else ())
        search = Search(repositories if names else (), report.cluster, groups.WORDS)
        for name in names:
            with suppress(Refused):
                found[name] = groups.definition_of(
                    groups.owner_of(search, report, name, {}).resource
                )
    return found


def edit_node_pool(
    report: ClusterReport, live: NodePool, changes: Sequence[Change], repositories: Sequence[Files]
) -> Edit | None:
    """None when no Terraform defines the pool."""
    if release := live.marks.annotations.get(RELEASE_NAME):
        search = Search(repositories, report.cluster, (releases.RESOURCE,))
        owner = search.owner(live.name, lambda p: releases.candidates(p, release, live, changes))
        edit = releases.edit(owner, live, changes) if owner else None
    else:
        search = Search(repositories, report.cluster, tuple(pools.BODIES))
        # With a manifest in sight, a block that is switched off may be the pool's old home.
        is_ours = is_managed_by(live.marks, "terraform") or not any(
            path.endswith((".yaml", ".yml"))
            for each in repositories
            for path in each.declaring("NodePool")
        )
        owner = search.owner(live.name, lambda p: pools.candidates(p, live, changes), is_ours)
        edit = pools.edit(owner, live.name, changes) if owner else None
    if edit:
        _check_not_deployed_too(edit, SourceIndex(report, [live], repositories))
        return edit
    for plan in search.failed:
        if plan.failure and _may_make_pools(plan, release):
            raise plan.failure
    return None


def _may_make_pools(plan: Plan, release: str | None) -> bool:
    """Judge a root that cannot be evaluated by its text, and by the files that it names."""
    layout, folder = plan.root.layout, plan.root.folder
    if layout.mentions(folder, (f'"{release}"',) if release else ("NodePool",)):
        return True
    declaring = layout.files.declaring("NodePool")
    named = {layout.files.chart_of(path) or path for path in declaring}
    return any(path in plan.run.reads or layout.leads_to(folder, path) for path in named)


def _check_not_deployed_too(edit: Edit, index: SourceIndex) -> None:
    """Argo CD, Flux, helmfile or an overlay may take the same file to another cluster."""
    for changed in edit.files:
        if not changed.path.endswith(HCL_SUFFIXES):
            deployed = (e for e in index.deployments if _is_deployed(e, index.report))
            units = (as_reader(each, [changed.path]).unit for each in deployed)
            check_alone(
                Place(changed.path), [u for u in units if u.files.checkout == edit.checkout]
            )


def _is_deployed(deployment: DeployedSource, report: ClusterReport) -> bool:
    """A chart or a manifest that is only guessed at is the one that Terraform applies."""
    is_overlay = isinstance(deployment.unit, Overlay) and not is_copy(deployment, report.cluster)
    return is_overlay or not deployment.is_guess
