"""What a trial left in the database and on GitHub, and what must never be found there."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import starmap

import msgspec
import psycopg

from bot.model import wire
from bot.model.history import History
from bot.server.reviews.status import LastReview


def fleet_issues(repository):
    return [issue for issue in repository.issues if issue.title == "nodeopt fleet"]


def _left_out(repository, clusters):
    shown = "".join(issue.body for issue in fleet_issues(repository))
    return sum(f"[`{cluster.name}`]" not in shown for cluster in clusters)


@dataclass
class Evidence:
    database: str
    estate: object
    replicas: object
    injector: object
    daily_at: datetime

    def query(self, sql, *values):
        with psycopg.connect(self.database) as connection:
            cursor = connection.execute(sql, values or None)
            return cursor.fetchall() if cursor.description else []

    def is_settled(self):
        with suppress(psycopg.Error):
            return not any(self.misses().values())
        return False

    def counts(self):
        clusters = self.estate.clusters
        pulls = [pull for cluster in clusters for pull in cluster.pulls]
        [(daily,)] = self.query("SELECT count(*) FROM dbos.workflow_status WHERE name = 'daily'")
        return {
            "clusters": len(clusters),
            "repositories": len(self.estate.github.repositories),
            "faults": self.injector.met.total(),
            "processes": len(self.replicas.logs),
            "reports acknowledged": len(self.estate.acknowledged),
            "commands": len(self.estate.commands),
            "webhooks redelivered": self.estate.github.count("apps/redeliver-webhook-delivery"),
            "pull requests": len(pulls),
            "of them before the daily job": sum(pull.created_at < self.daily_at for pull in pulls),
            "daily jobs": daily,
            "partial bills pushed": len(self.estate.partial_bills),
            "reports from the future": self._reports_from_the_future(),
            "reviews of a report with a gap": self.logged_gaps(),
            "reviews of the failing cluster": self._logged_failures(),
            "take-overs": self._logged("jobs taken over"),
            "reviews made up for": self._logged("review made up for"),
        }

    def misses(self):
        clusters, fleets = self.estate.clusters, self.estate.fleets
        everyone = [*clusters, self.estate.failing]
        return {
            "acknowledged reports lost": self._lost_reports(),
            "duplicate pull requests": sum(len(cluster.pulls[1:]) for cluster in clusters),
            "duplicate dashboards": sum(len(cluster.dashboards[1:]) for cluster in everyone),
            "duplicate fleet issues": sum(len(fleet_issues(home)[1:]) for home, _ in fleets),
            "pull requests closed": sum(map(self._was_closed, clusters)),
            "partial bills accepted": sum(status != 409 for status in self.estate.partial_bills),
            "reviews of a report from the future": self._reviewed_the_future(),
            "duplicate comments": self._duplicate_comments(),
            "clusters without their daily review": self._without_daily_review(),
            "clusters without a pull request": sum(not cluster.pulls for cluster in clusters),
            "clusters without a dashboard": sum(not cluster.dashboards for cluster in everyone),
            "clusters not in their fleet issue": sum(starmap(_left_out, fleets)),
            "failures that the dashboard hides": int(not self._shows_the_failure()),
            "pull requests of the failing cluster": len(self.estate.failing.pulls),
            "commands unanswered": sum(map(self.is_unanswered, self.estate.commands)),
            "jobs unfinished": self._unfinished_jobs(),
            "faults that met nothing": self.injector.unmet,
            "bugs logged": self._logged("unexpected error") + self._logged("request failed"),
        }

    def _lost_reports(self):
        """A report must be stored, and in the history by which a review finds it."""
        rows = self.query("SELECT cluster, taken_at FROM reports")
        stored = {(cluster, at.replace(tzinfo=UTC)) for cluster, at in rows}
        in_history = {
            (cluster, load.at)
            for cluster, body in self.query("SELECT cluster, body FROM histories")
            for load in wire.decode(body, History, "The history").loads
        }
        return len(set(self.estate.acknowledged) - (stored & in_history))

    def _duplicate_comments(self):
        """With those that the server posted and then took back."""
        github = self.estate.github
        marks = Counter(
            (repository.id, thread.number, comment.body.partition("\n")[0])
            for repository in github.repositories.values()
            for thread in repository.threads
            for comment in thread.comments
            if comment.author == github.bot_login
        )
        return marks.total() - len(marks) + github.count("issues/delete-comment")

    def _was_closed(self, cluster):
        said = (comment.body for pull in cluster.pulls for comment in pull.comments)
        return any("said=closed-" in body for body in said)

    def _runs(self):
        rows = self.query("SELECT cluster, run FROM reviews WHERE run IS NOT NULL")
        return {cluster: msgspec.json.decode(body, type=LastReview) for cluster, body in rows}

    def _reports_from_the_future(self):
        return len(self.query("SELECT 1 FROM reports WHERE taken_at > now() + interval '1 day'"))

    def _reviewed_the_future(self):
        now = datetime.now(UTC)
        return sum(run.reported_at > now for run in self._runs().values() if run.reported_at)

    def logged_gaps(self):
        logs = [*self.replicas.logs, *(server.log for server in self.replicas.up)]
        return sum(log.count('"missing": ["kinds"]') for log in logs)

    def _logged_failures(self):
        lines = (line for log in self.replicas.logs for line in log.splitlines())
        return sum("review failed" in line and self.estate.failing.name in line for line in lines)

    def _shows_the_failure(self):
        return any("org-0/deleted" in issue.body for issue in self.estate.failing.dashboards)

    def _without_daily_review(self):
        reviewed = {
            cluster
            for cluster, run in self._runs().items()
            if run.at >= self.daily_at and not (run.failure or run.is_unfinished)
        }
        return sum(cluster.name not in reviewed for cluster in self.estate.clusters)

    def is_unanswered(self, command):
        mark = re.compile(rf"said=comment-{command.id}\b")
        return not any(mark.search(comment.body) for comment in command.issue.comments)

    def _unfinished_jobs(self):
        states = "('PENDING', 'ENQUEUED', 'DELAYED')"
        return len(self.query(f"SELECT 1 FROM dbos.workflow_status WHERE status IN {states}"))

    def _logged(self, event):
        return sum(log.count(f'"event": "{event}"') for log in self.replicas.logs)
