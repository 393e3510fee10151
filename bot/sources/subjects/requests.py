"""Read what `nodeopt edit` is asked to do."""

import re
from collections.abc import Collection, Sequence

from bot.model.errors import InputError
from bot.model.patches import NODE_GROUP, NODE_POOL, Target
from bot.model.report import ClusterReport
from bot.model.requests import EditRequest
from bot.model.text import code, names
from bot.sources.subjects import subjects_in
from bot.sources.subjects.assignments import KINDS, parse_changes

_SHORT_KINDS = {
    "deploy": "Deployment",
    "sts": "StatefulSet",
    "ds": "DaemonSet",
    "cj": "CronJob",
    "pdb": "PodDisruptionBudget",
    "hpa": "HorizontalPodAutoscaler",
}
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")


def parse_request(
    report: ClusterReport,
    target: str,
    settings: Sequence[str],
    unset: Sequence[str],
    like: str | None = None,
    deletes: bool = False,
) -> EditRequest:
    """Return the request that the command line's words make. Raises `InputError`."""
    if deletes == bool(settings or unset or like):
        raise InputError("Give --set, --unset or --like, or else --delete alone.")
    live = _live(like or target, subjects_in(report))
    changes = parse_changes(live.kind, settings, unset)
    if not like:
        return EditRequest(live, changes, deletes=deletes)
    new = _parsed(target) if "/" in target else Target(live.kind, target, live.namespace)
    if live.namespace or new.kind != live.kind:
        raise InputError("--like copies a NodePool, an EC2NodeClass or a node group, as that kind.")
    if not _NAME.fullmatch(new.name):
        raise InputError(f"{code(new.name)} is no name. Use lower-case letters, digits and dashes.")
    return EditRequest(new, changes, like=live)


def _live(text: str, known: Collection[Target]) -> Target:
    if "/" not in text:
        pools = [target for target in known if target.kind in (NODE_POOL, NODE_GROUP)]
        if found := next((pool for pool in pools if pool.name == text), None):
            return found
        listed = names(pool.name for pool in pools)
        cure = f"Its pools are {listed}." if pools else "Add `nodepools` to the dump."
        raise InputError(f"The cluster's input has no pool {code(text)}. {cure}")
    if (wanted := _parsed(text)) in known:
        return wanted
    alike = [target for target in known if target.kind == wanted.kind]
    near = [target for target in alike if target.name == wanted.name] or [
        target for target in alike if target.namespace == wanted.namespace
    ]
    cure = f"It has {names(near or alike)}." if alike else f"Add each {wanted.kind} to the dump."
    raise InputError(f"The cluster's input has no {code(wanted)}. {cure}")


def _parsed(text: str) -> Target:
    kind, *place = text.split("/")
    spellings = _SHORT_KINDS | {name.lower(): name for name in KINDS}
    known = spellings.get(kind.lower()) or spellings.get(kind.lower().removesuffix("s"))
    if not known or len(place) > 2 or not all(place):
        raise InputError(
            f"{code(text)} is not KIND/NAMESPACE/NAME or KIND/NAME. "
            f"The kinds are {names(KINDS, 10)}."
        )
    return Target(known, place[-1], "".join(place[:-1]))
