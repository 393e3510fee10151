"""What an edit does to this node group, in sentences."""

import shlex
from collections.abc import Iterator
from decimal import Decimal

from bot.model import keys
from bot.model.review import Fit
from bot.model.text import code, count, money
from bot.review.recommend.options import LEAST_SAVING
from bot.review.recommend.risks import NO_POD_WAITS, risks_of, steps_before
from bot.review.recommend.rollout import Rollout
from bot.simulation.group_sizing import scales
from bot.simulation.pool import NodeGroup

ARRIVAL = "On apply, when Terraform replaces the group."
NOT_ALLOWED = "Any edit replaces the group, and `allowed_changes` lacks `node-group-replacement`."
DESTROYS_FIRST = (
    "Without `create_before_destroy` and a generated name, Terraform removes the old group "
    "before the new one exists, and all its pods are down until then."
)
WAY_BACK = "Revert the merge and apply. That replaces the group, and all its nodes, again."


def effect(group: NodeGroup, rollout: Rollout) -> str:
    return (
        f"This replaces all {count(len(group.hosts), 'node')} at once, and PDBs will not stop it. "
        f"It evicts {count(len(group.pods), 'pod')}, which need "
        f"{count(len(rollout.nodes), 'new node')}."
    )


def risks(group: NodeGroup, rollout: Rollout, peak: int) -> tuple[str, ...]:
    return (*_own_risks(group, rollout, peak), *risks_of(rollout))


def steps(group: NodeGroup, rollout: Rollout, peak: int) -> tuple[str, ...]:
    return (*steps_before(rollout), *_own_steps(group, peak))


def _own_risks(group: NodeGroup, rollout: Rollout, peak: int) -> Iterator[str]:
    written = group.definition
    if not written.replaces_safely:
        yield DESTROYS_FIRST
    if written.desired_size is None:
        yield (
            f"The new group starts at its written `desired_size`, and needs {peak} nodes at the "
            "peak."
        )
    elif written.desired_size != len(group.hosts) or written.desired_size < peak:
        yield (
            f"`desired_size` is {written.desired_size} and the group runs {len(group.hosts)} "
            f"nodes. An apply resets it, and the new group needs {peak} at the peak."
        )
    if rollout.adds_spot:
        yield "A Spot group has no On-Demand fallback: pods wait when EC2 has none of its types."


def _own_steps(group: NodeGroup, peak: int) -> Iterator[str]:
    if group.definition.desired_size is None:
        yield (
            f"Make `desired_size` and `max_size` at least {peak}, so that the new group holds "
            "every pod."
        )
    if group.definition.replaces_safely:
        yield (
            "See that `terraform plan` creates the new group before it destroys the old one, and "
            "apply."
        )
    else:
        yield from safe_steps(group.name)
    yield NO_POD_WAITS


def safe_steps(name: str) -> Iterator[str]:
    selector = shlex.quote(f"{keys.NODE_GROUP}={name}")
    yield "Add a second group with these values, and apply."
    yield f"Drain the old one: {code(f'kubectl drain -l {selector} --ignore-daemonsets')}."
    yield "Once the drain has finished, and no pod keeps data there, remove the old group."


def why_none(group: NodeGroup, fit: Fit) -> str:
    gap = (fit.today_monthly or 0) - (fit.fitted_monthly or Decimal(0))
    if gap < LEAST_SAVING:
        return (
            f"No cheaper type holds its pods on {count(group.min_size, 'node')} or more, which is "
            "taken as its minimum. Lower requests or a lower `min_size` would change that."
        )
    limit = (
        "within its `max_size`"
        if scales(group)
        else "on today's number of nodes, with no autoscaler to add more"
    )
    return (
        f"The fitted set would save {money(gap, group.cluster.currency)} a month, but no other "
        f"type saves anything once the scheduler spreads the week's pods {limit}."
    )
