"""Upgrade a cluster that pays for extended support."""

from collections.abc import Iterator
from datetime import timedelta

from bot.kinds import version
from bot.levers.lever import Draft, Lever, by_hand
from bot.model.patches import Patch
from bot.pricing.extended_support import STANDARD_SUPPORT_ENDS, oldest_in_standard_support
from bot.simulation.week import Week

_RESPITE = timedelta(days=90)  # a version that leaves standard support sooner is not worth a stop


def _for_cluster(week: Week) -> Iterator[Draft]:
    cluster = week.cluster
    fee, minor = cluster.extended_support, cluster.report.kubernetes_minor
    if not fee.applies:
        return
    wanted = max(oldest_in_standard_support(cluster.now.date() + _RESPITE), (minor or 0) + 1)
    if fee.is_billed:
        sentences = {"support-billed": "The bill charges this cluster for extended support."}
    else:
        end = STANDARD_SUPPORT_ENDS.get(minor or 0)
        sentences = {
            "support-by-calendar": (
                f"The newest nodes run Kubernetes 1.{minor}, which by AWS's published calendar "
                f"{f'left standard support on {end}' if end else 'has left standard support'}. No "
                "line of a bill confirms the fee. It follows the control plane, which may be "
                "newer: see `aws eks describe-cluster`."
            )
        }
    sentences["upgrade"] = (
        f"Upgrade to 1.{wanted} or later, one minor version at a time: clear what "
        "`aws eks list-insights` reports, run `aws eks update-cluster-version`, and then update "
        "the add-ons and the nodes, which replaces every node."
    )
    yield by_hand([Patch(version.TARGET, version.MINOR, minor, wanted)], sentences)


LEVER = Lever("extended-support", for_cluster=_for_cluster)
