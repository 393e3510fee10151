"""The nodes that a pool ran over the window."""

from bot.model.capacity import NodeStatus, WindowNode
from bot.model.history import NodeLife
from bot.simulation.interruptions import lost_to_interruption
from bot.simulation.pool import Pool
from bot.simulation.window import window_of


def nodes_of(pool: Pool) -> tuple[WindowNode, ...]:
    """Return today's nodes by name, then those that went, the latest first."""
    window, interrupted = window_of(pool.cluster), lost_to_interruption(pool.cluster)

    def status(life: NodeLife) -> NodeStatus:
        host = pool.cluster.scheduler.hosts.get(life.name) if window.runs(life) else None
        if host and host.node.deleted_at is None:
            return "Ready" if host.node.ready else "Not ready"
        if (life.name, life.started_at) in interrupted:
            return "Interrupted"
        return "Terminating" if host else "Gone"

    lives = sorted(window.lives_of(pool), key=lambda life: (window.end - life.seen_at, life.name))
    return tuple(_node(life, status(life), window.runs(life)) for life in lives)


def _node(life: NodeLife, status: NodeStatus, runs: bool) -> WindowNode:
    requested = life.requested
    return WindowNode(
        name=life.name,
        instance_type=life.instance_type,
        capacity_type=life.capacity_type,
        zone=life.zone,
        status=status,
        started_at=life.started_at,
        ended_at=None if runs else life.seen_at,
        cpu_requested_millis=None if requested is None else requested.cpu_millis,
        memory_requested_bytes=None if requested is None else requested.memory_bytes,
        cpu_allocatable_millis=life.allocatable.cpu_millis,
        memory_allocatable_bytes=life.allocatable.memory_bytes,
        taints=tuple(map(str, life.taints)),
        cordoned=life.cordoned,
        opted_out=life.opted_out,
    )
