"""The views of `nodeopt doctor`."""

from collections import Counter

from bot.model.checkup import Checkup, Diagnosis
from bot.model.text import count
from renderers import document, markdown, terminal

_STATUS_WIDTH = 9


def as_text(checkup: Checkup) -> str:
    return markdown.join([_lines(checkup), _summary(checkup)])


def as_markdown(checkup: Checkup) -> str:
    """Write it in a fence, since a message can quote a cluster, a repository or GitHub."""
    return markdown.join([f"**{_summary(checkup)}**", markdown.fence(_lines(checkup), "text")])


def as_json(checkup: Checkup) -> str:
    return document.as_json(checkup)


def _lines(checkup: Checkup) -> str:
    return "\n".join(map(_line, checkup.checks))


def _line(found: Diagnosis) -> str:
    status = "FAILED" if found.status == "failed" else found.status
    what = " ".join(filter(None, [found.check, found.subject]))
    return terminal.paragraph(f"{what}: {found.message}", marker=status.ljust(_STATUS_WIDTH))


def _summary(checkup: Checkup) -> str:
    found = Counter(check.status for check in checkup.checks)
    return (
        f"{count(len(checkup.checks), 'check')}: {found['failed']} failed, "
        f"{count(found['warning'], 'warning')}, {found['skipped']} skipped."
    )
