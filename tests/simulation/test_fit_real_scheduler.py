from msgspec.structs import replace

from bot.levers.instance_types import candidates
from bot.model import keys
from bot.model.history import History
from bot.model.settings import Settings
from bot.simulation.blockers import blockers_in
from bot.simulation.cluster import Cluster
from bot.simulation.fit import best_fit
from bot.simulation.pool import KarpenterPool, pools_of
from tests.support.scheduler_oracle import running_oracle
from tests.support.shop import shop_bill, shop_objects, shop_report


def new_node(pool, placement, name):
    """The node and its DaemonSet pods."""
    launcher = pool.launcher
    site = next(n for n in range(len(launcher.sites)) if launcher.zone(n) == placement.zone)
    with pool.cluster.scheduler.trial():
        host = launcher.launch(placement.offering, site)
        labels = host.node.labels | {keys.HOSTNAME: name}
        return replace(host.node, name=name, labels=labels), host.daemons()


def test_the_real_scheduler_accepts_the_fitted_sets_of_the_shop(control_plane):
    report = shop_report()
    cluster = Cluster(report, History.of([report]), shop_bill(), Settings(), report.taken_at)
    moves, remove, add = {}, set(), []
    for pool in pools_of(cluster, blockers_in(cluster)):
        if not (isinstance(pool, KarpenterPool) and pool.hosts):
            continue
        placements = best_fit(pool, candidates(pool)).placements
        remove |= pool.node_names - {each.node for each in placements}
        for placement in placements:
            name = placement.node or f"fitted-{len(add)}"
            if not placement.node:
                add.append(new_node(pool, placement, name))
            moves |= {pod.key: name for pod in placement.pods if pod.node != name}
    assert len(add) > 3
    assert len(moves) > 50
    with running_oracle(control_plane) as oracle:
        oracle.load(shop_objects())
        assert oracle.refused_moves(moves, remove=remove, add=add) == {}
