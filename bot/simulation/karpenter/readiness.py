"""What stops a NodePool from launching any node: its own state, or its class's."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from bot.model import keys
from bot.model.duration import NEVER, in_words, parse_timer
from bot.model.karpenter import NodeClass, NodePool, NodePoolSpec
from bot.model.nodes import StatusCondition
from bot.model.notes import Note, about
from bot.model.report import ClusterReport
from bot.model.text import code, listed, names
from bot.simulation.cluster import Cluster
from bot.simulation.pod_categories import age

MISSING_CLASS = "missing-class"
LIFETIME_LIMIT = "lifetime-limit"

_NO_AMI = "no-ami"
_AUTO_MODE_GRACE = "24h"  # which EKS gives the NodeClaims of a pool that sets none
_AUTO_MODE_LIFETIME = timedelta(days=21)
_LAST_WITH_AL2 = 32
_FIRST_WITH_WINDOWS_2025 = 35


def stoppages(pool: NodePool, cluster: Cluster) -> list[Note]:
    """Return each reason why the pool can launch no node. The cluster may be a patched one."""
    node_class = class_of(pool, cluster.report)
    if node_class is None:
        of_class = list(_missing_class(pool, cluster))
    else:
        of_class = [
            *_refused_alias(node_class, cluster.report),
            *_unready_class(node_class, cluster),
            *_no_ami(pool, node_class, cluster),
        ]
    too_long = () if pool.built_in else _lives_too_long(pool)  # EKS answers for its own
    return [*of_class, *_unready_pool(pool, cluster, bool(of_class)), *too_long]


def is_unready(pool: NodePool, cluster: Cluster) -> bool:
    """Tell whether Karpenter knows that the pool is stopped, and so leaves it out of its plans."""
    return any(note.code not in (_NO_AMI, LIFETIME_LIMIT) for note in stoppages(pool, cluster))


def class_of(pool: NodePool, report: ClusterReport) -> NodeClass | None:
    """Return the class that the pool names, if the report has it."""
    classes = report.auto_mode_classes if pool.spec.auto_mode else report.node_classes
    return next((found for found in classes if found.name == pool.spec.node_class), None)


def ami_architectures(pool: NodePool, report: ClusterReport) -> set[str] | None:
    """Return the architectures that the pool's class has an AMI for, or None if that is unknown."""
    node_class = class_of(pool, report)
    if node_class is None:
        return None
    if node_class.ami_family.startswith("Windows"):
        return {"amd64"}
    amis = node_class.amis
    if not amis and (terms := node_class.digests.get("amiSelectorTerms")):
        # A new class has no status yet, but finds what another with the same terms found.
        twins = (c for c in report.node_classes if c.digests.get("amiSelectorTerms") == terms)
        amis = next((twin.amis for twin in twins if twin.amis), None)
    if not amis or not all(ami.architectures for ami in amis):
        return None
    return {architecture for ami in amis for architecture in ami.architectures}


def has_no_types(pool: NodePool, cluster: Cluster) -> bool:
    """Tell whether Karpenter cannot list the pool's types, and so disrupts none of its nodes.

    That takes a class with subnets (providers/instancetype/instancetype.go).
    """
    if node_class := class_of(pool, cluster.report):
        return any(unmet.type == "SubnetsReady" for unmet in _unmet(node_class.conditions))
    return any(_missing_class(pool, cluster))


def grace_of(spec: NodePoolSpec) -> str | None:
    """Return the `terminationGracePeriod` of the pool's next node."""
    return spec.termination_grace_period or (_AUTO_MODE_GRACE if spec.auto_mode else None)


def _stop(name: str, text: str, *subjects: str) -> Note:
    return Note("validity", "failure", name, text, about(subjects))


def _kind(pool: NodePool) -> str:
    return "NodeClass" if pool.spec.auto_mode else "EC2NodeClass"


def _missing_class(pool: NodePool, cluster: Cluster) -> Iterator[Note]:
    # A dump may hold only some classes, and the pool's own condition knows better.
    is_found = _is_true("NodeClassReady", _conditions_of(pool, cluster))
    if _kind(pool) in cluster.report.kinds and not is_found:
        name = pool.spec.node_class
        text = f"`nodeClassRef` names {code(name)}, and there is no such {_kind(pool)}."
        yield _stop(MISSING_CLASS, text, name)


def _refused_alias(node_class: NodeClass, report: ClusterReport) -> Iterator[Note]:
    """Follow providers/amifamily/ami.go. The control plane is no older than any kubelet."""
    alias = node_class.ami_alias or ""
    family = alias.partition("@")[0]
    if family not in ("al2", "windows2025"):
        return
    minor = report.kubernetes_minor
    if minor is None:
        return
    if family == "al2" and minor > _LAST_WITH_AL2:
        rule, cure = f"after Kubernetes 1.{_LAST_WITH_AL2}", "Use `al2023` or `bottlerocket`"
    elif family == "windows2025" and minor < _FIRST_WITH_WINDOWS_2025:
        if _is_true("AMIsReady", node_class.conditions):  # so the control plane is ahead
            return
        rule = f"before Kubernetes 1.{_FIRST_WITH_WINDOWS_2025}"
        cure = "Use `windows2022`, or upgrade the cluster first"
    else:
        return
    text = (
        f"Karpenter refuses the alias {code(alias)} {rule}, and the newest kubelet here is "
        f"1.{minor}, so the class {code(node_class.name)} cannot be Ready. {cure}."
    )
    yield _stop("alias-refused", text, alias)


def _unready_class(node_class: NodeClass, cluster: Cluster) -> Iterator[Note]:
    """Stop a pool whose class is not Ready (cloudprovider/cloudprovider.go)."""
    if unmet := _unmet(node_class.conditions):
        text = f"The node class {code(node_class.name)} {_not_ready(unmet, cluster)}."
        yield _stop("class-not-ready", text, node_class.name)


def _no_ami(pool: NodePool, node_class: NodeClass, cluster: Cluster) -> Iterator[Note]:
    """Stop a pool whose types match no AMI (providers/amifamily/resolver.go)."""
    named = f"The node class {code(node_class.name)}"
    system = "windows" if node_class.ami_family.startswith("Windows") else "linux"
    for entry in pool.spec.requirements if node_class.ami_family != "Custom" else ():
        if entry.key == keys.OS and not entry.allows(system):
            text = f"{named} has AMIs for {code(system)} only, and the pool needs {code(entry)}."
            yield _stop(_NO_AMI, text, keys.OS)
            return
    booted = ami_architectures(pool, cluster.report)
    if booted is None:
        return
    wanted = cluster.launchers[pool.name].architectures()
    if wanted and wanted.isdisjoint(booted):
        ids = f" ({names((ami.id for ami in node_class.amis), 3)})" if node_class.amis else ""
        text = (
            f"{named} has an AMI only for {names(booted)}{ids}, and the pool allows only "
            f"{names(wanted)}. Select an AMI for that in `amiSelectorTerms`."
        )
        yield _stop(_NO_AMI, text, *wanted)


def _unready_pool(pool: NodePool, cluster: Cluster, blames_class: bool) -> Iterator[Note]:
    """Stop a pool that is not Ready, which Karpenter skips (provisioning/provisioner.go)."""
    unmet = _unmet(_conditions_of(pool, cluster))
    if blames_class:
        unmet = [condition for condition in unmet if condition.type == "ValidationSucceeded"]
    if unmet:
        text = f"The NodePool {code(pool.name)} {_not_ready(unmet, cluster)}."
        yield _stop("pool-not-ready", text, pool.name)


def _lives_too_long(pool: NodePool) -> Iterator[Note]:
    spec = pool.spec
    if not spec.auto_mode or pool.built_in:  # EKS does not reject its own
        return
    grace, life = grace_of(spec) or _AUTO_MODE_GRACE, parse_timer(spec.expire_after)
    try:
        left = _AUTO_MODE_LIFETIME - parse_timer(grace)
    except (ValueError, OverflowError):  # the schema's rules speak of that
        return
    if life == NEVER or life > left:
        default = "" if spec.termination_grace_period else " by default"
        hours = left // timedelta(hours=1)
        cure = f"Set `expireAfter` to {hours}h or less" if hours > 0 else "Shorten both"
        text = (
            f"EKS Auto Mode rejects a NodePool whose `expireAfter` ({code(spec.expire_after)}) and "
            f"`terminationGracePeriod` ({code(grace)}{default}) add up to over 21 days. {cure}."
        )
        yield _stop(LIFETIME_LIMIT, text, "expireAfter")


def _conditions_of(pool: NodePool, cluster: Cluster) -> list[StatusCondition]:
    """Return those of the conditions behind the pool's Ready that a change leaves standing."""
    today = (cluster.unpatched or cluster).report
    live = today.node_pool(pool.name)
    if live is None:
        return []
    standing = []
    old, new = live.spec, pool.spec
    if (old.node_class, class_of(live, today)) == (new.node_class, class_of(pool, cluster.report)):
        standing.append("NodeClassReady")
    if (old.requirements, old.labels, old.taints, old.startup_taints) == (
        new.requirements,
        new.labels,
        new.taints,
        new.startup_taints,
    ):
        standing.append("ValidationSucceeded")
    if len(standing) == 2:
        standing.append("Ready")
    return [condition for condition in live.conditions or () if condition.type in standing]


def _is_true(name: str, conditions: Sequence[StatusCondition] | None) -> bool:
    return any((found.type, found.status) == (name, "True") for found in conditions or ())


def _unmet(conditions: Sequence[StatusCondition] | None) -> list[StatusCondition]:
    """Return the conditions that keep Ready from being true, or Ready itself if none does."""
    if _is_true("Ready", conditions):
        return []
    unmet = [condition for condition in conditions or () if condition.status != "True"]
    return [condition for condition in unmet if condition.type != "Ready"] or unmet


def _not_ready(unmet: Sequence[StatusCondition], cluster: Cluster) -> str:
    longest = max(age(condition.since, cluster) for condition in unmet)
    state = f"has not been Ready for {in_words(longest)}" if longest else "is not Ready"
    quotes = []
    for condition in unmet:
        why = condition.message or condition.reason
        quote = code(f"{condition.type}={condition.status}")
        quotes.append(f"{quote} ({code(why)})" if why else quote)
    return f"{state}: {listed(quotes, 3)}"
