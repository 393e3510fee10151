"""Edits of several objects, as one."""

from msgspec.structs import replace

from bot.model.edits import Edit, Refusal
from bot.model.patches import Target
from bot.model.text import code
from bot.sources.refusals import Code, described


def shares_files(one: Edit, other: Edit) -> bool:
    paths = {change.path for change in one.files}
    return one.checkout == other.checkout and any(x.path in paths for x in other.files)


def joined(earlier: Edit, edit: Edit | Refusal, target: Target) -> Edit | Refusal:
    """Add the edit of one more target. Where they share a file, it was made on the earlier one."""
    if isinstance(edit, Refusal):
        return edit
    if not edit.files:
        return earlier
    if earlier.files and edit.checkout != earlier.checkout:
        where = f"{edit.checkout.repository}@{edit.checkout.branch}"
        message = (
            f"The change needs an edit to {described(target)} too, which is deployed from "
            f"{code(where)}. One pull request cannot hold both, so make that edit first."
        )
        return Refusal(Code.OTHER_REPOSITORY.value, message)
    files = {change.path: change for change in earlier.files}
    for change in edit.files:
        files[change.path] = replace(files.get(change.path, change), after=change.after)
    return Edit(
        edit.checkout,
        tuple(files[path] for path in sorted(files)),
        earlier.verified and edit.verified,
        earlier.message
        if edit.message in earlier.message
        else f"{earlier.message}\n{edit.message}",
        earlier.held_back or edit.held_back,
        earlier.has_other_readers or edit.has_other_readers,
    )
