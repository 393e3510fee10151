"""A cluster's dashboard issue."""

from bot.model.board import Board
from bot.model.review import Review
from renderers import markdown, ticks
from renderers.names import slug


def title(cluster: str) -> str:
    return f"nodeopt dashboard: {slug(cluster)}"


def body(board: Board, review: Review | None) -> str:
    boxes = [ticks.box(each.tick, each.branch, each.message) for each in board.pools if each.tick]
    return markdown.within_limit([*board.problems, *boxes])
