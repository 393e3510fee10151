"""What the App asks of GitHub. `app.yml` is the one place that says so."""

from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec
import yaml

from bot.model.record import Record

_LEVELS = {"read": 1, "write": 2, "admin": 3}
# GitHub sends these to any App that writes checks, whether or not it lists them.
_CHECK_EVENTS = ("check_run", "check_suite")
# Only team reviewers need it, and a personal account cannot grant it.
TEAMS_PERMISSION = "members"


class Manifest(Record):
    name: str
    description: str
    public: bool
    default_permissions: dict[str, str]
    default_events: tuple[str, ...]

    def lacking(self, permissions: Mapping[str, str], events: Collection[str]) -> list[str]:
        """List what every installation needs, and this one lacks."""
        needed = {
            name: level
            for name, level in self.default_permissions.items()
            if name != TEAMS_PERMISSION
        }
        heard = {*events, *(_CHECK_EVENTS if permissions.get("checks") == "write" else ())}
        return [
            *_beyond(needed, permissions),
            *(f"{event} events" for event in self.default_events if event not in heard),
        ]

    def needless(self, permissions: Mapping[str, str]) -> list[str]:
        return _beyond(permissions, self.default_permissions)


def read_manifest() -> Manifest:
    # A wheel has it beside this module, and a checkout at its root.
    here = Path(__file__)
    packed = here.with_name("app.yml")
    file = packed if packed.exists() else here.parents[2] / "app.yml"
    return msgspec.convert(yaml.safe_load(file.read_bytes()), Manifest)


def _beyond(these: Mapping[str, str], those: Mapping[str, str]) -> list[str]:
    return [
        f"{name}: {level}"
        for name, level in these.items()
        if _LEVELS.get(level, 0) > _LEVELS.get(those.get(name, ""), 0)
    ]
