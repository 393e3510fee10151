"""Auto Mode's built-in pool gets Spot through a copy."""

import json

import yaml
from msgspec.structs import replace

from bot.follow_up import follow
from bot.kinds.node_pool import differing
from bot.model import keys
from bot.model.predictions import FollowUp
from bot.sources.checkout import open_checkout
from bot.sources.proposals import propose
from tests.levers.clusters import BUILT_IN, OWN_POOL
from tests.levers.test_pins import SIZE, WITH_SPOT
from tests.support.objects import NOW, replicas, report
from tests.support.repositories import make_repository
from tests.support.reviews import cluster_of, opportunities_in, review

CLUSTER = [BUILT_IN, replicas("web", "ab", **SIZE)]


def to_paste():
    [row] = review(CLUSTER, bill=WITH_SPOT).opportunities
    [manifest] = (span for span in row.detail.split("`") if span.startswith("{"))
    return manifest


def proposal_in(root):
    files = {"pools/batch.yaml": yaml.safe_dump(OWN_POOL)}
    found, checkout = review(CLUSTER, OWN_POOL, bill=WITH_SPOT), make_repository(root, files)
    [outcome] = propose(found, report(CLUSTER, OWN_POOL), [open_checkout(checkout)], None)[1]
    return outcome.result


def test_with_no_pool_of_the_users_own_it_is_a_manifest_to_paste():
    found = review(CLUSTER, bill=WITH_SPOT)
    assert opportunities_in(found).keys() == {("spot", "manual")}
    assert (found.savings.proposed_monthly, found.savings.possible_monthly > 150) == (0, True)
    built_in, new = report(BUILT_IN, json.loads(to_paste())).node_pools
    changed = set(differing(built_in.spec, new.spec)) - {"empty_in_template"}
    assert (new.name, changed) == ("general-purpose-spot", {"requirements", "weight"})
    [bought] = (x.values for x in new.spec.requirements if x.key == keys.CAPACITY_TYPE)
    assert bought == ("on-demand", "spot")


def test_beside_a_pool_of_the_users_own_a_pull_request_creates_that_same_pool(tmp_path):
    proposal = proposal_in(tmp_path)
    [file] = proposal.edit.files
    old, new = yaml.safe_load_all(file.after)
    assert (old, proposal.edit.verified) == (OWN_POOL, True)
    assert new["spec"] == json.loads(to_paste())["spec"]

    merged = [(proposal.prediction, FollowUp(NOW))]
    for deployed, stage in (([], "waiting"), ([new], "live")):
        cluster = cluster_of(CLUSTER, OWN_POOL, deployed)
        cluster.report = replace(cluster.report, taken_at=NOW)
        assert [state.stage for state in follow(merged, cluster)] == [stage]
    assert not review(CLUSTER, OWN_POOL, new, bill=WITH_SPOT).opportunities
