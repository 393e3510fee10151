"""The plan check: what a pull request would do to each cluster that it reaches."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from bot.github.app import Repository
from bot.github.changes import read_changeset
from bot.github.checks import Check
from bot.github.pulls import Pull
from bot.model.edits import Changeset
from bot.model.plan import Plan
from bot.model.text import code
from bot.server.reviews import work
from bot.server.reviews.reviewer import Reviewer
from bot.server.reviews.troubles import Troubles
from bot.sources.difference.sides import may_be_rendered
from renderers import plan as views

PLAN_CHECK = "nodeopt / plan"


@dataclass(frozen=True)
class Planner:
    reviewer: Reviewer
    repository: Repository
    clusters: Sequence[str]  # that are bound to the repository

    async def check(self, pull: Pull) -> Check:
        """Raises only a failure that is worth another try. Any other is part of the answer."""
        troubles = Troubles()
        with troubles.noted():
            changeset = await read_changeset(self.repository, pull, may_be_rendered)
        if troubles.messages:
            answers = [(_failed(name, troubles), False) for name in self.clusters]
        else:
            found = [await self._plan(name, pull, changeset) for name in self.clusters]
            answers = [answer for answer in found if answer]
        if not answers:
            return untouched(pull)
        plans = [plan for plan, _ in answers]
        conclusion = views.conclusion(plans)
        is_waived = conclusion == "failure" and all(
            is_advisory for plan, is_advisory in answers if plan.conclusion == "failure"
        )
        return Check(
            PLAN_CHECK,
            "neutral" if is_waived else conclusion,
            views.title(plans),
            views.summary(plans, is_waived=is_waived),
            pull.number,
            views.annotations(plans),
        )

    async def _plan(self, name: str, pull: Pull, changeset: Changeset) -> tuple[Plan, bool] | None:
        """With whether it is only advice. None for a cluster that the change does not reach."""
        reviewer, troubles = self.reviewer, Troubles()
        assert reviewer.reader
        with troubles.noted():
            if (inputs := await reviewer.inputs(name)) is None:
                return _unknown(name, "No report has arrived from the cluster."), False
            if gap := await reviewer.workers.run(work.find_deployer_gap, inputs):
                return _unknown(name, gap), False
            cluster = reviewer.config.clusters[name]
            sources = await reviewer.reader.read(name, cluster, inputs.reports[-1], troubles)
            if sources.checkouts is not None:
                bases = [
                    each
                    for each in sources.checkouts
                    if each.repository in self.repository.names and each.branch == pull.base.ref
                ]
                if not bases:
                    return None
                stale_after = timedelta(hours=reviewer.config.reports.stale_after_hours)
                settings = sources.declared.settings
                change = work.Proposed(sources.checkouts, bases[0], changeset)
                plan = await reviewer.workers.run(work.plan, inputs, settings, change, stale_after)
                return (plan, settings.plan.advisory) if plan else None
        return _failed(name, troubles), False


def untouched(pull: Pull) -> Check:
    """GitHub counts a skipped run as passed, so a required check does not hang."""
    return Check(PLAN_CHECK, "skipped", views.NO_POOL, views.NO_POOL_SUMMARY, pull.number)


def queued(number: int) -> Check:
    """A pull request gets into a merge queue only once its required checks have passed."""
    summary = "The plan is on the pull request's own commit."
    return Check(PLAN_CHECK, "skipped", "Not planned again in the merge queue", summary, number)


def untrusted(pull: Pull) -> Check:
    summary = (
        "Nothing was evaluated: this pull request comes from a fork, and rendering runs its "
        "templates. Once you have read it, comment `/nodeopt recheck`. That needs write access."
    )
    return Check(PLAN_CHECK, "neutral", "Waiting for a maintainer", summary, pull.number)


def _failed(name: str, troubles: Troubles) -> Plan:
    if troubles.transient:
        raise troubles.transient
    return _unknown(name, *(f"The plan could not finish: {code(x)}" for x in troubles.messages))


def _unknown(name: str, *reasons: str) -> Plan:
    return Plan(name, "neutral", None, None, (), reasons)
