"""The part of a fall in requests that a change made itself, which is no fall in load."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from bot import kinds
from bot.follow_up.members import nodes_of
from bot.kinds.workload import owner_of
from bot.model.predictions import PoolDay, Prediction
from bot.model.resources import Resources, amount_of
from bot.simulation.cluster import Cluster


def at_old_requests(
    days: Sequence[PoolDay], prediction: Prediction, cluster: Cluster
) -> list[PoolDay]:
    """Return the days as if no request had been lowered, by the share in the newest report."""
    nodes = {node.name for node in nodes_of(prediction, cluster)}
    pods = [pod for pod in cluster.report.pods if pod.node in nodes]
    replicas = Counter(str(owner_of(pod)) for pod in pods)
    changes = [change for change in prediction.changes if ".resources.requests." in change.field]
    fall: Counter[str] = Counter()
    for change, live in kinds.live_values(kinds.Objects(cluster.report, {}), changes).items():
        resource = change.field.rpartition(".")[2]
        quantities = (change.before, change.after, live)
        amounts = [amount_of(resource, text) for text in quantities if isinstance(text, str)]
        if len(amounts) == len(quantities):
            before, proposed, now = amounts
            fall[resource] += replicas[change.target] * max(before - max(proposed, now), 0)
    requested = Resources.total(pod.requests for pod in pods).amounts()

    def restored(resource: str, amount: int) -> int:
        return amount + amount * fall[resource] // max(requested[resource], 1)

    return [
        replace(
            day,
            cpu_millis=restored("cpu", day.cpu_millis),
            memory_bytes=restored("memory", day.memory_bytes),
        )
        for day in days
    ]
