"""The layers of a release's values."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bot.sources.documents import dig
from bot.sources.formats.inputs import Input, Written, values_in
from bot.sources.formats.units import Edited
from bot.sources.refusals import Code, Refused


@dataclass(frozen=True)
class Values:
    """Like `--values`. The input is a mapping, or a string of YAML that holds one."""

    source: Input

    def data(self, edited: Edited) -> Any:
        held = self.source.read(edited)
        held = values_in(held) if isinstance(held, str) else held
        return {} if held is None else held

    def content(self, edited: Edited) -> bytes:
        """Return the file as it is written where possible: Helm accepts more than `data` does."""
        source = self.source
        if isinstance(source, Written) and source.at == (0,) and source.exists:
            path = source.paths()[0]
            return source.files.content(path, edited.get(path))
        held = source.read(edited)
        text = held if isinstance(held, str) else json.dumps(held or {}, ensure_ascii=False)
        return text.encode(errors="surrogateescape")


@dataclass(frozen=True)
class Parameters:
    """Like `--set`, so they beat every `Values`. The input is a list of `{name, value}`.

    `forceString: true` or `type: string` in an entry makes it a `--set-string`.
    """

    source: Input
    as_strings: bool = False

    def arguments(self, edited: Edited) -> Iterator[str]:
        entries = self.source.read(edited) or []
        if not isinstance(entries, list | tuple) or not all(
            dig(entry, "name") for entry in entries
        ):
            raise Refused(Code.UNREADABLE, "A release's parameters are not names with values.")
        for entry in entries:
            is_string = self.as_strings or entry.get("forceString") or entry.get("type") == "string"
            flag = "--set-string" if is_string else "--set"
            yield f"{flag}={entry['name']}={_escaped(entry.get('value', ''))}"


Layer = Values | Parameters


def _escaped(value: object) -> str:
    """Escape commas outside a list's braces, as Argo CD's `cleanSetParameters` does."""
    text = value if isinstance(value, str) else json.dumps(value)
    return (
        text if text.startswith("{") and text.endswith("}") else re.sub(r"(?<!\\),", r"\\,", text)
    )
