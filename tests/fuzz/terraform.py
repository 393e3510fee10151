"""Random expressions in a root with a node group, which is evaluated, read and edited."""

import tempfile
from pathlib import Path

from msgspec.structs import replace

from bot.model.changes import Change
from bot.model.edits import Refusal
from bot.sources.files import Files
from bot.sources.formats.terraform import functions, groups
from bot.sources.formats.terraform.layout import Layout
from bot.sources.formats.terraform.roots import Root
from bot.sources.proposals import declared_in
from tests.fuzz import mutate
from tests.fuzz.harness import Target, refused
from tests.fuzz.mutate import words
from tests.sources.cases import edit_pool, folder
from tests.support.objects import group_node, report

_REPORT = replace(report(group_node()), cluster="prod")
_WANTED = [Change("instance_types", None, ("m6i.large", "m6a.large"))]
_ROOT = """\
variable "v" {{
  default = {{ a = [1, "b"] }}
}}
locals {{
  a = {a}
  b = {b}
}}
resource "aws_eks_node_group" "workers" {{
  cluster_name    = "prod"
  node_group_name = "workers"
  instance_types  = {types}
  {setting}
}}
resource "null_resource" "reader" {{
  triggers = [local.a, local.b]
}}
"""
_SETTINGS = (
    *(f"{name} = local.a" for name in words("count for_each labels capacity_type ami_type")),
    "scaling_config {\n min_size = local.a\n max_size = local.b\n desired_size = 1\n}",
    'dynamic "taint" {\n for_each = local.a\n content { key = taint.value }\n}',
    *[""] * 5,
)
_TYPES = ('["m6i.xlarge"]', '["m6i.xlarge"]', 'try(local.a.types, ["m6i.xlarge"])', "local.b")
_ATOMS = (
    *words("0 1 2 -1 0.5 1e308 1e999999 9223372036854775808 true false null [] {} x"),
    *words("local.a local.b local var.v var.v.a var.unset path.module terraform.workspace"),
    *words('"" "a" "1" "%s%d" "a,b" "\\u0000" "\\ud800" "\\U0001F642" "t.tftpl" "d.yaml" "*"'),
    *('["m6i.xlarge"]', '"a: &a [*a]"', '"[1e999, .nan]"', "range(1000)", "9" * 400, "9" * 5000),
    *('yamldecode(file("d.yaml"))', 'format("%s", 1)', "aws_eks_node_group.workers"),
)
_FUNCTIONS = (
    *functions._ON_VALUES,
    *functions._ON_DATA,
    *words("try can file templatefile fileexists fileset"),
)
_FORMS = (
    *words("[@] [@,@] {a=@} {(@)=@,b=@} (@)[@] (@).a (@).0 (@)[*].a (@).*.a (@?@:@) (-@) (!@)"),
    *(f"(@ {sign} @)" for sign in words("+ - * / % == != < >= && ||")),
    "[for x in @ : @]",
    "[for x in @ : [for y in @ : @]]",
    "{ for k, x in @ : k => @... if @ }",
    '"a${@}b${~@~}"',
    '"%{ if @ }a%{ else }${@}%{ endif }"',
    '"%{ for x in @ }${x}%{ endfor }"',
    'templatefile("t.tftpl", { x = @ })',
    "(<<-T\n  a ${@}\n  T\n)",
)
_TEMPLATE = '%{ for y in [x, 1] ~}\n${y} $${z}\n%{ endfor }%{ if x == 1 }a%{ else }"b"%{ endif }\n'
_PIECES = (
    *words('( ) [ ] { } " ${ %{ ~ ... . , ? : ! - \\ <<T .a [0] +1 () %{else} %{endif}'),
    *("\n", "%{ if true }", "%{ for x in range(99) }", '${templatefile("t.tftpl", {x = x})}'),
)


def _expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(_ATOMS)
    form = rng.choice(_FORMS)
    if rng.random() < 0.5:
        arguments = ", ".join("@" * rng.choice((0, 1, 1, 1, 2, 2, 2, 3)))
        spread = "..." if arguments and rng.random() < 0.1 else ""
        form = f"{rng.choice(_FUNCTIONS)}({arguments}{spread})"
    first, *others = form.split("@")
    return first + "".join(_expression(rng, depth - 1) + other for other in others)


def _files(rng):
    a, b = (_expression(rng, rng.randint(1, 3)) for _ in range(2))
    if rng.random() < 0.05:  # each local uses the one before it several times
        form = rng.choice([*_FORMS, "concat(@, @)", "merge(@, {a=@})", "jsonencode([@, @])"])
        steps = (f"c{n + 1} = {form.replace('@', f'local.c{n}')}" for n in range(40))
        a = "\n".join(["local.c40", f"c0 = {a}", *steps])
    root = _ROOT.format(a=a, b=b, types=rng.choice(_TYPES), setting=rng.choice(_SETTINGS))
    files = {"main.tf": root, "t.tftpl": _TEMPLATE, "d.yaml": "types: [m6i.xlarge]\nn: 1\n"}
    if rng.random() < 0.4:
        name = rng.choice(list(files))
        files[name] = mutate.text(rng, files[name], _PIECES, longest=8000)
    return {name: mutate.as_bytes(text) for name, text in files.items()}


def _check(contents):
    with tempfile.TemporaryDirectory() as root:
        files = Files(folder(Path(root), contents))
        if failure := Root(Layout(files, groups.WORDS), "").plan({}).failure:
            return refused(failure)
        declared_in(_REPORT, [files.checkout])
        edit = edit_pool(_REPORT, "workers", _WANTED, [files.checkout])
        if isinstance(edit, Refusal):
            refused(edit.message)
        else:
            assert all(b"m6a.large" in changed.after for changed in edit.files)
    return True


TERRAFORM = Target(_files, _check)
