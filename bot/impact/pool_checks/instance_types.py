"""Findings about the instance types that a pool allows."""

from collections.abc import Iterator

from bot.model.review import Finding
from bot.model.text import code, count, listed, names
from bot.simulation.pod_categories import types_field
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool
from bot.simulation.shape import GIB_PER_VCPU_OF, allowed_types, better_category, gib_per_vcpu


def size_pinned(pool: KarpenterPool) -> Iterator[Finding]:
    allowed = allowed_types(pool)
    # A pin on vCPUs can let in a metal type of that size, which Karpenter passes over.
    types = [instance for instance in allowed if not instance.metal] or allowed
    if len({instance.size for instance in types}) != 1:
        return
    only = code(types[0].name) if len(types) == 1 else f"the size {code(types[0].size)}"
    detail = (
        f"The pool allows only {only}, so Karpenter cannot match a node to its pods or move them "
        "to a smaller one. Add smaller sizes and keep this one, so that no running node drifts."
    )
    yield Finding("size-pinned", "saving", "requirements", None, detail)


def node_shape(pool: Pool) -> Iterator[Finding]:
    if not (category := better_category(pool)):
        return
    families = {instance.family for instance in pool.cluster.catalogue.values()}
    siblings = families & {
        f"{category}{instance.generation}{instance.traits}" for instance in pool.instances
    }
    better = names(siblings) or f"a family of category {code(category)}"
    today = names(instance.family for instance in pool.instances)
    cure = (
        f"Allow {better} beside {today}, which drifts no node."
        if isinstance(pool, KarpenterPool)
        else f"Move from {today} to {better}, which replaces the group."
    )
    detail = (
        f"The pods request {gib_per_vcpu(pool):.1f} GiB for each vCPU, nearest to category "
        f"{code(category)} ({GIB_PER_VCPU_OF[category]} GiB), which the pool does not use. {cure}"
    )
    yield Finding("node-shape", "saving", types_field(pool), None, detail)


def mixed_shapes(pool: Pool) -> Iterator[Finding]:
    # Rounded, since c4 has 1.875 GiB for each vCPU and stands in well for c5.
    shapes = {
        (instance.vcpus, round(instance.memory_mib / 1024 / instance.vcpus))
        for instance in pool.instances
    }
    if not isinstance(pool, NodeGroup) or len(shapes) < 2:
        return
    if pool.cluster.autoscaler_of(pool.hosts[0].node) != "cluster-autoscaler":
        return
    types = listed(
        f"{code(instance.name)} ({count(instance.vcpus, 'vCPU')}, "
        f"{instance.memory_mib / 1024:.4g} GiB)"
        for instance in pool.instances
    )
    detail = (
        f"The group mixes {types}. The Cluster Autoscaler plans with one type for the whole group, "
        "so it may not grow for a pod that only a larger type holds, or may add a node that is too "
        "small. Give each shape its own group; changing this list replaces the group."
    )
    yield Finding("mixed-shapes", "reliability", types_field(pool), None, detail)


def burstable_or_flex(pool: Pool) -> Iterator[Finding]:
    families = {
        instance.family for instance in allowed_types(pool) if instance.burstable or instance.flex
    }
    if not families:
        return
    running = sum((h.node.instance_type or "").partition(".")[0] in families for h in pool.hosts)
    consequence = "drifts those nodes" if isinstance(pool, KarpenterPool) else "replaces the group"
    cure = f", which {consequence}" if running else ""
    today = f"runs {count(running, 'such node')}" if running else "runs none today"
    detail = (
        f"The pool allows burstable or flex types ({names(families)}), and {today}. They do not "
        "promise their full vCPUs under steady load, though the scheduler counts on all of them. "
        f"If that is not meant, list the families that you want{cure}."
    )
    yield Finding("burstable-or-flex", "notice", types_field(pool), None, detail)
