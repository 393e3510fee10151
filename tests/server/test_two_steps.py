"""A move to a new node group, through both of its pull requests."""

import subprocess

import pytest

from bot.model.node_groups import successor_name
from tests.levers.clusters import BESIDE_A_GROUP
from tests.levers.test_moves import SCALER, nodes, web
from tests.support.bot import running_bot
from tests.support.objects import flat, replicas
from tests.support.outside import program

SUFFIX = "-2025031409265358970000001c"
NEW = successor_name("workers")
TERRAFORM = {
    "resource": """resource "aws_eks_node_group" "workers" {
  cluster_name           = "prod"
  node_group_name_prefix = "workers-"
  node_role_arn          = "arn:aws:iam::111122223333:role/node"
  subnet_ids             = ["subnet-0a"]
  instance_types         = ["m6i.2xlarge"]
  scaling_config {
    min_size     = 3
    desired_size = 3
    max_size     = 6
  }
}
""",
    "module": """module "eks" {
  source       = "terraform-aws-modules/eks/aws"
  version      = "20.31.0"
  cluster_name = "prod"
  eks_managed_node_groups = {
    workers = {
      instance_types = ["m6i.2xlarge"]
      min_size       = 3
      desired_size   = 3
      max_size       = 6
    }
  }
}
""",
}


@pytest.fixture
def bot(tmp_path):
    with running_bot(tmp_path, ()) as running:
        yield running


def merged(bot, pull):
    pull.merge()
    text = bot.infra.read("main.tf").decode()
    tofu = [program("tofu"), "fmt", "-"]
    assert subprocess.check_output(tofu, input=text, text=True) == text
    return text


def stages(bot):
    return {pull.number: pull.follow_up.stage for _, pull in bot.ledger.pulls() if pull.follow_up}


@pytest.mark.parametrize(("form", "old_nodes_left"), [("resource", "abc"), ("module", "")])
def test_the_new_group_is_added_and_the_old_one_is_removed_once_drained(bot, form, old_nodes_left):
    def day(*objects):
        on = [found["metadata"]["name"] for found in flat(objects) if found["kind"] == "Node"]
        bot.others = [*lasting, *objects, replicas("proxy", on, owner="DaemonSet", cpu="10m")]
        bot.next_day()
        assert (bot.last_run.gaps, bot.last_run.failure) == ((), None)
        return [pull for pull in bot.infra.pull_requests if pull.state == "open"]

    lasting = [SCALER, *bot.others]
    old = nodes(group=f"workers{SUFFIX}")
    new = nodes("xyz", "m6i.large", group=f"{NEW}{SUFFIX}")
    drained = nodes(old_nodes_left, group=f"workers{SUFFIX}", cordoned=True)
    bot.infra.push({"main.tf": TERRAFORM[form]})

    first, with_spot = day(old, web(owner="StatefulSet"))
    assert first.title.endswith("node group workers in prod (step 1 of 2)")
    assert "costs more until" in first.body.partition("<details>")[0]
    assert ("kubectl drain" in first.body, "`min_size` of 3" in first.body) == (True, True)
    text = merged(bot, first)
    assert (text.count("m6i.2xlarge"), text.count("m6i.large"), NEW in text) == (1, 1, True)

    assert day(old, web(owner="StatefulSet")) == []
    assert day(old, new, web("abz", owner="StatefulSet")) == []
    assert (stages(bot), with_spot.state) == ({first.number: "waiting"}, "closed")

    [second] = day(drained, new, web("xyz", owner="StatefulSet"))
    assert second.title == "Remove the drained node group workers in prod"
    text = merged(bot, second)
    assert (text.count("m6i.2xlarge"), text.count("m6i.large")) == (0, 1)

    assert day(drained, new, web("xyz", owner="StatefulSet")) == []
    assert day(new, web("xyz", owner="StatefulSet")) == []
    assert stages(bot) == {first.number: "live", second.number: "measured"}
    assert "counted with" in second.comments[-1].body


@pytest.mark.parametrize(("use_name_prefix", "moves"), [("true", False), ("false", True)])
def test_a_group_that_terraform_would_destroy_first_is_moved(bot, use_name_prefix, moves):
    setting = f"workers = {{\n      use_name_prefix = {use_name_prefix}\n"
    bot.infra.push({"main.tf": TERRAFORM["module"].replace("workers = {\n", setting)})
    group = "workers" if moves else f"workers{SUFFIX}"
    bot.others += [BESIDE_A_GROUP, nodes(group=group), web()]
    bot.next_day()
    pull = bot.infra.pull_requests[0]
    removes_a_line = any(line.startswith("-") for line in pull.changed_lines)
    assert (NEW in pull.diff, removes_a_line) == (moves, not moves)
