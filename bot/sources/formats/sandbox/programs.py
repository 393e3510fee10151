"""Run a program on a scratch copy of some files, with nothing else and under limits."""

import posixpath
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from bot.model.quantity import MIB
from bot.model.text import code
from bot.sources.files import Files
from bot.sources.refusals import Code, Place, Refused

SECONDS = 30
MEMORY_BYTES = 2**30
OUTPUT_BYTES = 32 * 2**20
INPUT_BYTES = 64 * 2**20

_DEAD_PROXY = "http://127.0.0.1:0"  # nothing can listen on port 0

_MOST_LINKS = 100


def run(program: str, arguments: Sequence[str], tree: Mapping[str, bytes], place: Place) -> str:
    """Run a program in a folder that holds only `tree`, and return what it prints."""
    if not (executable := shutil.which(program)):
        cause = f"Rendering the pool needs {code(program)}, which is not installed."
        raise Refused(Code.UNSUPPORTED, cause, place)
    with tempfile.TemporaryDirectory(prefix="nodeopt-") as scratch:
        try:
            _write(tree, Path(scratch, "tree"))
            return _output([str(Path(executable).absolute()), *arguments], Path(scratch))
        except subprocess.TimeoutExpired:
            fault = f"it took more than {SECONDS} seconds"
        except (OSError, ValueError) as error:
            fault = code(str(error).replace(scratch, ""))
    raise Refused(Code.UNREADABLE, f"{code(program)} could not render it: {fault}.", place)


def _write(tree: Mapping[str, bytes], root: Path) -> None:
    if sum(map(len, tree.values())) > INPUT_BYTES:
        raise ValueError(f"its files are too large, at over {INPUT_BYTES // MIB} MiB")
    root.mkdir()
    for path, content in tree.items():
        if path.startswith("/") or ".." in path.split("/"):
            raise ValueError(f"{path} leads outside the repository")
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)


def _output(command: Sequence[str], scratch: Path) -> str:
    # A shell sets the limits, because `preexec_fn` is not safe beside threads.
    limits = f'ulimit -d {MEMORY_BYTES // 1024}; ulimit -f {OUTPUT_BYTES // 512}; exec "$@"'
    environment = {
        "PATH": "",
        "HOME": str(scratch / "home"),  # so there are no plugins, and no credentials
        "HTTP_PROXY": _DEAD_PROXY,
        "HTTPS_PROXY": _DEAD_PROXY,
    }
    output, errors = scratch / "output", scratch / "errors"
    with output.open("wb") as stdout, errors.open("wb") as stderr:
        done = subprocess.run(
            ["/bin/sh", "-c", limits, "sh", *command],
            cwd=scratch / "tree",
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            timeout=SECONDS,
            check=False,
        )
    if output.stat().st_size >= OUTPUT_BYTES:
        raise ValueError(f"its output is too large, at over {OUTPUT_BYTES // MIB} MiB")
    if done.returncode:
        said = errors.read_text(errors="replace")
        raise ValueError(" ".join(said[max(said.find("Error:"), 0) :][:1000].split()))
    return output.read_text(errors="replace")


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
