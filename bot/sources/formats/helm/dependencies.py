"""The dependencies that a local chart takes from elsewhere."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bot.model.edits import ChartAccess
from bot.sources.documents import Object, dig, items
from bot.sources.formats.helm.addresses import NotPulled, exact_version
from bot.sources.formats.helm.pulls import pull, stand_in
from bot.sources.formats.sandbox import as_files


@dataclass(frozen=True)
class RemoteDependencies:
    """Those that one `Chart.yaml` or `requirements.yaml` lists."""

    listing: str  # that file's name
    declared: Object  # its content
    remote: Sequence[Object]  # its entries that are neither vendored nor `file://`
    lock: Any

    def tree(self, access: ChartAccess | None) -> dict[str, bytes]:
        """Return each chart or its stand-in, and a listing that asks for exactly those."""
        tree: dict[str, bytes] = {}
        entries = dependencies_in(self.declared)
        for position, entry in enumerate(entries):
            if entry in self.remote:
                version, files = self._chart(position, entry, access)
                # Helm tells two aliases of one chart apart by their versions.
                entries[position] = entry | {"version": version}
                folder = f"charts/{entry['name']}-{version}"
                tree |= {f"{folder}/{name}": content for name, content in files.items()}
        listing = json.dumps(self.declared | {"dependencies": entries})
        return tree | as_files({self.listing: listing})

    def _chart(
        self, position: int, entry: Object, access: ChartAccess | None
    ) -> tuple[str, Mapping[str, bytes]]:
        name, repository = entry["name"], str(entry.get("repository"))
        version = self._version(position, entry)
        try:
            return version, pull(repository, name, version, access)
        except NotPulled as why:
            unique = f"0.0.{position}-stand-in"
            return unique, stand_in(name, f"{repository} {version}", str(why), name, unique)

    def _version(self, position: int, entry: Object) -> str:
        """Return the exact version, else the locked one, else the range."""
        wanted = str(entry.get("version") or "")
        if exact := exact_version(wanted):
            return exact
        # A lock has no aliases. Its entries are in the listing's order.
        locked = dependencies_in(self.lock)[position : position + 1]
        if locked and all(locked[0].get(key) == entry.get(key) for key in ("name", "repository")):
            return exact_version(str(locked[0].get("version"))) or wanted
        return wanted


def dependencies_in(declared: Any) -> list[Object]:
    entries = items(dig(declared, "dependencies"))
    return [entry for entry in entries if isinstance(dig(entry, "name"), str)]
