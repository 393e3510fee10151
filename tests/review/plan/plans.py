"""Plans of small clusters whose report lacks nothing."""

from datetime import timedelta

from msgspec.structs import replace

from bot.model import keys
from bot.model.difference import ClassChange, Difference, PoolChange
from bot.model.history import History
from bot.model.settings import Settings
from bot.review.plan import plan_for
from bot.simulation.cluster import Cluster
from tests.support.objects import (
    NOW,
    ZONES,
    container,
    flat,
    node,
    node_class,
    node_pool,
    replicas,
    report,
    resource,
)
from tests.support.reviews import BILL

STALE_AFTER = timedelta(hours=6)
KINDS = (
    "Node",
    "Pod",
    "NodePool",
    "NodeClaim",
    "EC2NodeClass",
    "PodDisruptionBudget",
    "Deployment",
)
NODES = [node(name, zone=zone) for name, zone in zip("abc", ZONES, strict=True)]
WEB = replicas("web", "abc", cpu="3")  # each fills its node
SHOP = [node_pool(), node_class(), NODES, WEB]
TAINT = {"taints": [{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]}
ROLLS = {"labels": {"rolled": "1"}}  # drifts every node, and changes nothing else


def with_host_data():
    """The fields of a pod that writes to a folder of its node."""
    mount = {"name": "data", "mountPath": "/data"}
    return {
        "volumes": [{"name": "data", "hostPath": {"path": "/mnt/db"}}],
        "containers": [container(requests={"cpu": "100m", "memory": "1Gi"}, volumeMounts=[mount])],
    }


def claim(of, without=(), **spec):
    name, labels = of["metadata"]["name"], of["metadata"]["labels"]
    metadata = {"labels": {k: v for k, v in labels.items() if k not in (*without, keys.HOSTNAME)}}
    return resource(
        "karpenter.sh/v1",
        "NodeClaim",
        name,
        metadata=metadata,
        spec=spec,
        status={"nodeName": name},
    )


def change(before, after, faults=()):
    some = before or after
    is_pool = some["kind"] == "NodePool"

    def record(found):
        parsed = report(found) if found else None
        return parsed and (parsed.node_pools if is_pool else parsed.node_classes)[0]

    fields = (some["metadata"]["name"], record(before), record(after), faults)
    if is_pool:
        return Difference(pools=(PoolChange(*fields),))
    return Difference(classes=(ClassChange(*fields),))


def edit(*args, **fields):
    return change(node_pool(), node_pool(*args, **fields))


def requiring(lists=None, *extra):
    return edit("general", lists, extra=extra)


def week_of(*objects, bill=BILL, now=NOW, without=(), earlier=(), prices=None, **settings):
    """The newest cluster, and all the week's reports."""

    def whole(found):
        return replace(found, kinds=tuple(sorted({*found.kinds, *KINDS} - set(without))))

    found = report(*(o for o in flat(objects or SHOP) if o["kind"] not in without))
    reports = [*map(whole, earlier), replace(whole(found), taken_at=NOW)]
    history = History.of(reports)
    return Cluster(reports[-1], history, bill, Settings(**settings), now, prices), reports


def plan(difference, *objects, **options):
    cluster, reports = week_of(*objects, **options)
    return plan_for("prod", difference, cluster, STALE_AFTER, reports)


def effects(found):
    return [effect for part in (*found.pools, *found.workloads) for effect in part.effects]


def codes(found, level=None):
    return {effect.code for effect in effects(found) if level in (None, effect.level)}


def subjects(found, code, level=None):
    """All that the effects with this code name. It fails if there is none."""
    chosen = [e for e in effects(found) if e.code == code and level in (None, e.level)]
    assert chosen, f"no {code} among {effects(found)}"
    return {subject for effect in chosen for subject in effect.subjects}


def said(found, code):
    details = [effect.detail for effect in effects(found) if effect.code == code]
    assert details, f"no {code} among {effects(found)}"
    return " ".join(details)
