"""Remote modules that may make nodes. They are not read, so a change to one is a doubt."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bot.model.text import code
from bot.sources.diff.terraform.states import State
from bot.sources.formats.terraform.remote import is_community
from bot.sources.formats.terraform.resources import Resource

_MAKES_NODES = re.compile(r"node[-_]?(group|pool)|instance_types")
_MAKES_CLUSTER = re.compile(
    r"(?!.*(iam|karpenter|addon|identity|auth)).*[/-]eks(-cluster)?(?![\w-])"
)


class Call(NamedTuple):
    version: str  # with the source
    inputs: object  # None where they are understood, or say nothing of nodes


def calls_in(states: Sequence[State]) -> dict[str, Call]:
    """Return the roots' calls of such modules, by address."""
    calls: dict[str, Call] = {}
    for state in states:
        for resource in state.plan.resources.values():
            version = _version(resource, state) if resource.type == "module" else ""
            inputs = resource.settings.data if version and not resource.settings.is_unknown else ()
            if _MAKES_NODES.search(" ".join([version, *inputs])):
                calls[resource.address] = Call(version, resource.settings.plain)
            elif _MAKES_CLUSTER.match(version):
                calls[resource.address] = Call(version, None)
        for group in (member.resource for member in state.groups if member.is_module):
            call = group.parent or group
            calls[call.address] = Call(_version(call, state), None)
    return calls


def doubts_between(before: Mapping[str, Call], after: Mapping[str, Call]) -> Iterator[str]:
    for address in sorted({*before, *after}):
        was, now = before.get(address), after.get(address)
        if was and now and was.version != now.version:
            is_known = is_community(now.version.partition(" ")[0])
            subject = "Apart from its defaults for node groups, that" if is_known else "That"
            yield (
                f"{code(address)} goes from {code(was.version)} to {code(now.version)}. {subject} "
                "module was not read, and its own changes may replace nodes."
            )
        elif was != now and any(call and call.inputs is not None for call in (was, now)):
            yield f"The inputs of {code(address)} change. It may define pools, and was not read."


def _version(call: Resource, state: State) -> str:
    parts = (call.settings.get(key).data for key in ("source", "version"))
    return " ".join(part for part in parts if isinstance(part, str)) or state.plan.run.source
