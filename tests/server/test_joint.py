"""Clusters that ask the same of a line that they all read share one pull request."""

import asyncio
import json
import re

import pytest
from msgspec.structs import replace
from ruamel.yaml import YAML

from bot.model.edits import Checkout
from bot.server.http.gauges import Gauges
from bot.server.reviews.stored import read_ledger
from bot.server.reviews.worker_tasks import identify_settings
from renderers import markdown
from renderers.pull_request import MOST_WORDS
from tests.support import objects
from tests.support.bot import POOLS, REPOSITORY, SETTINGS, manifests
from tests.support.routes import serving
from tests.support.server import holder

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
        self.review(*self.bot.clusters_woken_by(delivery))

    def command(self, pull, words):
        self.hear(self.bot.github.delivery(pull.comment(f"/nodeopt {words}")))

    def _run_of(self, name):
        self.bot.cluster = name
        assert self.bot.last_run.failure is None
        return self.bot.last_run

    def opened(self):
        """Return the one pull request that a round of reviews opens, its leader, and a member."""
        self.review()
        [pull] = self.bot.infra.pull_requests
        leader, member = sorted(DEV, key=lambda name: name not in pull.branch)
        return pull, leader, member

    def tick(self, name):
        [dashboard] = [issue for issue in self.bot.infra.issues if name in issue.title]
        self.hear(self.bot.github.tick(dashboard, "/nodepool/web ", "alice"))

    def row(self, name):
        [row] = self._run_of(name).pools
        return row

    def outcomes(self):
        return [self.row(name).outcome for name in self.names]

    def open_files(self):
        pulls = self.bot.infra.pull_requests
        return sorted(pull.changed_files for pull in pulls if pull.state == "open")

    def ledger(self, name):
        return self.bot._run(read_ledger(self.bot.store, name))[1]

    def tracked(self, name):
        return [pull for _, pull in self.ledger(name).pulls()]

    def fleet_totals(self):
        [issue] = [issue for issue in self.bot.infra.issues if issue.title == "nodeopt fleet"]
        amounts = re.findall(
            r"^\| (?:Possible|Open|Merged) \| \$([\d,]+)", issue.body, re.MULTILINE
        )
        return [int(amount.replace(",", "")) for amount in amounts]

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
    bot.handle(bot.github.pull_event(pull, "opened"))
    titles = {run.name: run.title for run in pull.check_runs}
    assert sorted(titles) == ["nodeopt / plan", "nodeopt / review"]
    assert all(f"${sum(savings):,.0f}" in title for title in titles.values())
    assert all(estate.row(name).is_joint for name in DEV)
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
    assert estate.open_files() == [["common.yaml"]]  # which only prod takes its values from now


def test_it_is_split_when_one_cluster_no_longer_wants_it(bot):
    estate = Estate(bot)
    pull, leader, member = estate.opened()

    bot.full.add("web")
    estate.report(member)
    estate.review(member)
    assert (estate.open_files(), pull.state) == ([[f"clusters/{leader}.yaml"]], "open")
    assert member not in pull.title + pull.body
    assert [own.state for own in estate.tracked(member)] == ["withdrawn"]
    assert sum(f"`{member}`" in comment.body for comment in pull.comments) == 1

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
    assert all(len(estate.ledger(name).answers().skipped) == 1 for name in DEV)

    estate.command(pull, "snooze 30d")
    assert (pull.state, estate.outcomes()) == ("closed", ["ignored"] * 2)
    assert len(bot.infra.pull_requests) == 1


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        ((*DEV, "prod"), {}),
        (DEV, {"overrides": [{"clusters": ["dev-b"], "ignore_pools": ["web"]}]}),
        (DEV, {"rollout": {}}),
    ],
    ids=["a later stage", "one ignores the pool", "one is to go first"],
)
def test_a_line_stays_while_any_reader_is_not_to_have_the_change(bot, names, settings):
    estate = Estate(bot, names, has_chart=False, **settings)
    estate.review()
    estate.review()
    assert (estate.row("dev-a").refusal, bot.infra.pull_requests) == ("shared-source", [])


@pytest.mark.parametrize("setting", [{"require_approval": True}, {"max_open": 0}], ids=str)
def test_a_tick_approves_it_for_one_cluster_only(bot, setting):
    estate = Estate(bot, has_chart=False, pull_requests=setting)
    estate.review()
    assert [estate.row(name).tick for name in DEV] == ["approve"] * 2
    estate.tick("dev-a")
    assert bot.infra.pull_requests == []
    estate.tick("dev-b")
    assert (estate.outcomes(), estate.open_files()) == (["pull-request"] * 2, [[POOLS]])


def test_the_others_go_on_when_its_leader_drops_out(bot):
    estate = Estate(bot)
    pull, leader, member = estate.opened()
    bot.configure(rollout=STAGES, overrides=[{"clusters": [leader], "ignore_pools": ["web"]}])
    estate.review(leader)
    assert (pull.state, estate.open_files()) == ("closed", [[f"clusters/{member}.yaml"]])
    assert [own.state for own in estate.tracked(member)] == ["open", "withdrawn"]


def test_it_closes_once_its_leader_is_no_longer_reviewed(bot):
    estate = Estate(bot, has_chart=False)
    pull, leader, member = estate.opened()
    del bot.reviewer.config.clusters[leader]
    bot.cluster = member
    bot.review()
    assert (pull.state, [own.state for own in estate.tracked(member)]) == ("closed", ["withdrawn"])


def test_a_members_new_saving_reaches_the_title(bot):
    estate = Estate(bot, has_chart=False)
    pull, _, member = estate.opened()
    bot.push_bill(times=2)
    estate.review(member)
    savings = [estate.row(name).monthly_saving for name in DEV]
    assert f"${sum(savings):,.0f}" in pull.title
    assert [estate.tracked(name)[0].described.prediction.monthly_saving for name in DEV] == savings


def test_a_persons_commit_stays_and_is_priced_for_each_cluster(bot):
    estate = Estate(bot, has_chart=False)
    pull, _, member = estate.opened()
    theirs = WEB.replace("WhenEmpty", "WhenEmptyOrUnderutilized")
    bot.infra.push({POOLS: theirs}, pull.branch)
    estate.hear(bot.github.pull_event(pull, "synchronize"))
    assert estate.outcomes() == ["edited"] * 2
    assert [estate.row(name).monthly_saving for name in DEV] == [2 * 584] * 2  # two nodes go
    assert pull.title.startswith(f"Save ${4 * 584:,} a month on")

    bot.full.add("web")
    estate.report(member)
    estate.review(member)
    assert (pull.state, estate.outcomes()) == ("open", ["edited"] * 2)
    assert bot.infra.read(POOLS, pull.branch) == theirs.encode()
    assert any(f"In the cluster `{member}`" in comment.body for comment in pull.comments)


def test_trouble_in_one_cluster_opens_one_revert_for_all(bot):
    estate = Estate(bot, has_chart=False)
    estate.report(hours=2)
    pull, leader, member = estate.opened()
    pull.merge()
    estate.report(hours=1)
    estate.review()
    bot.others += [objects.pod(f"stuck-{number}", None) for number in range(3)]

    def revert_after_trouble_in(name):
        for _ in range(2):
            estate.report(name, hours=2)
        estate.review(name)
        [revert] = [own for own in bot.infra.pull_requests if own.state == "open"]
        assert (revert.draft, bot.infra.read(POOLS, revert.branch)) == (True, WEB.encode())
        return revert

    revert_after_trouble_in(member).close()
    estate.review(member)
    revert = revert_after_trouble_in(leader)  # the close was no answer to this
    revert.draft = False
    revert.merge()
    estate.report(hours=1)
    estate.review()
    assert [estate.tracked(name)[0].follow_up.stage for name in DEV] == ["reverted"] * 2
    assert estate.open_files() == []


def test_linked_settings_are_known_by_their_content(tmp_path):
    (tmp_path / ".github").mkdir()
    (tmp_path / SETTINGS).symlink_to("../nodeopt.yml")
    home, ids = Checkout(tmp_path, None, "main", "main", frozenset()), set()
    for text in ("ignore_pools: []", "ignore_pools: [dev-b/web]"):
        (tmp_path / "nodeopt.yml").write_text(text)
        ids.add(identify_settings(home))
    assert len(ids) == 2  # or an offer from before the change would still count


def test_a_token_reads_only_its_own_clusters_share(bot):
    estate = Estate(bot, has_chart=False)
    clusters = bot.reviewer.config.clusters
    for name in DEV:
        clusters[name] = replace(clusters[name], token_sha256=holder(name)["token_sha256"])
    fees = [{"clusters": ["dev-b"], "node_fee_hourly": 0.37}]  # so that their savings differ
    bot.configure(rollout=STAGES, overrides=fees)
    estate.opened()
    savings = {name: estate.row(name).monthly_saving for name in DEV}

    async def read(path_of, token_of):
        async with serving(bot.reviewer) as routes:
            answer = await routes.call("GET", f"/v1/clusters/{path_of}/review", name=token_of)
            return answer.status, await answer.text()

    for name, other in (DEV, DEV[::-1]):
        assert bot._run(read(other, name))[0] == 403
        status, text = bot._run(read(name, name))
        [row] = json.loads(text)["pools"]
        assert (status, row["is_joint"], row["monthly_saving"]) == (200, True, str(savings[name]))
        for figure in (savings[other], sum(savings.values())):
            assert str(figure) not in text
            assert f"{figure:,.0f}" not in text


def test_the_fleet_issue_counts_its_saving_once(bot):
    estate = Estate(bot, has_chart=False)
    pull, _, _ = estate.opened()
    total = round(sum(estate.row(name).monthly_saving for name in DEV))
    possible, opened, merged = estate.fleet_totals()
    assert (f"${total:,}" in pull.title, opened, merged) == (True, total, 0)

    pull.merge()
    estate.hear(bot.github.pull_event(pull, "closed"))  # and it is not deployed yet
    assert estate.fleet_totals() == pytest.approx([possible - total, 0, total], abs=1)
    assert not any("Shares are of" in issue.body for issue in bot.infra.issues)


def test_a_skip_holds_in_a_cluster_that_gets_the_part_later(bot):
    without = [{"clusters": ["dev-b"], "allowed_changes": ["sizes", "families"]}]
    estate = Estate(bot, overrides=without)
    pull, _, _ = estate.opened()
    estate.command(pull, "skip consolidation")
    bot.configure(rollout=STAGES)
    estate.review()
    assert estate.outcomes() == ["pull-request"] * 2
    assert "WhenEmptyOrUnderutilized" not in pull.diff


def test_an_unskip_reaches_a_cluster_that_the_skip_took_out(bot):
    estate = Estate(bot)
    pull, _, member = estate.opened()
    only = [{"clusters": [member], "allowed_changes": ["consolidation"]}]
    bot.configure(rollout=STAGES, overrides=only)
    estate.review()
    estate.command(pull, "skip consolidation")
    assert (pull.state, estate.row(member).outcome) == ("open", "ignored")
    estate.command(pull, "unskip consolidation")
    assert estate.outcomes() == ["pull-request"] * 2


@pytest.mark.parametrize("is_leader_silent", [False, True], ids=["member", "leader"])
def test_a_silent_cluster_keeps_no_outdated_edit_open_for_another(bot, is_leader_silent):
    estate = Estate(bot)
    pull, leader, member = estate.opened()
    silent, changing = (leader, member) if is_leader_silent else (member, leader)
    estate.report(changing, hours=7)
    estate.review()
    assert (pull.state, pull.changed_files) == ("open", ["env/dev.yaml"])
    assert estate.row(silent).outcome == "held"

    bot.rule_out("xlarge")
    estate.report(changing)
    estate.review(changing)
    if is_leader_silent:  # its own pull request waits a day for a cluster that might share it
        assert (pull.state, estate.row(changing).outcome) == ("closed", "queued")
        estate.report(changing, days=1)
        estate.review(changing)
    assert estate.open_files() == [[f"clusters/{changing}.yaml"]]
