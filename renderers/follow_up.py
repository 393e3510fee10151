"""The comments on a merged pull request, and its revert."""

from collections.abc import Iterator
from datetime import UTC, timedelta
from decimal import Decimal

from msgspec.structs import replace

from bot.model.changes import Change, copies_in, values_of
from bot.model.duration import in_words
from bot.model.edits import Edit, Proposal
from bot.model.history import LONG_PENDING
from bot.model.ledger import Tracked
from bot.model.node_groups import DESIRED_SIZE
from bot.model.patches import Target
from bot.model.plan import Plan
from bot.model.predictions import (
    FollowUp,
    Health,
    Measurement,
    Period,
    Prediction,
    Rise,
    SpendSource,
)
from bot.model.text import code, count, listed, money, names
from renderers import plan as plans
from renderers.document import Block, Bullets, Folded, Section
from renderers.markdown import bullets, folded, join, table
from renderers.names import slug
from renderers.page import PagePart, fitted

REVERTS_ALL = (
    "**This reverts the change in every cluster that shared it.** The `nodeopt / plan` check has "
    "the plan for each."
)
REVERT_BY_HAND = (
    "nodeopt could not open a revert, since these lines have changed again or are no longer "
    "deployed. Revert it by hand. This kind of change goes to no later cluster unless its box is "
    "ticked."
)

_COUNTED_ELSEWHERE = (
    "The bill cannot tell two changes to one pool apart, so the figure of the one that was merged "
    "first covers both."
)

_SIGNALS = {
    "pending_pods": "pending pods",
    "interruptions": "Spot interruptions",
    "restarts": "restarts",
    "oom_kills": "OOM kills",
}

_SOURCES: dict[SpendSource, str] = {
    "instance_ids": "Costs are what the bill charged for the pool's instances, found by their ids.",
    "pool_tag": "Costs are what the bill charged under the pool's tag.",
    "rates": (
        "Costs are the pool's node hours at the bill's rates, since neither instance ids nor a "
        "pool tag on the bill account for its nodes."
    ),
    "commitments": (
        "Costs are the pool's node hours at the bill's On-Demand and Spot rates, since it is "
        "chance which nodes a Savings Plan or reservation covers. As in the prediction, the saving "
        "is net of stranded commitments, shared with the bill's other changes and checked against "
        "what the bill shows unused."
    ),
}


def comments(prediction: Prediction, follow_up: FollowUp) -> list[tuple[str, str]]:
    """Return the comments that are due, each with a stable key. Events may overtake one."""
    due = []
    if follow_up.stage == "overdue":
        due.append(("overdue", _overdue(prediction, follow_up)))
    if follow_up.rises and follow_up.stage != "reverted":
        due.append(("warning", _warning(prediction, follow_up)))
    if follow_up.stage == "measured":
        due.append(("saving", _result(prediction, follow_up)))
    return due


def revert(
    cluster: str,
    merged: Tracked,
    prediction: Prediction,
    follow_up: FollowUp,
    edit: Edit,
    plan: Plan | None,
    branch: str,
) -> Proposal:
    """Describe the draft that undoes a merged pull request."""
    title = f"Revert #{merged.number}: more {_what_rose(follow_up)} in {slug(cluster)}"
    opening = (
        f"This undoes {merged.url}, since more {_what_rose(follow_up)} followed it. The timing "
        "fits, but the change may not be the cause."
    )
    choice = (
        "To go back, mark this ready and merge it. To keep the change and let its rollout go on, "
        "close this."
    )
    rises = Bullets([_rise(prediction, rise) for rise in follow_up.rises])
    effects: list[Block] = ["It changes nothing that the cluster deploys."]
    if plan:
        verdict, *details = plans.blocks(plan)
        effects = [verdict, Folded("The whole plan", details)]
    body = fitted([PagePart([opening, rises, choice]), PagePart([Section("Plan", effects)])])
    undoing = Prediction(
        prediction.pool, prediction.kind, (), -prediction.monthly_saving, prediction.currency
    )
    return Proposal(edit, undoing, branch, title, body, title, "", "", draft=True)


def reverting(url: str) -> str:
    return f"The revert is a draft: {url}. Later clusters get this change only if you close it."


def _overdue(prediction: Prediction, follow_up: FollowUp) -> str:
    changes = prediction.telling_changes
    wanted = listed(_wanted(change) for change in changes if change.field != DESIRED_SIZE)
    copies = copies_in(changes)
    if prediction.is_removal or (copies and prediction.kind == "nodegroup"):
        old = copies.values() or [Target.parse(change.target).name for change in changes]
        missing = f"nodes of {names(old)} still run"
        checks = ["Check that `terraform apply` has run since the merge."]
        if copies:
            checks.append("Drain the old nodes, and merge the pull request that removes them.")
    elif prediction.kind == "nodepool" or changes[0].target:
        wanted = names(copies) or wanted
        subject = "the cluster" if changes[0].target else f"the NodePool {code(prediction.pool)}"
        missing = f"{subject} does not have {wanted}"
        checks = [
            "Check that Argo CD, Flux or your pipeline has applied the merge, and is not paused, "
            "failing or pinned to an older revision.",
            "Check that no other values file, patch or controller sets the field back.",
        ]
    else:
        missing = f"no node of the group {code(prediction.pool)} has {wanted}"
        checks = [
            "Check that `terraform apply` has run since the merge, in this cluster's workspace.",
            "Check the group's health in EKS: a new group fails without capacity or quota.",
        ]
    return join(
        [
            "### This change is not live yet",
            f"It was merged on {follow_up.merged_at.astimezone(UTC):%Y-%m-%d}, but {missing}. The "
            f"predicted {money(prediction.monthly_saving, prediction.currency)} a month waits on "
            "that.",
            bullets(checks),
            "nodeopt keeps watching for six weeks from the merge.",
        ]
    )


def _wanted(change: Change) -> str:
    values = ", ".join(values_of(change.after)) or "null"
    if change.target:
        return f"{code(f'{change.name}: {values}')} in {code(change.target)}"
    return code(f"{change.field}: {values}")


def _what_rose(follow_up: FollowUp) -> str:
    return listed(_SIGNALS[rise.what] for rise in follow_up.rises)


def _warning(prediction: Prediction, follow_up: FollowUp) -> str:
    return join(
        [
            f"### More {_what_rose(follow_up)} since this change went live",
            bullets(_rise(prediction, rise) for rise in follow_up.rises),
            "The timing fits, but the change may not be the cause.",
            f"**The way back:** {prediction.way_back or 'Revert the merge.'}",
        ]
    )


def _rise(prediction: Prediction, rise: Rise) -> str:
    before, after = rise.before, rise.after
    if rise.what == "interruptions":
        return (
            f"The pool {code(prediction.pool)} had {_interrupted(after)}, against "
            f"{_interrupted(before)} before the merge."
        )
    if rise.what == "restarts":
        return (
            f"For an hour or more, {count(after.restarts or 0, 'container')} on "
            f"{code(prediction.pool)} kept restarting, against {_or_none(before.restarts)} "
            "before the merge."
        )
    if rise.what == "oom_kills":
        return (
            f"In one day, {count(after.oom_kills or 0, 'container')} on {code(prediction.pool)} "
            f"ran out of memory, against {_or_none(before.oom_kills)} before the merge."
        )
    return (
        f"For an hour or more, the cluster had {count(after.pending_pods or 0, 'pod')} pending "
        f"for over {in_words(LONG_PENDING)}, against {_or_none(before.pending_pods)} before the "
        "merge. They may be meant for another pool: see "
        "`kubectl get pods -A --field-selector status.phase=Pending`."
    )


def _interrupted(health: Health) -> str:
    number = count(health.interruptions, "interruption") if health.interruptions else "none"
    return f"{number} in {in_words(timedelta(hours=health.hours))}"


def _or_none(number: int | None) -> str:
    return f"at most {number:,}" if number else "none"


def _result(prediction: Prediction, follow_up: FollowUp) -> str:
    if follow_up.counted_elsewhere:
        return join(["### The saving is counted with the pool's other change", _COUNTED_ELSEWHERE])
    prediction = replace(prediction, monthly_saving=follow_up.predicted(prediction))
    predicted = money(prediction.monthly_saving, prediction.currency)
    measured = follow_up.measurement
    if measured is None:
        return join(
            [
                "### The saving could not be measured",
                follow_up.why_unmeasured,
                f"The predicted {predicted} a month is neither confirmed nor ruled out.",
            ]
        )
    return join(
        [
            f"### {_verdict(prediction, measured)}",
            _load(prediction, measured),
            _figures(prediction, measured),
            bullets(_caveats(follow_up, measured)),
            f"**The way back:** {prediction.way_back}"
            if measured.saving < 0 and prediction.way_back
            else None,
            folded("How this was measured", bullets(_method(prediction, measured))),
        ]
    )


def _verdict(prediction: Prediction, measured: Measurement) -> str:
    amount = money(abs(measured.saving), prediction.currency)
    predicted = money(prediction.monthly_saving, prediction.currency)
    if measured.saving < 0:
        return f"No saving: it costs {amount} a month more, against a predicted {predicted} less"
    if not measured.saving:
        return f"No saving, against a predicted {predicted} a month"
    outcome = "fell short" if measured.falls_short_of(prediction.monthly_saving) else "arrived"
    return f"The saving {outcome}: {amount} a month, against a predicted {predicted}"


def _load(prediction: Prediction, measured: Measurement) -> str:
    pool, change = code(prediction.pool), measured.load_ratio - 1
    resource = "CPU" if measured.load_resource == "cpu" else "memory"
    if abs(change) <= Decimal("0.005"):
        return f"The load on {pool} stayed the same, going by its {resource} requests."
    how = "grown once its nodes were full" if change > 0 else "fallen in proportion"
    return (
        f"The load on {pool} {'rose' if change > 0 else 'fell'} by {abs(change):.0%}, "
        f"going by its {resource} requests. The figure above allows for that: it supposes that the "
        f"old pool's cost would have {how}."
    )


def _figures(prediction: Prediction, measured: Measurement) -> str:
    def row(label: str, *amounts: Decimal) -> list[str]:
        return [label, *(money(amount, prediction.currency) for amount in amounts)]

    before, after = measured.before, measured.after
    rows = [
        row(f"Before, {_span(before)}", before.monthly, measured.old_pool_monthly),
        row(f"After, {_span(after)}", after.monthly, after.monthly),
    ]
    if measured.source == "commitments":
        rows.append(row("Stranded commitments", measured.raw_stranded, measured.stranded))
    rows.append(row("**Saving**", measured.raw_saving, measured.saving))
    if all(raw == adjusted for _, raw, adjusted in rows):
        return table(["Cost", "A month"], [cells[:2] for cells in rows], right=(1,))
    return table(["A month", "Raw", "At the new load"], rows, right=(1, 2))


def _span(period: Period) -> str:
    return " to ".join(map(str, sorted({period.first_day, period.last_day})))


def _caveats(follow_up: FollowUp, measured: Measurement) -> Iterator[str]:
    if follow_up.joined_at:
        yield "Both figures include the pool's other change, which was live at the same time."
    if follow_up.altered:
        yield "The live values differ from those that the prediction was for."
    if measured.old_nodes_ran:
        yield "Nodes from before the change still ran. The saving may grow as they are replaced."
    if measured.days < 7:
        days = count(measured.days, "whole day")
        yield f"Only {days} on each side could be compared, not a week."


def _method(prediction: Prediction, measured: Measurement) -> Iterator[str]:
    yield (
        f"It compares {count(measured.days, 'whole day')} before the merge with the same days of "
        "the week once the pool had settled, scaled to a month of 730 hours."
    )
    yield _SOURCES[measured.source]
    if measured.before.monthly_fees or measured.after.monthly_fees:
        before = money(measured.before.monthly_fees, prediction.currency)
        after = money(measured.after.monthly_fees, prediction.currency)
        yield f"They include the fees on each node: {before} a month before, and {after} after."
    yield (
        "Volumes and traffic are not counted. Whatever else changed the pool's cost in that time, "
        "such as Spot prices, is."
    )
