"""The module and the inputs that a `terragrunt.hcl` names."""

import posixpath
from collections.abc import Callable
from functools import cached_property

from bot.sources.files import folder_of, folders_above
from bot.sources.formats.terraform.evaluation import EvaluationScope
from bot.sources.formats.terraform.layout import TERRAGRUNT
from bot.sources.formats.terraform.modules import locals_in
from bot.sources.formats.terraform.runs import CHECKOUT, TerraformRun
from bot.sources.formats.terraform.syntax import SyntaxNode, parse_file
from bot.sources.formats.terraform.values import NULL, Invalid, Value, merged, unknown
from bot.sources.refusals import Code, Place, Refused

_DEEPEST = 6


class Configuration:
    """One file, as read for the unit in `run.folder`."""

    def __init__(self, run: TerraformRun, path: str, depth: int = 0) -> None:
        if depth > _DEEPEST:
            raise Refused(Code.UNREADABLE, "Terragrunt's files nest too deeply.", Place(path))
        self._run, self._path, self._depth = run, path, depth
        self._body = parse_file(run.read(path))
        self._locals = locals_in(self._body.blocks("locals"), lambda: self._scope)
        self._scope = EvaluationScope(run, self._resolve, functions=self._functions())

    @cached_property
    def source(self) -> Value:
        """Null when the Terraform lies beside the file."""
        own = (
            self._scope.settings(block).get("source") for block in self._body.blocks("terraform")
        )
        sources = (*own, *(parent.source for parent, _ in reversed(self._merged) if parent))
        return next((source for source in sources if source.data is not None), NULL)

    @cached_property
    def inputs(self) -> Value:
        node = self._body.attribute("inputs")
        inputs = self._scope.value(node) if node else Value({})
        for parent, strategy in reversed(self._merged):
            lower = parent.inputs if parent else unknown()
            if lower.is_unknown and not inputs.is_unknown and strategy != "deep":
                return Value(lambda name, own=inputs, rest=lower: own.data.get(name) or rest)
            inputs = _deep(lower, inputs) if strategy == "deep" else merged(lower, inputs)
        return inputs

    def variable_files(self) -> list[Value]:
        """List the paths that `extra_arguments` passes, lowest first."""
        paths = [path for parent, _ in self._merged if parent for path in parent.variable_files()]
        for block in self._body.blocks("terraform"):
            for extra in map(self._scope.settings, block.blocks("extra_arguments")):
                for name in ("required_var_files", "optional_var_files"):
                    given = extra.get(name)
                    paths += [given] if given.is_unknown else given.data or []
                if "-var" in str(extra.get("arguments").plain):
                    paths.append(unknown())
        return paths

    def generated(self) -> list[Value]:
        """List the settings of each file that it writes into the module."""
        inherited = (
            settings for parent, _ in self._merged if parent for settings in parent.generated()
        )
        return [*inherited, *map(self._scope.settings, self._body.blocks("generate"))]

    @cached_property
    def _includes(self) -> dict[str, tuple["Configuration | None", object]]:
        def included(block: SyntaxNode) -> tuple[Configuration | None, object]:
            settings = EvaluationScope(self._run, _nothing, functions=self._functions()).settings(
                block
            )
            return self._open(settings.get("path")), settings.get("merge_strategy").data

        return {"".join(block.word[1:]): included(block) for block in self._body.blocks("include")}

    @property
    def _merged(self) -> list[tuple["Configuration | None", object]]:
        return [include for include in self._includes.values() if include[1] != "no_merge"]

    def _resolve(self, name: str) -> Value:
        if name == "include":
            exposed = {label: _exposed(parent) for label, (parent, _) in self._includes.items()}
            return exposed.get("") or Value(exposed)
        return Value(self._locals) if name == "local" else unknown()

    def _open(self, path: Value) -> "Configuration | None":
        found = self._run.locate(path.data) if isinstance(path.data, str) else None
        if found is None or found not in self._run.layout.files.paths:
            return None
        return Configuration(self._run, found, self._depth + 1)

    def _functions(self) -> dict[str, Callable[..., Value]]:
        unit, own = f"{CHECKOUT}/{self._run.folder}", f"{CHECKOUT}/{folder_of(self._path)}"
        constants = {
            "get_terragrunt_dir": unit,
            "get_original_terragrunt_dir": unit,
            "get_repo_root": CHECKOUT,
            "get_path_to_repo_root": posixpath.relpath(CHECKOUT, unit),
            "get_path_from_repo_root": self._run.folder,
        }
        if self._depth:
            constants |= {
                "get_parent_terragrunt_dir": own,
                "path_relative_to_include": posixpath.relpath(unit, own),
                "path_relative_from_include": posixpath.relpath(own, unit),
            }
        return {name: _constant(text) for name, text in constants.items()} | {
            "find_in_parent_folders": self._find_above,
            "read_terragrunt_config": lambda *given: _exposed(self._open((*given, NULL)[0])),
        }

    def _find_above(self, *given: Value) -> Value:
        name = given[0].data if given else TERRAGRUNT
        if not isinstance(name, str):
            return unknown()
        for folder in folders_above(self._run.folder):
            if path := self._run.layout.files.first_in(folder, name):
                return Value(f"{CHECKOUT}/{path}")
        if len(given) < 2:
            raise Invalid
        return given[1]

    def export(self, name: str) -> Value:
        if name == "locals":
            names = (entry.word for block in self._body.blocks("locals") for entry in block.entries)
            return Value({name: self._locals(name) for name in names})
        return self.inputs if name == "inputs" else unknown()


def _exposed(configuration: Configuration | None) -> Value:
    return Value(configuration.export) if configuration else unknown()


def _constant(text: str) -> Callable[..., Value]:
    return lambda *_: Value(text)


def _nothing(_: str) -> Value:
    return unknown()


def _deep(lower: Value, upper: Value) -> Value:
    """Merge two values as Terragrunt's deep merge does, which joins lists."""
    if lower.is_unknown:
        return unknown(lower, upper)
    if isinstance(lower.data, list) and isinstance(upper.data, list):
        return Value(lower.data + upper.data, upper.sites + lower.sites)
    if isinstance(lower.data, dict) and isinstance(upper.data, dict):
        both = {k: _deep(lower.data[k], v) for k, v in upper.data.items() if k in lower.data}
        return merged(lower, Value(upper.data | both, upper.sites))
    return upper
