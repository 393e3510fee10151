"""Generated expressions have the value that `tofu console` gives them, or are unknown."""

import base64
import json
import random
import re
import subprocess
from decimal import Decimal

from bot.sources.files import Files
from bot.sources.formats.terraform import functions
from bot.sources.formats.terraform.evaluation import EvaluationScope
from bot.sources.formats.terraform.layout import Layout
from bot.sources.formats.terraform.runs import TerraformRun
from bot.sources.formats.terraform.syntax import Source, parse_file
from bot.sources.formats.terraform.values import is_known, unknown
from tests.sources.cases import folder
from tests.support.outside import program

REJECTED = "rejected"

# In a form, `@` and one of these letters stands for an operand. `@A` is one of any kind.
ATOMS = {
    "N": "0 ; 1 ; 2 ; 3 ; 9 ; 10 ; (-1) ; (-7) ; 1.5 ; 0.1 ; 2.0 ; 1e3 ; 1e-7 ; 1e30",
    "B": 'true ; false ; true ; false ; "true" ; "false" ; "1" ; "0"',
    "S": r'"" ; "a" ; "b" ; "a,b" ; "1" ; "01" ; "1.5" ; " 1" ; "1_0" ; "true" ; "m5.large" ; '
    r'"/" ; "a/b/" ; "//a/../b" ; " a\n" ; "a\nb\r\n" ; "<&>" ; "ßİ" ; "👍🏽" ; "$${a}" ; "%"',
    "L": '[] ; ["a"] ; ["b", "a", "b"] ; [10, 9] ; [1, "a"] ; [true, false] ; ["false"] ; '
    '["", null, "a"] ; [1, true] ; [[1], [], ["a"]] ; [{a = 1}, {a = "b"}] ; toset(["b", "a"]) ; '
    '[{a = [1, 2]}, {a = [3]}] ; [{a = [{a = 1}]}] ; tolist(["a"])',
    "M": '{} ; {a = 1} ; {b = "x", a = "y"} ; {a = 1, b = "x"} ; {a = null} ; {a = {a = true}} ; '
    '{a = [1], b = 2} ; {1 = "a"} ; tomap({a = "x"})',
    "Y": r'"a: 1" ; "[1, 2.5]" ; "{\"a\": [null, true]}" ; "- yes\n- n" ; "010" ; "1e3" ; "~" ; '
    r'"0x1f" ; "2001-01-01" ; "on: a" ; "1:30" ; "1_000" ; "a: &x 1\nb: *x" ; "1.0: a" ; "NaN"',
}
OPERATIONS = [
    *(f"@N {operator} @N" for operator in ("+", "-", "*", "/", "%", "<", "<=", ">", ">=")),
    *(f"@{kind} {operator} @{kind}" for kind in "ANL" for operator in ("==", "!=")),
    *(f"@B ? @{kind} : @{kind}" for kind in "ASLM"),
    *re.split(
        r"\s+;\s+",
        """@B && @B ; @B || @B ; !@B ; -@N ; @N - @N - @N ; @N + @N * @N ; @N / @N * @N ;
        @B || @B && @B ; !@B == @B ; @N < @N == @B ; -@N + @N ; @B ? @S : @B ? @N : @S ;
        @B ? "spot" : "on-demand" ; [@A, @A] ; {a = @A, (@S) = @A} ; {(@N) = @A} ; {01 = @A} ;
        @L[@N] ; @L[@S] ; @M[@S] ; @M.a ; (@L).0 ; @L[*] ; @L[*].a ; @L.*.a ; @L[*].a[0] ;
        @L.*.a[0] ; @L[*].a[*].a ; [for v in @L : v] ; [for k, v in @L : [k, v]] ;
        [for k, v in @M : k if @B] ; [for v in @L : @A if v != @S] ; {for v in @L : v => @A} ;
        {for k, v in @L : v => k...} ; {for k, v in @M : k => v if @B} ;
        "${@A}" ; "a${@A}" ; "${@N}${@B}" ; " a ${~ @S ~} b " ; "%{ if @B }a%{ else }b%{ endif }" ;
        "%{ if @B ~} ${@N} %{~ endif }" ; "%{ for k, v in @L }${k}=${v},%{ endfor }" ;
        "%{ for v in @M }${v}%{ endfor }" """.strip(),
    ),
    "<<E\n a ${@S}\n${@N}\nE\n",
    "<<-E\n    a\n\n  ${@S}\n   b\n  E\n",
    "<<-E\n  %{ for v in @L ~}\n  - ${v}\n  %{ endfor ~}\n  E\n",
]
# `indent` gets no free width: tofu would allocate gigabytes of spaces.
CALLS = re.split(
    r"\s+;\s+",
    """abspath("/${@S}") ; alltrue(@L) ; alltrue([@B, @B]) ; anytrue(@L) ; basename(@S) ; can(@A) ;
    chomp(@S) ; coalesce(@A, @A) ; coalesce(@S, @N) ; coalescelist(@L, @L) ; compact(@L) ;
    concat(@L, @L) ; concat(@L...) ; contains(@L, @S) ; contains(@L, @N) ; dirname(@S) ;
    distinct(@L) ; element(@L, @N) ; endswith(@S, @S) ; flatten(@L) ; format("%s-%d", @S, @N) ;
    format("%v", @A) ; format(@S, @A) ; format(@S) ; join(@S, @L) ;
    indent(2, @S) ; indent(@N % 5, @S) ;
    jsondecode(@Y) ; jsondecode(jsonencode(@A)) ; jsonencode(@A) ; keys(@M) ; length(@A) ;
    lookup(@M, @S, @A) ; lookup(@M, "a") ; lower(@S) ; max(@N, @N) ; max(@L...) ; merge(@M, @M) ;
    min(@N, @N) ; nonsensitive(sensitive(@A)) ; one(@L) ; range(@N) ; range(@N, @N) ;
    range(@N, @N, @N) ; replace(@S, @S, @S) ; slice(@L, @N, @N) ; sort(@L) ; split(@S, @S) ;
    startswith(@S, @S) ; substr(@S, @N, @N) ; tobool(@B) ; tolist(@L) ; tomap(@M) ;
    tonumber(@S) ; toset(@L) ; tostring(@A) ; trimprefix(@S, @S) ; trimspace(@S) ;
    trimsuffix(@S, @S) ; try(@A, @A) ; upper(@S) ; values(@M) ; yamldecode(@Y) ;
    yamldecode(yamlencode(@A)) ; zipmap(@L, @L)""",
)


def evaluated(run, expression):
    body = parse_file(Source("main.tf", f"v = {expression}\n"))
    return EvaluationScope(run, lambda _: unknown()).value(body.attribute("v"))


def generated(seed, count, root):
    """Each expression with its form and our value. Earlier ones are operands of later ones."""
    chance = random.Random(seed)
    layout = Layout(Files(folder(root, {"main.tf": ""})), ())
    atoms = {kind: texts.split(" ; ") for kind, texts in ATOMS.items()} | {"0": ["null"]}
    earlier = {kind: [] for kind in atoms}
    kinds = {bool: "B", int: "N", float: "N", str: "S", list: "L", dict: "M"}

    def operand(found):
        kind = found[1]
        if kind == "A" or chance.random() < 0.12:
            kind = chance.choice("NBSLM0")
        is_nested = earlier[kind] and chance.random() < 0.3
        if kind == "0" and "?" in found.string:
            is_nested = False  # the branch not taken may fail, and then we cannot tell its type
        return chance.choice((earlier if is_nested else atoms)[kind])

    forms = OPERATIONS + CALLS
    for index in range(count):
        form = forms[index % len(forms)]
        expression = "(" + re.sub("@([A-Z])", operand, form) + ")"
        value = evaluated(TerraformRun(layout, {}), expression)
        yield form, expression, value
        if len(expression) > 100 or "<<" in form:
            continue
        # An unknown operand is taken to be valid, as a resource's attribute is, so none is made.
        if is_known(value):
            earlier[kinds.get(type(value.data), "0")].append(expression)
        elif evaluated(TerraformRun(layout, {}), f"can({expression})").data is False:
            earlier["0"].append(expression)


def from_tofu(expressions, root):
    lines = (f'try(jsonencode({expression}), "{REJECTED}"),' for expression in expressions)
    (root / "main.tf").write_text("\n".join(["locals {", "all = [", *lines, "]", "}"]), "utf-8")
    (root / "tofurc").touch()
    done = subprocess.run(
        [program("tofu"), "console", "-no-color"],
        input="base64encode(jsonencode(local.all))",
        cwd=root,
        env={"HOME": str(root), "TF_CLI_CONFIG_FILE": str(root / "tofurc")},
        capture_output=True,
        text=True,
        check=False,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(base64.b64decode(json.loads(done.stdout)))


def exact(text):
    """JSON as data in which 1 equals 1.0, and not `true`."""

    def number(digits):
        return ("number", Decimal(digits))

    return json.loads(text, parse_int=number, parse_float=number)


def compared(seed, count, root):
    """The differences, the form of each expression that we know, and how many tofu accepts."""
    cases = list(generated(seed, count, root / "ours"))
    answers = from_tofu([expression for _, expression, _ in cases], root)
    differences, known = [], []
    for (form, expression, value), answer in zip(cases, answers, strict=True):
        if is_known(value):
            known.append(form)
            ours = json.dumps(value.plain, default=repr)
            if answer == REJECTED or exact(ours) != exact(answer):
                differences.append((form, expression, ours, answer))
    return differences, known, len(answers) - answers.count(REJECTED)


def test_a_known_value_is_the_one_that_tofu_gives(tmp_path):
    program("tofu")
    differences, known, accepted = compared(1, 2500, tmp_path)
    assert differences == []
    assert len(known) > 0.85 * accepted > 1000
    assert len(set(known)) > 0.9 * len(OPERATIONS + CALLS)


def test_every_function_is_compared():
    called = set(re.findall(r"(\w+)\(", " ".join(CALLS)))
    assert called >= {*functions._ON_VALUES, *functions._ON_DATA}
