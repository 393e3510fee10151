"""Which settings stand between a pool and a saving, found by advising again without them."""

from collections.abc import Callable, Collection
from decimal import Decimal

from msgspec.structs import replace

from bot.model.settings import CHANGE_KINDS, Settings
from bot.model.text import code, listed, money
from bot.review.recommend.options import Advice, choose
from bot.simulation.pool import Pool

_WITHOUT = {
    "exclude_families": "`exclude_families` let in the types that it needs",
    "headroom_percent": "`headroom_percent` let the nodes be fuller",
    "node_fee_hourly": "`node_fee_hourly` did not charge for each node",
}
_NOT_FOR = {"nodepool": "node-group-replacement", "nodegroup": "consolidation"}


def with_restraints_named(pool: Pool, advise: Callable[[Pool], Advice]) -> Advice:
    advice, lifted = advise(pool), _restraints(pool)
    if not lifted or _saving(pool, advice):
        return advice

    def saving_without(names: Collection[str]) -> Decimal | None:
        return _saving(pool, advise(pool.under(_lifting(pool.settings, names))))

    if not (saving := saving_without(lifted)):
        return advice
    for name in list(lifted):
        rest = [each for each in lifted if each != name]
        if rest and (still := saving_without(rest)):
            lifted, saving = rest, still
    conditions = [_WITHOUT[name] for name in lifted if name in _WITHOUT]
    if kinds := [code(name) for name in lifted if name in CHANGE_KINDS]:
        conditions.insert(0, f"`allowed_changes` had {listed(kinds)}")
    reason = (
        f"The settings rule out a saving. A change would save up to "
        f"{money(saving, pool.cluster.currency)} a month if {', and '.join(conditions)}."
    )
    return Advice(advice.fit, declined=reason)


def _restraints(pool: Pool) -> list[str]:
    """Settings that are in use, and kinds of change that are not allowed."""
    kinds = (kind for kind in CHANGE_KINDS if kind != _NOT_FOR[pool.kind])
    return [
        *(name for name in _WITHOUT if getattr(pool.settings, name)),
        *(kind for kind in kinds if not pool.settings.allows(kind)),
    ]


def _lifting(settings: Settings, names: Collection[str]) -> Settings:
    defaults = {name: getattr(Settings(), name) for name in names if name in _WITHOUT}
    kinds = tuple(kind for kind in CHANGE_KINDS if kind in names or settings.allows(kind))
    return replace(settings, allowed_changes=kinds, **defaults)


def _saving(pool: Pool, advice: Advice) -> Decimal | None:
    """Net of commitments, were it the only pool."""
    [choice] = choose([advice], pool.cluster.commitments, pool.cluster.currency)
    return choice.recommendation.monthly_saving if choice.recommendation else None
