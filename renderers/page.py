"""Shares GitHub's size limit out over the parts of a page, so that each keeps its top rows."""

from bisect import bisect_right
from collections.abc import Sequence

from bot.model.record import Record
from renderers import markdown
from renderers.document import Block, as_markdown


class PagePart(Record):
    blocks: Sequence[Block]
    weight: int = 1  # its claim on the room, when there is too little
    most: int = 100  # rows in a table or list, however much room there is


def fitted(parts: Sequence[PagePart], level: int = 2, room: int = markdown.ROOM) -> str:
    """Fit the parts into the room. Those that need least go first, and leave the rest to others."""
    texts = [as_markdown(part.blocks, part.most, level) for part in parts]
    weights = sum(part.weight for part in parts)
    for index in sorted(range(len(parts)), key=lambda i: _size(texts[i]) / parts[i].weight):
        part = parts[index]
        if _size(texts[index]) > (share := room * part.weight // weights):
            texts[index] = _cut(part, share, level)
        room, weights = room - _size(texts[index]), weights - part.weight
    return markdown.within_limit(filter(None, texts))


def _cut(part: PagePart, share: int, level: int) -> str:
    def written(most: int) -> str:
        return as_markdown(part.blocks, most, level)

    return written(bisect_right(range(1, part.most), share, key=lambda n: _size(written(n))))


def _size(text: str) -> int:
    return len(text.encode()) + 2
