"""What a pod's volumes ask of a node."""

from collections.abc import Iterable

from bot.model import keys
from bot.model.labels import with_aliases
from bot.model.nodes import Node
from bot.model.pods import NodeTerm, Pod
from bot.model.record import Record
from bot.model.report import ClusterReport, Volume
from bot.scheduling.node_rules import any_term_matches
from bot.scheduling.rejection import Rejection, Rule


class Mount(Record):
    claim: str
    known: bool = True  # whether the report has the claim and its volume
    node_affinity: tuple[NodeTerm, ...] | None = None
    driver: str | None = None
    handle: str = ""
    local: bool = False
    node: str | None = None  # the only one that can reach it, as with a node-local CSI driver


class Volumes:
    def __init__(self, report: ClusterReport) -> None:
        self._claims = {(claim.namespace, claim.name): claim for claim in report.claims}
        self._volumes = {volume.name: volume for volume in report.volumes}
        self._classes = {
            storage_class.name: storage_class for storage_class in report.storage_classes
        }
        self._nodes = {node.labels.get(keys.HOSTNAME, ""): node.name for node in report.nodes}
        self._nodes |= {node.name: node.name for node in report.nodes}

    def node_of(self, volume: Volume) -> str | None:
        """Return the node that a volume's affinity names, under whichever label its driver uses."""
        terms = volume.node_affinity or ()
        for entry in (*terms[0].labels, *terms[0].fields) if len(terms) == 1 else ():
            if entry.operator == "In" and len(entry.values) == 1 and entry.values[0] in self._nodes:
                return self._nodes[entry.values[0]]
        return None

    def mounts(self, pod: Pod) -> tuple[Mount, ...]:
        if not pod.claims and not pod.ephemeral_claims:
            return ()
        lasting = (self._mount(pod.namespace, name, anew=False) for name in pod.claims)
        ephemeral = (self._mount(pod.namespace, name, anew=True) for name in pod.ephemeral_claims)
        return (*lasting, *ephemeral)

    def _mount(self, namespace: str, name: str, anew: bool) -> Mount:
        claim = self._claims.get((namespace, name))
        if claim is None:
            return Mount(name, known=False)
        if claim.volume and not anew:
            if volume := self._volumes.get(claim.volume):
                handle = volume.handle or volume.name
                affinity, node = volume.node_affinity, self.node_of(volume)
                return Mount(name, True, affinity, volume.driver, handle, volume.local, node)
        elif storage := self._classes.get(claim.storage_class or ""):
            # Without a provisioner, the place depends on which prepared volume is still free.
            known = storage.provisioner != "kubernetes.io/no-provisioner"
            handle = f"{namespace}/{name}"
            return Mount(name, known, storage.allowed_topologies, storage.provisioner, handle)
        return Mount(name, known=False)


def volume_rejection(mounts: Iterable[Mount], node: Node) -> Rejection | None:
    for mount in mounts:
        terms = mount.node_affinity
        if terms is not None and not any_term_matches(terms, with_aliases(node.labels), node.name):
            return Rejection(Rule.VOLUME, mount.claim)
    return None
