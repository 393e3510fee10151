"""The major versions of terraform-aws-modules/eks: which a call may get, and what they assume.

Each side of a change is read with its own version's defaults, so a deleted argument or a new major
version counts as a change of value. Where several versions are possible, the change is read under
each, and is unjudged if they differ in what happens to the nodes. A version above 21 is read as 21,
and one below 17 as 17. User data, IAM roles and minor versions are not known, which is why any new
version is a doubt.
"""

import re
from typing import Any

from bot.model.node_groups import CAPACITY_TYPE
from bot.sources.formats.terraform.values import Value

MAJORS = (17, 18, 19, 20, 21)
AL2023 = "AL2023_x86_64_STANDARD"
USE_LATEST = "use_latest_ami_release_version"
METADATA = "metadata_options"

_CONSTRAINT = re.compile(r"\s*(=|!=|>=|<=|>|<|~>)?\s*v?([0-9]{1,4}(?:\.[0-9]{1,4}){0,2})\s*")
_TAG = re.compile(r"[?&](?:ref|version)=(?:tags/)?v?([0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4})(?:&|$)")
# The inputs that only some versions have, by variables.tf and that of the submodule.
_INPUTS = {
    "node_groups": (17,),
    "node_groups_defaults": (17,),
    "eks_managed_node_groups": (18, 19, 20, 21),
    "eks_managed_node_group_defaults": (18, 19, 20),
    "cluster_name": (17, 18, 19, 20),
    "cluster_version": (17, 18, 19, 20),
    "name": (21,),
    "kubernetes_version": (21,),
}
_SUBMODULE_INPUTS = {"cluster_version": (18, 19, 20), "kubernetes_version": (21,)}


def majors_of(call: Value, source: str, is_submodule: bool) -> tuple[int, ...]:
    """Return the major versions that a call may get, oldest first.

    Modules have no lock file, so an open constraint gives what was newest at the last `init`.
    """
    pinned = _pinned(call, source, is_submodule)
    fitting = [major for major in pinned if not rejected_inputs(call, major, is_submodule)]
    return tuple(fitting or pinned)


def rejected_inputs(call: Value, major: int, is_submodule: bool) -> list[str]:
    """Return the call's inputs that belong to other versions."""
    inputs = _SUBMODULE_INPUTS if is_submodule else _INPUTS
    given = call.data if isinstance(call.data, dict) else {}
    return [name for name, majors in inputs.items() if name in given and major not in majors]


def defaults_of(major: int, is_submodule: bool) -> dict[str, Any]:
    """Return what a group gets where it says nothing, from version 18.

    They are in modules/eks-managed-node-group/variables.tf. Until 20, node_groups.tf has its own.
    """
    hops = 1 if major >= 21 else 2
    defaults: dict[str, Any] = {
        "min_size": 1,
        "max_size": 3,
        "desired_size": 1,
        METADATA: {
            "http_endpoint": "enabled",
            "http_tokens": "required",
            "http_put_response_hop_limit": hops,
        },
        "enable_monitoring": major < 21,
        "create_security_group": major == 18,  # version 21 makes one only for given rules
        USE_LATEST: major >= 21,
    }
    if major >= 19:
        defaults["update_config"] = {"max_unavailable_percentage": 33}
    if major >= 21:
        defaults |= {"ami_type": AL2023, CAPACITY_TYPE: "ON_DEMAND"}
    elif is_submodule:  # node_groups.tf passes 1 and null in place of these
        defaults |= {"min_size": 0, CAPACITY_TYPE: "ON_DEMAND"}
    return defaults


def _pinned(call: Value, source: str, is_submodule: bool) -> list[int]:
    """Return the known versions that the `version` or the source's tag allows."""
    known = MAJORS[1:] if is_submodule else MAJORS
    tag, version = _TAG.search(source), call.get("version").data
    text = tag[1] if tag else version if isinstance(version, str) else ""
    least, most = known[0], known[-1]
    for constraint in filter(None, map(_CONSTRAINT.fullmatch, text.split(","))):
        operator = constraint[1] or "="
        major, *rest = map(int, constraint[2].split("."))
        # `~> 20` has no minor version to step, and is not taken to stop at 21.
        if operator in ("=", "<", "<=") or (operator == "~>" and rest):
            most = min(most, major - 1 if operator == "<" and not any(rest) else major)
        if operator in ("=", ">", ">=", "~>"):
            least = max(least, major)
    nearest = known[0] if most < known[0] else known[-1]
    return [major for major in known if least <= major <= most] or [nearest]
