"""Reports, people and failures in any order: nothing doubled, lost or left unopened."""

import random
from collections import Counter
from contextlib import suppress
from subprocess import CalledProcessError

import pytest

from bot.github.errors import GitHubError
from tests.support.bot import POOLS, manifests, running_bot

NAMES = ("api", "web")
WRITES = [
    *("git/create-ref", "graphql", "pulls/create", "pulls/update", "checks/create"),
    *("issues/create", "issues/update", "issues/create-comment", "pulls/list"),
]


class Machine:
    def __init__(self, bot, chance):
        self.bot, self.chance, self.github = bot, chance, bot.github
        self.deliveries = []  # any may come late, twice or never
        self.commits = {}  # each branch's last from a person, until it is merged
        self.declined = set()  # pools whose pull request a person closed, and nobody asked again

    def step(self):
        moves = [self.day, self.day, self.deliver, self.deliver, self.fail, self.fail, self.lapse]
        moves += [self.push, self.race, self.close, self.merge, self.command, self.tick, self.undo]
        moves += [self.gap, self.skew]
        self.bot.wait(minutes=1)
        with suppress(GitHubError):
            self.chance.choice(moves)()
        self.check()

    def check(self):
        infra = self.bot.infra
        assert sum(issue.state == "open" for issue in infra.issues) <= 1
        for name in NAMES:
            opened = [pull for pull in self.bot.pulls(name) if pull.state == "open"]
            assert len(opened) <= (name not in self.declined)
        for branch, commit in self.commits.items():
            assert infra.git.is_ancestor(commit, infra.branches[branch])
        for item in (*infra.pull_requests, *infra.issues):
            ours = Counter(x.body for x in item.comments if x.author == self.github.bot_login)
            assert set(ours.values()) <= {1}

    def some_open(self):
        pulls = [pull for pull in self.bot.infra.pull_requests if pull.state == "open"]
        return self.chance.sample(pulls, min(len(pulls), 1))

    def day(self):
        self.bot.cpu[self.chance.choice(NAMES)] = self.chance.choice("12")
        del self.bot.others[1:]
        if self.chance.random() < 0.5:
            self.bot.rule_out("large")
        self.bot.next_day(days=self.chance.choice([1, 9]))

    def lapse(self):
        self.bot.full ^= {self.chance.choice(NAMES)}
        self.bot.next_day()

    def gap(self):
        """Whatever else the report says, no pull request opens, closes or changes."""
        bot, before = self.bot, self.pull_states()
        bot.full ^= {self.chance.choice(NAMES)}
        bot.unread.add(self.chance.choice(["PodDisruptionBudget", "NodePool", "Pod"]))
        try:
            bot.next_day()
        finally:
            bot.unread.clear()
        snoozed = {name for name, pool in bot.ledger.pools.items() if pool.hold_at(bot.now)}
        assert {branch for branch, *_ in before ^ self.pull_states()} <= snoozed

    def pull_states(self):
        return {(x.branch, x.number, x.state, x.head_sha) for x in self.bot.infra.pull_requests}

    def skew(self):
        """A report is stored while the server's clock is a month ahead."""
        self.bot.wait(days=30)
        self.bot.report()
        self.bot.wait(days=-30)

    def settle(self):
        """The failures pass, every pool is oversized again, and each snooze runs out."""
        self.bot.full.clear()
        self.undo()
        for _ in range(5):
            self.review_after(days=4)

    def review_after(self, days):
        self.bot.wait(days=days)
        self.bot.report()
        for _ in range(20):
            with suppress(GitHubError):
                outcomes = self.bot.review()
                if not self.bot.last_run.is_unfinished:
                    return outcomes
        raise AssertionError("The failures did not pass.")

    def is_open(self, name):
        return any(pull.state == "open" for pull in self.bot.pulls(name))

    def is_answered(self, name):
        """Whether a person has declined the pool's change, merged it, or committed to it."""
        pulls = self.bot.pulls(name)
        is_taken = any(pull.merged or pull.branch in self.commits for pull in pulls)
        return name in self.declined or is_taken

    def ask_again(self, name):
        for branch in {pull.branch for pull in self.bot.pulls(name)} & set(self.bot.infra.branches):
            self.bot.infra.delete_branch(branch)
            self.commits.pop(branch, None)
        self.review_after(days=1)
        if not self.is_open(name):
            self.declined.discard(name)
            with suppress(GitHubError):
                self.bot.tick(name)
            self.review_after(days=1)

    def deliver(self):
        if self.deliveries:
            self.bot.handle(self.chance.choice(self.deliveries[-4:]))

    def fail(self):
        after_effect = self.chance.random() < 0.7
        self.github.fail(self.chance.choice(WRITES), 502, after_effect=after_effect)

    def push(self):
        for pull in self.some_open():
            text = str(self.chance.random())
            self.commits[pull.branch] = self.bot.infra.push({pull.branch: text}, pull.branch)
            self.deliveries.append(self.github.pull_event(pull, "synchronize"))

    def race(self):
        self.github.before("graphql", self.push)

    def close(self):
        for pull in self.some_open():
            pull.close()
            if "autoclosed" not in pull.title:
                self.declined.add(pull.branch.rpartition("/")[2])
            self.deliveries.append(self.github.pull_event(pull, "closed"))

    def merge(self):
        for pull in self.some_open():
            with suppress(CalledProcessError):  # a conflict
                pull.merge(delete_branch=self.chance.random() < 0.5)
                self.commits.pop(pull.branch, None)
                self.deliveries.append(self.github.pull_event(pull, "closed"))
        if self.chance.random() < 0.5:
            self.bot.deploy()

    def undo(self):
        commit = self.bot.infra.push({POOLS: f"# {self.chance.random()}\n{manifests(*NAMES)}"})
        self.deliveries.append(self.github.push_event(self.bot.infra, commit))
        self.bot.deploy()

    def command(self):
        for pull in self.some_open():
            words = self.chance.choice(["recheck", "snooze 3d", "help"])
            self.deliveries.append(self.github.delivery(pull.comment(f"/nodeopt {words}")))

    def tick(self):
        name = self.chance.choice(NAMES)
        lines = self.bot.dashboard.body.splitlines() if self.bot.infra.issues else []
        if any(line.startswith("- [ ]") and f"nodepool/{name} " in line for line in lines):
            self.declined.discard(name)
            self.deliveries.append(self.github.tick(self.bot.dashboard, f"nodepool/{name} "))


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_duplicated_lost_or_left_unopened(tmp_path, seed):
    with running_bot(tmp_path, NAMES) as bot:
        machine = Machine(bot, random.Random(seed))
        bot.review()
        for _ in range(60):
            machine.step()
            assert "unexpected" not in (bot.last_run.failure or "")

        machine.settle()
        assert [x for x in NAMES if not (machine.is_open(x) or machine.is_answered(x))] == []
        for name in NAMES:
            if not machine.is_open(name):
                machine.ask_again(name)
        assert list(filter(machine.is_open, NAMES)) == list(NAMES)
        machine.check()
