"""Which folders are Terraform roots, and which variable files are theirs. Nothing is parsed."""

import posixpath
import re
from collections import defaultdict
from functools import cached_property
from pathlib import PurePosixPath

from bot.model.edits import RepositoryName
from bot.sources.files import Files, folder_of, folders_above

TERRAGRUNT = "terragrunt.hcl"

_SOURCE = re.compile(r'^[^#/\n]*\bsource"?\s*[=:]\s*"([^"\n]+)"', re.MULTILINE)
_REMOTE = re.compile(r"(?:git::)?(?P<url>(?:\w+://)?.+?)(?://(?P<folder>[^?]*))?(?P<ref>\?.*)?")
_VARIABLE = re.compile(r'^\s*variable\s+"?([\w-]+)', re.MULTILINE)
_USED = re.compile(r"^[^#\n]*?\bvar\.([\w-]+)", re.MULTILINE)
_BUILDS = re.compile(r'^\s*(resource|module|data)\s+"?\w', re.MULTILINE)
_ASSIGNED = re.compile(r'^(?:([\w-]+)\s*=|\s*"([\w-]+)"\s*:)', re.MULTILINE)
_DEPLOYED = re.compile(r'^\s*(backend\s+"|cloud\s*\{|provider\s+")', re.MULTILINE)
_HAS_STATE = re.compile(r'^\s*(backend\s+"\w+"|cloud)\s*\{\s*\w', re.MULTILINE)
_STATE_WORDS = ("terraform_remote_state", "tfe_outputs", ".outputs")
_ATTRIBUTE = re.compile(r'[."](?<!\bvar\.)(?<!\blocal\.)([\w-]+)')
_MODULE_SUFFIXES = (".tf", ".tf.json", ".tofu", ".tofu.json")
_CACHES = {".terraform", ".terragrunt-cache"}
_LIBRARIES = {"module", "modules", "_modules", "example", "examples"}
_FIXTURES = {"tests", "testdata", "fixtures", "golden"}  # `test` may be an environment
_PROSE = (".md", ".rst", ".lock.hcl")
_SAMPLE = re.compile(r"example|sample|template|\.tftest")


class Layout:
    """The Terraform of one checkout that leads to any of some words."""

    def __init__(self, files: Files, words: tuple[str, ...]) -> None:
        self.files, self.words = files, words
        self._paths = sorted(
            path
            for path in (*files.paths, *files.links)
            if path.endswith((*_MODULE_SUFFIXES, ".tfvars", ".tfvars.json", TERRAGRUNT))
            and _CACHES.isdisjoint(path.split("/"))
        )
        self.folders: dict[str, list[str]] = defaultdict(list)
        for path in self._paths:
            if path.endswith(_MODULE_SUFFIXES):
                self.folders[folder_of(path)].append(path)
        self._texts = {
            folder: "\n".join(map(self._read, paths)) for folder, paths in self.folders.items()
        }

    def module_at(self, source: str, caller: str) -> str | None:
        """Return the folder that a module's source names, if a merge here would change it."""
        if source.startswith("."):
            return self.files.resolve(posixpath.join(caller, source))
        found = _REMOTE.fullmatch(source)
        follows = (None, f"?ref={self.files.checkout.branch}")
        return self.published(source) if found and found["ref"] in follows else None

    def published(self, source: str) -> str | None:
        """Return the folder that a Git source names in this repository, at any revision."""
        found = _REMOTE.fullmatch(source)
        name = RepositoryName.from_url(found["url"]) if found else None
        is_ours = name is not None and name == self.files.checkout.repository
        return self.files.resolve(found["folder"] or "") if found and is_ours else None

    @cached_property
    def relevant(self) -> set[str]:
        """The folders that hold a word, or call one that does."""
        holding = {
            folder
            for folder, text in self._texts.items()
            if any(word in text for word in self.words)
        }
        return {folder for folder in self.folders if holding & self.reached_from(folder)}

    @cached_property
    def whole(self) -> "Layout":
        """With every folder, whatever it holds."""
        return Layout(self.files, ("",))

    @cached_property
    def roots(self) -> list[str]:
        used = {
            self.module_at(source, folder) or self.published(source)
            for folder in self.folders
            for source in self._sources[folder]
        }
        # One environment may call another's root as a module.
        modules = {
            folder for folder in self.relevant & used if not _HAS_STATE.search(self._texts[folder])
        }
        return [
            folder
            for folder in sorted(self.relevant - modules)
            if _LIBRARIES.isdisjoint(folder.split("/")) or _DEPLOYED.search(self._texts[folder])
        ]

    @cached_property
    def terragrunt_files(self) -> list[str]:
        paths = [path for path in self._paths if posixpath.basename(path) == TERRAGRUNT]
        if self.relevant:
            return paths
        mentions = (next(self.files.containing(word, (".hcl",)), None) for word in self.words)
        return paths if paths and any(mentions) else []

    def may_read(self, path: str) -> bool:
        """Tell whether any root could depend on the file."""
        if not (self.roots or self.terragrunt_files) or path.endswith(_PROSE):
            return False
        if path.endswith((".tfvars", ".tfvars.json", ".hcl")) or self.terragrunt_files:
            return True
        if path in self.files.links.values() or folder_of(path) in self._reached:
            return True
        if path.endswith(".tf"):
            return False
        mentioned = [posixpath.basename(path), *(f"/{part}" for part in path.split("/")[:-1])]
        texts = (self._texts.get(folder, "") for folder in self._reached)
        is_below = not self._reached.isdisjoint(folders_above(path))
        return is_below or any(word in text for text in texts for word in mentioned)

    def leads_to(self, root: str, path: str) -> bool:
        """Tell whether a root's modules hold or name the file, or it is fit to be passed."""
        links = (link for link, target in self.files.links.items() if target == path)
        if not self.reached_from(root).isdisjoint(map(folder_of, (path, *links))):
            return True
        if ".tfvars" in path:
            return self._suits(path, root, *self._variables_of(root))
        return any(
            may_name(self._texts.get(folder, ""), path) for folder in self.reached_from(root)
        )

    def is_output_read(self, name: str, root: str) -> bool:
        """Tell whether another root or a Terragrunt unit may read this root's output."""
        return any(name in used for at, used in self._used_with_state.items() if at != root)

    @cached_property
    def _used_with_state(self) -> dict[str, set[str]]:
        """For each module or unit that reads a state, the attributes that it names."""
        texts = self._texts | dict(self.files.containing("outputs", (".hcl",)))
        readers = (at for at, text in texts.items() if any(word in text for word in _STATE_WORDS))
        return {at: set(_ATTRIBUTE.findall(texts[at])) for at in readers}

    def mentions(self, root: str, words: tuple[str, ...]) -> bool:
        return any(
            word in self._texts.get(folder, "")
            for folder in self.reached_from(root)
            for word in words
        )

    @cached_property
    def _reached(self) -> set[str]:
        return {folder for root in self.relevant for folder in self.reached_from(root)}

    def reached_from(self, folder: str) -> set[str]:
        reached, waiting = {folder}, [folder]
        while waiting:
            new = self._calls.get(waiting.pop(), set()) - reached
            reached |= new
            waiting += new
        return reached

    def automatic_files(self, root: str) -> list[str]:
        """List the variable files that Terraform loads unasked, the weakest first."""
        paths = [path for path in self._paths if folder_of(path) == root and _is_automatic(path)]
        return sorted(paths, key=lambda path: ".auto." in path)

    def variable_files(self, root: str) -> list[str]:
        """List the files that somebody may pass to the root with `-var-file`."""
        declared, generated = self._variables_of(root)
        paths = [
            path
            for path in self._paths
            if ".tfvars" in path
            and _FIXTURES.isdisjoint(posixpath.relpath(path, root or ".").split("/"))
            and not (folder_of(path) in self.folders and _is_automatic(path))
            and not _SAMPLE.search(posixpath.basename(path))
            and self._suits(path, root, declared, generated)
        ]
        # In a tree for each account, the files of the other trees belong to their own roots.
        nearest = max((_depth_shared(path, root) for path in paths), default=0)
        builders = [folder for folder, text in self._texts.items() if _BUILDS.search(text)]
        own = []
        for path in paths:
            depth = _depth_shared(path, root)
            if depth == nearest or all(_depth_shared(path, other) <= depth for other in builders):
                own.append(path)
        return own

    def assigned_in(self, path: str) -> set[str]:
        return {"".join(names) for names in _ASSIGNED.findall(self._read(path))}

    def _variables_of(self, root: str) -> tuple[set[str], set[str]]:
        """Return the variables that a root declares, and those that it only uses."""
        text = self._texts.get(root, "")
        declared = set(_VARIABLE.findall(text))
        return declared, set(_USED.findall(text)) - declared

    def _suits(self, path: str, root: str, declared: set[str], generated: set[str]) -> bool:
        """Tell whether a variable file fits a root.

        Terragrunt may generate the declarations, for one file that serves many roots.
        """
        text, assigned = self._read(path), self.assigned_in(path)
        owner = next(
            (
                folder
                for folder in folders_above(path)
                if _BUILDS.search(self._texts.get(folder, ""))
            ),
            None,
        )
        if owner == root:
            return "\0" in text or bool(assigned & declared)  # it may be encrypted
        is_declared = 2 * len(assigned & declared) > len(assigned)
        return owner is None and (is_declared or 2 * len(assigned & generated) > len(generated))

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        return {folder: _SOURCE.findall(text) for folder, text in self._texts.items()}

    @cached_property
    def _calls(self) -> dict[str, set[str]]:
        calls = {}
        for folder, sources in self._sources.items():
            modules = (self.module_at(source, folder) for source in sources)
            calls[folder] = {module for module in modules if module is not None}
        return calls

    def _read(self, path: str) -> str:
        return self.files.read(self.files.links.get(path, path)).replace("\r", "\n")


def is_code(path: str) -> bool:
    """Tell whether a file is Terraform's own, and not one that a function or a provider reads."""
    return path.endswith((*_MODULE_SUFFIXES, ".tfvars", ".hcl"))


def may_name(text: str, path: str) -> bool:
    """Tell whether the text has the file's name, or could put it together."""
    file = PurePosixPath(path)
    folder, suffix = file.parent.name, file.suffix
    words = [file.name, f"{folder}/${{", f"{folder}/*", f"{folder}/%s"]
    words += [f'{before}{suffix}"' for before in ("}", "*", "%s") if suffix]
    is_listed = "fileset" in text and folder in text
    return not path.endswith(".tf") and (is_listed or any(word in text for word in words))


def _depth_shared(path: str, folder: str) -> int:
    return len(PurePosixPath(posixpath.commonpath([path, folder])).parts)


def _is_automatic(path: str) -> bool:
    name = posixpath.basename(path).removesuffix(".json")
    return name == "terraform.tfvars" or name.endswith(".auto.tfvars")
