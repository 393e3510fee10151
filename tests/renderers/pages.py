"""Reviews and boards to render, and what a Markdown parser makes of the result."""

from datetime import timedelta
from decimal import Decimal
from functools import cache
from itertools import cycle
from pathlib import Path

from markdown_it import MarkdownIt
from msgspec.structs import replace

from bot.model.board import Board, MergedChange, PoolOutcome, Status, Tick
from bot.model.capacity import InterruptedNode, InterruptionDay
from bot.model.edits import Checkout, Edit
from bot.model.predictions import FollowUp, Prediction
from bot.model.review import Opportunity
from bot.model.volumes import Resize, ResizeStep, VolumeReview
from renderers.names import branch_of
from tests.support.objects import NOW
from tests.support.shop import shop_review

EDIT = Edit(Checkout(Path(), None, "main", "main", frozenset()), (), True, "Found in `pools.yaml`.")
PULL = "https://github.com/example-org/infra/pull/"
TICKS = {Status.UNAPPROVED: Tick.APPROVE, Status.FAILED: Tick.RETRY, Status.IGNORED: Tick.UNIGNORE}


@cache
def shop():
    """The example's review, with interruptions, a resize and a blocked saving added."""
    review = shop_review()
    days = [InterruptionDay(NOW.date() - timedelta(n), n % 3, 1, 2) for n in range(7)]
    lost = InterruptedNode("lost", "search", "m6i.large", "us-east-1a", NOW)
    seen = replace(review.interruptions, count=6, days=tuple(days), nodes=(lost,))
    resize = Resize(
        20, 2**30, Decimal(38), (ResizeStep("Stop it.", ("kubectl scale --replicas=0",)),)
    )
    volume = VolumeReview("data/db", "gp3", 500 * 2**30, 9 * 2**30, resize)
    blocked = Opportunity(
        "spot", "search", ("NodePool/search",), Decimal(75), "blocked", "Pin `db` first."
    )
    return replace(
        review,
        interruptions=seen,
        volumes=(volume, *review.volumes),
        opportunities=(blocked, *review.opportunities),
    )


def row(pool, status=Status.OPEN, saving=100, message="", **fields):
    branch = branch_of("shop", "nodepool", pool)
    return PoolOutcome(pool, branch, status, message, Decimal(saving), **fields)


def merged(pool="general", stage="measured", predicted=100, billed=None):
    prediction = Prediction(pool, "nodepool", (), Decimal(predicted), "USD")
    follow_up = FollowUp(NOW, stage, NOW, billed_monthly_saving=billed and Decimal(billed))
    return MergedChange(f"{PULL}1", prediction, follow_up)


def board(*rows, problems=(), merged=(), cluster="shop"):
    return Board(cluster, tuple(problems), rows, tuple(merged))


def rows_of_every_status(names, message):
    return [
        row(name, status, 9_000 - n, message, url=f"{PULL}{n}", tick=TICKS.get(status))
        for n, (name, status) in enumerate(zip(names, cycle(Status), strict=False))
    ]


def tokens(text):
    parsed = MarkdownIt().enable("table").parse(text)
    return [token for block in parsed for token in block.children or [block]]


def outside_code(text):
    live = (t for t in tokens(text) if t.type not in ("code_inline", "fence"))
    return "\n".join(f"{token.content} {token.attrs or ''}" for token in live)
