"""What a server spends on ten times the clusters, in the same repositories and all on one bill.

Run it from the repository's root, on Linux: python -m benchmarks.fleet [--clusters N]
It fails if ten times the clusters take over ten times the CPU or the GitHub requests.
"""

import argparse
import dataclasses
import json
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import structlog
from ruamel.yaml import YAML

from benchmarks.review import Figure, report
from bot.model.board import Status
from bot.server.workers import Workers
from tests.support import objects
from tests.support.bot import SETTINGS, Bot, deployed_by_argo, manifests, running_bot
from tests.support.faults.evidence import fleet_issues

TIMES = 10
DAYS = 2  # the one on which the clusters join, and the next
STAGES = ("dev", "staging", "prod")
ROLLOUT = {"rollout": {"stages": [["dev-*"], ["staging-*"]]}}
# With one name in all clusters, only rendering shows that an edit spares the others.
POOL = manifests("default")


class Cost(NamedTuple):
    cpu_seconds: float
    requests: int
    reviews: int
    pull_requests: int


class Fleet:
    """Reviews run in this process and one worker, as in a server, but without its queue."""

    def __init__(self, bot: Bot, workers: Workers, size: int, repositories: int) -> None:
        self._bot, self._workers = bot, workers
        self._homes = {}
        for team in range(repositories):
            numbers = range(len(range(team, size, repositories)))
            names = [f"{STAGES[number % len(STAGES)]}-{team}-{number:03}" for number in numbers]
            files = {f"clusters/{name}/pool.yaml": POOL for name in names}
            files[SETTINGS] = json.dumps(ROLLOUT)
            home = bot.github.create_repository(f"acme/team-{team}", files)
            self._homes |= dict.fromkeys(names, home)
        for name, home in self._homes.items():
            bot.bind(name, home.full_name)
        del bot.reviewer.config.clusters["prod"]
        reader = dataclasses.replace(bot.reviewer.reader, workers=workers)
        bot.reviewer = dataclasses.replace(bot.reviewer, workers=workers, reader=reader)

    def live(self, days: int) -> Cost:
        """Return the cost of the daily reviews, and of those that they ask for."""
        github, cpu_seconds, reviews = self._bot.github, 0.0, 0
        for _ in range(days):
            self._bot.wait(days=1)
            for name in self._homes:
                self._report(name)
            before = self._cpu_seconds()
            reviews += self._review_all()
            cpu_seconds += self._cpu_seconds() - before
            self._check()
        return Cost(cpu_seconds, len(github.requests), reviews, github.count("pulls/create"))

    def _report(self, name: str) -> None:
        bot, pool = self._bot, YAML(typ="safe").load(POOL)
        url = f"https://github.com/{self._homes[name].full_name}.git"
        application = deployed_by_argo(pool, f"clusters/{name}", repoURL=url)
        bot.cluster, bot.live, bot.cpu = name, [pool], {"default": "1"}
        bot.others = [objects.pdb("nothing"), application]
        bot.report()

    def _review_all(self) -> int:
        """Review each cluster, then each that is woken, and count the reviews."""
        bot, reviewed_at, due, reviews = self._bot, {}, list(self._homes), 0
        while due:
            for name in due:
                bot.wait(seconds=1)
                reviewed_at[name] = bot.now
                bot._run(bot.reviewer.review(name))
            reviews += len(due)
            asked = bot._run(bot.store.review_asked_times())
            due = [name for name, asked_at in asked.items() if asked_at > reviewed_at[name]]
        return reviews

    def _check(self) -> None:
        """Exit unless the work was done, since a review that fails is cheap."""
        for name, home in self._homes.items():
            self._bot.cluster = name
            run = self._bot.last_run
            outcomes = {row.outcome for row in run.pools}
            if run.failure or outcomes.isdisjoint([Status.OPEN, Status.QUEUED, Status.STAGED]):
                sys.exit(f"{name} has no proposal: {run}")
            if not home.pull_requests:
                sys.exit(f"{home.full_name} has no pull request.")
            if not any(name in issue.body for issue in fleet_issues(home)):
                sys.exit(f"{name} is in no fleet issue.")

    def _cpu_seconds(self) -> float:
        """Count this process and its worker, but not the fake GitHub."""
        of_worker = self._bot._run(self._workers.run(time.process_time))
        return time.process_time() - self._bot.github.cpu_seconds + float(of_worker)


def measure(workers: Workers, size: int, repositories: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder, running_bot(Path(folder)) as bot:
        return Fleet(bot, workers, size, repositories).live(DAYS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=300, help="of the larger fleet")
    parser.add_argument("--repositories", type=int, default=10)
    options = parser.parse_args()
    if options.clusters % TIMES or not 0 < 2 * TIMES * options.repositories <= options.clusters:
        parser.error(f"--clusters must be a multiple of {TIMES}, and {2 * TIMES} a repository")
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    workers, costs = Workers(1, timedelta(minutes=10)), []
    try:
        measure(workers, 2, 1)  # so that imports count for neither size
        for size in (options.clusters // TIMES, options.clusters):
            costs.append(cost := measure(workers, size, options.repositories))
            print(f"{size} clusters: {cost.reviews} reviews, {cost.pull_requests} pull requests")
    finally:
        workers.close()
    few, many = costs
    seconds = f"{many.cpu_seconds:.1f} s against {few.cpu_seconds:.1f} s"
    requests = f"{many.requests:,} against {few.requests:,}"
    return report(
        [
            Figure("CPU", many.cpu_seconds / few.cpu_seconds, TIMES, seconds),
            Figure("GitHub requests", many.requests / few.requests, TIMES, requests),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
