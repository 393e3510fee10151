"""Five clusters on one bill, from their first review to the savings that the bill shows.

`benchmarks.three_weeks` lives through the same weeks with eight, reviewed every day.
"""

import re
from functools import cache
from unittest import mock

import pytest

from bot.sources.formats import sandbox
from renderers import markdown
from renderers.pull_request import MOST_WORDS
from tests.support.three_weeks import DAYS, figure, is_for_spot, live
from tests.support.three_weeks.fleet import running_fleet
from tests.support.three_weeks.world import DAY, PLAN_ENDS

CLUSTERS = ("dev-ash", "dev-elm", "staging-ash", "prod-ash", "prod-oak")
FAMILIES = [kind + rest for kind in "cmr" for rest in ("6a", "6i", "7a", "7i")]


def rendering_each_input_once():
    run = sandbox.run
    once = cache(lambda program, words, tree, place: run(program, words, dict(tree), place))

    def remembered(program, words, tree, place):
        return once(program, tuple(words), frozenset(tree.items()), place)

    return mock.patch.object(sandbox, "run", remembered)


def test_a_fleet_lives_through_three_weeks(tmp_path):
    """It is one test, so that no second process has to live through them again."""
    options = {"families": FAMILIES, "covered": 0.65, "size": 0.8}
    with rendering_each_input_once(), running_fleet(tmp_path, CLUSTERS, **options) as fleet:
        story = live(fleet, days_between_reviews=4)
        the_bad_change_was_stopped_and_reverted(story, fleet)
        the_rest_went_stage_by_stage(story, fleet)
        the_skipped_part_stayed_out(story, fleet)
        the_realised_total_is_the_bills_fall(story, fleet)
        the_plan_holds_back_the_rest(story, fleet)


def the_bad_change_was_stopped_and_reverted(story, fleet):
    assert story.revert.merged
    assert story.bad_change.url in story.revert.body
    assert "capacity-type" in story.revert.body.partition("## Plan")[2]
    assert "Decide on a revert" in story.pages["fleet-in-trouble"]
    assert list(filter(is_for_spot, fleet.bot.infra.pull_requests)) == [story.bad_change]
    running = (node for cluster in fleet.clusters.values() for node in cluster.running)
    assert {node.capacity_type for node in running} == {"on-demand"}
    assert story.spot_in_staging == "rollout-stopped"


def the_rest_went_stage_by_stage(story, fleet):
    assert story.opened_on == {"dev": 0, "staging": 4, "prod": 8}
    assert story.merged_on == {"dev-ash": 0, "dev-elm": 0, "staging-ash": 4, "prod-ash": 8}
    for pull in fleet.bot.infra.pull_requests:
        assert markdown.words_in(pull.body) <= MOST_WORDS, pull.title


def the_skipped_part_stayed_out(story, fleet):
    assert story.skipped.merged
    assert fleet.clusters["staging-ash"].values["families"] == ["m6i"]
    assert "m6a" in fleet.clusters["dev-ash"].values["families"]
    assert not any("staging" in pull.branch for pull in fleet.open_pulls())


def the_realised_total_is_the_bills_fall(story, fleet):
    assert story.realised == pytest.approx(story.bills_fall, rel=0.05)
    # The nodes' cost fell by more, so a total that ignored the unused plan would miss.
    assert story.nodes_fall > 1.1 * story.bills_fall
    assert "The saving arrived" in story.skipped.comments[-1].body  # prod's change came later
    assert figure("Merged", fleet.issue().body) == 0
    on_dashboards = (fleet.issue(name).body for name in story.merged_on)
    billed = [
        figure("general", page.partition("## Merged changes")[2], -1) for page in on_dashboards
    ]
    assert sum(billed) == pytest.approx(story.realised, abs=len(billed))


def the_plan_holds_back_the_rest(story, fleet):
    issue = fleet.issue().body
    assert (figure("Possible", issue), fleet.open_pulls()) == (0, [])
    assert f"They end on {PLAN_ENDS}" in issue
    left = fleet.bill.on_demand_hourly(fleet.day_0 + DAYS * DAY)
    assert f"renew at most ${left:.2f}" in issue
    # On day 8, prod's change was open, and the bill's week had the hours on Spot in it.
    foreseen = re.search(r"renew at most \$([\d.]+)", story.pages["fleet-day-8"])[1]
    assert 0.95 * left <= float(foreseen) <= left
    assert issue.count("Wait for commitments to end") == len(CLUSTERS)
