"""Each proposal's figures are those of the plan of its own diff, and that plan passes."""

import json
from collections import Counter
from datetime import timedelta

import pytest
import yaml

from bot.cli.inputs import CommandInputs
from bot.cli.plan import plan_checkout
from bot.model.edits import Proposal
from bot.sources.checkout import open_checkout, write_edit
from tests.levers import test_blockers, test_pins
from tests.levers.random_estates import Estate
from tests.levers.test_requests import NODES, OPTED_IN, app, vpa
from tests.review.plan.plans import week_of
from tests.support.objects import flat, node_class, pdb
from tests.support.outside import program
from tests.support.repositories import git, make_repository
from tests.support.reviews import BILL, codes_of
from tests.support.shop import infra_files, sharing_reviews, shop_inputs

SEEDS = range(5, 19)
# A proposal says the first as its effect. The second is about the repository, not the change.
ONLY_IN_A_PLAN = ("group-replaced", "differs-from-git")


def compared(inputs, root):
    """Review, and check each proposal against its plan. Return the review."""
    review, outcomes = inputs.review(open_checkout(root))
    proposals = {
        (pool.name, advice.levers): advice for pool in review.pools for advice in pool.proposals
    }
    assert len(outcomes) == len(proposals)
    for outcome in outcomes:
        assert isinstance(outcome.result, Proposal), outcome.result
        write_edit(outcome.result.edit)
        plan = plan_checkout(inputs, open_checkout(root), "main", timedelta(hours=6))
        git(root, "restore", ".")
        assert plan.conclusion in ("success", "neutral"), (root, plan)
        assert_same(proposals[outcome.pool, outcome.levers], plan, (root.name, outcome.branch))
    return review


def assert_same(advice, plan, where):
    [planned] = plan.pools
    targets = {change.target for change in advice.changes if change.target.count("/") == 2}
    assert {f"{x.kind}/{x.name}" for x in plan.workloads} == targets, where
    effects = [effect for part in (planned, *plan.workloads) for effect in part.effects]
    if "shared-commitments" in codes_of(advice.notes):
        assert 0 < advice.monthly_saving < -planned.monthly_change, where
    else:
        assert advice.monthly_saving == -planned.monthly_change, where
    assert advice.nodes_replaced == planned.nodes_replaced + planned.nodes_drained, where
    assert advice.pods_moved == planned.pods_evicted, where
    ours = {(note.code, note.subjects) for note in advice.notes if note.level == "warning"}
    theirs = {(x.code, x.subjects) for x in effects if x.level == "warning"}
    assert ours == {warning for warning in theirs if warning[0] not in ONLY_IN_A_PLAN}, where


def assert_adds_up(review):
    savings, by_lever = review.savings, Counter()
    for opportunity in review.opportunities:
        by_lever[opportunity.lever] += opportunity.monthly_saving or 0
    spend = sum(pool.fit.today_monthly or 0 for pool in review.pools if pool.fit)
    assert max([savings.proposed_monthly, *by_lever.values()]) <= savings.possible_monthly <= spend
    for pool in review.pools:
        for advice in pool.proposals:
            assert 0 < advice.monthly_saving <= advice.best_case_monthly_saving
    offered = {(pool.name, x) for pool in review.pools for a in pool.proposals for x in a.levers}
    listed = {(x.pool, x.lever) for x in review.opportunities if x.status == "proposed"}
    assert listed <= offered


def test_proposals_for_random_clusters_agree_with_their_plans(tmp_path):
    seen = Counter()
    for seed in SEEDS:
        estate = Estate(seed)
        review = compared(estate.inputs, make_repository(tmp_path / str(seed), estate.files))
        assert_adds_up(review)
        for pool in review.pools:
            for advice in pool.proposals:
                seen.update(["proposal", pool.kind, *advice.levers, *codes_of(advice.notes)])
                seen["week"] += review.reports > 1
    assert seen["proposal"] >= 20, seen
    kinds = ["nodepool", "nodegroup", "sizes", "consolidation", "spot", "week"]
    assert all(seen[kind] >= 3 for kind in kinds), seen
    assert seen["stranded-commitments"], seen
    assert seen["shared-commitments"], seen


CASES = {
    "spot": ([test_pins.WEB, test_pins.stateful("db", "c")], test_pins.WITH_SPOT),
    "requests": ([NODES, OPTED_IN, app(), vpa()], BILL),
    "pdb": (
        [NODES, OPTED_IN, test_blockers.app("web", "abcd"), pdb("web", maxUnavailable=0)],
        BILL,
    ),
}


@pytest.mark.parametrize("lever", CASES)
def test_proposals_that_edit_workloads_agree_with_their_plans(tmp_path, lever):
    running, bill = CASES[lever]
    files = {
        f"prod/{found['kind']}-{found['metadata']['name']}.yaml": yaml.safe_dump(
            json.loads(json.dumps({key: found[key] for key in found if key != "status"}))
        )
        for found in flat(running)
        if found["kind"] in ("NodePool", "StatefulSet", "PodDisruptionBudget")
    }
    cluster, reports = week_of(running, node_class(), bill=bill)
    inputs = CommandInputs("prod", reports, cluster.history, bill, None, cluster.now)
    review = compared(inputs, make_repository(tmp_path, files))
    [advice] = [x for pool in review.pools for x in pool.proposals if lever in x.levers]
    assert any("/default/" in change.target for change in advice.changes)


def test_the_demos_pull_requests_agree_with_their_plans(tmp_path):
    program("helm")
    with sharing_reviews():
        review = compared(shop_inputs(), make_repository(tmp_path, infra_files()))
    assert_adds_up(review)
    assert sum(len(pool.proposals) for pool in review.pools) >= 3
