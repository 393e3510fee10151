"""When Terraform destroys a resource, where an update was meant."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bot.model.text import code
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.roots import EvaluatedRoot
from bot.sources.formats.terraform.syntax import SyntaxNode
from bot.sources.patterns import UNKNOWN_MARK

_MODULES = re.compile(r"(module\.[\w-]+(\[.*?\])?\.)*", re.DOTALL)
_REFERENCE = re.compile(
    r"(?<![\w.-])(?P<block>[a-z0-9]+_\w+\.[\w-]+)(\[(?P<key>[^\]]+)\])?(\.(?P<attribute>\w+))?"
)
_NEW_ON_EVERY_APPLY = re.compile(r"^[^#\n]*\b((plan)?timestamp|uuid)\(\)", re.MULTILINE)
# The computed attributes that follow one argument.
_FOLLOWS = {
    ("terraform_data", "output"): "input",
    ("terraform_data", "id"): "triggers_replace",
    ("null_resource", "id"): "triggers",
}


class Trigger(NamedTuple):
    reference: str  # the entry of `replace_triggered_by`
    is_sure: bool  # or only Terraform can tell whether that changes
    cause: str  # Markdown, with the cure


def forced_new(resource: Resource) -> str | None:
    """Say why any change to the manifest destroys it, and the cure."""
    setting = resource.settings.get("force_new")
    if resource.type != "kubectl_manifest" or setting.data in (None, False, "false"):
        return None
    if not destroys(resource):
        return None
    return (
        f"Terraform destroys {code(resource.address)} on any change while `force_new` is set. "
        "First remove that argument."
    )


def rekeyed(resource: Resource, noun: str = "pool") -> str:
    """Say that the resource loses its place in the state, and the cure."""
    block = resource.address.rpartition("[")[0] if resource.address[-1] == "]" else resource.address
    if "\n" in resource.state_address:
        return (
            f"The {noun}'s text is its `for_each` key in {code(block)}, so Terraform destroys it "
            "on any change. First key it by name, as the data source's `manifests` do, and move "
            "its state with `moved` blocks."
        )
    return (
        f"Terraform destroys {code(resource.address)}, since its address changes. Give it a name "
        "and a `for_each` key that stay, or move its state with a `moved` block."
    )


def destroys(resource: Resource) -> bool:
    """Tell whether destroying the resource deletes its object."""
    return resource.settings.get("apply_only").data not in (True, "true")


def is_kept(old: Resource, before: EvaluatedRoot, new: Resource, after: EvaluatedRoot) -> bool:
    """Tell whether the state takes the two for one, or forgets the old without destroying it."""
    address = old.state_address
    for source, target in after.run.moves:
        if not source or (source, target) in before.run.moves:
            continue
        if address == source or address.startswith((f"{source}.", f"{source}[")):
            if not target:
                return True
            address = target + address.removeprefix(source)
        elif "\n" in address and target == new.state_address:
            return True  # a block spells such a key with escapes
    # Terraform moves `x` to `x[0]` and back by itself.
    return address.removesuffix("[0]") == new.state_address.removesuffix("[0]")


def triggered(resource: Resource, before: EvaluatedRoot, after: EvaluatedRoot) -> Trigger | None:
    """Say whether `replace_triggered_by` destroys a resource, given as it is in `after`.

    An update or a replacement of what it names does, and a creation does not (Terraform's
    `EvaluateReplaceTriggeredBy`, in internal/terraform/eval_context_builtin.go).
    """
    verdicts = _Changes(before, after).triggers_of(resource)
    if not verdicts:
        return None
    reference = max(verdicts, key=lambda name: verdicts[name])
    destroys_it, changes = (
        ("destroys", "changes") if verdicts[reference] else ("may destroy", "may change")
    )
    cause = (
        f"Terraform {destroys_it} {code(resource.address)}, since its `replace_triggered_by` names "
        f"{code(reference)}, which {changes}. First remove that entry."
    )
    return Trigger(reference, verdicts[reference], cause)


class _Changes:
    """Follows references. A verdict is True for a sure change, False for a possible one."""

    def __init__(self, before: EvaluatedRoot, after: EvaluatedRoot) -> None:
        self._before, self._after = before, after
        self._verdicts: dict[tuple[str, str | None], bool | None] = {}

    def triggers_of(self, resource: Resource) -> dict[str, bool]:
        lists = (block.attribute("replace_triggered_by") for block in _lifecycles(resource))
        entries = (entry.text for node in lists if node for entry in node.children)
        verdicts = {entry: self._of_text(entry, resource) for entry in entries}
        return {entry: verdict for entry, verdict in verdicts.items() if verdict is not None}

    def _of_text(self, text: str, holder: Resource) -> bool | None:
        """Return the surest verdict on what the text refers to. None if nothing changes."""
        verdicts = [
            self._of(target, reference["attribute"])
            for reference in _REFERENCE.finditer(text)
            for target in self._named(reference, holder)
        ]
        return max((verdict for verdict in verdicts if verdict is not None), default=None)

    def _named(self, reference: re.Match[str], holder: Resource) -> Iterator[Resource]:
        """Yield the instances that a reference stands for, in its holder's own module."""
        modules = _MODULES.match(holder.state_address)
        prefix = modules[0] if modules else ""
        block, key = prefix + reference["block"], reference["key"] or ""
        if key in ("each.key", "count.index"):
            wanted = "[" + holder.state_address.removeprefix(prefix).partition("[")[2]
        else:
            wanted = f"""[{key.strip('"')}]""" if re.fullmatch(r'"[^$]*"|[0-9]+', key) else "["
        for other in self._after.resources.values():
            if other.state_address == block or other.state_address.startswith(block + wanted):
                yield other

    def _of(self, new: Resource, attribute: str | None) -> bool | None:
        key = (new.state_address, attribute)
        if key not in self._verdicts:
            self._verdicts[key] = None  # for a cycle
            olds = (old for old in self._before.resources.values() if old.type == new.type)
            old = next((old for old in olds if is_kept(old, self._before, new, self._after)), None)
            self._verdicts[key] = self._between(old, new, attribute) if old else None
        return self._verdicts[key]

    def _between(self, old: Resource, new: Resource, attribute: str | None) -> bool | None:
        argument = _FOLLOWS.get((new.type, attribute or ""), attribute)
        is_written = argument != attribute or argument in new.settings.data
        given = {*old.settings.data, *new.settings.data} - {"lifecycle", "provisioner"}
        arguments = [argument] if argument and is_written else sorted(given)
        entries = (entry for site in new.settings.sites for entry in site.node.entries)
        text = "\n".join(entry.text for entry in entries if entry.word in arguments)
        was, now = (
            repr([side.settings.get(name).plain for name in arguments]) for side in (old, new)
        )
        # A computed attribute may outlast an update, and an ignored argument causes none.
        is_direct = (is_written or not attribute) and not any(
            block.attribute("ignore_changes") for block in _lifecycles(new)
        )
        if _NEW_ON_EVERY_APPLY.search(text):
            return is_direct
        if was != now:
            (known_before, marks_before), (known, marks) = (
                UNKNOWN_MARK.subn("", side) for side in (was, now)
            )
            return is_direct and known != known_before and marks == marks_before
        if attribute not in new.settings.data and (triggers := self.triggers_of(new)):
            return max(triggers.values()) and not attribute
        # An argument may hold another resource's computed attribute.
        return None if self._of_text(text, new) is None else False


def _lifecycles(resource: Resource) -> Iterator[SyntaxNode]:
    return (block for site in resource.settings.sites for block in site.node.blocks("lifecycle"))
