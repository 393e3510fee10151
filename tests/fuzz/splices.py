"""A splice that succeeds must read back as exactly the wanted change."""

import copy
import functools
import operator
from random import Random

import yaml

from bot.sources.formats.terraform.rewrites import written
from bot.sources.formats.terraform.syntax import Source, parse_file
from bot.sources.formats.terraform.templates import parts_of
from bot.sources.formats.terraform.values import Site, ValueKind
from bot.sources.refusals import Refused
from renderers import yaml_splice
from tests.fuzz import mutate
from tests.fuzz.harness import Target, refused
from tests.fuzz.mutate import words

YAML_PIECES = (
    *words("[ ] { } , ? ' \" &a *a *b !!str !!binary !!int ! | >- |+2 # ~ = \\ \\U \\ud800"),
    *(": ", "- ", "<<: ", "\n", "\r\n", "  ", " # c", "\n---\n", "\n...\n", "&s [*s]", "1: 1"),
)
_YAML = (
    "spec:\n  sizes:\n    - large # 2\n    # why\n    - '8'\n  after: 1m\n  none:\n  empty: {}\n",
    'a: &a {cpu: 4, in: [x, "y"]}\nb: *a\nc:\n  <<: *a\n  own: 1\n---\nd: [\n  1,\n  z, # c\n]',
    '{\n  "spec": {"values": ["a", "b"], "weight": 10, "terms": [{"key": null}]}\n}\n',
    "\ufeffhelm:\r\n  values: |\r\n    pool:\r\n      sizes: [a]\r\n  terms:\r\n  - key: k\r\n",
    "note: >\n  two\n  lines\nlist:\n- - 1\n  - 2\n- ? k\n  : v\nheld: 'a: [1]'\n",
)
_HCL = (
    'group = {\n  types = ["a", "b"] # 2\n  size  = 3\n  tags  = {}\n}\n',
    'resource "a" "b" {\r\n  types = [\r\n    "a", # c\r\n    // d\r\n    "b"\r\n  ]\r\n}\r\n',
    'a = { "k": [], n = -1, m = ["x" /* , */, "y",\n"z",] }\nb = true ? 1 : 2 # c',
    'module "m" {\n  note = <<-T\n    1\n  T\n  empty {}\n  one { a = 1 + 2 }\n}\n',
)
_HCL_PIECES = (*words('[ ] { } ( ) , = : "q" null'), "\n", "\r\n", " ", "# c\n", "/* c\n*/", "//")
_STRINGS = ("large", "a", "b", "8", "no", "", "${a}", "$${a}", "%{", "a: b", "- x", "#", "<<")


def _string(rng):
    word = rng.choice(_STRINGS)
    odd = rng.choice([*mutate.CHARACTERS, *mutate.NUMBERS[:30]])
    return word if rng.random() < 0.7 else mutate.as_bytes(word + odd).decode(errors="replace")


def _value(rng):
    strings = list(dict.fromkeys(_string(rng) for _ in range(rng.randint(1, 3))))
    return rng.choice([strings[0], strings, strings, rng.randrange(100), {"key": strings}])


def _yaml_case(rng):
    text = mutate.text(rng, rng.choice(_YAML), YAML_PIECES, longest=4000)
    return text, rng.choice(["set", "put", "put", "append", "remove"]), _value(rng), rng.random()


def _check_yaml(case):
    text, verb, value, seed = case
    try:
        before = yaml_splice.load(text)
        if not (path := _path_in(before, verb, Random(seed))):
            return False
        after = {
            "set": yaml_splice.set_value,
            "put": yaml_splice.put,
            "append": yaml_splice.append_item,
            "remove": lambda text, path, _: yaml_splice.remove_key(text, path),
        }[verb](text, path, value)
    except yaml_splice.YamlError as error:
        return refused(error)
    if _crosses_text(before, path):
        assert yaml_splice.value_at(yaml_splice.load(after), path) == value
        return True
    wanted = _edited(before, path, verb, value)
    assert _same(yaml_splice.load(after), wanted), after
    # libyaml is what go-yaml was ported from. It judges the texts that it read as we did.
    if _same(_by_libyaml(text), before):
        assert _same(_by_libyaml(after), wanted), after
    return True


def _path_in(documents, verb, rng):
    def suits(path, found):
        if verb != "put" and _crosses_text(documents, path):
            return False
        return isinstance(found, list) if verb == "append" else isinstance(path[-1], str)

    held = [(path, found) for path, found in yaml_splice.walk(documents) if path]
    new = [((*path, "new"), None) for path, found in held if isinstance(found, dict)]
    paths = [path for path, found in held + new * (verb != "remove") if suits(path, found)]
    return paths and rng.choice(paths)


def _crosses_text(documents, path):
    return any(isinstance(yaml_splice.value_at(documents, path[:n]), str) for n in range(len(path)))


def _edited(data, path, verb, value):
    changed, (step, *rest) = copy.copy(data), path
    if rest:
        changed[step] = _edited(data[step], rest, verb, value)
    elif verb == "remove":
        del changed[step]
    else:
        changed[step] = [*data[step], value] if verb == "append" else value
    return changed


def _same(one, other):
    """Python takes `True` for 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and one == other


def _by_libyaml(text):
    try:
        return list(yaml.load_all(text, yaml.CSafeLoader))
    except (yaml.YAMLError, ValueError, LookupError):
        return None


def _hcl_case(rng):
    return mutate.text(rng, rng.choice(_HCL), _HCL_PIECES, longest=4000), _value(rng), rng.random()


def _check_hcl(case):
    text, value, seed = case
    try:
        body = parse_file(Source("main.tf", text))
        wanted = _shape(body)
    except Refused as error:
        return refused(error)
    path, node = Random(seed).choice(list(_editable(body)))
    *above, last = (0, *path)
    parent = functools.reduce(operator.getitem, above, root := [wanted])
    if node.kind in ("body", "block", "object"):
        site, parent[last]["new"] = Site(ValueKind.GAP, node, None, ("new",)), value
    else:
        site, parent[last] = Site(ValueKind.LITERAL, node, parent[last]), value
    rewrites = list(written(site, value))
    for _, after in rewrites:
        assert _same([_shape(parse_file(Source("main.tf", after)))], root), after
    return bool(rewrites)


def _members(node):
    """By key. What has no key of its own, or shares one, goes by its place among its like."""
    members = {}
    for child in node.children:
        key = child.word
        while key in members:
            key = (key,)
        members[key] = child.children[1] if child.kind == "entry" else child
    return members


def _shape(node):
    if node.kind in ("body", "block", "object"):
        return {key: _shape(member) for key, member in _members(node).items()}
    if node.kind == "tuple":
        return [*map(_shape, node.children)]
    if node.kind == "string" and all(part.kind == "text" for part in parts_of(node)):
        return "".join(part.text for part in parts_of(node))
    return node.word if node.kind == "constant" else (node.kind, node.text)


def _editable(node, path=()):
    """The nodes that an evaluation offers as sites."""
    if node.kind in ("body", "block", "object", "tuple", "constant", "string"):
        yield path, node
    if node.kind in ("body", "block", "object"):
        for key, member in _members(node).items():
            yield from _editable(member, (*path, key))


YAML_SPLICES = Target(_yaml_case, _check_yaml)
HCL_SPLICES = Target(_hcl_case, _check_hcl)
