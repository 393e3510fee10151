"""The plan check: what a pull request would do to each cluster that it reaches."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from msgspec.structs import replace

from bot.github import git
from bot.github.app import Repository
from bot.github.checks import DesiredCheck
from bot.model.edits import Changeset
from bot.model.plan import Conclusion, Plan
from bot.model.settings import RepositorySettings
from bot.model.text import code
from bot.pull_requests.changed_files import read_changeset
from bot.pull_requests.pulls import Pull
from bot.server.reviews import worker_tasks
from bot.server.reviews.errors import ReviewErrors
from bot.server.reviews.reviewer import Reviewer
from bot.sources.diff.sides import may_be_rendered
from bot.sources.mapping import MISNAMED_FILE, SETTINGS_FILE, misnamed, parse_settings
from renderers import plan as views

PLAN_CHECK = "nodeopt / plan"

_STOPS_A_MERGE = ("failure", "action_required")


@dataclass(frozen=True)
class Planner:
    reviewer: Reviewer
    repository: Repository
    clusters: Sequence[str]  # that are bound to the repository
    on_planned: Callable[[Pull, Sequence[Plan]], Awaitable[None]]  # for the clusters it reaches

    async def check(self, pull: Pull) -> DesiredCheck:
        """Return the plan check. Only a transient failure is raised; any other is in the check."""
        errors = ReviewErrors()
        with errors.noted():
            changeset = await read_changeset(self.repository, pull, may_be_rendered)
        if errors.messages:
            answers = [await self._failed(name, errors) for name in self.clusters]
        else:
            found = [await self._plan(name, pull, changeset) for name in self.clusters]
            answers = [answer for answer in found if answer]
        plans = [plan for plan, _ in answers]
        await self.on_planned(pull, plans)
        if not answers:
            return untouched(pull)
        conclusion = views.conclusion(
            replace(plan, conclusion="neutral")
            if is_advisory and plan.conclusion in _STOPS_A_MERGE
            else plan
            for plan, is_advisory in answers
        )
        is_waived = conclusion == "neutral" and views.conclusion(plans) != "neutral"
        return DesiredCheck(
            PLAN_CHECK,
            conclusion,
            views.title(plans),
            views.summary(plans, is_waived=is_waived),
            pull.number,
            views.annotations(plans),
            _details_url(pull, conclusion),
        )

    async def unrendered(self, pull: Pull) -> DesiredCheck:
        """Return the check of a fork's pull request that nobody with write access has asked for."""
        summary = (
            "Nothing was evaluated: this pull request comes from a fork, and rendering runs its "
            "templates. Once you have read it, comment `/nodeopt recheck`. That needs write access."
        )
        conclusion: Conclusion = "action_required"
        if all([await self._is_advisory(name) for name in self.clusters]):
            conclusion, summary = "neutral", f"{views.ADVISORY}\n\n{summary}"
        title, url = "Waiting for a maintainer", _details_url(pull, conclusion)
        return DesiredCheck(PLAN_CHECK, conclusion, title, summary, pull.number, details_url=url)

    async def _plan(self, name: str, pull: Pull, changeset: Changeset) -> tuple[Plan, bool] | None:
        """Return a cluster's plan and whether it is advisory. None if it is not reached."""
        reviewer, errors = self.reviewer, ReviewErrors()
        assert reviewer.reader
        with errors.noted():
            if (inputs := await reviewer.inputs(name)) is None:
                return await self._unjudged(name, "No report has arrived from the cluster.")
            if gap := await reviewer.workers.run(worker_tasks.find_deployer_gap, inputs):
                return await self._unjudged(name, gap)
            cluster = reviewer.config.clusters[name]
            sources = await reviewer.reader.read(name, cluster, inputs.reports[-1], errors)
            if sources.checkouts is not None:
                bases = [
                    checkout
                    for checkout in sources.checkouts
                    if checkout.repository in self.repository.names
                    and checkout.branch == pull.base.ref
                ]
                if not bases:
                    return None
                stale_after = timedelta(hours=reviewer.config.reports.stale_after_hours)
                declared = sources.declared
                change = worker_tasks.PullRequestSides(sources.checkouts, bases[0], changeset)
                plan = await reviewer.workers.run(
                    worker_tasks.plan, inputs, declared, change, stale_after
                )
                return (plan, declared.settings.plan.advisory) if plan else None
        return await self._failed(name, errors)

    async def _failed(self, name: str, errors: ReviewErrors) -> tuple[Plan, bool]:
        if errors.transient:
            raise errors.transient
        reasons = (f"The plan could not finish: {code(text)}" for text in errors.messages)
        return await self._unjudged(name, *reasons)

    async def _unjudged(self, name: str, *reasons: str) -> tuple[Plan, bool]:
        return Plan(name, "action_required", None, None, (), reasons), await self._is_advisory(name)

    async def _is_advisory(self, name: str) -> bool:
        """Read the one setting without a checkout. Settings that cannot be read waive nothing."""
        assert self.reviewer.reader
        errors, home_name = ReviewErrors(), self.reviewer.config.clusters[name].repositories[0]
        with errors.noted():
            home = await self.reviewer.reader.github.repository(home_name)
            head = await git.branch_head(home, home.default_branch)
            settings = await settings_at(home, head) if head else None
            return settings is not None and settings.for_cluster(name).plan.advisory
        if errors.transient:
            raise errors.transient
        return False


async def settings_at(repository: Repository, commit: str) -> RepositorySettings | None:
    """Return the settings of one commit, or None if it has no such file. Raises `ConfigError`."""
    tree = (await git.read_commit(repository, commit)).tree.sha
    if await git.find_entry(repository, tree, MISNAMED_FILE):
        raise misnamed()
    entry = await git.find_entry(repository, tree, SETTINGS_FILE)
    if entry is None or entry.mode not in git.FILE_MODES:
        return None
    return await asyncio.to_thread(parse_settings, await git.read_blob(repository, entry.sha))


def _details_url(pull: Pull, conclusion: Conclusion) -> str | None:
    """Link a check that needs action to its own page. GitHub's default is the App's home page."""
    return f"{pull.html_url}/checks" if conclusion == "action_required" else None


def untouched(pull: Pull) -> DesiredCheck:
    """Return the check of a change to no pool. It is skipped, which GitHub counts as passed."""
    return DesiredCheck(PLAN_CHECK, "skipped", views.NO_POOL, views.NO_POOL_SUMMARY, pull.number)


def queued(number: int) -> DesiredCheck:
    """Return the check for a merge queue, which admits a pull request only once it has passed."""
    summary = "The plan is on the pull request's own commit."
    return DesiredCheck(
        PLAN_CHECK, "skipped", "Not planned again in the merge queue", summary, number
    )
