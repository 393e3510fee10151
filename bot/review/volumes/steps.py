"""The commands that move a claim's data to a smaller one, since EBS cannot shrink a volume."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping

from bot.model.pods import Owner
from bot.model.record import Record
from bot.model.report import Claim
from bot.model.text import code
from bot.model.volumes import Step

_SCALABLE = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Rollout")
_COPY_IMAGE = "public.ecr.aws/docker/library/debian:stable-slim"
_LONGEST_NAME = 63


class Move(Record):
    claim: Claim
    new_gib: int
    replicas: Mapping[Owner, int | None]  # of each workload that mounts the claim
    reclaim_policy: str
    volume_id: str | None
    region: str | None

    @property
    def new_claim(self) -> str:
        return self.named(f"{self.new_gib}gi")

    def named(self, suffix: str) -> str:
        stem = self.claim.name[: _LONGEST_NAME - len(suffix) - 1].rstrip("-.")
        return f"{stem}-{suffix}"

    def kubectl(self, *words: str) -> str:
        return shlex.join(["kubectl", "-n", self.claim.namespace, *words])


def steps_for(move: Move) -> tuple[Step, ...]:
    create = Step(f"Create a claim of {move.new_gib} GiB.", (_create(move, move.new_claim),))
    if templated := _claim_template(move):
        switch = _take_over_the_name(move, *templated)
    else:
        switch = _point_at_the_new_claim(move)
    guard = [_keep_old_volume(move)] if templated else []
    return (
        *guard,
        create,
        *_stop(move),
        _copy(move),
        *switch,
        *_start(move),
        _delete_old(move, claim_is_gone=bool(templated)),
    )


def _claim_template(move: Move) -> tuple[Owner, str] | None:
    """A StatefulSet names a claim `<template>-<set>-<ordinal>`."""
    for owner in move.replicas:
        named = re.fullmatch(rf"(.+)-{re.escape(owner.name)}-\d+", move.claim.name)
        if owner.kind == "StatefulSet" and named:
            return owner, named[1]
    return None


def _keep_old_volume(move: Move) -> Step:
    return Step(
        "Keep the old volume as a way back. Check too that the StatefulSet does not set "
        f"{code('persistentVolumeClaimRetentionPolicy')} to {code('Delete')}: these steps would "
        "then delete the claims of all its pods.",
        (_set_policy(shlex.quote(move.claim.volume or ""), "Retain"),),
    )


def _stop(move: Move) -> Iterator[Step]:
    for owner in move.replicas:
        what = f"Stop {code(owner)}, after pausing any GitOps sync or operator that would start it."
        yield Step(what, _scale(move, owner, 0))


def _start(move: Move) -> Iterator[Step]:
    for owner, replicas in move.replicas.items():
        yield Step(f"Start {code(owner)} and check its data.", _scale(move, owner, replicas))


def _scale(move: Move, owner: Owner, replicas: int | None) -> tuple[str, ...]:
    if owner.kind not in _SCALABLE or replicas is None:
        return ()
    return (move.kubectl("scale", f"{owner.kind.lower()}/{owner.name}", f"--replicas={replicas}"),)


def _copy(move: Move) -> Step:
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
    return Step(
        "Once its pods are gone, copy the data. Go on only if the copy succeeds.",
        (_created(move, "Pod", pod, spec), f"{wait} && {move.kubectl('delete', 'pod', pod)}"),
    )


def _point_at_the_new_claim(move: Move) -> Iterator[Step]:
    for owner in move.replicas:
        yield Step(
            f"In the source of {code(owner)}, change {code(f'claimName: {move.claim.name}')} to "
            f"{code(move.new_claim)}, declare that claim in place of the old one, and apply it."
        )


def _take_over_the_name(move: Move, owner: Owner, template: str) -> Iterator[Step]:
    find = move.kubectl("get", "pvc", move.new_claim, "-o", "jsonpath={.spec.volumeName}")
    reserve = {"namespace": move.claim.namespace, "name": move.claim.name}
    claim_ref = {"spec": {"claimRef": reserve | {"uid": None, "resourceVersion": None}}}
    delete = move.kubectl("delete", "pvc", move.new_claim, move.claim.name)
    yield Step(
        "Give the new volume the old claim's name, by which the StatefulSet finds it.",
        (
            f"PV=$({find})",
            " && ".join([_set_policy('"$PV"', "Retain"), delete]),
            f'kubectl patch pv "$PV" -p {shlex.quote(json.dumps(claim_ref))}',
            _create(move, move.claim.name),
            _set_policy('"$PV"', move.reclaim_policy),
        ),
    )
    yield Step(
        f"For future replicas, lower the size of {code(template)} in {code('volumeClaimTemplates')}"
        " to what its largest claim needs. The field is immutable: delete the StatefulSet alone, "
        "then apply its source again.",
        (move.kubectl("delete", "statefulset", owner.name, "--cascade=orphan"),),
    )


def _delete_old(move: Move, *, claim_is_gone: bool) -> Step:
    volume = move.claim.volume or ""
    claim = () if claim_is_gone else (move.kubectl("delete", "pvc", move.claim.name),)
    if move.reclaim_policy != "Retain":
        return Step(
            "Delete the old volume. This cannot be undone.",
            claim or (_set_policy(shlex.quote(volume), "Delete"),),
        )
    region = ["--region", move.region] if move.region else []
    aws = ["aws", "ec2", "delete-volume", *region, "--volume-id", move.volume_id or ""]
    return Step(
        f"Delete the old volume, in EC2 too: under {code('reclaimPolicy: Retain')} it outlives its "
        "claim and stays on the bill. This cannot be undone.",
        (
            *claim,
            shlex.join(["kubectl", "delete", "pv", volume]),
            *([shlex.join(aws)] if move.volume_id else []),
        ),
    )


def _set_policy(quoted_volume: str, policy: str) -> str:
    patch = json.dumps({"spec": {"persistentVolumeReclaimPolicy": policy}})
    return f"kubectl patch pv {quoted_volume} -p {shlex.quote(patch)}"


def _create(move: Move, name: str) -> str:
    spec = {
        "storageClassName": move.claim.storage_class,
        "accessModes": move.claim.access_modes or ("ReadWriteOnce",),
        "resources": {"requests": {"storage": f"{move.new_gib}Gi"}},
    }
    return _created(move, "PersistentVolumeClaim", name, spec)


def _created(move: Move, kind: str, name: str, spec: Mapping[str, object]) -> str:
    manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    return f"echo {shlex.quote(json.dumps(manifest))} | {move.kubectl('create', '-f', '-')}"
