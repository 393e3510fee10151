"""The hosts that charts and images may be read from, as the server or the command line lists."""

import re
from collections.abc import Iterable

_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
# A wildcard needs two labels after it, so that it cannot stand for a whole top-level domain.
PATTERN = rf"\A(?:\*\.{_LABEL}\.)?{_LABEL}(?:\.{_LABEL})*(?::[0-9]{{1,5}})?\Z"
DESCRIPTION = "a host such as public.ecr.aws, charts.example.com:8443 or *.example.com"


def is_valid(entry: str) -> bool:
    return bool(re.match(PATTERN, entry))


def is_listed(host: str, port: int, usual_port: int, entries: Iterable[str]) -> bool:
    """Say whether an entry allows the host. One without a port allows only the usual port."""
    if "*" in host or not is_valid(host):
        return False
    for entry in entries:
        name, _, listed_port = entry.lower().partition(":")
        is_below = name.startswith("*.") and host.lower().endswith(name[1:])
        if (is_below or host.lower() == name) and port == int(listed_port or usual_port):
            return True
    return False
