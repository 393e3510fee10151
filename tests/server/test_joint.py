"""Clusters that ask the same of a line that they all read share one pull request."""

import asyncio
import json

import pytest
from ruamel.yaml import YAML

from bot.server.http.gauges import Gauges
from bot.server.reviews.stored import read_ledger
from renderers import markdown
from renderers.pull_request import MOST_WORDS
from tests.support import objects
from tests.support.bot import POOLS, REPOSITORY, manifests

DEV = ("dev-a", "dev-b")
STAGES = {"stages": [["dev-*"]], "soak_days": 1}
WEB = manifests("web")
VALUES = "policy: WhenEmpty\nsizes: [4xlarge]\nfamilies: [m6i]\n"


def chart(clusters):
    """An ApplicationSet deploys it with common, environment and each cluster's own values."""
    elements = [{"name": name, "env": name.partition("-")[0]} for name in clusters]
    values = ["../common.yaml", "../env/{{env}}.yaml", "../clusters/{{name}}.yaml"]
    source = {"repoURL": f"https://github.com/{REPOSITORY}.git", "targetRevision": "main"}
    spec = {
        "destination": {"name": "{{name}}"},
        "source": source | {"path": "chart", "helm": {"valueFiles": values}},
    }
    applications = objects.resource(
        "argoproj.io/v1alpha1",
        "ApplicationSet",
        "pools",
        spec={
            "generators": [{"list": {"elements": elements}}],
            "template": {"metadata": {"name": "pools-{{name}}"}, "spec": spec},
        },
    )
    return {
        "argocd/pools.yaml": json.dumps(applications, indent=2),
        "chart/Chart.yaml": "apiVersion: v2\nname: pools\nversion: 1.0.0\n",
        "chart/templates/pool.yaml": WEB.replace("WhenEmpty", "{{ .Values.policy }}")
        .replace("[4xlarge]", "{{ toJson .Values.sizes }} ")
        .replace("[m6i]", "{{ toJson .Values.families }} "),
        "common.yaml": VALUES,
        **{f"env/{own['env']}.yaml": f"environment: {own['env']}\n" for own in elements},
        **{f"clusters/{name}.yaml": f"cluster: {name}\n" for name in clusters},
    }


class Estate:
    """The clusters run the pool `web`: from the chart, or else all from one plain manifest."""

    def __init__(self, bot, names=DEV, *, has_chart=True, **settings):
        self.bot, self.names, self.has_chart = bot, names, has_chart
        if has_chart:
            bot.infra.push({POOLS: None} | chart({*names, "prod"}))
        bot.configure(**{"rollout": STAGES} | settings)
        for name in names:
            bot.bind(name, REPOSITORY)
        if "prod" not in names:
            del bot.reviewer.config.clusters["prod"]
        self.report()

    def report(self, *names, **span):
        self.bot.wait(**span or {"minutes": 1})
        for name in names or self.names:
            self.bot.cluster, self.bot.live = name, [self._pool(name)]
            self.bot.report()

    def _pool(self, name):
        read, load = self.bot.infra.read, YAML(typ="safe").load
        if not self.has_chart:
            return load(read(POOLS))
        values, pool = {}, load(WEB)
        for path in ("common", f"env/{name.partition('-')[0]}", f"clusters/{name}"):
            values |= load(read(f"{path}.yaml"))
        _, families, sizes = pool["spec"]["template"]["spec"]["requirements"]
        families["values"], sizes["values"] = values["families"], values["sizes"]
        pool["spec"]["disruption"]["consolidationPolicy"] = values["policy"]
        tracked = f"pools-{name}:karpenter.sh/NodePool:/web"
        pool["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": tracked}
        return pool

    def review(self, *names):
        """Review those clusters, and then each that is woken."""
        for name in names or self.names:
            self.bot.cluster = name
            self.bot.review()
        for _ in range(8):
            asked = self.bot._run(self.bot.store.review_asked_times())
            due = [name for name in asked if asked[name] > self._run_of(name).at]
            if not due:
                return
            self.bot.cluster = due[0]
            self.bot.review()
        pytest.fail("The clusters keep waking each other.")

    def hear(self, delivery):
        """Handle an event, and review the clusters that it concerns."""
        self.review(*self.bot.clusters_for(delivery))

    def command(self, pull, words):
        self.hear(self.bot.github.delivery(pull.comment(f"/nodeopt {words}")))

    def _run_of(self, name):
        self.bot.cluster = name
        assert self.bot.last_run.failure is None
        return self.bot.last_run

    def row(self, name):
        [row] = self._run_of(name).pools
        return row

    def outcomes(self):
        return [self.row(name).outcome for name in self.names]

    def open_files(self):
        pulls = self.bot.infra.pull_requests
        return sorted(pull.changed_files for pull in pulls if pull.state == "open")

    def tracked(self, name):
        _, ledger = self.bot._run(read_ledger(self.bot.store, name))
        return [pull for _, pull in ledger.pulls()]

    def gauge(self, name):
        gauges = Gauges(self.bot.reviewer.config, self.bot.store, lambda: self.bot.now)
        [family] = [own for own in self.bot._run(gauges.read()) if own.name == f"nodeopt_{name}"]
        return sum(sample.value for sample in family.samples)


def test_one_edit_of_an_environments_values_goes_through_its_life(bot):
    estate = Estate(bot, (*DEV, "prod"), pull_requests={"max_open": 1})
    estate.review()
    [pull] = bot.infra.pull_requests
    assert pull.changed_files == ["env/dev.yaml"]
    assert estate.outcomes() == ["pull-request", "pull-request", "awaiting-rollout"]
    savings = [estate.row(name).monthly_saving for name in DEV]
    assert f"${sum(savings):,.0f}" in pull.title
    for name, saving in zip(DEV, savings, strict=True):
        assert estate.row(name).url == pull.url
        [line] = [line for line in pull.body.splitlines() if line.startswith(f"| `{name}`")]
        assert f"${saving:,.0f}" in line
    assert markdown.words_in(pull.body) <= MOST_WORDS
    assert estate.gauge("open_pull_requests") == 1
    assert estate.gauge("open_monthly_savings") == pytest.approx(float(sum(savings)))

    pull.merge(delete_branch=True)
    estate.report(hours=1)
    estate.hear(bot.github.pull_event(pull, "closed"))
    for name, saving in zip(DEV, savings, strict=True):
        [merged] = estate.tracked(name)
        assert merged.follow_up.stage == "live"
        assert merged.described.prediction.monthly_saving == saving
    estate.report(days=1)
    estate.review("dev-a")
    assert estate.row("prod").outcome == "awaiting-rollout"
    estate.review("dev-b")
    assert estate.open_files() == [["clusters/prod.yaml"]]


def test_it_is_split_when_one_cluster_no_longer_wants_it(bot):
    estate = Estate(bot)
    estate.review()
    [pull] = bot.infra.pull_requests
    [member] = [name for name in DEV if name not in pull.branch]
    [leader] = set(DEV) - {member}

    bot.full.add("web")
    estate.report(member)
    estate.review(member)
    assert (estate.open_files(), pull.state) == ([[f"clusters/{leader}.yaml"]], "open")
    assert member not in pull.title + pull.body
    assert [own.state for own in estate.tracked(member)] == ["withdrawn"]

    bot.full.clear()
    estate.report(member)
    estate.review(member)  # and the one that is open stays as it is
    assert estate.open_files() == [[f"clusters/{name}.yaml"] for name in DEV]


def test_reviews_at_one_moment_open_one_and_closing_it_declines_it_for_all(bot):
    estate = Estate(bot, (*DEV, "dev-c"), has_chart=False)

    async def at_once():
        await asyncio.gather(*map(bot.reviewer.review, estate.names))

    for _ in range(2):
        bot.wait(seconds=1)
        bot._run(at_once())
    estate.review()
    [pull] = bot.infra.pull_requests
    assert estate.outcomes() == ["pull-request"] * 3
    with bot.watching() as writes:
        estate.review()
    assert writes == []

    pull.close()
    estate.hear(bot.github.pull_event(pull, "closed"))
    assert (estate.outcomes(), estate.open_files()) == (["closed"] * 3, [])


def test_a_command_is_for_all_its_clusters(bot):
    estate = Estate(bot, has_chart=False)
    estate.review()
    [pull] = bot.infra.pull_requests
    assert "WhenEmptyOrUnderutilized" in pull.diff

    estate.command(pull, "skip consolidation")
    assert (pull.state, estate.outcomes()) == ("open", ["pull-request"] * 2)
    assert "WhenEmptyOrUnderutilized" not in pull.diff
    assert len(pull.comments) == 2

    estate.command(pull, "snooze 30d")
    assert (pull.state, estate.outcomes()) == ("closed", ["ignored"] * 2)
    assert len(bot.infra.pull_requests) == 1


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        ((*DEV, "prod"), {}),
        (DEV, {"overrides": [{"clusters": ["dev-b"], "ignore_pools": ["web"]}]}),
    ],
    ids=["a later stage", "one ignores the pool"],
)
def test_a_line_stays_while_any_reader_is_not_to_have_the_change(bot, names, settings):
    estate = Estate(bot, names, has_chart=False, **settings)
    estate.review()
    assert (estate.row("dev-a").refusal, bot.infra.pull_requests) == ("shared-source", [])
