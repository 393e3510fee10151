"""A change goes from cluster to cluster of one repository."""

import asyncio

from ruamel.yaml import YAML

from tests.support import objects
from tests.support.bot import POOLS, REPOSITORY, manifests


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
    estate = Estate(bot, "a", "b", "c", rollout={"stages": [["*"]]}, pull_requests={"max_open": 2})

    async def at_once():
        await asyncio.gather(*map(bot.reviewer.review, estate.names))

    bot._run(at_once())
    assert len(bot.infra.pull_requests) == 2
    assert sorted(map(estate.review, estate.names)) == ["pull-request", "pull-request", "queued"]

    issues = [issue for issue in bot.infra.issues if issue.state == "open"]
    [issue] = [issue for issue in issues if issue.title == "nodeopt fleet"]
    assert sum(other.url in issue.body for other in issues) == 3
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
