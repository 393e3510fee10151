"""Once a person has changed one of our branches, its plan says what the pull request saves."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

import msgspec

from bot.github import git
from bot.github.app import Repository
from bot.github.markers import sealed_edit
from bot.model.ledger import Ledger, Request
from bot.model.plan import Plan
from bot.pull_requests.pulls import Pull
from bot.server.reviews.reviewer import Reviewer
from renderers.pull_request import repriced_title


async def reprice(
    reviewer: Reviewer,
    repository: Repository,
    ledgers: Mapping[str, Ledger],
    pull: Pull,
    plans: Sequence[Plan],
) -> None:
    """Put the saving in the title, and ask for a review, since only that writes a ledger."""
    branches = {
        name: branch
        for name, ledger in ledgers.items()
        if (branch := ledger.branch_of(repository.id, pull.number))
    }
    if not branches or sealed_edit(await git.read_commit(repository, pull.head.sha)):
        return
    for name, branch in branches.items():
        if (saving := saving_in(name, plans)) is None:
            continue
        now = reviewer.clock()
        request = Request(
            id=f"plan-{pull.head.sha[:12]}-{now.timestamp()}",
            verb="reprice",
            by="",
            at=now,
            repository_id=repository.id,
            branch=branch,
            pull=pull.number,
            monthly_saving=saving,
        )
        await reviewer.store.add_request(name, request.id, msgspec.json.encode(request), now)
    await _retitle(repository, pull, plans)


async def _retitle(repository: Repository, pull: Pull, plans: Sequence[Plan]) -> None:
    savings = [plan.monthly_saving for plan in plans if plan.monthly_saving is not None]
    currencies = {plan.currency for plan in plans}
    if len(savings) < len(plans) or len(currencies) > 1:
        return
    title = repriced_title(pull.title, sum(savings, Decimal(0)), next(iter(currencies), None))
    if title != pull.title:
        await repository.api.patch(Pull, "/pulls/{number}", {"title": title}, number=pull.number)


def saving_in(cluster: str, plans: Sequence[Plan]) -> Decimal | None:
    """Return what the diff saves in the cluster. One with no plan is not reached any more."""
    return next((plan.monthly_saving for plan in plans if plan.cluster == cluster), Decimal(0))
