"""Commands, ticks and buttons, from someone with write access.

What needs a review is stored as a request, which that review answers.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import msgspec
import structlog
from msgspec.structs import replace

from bot.github.app import Repository
from bot.github.checks import pull_of_checks
from bot.github.comments import Reaction, react, say_once
from bot.github.errors import GitHubError
from bot.github.events import Commanded, Rerun, Ticked
from bot.model.answers import Answers, lasting_part
from bot.model.errors import InputError
from bot.model.ledger import Ledger, PublishedState, Request, Skip, bundle_branch
from bot.model.nodes import pool_identity
from bot.model.patches import part_id, part_name, split_part
from bot.model.predictions import Prediction
from bot.pull_requests.pulls import read_pull
from bot.server.events.pull_checks import PullChecks
from bot.server.reviews import worker_tasks
from bot.server.reviews.reviewer import Reviewer
from renderers import replies
from renderers.names import branch_prefix, topic_of

_Target = tuple[str, str | None]  # a cluster, and the branch of one of its pools

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class CommandHandler:
    """Handles one event. Each public method returns the clusters that need a review now."""

    reviewer: Reviewer
    repository: Repository
    ledgers: Mapping[str, Ledger]  # of the clusters that are bound to the repository
    checks: PullChecks

    async def obey(self, said: Commanded) -> list[str]:
        command, key = said.command, f"comment-{said.comment}"
        await self._acknowledge(said)
        about = self._about(said.issue) or await self._about_unrecorded(said)
        targets = about or [(name, None) for name in self.ledgers]
        match command.verb:
            case "help" | "unknown":
                text = replies.help_text(is_understood=command.verb == "help")
            case "explain":
                text = await self._explain(str(command.subject), [name for name, _ in targets])
            case "recheck" if said.is_pull and not about:
                plan = await self.checks.write(said.issue, asked=True)
                text = replies.planned(plan.title if plan else None)
            case "recheck":
                if said.is_pull:
                    await self.checks.write(said.issue, asked=True)
                return [
                    await self._ask(name, self._request(said, branch)) for name, branch in targets
                ]
            case "skip" | "unskip" if said.is_pull and about:
                every_part = [part for name, _ in about for part in await self._parts(name, said)]
                # Also for a cluster that lacks the part today, or it could come back through that.
                if parts := named(command.subject, dict.fromkeys(every_part)):
                    gone = self._skipped_with(about, parts) if command.verb == "unskip" else []
                    return await self._ask_all(said, [*about, *gone], parts)
                text = replies.which_part(command.verb, command.subject, every_part)
            case "skip" | "unskip":
                text = replies.on_our_pull_request(command.verb)
            case _:
                pools = await self._pools(command.subject, targets)
                is_one_in_each = len({name for name, _ in pools}) == len(pools)
                is_joint = said.is_pull and bool(about) and is_one_in_each
                if pools and (len(pools) == 1 or is_joint):
                    return await self._ask_all(said, pools)
                text = replies.which_pool(command.verb, command.subject, len(pools))
        await say_once(self.repository, said.issue, key, text)
        return []

    async def tick(self, delivery: str, ticks: Ticked) -> list[str]:
        names = [name for name, branch in self._about(ticks.issue) if branch is None]
        for name in names:
            for index, (tick, branch) in enumerate(ticks.boxes):
                if branch.startswith(branch_prefix(name)):
                    request = Request(
                        f"{delivery}-{index}",
                        tick.value,
                        ticks.author,
                        ticks.at,
                        self.repository.id,
                        branch,
                    )
                    await self._ask(name, request)
        return names

    async def rerun(self, delivery: str, press: Rerun) -> list[str]:
        number = await pull_of_checks(self.repository, press.commit)
        if number is None:
            return []
        await self.checks.write(number, asked=True, only_for=press.commit)
        now = self.reviewer.clock()
        return [
            await self._ask(
                name, Request(delivery, "rerun", press.author, now, self.repository.id, branch)
            )
            for name, branch in self._about(number)
        ]

    async def _acknowledge(self, said: Commanded) -> None:
        """React to the comment. The command stands if that is refused, but not if it is deleted."""
        try:
            reaction: Reaction = "confused" if said.command.verb == "unknown" else "eyes"
            await react(self.repository, said.comment, reaction)
        except GitHubError as error:
            if error.transient or error.is_gone:
                raise
            log.warning("reaction refused", repository=self.repository.full_name, cause=str(error))

    def _about(self, issue: int) -> list[_Target]:
        """List the pools whose pull request this is, or the cluster whose dashboard."""
        targets: list[_Target] = []
        for name, ledger in self.ledgers.items():
            pull = ledger.tracked(self.repository.id, issue)
            branch = ledger.branch_of(self.repository.id, issue)
            if pull and branch and not pull.leader:
                targets += self._with_members(name, branch, pull.described)
            elif ledger.has_dashboard(self.repository.id, issue):
                targets.append((name, None))
        return targets

    def _with_members(
        self, leader: str, branch: str, described: PublishedState | None
    ) -> list[_Target]:
        """List the cluster that a pull request's branch belongs to, and then its other clusters."""
        members = [name for name in self.ledgers if described and name in described.others]
        return [(leader, branch), *(_namesake(branch, name) for name in members)]

    def _skipped_with(self, about: Sequence[_Target], parts: Sequence[str]) -> list[_Target]:
        """List the other clusters that the same command made skip a part.

        The skip may have taken them out of the pull request, and left them none to comment on.
        """

        def skips_of(name: str) -> set[tuple[str, Skip]]:
            skips = self.ledgers[name].skips
            return {(part, skips[part]) for part in map(lasting_part, parts) if part in skips}

        (leader, branch), named_there = about[0], dict(about)
        assert branch
        others = (name for name in self.ledgers if name not in named_there)
        return [_namesake(branch, name) for name in others if skips_of(name) & skips_of(leader)]

    async def _about_unrecorded(self, said: Commanded) -> list[_Target]:
        """List the pools of a pull request of ours whose review has yet to record it."""
        if not said.is_pull:
            return []
        pull = await read_pull(self.repository, said.issue)
        seen, branch = pull.seen_in(self.repository), pull.head.ref
        for name in self.ledgers:
            if seen.ours and not pull.is_from_fork and branch.startswith(branch_prefix(name)):
                return self._with_members(name, branch, seen.described)
        return []

    async def _parts(self, name: str, said: Commanded) -> list[str]:
        """List the cluster's parts that the command can mean. The ledger outranks a description."""
        known = self.ledgers[name].tracked(self.repository.id, said.issue)
        described = known.described if known else None
        if described is None:
            pull = await read_pull(self.repository, said.issue)
            described = pull.seen_in(self.repository).described
        if described is None:
            return []
        prediction = described.others.get(name, described.prediction)
        return parts_to_name(said.command.verb, prediction, self.ledgers[name].answers())

    async def _pools(self, pool: str | None, targets: list[_Target]) -> list[_Target]:
        """List the branches that a command is for: the named pool's, or else the pull request's."""
        if pool is None:
            return [(name, branch) for name, branch in targets if branch]
        runs = {name: (await self.reviewer.review_status(name)).last_run for name, _ in targets}
        found = {
            (name, bundle_branch(row.branch))
            for name, run in runs.items()
            for row in (run.pools if run else ())
            if pool_identity(row.pool) == pool_identity(pool)
        }
        return sorted(found)

    async def _explain(self, node: str, clusters: list[str]) -> str:
        reasons = []
        for name in clusters:
            try:
                if inputs := await self.reviewer.inputs(name):
                    found = await self.reviewer.workers.run(worker_tasks.explain_node, inputs, node)
                    review_status = await self.reviewer.review_status(name)
                    return replies.explanation(name, found, review_status.stored.last_report_at)
            except InputError as error:
                reasons.append(str(error))
        return reasons[0] if reasons else "No report has arrived yet."

    def _request(self, said: Commanded, branch: str | None) -> Request:
        command = said.command
        assert command.verb in ("recheck", "ignore", "snooze", "skip", "unskip")
        return Request(
            id=f"comment-{said.comment}",
            verb=command.verb,
            by=said.author,
            at=said.at,
            repository_id=self.repository.id,
            branch=branch,
            until=said.at + timedelta(days=command.days) if command.days else None,
            answer_in=said.issue,
        )

    async def _ask_all(
        self, said: Commanded, targets: Sequence[_Target], parts: tuple[str, ...] = ()
    ) -> list[str]:
        """Store the command for each cluster of a pull request. Only the first is to answer."""
        for index, (name, branch) in enumerate(targets):
            request = replace(self._request(said, branch), parts=parts)
            await self._ask(name, request if index == 0 else replace(request, answer_in=None))
        return [name for name, _ in targets]

    async def _ask(self, name: str, request: Request) -> str:
        body = msgspec.json.encode(request)
        await self.reviewer.store.add_request(name, request.id, body, self.reviewer.clock())
        return name


def _namesake(branch: str, cluster: str) -> _Target:
    return cluster, branch_prefix(cluster) + topic_of(branch)


def parts_to_name(verb: str, prediction: Prediction, answers: Answers) -> list[str]:
    """List the ids of the parts that `skip` or `unskip` can mean on a pull request."""
    if verb == "skip":
        return [] if prediction.is_removal else list(prediction.parts)

    def is_within_reach(part: str) -> bool:
        lever, target = split_part(part)
        is_workload = bool(target.namespace)  # which may be proposed under another pool's name now
        return is_workload or part == lasting_part(part_id(lever, prediction.pools[0]))

    return list(filter(is_within_reach, {**answers.skipped, **answers.declined}))


def named(name: str | None, parts: Iterable[str]) -> tuple[str, ...]:
    """Return the ids of the parts that go by that name."""
    return tuple(part for part in parts if name and part_name(part).lower() == name.lower())
