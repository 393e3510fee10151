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


async def reprice(
    reviewer: Reviewer,
    repository: Repository,
    ledgers: Mapping[str, Ledger],
    pull: Pull,
    plans: Sequence[Plan],
) -> None:
    """Ask the cluster's next review to record the saving, since only a review writes a ledger."""
    for name, ledger in ledgers.items():
        branch, saving = ledger.branch_of(repository.id, pull.number), saving_in(name, plans)
        if branch is None or saving is None:
            continue
        if sealed_edit(await git.read_commit(repository, pull.head.sha)):
            return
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


def saving_in(cluster: str, plans: Sequence[Plan]) -> Decimal | None:
    """Return what the diff saves in the cluster. One with no plan is not reached any more."""
    return next((plan.monthly_saving for plan in plans if plan.cluster == cluster), Decimal(0))
