"""A change goes from cluster to cluster of one repository."""

import asyncio

import pytest
from ruamel.yaml import YAML

from bot.github.errors import GitHubError
from bot.server.reviews import fleet_issue
from tests.support import objects
from tests.support.bot import POOLS, REPOSITORY, manifests
from tests.support.faults.evidence import fleet_issues

ONE_STAGE = {"stages": [["*"]]}


class Estate:
    """Each cluster has one pool of its own name, in a file of its own."""

    def __init__(self, bot, *names, **settings):
        self.bot, self.names = bot, names
        bot.infra.push({POOLS: None} | {f"{name}.yaml": manifests(name) for name in names})
        bot.configure(**settings)
        for name in names:
            bot.bind(name, REPOSITORY)
            bot.cpu[name] = "1"
        self.report(hours=1)

    def report(self, *names, **span):
        self.bot.wait(**span)
        for name in names or self.names:
            self.bot.cluster = name
            self.bot.live = [YAML(typ="safe").load(self.bot.infra.read(f"{name}.yaml"))]
            self.bot.report()

    def review(self, name):
        self.bot.cluster = name
        outcome = self.bot.review()[name].outcome
        assert self.bot.last_run.failure is None
        return outcome

    def is_woken(self, name):
        self.bot.cluster = name
        asked = asyncio.run(self.bot.store.review_asked_times())
        return name in asked and asked[name] > self.bot.last_run.at


def test_reviews_at_one_moment_keep_to_the_repositorys_limit(bot):
    estate = Estate(bot, "a", "b", "c", rollout=ONE_STAGE, pull_requests={"max_open": 2})

    async def at_once():
        await asyncio.gather(*map(bot.reviewer.review, estate.names))

    bot._run(at_once())
    assert len(bot.infra.pull_requests) == 2
    assert sorted(map(estate.review, estate.names)) == ["pull-request", "pull-request", "queued"]

    [issue] = fleet_issues(bot.infra)
    assert sum(other.url in issue.body for other in bot.infra.issues) == 3
    assert (issue.body.count("Merge 1 change"), issue.body.count("Wait in the queue")) == (2, 1)
    with bot.watching() as writes:
        estate.review("a")
    assert writes == []


def test_a_tick_opens_a_later_stages_pull_request_at_once(bot):
    estate = Estate(bot, "dev", "prod", rollout={"stages": [["dev"]]})
    assert [estate.review("dev"), estate.review("prod")] == ["pull-request", "awaiting-rollout"]
    [dashboard] = [issue for issue in bot.infra.issues if "prod" in issue.title]
    assert bot.clusters_woken_by(bot.github.tick(dashboard, "/nodepool/prod ")) == ["prod"]
    assert estate.review("prod") == "pull-request"


def test_a_pull_request_whose_answer_was_lost_keeps_its_place(bot):
    estate = Estate(bot, "a", "b", rollout=ONE_STAGE, pull_requests={"max_open": 1})
    bot.github.fail("pulls/create", after_effect=True)
    with pytest.raises(GitHubError):
        estate.review("a")

    assert [estate.review("b"), estate.review("a")] == ["queued", "pull-request"]
    assert len(bot.infra.pull_requests) == 1


def test_news_that_comes_while_the_fleet_issue_is_written_is_left_to_its_writer(bot, monkeypatch):
    estate, writers = Estate(bot, "a", "b", "c", rollout=ONE_STAGE), []
    estate.review("a")
    write = fleet_issue.write

    async def overtaken(home, name, *arguments):
        writers.append(name)
        if writers == ["b"]:
            await bot.reviewer.review("c")
        return await write(home, name, *arguments)

    monkeypatch.setattr(fleet_issue, "write", overtaken)
    estate.review("b")

    [issue] = fleet_issues(bot.infra)
    assert (writers, issue.body.count("Merge 1 change")) == (["b", "b"], 3)


def test_a_change_soaks_in_one_stage_and_trouble_there_stops_the_next(bot):
    estate = Estate(bot, "dev", "prod", rollout={"stages": [["dev"]], "soak_days": 1})
    estate.report(hours=2)
    assert [estate.review("prod"), estate.review("dev")] == ["awaiting-rollout", "pull-request"]

    [change] = bot.infra.pull_requests
    change.merge()
    estate.report(hours=1)
    assert [estate.review("dev"), estate.review("prod")] == ["merged", "awaiting-rollout"]
    assert not estate.is_woken("prod")

    estate.report(days=1)
    estate.review("dev")
    assert estate.is_woken("prod")
    assert estate.review("prod") == "pull-request"
    later = bot.infra.pull_requests[-1]

    bot.others += [objects.pod(f"stuck-{number}", None) for number in range(3)]
    for _ in range(2):
        estate.report("dev", hours=2)
    estate.review("dev")
    assert estate.is_woken("prod")
    assert (estate.review("prod"), later.state) == ("rollout-stopped", "closed")

    revert = bot.infra.pull_requests[-1]
    assert (revert.draft, revert.changed_files) == (True, ["dev.yaml"])
    assert bot.infra.read("dev.yaml", revert.branch) == manifests("dev").encode()
    assert "WhenEmpty" in revert.body.partition("## Plan")[2]
    assert sum(revert.url in comment.body for comment in change.comments) == 1

    revert.close()
    assert bot.clusters_woken_by(bot.github.pull_event(revert, "closed")) == ["dev"]
    estate.review("dev")
    assert estate.is_woken("prod")
    assert (estate.review("prod"), later.state) == ("pull-request", "open")
    assert len(bot.infra.pull_requests) == 3
