"""Change the gp2 volumes of bound claims to gp3 of the same speed."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bot.kinds import volume as volume_kind
from bot.levers.lever import Draft, Lever, by_hand
from bot.model.report import Volume
from bot.model.text import code, count, names
from bot.pricing.disks import Disk, as_gp3
from bot.simulation.cluster import Cluster
from bot.simulation.week import Week


def _for_cluster(week: Week) -> Iterator[Draft]:
    """Yield a draft for each speed, since one command serves all its volumes."""
    volumes = week.cluster.volumes
    by_speed: dict[Disk, list[Volume]] = defaultdict(list)
    for name, volume in sorted(volumes.by_name.items()):
        disk = volumes.disk_of(volume) if name in volumes.claims else None
        if disk and (cheaper := as_gp3(disk)) != disk:
            by_speed[replace(cheaper, gib=0)].append(volume)
    for speed, alike in by_speed.items():
        yield _draft(alike, speed, week.cluster)


def _draft(volumes: Sequence[Volume], speed: Disk, cluster: Cluster) -> Draft:
    patches = [
        patch
        for volume in volumes
        for patch in volume_kind.KIND.compare(
            volume.name,
            replace(volume, volume_type="gp2"),
            replace(
                volume, volume_type="gp3", iops=speed.iops, throughput_mibps=speed.throughput_mibps
            ),
        )
    ]
    claims = (cluster.volumes.claims[volume.name] for volume in volumes)
    listed = names(f"{claim.namespace}/{claim.name}" for claim in claims)
    words = ["aws", "ec2", "modify-volume", "--volume-id", "ID", "--volume-type", "gp3"]
    options = {
        "--iops": speed.iops,
        "--throughput": speed.throughput_mibps,
        "--region": cluster.report.region,
    }
    for option, value in options.items():
        if value:
            words += [option, str(value)]
    sentences = {
        "gp2-volumes": f"Change {count(len(volumes), 'volume')} from gp2 to gp3: {listed}.",
        "modify-volume": (
            f"Run {code(shlex.join(words))} with each PersistentVolume's `volumeHandle`, or give "
            "the claims a VolumeAttributesClass with those values. The volumes stay in use, and "
            "EBS limits how soon each can change again."
        ),
        "new-claims": "For new claims, use a StorageClass with `type: gp3`.",
    }
    if speed.iops or speed.throughput_mibps:
        sentences["matched-speed"] = "The figure is net of the speed that gp2 gives at their size."
    return by_hand(patches, sentences)


LEVER = Lever("gp3", for_cluster=_for_cluster)
