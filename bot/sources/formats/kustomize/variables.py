"""Flux's `postBuild` substitution."""

import re
from collections.abc import Mapping

# Bash's other forms stay as they are written, and so never equal a live pool's value.
VARIABLE = re.compile(r"\$\$(?=\{)|\$\{(?P<name>[A-Za-z_]\w*)(?::?[=-](?P<default>[^{}]*))?\}")
_DISABLED = "kustomize.toolkit.fluxcd.io/substitute: disabled"


def substituted(document: str, variables: Mapping[str, object], are_all: bool) -> str:
    """Substitute the variables in a document.

    Unless these are all the variables, one that is unset and has no default stays.
    """

    def value(found: re.Match[str]) -> str:
        if not found["name"]:
            return "$"
        given = variables.get(found["name"])
        if given is None and found["default"] is None and not are_all:
            return found[0]
        return ("" if given is None else str(given).replace("\n", "")) or found["default"] or ""

    return document if _DISABLED in document else VARIABLE.sub(value, document)
