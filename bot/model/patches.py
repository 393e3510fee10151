"""A change to a cluster's objects, whoever makes it and whatever file it is written in."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from bot.model.record import Record

NODE_POOL = "NodePool"
NODE_CLASS = "EC2NodeClass"
AUTO_MODE_CLASS = "NodeClass"
NODE_GROUP = "NodeGroup"
WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
BUDGET = "PodDisruptionBudget"
SCALER = "HorizontalPodAutoscaler"
AUTOSCALER = "Autoscaler"  # the settings of Karpenter or the Cluster Autoscaler
VOLUME = "PersistentVolume"
VERSION = "Version"  # of Kubernetes

Path = tuple[str, ...]
# How the deployer carries a patch out. Karpenter's objects always change in place.
Rollout = Literal["in-place", "rolling", "replace"]


class Target(Record, order=True):
    """One object that can be patched."""

    kind: str
    name: str
    namespace: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))

    @classmethod
    def parse(cls, text: str) -> "Target":
        kind, _, place = text.partition("/")
        namespace, _, name = place.partition("/")
        return cls(kind, name, namespace) if name else cls(kind, place)

    @property
    def makes_nodes(self) -> bool:
        return self.kind in (NODE_POOL, NODE_CLASS, NODE_GROUP)


class Patch(Record):
    """One value of a target, before and after. None is a value that is absent.

    The empty path is the whole object, which the patch creates or deletes. The target's module in
    `bot.kinds` defines the other paths, and the type of each value.
    """

    target: Target
    path: Path
    before: object
    after: object
    rollout: Rollout = "in-place"
    like: object = None  # of a new object: the live one whose source is copied for it

    def __hash__(self) -> int:
        return hash((self.target, self.path))  # a whole object holds maps


class Part(Record):
    """Patches that stand or fall together. People accept and decline parts."""

    lever: str
    pool: Target
    patches: tuple[Patch, ...]
    needs: tuple[str, ...] = ()  # the ids of the parts that it builds on
    subject: Target | None = None  # of a lever that has a part for each workload

    @property
    def id(self) -> str:
        return part_id(self.lever, self.subject or self.pool)

    @property
    def name(self) -> str:
        return part_name(self.id)


def part_id(lever: str, target: Target) -> str:
    return f"{lever}:{target}"


def split_part(part: str) -> tuple[str, Target]:
    """Return the lever of a part's id, and its workload or pool."""
    lever, _, target = part.partition(":")
    return lever, Target.parse(target)


def part_name(part: str) -> str:
    """Return what a person calls a part in its pull request: its workload, or else its lever."""
    lever, target = split_part(part)
    return f"{target.namespace}/{target.name}" if target.namespace else lever


def patches_of(parts: Iterable[Part]) -> tuple[Patch, ...]:
    """Join the parts' patches, of which a later one may build on an earlier one."""
    joined: dict[tuple[Target, Path], Patch] = {}
    for part in parts:
        for patch in part.patches:
            first = joined.get((patch.target, patch.path), patch)
            joined[patch.target, patch.path] = replace(patch, before=first.before)
    return tuple(patch for patch in joined.values() if patch.before != patch.after)
