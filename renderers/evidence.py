"""What a recommendation rests on: folded in its description, and open in its check run."""

from bot.model.edits import Edit
from bot.model.predictions import REMOVAL
from bot.model.review import PoolReview, Recommendation, Review
from bot.model.text import code, count, money
from renderers import pools
from renderers.document import Block, Bullets, Table


def nodes(review: Review, pool: PoolReview, advice: Recommendation) -> list[Block]:
    if REMOVAL in advice.levers:  # the pool's fit is of the group that stays
        return []
    assert pool.fit is not None
    kept = [
        [code(stays.node), code(stays.pod) if stays.pod else "", stays.why]
        for stays in pool.fit.kept
    ]
    rows = pools.node_rows(pool, advice, review.currency)
    return [
        "The forecast is what the autoscaler should reach with this edit. It may move pods to "
        "other pools. The fitted set packs all the pool's pods afresh, at today's mix of "
        "On-Demand and Spot.",
        Table(pools.NODE_HEADER, rows, pools.NODE_NUMBERS),
        Table(("Node that stays", "Pod", "Why"), kept),
    ]


def savings(review: Review, pool: PoolReview, advice: Recommendation) -> list[Block]:
    if REMOVAL in advice.levers:
        return []
    fit = pool.fit
    assert fit is not None
    cost = ("Today's cost", fit.today_monthly, "The nodes that run now")
    if not pool.node_count:
        cost = ("Busiest cost", fit.today_monthly, "The week's busiest moment; it is empty now")
    figures = [
        (
            "**Saving**",
            advice.monthly_saving,
            "What the autoscaler reaches with this edit, against what it reaches without it",
        ),
        (
            "Stranded commitments",
            advice.stranded_monthly or None,
            "Paid for and left unused; already taken off the saving",
        ),
        (
            "Best case",
            advice.best_case_monthly_saving,
            "The saving with a fresh packing, or with the forecast where that is cheaper",
        ),
        cost,
        ("Fitted cost", fit.fitted_monthly, "The cheapest set found, bought as today's nodes are"),
        ("Lower bound", fit.lower_bound_monthly, "No such set for all its pods can cost less"),
    ]
    rows = [
        [name, money(amount, review.currency, places=0), meaning]
        for name, amount, meaning in figures
        if amount is not None
    ]
    return [Table(("Figure", "A month", "What it is"), rows, right=(1,)), pools.pricing(fit)]


def checks(review: Review, advice: Recommendation, edit: Edit) -> list[Block]:
    return [
        Bullets(
            [
                f"**The edit is {'verified' if edit.verified else 'not verified'}.** "
                f"{edit.message}",
                _placement(advice),
                "**Nothing was tried on the cluster.** The forecast is a simulation. It cannot "
                "know whether EC2 has the capacity, or how the pods run on other nodes.",
                f"**Data:** {pools.data_dates(review)}",
                *(f"**Note:** {note}" for note in pools.notes(review)),
            ]
        )
    ]


def _placement(advice: Recommendation) -> str:
    if REMOVAL in advice.levers:
        return "**Every pod has a place** on the other groups, as of the last report."
    nodes = count(sum(alike.count for alike in advice.forecast), "node")
    return (
        f"**Every pod has a place.** The forecast of this edit leaves the pool with {nodes} and no "
        "pod waiting, by our copy of the scheduler's rules, with room left for DaemonSets."
    )
