"""Delete the EBS volumes that outlived their claims. Only their owner knows if the data matters."""

import shlex
from collections.abc import Iterator

from bot.kinds import volume as volume_kind
from bot.levers.lever import Draft, Lever, by_hand
from bot.model.text import code, count, names
from bot.pricing.disks import whole_gib
from bot.simulation.week import Week


def _for_cluster(week: Week) -> Iterator[Draft]:
    volumes = week.cluster.volumes.by_name.values()
    # To bind a released volume again, people often make a second PersistentVolume for it.
    taken = {volume.handle for volume in volumes if not volume.released}
    released = {
        volume.handle: volume
        for volume in volumes
        if volume.released and volume.reclaim_policy == "Retain" and volume.handle not in taken
    }.values()
    if not released:
        return
    region = week.cluster.report.region

    def ec2(*words: str) -> str:
        return code(shlex.join(["aws", "ec2", *words, *(["--region", region] if region else [])]))

    gib = sum(whole_gib(volume.size_bytes) for volume in released)
    patches = [
        patch
        for volume in released
        for patch in volume_kind.KIND.compare(volume.name, volume, None)
    ]
    sentences = {
        "released": (
            f"`reclaimPolicy: Retain` keeps {count(len(released), 'Released volume')} of {gib:,} "
            f"GiB in all: {names(volume.name for volume in released)}."
        ),
        "data-unknown": (
            "nodeopt cannot tell whether anyone needs the data, so ask the owner of the claim that "
            "`kubectl get pv` shows for each."
        ),
        "snapshot-first": (
            f"With its `volumeHandle`, run {ec2('create-snapshot', '--volume-id', 'ID')}, and wait "
            "until the snapshot is complete. The figure leaves out what snapshots cost."
        ),
        "delete-volume": (
            f"Then run {ec2('delete-volume', '--volume-id', 'ID')}, which cannot be undone, and "
            "`kubectl delete pv NAME`."
        ),
    }
    yield by_hand(patches, sentences)


LEVER = Lever("released-volumes", for_cluster=_for_cluster)
