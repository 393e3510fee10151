"""The commands that move a claim's data to a smaller one, since EBS cannot shrink a volume."""

import hashlib
import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from bot.model.pods import Owner
from bot.model.record import Record
from bot.model.report import Claim, ClaimRetention
from bot.model.text import code
from bot.model.volumes import ResizeStep

_SCALABLE = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Rollout")
_COPY_IMAGE = "public.ecr.aws/docker/library/debian:stable-slim"
_LONGEST_NAME = 63


class Mounter(Record):
    """A workload that mounts the claim."""

    owner: Owner
    replicas: int | None
    pods: tuple[str, ...]  # those that mount it
    retention: ClaimRetention | None
    # The reclaim policy of each volume that its pods mount. None is unknown.
    volumes: Mapping[str, str | None]

    @property
    def may_delete_claims(self) -> bool:
        """Whether scaling it down would delete its pods' claims, or nothing says otherwise."""
        keeps_them = self.retention is not None and self.retention.when_scaled == "Retain"
        return self.owner.kind == "StatefulSet" and not keeps_them


class VolumeMove(Record):
    claim: Claim
    new_gib: int
    mounters: Sequence[Mounter]
    reclaim_policy: str
    volume_id: str | None
    region: str | None

    @property
    def new_claim(self) -> str:
        return self.named(f"{self.new_gib}gi")

    def named(self, suffix: str) -> str:
        name = f"{self.claim.name}-{suffix}"
        if len(name) <= _LONGEST_NAME:
            return name
        # Cutting drops the ordinal, and two claims must not be copied into one.
        digest = hashlib.sha256(self.claim.name.encode()).hexdigest()[:8]
        stem = self.claim.name[: _LONGEST_NAME - len(suffix) - len(digest) - 2].rstrip("-.")
        return f"{stem}-{digest}-{suffix}"

    def volumes_at_risk(self) -> dict[str, str | None]:
        """Return the other volumes that a StatefulSet's claims would take with them."""
        return {
            volume: policy
            for mounter in self.mounters
            if mounter.may_delete_claims
            for volume, policy in sorted(mounter.volumes.items())
            if policy != "Retain" and volume != self.claim.volume
        }

    def kubectl(self, *words: str) -> str:
        return shlex.join(["kubectl", "-n", self.claim.namespace, *words])


def steps_for(move: VolumeMove) -> tuple[ResizeStep, ...]:
    create = ResizeStep(f"Create a claim of {move.new_gib} GiB.", (_create(move, move.new_claim),))
    if templated := _claim_template(move):
        switch = _take_over_the_name(move, *templated)
    else:
        switch = _point_at_the_new_claim(move)
    return (
        _retain_volumes(move),
        create,
        *(_stop(move, mounter) for mounter in move.mounters),
        _copy(move),
        *switch,
        *(_start(move, mounter) for mounter in move.mounters),
        *_release_other_volumes(move),
        _delete_old(move, claim_is_gone=bool(templated)),
    )


def _claim_template(move: VolumeMove) -> tuple[Mounter, str] | None:
    """Return the StatefulSet and the template of a claim named `<template>-<set>-<ordinal>`."""
    for mounter in move.mounters:
        named = re.fullmatch(rf"(.+)-{re.escape(mounter.owner.name)}-\d+", move.claim.name)
        if mounter.owner.kind == "StatefulSet" and named:
            return mounter, named[1]
    return None


def _retain_volumes(move: VolumeMove) -> ResizeStep:
    """Keep the old volume: a later step, or a sync that prunes, deletes its claim early."""
    others = move.volumes_at_risk()
    also = ", and the StatefulSet's other volumes in case their claims go" if others else ""
    volumes = shlex.join([move.claim.volume or "", *others])
    return ResizeStep(
        f"Keep the old volume as a way back{also}.", (_set_policy(volumes, "Retain"),)
    )


def _release_other_volumes(move: VolumeMove) -> Iterator[ResizeStep]:
    volumes = [volume for volume, policy in move.volumes_at_risk().items() if policy == "Delete"]
    if volumes:
        check = shlex.join(["kubectl", "get", "pv", *volumes, "-o", "jsonpath={..phase}"])
        all_bound = shlex.quote(" ".join(["Bound"] * len(volumes)))
        yield ResizeStep(
            "Give the other volumes their reclaim policy back. This does nothing unless all are "
            "still bound, since it would delete one that has lost its claim.",
            (f'[ "$({check})" = {all_bound} ] && {_set_policy(shlex.join(volumes), "Delete")}',),
        )


def _stop(move: VolumeMove, mounter: Mounter) -> ResizeStep:
    pause = "after pausing any GitOps sync or operator that would start it"
    if not mounter.may_delete_claims:
        return ResizeStep(f"Stop {code(mounter.owner)}, {pause}.", _scale(move, mounter, 0))
    sets = "it sets" if mounter.retention else "the report does not say whether it sets"
    return ResizeStep(
        f"Stop the pods of {code(mounter.owner)} that mount the claim, {pause}. Do not scale it "
        f"down: {sets} {code('whenScaled: Delete')}, which deletes the claims of the pods that go. "
        "Note its replicas, then delete the StatefulSet alone. Its other pods keep running.",
        (
            move.kubectl("get", "statefulset", mounter.owner.name),
            f"{_orphan(move, mounter)} && {move.kubectl('delete', 'pod', *mounter.pods)}",
        ),
    )


def _start(move: VolumeMove, mounter: Mounter) -> ResizeStep:
    if mounter.may_delete_claims:
        return ResizeStep(
            f"Apply the source of {code(mounter.owner)} again, and check its data. Set "
            f"{code('replicas')} there to the number that you noted, even if an autoscaler "
            "manages it: a lower one would delete claims."
        )
    what = f"Start {code(mounter.owner)} and check its data."
    return ResizeStep(what, _scale(move, mounter, mounter.replicas))


def _scale(move: VolumeMove, mounter: Mounter, replicas: int | None) -> tuple[str, ...]:
    owner = mounter.owner
    if owner.kind not in _SCALABLE or replicas is None:
        return ()
    return (move.kubectl("scale", f"{owner.kind.lower()}/{owner.name}", f"--replicas={replicas}"),)


def _orphan(move: VolumeMove, mounter: Mounter) -> str:
    """Delete the StatefulSet alone. That frees its claims too, even from `whenDeleted: Delete`."""
    return move.kubectl("delete", "statefulset", mounter.owner.name, "--cascade=orphan")


def _copy(move: VolumeMove) -> ResizeStep:
    pod, claims = move.named("copy"), {"old": move.claim.name, "new": move.new_claim}
    container = {
        "name": "copy",
        "image": _COPY_IMAGE,
        "command": ["cp", "-a", "/old/.", "/new/"],
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in claims],
    }
    spec = {
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": [
            {"name": name, "persistentVolumeClaim": {"claimName": claim}}
            for name, claim in claims.items()
        ],
    }
    done = "--for=jsonpath={.status.phase}=Succeeded"
    wait = move.kubectl("wait", f"pod/{pod}", done, "--timeout=24h")
    return ResizeStep(
        "Once its pods are gone, copy the data. Go on only if the copy succeeds.",
        (_created(move, "Pod", pod, spec), f"{wait} && {move.kubectl('delete', 'pod', pod)}"),
    )


def _point_at_the_new_claim(move: VolumeMove) -> Iterator[ResizeStep]:
    for mounter in move.mounters:
        apply = "Do not apply it yet." if mounter.may_delete_claims else "Apply it."
        yield ResizeStep(
            f"In the source of {code(mounter.owner)}, change "
            f"{code(f'claimName: {move.claim.name}')} to {code(move.new_claim)}, and declare that "
            f"claim in place of the old one. {apply}"
        )


def _take_over_the_name(move: VolumeMove, mounter: Mounter, template: str) -> Iterator[ResizeStep]:
    find = move.kubectl("get", "pvc", move.new_claim, "-o", "jsonpath={.spec.volumeName}")
    reserve = {"namespace": move.claim.namespace, "name": move.claim.name}
    claim_ref = {"spec": {"claimRef": reserve | {"uid": None, "resourceVersion": None}}}
    delete = move.kubectl("delete", "pvc", move.new_claim, move.claim.name)
    both_volumes = f'"$PV" {shlex.quote(move.claim.volume or "")}'
    yield ResizeStep(
        "Give the new volume the old claim's name, by which the StatefulSet finds it.",
        (
            f"PV=$({find})",
            " && ".join([_set_policy(both_volumes, "Retain"), delete]),
            f'kubectl patch pv "$PV" -p {shlex.quote(json.dumps(claim_ref))}',
            _create(move, move.claim.name),
            _set_policy('"$PV"', move.reclaim_policy),
        ),
    )
    lower = (
        f"For future replicas, lower the size of {code(template)} in "
        f"{code('volumeClaimTemplates')} to what its largest claim needs."
    )
    if mounter.may_delete_claims:
        yield ResizeStep(lower)
    else:
        yield ResizeStep(
            f"{lower} The field is immutable: delete the StatefulSet alone, then apply its source "
            "again.",
            (_orphan(move, mounter),),
        )


def _delete_old(move: VolumeMove, *, claim_is_gone: bool) -> ResizeStep:
    volume = move.claim.volume or ""
    delete_claim = move.kubectl("delete", "pvc", move.claim.name, "--ignore-not-found")
    claim = () if claim_is_gone else (delete_claim,)
    if move.reclaim_policy != "Retain":
        return ResizeStep(
            "Delete the old volume. This cannot be undone.",
            (" && ".join([*claim, _set_policy(shlex.quote(volume), "Delete")]),),
        )
    region = ["--region", move.region] if move.region else []
    aws = ["aws", "ec2", "delete-volume", *region, "--volume-id", move.volume_id or ""]
    return ResizeStep(
        f"Delete the old volume, in EC2 too: under {code('reclaimPolicy: Retain')} it outlives its "
        "claim and stays on the bill. This cannot be undone.",
        (
            *claim,
            shlex.join(["kubectl", "delete", "pv", volume]),
            *([shlex.join(aws)] if move.volume_id else []),
        ),
    )


def _set_policy(quoted_volumes: str, policy: str) -> str:
    patch = json.dumps({"spec": {"persistentVolumeReclaimPolicy": policy}})
    return f"kubectl patch pv {quoted_volumes} -p {shlex.quote(patch)}"


def _create(move: VolumeMove, name: str) -> str:
    spec = {
        "storageClassName": move.claim.storage_class,
        "accessModes": move.claim.access_modes or ("ReadWriteOnce",),
        "resources": {"requests": {"storage": f"{move.new_gib}Gi"}},
    }
    return _created(move, "PersistentVolumeClaim", name, spec)


def _created(move: VolumeMove, kind: str, name: str, spec: Mapping[str, object]) -> str:
    manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    return f"echo {shlex.quote(json.dumps(manifest))} | {move.kubectl('create', '-f', '-')}"
