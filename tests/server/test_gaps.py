"""A gap in the input opens, closes and moves nothing."""

from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.model.bill import InstanceSpend
from tests.support import objects
from tests.support.bot import POOLS, REPOSITORY, manifests
from tests.support.reviews import bill, usage

PDB = "PodDisruptionBudget"
DASHBOARD = {"issues/create", "issues/update"}


def deploy_with_argo(bot, branch):
    """Argo CD deploys the pool from a branch that is not the default."""
    bot.infra.push({"README.md": "Deployed"}, branch)
    source = {
        "repoURL": f"https://github.com/{REPOSITORY}.git",
        "targetRevision": branch,
        "path": ".",
    }
    spec = {"source": source, "destination": {"name": "in-cluster"}}
    metadata = {"namespace": "argocd"}
    application = objects.resource(
        "argoproj.io/v1alpha1", "Application", "pools", metadata=metadata, spec=spec
    )
    tracking = {"argocd.argoproj.io/tracking-id": "pools:karpenter.sh/NodePool:/web"}
    bot.live[0]["metadata"]["annotations"] = tracking
    bot.others.append(application)
    return application


def test_reports_without_applications_move_no_pull_request(bot):
    application = deploy_with_argo(bot, "production")
    bot.next_day()
    [pull] = bot.pulls("web")
    assert pull.base == "production"

    bot.others.remove(application)
    with bot.watching() as writes:
        for days in (1, 1, 30):
            assert bot.next_day(days)["web"].outcome == "held"
    assert set(writes) <= DASHBOARD
    assert bot.last_run.missing == ("kinds",)
    assert "lacks `Application` objects" in bot.dashboard.body

    bot.others.append(application)
    assert bot.next_day()["web"].outcome == "pull-request"
    assert bot.pulls("web") == [pull]


def test_a_plan_without_applications_does_not_call_the_pools_untouched(bot):
    application = deploy_with_argo(bot, "production")
    bot.next_day()
    bot.others.remove(application)
    bot.next_day()
    bot.infra.push({POOLS: manifests("renamed")}, "topic")
    pull = bot.infra.open_pull_request("topic", base="production")
    bot.handle(bot.github.pull_event(pull, "opened"))
    [run] = pull.check_runs
    assert run.conclusion == "action_required"
    assert "`Application`" in run.summary


@pytest.fixture
def held_by_a_budget(bot):
    bot.others = [objects.pdb(app, maxUnavailable=0) for app in ("web", "web-cache", "web-queue")]
    assert bot.next_day()["web"].outcome == "declined"
    bot.others = []
    return bot


@pytest.mark.parametrize(
    "stated", [{}, {"unread": {PDB: "403 Forbidden."}, "empty_lists": 1}], ids=["silent", "failed"]
)
def test_reports_without_budgets_open_nothing_that_they_rule_out(held_by_a_budget, stated):
    bot = held_by_a_budget
    bot.stated = stated
    for days in (1, 30):
        bot.next_day(days)
    assert (bot.pulls("web"), bot.last_run.missing) == ([], ("kinds",))


def test_an_empty_list_counts_as_no_budgets_once_it_has_lasted_a_day(held_by_a_budget):
    bot = held_by_a_budget
    bot.stated = {"empty_lists": 1}
    bot.wait(hours=1)
    bot.report()
    assert bot.review()["web"].outcome == "held"
    assert bot.next_day()["web"].outcome == "pull-request"


def test_the_empty_lists_of_other_kinds_do_not_stand_for_a_missing_one(bot):
    bot.stated = {"empty_lists": 3}
    bot.next_day()
    bot.others = []
    assert bot.next_day(days=2)["web"].outcome == "held"


def test_a_kind_that_failed_holds_even_the_first_pull_request(bot):
    bot.stated = {"unread": {"NodeClaim": "403 Forbidden."}}
    assert bot.next_day()["web"].outcome == "held"


def test_a_kind_that_no_decision_reads_holds_nothing(bot):
    bot.stated = {"unread": dict.fromkeys(["Application", "Job", "CSINode"], "403 Forbidden.")}
    assert bot.next_day()["web"].outcome == "pull-request"


def test_a_gap_stands_until_the_next_report_which_is_reviewed_at_once(bot, pull):
    bot.others = []
    bot.next_day()
    assert ([lack.code for lack in bot.review_status.missing], bot.review_status.is_due) == (
        ["kinds"],
        False,
    )
    bot.wait(hours=1)
    bot.report()
    assert bot.review_status.is_due


def store_the_bill_of_another_account(bot):
    yesterday = replace(usage("m6i.large", "0.096"), day=bot.now.date() - timedelta(days=1))
    stranger = InstanceSpend(yesterday.day, "i-0000000000000dead", Decimal(999), Decimal(1))
    bot.store_bill(bill(spend=(stranger,), extra=[yesterday]))


def test_the_bill_of_another_account_opens_nothing(bot):
    store_the_bill_of_another_account(bot)
    assert "not the cluster's bill" in bot.review()["web"].message
    assert (bot.pulls("web"), bot.last_run.missing) == ([], ("own-bill",))


def test_the_bill_of_another_account_closes_nothing(bot, pull):
    store_the_bill_of_another_account(bot)
    bot.review()
    assert (pull.state, bot.last_run.missing) == ("open", ("own-bill",))
