"""Volume usage from Prometheus, or else from the kubelets. A failure never stops a report."""

from datetime import datetime
from operator import attrgetter

from msgspec.structs import replace
from yarl import URL

from bot.agent import kubelet, prometheus
from bot.agent.api import KindUnreadable, KubernetesApi
from bot.model.errors import InputError
from bot.model.report import ClusterReport, VolumeUsage

_HISTORY_DAYS = 30
_NO_SOURCE = "neither Prometheus nor the kubelets were asked"


class VolumeMeter:
    def __init__(self, prometheus_url: str | None = None, *, kubelets: bool = False) -> None:
        self._prometheus = prometheus.parse_url(prometheus_url) if prometheus_url else None
        self._kubelets = kubelets
        self._days = _HISTORY_DAYS  # until Prometheus has answered once

    async def measure(
        self, api: KubernetesApi, report: ClusterReport, now: datetime
    ) -> ClusterReport:
        """Return the report with its volume usage, and the reason for any that is missing."""
        usage: list[VolumeUsage] = []
        reasons = [] if self._prometheus or self._kubelets else [_NO_SOURCE]
        if self._prometheus:
            try:
                usage = await self._peaks(self._prometheus, report, now)
            except KindUnreadable as error:
                reasons.append(str(error))
        if self._kubelets and not usage:
            usage, reason = await _present(api, report, now)
            reasons += filter(None, [reason])
        return replace(
            report,
            volume_usage=tuple(sorted(usage, key=attrgetter("namespace", "claim", "at"))),
            unread=report.unread | ({"VolumeUsage": "; ".join(reasons)} if reasons else {}),
        )

    async def _peaks(self, url: URL, report: ClusterReport, now: datetime) -> list[VolumeUsage]:
        claims = {(claim.namespace, claim.name) for claim in report.claims}
        if not claims:
            return []
        peaks = await prometheus.daily_peaks(url, now, self._days)
        if not (ours := [peak for peak in peaks if (peak.namespace, peak.claim) in claims]):
            raise KindUnreadable("Prometheus has no volume stats for any claim of this cluster")
        self._days = 1
        return ours


async def _present(
    api: KubernetesApi, report: ClusterReport, now: datetime
) -> tuple[list[VolumeUsage], str | None]:
    mounting = {pod.node for pod in report.pods if pod.node and pod.claims}
    try:
        return await kubelet.present_usage(api, mounting, now)
    except (KindUnreadable, InputError) as error:
        return [], str(error)
