"""Which of a repository's roots are applied to a cluster."""

from collections.abc import Sequence
from functools import cached_property

from bot.model.patches import NODE_GROUP, Target
from bot.model.report import ClusterReport
from bot.sources.deployers.terraform import may_be_ours, names_cluster, switched_on
from bot.sources.diff.objects import live_objects, name_of
from bot.sources.diff.terraform import node_pools
from bot.sources.diff.terraform.arguments import Group
from bot.sources.formats.terraform import groups
from bot.sources.formats.terraform.layout import Layout
from bot.sources.formats.terraform.roots import EvaluatedRoot, is_mapped, plans_of
from bot.sources.mapping import mapping_for, settings_in
from bot.sources.names import shared_words


class State:
    """A root with its variables and workspace, as it bears on one cluster."""

    def __init__(self, plan: EvaluatedRoot, report: ClusterReport) -> None:
        self.plan, self._report, root = plan, report, plan.root
        self.key = (root.folder, root.var_files, root.workspace, root.terragrunt)
        self.words = shared_words(root.label, report.cluster)
        entries = (
            entry
            for entry in settings_in(root.layout.files).sources
            if entry.cluster == report.cluster
        )
        self._is_mapped = any(is_mapped(plan, entry) for entry in entries)
        is_named = names_cluster(plan.clusters, report.cluster)
        self.is_sure = is_named or self._is_mapped
        self.is_possible = self.is_sure or may_be_ours(plan, plan.clusters, report.cluster)

    @cached_property
    def groups(self) -> list[Group]:
        """One root may hold several clusters."""
        own = [
            Group(resource, self.plan)
            for resource in self.plan.resources.values()
            if resource.type in groups.TYPES and resource.settings.get("create").data is not False
        ]
        cluster = self._report.cluster
        if not names_cluster(self.plan.clusters, cluster):
            return own
        names = (group.resource.settings.get("cluster_name").data for group in own)
        pairs = zip(own, names, strict=True)
        return [group for group, name in pairs if name == cluster or not isinstance(name, str)]

    @cached_property
    def running(self) -> set[object]:
        """The live groups, pools and classes that it may define."""
        deployed = (
            node_pools.rendered(*deployer) for deployer in node_pools.deployers_in([self.plan])
        )
        named = {name_of(manifest) for found in deployed for manifest in found or ()}
        return {name for _, name in self._live_groups} | (named & live_objects(self._report).keys())

    @cached_property
    def has_drifted(self) -> bool:
        return any(
            groups.has_drifted(group.resource, self._report, n) for group, n in self._live_groups
        )

    @cached_property
    def _live_groups(self) -> list[tuple[Group, str]]:
        live = groups.live_names(self._report)
        every = ((group, name) for group in self.groups for name in live)
        return [pair for pair in every if groups.is_named(pair[0].resource, pair[1]) is not False]

    def rivals(self, states: Sequence["State"]) -> list["State"]:
        others = (state for state in states if state is not self and state.is_possible)
        return [state for state in others if state.running & self.running]

    def is_ours(self, states: Sequence["State"]) -> bool:
        """Tell whether it names the cluster, or defines what runs and no other root fits better."""
        if self.is_sure or not self.is_possible:
            return self.is_sure
        return bool(self.running) and not any(
            rival.is_sure
            or rival.words > self.words
            or (self.has_drifted and not rival.has_drifted and not self.words > rival.words)
            for rival in self.rivals(states)
        )


def states_in(layout: Layout, report: ClusterReport) -> list[State]:
    entries = [
        entry for entry in settings_in(layout.files).sources if entry.cluster == report.cluster
    ]
    mapping = mapping_for(layout.files, report.cluster, Target(NODE_GROUP, "")) or next(
        iter(entries), None
    )
    states = []
    for plan in plans_of(layout, report.cluster, mapping):
        state = State(plan, report)
        if plan.run.has_switched_off and state.is_possible and not state.running:
            other = State(switched_on(plan), report)
            state = other if other.running else state
        states.append(state)
    return states
