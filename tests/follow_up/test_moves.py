"""A move between node groups: four nodes, then six for three days, then two."""

from decimal import Decimal

import pytest

from bot.follow_up import follow
from bot.model.changes import COPY_OF, EXISTS, Change
from bot.model.node_groups import successor_name
from bot.model.predictions import FollowUp, Prediction, joint_saving
from bot.simulation.cluster import Cluster
from renderers.follow_up import comments
from tests.follow_up.timeline import EVER, Run, Timeline, at

NEW = successor_name("workers")
ADDITION = Prediction(
    "workers",
    "nodegroup",
    (Change(COPY_OF, None, "workers", f"NodeGroup/{NEW}"),),
    Decimal(292),
    "USD",
    parts=("sizes:NodeGroup/workers",),
)
REMOVAL = Prediction(
    NEW,
    "nodegroup",
    (Change(EXISTS, "yes", (), "NodeGroup/workers"),),
    Decimal(584),
    "USD",
    parts=(f"removal:NodeGroup/{NEW}",),
    other_pools=("NodeGroup/workers",),
)


class Move(Timeline):
    def __init__(self, old_nodes_go, removal_merged):
        old = Run(4, end=old_nodes_go, group="workers")
        super().__init__([old, Run(2, start=1, cpu=2, group=NEW)], ADDITION)
        self.first, self.second = self.state, FollowUp(at(removal_merged))

    def review(self, day):
        cluster = Cluster(self.newest, self.history, self.bill(day), self.settings, at(day))
        if at(day) < self.second.merged_at:
            [self.first] = follow([(ADDITION, self.first)], cluster)
        else:
            both = [(ADDITION, self.first), (REMOVAL, self.second)]
            self.first, self.second = follow(both, cluster)


@pytest.mark.parametrize("removal_merged", [3.9, 6])
def test_the_saving_is_credited_once_over_both_groups(removal_merged):
    move = Move(4, removal_merged)
    move.until(17)
    assert (move.first.billed_monthly_saving, move.first.predicted(ADDITION)) == (292, 292)
    assert (move.second.billed_monthly_saving, move.second.counted_elsewhere) == (None, True)
    assert joint_saving([ADDITION, REMOVAL]) == 292


def test_a_move_whose_old_nodes_stay_is_overdue_and_never_live():
    move = Move(EVER, EVER)
    move.until(5)
    [(key, text)] = comments(ADDITION, move.first)
    assert (key, "Drain the old nodes" in text) == ("overdue", True)
