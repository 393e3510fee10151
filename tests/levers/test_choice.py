"""Which parts are proposed, and how the opportunities and savings add up."""

import pytest

from bot.levers import search
from bot.model.history import History
from bot.model.review import Savings
from bot.model.settings import PullRequestSettings, RepositorySettings
from bot.review.run import review_cluster
from tests.levers.clusters import APPS, BIG, PIN
from tests.support.objects import (
    NOW,
    SIZE,
    container,
    expression,
    node,
    node_affinity,
    node_pool,
    pod,
    replicas,
    report,
    workload,
)
from tests.support.reviews import (
    BILL,
    changes_of,
    codes_of,
    obstacles_of,
    opportunities_in,
    pool_review,
    review,
)

PINNED = node_pool(requirements=PIN)
IDLE = node_pool(requirements=PIN, policy="WhenEmpty")
ONE_NODE = [BIG[0], pod(cpu="1", memory="4Gi")]


def limited_to(memory):
    greedy = container(requests={"cpu": "1", "memory": "4Gi"}, limits={"memory": memory})
    return [PINNED, BIG[0], pod(containers=[greedy])]


def agent_on(*sizes):
    affinity = node_affinity([expression(SIZE, "In", *sizes)])
    return [PINNED, ONE_NODE, workload("DaemonSet", "agent", affinity=affinity)]


@pytest.mark.parametrize(
    ("cluster", "smallest", "saving", "code"),
    [
        (limited_to("24Gi"), "xlarge", 584 - 146, "memory-overcommit"),
        (agent_on("4xlarge", "2xlarge"), "2xlarge", 584 - 292, "daemonset-lost"),
    ],
)
def test_it_stops_at_the_smallest_safe_size_and_shows_the_rest(cluster, smallest, saving, code):
    found = review(cluster)
    assert changes_of(found.pools[0])[SIZE][-1] == smallest
    assert opportunities_in(found) == {
        ("sizes", "proposed"): saving,
        ("sizes", "blocked"): 584 - 73 - saving,
    }
    assert found.savings == Savings(saving, 584 - 73)
    assert code in obstacles_of(cluster)


def test_replicas_are_not_folded_onto_one_node():
    found = review(
        node_pool(policy="WhenEmpty"), BIG, replicas("web", "abc", cpu="1", memory="4Gi")
    )
    assert codes_of(found.pools[0].reasons) == ["blocked"]
    assert codes_of(found.opportunities[0].notes) == ["one-node"]
    assert found.savings == Savings(0, 1752 - 146)


def test_a_part_that_would_fail_its_plan_still_shows_its_saving():
    data = {"name": "data", "hostPath": {"path": "/var/lib/db"}}
    mounted = container(requests={"cpu": "1", "memory": "4Gi"})
    mounted["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    database = pod("db-0", volumes=[data], containers=[mounted])
    found = review(node_pool(policy="WhenEmpty"), BIG[0], database)
    assert opportunities_in(found) == {("consolidation", "blocked"): 584 - 73}


def test_an_opportunity_is_its_levers_saving_alone():
    found = review(IDLE, BIG, APPS)
    assert opportunities_in(found)["consolidation", "proposed"] == 1752 - 584
    assert found.savings == Savings(1752 - 146, 1752 - 146)


def test_a_saving_under_the_minimum_is_a_setting_away():
    reports = [report(PINNED, ONE_NODE)]
    settings = RepositorySettings(pull_requests=PullRequestSettings(min_monthly_saving=600))
    found = review_cluster("prod", reports, History.of(reports), BILL, settings, NOW)
    assert opportunities_in(found) == {("sizes", "opt-in"): 511}
    assert found.savings == Savings(0, 511)


def test_pools_that_share_pods_do_not_claim_the_same_saving():
    pools = [node_pool(name, policy="WhenEmpty") for name in ("one", "two")]
    nodes = [node("a", "m6i.4xlarge", pool="one"), node("b", "m6i.4xlarge", pool="two")]
    found = review(pools, nodes, APPS[:2])
    assert sum(opportunities_in(found).values()) <= found.savings.possible_monthly <= 1168 - 73
    assert 0 < found.savings.proposed_monthly <= found.savings.possible_monthly


@pytest.fixture
def priced(monkeypatch):
    """The patches that the search asks a price for."""
    asked, price = [], search.price

    def counting(patches, week):
        asked.append(patches)
        return price(patches, week)

    monkeypatch.setattr(search, "price", counting)
    return asked


def test_no_milder_change_is_priced_where_the_boldest_saves_nothing(priced):
    full = replicas("web", "abc", cpu="15", memory="50Gi")
    assert pool_review(IDLE, BIG, full).recommendation is None
    assert len(priced) == 1


def test_a_search_out_of_steps_still_finds_a_lever_that_is_safe_alone(monkeypatch):
    monkeypatch.setattr(search, "_MOST_STEPS", 1)
    agent = workload("DaemonSet", "agent", nodeSelector={SIZE: "4xlarge"})
    assert pool_review(IDLE, BIG, APPS, agent).recommendation.levers == ("consolidation",)


def test_a_finding_has_the_figure_of_the_lever_that_cures_it():
    found = review(PINNED, ONE_NODE)
    [finding] = (finding for finding in found.pools[0].findings if finding.code == "size-pinned")
    assert finding.monthly == opportunities_in(found)["sizes", "proposed"]
