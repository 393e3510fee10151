"""Split the output of the manual's loop, which says after each `kubectl get` how it ended.

kubectl prints the same empty `List` for a kind with no objects and for one that it may not list,
and only its error tells a missing CRD from a failure.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bot.cluster.kinds import KINDS, ApiResource
from bot.model.errors import InputError
from bot.model.text import clipped, visible

# At the start of a line only, where no object's text can put it. The look-behind comes second
# because a pattern that opens with plain text is searched for far faster.
_ENDING = re.compile(r"# nodeopt (?<![^\n]# nodeopt )(read|failed) (\S+)")
_JSON_START = re.compile(r"^\{", re.MULTILINE)
_ERROR = re.compile(r"^(?:error:|Error from server|Unable to connect|The connection to).*", re.M)
_STATUS = re.compile(r"^Error from server \((\w{1,40})\)", re.MULTILINE)
_BY_RESOURCE = {name: kind for kind in KINDS for name in (kind.plural, kind.resource)}


class Listing(NamedTuple):
    """What one `kubectl get` printed, or the text after the last of them."""

    text: str
    kind: ApiResource | None = None
    failure: str | None = None  # the reason that a report gives
    not_installed: bool = False


def listings(text: str, source: str) -> Iterator[Listing]:
    start = 0
    for ending in _ENDING.finditer(text):
        output, start = text[start : ending.start()], ending.end()
        kind = _BY_RESOURCE.get(ending[2])
        if ending[1] == "read":
            yield Listing(_without_warnings(output), kind)
        elif kind:
            yield _failed(kind, output, source)
    yield Listing(text[start:])


def _without_warnings(output: str) -> str:
    """Cut what kubectl and its login command wrote to standard error, around the JSON."""
    start, end = _JSON_START.search(output), output.rfind("\n}")
    return output[start.start() : end + 2] if start and end > start.start() else output


def _failed(kind: ApiResource, output: str, source: str) -> Listing:
    """Drop the pages that came before the error. The reason never quotes it: it names the user."""
    # kubectl also says that there is no such resource when it could not ask which there are.
    undiscovered = (
        "couldn't get current server API group list",
        f"resource list for {kind.group}/",
    )
    is_unknown = "the server doesn't have a resource type" in output
    if kind.custom and is_unknown and not any(words in output for words in undiscovered):
        return Listing("", kind, kind.why_not_installed, not_installed=True)
    status = _STATUS.search(output)
    if status and status[1] == "Forbidden":
        return Listing("", kind, kind.why_forbidden)
    if kind.essential:
        error = _ERROR.search(output)
        said = (
            clipped(visible(error[0])) if error else f"run `kubectl get {kind.plural}` to see why"
        )
        raise InputError(f"{source}: kubectl could not list {kind.plural} ({said}).")
    cause = f" ({status[1]})" if status else ""
    return Listing("", kind, f"kubectl could not list {kind.resource}{cause}")
