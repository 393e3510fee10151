"""Requests that a change lowered are its saving, and no fall in load."""

from dataclasses import dataclass
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot import kinds
from bot.kinds import workload
from bot.model.pods import Owner
from tests.follow_up.timeline import OFFER, Run, Timeline
from tests.support import objects


def web(cpu):
    containers = [objects.container(requests={"cpu": cpu})]
    return objects.report(objects.workload("Deployment", "web", containers=containers)).workloads[0]


OLD = web("2")
[PATCH] = workload.setting(OLD, {("containers", "main", "resources", "requests", "cpu"): 1000})
LOWER = replace(OFFER, changes=(kinds.as_change(PATCH, OFFER.pools[0]),))


@dataclass
class Lowering(Timeline):
    merged: object = None

    def report(self, day):
        report = super().report(day)
        owner = Owner("Deployment", "web")
        pods = tuple(replace(pod, namespace="default", workload=owner) for pod in report.pods)
        return replace(report, pods=pods, workloads=(self.merged if day >= 1 else OLD,))


@pytest.mark.parametrize(
    ("after", "cpu", "saving"),
    [
        (Run(4, start=1, instance_type="m6i.large"), "1", 292),
        (Run(8, start=1, instance_type="m6i.large"), "1", Decimal("103.06")),  # and twice the pods
        (Run(4, start=1, cpu=1.5), "1500m", 0),  # altered, so that no node went
    ],
)
def test_the_old_pool_is_priced_at_the_old_requests(after, cpu, saving):
    runs = [Run(4, end=1, cpu=2), after]
    timeline = Lowering(runs, LOWER, live=(0, 0), merged=web(cpu))
    assert timeline.until(14).billed_monthly_saving == saving
