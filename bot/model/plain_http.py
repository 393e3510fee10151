"""Where a token may go without TLS: to this machine, and to a Service of this cluster."""

import ipaddress
import re
from contextlib import suppress

RULE = (
    "Secrets go over plain HTTP only to loopback and to cluster-local names, such as "
    "SERVICE.NAMESPACE.svc. Use https://."
)

_LOCAL_SUFFIXES = (".localhost", ".svc", ".cluster.local")
# It starts with a letter, as a Service's name does: resolvers take 134744072 for an address.
_SERVICE = re.compile(r"[a-z][a-z0-9-]*")
_SERVICE_AND_NAMESPACE = re.compile(rf"{_SERVICE.pattern}\.[a-z0-9-]+")


def is_exposed(scheme: str, host: str | None) -> bool:
    """Tell whether a request would leave the machine or the cluster unencrypted."""
    if scheme == "https":
        return False
    name = (host or "").lower()
    with suppress(ValueError):
        address = ipaddress.ip_address(name)
        return not (address.is_loopback or address.is_unspecified)
    return not (_SERVICE.fullmatch(name) or name.removesuffix(".").endswith(_LOCAL_SUFFIXES))


def as_service(host: str) -> str:
    """Spell SERVICE.NAMESPACE so that only a cluster's DNS answers: example.com looks the same."""
    return f"{host}.svc" if _SERVICE_AND_NAMESPACE.fullmatch(host) else host
