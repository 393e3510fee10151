"""Mermaid charts. One bad label replaces a chart with an error box, so labels are restricted."""

import re
from collections.abc import Sequence
from decimal import Decimal

from renderers import markdown

_LONGEST_LABEL = 70


def pie(title: str, slices: Sequence[tuple[str, Decimal]]) -> str:
    lines = (f"  {_label(name)} : {value:.0f}" for name, value in slices)
    return markdown.fence("\n".join([f"pie title {title}", *lines]), "mermaid")


def bars(title: str, values: Sequence[tuple[str, int]]) -> str:
    lines = [
        '%%{init: {"xyChart": {"height": 240}, '
        '"themeVariables": {"xyChart": {"plotColorPalette": "#0969da"}}}}%%',
        "xychart-beta",
        f"  title {_label(title)}",
        f"  x-axis [{', '.join(_label(name) for name, _ in values)}]",
        f"  y-axis 0 --> {max(value for _, value in values)}",
        f"  bar [{', '.join(str(value) for _, value in values)}]",
    ]
    return markdown.fence("\n".join(lines), "mermaid")


def _label(text: str) -> str:
    restricted = re.sub(r"[^A-Za-z0-9 ._-]+", "-", text)
    return f'"{restricted[:_LONGEST_LABEL]}"'
