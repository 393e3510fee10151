"""The findings that belong to no one pool."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from bot.model import keys
from bot.model.blockers import Blocker
from bot.model.review import Finding
from bot.model.text import count, names
from bot.review.blockers.fix_savings import FixSavings
from bot.review.findings.daemon_sets import pending_daemon_sets
from bot.review.findings.pending import unservable_pods
from bot.review.findings.placeholders import placeholder_pods
from bot.review.findings.reservations import idle_reservations
from bot.review.findings.sprawl import ANY_NODE_RULES
from bot.simulation.cluster import Cluster
from bot.simulation.pod_categories import Unpooled


def outside_pools(cluster: Cluster) -> Iterator[Finding]:
    nodes = Unpooled(cluster)
    for rule in ANY_NODE_RULES:
        yield from rule(nodes)


def provisioners(cluster: Cluster) -> Iterator[Finding]:
    nodes = (node for node in cluster.report.nodes if not node.node_pool)
    launched = [node.labels[keys.PROVISIONER] for node in nodes if keys.PROVISIONER in node.labels]
    if found := {*cluster.report.provisioners, *launched}:
        detail = (
            f"The cluster still has {count(len(found), 'v1alpha5 Provisioner')}, with "
            f"{count(len(launched), 'node')}: {names(found)}. nodeopt neither sizes nor edits "
            "Provisioners, and Karpenter 0.33 dropped them. Migrate to NodePools."
        )
        yield Finding("v1alpha5-provisioner", "notice", None, None, detail)


RULES: tuple[Callable[[Cluster], Iterable[Finding]], ...] = (
    unservable_pods,
    pending_daemon_sets,
    idle_reservations,
    outside_pools,
    provisioners,
)


def cluster_findings(blockers: Sequence[Blocker], freeing: FixSavings) -> tuple[Finding, ...]:
    found = (finding for rule in RULES for finding in rule(freeing.cluster))
    return (*found, *placeholder_pods(blockers, freeing))
