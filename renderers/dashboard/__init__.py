"""A cluster's dashboard issue."""

from urllib.parse import quote

from bot.model.board import Board
from bot.model.review import Review
from bot.model.text import code, visible
from renderers import markdown
from renderers.dashboard import analysis, recommendations, savings
from renderers.document import Bullets, as_markdown
from renderers.names import slug
from renderers.page import PagePart, fitted

_MOST_PROBLEMS = 5
_MOST_NOTES = 10
_MOST_RECOMMENDATIONS = 400


def title(cluster: str) -> str:
    return f"nodeopt dashboard: {slug(cluster)}"


def body(board: Board, review: Review | None) -> str:
    """Return the issue's text. Its times are dates, so the hour alone changes nothing."""
    currencies = [
        review.currency if review else None,
        *(change.prediction.currency for change in board.merged),
    ]
    currency = next(filter(None, currencies), None)
    rows = recommendations.rows_of(board, review)
    return fitted(
        [
            PagePart([_problems(board)], weight=4),
            PagePart(savings.totals(rows, board.merged, review, currency)),
            PagePart(
                analysis.data(review) if review else ["There is no review to show yet."],
                most=_MOST_NOTES,
            ),
            PagePart([recommendations.table(rows, currency)], 3, _MOST_RECOMMENDATIONS),
            PagePart([recommendations.boxes(rows, currency)], 4, _MOST_RECOMMENDATIONS),
            PagePart([recommendations.by_hand(rows, currency)], 2),
            PagePart([recommendations.declined(rows)]),
            PagePart([savings.merged_section(board.merged)]),
            *(analysis.parts(review) if review else ()),
            PagePart(["---", _footer(board.cluster)]),
        ]
    )


def _problems(board: Board) -> str:
    problems = Bullets([visible(problem) for problem in board.problems])
    listing = as_markdown([problems], _MOST_PROBLEMS)
    return listing and markdown.warning(["**nodeopt needs your attention.**", listing])


def _footer(name: str) -> str:
    """Return the last line. No command starts a line, where a bot would take it for one."""
    route = code(f"GET /v1/clusters/{quote(name, safe='')}/review")
    return (
        f"Long lists keep their most valuable rows; {route} serves the whole review. "
        "nodeopt rewrites this issue, so edit nothing but its boxes. Comment `/nodeopt` followed "
        "by `recheck`, `explain NODE`, `ignore`, `snooze 30d` or `help`."
    )
