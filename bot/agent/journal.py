"""What the watches saw between two reports, and a listing would no longer show. No I/O."""

from collections import deque
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from bot.cluster.inventory import Inventory
from bot.cluster.kinds import KINDS, ApiResource
from bot.model import keys
from bot.model.karpenter import NodeClaim
from bot.model.nodes import Node
from bot.model.report import ClusterReport, Event

MOST_EVENTS = 5_000
MOST_DEPARTED = 2_000
MOST_PLACES = 20_000

NODE, NODE_CLAIM, EVENT = WATCHED = tuple(
    kind for name in ("Node", "NodeClaim", "Event") for kind in KINDS if kind.name == name
)

K = TypeVar("K")
V = TypeVar("V")


class _NodeAndPool(NamedTuple):
    node: str | None
    pool: str | None


class Journal:
    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._departed: deque[Node] = deque(maxlen=MOST_DEPARTED)
        self._events: dict[str, bytes] = {}
        self._reported: dict[str, bytes] = {}
        # Kept past a report, since an event is listed for an hour after its node has gone.
        self._places: dict[tuple[str, str], _NodeAndPool] = {}

    def saw(self, kind: ApiResource, json: bytes, now: datetime, *, deleted: bool = False) -> str:
        """Note an object, and give its name."""
        inventory = Inventory()
        inventory.add(kind, json, "the cluster")
        (name,), seen = inventory.names(kind.name), inventory.report()
        for node in seen.nodes:
            self._saw_node(node, now, deleted)
        for claim in seen.node_claims:
            self._saw_claim(claim)
        if seen.events and not deleted:
            _remember(self._events, name, json, MOST_EVENTS)
        return name

    def listed(self, kind: ApiResource, names: Collection[str], now: datetime) -> None:
        """Note the departure of each node that a new listing lacks: it went with no watch open."""
        if kind is NODE:
            for name in sorted(self._nodes.keys() - names):
                self._depart(name, now)

    def add_events_to(self, inventory: Inventory) -> None:
        self._reported = dict(self._events) if EVENT.name in inventory.kinds else {}
        for json in self._reported.values():
            inventory.add(EVENT, json, "the cluster")

    def close(self, report: ClusterReport, taken_at: datetime) -> ClusterReport:
        """Complete a report, and forget what it tells. What came while it was taken stays."""
        self._events = {
            name: json
            for name, json in self._events.items()
            if self._reported.get(name) is not json
        }
        self._reported = {}
        departed = []
        while self._departed and (self._departed[0].deleted_at or taken_at) <= taken_at:
            departed.append(self._departed.popleft())
        events = tuple(map(self._located, report.events))
        return replace(report, events=events, departed=tuple(departed))

    def _saw_node(self, node: Node, now: datetime, deleted: bool) -> None:
        known = self._nodes.get(node.name)
        # A node is named after its address, which a new instance may take over.
        if known and known.created_at != node.created_at:
            self._depart(node.name, now)
        self._nodes[node.name] = node
        _remember(
            self._places, (NODE.name, node.name), _NodeAndPool(node.name, node.pool), MOST_PLACES
        )
        if deleted:
            self._depart(node.name, now)

    def _saw_claim(self, claim: NodeClaim) -> None:
        place = _NodeAndPool(claim.node, claim.labels.get(keys.NODE_POOL))
        _remember(self._places, (NODE_CLAIM.name, claim.name), place, MOST_PLACES)

    def _depart(self, name: str, now: datetime) -> None:
        self._departed.append(replace(self._nodes.pop(name), deleted_at=now))

    def _located(self, event: Event) -> Event:
        node, pool = self._places.get((event.kind, event.name), _NodeAndPool(None, None))
        return replace(event, node=node or event.node, pool=pool or event.pool)


def _remember(entries: dict[K, V], key: K, value: V, most: int) -> None:
    """Store an entry. When there are too many, the one that was written longest ago goes."""
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > most:
        del entries[next(iter(entries))]
