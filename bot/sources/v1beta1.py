"""How a v1beta1 NodePool writes its consolidation policy."""

from bot.cluster.validity.node_pool import UNDERUTILIZED, UNDERUTILIZED_IN_V1BETA1
from bot.model.text import code
from bot.sources.refusals import Code, Place, Refused


def allows(policy: object, delay: object) -> bool:
    """Both as written, or None. `WhenEmpty` needs a delay, and the default takes only `Never`."""
    if policy == "WhenEmpty":
        return delay is not None
    return policy in (None, UNDERUTILIZED_IN_V1BETA1) and delay in (None, "Never")


def written_policy(policy: str, delay: str | None, place: Place) -> str:
    """Refuses a policy that cannot have this delay."""
    written = UNDERUTILIZED_IN_V1BETA1 if policy == UNDERUTILIZED else policy
    if not allows(written, delay):
        timing = f"a delay of {code(delay)}" if delay else "no delay"
        cause = f"A v1beta1 NodePool cannot have the policy {code(policy)} with {timing}."
        raise Refused(Code.INVALID, f"{cause} Move it to v1 first.", place)
    return written
