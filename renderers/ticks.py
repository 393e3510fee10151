"""The dashboard's tick boxes: writing one, and reading which are ticked."""

import re

from bot.model.board import Tick

# Outside text never starts a line, so it cannot forge one of these.
_TICKED = re.compile(
    rf"^[-*] \[[xX]\] <!-- nodeopt ({'|'.join(Tick)}) (nodeopt/[\w/-]+) -->", re.MULTILINE
)


def item(tick: Tick, branch: str, label: str) -> str:
    """Return a box's text, without its list marker."""
    return f"<!-- nodeopt {tick} {branch} -->{label}"


def ticked(body: str) -> set[tuple[Tick, str]]:
    return {(Tick(tick), branch) for tick, branch in _TICKED.findall(body)}
