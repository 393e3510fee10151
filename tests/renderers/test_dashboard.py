import re
from datetime import timedelta
from decimal import Decimal

from msgspec.structs import replace

from bot.model.board import Status, Tick
from renderers import dashboard, markdown, ticks
from renderers.review import as_markdown, as_text
from tests.renderers.pages import PULL, board, merged, row, rows_of_every_status, shop

HEADINGS = [
    "Recommendations",
    "Tick a box to act",
    "Changes to make by hand",
    "Merged changes",
    "Levers",
    "What blocks consolidation",
    "Findings",
    "Pools",
    "Spot and commitments",
    "Volumes",
]


def general():
    return next(pool for pool in shop().pools if pool.name == "general")


def huge():
    """5,000 nodes in 540 pools."""
    review = shop()
    pools = [replace(pool, name=f"{pool.name}-{n}") for n in range(60) for pool in review.pools]
    review = replace(
        review,
        pools=tuple(pools),
        nodes=review.nodes[:1] * 5_000,
        fixes=review.fixes * 200,
        unsafe_evictions=review.unsafe_evictions * 500,
        volumes=review.volumes * 1_000,
    )
    rows = rows_of_every_status([pool.name for pool in pools], "A reason of some length. " * 4)
    return board(*reversed(rows), problems=["Trouble."] * 50, merged=[merged()] * 500), review


def test_problems_come_first_and_need_no_review():
    body = dashboard.body(board(problems=["The bill\nis missing."]), None)
    assert body.startswith("> [!WARNING]\n")
    assert "> - The bill is missing." in body
    assert "There is no review" in body


def test_totals_keep_open_waiting_and_realised_savings_apart():
    rows = [
        row("a", Status.OPEN, 100),
        row("b", Status.EDITED, 20),
        row("c", Status.QUEUED, 7),
        row("d", Status.REFUSED, 8),
        row("e", Status.CLOSED, 5_000),
    ]
    changes = [
        merged(predicted=500, billed=450),
        merged(predicted=60),
        merged(stage="live", predicted=9),
        merged(stage="reverted", predicted=3_000),
    ]
    body = dashboard.body(board(*rows, merged=changes), None)
    for part in (
        "**$120 a month** to save in 2 open pull requests.",
        "**$450 a month** realised on the bill, against $500 predicted.",
        "$7 a month is waiting",
        "$8 a month is in changes to make by hand",
        "$9 a month is merged",
        "| $60 | - | Live; could not be measured |",
        "| $3,000 | - | Reverted |",
    ):
        assert part in body


def test_a_recommendation_that_is_not_on_the_board_is_shown_as_held():
    bundle, spot = (round(advice.monthly_saving) for advice in general().proposals)
    body = dashboard.body(board(), shop())
    assert f"| `general` | ${bundle:,} | - | **Held.** |" in body
    assert f"| `general` with Spot | ${spot:,} | - | **Held.** |" in body
    assert f"${round(shop().savings.proposed_monthly):,} a month is waiting" in body


def test_two_proposals_of_a_pool_are_counted_once_between_open_and_waiting():
    bundle, spot = (advice.monthly_saving for advice in general().proposals)
    joint = general().recommendation.monthly_saving
    assert joint < bundle + spot
    rows = [row("general", saving=bundle), row("general", Status.QUEUED, spot, lever="spot")]
    body = dashboard.body(board(*rows), replace(shop(), pools=(general(),)))
    assert f"**${round(bundle):,} a month** to save in 1 open" in body
    assert f"${round(joint - bundle):,} a month is waiting" in body


def test_every_view_shows_a_blocked_saving_with_its_cure_and_the_joint_total():
    for page in (dashboard.body(board(), shop()), as_markdown(shop()), as_text(shop())):
        assert "`spot` on `search`, $75 a month. Pin `db` first." in page
    assert f"would save ${round(shop().savings.proposed_monthly):,} a month" in as_text(shop())


def test_a_box_is_read_back_once_it_is_ticked():
    waiting = row("general", Status.UNAPPROVED, tick=Tick.APPROVE)
    body = dashboard.body(board(waiting, row("batch")), shop())
    item = ticks.item(Tick.APPROVE, waiting.branch, "Approve `general` ($100 a month)")
    assert f"- [ ] {item}" in body
    assert ticks.ticked(body) == set()
    assert ticks.ticked(body.replace("- [ ]", "- [x]")) == {(Tick.APPROVE, waiting.branch)}


def test_no_link_follows_a_word_that_closes():
    rows = rows_of_every_status(["fix"] * len(Status), "Closed")
    body = dashboard.body(board(*rows, merged=[merged("fixes")]), shop())
    assert body.count(PULL) == len(Status) + 1
    assert not re.search(r"(?i)(close|fix|resolve)\w*\W*https:", body)


def test_the_text_changes_with_the_day_and_not_with_the_hour():
    def later(**span):
        return dashboard.body(board(), replace(shop(), now=shop().now + timedelta(**span)))

    assert later(hours=3) == later(hours=0)
    assert "**The report is 5 days old.** **The bill is 6 days old.**" in later(days=5)


def test_a_small_cluster_is_shown_whole():
    body = dashboard.body(board(), shop())
    assert not re.search(r"^And [\d,]+ more", body, re.M)
    assert all(f"<summary><code>{pool.name}</code>" in body for pool in shop().pools)
    assert all(finding.detail in body for pool in shop().pools for finding in pool.findings)
    assert '"Pool general" : 2803' in body
    assert "| `general` | NodePool | 5 | $2,803 |" in body


def test_a_huge_cluster_keeps_the_top_of_every_section():
    huge_board, review = huge()
    body = dashboard.body(huge_board, review)
    assert 0.9 * markdown.MAX_BODY_BYTES < len(body.encode()) <= markdown.MAX_BODY_BYTES
    sections = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", body, re.M))
    assert list(sections) == HEADINGS
    for name, text in sections.items():
        assert re.search(r"^(- |\| \**`)", text, re.M), name
    best = max(huge_board.pools, key=lambda each: each.monthly_saving)
    assert best.monthly_saving == Decimal(9_000)
    assert sections["Recommendations"].splitlines()[3].startswith(f"| `{best.pool}` |")
    shown = sections["Recommendations"].count(PULL)
    assert f"And {540 - shown} more." in sections["Recommendations"]
    assert "<summary><code>general-0</code>" in sections["Pools"]
    assert body.count("<details>") == body.count("</details>")
    assert "`GET /v1/clusters/shop/review`" in body
