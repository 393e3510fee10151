import json
import random
import subprocess

import hcl2
import pytest

from bot.sources.formats.terraform.rewrites import written
from bot.sources.formats.terraform.syntax import Source, parse_file
from bot.sources.formats.terraform.values import Site, ValueKind
from renderers import hcl_splice
from tests.support.outside import program

WORDS = ["m6i.large", "c7g.xlarge", "r5.2xlarge", "é-常", "a#b", "x,y"]


def group_in(text):
    return parse_file(Source("a.tf", text)).attribute("group")


def parsed(text):
    def bare(value):
        return [*map(bare, value)] if isinstance(value, list) else str(value).strip('"')

    entries = hcl2.loads(text)["group"]
    return {key.strip('"'): bare(value) for key, value in entries.items() if "__" not in key}


def generated(rng, items):
    words = [json.dumps(item, ensure_ascii=False) for item in items]
    gap = rng.choice([", ", ",", ",\n    ", ", # why, é\n    ", ", /* a, b */ ", ",\n  // c\n    "])
    opening, closing = rng.choice([("[", "]"), ("[ ", " ]"), ("[\n    ", ",\n  ]"), ("[\n", "\n]")])
    key, sign = rng.choice(["types", '"types"']), rng.choice([" = ", "=", ": ", "   = "])
    entries = ['name = "常時"', f"{key}{sign}{opening}{gap.join(words)}{closing}", "size = 3"]
    rng.shuffle(entries)
    group = rng.choice(["{ %s }", "{\n  %s\n}", "{ # é\n\t%s,\n}"])
    between = rng.choice([", ", "\n  ", ",\n  ", " # note\n\n  "])
    text = f"# Café\ngroup = {group % between.join(entries)}" + rng.choice(["", "\n"])
    return text.replace("\n", rng.choice(["\n", "\r\n"]))


@pytest.mark.parametrize("seed", range(200))
def test_a_splice_parses_to_the_wanted_value_and_changes_nothing_outside_its_span(seed):
    rng = random.Random(seed)
    old, new = (rng.sample(WORDS, rng.randint(1, 4)) for _ in range(2))
    text = generated(rng, old)
    node = group_in(text).attribute("types")

    ((_, after),) = written(Site(ValueKind.LITERAL, node, old), new)
    assert parsed(after) == parsed(text) | {"types": new}
    assert after.startswith(text[: node.start])
    assert after.endswith(text[node.end :])

    key = rng.choice(["a", "capacity_type"])
    ((_, after),) = written(Site(ValueKind.GAP, group_in(text), None, (key,)), "SPOT")
    assert parsed(after) == parsed(text) | {key: "SPOT"}
    added = len(after) - len(text)
    assert any(after[:at] + after[at + added :] == text for at in range(len(text)))
    assert "\r" not in text or after.count("\n") == after.count("\r\n")


def test_added_lines_are_as_the_formatter_would_write_them(tmp_path):
    bodies = [
        "",
        "  min_size = 1\n",
        "  min_size       = 1 # why\n  a_long_setting = 2\n",
        "  max_size = 1\n  tags = {\n    a = 1\n  }\n",
        "  tags = {\n    a = 1\n  }\n",
    ]
    for index, body in enumerate(bodies):
        for key in ("a", "instance_types"):
            site = Site(ValueKind.GAP, group_in(f"group = {{\n{body}}}\n"), None, (key,))
            ((_, after),) = written(site, ["x", "y"])
            (tmp_path / f"{key}{index}.tfvars").write_text(after)
    command = [program("tofu"), "fmt", "-check", "-diff"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_string_cannot_open_an_interpolation():
    assert hcl_splice.written('${a}"%{b}') == r'"$${a}\"%%{b}"'


def test_a_block_on_one_line_unfolds_to_take_a_second_key():
    outer = parse_file(Source("a.tf", "a {\n  b { size = 1 } # why\n}\n")).blocks("a")[0]
    ((_, after),) = written(Site(ValueKind.GAP, outer.blocks("b")[0], None, ("c",)), 2)
    assert after == "a {\n  b {\n    size = 1\n\n    c = 2\n  } # why\n}\n"


@pytest.mark.parametrize("line", ["/* why */ size = 1", "size = 1 /* why */"])
def test_a_key_gets_its_own_line_below_one_with_a_block_comment(line):
    block = parse_file(Source("a.tf", f"a {{\n  {line}\n}}\n")).blocks("a")[0]
    ((_, after),) = written(Site(ValueKind.GAP, block, None, ("c",)), 2)
    assert after == f"a {{\n  {line}\n  c = 2\n}}\n"


def test_raw_hcl_null_and_floats_are_written_at_any_depth():
    data = {"a": [hcl_splice.Raw('"${var.x}"'), None, 0.5], "b": {}}
    assert hcl_splice.written(data) == '{ a = ["${var.x}", null, 0.5], b = {} }'


def marked(text):
    """The text without its marks, the span between « and », and the one between the bars."""
    bare = text.replace("«", "").replace("»", "")
    unbarred = text.replace("|", "")
    span = hcl_splice.Span(unbarred.index("«"), unbarred.index("»") - 1)
    name = hcl_splice.Span(bare.index("|"), bare.rindex("|") - 1) if "|" in text else None
    return bare.replace("|", ""), span, name


DROPS = [
    ("a = [«1», 2]\n", "a = [2]\n"),
    ("a = [1, «2»] # c\n", "a = [1] # c\n"),
    ("a = { «b = 1» }\n", "a = {}\n"),
    ("a = { b = 1, «c = 2» }\n", "a = { b = 1 }\n"),
    ("a = [\n  1, «2»,\n  3,\n]\n", "a = [\n  1,\n  3,\n]\n"),
    ("a = [\n  «100», # gone\n  2,   # c\n]\n", "a = [\n  2, # c\n]\n"),
    ("a    = 1\n«long = 2» # gone\nbb   = 3\n", "a  = 1\nbb = 3\n"),
    ("a = 1\n«b = {\n  c = 1\n}»\nlong = 2\n", "a    = 1\nlong = 2\n"),
    ("«long = 1»\nb    = <<T\nc    = 1\nT\n", "b = <<T\nc    = 1\nT\n"),
    ("«a = <<T\nx\nT\n»b = 1\n", "b = 1\n"),
    ("a {}\n\n«b {\n}»\n\nc {}\n", "a {}\n\nc {}\n"),
    ("a {\n  «b {}»\n\n  c {}\n}\n", "a {\n  c {}\n}\n"),
    ("a {}\n\n«b {}»", "a {}\n"),
]
COPIES = [
    ("a = [«1», 2]\n", "a = [1, 1, 2]\n"),
    ("a = { «|b| = 1» }\n", "a = { b = 1, next = 1 }\n"),
    ("a = [\n  «1» # c\n]\n", "a = [\n  1, # c\n  1  # c\n]\n"),
    (
        "a = [\n  «{\n    b = 1\n  }»,\n]\n",
        "a = [\n  {\n    b = 1\n  },\n  {\n    b = 1\n  },\n]\n",
    ),
    (
        'a = {\n  «|"b"| = 1»\n  c   = 2\n}\n',
        'a = {\n  "b"    = 1\n  "next" = 1\n  c      = 2\n}\n',
    ),
    ("a = 1\n\n«|b| = {\n  # c\n}»\n", "a = 1\n\nb = {\n  # c\n}\n\nnext = {\n  # c\n}\n"),
    ("«|b| = {\n}»\nc = 1\n", "b = {\n}\nnext = {\n}\nc = 1\n"),
    ("«|longest| = 1»\n\nc = 1\n", "longest = 1\n\nnext = 1\n\nc = 1\n"),
    ('«r "t" |"b"| {\n}»\n', 'r "t" "b" {\n}\n\nr "t" "next" {\n}\n'),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("before", "after"), [*DROPS, ("a= 1\n«b = 2»\ncc  = 3", "a= 1\ncc  = 3")])
def test_a_span_is_dropped_with_its_line_comma_and_comment(before, after, newline):
    text, span, _ = marked(before.replace("\n", newline))
    assert hcl_splice.drop_span(text, span) == after.replace("\n", newline)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("before", "after"), [*COPIES, ("«a {\n}»", "a {\n}\n\na {\n}")])
def test_a_copy_follows_its_original_in_the_same_style(before, after, newline):
    text, span, name = marked(before.replace("\n", newline))
    assert hcl_splice.duplicate_span(text, span, name, "next") == after.replace("\n", newline)


def test_drops_and_copies_are_as_the_formatter_would_write_them(tmp_path):
    for index, (_, after) in enumerate(DROPS + COPIES):
        (tmp_path / f"{index}.tf").write_text(after)
    command = [program("tofu"), "fmt", "-check", "-diff"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
