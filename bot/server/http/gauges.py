"""The metrics that come from the database, and so are the same on every replica."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal

from prometheus_client.core import GaugeMetricFamily

from bot.model import wire
from bot.model.errors import InputError
from bot.model.ledger import Ledger
from bot.model.predictions import Prediction, joint_saving
from bot.model.record import Record
from bot.server.config import Config
from bot.server.reviews.stored import decode_run
from bot.store.store import Store

_HELP = {
    "last_report_timestamp_seconds": "When the newest report was taken; 0 before the first.",
    "last_bill_push_timestamp_seconds": "When the bill was last pushed; 0 before the first.",
    "last_review_timestamp_seconds": "When the last review began.",
    "last_review_duration_seconds": "How long the last review took.",
    "last_review_success": "1 if the last review met no failure, or else 0.",
    "open_pull_requests": "Open pull requests. A joint one counts for the cluster that leads it.",
    "open_monthly_savings": "What the open pull requests say they save in a month.",
    "realised_monthly_savings": "What merged pull requests save in a month, by the bill.",
}


class _Sample(Record):
    name: str
    labels: dict[str, str]
    value: float


class Gauges:
    """The gauges of all clusters, in four queries and one for each ledger that has changed."""

    def __init__(self, config: Config, store: Store, clock: Callable[[], datetime]) -> None:
        self._config = config
        self._store = store
        self._clock = clock
        self._of_ledgers: dict[str, tuple[int, list[_Sample]]] = {}

    async def read(self) -> list[GaugeMetricFamily]:
        store, now = self._store, self._clock()
        for name, version in (await store.ledger_versions()).items():
            read_version, _ = self._of_ledgers.get(name, (0, []))
            if name in self._config.clusters and read_version != version:
                version, body = await store.ledger(name)
                samples = await asyncio.to_thread(list, _of_ledger(name, body or b""))
                self._of_ledgers[name] = version, samples
        reports, bills = await store.newest_report_times(now), await store.bill_push_times(now)
        samples_of_all = self._samples(reports, bills, await store.last_runs(), now)
        return await asyncio.to_thread(_families, samples_of_all)

    def _samples(
        self,
        reports: Mapping[str, datetime],
        bills: Mapping[str, datetime],
        runs: Mapping[str, bytes],
        now: datetime,
    ) -> Iterator[_Sample]:
        for name in self._config.bills:
            yield _Sample("last_bill_push_timestamp_seconds", {"bill": name}, _when(bills, name))
        for name in self._config.clusters:
            yield _Sample("last_report_timestamp_seconds", {"cluster": name}, _when(reports, name))
            if name in runs:
                yield from _of_run(name, runs[name], now)
            if name in self._of_ledgers:
                yield from self._of_ledgers[name][1]


def _when(times: Mapping[str, datetime], name: str) -> float:
    """Return a timestamp, or 0 for never, so that an alert on age catches that too."""
    return times[name].timestamp() if name in times else 0


def _of_run(cluster: str, body: bytes, now: datetime) -> Iterator[_Sample]:
    labels = {"cluster": cluster}
    if run := decode_run(body, now):
        yield _Sample("last_review_timestamp_seconds", labels, run.at.timestamp())
        yield _Sample("last_review_success", labels, run.failure is None)
        if run.seconds is not None:
            yield _Sample("last_review_duration_seconds", labels, run.seconds)


def _of_ledger(cluster: str, body: bytes) -> Iterator[_Sample]:
    try:
        pulls = [pull for _, pull in wire.decode(body, Ledger, "The stored ledger").pulls()]
    except InputError:  # the cluster's review says so
        return
    own_open = sum(pull.state == "open" and not pull.leader for pull in pulls)
    yield _Sample("open_pull_requests", {"cluster": cluster}, own_open)
    opened, realised = defaultdict[str, list[Prediction]](list), defaultdict[str, Decimal](Decimal)
    for pull in pulls:
        if pull.described and (currency := pull.described.prediction.currency):
            opened[currency] += [pull.described.prediction] if pull.state == "open" else []
            if pull.follow_up and pull.follow_up.billed_monthly_saving is not None:
                realised[currency] += pull.follow_up.billed_monthly_saving
    offered = {currency: joint_saving(predictions) for currency, predictions in opened.items()}
    for name, totals in (("open_monthly_savings", offered), ("realised_monthly_savings", realised)):
        for currency, total in totals.items():
            yield _Sample(name, {"cluster": cluster, "currency": currency}, float(total))


def _families(samples: Iterator[_Sample]) -> list[GaugeMetricFamily]:
    families = {name: GaugeMetricFamily(f"nodeopt_{name}", text) for name, text in _HELP.items()}
    for sample in samples:
        family = families[sample.name]
        family.add_sample(family.name, sample.labels, sample.value)
    return list(families.values())
