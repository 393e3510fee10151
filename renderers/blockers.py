"""Blockers, their fixes, and the explanation of one node."""

from collections.abc import Sequence
from datetime import timedelta

from bot.model.blockers import NEW_NODE, Explanation, Fix, Quote
from bot.model.duration import in_words
from bot.model.review import Review
from bot.model.text import code, count, money
from renderers.document import Block, Bullets, Section, Table

_AUTOSCALERS = {
    "karpenter": "Karpenter",
    "cluster-autoscaler": "the Cluster Autoscaler",
    None: "no autoscaler",
}


def fixes_section(review: Review) -> Section:
    items = [_fix(fix, review.currency) for fix in review.fixes]
    return Section("What blocks consolidation", [Bullets(items)])


def _fix(fix: Fix, currency: str | None) -> str:
    holds = f"{code(fix.subject)} holds {count(len(fix.nodes), 'node')}"
    if fix.frees_monthly is not None:
        cost, frees = money(fix.holds_monthly, currency, 0), money(fix.frees_monthly, currency, 0)
        holds += f" at {cost} a month, and the fix frees {frees}"
    return f"{holds}. {_cure(fix)}"


def fixes_table(fixes: Sequence[Fix], currency: str | None) -> Table:
    rows = [
        [
            _named_cure(fix),
            f"{len(fix.nodes):,}",
            money(fix.holds_monthly, currency, 0),
            money(fix.frees_monthly, currency, 0),
        ]
        for fix in fixes
    ]
    return Table(("Blocker and cure", "Nodes", "Holds", "Frees"), rows, right=(1, 2, 3))


def _named_cure(fix: Fix) -> str:
    subject, cure = code(fix.subject), _cure(fix)
    rest = cure.removeprefix(subject) if cure.startswith(f"{subject} ") else f": {cure}"
    return f"**{subject}**{rest}"


def _cure(fix: Fix) -> str:
    return " ".join(filter(None, [fix.detail, fix.fix, fix.caveat]))


def soft_holders_section(review: Review) -> Section:
    items = [
        f"{code(soft.pool)}, {money(soft.holds_monthly, review.currency, 0)} a month: {soft.detail}"
        for soft in review.soft_holders
    ]
    return Section("Soft holders", [Bullets(items)])


def unsafe_section(review: Review) -> Section:
    items = [f"{code(eviction.pod)}: {eviction.detail}" for eviction in review.unsafe_evictions]
    return Section("Pods that will be evicted, and should not be", [Bullets(items)])


def held_nodes_section(review: Review) -> Section:
    rows = [
        [
            code(held.node),
            code(held.pool) if held.pool else "",
            ", ".join(held.reasons) or "no blocker",
            _quoted(held.karpenter_says[0]) if held.karpenter_says else "",
        ]
        for held in sorted(review.held_nodes, key=lambda held: -(held.monthly or 0))
    ]
    return Section("Held nodes", [Table(("Node", "Pool", "Why it stays", "Karpenter says"), rows)])


def blockers_section(review: Review) -> Section:
    items = [
        f"{code(blocker.pod or 'the node itself')} on {code(blocker.node)}: {blocker.detail}"
        for blocker in review.blockers
    ]
    return Section("Every blocker", [Bullets(items)])


def explanation_blocks(found: Explanation) -> list[Block]:
    kind = code(found.instance_type) if found.instance_type else "node"
    pool = f" of {code(found.pool)}" if found.pool else ""
    price = f", {money(found.monthly, found.currency)} a month" if found.monthly is not None else ""
    moves = [
        [code(move.pod), _destination(move.to), move.rejected or ""]
        for move in sorted(found.moves, key=lambda move: move.rejected is None)
    ]
    blockers = [
        f"{code(blocker.pod or found.node)}: {blocker.detail} {blocker.fix}"
        for blocker in found.blockers
    ]
    return [
        f"{code(found.node)}: one {kind}{pool} under {_AUTOSCALERS[found.autoscaler]}{price}. "
        f"Its pods request {found.cpu_requested_percent}% of its CPU and "
        f"{found.memory_requested_percent}% of its memory.",
        found.verdict,
        Section("Blockers", [Bullets(blockers)]),
        Section("Pods", [Table(("Pod", "Would go to", "Today's other nodes"), moves)]),
        Section("Karpenter says", [_quotes(found.karpenter_says)]),
        f"Priced from {found.priced_from}." if price and found.priced_from else None,
    ]


def _destination(to: str | None) -> str:
    if to is None:
        return "nowhere"
    return to if to == NEW_NODE else code(to)


def _quotes(quotes: Sequence[Quote]) -> Bullets:
    return Bullets([f"{quote.reason}: {_quoted(quote)}" for quote in quotes])


def _quoted(quote: Quote) -> str:
    return f"{code(quote.message)} ({in_words(timedelta(seconds=quote.age_seconds))} ago)"
