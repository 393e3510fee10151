"""Which running node group a group in Terraform is, or why that cannot be told."""

from collections.abc import Sequence
from typing import NamedTuple

from bot.model.report import ClusterReport
from bot.model.text import count, names
from bot.sources.diff.terraform.arguments import Group
from bot.sources.formats.terraform import groups


class GroupMatch(NamedTuple):
    name: str  # the live group's, or else one that no live group has
    doubt: str | None = None  # Markdown: why its nodes are not known


def match_of(group: Group, peers: Sequence[Group], report: ClusterReport) -> GroupMatch:
    """Find the nodes of a group that exists. `peers` are its root's groups, itself included."""
    live, address = groups.live_names(report), group.resource.address
    named = {
        peer: [name for name in live if groups.is_named(peer.resource, name)] for peer in peers
    }
    own = named.pop(group)
    twins = [peer for peer, theirs in named.items() if set(theirs) & set(own)]
    if own and not twins:
        return GroupMatch(max(own, key=lambda name: _recency(name, report)))
    if twins:  # blue and green share a prefix, so only their nodes can tell them apart
        rivals, possible = twins, own
    else:
        rivals = [peer for peer, theirs in named.items() if not theirs]
        free = [name for name in live if not any(name in theirs for theirs in named.values())]
        possible = [name for name in free if groups.is_named(group.resource, name) is None]
        if not possible:
            unmatched = [name for name in free if may_be(group, name, report)]
            return GroupMatch(group.definition.name or address, _doubt_of_zero(group, unmatched))
    fitting = [name for name in possible if _fits(group, name, report)]
    taken = [name for name in possible if any(_fits(rival, name, report) for rival in rivals)]
    if not fitting and taken == possible:
        return GroupMatch(address, _doubt_of_zero(group, ()))
    if len(fitting) == 1 and fitting[0] not in taken and (twins or possible == fitting):
        return GroupMatch(fitting[0])
    doubt = f"Its name does not show which live group it is: it may be {names(possible)}."
    return GroupMatch(address, doubt)


def may_be(group: Group, live: str, report: ClusterReport) -> bool:
    """Tell whether a live group of another name has a part of this one's name, or its types."""
    name = (group.definition.name or "").rstrip("-")
    return bool(name and name in live) or not groups.has_drifted(group.resource, report, live)


def new_name(group: Group, report: ClusterReport) -> str:
    """Name a group that is to be created. A generated name is never a live group's."""
    name, is_generated = group.definition.name, group.definition.generated_name
    is_taken = is_generated and any(node.node_group == name for node in report.nodes)
    return group.resource.address if is_taken or not name else name


def _doubt_of_zero(group: Group, unmatched: Sequence[str]) -> str | None:
    """Say why a group that matches no node cannot be taken for scaled to zero."""
    least = group.definition.min_size
    if unmatched:
        return (
            f"No live group has its name. It may be {names(unmatched)}, which nothing else in its "
            "root accounts for."
        )
    if least is None:
        return "No live group has its name, and its `min_size` cannot be read."
    if least > 0:
        return (
            f"No live group has its name, though its `min_size` keeps {count(least, 'node')}. "
            "It may be named otherwise, or not be applied yet."
        )
    return None


def _fits(group: Group, name: str, report: ClusterReport) -> bool:
    if groups.is_named(group.resource, name) is False:
        return False
    written = {key: value for key, value in (group.definition.labels or {}).items() if value}
    nodes = (node for node in report.nodes if node.node_group == name)
    is_labelled = all(written.items() <= node.labels.items() for node in nodes)
    return is_labelled and not groups.has_drifted(group.resource, report, name)


def _recency(name: str, report: ClusterReport) -> tuple[float, str]:
    """Order the generations of a group that is being replaced. A random suffix shows no age."""
    nodes = (node for node in report.nodes if node.node_group == name)
    return min((node.created_at.timestamp() for node in nodes if node.created_at), default=0), name
