"""Let Karpenter replace a Spot node with a cheaper one."""

from bot.kinds.autoscaler import setting_to
from bot.levers.lever import Alternatives, Lever, unnamed_container
from bot.simulation.pool import KarpenterPool, Pool
from bot.simulation.removal import SPOT_GATE

_GATES = "feature-gates"
_SINCE = (0, 34)


def runs_spot(pool: Pool) -> bool:
    is_karpenters = isinstance(pool, KarpenterPool) and not pool.auto_mode
    return is_karpenters and any(host.node.capacity_type == "spot" for host in pool.hosts)


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    cluster = pool.cluster
    karpenter, gates = cluster.report.karpenter, cluster.karpenter_setting(_GATES)
    if not karpenter or gates is None or cluster.karpenter_gate(SPOT_GATE):
        return
    if cluster.karpenter_version >= _SINCE:
        yield list(setting_to(karpenter, _GATES, _with_gate_open(gates)))


def _with_gate_open(gates: str) -> str:
    """Keep the other gates and their order, as the chart writes them."""
    entries, opened = [entry for entry in gates.split(",") if entry.strip()], f"{SPOT_GATE}=true"
    kept = [opened if entry.strip().startswith(f"{SPOT_GATE}=") else entry for entry in entries]
    return ",".join(kept if opened in kept else [*kept, opened])


LEVER = Lever("spot-to-spot", for_node_pool, cluster_wide=runs_spot, obstacles=unnamed_container)
