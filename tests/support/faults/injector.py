"""The faults. One that waits for a write counts only once it has met one."""

import random
import time
from collections import Counter

from tests.support.fake_github.calls import Refused

# Writes that each new cluster causes, and that each command does.
OPENING = ("pulls/create", "issues/create", "pulls/create", "git/create-ref", "checks/create")
ANSWERING = ("issues/create-comment", "issues/create-comment", "reactions/create-for-issue-comment")

# A short trial has only the first few.
KINDS = (
    "kill -9 after a write",
    "database crash",
    "502 after a write",
    "secondary rate limit",
    "kill -9 at any step",
    "502s before a write",
    "kill -9 before a write",
    "quota spent",
    "SIGTERM",
)


class Injector:
    def __init__(self, github, postgres, replicas, seconds_apart, seed):
        self.planned, self.met = Counter(), Counter()
        self._github = github
        self._postgres = postgres
        self._replicas = replicas
        self._chance = random.Random(seed)
        self._seconds = seconds_apart

    @property
    def unmet(self):
        return self.planned.total() - self.met.total()

    def inject(self, kind, operation, repository):
        """What was done, in words."""
        self.planned[kind] += 1
        share = self._chance.random()
        server = self._chance.choice(list(self._replicas.by_host.values()))
        match kind:
            case "kill -9 at any step":
                time.sleep(share * self._seconds / 2)
                server.process.kill()
            case "SIGTERM":
                server.process.terminate()
            case "database crash":
                self._postgres.crash()
                time.sleep(share * self._seconds * 2)  # at times for longer than a take-over
                self._postgres.start()
            case "quota spent":
                # Past a minute a job gives up waiting, and its retries run out.
                self._github.exhaust_quota(repository, self._seconds * (5 + 15 * share))
            case _:
                self._github.intercept(operation, lambda proceed: self._meet(kind, proceed))
                if kind == "502s before a write":
                    self._github.fail(operation, 502, times=round(share * 6))
                return f"{kind}: {operation}"
        self.met[kind] += 1
        return kind

    def _meet(self, kind, proceed):
        if "after" in kind:
            proceed()
        self.met[kind] += 1
        if kind.startswith("kill"):
            self._replicas.by_host[self._github.addressed_as].kill()
        if kind == "secondary rate limit":
            wait = {"Retry-After": str(round(self._seconds))}
            raise Refused(403, "You have exceeded a secondary rate limit.", headers=wait)
        raise Refused(502, "Server Error")
