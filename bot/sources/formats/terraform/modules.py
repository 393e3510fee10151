"""A module with its inputs: what its names mean, and the resources that it declares."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bot.sources.formats.terraform.evaluation import EvaluationScope
from bot.sources.formats.terraform.kubectl import documents, rendered
from bot.sources.formats.terraform.remote import behind_output, called, is_community
from bot.sources.formats.terraform.resources import Resource, computed
from bot.sources.formats.terraform.runs import CHECKOUT, TerraformRun
from bot.sources.formats.terraform.syntax import SyntaxNode, parse_file
from bot.sources.formats.terraform.values import (
    NULL,
    Lazy,
    Site,
    Unknown,
    Value,
    ValueKind,
    as_set,
    as_text,
    from_sketch,
    instances_of,
    unknown,
)
from bot.sources.patterns import UNKNOWN_MARK
from bot.sources.refusals import Code, Place, Refused

_DEEPEST = 12
_MOST_INSTANCES = 200
_UNREAD = re.compile(r"(^|.*_)override\.tf|.*\.(json|tofu)")


class Memo:
    """Evaluates each name once. A name that needs itself is unknown."""

    def __init__(self, evaluate: Callable[[str], Value]) -> None:
        self._evaluate = evaluate
        self._values: dict[str, Value] = {}

    def __call__(self, name: str) -> Value:
        if name not in self._values:
            self._values[name] = unknown()
            self._values[name] = self._evaluate(name)
        return self._values[name]


def locals_in(blocks: list[SyntaxNode], scope: Callable[[], EvaluationScope]) -> Memo:
    nodes = {entry.word: entry.children[1] for block in blocks for entry in block.entries}
    return Memo(lambda name: scope().value(nodes[name]) if name in nodes else unknown())


@dataclass(frozen=True)
class ModuleInputs:
    """What a module is given: a value by name, and where a missing one could be set."""

    value: Callable[[str], Value | None]
    gaps: Callable[[str, Value], tuple[Site, ...]]
    is_partial: bool = False  # a layer could not be read, so it may or may not set a name

    @classmethod
    def of(cls, table: Value) -> "ModuleInputs":
        return cls(table.get if table.is_unknown else table.data.get, table.gaps, table.is_unknown)


class Module:
    def __init__(
        self, run: TerraformRun, folder: str, inputs: ModuleInputs, depth: int = 0
    ) -> None:
        self._run, self._folder, self._inputs, self._depth = run, folder, inputs, depth
        paths = run.layout.folders.get(folder, [])
        if unread := next(
            (path for path in paths if _UNREAD.fullmatch(posixpath.basename(path))), None
        ):
            cause = "The module has an override, JSON or `.tofu` file, which nodeopt does not read."
            raise Refused(Code.UNSUPPORTED, cause, Place(unread))
        bodies = [parse_file(run.read(path)) for path in paths]
        blocks = [block for body in bodies for block in body.children if block.kind == "block"]
        self._blocks = {block.word: block for block in blocks}
        self._providers = [block for block in blocks if block.word[0] == "provider"]
        self._moves = list(filter(None, map(_move_in, blocks)))
        self._children: dict[tuple[SyntaxNode, str], Module] = {}
        self._whole_keys: dict[tuple[SyntaxNode, str], str] = {}  # by block and label
        self._references = Memo(lambda label: self._referenced(tuple(label.split("."))))
        self._variables = Memo(self._variable)
        self._locals = locals_in(
            [block for block in blocks if block.word == ("locals",)], lambda: self._scope
        )
        self._scope = EvaluationScope(run, self._resolve)

    @property
    def cluster_name(self) -> Value:
        """By convention, for a root that only deploys to a cluster."""
        is_variable = ("variable", "cluster_name") in self._blocks
        return (self._variables if is_variable else self._locals)("cluster_name")

    def resources(self, prefix: str = "", keyed_prefix: str = "") -> Iterator[Resource]:
        self._run.moves += [
            (old and prefix + old, new and prefix + new) for old, new in self._moves
        ]
        for (kind, *labels), block in self._blocks.items():
            if kind not in ("resource", "data", "module") or not labels:
                continue
            name = ".".join(labels if kind == "resource" else block.word)
            for key, scope in self._instances(block).items():
                address = f"{prefix}{name}[{key}]" if key else prefix + name
                whole_key = self._whole_keys.get((block, key), key)
                keyed = keyed_prefix + (f"{name}[{whole_key}]" if key else name)
                if kind != "module":
                    settings, type_name = (
                        _without_count(scope.settings(block)),
                        name.rpartition(".")[0],
                    )
                    yield Resource(address, type_name, settings, block.place, keyed_address=keyed)
                elif (folder := self._source(block)) is not None and self._run.opens(folder):
                    yield from self._child(block, key, scope).resources(f"{address}.", f"{keyed}.")
                else:
                    settings = _without_count(scope.settings(block))
                    source = str(settings.get("source").data)
                    yield from called(address, source, settings, block.place)
        if self._run.watched:
            yield from self._side_effects(prefix)

    def _side_effects(self, prefix: str) -> Iterator[Resource]:
        """Yield what shapes infrastructure, and is no resource's setting."""
        for index, block in enumerate(self._providers):
            address = f"{prefix}{'.'.join(block.word)}[{index}]"
            yield Resource(address, "provider", self._scope.settings(block), block.place)
        for (kind, *labels), block in self._blocks.items():
            address = prefix + ".".join(labels if kind == "resource" else block.word)
            for_each = block.attribute("for_each")
            if for_each and (keys := self._repeats(for_each)).is_unknown:
                yield Resource(f"{address}.for_each", "for_each", keys, block.place)
        for name in () if prefix else self._outputs:
            if self._run.layout.is_output_read(name, self._folder):
                place = self._blocks["output", name].place
                yield Resource(f"output.{name}", "output", self._output(name), place)

    @property
    def _outputs(self) -> tuple[str, ...]:
        return tuple(word[1] for word in self._blocks if word[0] == "output" and len(word) == 2)

    def _resolve(self, name: str) -> Value:
        match name:
            case "var":
                return Value(self._variables)
            case "local":
                return Value(self._locals)
            case "path":
                here, root = (
                    Value(f"{CHECKOUT}/{folder}") for folder in (self._folder, self._run.folder)
                )
                return Value({"module": here, "root": root, "cwd": root})
            case "terraform":
                self._run.uses_workspace = True
                return Value({"workspace": Value(self._run.workspace)})
            case "data":
                return Value(lambda kind: Value(lambda own: self._references(f"data.{kind}.{own}")))
        kind = name if name == "module" else f"resource.{name}"
        return Value(lambda own: self._references(f"{kind}.{own}"))

    def _variable(self, name: str) -> Value:
        if not (block := self._blocks.get(("variable", name))):
            return self._inputs.value(name) or unknown()  # Terragrunt may generate the block
        value, default = self._inputs.value(name), block.attribute("default")
        strict = block.attribute("nullable")
        if value and value.data is None and strict and strict.word is False:
            value = None
        if value and default and value.is_unknown and self._inputs.is_partial:
            return unknown(value, self._scope.value(default))
        if value is None and default:
            value = self._scope.value(default)
            gaps = self._inputs.gaps(name, value)
            self._run.defaults.update({} if self._depth else {default: name})
            # A root's default is its own setting. A called module's is for all its callers.
            value = value.after(gaps) if self._depth else value.before(gaps)
        if value is None:
            self._run.unset.add(name)
            return unknown(Value(name))
        value = self._typed(value, block.attribute("type"))
        scope = self._scope.naming({"var": Value({name: value})})
        checks = (validation.attribute("condition") for validation in block.blocks("validation"))
        is_rejected = any(check and scope.value(check).data is False for check in checks)
        return unknown(value) if is_rejected else value

    def _typed(self, value: Value, kind: SyntaxNode | None) -> Value:
        """Fill in optional attributes, and drop those that the type lacks."""
        if not (kind and kind.kind == "call" and kind.children):
            return value
        name, inner = kind.word[0], kind.children[0]
        if inner.text == "any" and name != "optional" and not _is_uniform(value):
            return unknown(value)
        if name == "optional":
            if value.data is None and kind.children[1:]:
                value = self._scope.value(kind.children[1])
            return self._typed(value, inner)
        if name in ("list", "set") and isinstance(value.data, list):
            typed = Value([self._typed(item, inner) for item in value.data], value.sites)
            is_strings = all(isinstance(item.data, str) for item in value.data)
            return as_set(typed) if name == "set" and is_strings else typed
        if name == "map" and isinstance(value.data, dict):
            return Value({k: self._typed(v, inner) for k, v in value.data.items()}, value.sites)
        if name == "object" and isinstance(value.data, dict):
            typed_entries = {
                entry.word: self._typed(value.get(entry.word), entry.children[1])
                for entry in inner.entries
            }
            entries = {
                key: item if key in value.data else item.after(value.gaps(key, item))
                for key, item in typed_entries.items()
            }
            return Value(entries, value.sites)
        return value

    def _repeats(self, node: SyntaxNode) -> Value:
        """Evaluate a `count` or a `for_each`. What a default switches off, a `-var` may not."""
        value = self._scope.value(node)
        if node.kind != "conditional" or value.data not in (0, [], {}):
            return value
        test = self._scope.value(node.children[0])
        if not any(site.node in self._run.defaults for site in test.sites):
            return value
        self._run.has_switched_off = True
        other = node.children[2 if test.data in (True, "true") else 1]
        return self._scope.value(other) if self._run.doubts_defaults else value

    def _instances(self, block: SyntaxNode) -> dict[str, EvaluationScope]:
        if for_each := block.attribute("for_each"):
            scopes = {}
            for index, (key, item) in enumerate(instances_of(self._repeats(for_each))):
                label = _label(key, index)
                self._whole_keys[block, label] = as_text(key.data).strip()
                scopes[label] = self._scope.naming({"each": Value({"key": key, "value": item})})
            return scopes
        if count := block.attribute("count"):
            number = self._repeats(count)
            known = isinstance(number.data, int) and number.data <= _MOST_INSTANCES
            indexes = map(Value, range(number.data)) if known else [unknown(number)]
            return {
                as_text(index.data): self._scope.naming({"count": Value({"index": index})})
                for index in indexes
            }
        return {"": self._scope}

    def _referenced(self, labels: tuple[str, ...]) -> Value:
        if not (block := self._blocks.get(labels)):
            return unknown()
        found = {k: self._exports(block, k, scope) for k, scope in self._instances(block).items()}
        if "" in found:
            return found[""]
        if any(map(UNKNOWN_MARK.search, found)):
            return unknown()
        return Value([*found.values()] if block.attribute("count") else found)

    def _exports(self, block: SyntaxNode, key: str, scope: EvaluationScope) -> Value:
        def argument(*names: str) -> Value:
            node = next(filter(None, map(block.attribute, names)), None)
            return scope.value(node) if node else unknown()

        def export(name: str) -> Value:
            match block.word[:2], name:
                case ("module", _), _ if self._source(block) is not None:
                    return self._child(block, key, scope)._output(name)
                case ("module", _), "cluster_name" | "cluster_id":
                    is_eks = is_community(str(argument("source").data))
                    return argument("cluster_name", "name") if is_eks else unknown()
                case (_, "aws_eks_cluster"), "id" | "arn":
                    return argument("name") if name == "id" else _cluster_arn(argument("name"))
                case ("data", "kubectl_path_documents" | "kubectl_file_documents"), _:
                    return documents(scope, scope.settings(block), name)
                case ("data", "template_file"), "rendered":
                    return rendered(scope, scope.settings(block))
            if block.word[0] != "module" and block.attribute(name):
                return argument(name)
            index = f"[{key}]" if key else ""
            address = ".".join(block.word).removeprefix("resource.") + index
            if block.word[0] == "resource":
                return computed(
                    address, name, lambda own: argument(own) if block.attribute(own) else NULL
                )
            inputs = (
                behind_output(str(argument("source").data), name, argument(name))
                if block.word[0] == "module"
                else scope.settings(block)
            )
            return unknown(Value(address), Value(name), _without_count(inputs))

        return Value(Lazy(Memo(export), self._watched_outputs(block, key, scope)))

    def _watched_outputs(
        self, block: SyntaxNode, key: str, scope: EvaluationScope
    ) -> tuple[str, ...]:
        folder = self._source(block) if self._run.watched and block.word[0] == "module" else None
        is_watched = folder is not None and self._run.watches(folder)
        return self._child(block, key, scope)._outputs if is_watched else ()

    def _output(self, name: str) -> Value:
        block = self._blocks.get(("output", name))
        node = block.attribute("value") if block else None
        return self._scope.value(node) if node else unknown()

    def _source(self, block: SyntaxNode) -> str | None:
        node = block.attribute("source")
        return self._run.layout.module_at(node.text.strip('"'), self._folder) if node else None

    def _child(self, block: SyntaxNode, key: str, scope: EvaluationScope) -> "Module":
        if self._depth > _DEEPEST:
            raise Refused(Code.UNREADABLE, "The modules nest too deeply.", block.place)

        def given(name: str) -> Value | None:
            entry = next((entry for entry in block.entries if entry.word == name), None)
            return scope.setting(entry) if entry else None

        if (block, key) not in self._children:
            inputs = ModuleInputs(
                given, lambda name, old: (Site(ValueKind.GAP, block, old.plain, (name,)),)
            )
            child = Module(self._run, self._source(block) or "", inputs, self._depth + 1)
            self._children[block, key] = child
        return self._children[block, key]


def _cluster_arn(name: Value) -> Value:
    """Return a cluster's ARN. Argo CD on EKS names destinations so, and charts check the form."""
    region_and_account = as_text(unknown(Value("account")).data)
    known = name if isinstance(name.data, str | Unknown) else unknown(name)
    return from_sketch(f"arn:aws:eks:{region_and_account}:cluster/{as_text(known.data)}", ())


def _move_in(block: SyntaxNode) -> tuple[str, str] | None:
    """Return a move's two addresses. An import has no source, and a `removed` block no target."""
    keeps = (lifecycle.attribute("destroy") for lifecycle in block.blocks("lifecycle"))
    is_forgotten = block.word == ("removed",) and any(k and k.word is False for k in keeps)
    if block.word not in (("moved",), ("import",)) and not is_forgotten:
        return None
    old, new = (n.text.replace('"', "") if n else "" for n in map(block.attribute, ("from", "to")))
    return old, new


def _is_uniform(collection: Value) -> bool:
    """Tell whether `map(any)` accepts it: objects need the same keys, or values of one shape."""
    objects = [item.data for _, item in instances_of(collection) if isinstance(item.data, dict)]
    values = (value.data for entries in objects for value in entries.values())
    shapes = {type(data) if isinstance(data, list | dict) else str for data in values}
    return len({frozenset(entries) for entries in objects}) < 2 or len(shapes) < 2


def _label(key: Value, index: int) -> str:
    """Return a key for an address that people read. A whole document gives way to its index."""
    text = as_text(key.data)
    return str(index) if "\n" in text else text


def _without_count(settings: Value) -> Value:
    """Drop `count`, `for_each` and `depends_on`, which hold the other instances' values too."""
    if not isinstance(settings.data, dict):
        return settings
    own = {k: v for k, v in settings.data.items() if k not in ("for_each", "count", "depends_on")}
    return Value(own, settings.sites)
