"""List a folder of a checkout as a program would see it."""

import posixpath
from bisect import bisect_left
from weakref import WeakKeyDictionary

from bot.sources.files import Files

_MOST_LINKS = 100
_sorted_paths: WeakKeyDictionary[Files, list[str]] = WeakKeyDictionary()


def files_under(files: Files, folder: str) -> dict[str, str]:
    """Each file's name within the folder, and its real path. Links to the outside are skipped."""
    found: dict[str, str] = {}
    pending = [("", files.resolve(folder))]
    for name, real in pending:
        for path in () if real is None else _paths_under(files, real):
            inner = posixpath.join(name, path.removeprefix(f"{real}/"))
            target = files.links.get(path, path)
            if target in files.paths:
                found[inner] = target
            elif len(pending) <= _MOST_LINKS and not f"{path}/".startswith(f"{target}/"):
                pending.append((inner, target))
    return found


def _paths_under(files: Files, folder: str) -> list[str]:
    if files not in _sorted_paths:
        _sorted_paths[files] = sorted([*files.paths, *files.links])
    paths = _sorted_paths[files]
    if not folder:
        return paths
    return paths[bisect_left(paths, f"{folder}/") : bisect_left(paths, f"{folder}0")]  # "/" + 1
