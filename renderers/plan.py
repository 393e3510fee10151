"""Plans as a check run, and for the terminal. Only clusters that the change reaches have one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

from bot.model.difference import Lines
from bot.model.edits import Annotation
from bot.model.plan import FOREIGN_BILL, Conclusion, Effect, Level, Plan, PoolPlan, WorkloadPlan
from bot.model.text import code, count, money, visible
from renderers import pools
from renderers.document import Block, Bullets, Section
from renderers.page import PagePart, fitted

NO_POOL = "No pool changes"
NO_POOL_SUMMARY = (
    "Each NodePool, EC2NodeClass and node group renders as it did before, and so does all that "
    "decides where pods run."
)

_KINDS = pools.KINDS | {"nodeclass": "EC2NodeClass"}
_ACTIONS = {"create": "New", "change": "Changed", "delete": "Deleted", "reach": "Affected"}
_WHOLE = {
    "create": "It is not in the cluster yet.",
    "delete": "The plan assumes that its deployer deletes it.",
}
_TOPICS = {
    "validity": "Validity",
    "stranded": "Stranded pods",
    "replacement": "Replacement",
    "disruption": "Disruption",
    "cost": "Cost",
}
_LEVELS: tuple[Level, ...] = ("failure", "warning", "notice")
_CONCLUSIONS: tuple[Conclusion, ...] = ("failure", "action_required", "neutral", "success")
ADVISORY = "This check would not pass, but `plan.advisory` is set."
# What a failure comes to, by its code. Any other leaves pods with no place.
_LOSSES = {
    "local-volume": "data would be lost",
    "host-data": "data would be lost",
    "no-node-left": "no node would be left",
}


def conclusion(plans: Iterable[Plan]) -> Conclusion:
    return min((plan.conclusion for plan in plans), key=_CONCLUSIONS.index)


def title(plans: Sequence[Plan]) -> str:
    """Sum the plans up in plain text, which holds no name from outside."""
    changed = [pool for plan in plans for pool in plan.pools]
    effects = [effect for plan in plans for part in _parts(plan) for effect in part.effects]
    failures = [effect for effect in effects if effect.level == "failure"]
    failed = {effect.topic for effect in failures}
    losses = {
        _LOSSES.get(effect.code, "pods would have no place")
        for effect in failures
        if effect.topic != "validity"
    }
    if _LOSSES["no-node-left"] in losses:
        losses.discard("pods would have no place")  # that goes without saying
    warnings = sum(effect.level == "warning" for effect in effects)
    has_workloads = any(plan.workloads for plan in plans)
    added = _added(changed) if has_workloads and not _drained(changed) else None
    edited = [pool for pool in changed if pool.action != "reach"]
    parts = [
        "validity" in failed and "a pool is invalid",
        *sorted(losses),
        "validity" not in failed and _replaced(edited),
        "validity" not in failed and _drained(changed),
        not failed and ", ".join(filter(None, (added, _cost(plans)))),
        warnings > 0 and count(warnings, "warning"),
        any(plan.unknown for plan in plans)
        and f"not {'fully ' if changed or has_workloads else ''}evaluated",
    ]
    nothing = "no more nodes are needed" if has_workloads else "no running node is affected"
    text = "; ".join(part for part in parts if part) or nothing
    where = f" ({len(plans)} clusters)" if len(plans) > 1 else ""
    return text[0].upper() + text[1:] + where


def blocks(plan: Plan) -> list[Block]:
    if not (_parts(plan) or plan.unknown):
        return [f"No pool of {code(plan.cluster)} changes. {NO_POOL_SUMMARY}"]
    verdict = {
        "failure": "fails",
        "action_required": "could not be judged",
        "neutral": "needs a look",
        "success": "passes",
    }[plan.conclusion]
    when, has_cost = plan.reported_at, any(pool.monthly_change for pool in plan.pools)
    return [
        f"The plan for {code(plan.cluster)} {verdict}. {title([plan])}.",
        *map(_section, sorted(_parts(plan), key=lambda part: _gravity(part.effects))),
        Section("Not evaluated", [Bullets(plan.unknown)]),
        f"Judged against the report of {when:%Y-%m-%d %H:%M} UTC." if when else None,
        f"Priced from {plan.priced_from}." if plan.priced_from and has_cost else None,
    ]


def summary(plans: Sequence[Plan], *, is_waived: bool = False) -> str:
    gravest_first = sorted(plans, key=lambda plan: _CONCLUSIONS.index(plan.conclusion))
    parts = [
        PagePart([Section(f"Cluster {code(plan.cluster)}", blocks(plan))]) for plan in gravest_first
    ]
    return fitted([PagePart([ADVISORY if is_waived else None]), *parts])


def annotations(plans: Sequence[Plan]) -> tuple[Annotation, ...]:
    """Return one annotation for each place, however many pools and clusters read it."""
    notes: defaultdict[Lines, list[tuple[Effect, str]]] = defaultdict(list)
    for plan in plans:
        for part in _parts(plan):
            subject = visible(f"{_KINDS.get(part.kind, part.kind)} {part.name} in {plan.cluster}")
            for effect in _ordered(part.effects):
                for lines in [effect.lines] if effect.lines else part.lines:
                    notes[lines].append((effect, subject))
    return tuple(_annotation(lines, said) for lines, said in notes.items())


def _annotation(lines: Lines, said: Sequence[tuple[Effect, str]]) -> Annotation:
    subjects = list(dict.fromkeys(subject for _, subject in said))
    several = len(subjects) > 1
    are_pools = all(subject.startswith(tuple(_KINDS.values())) for subject in subjects)
    return Annotation(
        lines.path,
        lines.first,
        lines.last,
        _LEVELS[_gravity(effect for effect, _ in said)],
        count(len(subjects), "pool" if are_pools else "object") if several else subjects[0],
        "\n".join(
            (f"{subject}: " if several else "") + effect.detail.replace("`", "")
            for effect, subject in said
        ),
    )


def _parts(plan: Plan) -> list[PoolPlan | WorkloadPlan]:
    return [*plan.workloads, *plan.pools]


def _section(part: PoolPlan | WorkloadPlan) -> Section:
    def line(effect: Effect) -> str:
        level = "" if effect.level == "notice" else f" ({effect.level})"
        return f"**{_TOPICS[effect.topic]}{level}:** {effect.detail}"

    return Section(
        f"{_ACTIONS[part.action]} {_KINDS.get(part.kind, part.kind)} {code(part.name)}",
        [
            _WHOLE.get(part.action) if isinstance(part, WorkloadPlan) else None,
            pools.change_table(part.changes),
            Bullets([line(effect) for effect in _ordered(part.effects)]),
        ],
    )


def _ordered(effects: Iterable[Effect]) -> list[Effect]:
    return sorted(
        effects, key=lambda effect: (_LEVELS.index(effect.level), list(_TOPICS).index(effect.topic))
    )


def _gravity(effects: Iterable[Effect]) -> int:
    return min((_LEVELS.index(effect.level) for effect in effects), default=len(_LEVELS))


def _replaced(changed: Sequence[PoolPlan]) -> str | None:
    """Say how many nodes are replaced. A class counts only the pools that do not change too."""
    codes = {effect.code for pool in changed for effect in pool.effects}
    if "may-drift" in codes:
        unsure = (pool for pool in changed if pool.nodes_replaced is None)
        most = sum(pool.node_count for pool in unsure) + sum(
            pool.nodes_replaced or 0 for pool in changed
        )
        return f"up to {count(most, 'node')} may be replaced"
    if known := [pool for pool in changed if pool.nodes_replaced]:
        replaced = sum(pool.nodes_replaced or 0 for pool in known)
        nodes = count(sum(pool.node_count for pool in known), "node")
        return f"{replaced:,} of {nodes} will be replaced"
    if "scaled-down" in codes:
        return "nodes will be removed"
    is_sure = changed and all(pool.nodes_replaced == 0 for pool in changed)
    return "no node will be replaced" if is_sure and not _drained(changed) else None


def _added(changed: Sequence[PoolPlan]) -> str | None:
    added = sum(pool.node_change for pool in changed)
    return count(added, "more node") if added > 0 else None


def _drained(changed: Sequence[PoolPlan]) -> str | None:
    drained = sum(pool.nodes_drained for pool in changed)
    if not drained:
        return None
    noun = "more node" if any(pool.nodes_replaced for pool in changed) else "node"
    return f"{count(drained, noun)} should be drained"


def _cost(plans: Sequence[Plan]) -> str | None:
    """Say what the total cost is, or nothing if a part is missing and it would mislead."""
    amounts = [pool.monthly_change for plan in plans for pool in plan.pools]
    currencies = {plan.currency for plan in plans}
    if None in amounts or len(currencies) != 1:
        return None
    total = round(sum(filter(None, amounts), Decimal(0)))
    amount = money(Decimal(abs(total)), currencies.pop(), places=0)
    if not total:
        return None
    codes = {effect.code for plan in plans for pool in plan.pools for effect in pool.effects}
    doubt = " (probably not the cluster's bill)" if FOREIGN_BILL in codes else ""
    return f"{amount} a month {'more' if total > 0 else 'less'}{doubt}"
