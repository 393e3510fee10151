"""Two merged changes of one pool: four nodes become two, and then two Spot nodes."""

import pytest
from msgspec.structs import replace

from bot.follow_up import follow
from bot.model.changes import Change, apply_changes
from bot.model.keys import CAPACITY_TYPE
from bot.model.predictions import FollowUp
from bot.simulation.cluster import Cluster
from renderers.follow_up import comments
from tests.follow_up.timeline import EVER, OFFER, Run, Timeline, at

TRUE_SAVING = 584 - 73
SPOT = replace(
    OFFER,
    changes=(Change(CAPACITY_TYPE, ("on-demand",), ("on-demand", "spot")),),
    monthly_saving=OFFER.monthly_saving + 146,
    parts=("spot:NodePool/general",),
    pool_saving=OFFER.monthly_saving + 219,
)


class Both(Timeline):
    def __init__(self, merged, live, reverted=EVER):
        on_spot = Run(2, live + 0.5, reverted, cpu=2, spot=True)
        super().__init__(
            [Run(4, end=1), Run(2, 1, live + 0.5, cpu=2), on_spot, Run(2, reverted, cpu=2)]
        )
        self.first, self.spot = self.state, FollowUp(at(merged))
        self.spot_live, self.spot_reverted = live, reverted

    def report(self, day):
        report = super().report(day)
        [pool] = report.node_pools
        bought = (
            ("on-demand", "spot") if self.spot_live <= day < self.spot_reverted else ("on-demand",)
        )
        spec = apply_changes(pool.spec, [Change(CAPACITY_TYPE, None, bought)])
        return replace(report, node_pools=(replace(pool, spec=spec),))

    def review(self, day):
        cluster = Cluster(self.newest, self.history, self.bill(day), self.settings, at(day))
        states = follow([(OFFER, self.first), (SPOT, self.spot)], cluster)
        assert follow(list(zip([OFFER, SPOT], states, strict=True)), cluster) == states
        self.first, self.spot = states

    def ended(self, day):
        self.until(day)
        assert self.first.stage == self.spot.stage == "measured"
        return self.first, self.spot


@pytest.mark.parametrize(("merged", "live"), [(0.4, 0.5), (5.4, 5.5)])
def test_changes_that_are_live_together_are_measured_as_one(merged, live):
    first, spot = Both(merged, live).ended(live + 12)
    assert (first.billed_monthly_saving, spot.billed_monthly_saving) == (TRUE_SAVING, None)
    assert "arrived: $511.00 a month, against a predicted $511.00" in comments(OFFER, first)[0][1]
    assert "counted with the pool's other change" in comments(SPOT, spot)[0][1]


def test_one_that_goes_live_after_the_other_was_measured_gets_only_its_own_fall():
    first, spot = Both(merged=0.4, live=13.5).ended(26)
    assert (first.billed_monthly_saving, spot.billed_monthly_saving) == (292, TRUE_SAVING - 292)


def test_the_days_of_a_reverted_change_are_not_credited_to_the_other():
    timeline = Both(merged=3.4, live=3.5, reverted=6)
    timeline.until(20)
    assert (timeline.first.billed_monthly_saving, timeline.spot.stage) == (292, "reverted")


def test_a_joint_figure_is_withdrawn_when_one_of_its_changes_is_reverted():
    timeline = Both(merged=0.4, live=0.5, reverted=14)
    assert timeline.ended(13)[0].billed_monthly_saving == TRUE_SAVING
    timeline.until(15)
    assert (timeline.first.billed_monthly_saving, timeline.spot.stage) == (None, "reverted")
    assert timeline.first.why_unmeasured
