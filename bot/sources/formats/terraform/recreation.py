"""When Terraform destroys a resource that applies a pool, where an update was meant."""

from bot.model.text import code
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.roots import Plan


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


def rekeyed(resource: Resource) -> str:
    """Say that the resource loses its place in the state, and the cure."""
    block = resource.address.rpartition("[")[0] if resource.address[-1] == "]" else resource.address
    if "\n" in resource.state_address:
        return (
            f"The pool's text is its `for_each` key in {code(block)}, so Terraform destroys it on "
            "any change. First key it by name, as the data source's `manifests` do, and move its "
            "state with `moved` blocks."
        )
    return (
        f"Terraform destroys {code(resource.address)}, since its address changes. Give it a name "
        "and a `for_each` key that stay, or move its state with a `moved` block."
    )


def destroys(resource: Resource) -> bool:
    """Tell whether destroying the resource deletes its object."""
    return resource.settings.get("apply_only").data not in (True, "true")


def is_kept(old: Resource, before: Plan, new: Resource, after: Plan) -> bool:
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
