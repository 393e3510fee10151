"""Lower the requests of workloads toward their use, so that their pods fit on fewer nodes."""

from collections import Counter
from collections.abc import Iterator

from bot.kinds import workload
from bot.kinds.kind import Values
from bot.levers.lever import Draft, Lever, unseen_kinds
from bot.levers.pins import rolls_out
from bot.model.notes import Note
from bot.model.patches import WORKLOADS, Target
from bot.model.pods import Owner
from bot.model.report import Workload
from bot.model.resources import Resources
from bot.model.text import code
from bot.simulation.pool import Pool
from bot.simulation.right_sizing import Sizing, sizings

# Any of these may forbid a lower request.
_MUST_BE_SEEN = ("HorizontalPodAutoscaler", "VerticalPodAutoscaler", "LimitRange")


def _lower_requests(pool: Pool, targets: frozenset[Target]) -> list[Draft]:
    cluster = pool.cluster.newest or pool.cluster
    oversized = sizings(cluster)
    keys = (
        (target.namespace, Owner(target.kind, target.name))
        for target in sorted(targets)
        if target.kind in WORKLOADS
    )
    found = [oversized[key] for key in keys if key in oversized and oversized[key].lowered]
    if not found:
        return []
    replicas = Counter(map(workload.owner_of, pool.cluster.report.pods))
    requested = Resources.total(pod.requests for pod in pool.pods).amounts()

    def weight(sizing: Sizing) -> float:
        shares = (excess.fall / max(requested[excess.resource], 1) for excess in sizing.lowered)
        return replicas[workload.target_of(sizing.workload)] * sum(shares)

    unseen = tuple(unseen_kinds(cluster.report, _MUST_BE_SEEN, "forbid a lower request"))
    return [_draft(sizing, unseen) for sizing in sorted(found, key=weight, reverse=True)]


def _draft(sizing: Sizing, unseen: tuple[Note, ...]) -> Draft:
    values: Values = {
        workload.amount_path(excess.container, "requests", excess.resource): excess.lowered
        for excess in sizing.lowered
    }
    patches = tuple(workload.setting(sizing.workload, values))
    obstacles = (*unseen, *_left_to_a_person(sizing.workload))
    return Draft(patches, workload.target_of(sizing.workload), obstacles)


def _left_to_a_person(found: Workload) -> Iterator[Note]:
    if not rolls_out(found):
        target = workload.target_of(found)
        text = (
            f"Lower the requests of {code(target)} by hand: an operator or EKS owns it, or a new "
            "template would not reach all its pods."
        )
        yield Note("validity", "manual", "no-rollout", text, (str(target),))


LEVER = Lever("requests", for_workloads=_lower_requests)
