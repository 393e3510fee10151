"""The inputs that `review` and the commands like it share."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bot.billing.list_prices import prices_for
from bot.billing.read import read_bill
from bot.cluster.dump import read_reports
from bot.config_file import read_file
from bot.cores import spread
from bot.model import chart_hosts
from bot.model.bill import BillSummary
from bot.model.bounds import is_time
from bot.model.commitments import Freed
from bot.model.difference import Difference
from bot.model.edits import ChartAccess, Checkout, Outcome, WorkloadSources
from bot.model.errors import InputError
from bot.model.history import History
from bot.model.images import RegistryAccess, RegistryAnswers
from bot.model.node_groups import GroupDefinition
from bot.model.plan import Plan
from bot.model.price_list import PriceList
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.review import Review
from bot.model.samples import samples
from bot.model.settings import RepositorySettings, Settings
from bot.model.text import names, quoted
from bot.review.plan import plan_for
from bot.review.run import review_cluster
from bot.simulation.cluster import Cluster


class CommandInputs(Record):
    name: str
    reports: Sequence[ClusterReport]  # the samples, oldest first
    history: History
    bill: BillSummary | None
    settings: Settings | None  # from --config, which comes before a repository's
    now: datetime
    price_list: PriceList | None = None
    registry_answers: RegistryAnswers | None = None
    freed_elsewhere: Freed = ()

    @property
    def report(self) -> ClusterReport:
        return self.reports[-1]

    def cluster(self) -> Cluster:
        settings = (self.settings or Settings()).for_cluster(self.name)
        prices, answers = self.price_list, self.registry_answers
        return Cluster(self.report, self.history, self.bill, settings, self.now, prices, answers)

    def review(self, checkout: Checkout | None = None) -> tuple[Review, Sequence[Outcome]]:
        if checkout is None:
            return self._review(self.settings or Settings(), {}, {}), ()
        from bot.sources.proposals import declared_in, propose

        declared = declared_in(self.report, [checkout])
        review = partial(self._review, self.settings or declared.settings, declared.groups)
        return propose(review({}), self.report, [checkout], review)

    def plan(
        self,
        difference: Difference,
        stale_after: timedelta,
        declared: Settings | None = None,
        groups: Mapping[str, GroupDefinition] | None = None,
    ) -> Plan:
        cluster = replace(self, settings=self.settings or declared).cluster()
        return plan_for(self.name, difference, cluster, stale_after, self.reports, groups)

    def _review(
        self, settings: Settings, groups: Mapping[str, GroupDefinition], sources: WorkloadSources
    ) -> Review:
        return review_cluster(
            self.name,
            self.reports,
            self.history,
            self.bill,
            settings,
            self.now,
            groups,
            spread,
            self.price_list,
            sources,
            self.registry_answers,
            self.freed_elsewhere,
        )


def read_inputs(
    clusters: Sequence[Path],
    bills: Sequence[str] = (),
    name: str | None = None,
    config: Path | None = None,
    now: str | None = None,
    context: str | None = None,
    prometheus: str | None = None,
    prices: str | None = None,
) -> CommandInputs:
    moment = parse_time(now) if now else None
    settings = read_file(config, RepositorySettings) if config else None
    reports = reports_from(clusters, context, prometheus)
    bill = read_bill(bills) if bills else None
    return inputs_of(reports, name, bill, settings, moment, partial(prices_for, prices, bill))


def inputs_of(
    reports: Sequence[ClusterReport],
    name: str | None,
    bill: BillSummary | None,
    settings: Settings | None,
    moment: datetime | None,
    prices_in: Callable[[str | None], PriceList | None],
) -> CommandInputs:
    """Sample one cluster's reports. `prices_in` returns a region's list prices."""
    history = History.of(reports)
    by_time = {report.taken_at: report for report in reports}
    sampled = [by_time[at] for at in samples(history)] or reports[-1:]
    name = name or sampled[-1].cluster
    return CommandInputs(
        name=name or "cluster",
        reports=[replace(report, cluster=name) for report in sampled],
        history=history,
        bill=bill,
        settings=settings,
        now=moment or sampled[-1].taken_at or datetime.now(UTC),
        price_list=prices_in(sampled[-1].region),
    )


def with_chart_hosts(checkout: Checkout, hosts: Sequence[str] | None) -> Checkout:
    """Let the checkout's charts be pulled from the hosts of `--chart-host`."""
    if not hosts:
        return checkout
    access = ChartAccess(_hosts("--chart-host", hosts), _user_cache() / "nodeopt/charts")
    return replace(checkout, charts=access)


def with_image_hosts(inputs: CommandInputs, hosts: Sequence[str] | None) -> CommandInputs:
    """Ask the registries of `--image-host` what the cluster's images are built for."""
    if not hosts:
        return inputs
    from bot.sources.registries import ask_registries

    access = RegistryAccess(_hosts("--image-host", hosts), _user_cache() / "nodeopt/images")
    return replace(inputs, registry_answers=ask_registries(inputs.reports, access))


def _hosts(option: str, hosts: Sequence[str]) -> tuple[str, ...]:
    for host in hosts:
        if not chart_hosts.is_valid(host):
            raise InputError(f"{option} {quoted(host)} must be {chart_hosts.DESCRIPTION}.")
    return tuple(hosts)


def _user_cache() -> Path:
    named = Path(os.environ.get("XDG_CACHE_HOME", ""))
    try:
        return named if named.is_absolute() else Path.home() / ".cache"
    except RuntimeError as error:
        raise InputError("There is no home folder for the cache. Set XDG_CACHE_HOME.") from error


def reports_from(
    paths: Sequence[Path], context: str | None, prometheus: str | None
) -> list[ClusterReport]:
    if not paths and not context:
        raise InputError("Name the cluster: --context NAME for a live one, or --cluster PATH.")
    if prometheus and not context:
        raise InputError("--prometheus-url goes with --context.")
    reports = read_reports(paths) if paths else []
    if context:
        from bot.agent.collect import collect_once

        reports.append(collect_once(context, prometheus))
    if len(clusters := {report.cluster for report in reports if report.cluster}) > 1:
        raise InputError(f"The inputs are of several clusters: {names(clusters)}. Give one's only.")
    return reports


def parse_time(text: str) -> datetime:
    with suppress(ValueError):
        if is_time(moment := datetime.fromisoformat(text)):
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise InputError(f"--now {text!r} is not a time such as 2026-12-25T03:00:00Z.")
