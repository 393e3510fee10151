"""The App at work on the clusters of `world`."""

from contextlib import contextmanager
from unittest import mock

from bot.billing.read import read_bill
from bot.scheduling import catalogue
from tests.support.bills import write_bill
from tests.support.bot import POOLS, REPOSITORY, running_bot
from tests.support.three_weeks.world import CLUSTERS, DAY, HOUR, Bill, Cluster, repository

_MOST_REVIEWS_AT_ONCE = 50  # beyond which the clusters must be waking each other for ever


@contextmanager
def running_fleet(folder, names=CLUSTERS, *, families=None, **options):
    """Yield a `Fleet`. AWS sells it every instance type, or only those of `families`."""
    sold = {
        name: instance
        for name, instance in catalogue.shipped().items()
        if families is None or instance.family in families
    }
    with running_bot(folder) as bot, mock.patch.object(catalogue, "shipped", sold.copy):
        yield Fleet(bot, folder, names, **options)


class Fleet:
    """Day 0 is that of the first review. The clusters have reported for a week by then."""

    def __init__(self, bot, folder, names, *, covered, size=1, seed=1):
        """`covered` is the share of the nodes' cost that a Savings Plan covers at first."""
        self.bot, self._folder = bot, folder
        self.day_0 = bot.now.replace(hour=0) + 8 * DAY
        self.reviews, self._reviewed_at, self._billed_on = 0, {}, None
        bot.now = self.day_0 - 7 * DAY - HOUR
        bot.infra.push({POOLS: None} | repository(names))
        self.clusters = {name: Cluster.invented(name, size, seed) for name in names}
        files = self._files()
        for name, cluster in self.clusters.items():
            bot.bind(name, REPOSITORY)
            cluster.deploy(files, bot.now)
        del bot.reviewer.config.clusters["prod"]
        self.bill = Bill(list(self.clusters.values()), self.day_0 - 7 * DAY, covered)

    def live_until(self, day, hour=0):
        """Go on to that time. Every cluster reports then, and at each midnight on the way."""
        end = self.day_0 + day * DAY + hour * HOUR
        while self.bot.now < end:
            self.bot.now = min(self.bot.now.replace(hour=0, minute=0, second=0) + DAY, end)
            self._report(self.clusters)

    def review(self, *names):
        """Review the clusters, and then any that the App asks for, as its queue would."""
        self._push_todays_bill()
        due = list(names)
        for _ in range(_MOST_REVIEWS_AT_ONCE):
            if not due:
                return
            self.bot.cluster = name = due.pop(0)
            self.bot.review()
            assert self.bot.last_run.failure is None, self.bot.last_run.failure
            self.reviews += 1
            self._reviewed_at[name] = self.bot.now
            due += [other for other in self._woken() if other not in due]
        raise AssertionError(f"The clusters keep waking each other: {due}")

    def command(self, pull, words):
        self.bot.wait(minutes=1)
        delivery = self.bot.github.delivery(pull.comment(f"/nodeopt {words}"))
        self.review(*self.bot.clusters_woken_by(delivery))

    def merge(self, pull):
        """Merge, deploy and review. Return the names of the clusters that changed."""
        self.bot.wait(minutes=1)
        pull.merge(delete_branch=True)
        self.bot.wait(minutes=1)
        files = self._files()
        changed = [name for name, own in self.clusters.items() if own.deploy(files, self.bot.now)]
        self._report(changed)
        woken = self.bot.clusters_woken_by(self.bot.github.pull_event(pull, "closed"))
        self.review(*woken)
        return changed

    def open_pulls(self):
        return [pull for pull in self.bot.infra.pull_requests if pull.state == "open"]

    def issue(self, title="nodeopt fleet"):
        [issue] = [issue for issue in self.bot.infra.issues if title in issue.title]
        return issue

    def outcomes(self, name):
        """Return what the cluster's last review made of each proposal, by its lever."""
        self.bot.cluster = name
        return {row.lever: row for row in self.bot.last_run.pools}

    def _report(self, names):
        for name in names:
            self.bot.cluster = name
            self.bot.store_report(self.clusters[name].report(self.bot.now))

    def _push_todays_bill(self):
        if self._billed_on != self.bot.now.date():
            self._billed_on = self.bot.now.date()
            report = write_bill(self._folder / "bill.csv", self.bill.rows(self.bot.now))
            self.bot.store_bill(read_bill([str(report)]))

    def _woken(self):
        asked = self.bot._run(self.bot.store.review_asked_times())
        return [name for name, at in asked.items() if at > self._reviewed_at.get(name, self.day_0)]

    def _files(self):
        infra = self.bot.infra
        paths = infra.git.text("ls-tree", "-r", "--name-only", "main", "values").splitlines()
        return {path: infra.read(path).decode() for path in paths}
