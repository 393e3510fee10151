"""Which PersistentVolumeClaims could be smaller, and why the others get no resize."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from statistics import linear_regression

from msgspec.structs import replace

from bot.model import keys
from bot.model.history import GROWTH_WINDOW, REVIEW_WINDOW
from bot.model.pods import Owner, Pod
from bot.model.quantity import GIB
from bot.model.report import Claim, VolumeUsage
from bot.model.settings import OPT_IN_LABEL
from bot.model.text import code, money
from bot.model.volumes import Resize, StorageClassReview, VolumeReview
from bot.pricing.disks import Disk, whole_gib
from bot.pricing.prices import cents
from bot.pricing.volumes import type_made_by
from bot.review.volumes.steps import Mounter, VolumeMove, steps_for
from bot.simulation.cluster import Cluster
from bot.simulation.missing_kinds import why_absent

_DEFAULT_TYPE = "gp3"
_SMALLEST_GIB = {"io1": 4, "io2": 4, "st1": 125, "sc1": 125}
_HEADROOM = Fraction(13, 10)
_LEAST_SAVING = Decimal(1)  # in the bill's currency: nodeopt knows no exchange rates


def volumes_in(cluster: Cluster) -> tuple[VolumeReview, ...]:
    """Review every claim: the largest saving first, then the largest claim."""

    def order(review: VolumeReview) -> tuple[Decimal, int, str]:
        saving = review.resize.monthly_saving if review.resize else Decimal(0)
        return -saving, -review.size_bytes, review.claim

    return tuple(sorted(map(_Storage(cluster).review, cluster.report.claims), key=order))


def storage_classes_in(cluster: Cluster) -> tuple[StorageClassReview, ...]:
    """Review every StorageClass, the one that holds the most first."""
    sizes: dict[str | None, list[int]] = defaultdict(list)
    for claim in cluster.report.claims:
        sizes[claim.storage_class].append(claim.size_bytes)
    classes = (
        StorageClassReview(
            name=storage_class.name,
            provisioner=storage_class.provisioner,
            volume_type=type_made_by(storage_class),
            expandable=storage_class.expandable,
            reclaim_policy=storage_class.reclaim_policy,
            claims=len(sizes[storage_class.name]),
            size_bytes=sum(sizes[storage_class.name]),
        )
        for storage_class in cluster.report.storage_classes
    )
    return tuple(sorted(classes, key=lambda review: (-review.size_bytes, review.name)))


class _Storage:
    """A cluster's claims, with what the report and the bill tell of each."""

    def __init__(self, cluster: Cluster) -> None:
        report = cluster.report
        self._cluster, self._report = cluster, report
        self._region = report.region
        self._classes = {
            storage_class.name: storage_class for storage_class in report.storage_classes
        }
        self._volumes = {volume.name: volume for volume in report.volumes}
        self._claims = {(claim.namespace, claim.name): claim for claim in report.claims}
        self._workloads = {
            (workload.namespace, Owner(workload.kind, workload.name)): workload
            for workload in report.workloads
        }
        self._pods: dict[tuple[str, Owner], list[Pod]] = defaultdict(list)
        self._usage: dict[tuple[str, str], list[VolumeUsage]] = defaultdict(list)
        for sample in cluster.history.volumes:
            self._usage[sample.namespace, sample.claim].append(sample)
        self._users: dict[tuple[str, str], set[Owner]] = defaultdict(set)
        self._ephemeral: set[tuple[str, str]] = set()
        for pod in report.pods:
            for name in pod.ephemeral_claims:
                self._ephemeral.add((pod.namespace, name))
            if pod.claims and (owner := pod.workload or pod.controller):
                self._pods[pod.namespace, owner].append(pod)
                for name in pod.claims:
                    self._users[pod.namespace, name].add(owner)

    def review(self, claim: Claim) -> VolumeReview:
        usage = self._usage.get((claim.namespace, claim.name), [])
        peak = max((sample.used_bytes for sample in usage), default=None)
        key = f"{claim.namespace}/{claim.name}"
        review = VolumeReview(key, claim.storage_class, claim.size_bytes, peak)
        result = (
            self._why_not_its_class(claim)
            or self._why_not_its_use(claim)
            or self._why_unmeasured(usage)
            or self._resize(claim, usage)
        )
        if isinstance(result, str):
            return replace(review, declined=result)
        return replace(review, resize=result)

    def _why_not_its_class(self, claim: Claim) -> str | None:
        if claim.storage_class is None:
            return "It has no StorageClass to make a new claim in."
        if "StorageClass" not in self._report.kinds:
            return (
                f"A resize needs StorageClass objects. {why_absent(self._report, 'StorageClass')}"
            )
        name, found = code(claim.storage_class), self._classes.get(claim.storage_class)
        if found is None:
            return f"StorageClass {name} does not exist."
        if found.provisioner.startswith("kubernetes.io/"):
            return f"StorageClass {name} uses the in-tree provisioner {code(found.provisioner)}."
        if found.provisioner not in keys.EBS_DRIVERS:
            return f"StorageClass {name} makes no EBS volumes, so the bill cannot price a resize."
        if not found.expandable:
            return f"StorageClass {name} does not allow expansion, so a smaller claim is stuck."
        return None

    def _why_not_its_use(self, claim: Claim) -> str | None:
        if claim.phase != "Bound":
            return f"It is {code(claim.phase)}, not Bound."
        if (claim.namespace, claim.name) in self._ephemeral:
            return "It is made anew for each pod. Set its size in the pod template."
        if (claim.namespace, claim.name) not in self._users:
            if "Pod" not in self._report.kinds:
                return f"A resize needs Pod objects. {why_absent(self._report, 'Pod')}"
            return "No workload mounts it."
        if claim.block:
            return "It is a raw block volume, whose data cannot be measured or copied as files."
        if not self._cluster.opts_in(claim.namespace):
            return f"Its namespace is not labelled {code(f'{OPT_IN_LABEL}=true')}."
        return None

    def _why_unmeasured(self, usage: Sequence[VolumeUsage]) -> str | None:
        if not usage:
            if reason := self._report.unread.get("VolumeUsage"):
                return f"Its usage is unknown: {code(reason)}."
            return "Its usage is unknown. The agent reads that from Prometheus or the kubelets."
        times = [sample.at for sample in usage]
        if max(times) < (self._report.taken_at or self._cluster.now) - REVIEW_WINDOW:
            return f"Its usage was last measured over {REVIEW_WINDOW.days} days ago."
        if max(times) - min(times) < timedelta(days=1):
            return "Its usage covers less than a day, which cannot show its growth."
        return None

    def _resize(self, claim: Claim, usage: Sequence[VolumeUsage]) -> Resize | str:
        volume_type = type_made_by(self._classes[claim.storage_class or ""]) or _DEFAULT_TYPE
        growth, smallest = _growth_bytes(usage), _SMALLEST_GIB.get(volume_type, 1)
        needed = (max(sample.used_bytes for sample in usage) + growth) * _HEADROOM
        new_gib = max(math.ceil(needed / GIB), smallest)
        if new_gib * GIB >= claim.size_bytes:
            if new_gib == smallest:
                return f"EBS makes no smaller {code(volume_type)} volume."
            return "Its data, growth and headroom need all of it."
        saving, currency = self._saving(claim, volume_type, new_gib), self._cluster.currency
        if saving is None:
            if not self._cluster.has_prices:
                return "There is no bill to price a resize."
            return f"The bill has no {code(volume_type)} storage in this region to price a resize."
        if saving < _LEAST_SAVING:
            return f"A resize would save less than {money(_LEAST_SAVING, currency)} a month."
        users = sorted(self._users[claim.namespace, claim.name], key=str)
        mounters = [self._mounter(claim, owner) for owner in users]
        volume = self._volumes.get(claim.volume or "")
        policy = (volume or self._classes[claim.storage_class or ""]).reclaim_policy
        volume_id = volume.handle if volume else None
        move = VolumeMove(claim, new_gib, mounters, policy, volume_id, self._region)
        return Resize(new_gib, growth, cents(saving), steps_for(move))

    def _mounter(self, claim: Claim, owner: Owner) -> Mounter:
        workload = self._workloads.get((claim.namespace, owner))
        pods = self._pods[claim.namespace, owner]
        policies: dict[str, str | None] = {}
        for name in (name for pod in pods for name in pod.claims):
            mounted = self._claims.get((claim.namespace, name))
            if mounted and mounted.volume:
                volume = self._volumes.get(mounted.volume)
                policies[mounted.volume] = volume.reclaim_policy if volume else None
        return Mounter(
            owner=owner,
            replicas=workload.replicas if workload else None,
            pods=tuple(pod.name for pod in pods if claim.name in pod.claims),
            retention=workload.claim_retention if workload else None,
            volumes=policies,
        )

    def _saving(self, claim: Claim, volume_type: str, new_gib: int) -> Decimal | None:
        volumes = self._cluster.volumes
        volume = volumes.by_name.get(claim.volume or "")
        disk = volumes.disk_of(volume) if volume else None
        today = Disk(disk.volume_type if disk else volume_type, whole_gib(claim.size_bytes))
        old = volumes.monthly_as(volume, today)
        new = volumes.monthly_as(volume, Disk(volume_type, new_gib))
        return None if old is None or new is None else old - new


def _growth_bytes(usage: Sequence[VolumeUsage]) -> int:
    """Return the growth along the line that best fits the daily peaks, or 0 if the data shrinks."""
    ages = [(sample.at - usage[0].at) / GROWTH_WINDOW for sample in usage]
    return max(round(linear_regression(ages, [sample.used_bytes for sample in usage]).slope), 0)
