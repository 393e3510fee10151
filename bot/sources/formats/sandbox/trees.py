"""List a folder of a checkout as a program would see it."""

import posixpath
from collections.abc import Mapping

from bot.sources.files import Files

_MOST_LINKS = 100


def as_files(texts: Mapping[str, str]) -> dict[str, bytes]:
    """Encode texts that nodeopt made. A name or a value in one may hold stray bytes."""
    return {name: text.encode(errors="surrogateescape") for name, text in texts.items()}


def files_under(files: Files, folder: str) -> dict[str, str]:
    """Map each file's name within the folder to its real path. Links that lead out are skipped."""
    found: dict[str, str] = {}
    pending = [("", files.resolve(folder))]
    for name, real in pending:
        for path in () if real is None else sorted([*files.under(real), *files.links_under(real)]):
            inner = posixpath.join(name, path.removeprefix(f"{real}/"))
            target = files.links.get(path, path)
            if target in files.paths:
                found[inner] = target
            elif len(pending) <= _MOST_LINKS and not f"{path}/".startswith(f"{target}/"):
                pending.append((inner, target))
    return found
