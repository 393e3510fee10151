"""What a trial left in the database and on GitHub, and what must never be found there."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import psycopg

from bot.model import wire
from bot.model.history import History
from bot.server.reviews.status import LastReview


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
        pulls = [pull for each in clusters for pull in each.pulls]
        [(daily,)] = self.query("SELECT count(*) FROM dbos.workflow_status WHERE name = 'daily'")
        return {
            "clusters": len(clusters),
            "faults": self.injector.met.total(),
            "processes": len(self.replicas.logs),
            "reports acknowledged": len(self.estate.acknowledged),
            "commands": len(self.estate.commands),
            "webhooks redelivered": self.estate.github.count("apps/redeliver-webhook-delivery"),
            "pull requests": len(pulls),
            "of them before the daily job": sum(x.created_at < self.daily_at for x in pulls),
            "daily jobs": daily,
            "partial bills pushed": len(self.estate.partial_bills),
            "reports from the future": self._reports_from_the_future(),
            "reviews of a report with a gap": self._logged_gaps(),
            "take-overs": self._logged("jobs taken over"),
            "reviews made up for": self._logged("review made up for"),
        }

    def misses(self):
        clusters = self.estate.clusters
        return {
            "acknowledged reports lost": self._lost_reports(),
            "duplicate pull requests": sum(len(each.pulls[1:]) for each in clusters),
            "duplicate dashboards": sum(len(each.dashboards[1:]) for each in clusters),
            "pull requests closed": sum(map(self._was_closed, clusters)),
            "partial bills accepted": sum(status != 409 for status in self.estate.partial_bills),
            "reviews of a report from the future": self._reviewed_the_future(),
            "duplicate comments": self._duplicate_comments(),
            "clusters without their daily review": len(clusters) - self._reviewed_daily(),
            "clusters without a pull request": sum(not each.pulls for each in clusters),
            "clusters without a dashboard": sum(not each.dashboards for each in clusters),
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
        rows = self.query("SELECT run FROM reviews WHERE run IS NOT NULL")
        return [msgspec.json.decode(body, type=LastReview) for [body] in rows]

    def _reports_from_the_future(self):
        return len(self.query("SELECT 1 FROM reports WHERE taken_at > now() + interval '1 day'"))

    def _reviewed_the_future(self):
        now = datetime.now(UTC)
        return sum(run.reported_at > now for run in self._runs() if run.reported_at)

    def _logged_gaps(self):
        return sum(log.count('"missing": ["kinds"]') for log in self.replicas.logs)

    def _reviewed_daily(self):
        runs = self._runs()
        return sum(x.at >= self.daily_at and not (x.failure or x.is_unfinished) for x in runs)

    def is_unanswered(self, command):
        return not any(f"said=comment-{command.id}" in x.body for x in command.issue.comments)

    def _unfinished_jobs(self):
        states = "('PENDING', 'ENQUEUED', 'DELAYED')"
        return len(self.query(f"SELECT 1 FROM dbos.workflow_status WHERE status IN {states}"))

    def _logged(self, event):
        return sum(log.count(f'"event": "{event}"') for log in self.replicas.logs)
