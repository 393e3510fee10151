import re

import pytest

from bot.model.history import History
from bot.model.settings import Settings
from bot.simulation.cluster import Cluster
from bot.simulation.pool import pools_of
from tests.support.objects import group_node, node, node_class, node_pool, pod
from tests.support.outside import ROOT
from tests.support.reviews import pool_of
from tests.support.settings_findings import findings_in
from tests.support.shop import shop_bill, shop_report


@pytest.fixture(scope="module")
def shop():
    report = shop_report()
    cluster = Cluster(report, History.of([report]), shop_bill(), Settings(), report.taken_at)
    return {pool.name: pool for pool in pools_of(cluster, [])}


@pytest.mark.parametrize(
    ("code", "pools"),
    [
        ("oversized-spot-node", {"spot-workers"}),
        ("limit-nearly-reached", {"batch"}),
        ("budget-blocks-consolidation", {"batch"}),
        ("slow-consolidation", {"general"}),
        ("timer-never-runs-out", set()),
    ],
)
def test_the_shop_has_its_findings_where_they_were_planted(shop, code, pools):
    assert {name for name in shop if any(f.code == code for f in findings_in(shop[name]))} == pools


def test_the_shops_renderers_are_off_shape_and_its_search_pods_are_not(shop):
    assert "node-shape" in {each.code for each in findings_in(shop["render-arm"])}
    assert "node-shape" not in {each.code for each in findings_in(shop["search"])}


def test_the_rules_leave_the_scheduler_as_they_found_it(shop):
    pool = shop["spot-workers"]

    def state():
        return {name: (h.free, set(h.pods)) for name, h in pool.cluster.scheduler.hosts.items()}

    before = state()
    assert findings_in(pool) == findings_in(pool)
    assert state() == before


@pytest.mark.parametrize(
    ("name", "objects"),
    [
        ("general", [node_pool(), node_class()]),
        ("general", [node_pool()]),
        ("workers", [group_node(instance_type=None, spot=True), pod()]),
        ("general", [node_pool(), node(instance_type=None)]),
    ],
)
def test_a_pool_with_no_nodes_types_or_prices_is_silent(name, objects):
    assert findings_in(pool_of(*objects, name=name, bill=None)) == []


def test_every_code_has_an_entry_in_the_manual():
    modules = ("addresses", "budget_hours", "capacity_type", "disruption", "instance_types")
    source = "".join((ROOT / f"bot/impact/pool_checks/{name}.py").read_text() for name in modules)
    codes = {"oversized-spot-node", "consolidation-churn"}
    codes |= {*re.findall(r'Finding\("([a-z-]+)"', source)}
    manual = (ROOT / "docs/findings.md").read_text()
    table = manual.partition("## A pool's settings")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `([a-z-]+)`", table, re.MULTILINE)) == codes
