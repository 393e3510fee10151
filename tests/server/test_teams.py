"""Pull requests that lower requests in Helm values, one for each team."""

import pytest
from ruamel.yaml import YAML

from bot.model.predictions import joint_saving
from tests.support.bot import REPOSITORY
from tests.support.objects import SIZE, node, node_pool, pdb
from tests.support.services import chart_files, service, values

OWNERS = "/services/cart.yaml @acme/cart\n/services/shop.yaml @acme/shop\n"
SETTINGS = {"allowed_changes": ["requests"], "opt_in_namespaces": ["default"]}


class Estate:
    """Each pod fills a node, and three would share one at the requests that they need."""

    def __init__(self, bot, nodes, owners=OWNERS, elsewhere=None, **limits):
        self.bot, self.nodes = bot, nodes
        self.homes = dict.fromkeys(nodes, bot.infra)
        if elsewhere:
            self.homes[elsewhere] = bot.github.create_repository("acme/apps", {"README.md": "."})
            bot.bind("prod", REPOSITORY, "acme/apps")
        for name, home in self.homes.items():
            own = {f"services/{name}.yaml": values(len(nodes[name]), "3000m")}
            home.push(chart_files("chart") | own)
        bot.infra.push({".github/CODEOWNERS": owners})
        bot.configure(**SETTINGS, pull_requests=limits)
        bot.live = []
        self.deploy()
        bot.next_day()

    def deploy(self):
        pool = node_pool("general", {SIZE: ["xlarge"]})
        nodes = [node(name) for own in self.nodes.values() for name in own]
        self.bot.others = [pool, nodes, pdb("nothing")]
        for name, home in self.homes.items():
            path = f"services/{name}.yaml"
            cpu = YAML(typ="safe").load(home.read(path))["resources"]["requests"]["cpu"]
            source = {"url": home.html_url, "chart": "chart", "values_file": f"../{path}"}
            self.bot.others.append(service(name, self.nodes[name], cpu, "1", **source))

    def pull(self, name):
        [pull] = (x for x in self.homes[name].pull_requests if f"services/{name}.yaml" in x.diff)
        return pull


@pytest.fixture
def together(bot):
    """Neither frees a node without the other."""
    return Estate(bot, {"cart": "a", "shop": "b"}, max_open=1)


def test_requests_come_down_in_helm_values(bot):
    estate = Estate(bot, {"cart": "ab", "shop": "cd"}, owners="")
    [pull] = bot.infra.pull_requests
    assert pull.branch == "nodeopt/prod/nodepool-requests/general"
    assert pull.title.startswith("Save $292 a month")
    assert pull.body.index("restarts 4 pods") < pull.body.index("Saves about")
    pull.merge()
    assert bot.infra.read("services/cart.yaml") == values(2, "1150m").encode()
    assert [row.outcome for row in bot.next_day().values()] == ["merged"]
    estate.deploy()
    bot.next_day()
    assert [tracked.follow_up.stage for _, tracked in bot.ledger.pulls()] == ["live"]


def test_each_repository_gets_its_own_and_is_promised_only_its_own_saving(bot):
    estate = Estate(bot, {"cart": "ab", "shop": "cd"}, owners="", elsewhere="shop")
    for name in ("cart", "shop"):
        assert estate.pull(name).title.startswith("Save $146 a month")
        assert "$292 a month in all" in estate.pull(name).body
    assert "**$292 a month** to save in 2 open pull requests" in bot.dashboard.body


def test_parts_that_save_only_together_say_so_and_count_once(bot, together):
    cart, shop = together.pull("cart"), together.pull("shop")
    assert cart.branch.startswith("nodeopt/prod/nodepool-requests--cart-")
    assert cart is not shop
    for pull, other in ((cart, "`@acme/shop`"), (shop, "`@acme/cart`")):
        assert "$" not in pull.title
        assert f"Alone, it frees no node. **Together with the changes for {other}**" in pull.body
    assert "**$146 a month** to save in 2 open pull requests" in bot.dashboard.body
    offers = [tracked.described.prediction for _, tracked in bot.ledger.pulls()]
    assert (joint_saving(offers), joint_saving(offers[:1])) == (146, 0)
    with bot.watching() as writes:
        bot.next_day()
    assert set(writes) <= {"issues/update"}


def test_after_one_merge_the_other_keeps_its_branch_and_has_the_whole_saving(bot, together):
    cart, shop = together.pull("cart"), together.pull("shop")
    cart.merge()
    bot.next_day()
    bot.next_day()
    assert (shop.state, "$" in shop.title) == ("open", False)
    together.deploy()
    bot.configure(**SETTINGS, pull_requests={"min_monthly_saving": 146})
    bot.next_day()  # the older reports still have the old requests
    assert shop.state == "open"
    bot.next_day(8)
    assert (shop.state, shop.title[:17]) == ("open", "Save $146 a month")
    assert len(bot.infra.pull_requests) == 2


def test_a_part_that_saves_nothing_alone_goes_when_the_other_team_says_no(bot, together):
    together.pull("cart").close()
    bot.review()
    assert {row.share.team.short_name: row.outcome for row in bot.last_run.pools} == {
        "cart": "closed",
        "shop": "too-small",
    }
    assert together.pull("shop").state == "closed"


def test_one_team_s_no_is_not_the_other_s_and_outlasts_a_change_of_owner(bot):
    estate = Estate(bot, {"cart": "ab", "shop": "cd"}, max_new_per_day=1)
    [first] = bot.infra.pull_requests
    first.close()
    bot.next_day()
    assert [pull.state for pull in bot.infra.pull_requests] == ["closed", "open"]
    bot.infra.push({".github/CODEOWNERS": OWNERS.replace("@acme/", "@acme/new-")})
    bot.next_day()
    _, old, new = bot.infra.pull_requests
    assert (old.state, new.state, new.diff) == ("closed", "open", old.diff)
    assert "no longer recommends" in old.comments[-1].body
    assert estate.pull("cart") is first
