import json
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from renderers.yaml_splice import (
    SharedValueError,
    YamlError,
    append_item,
    line_of,
    load,
    remove_key,
    set_value,
)
from renderers.yaml_splice.nodes import MAX_CHARACTERS

V = (0, "v")
REQUIREMENT = {"key": "cpu", "operator": "In", "values": ["4", "big"]}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("v: old  # why\n", "v: 1h  # why\n"),
        ("v: 'old'\n", "v: '1h'\n"),
        ('v:   "old"', 'v:   "1h"'),
        ("v: &unread old\n", "v: &unread 1h\n"),
        ("v: !!str old\n", "v: !!str 1h\n"),
        ("v: >-\n  old\n\nw: 1\n", "v: 1h\n\nw: 1\n"),
        ("v:\nw: 1\n", "v: 1h\nw: 1\n"),
        ("v: ~ # unset\n", "v: 1h # unset\n"),
        ("# größe 🙂\né: ü\nv: old\n", "# größe 🙂\né: ü\nv: 1h\n"),
    ],
)
def test_a_scalar_is_replaced_in_its_own_style(before, after):
    assert set_value(before, V, "1h") == after


@pytest.mark.parametrize(
    "word",
    ["8", "1.5", "1e3", "0x1F", "010", "1_000", "y", "No", "ON", "true", "null", "2024-01-02"],
)
def test_numbers_and_yaml_1_1_words_stay_strings(word):
    assert set_value("v: [a]", V, ["a", word]) == f'v: [a, "{word}"]'


def test_forced_quotes_are_those_that_the_document_uses():
    assert set_value("w: 'x'\nv: [a]", V, ["8"]) == "w: 'x'\nv: ['8']"


@pytest.mark.parametrize(
    ("before", "values", "after"),
    [
        ("v: [a]", "ab", "v: [a, b]"),
        ("v: []", "ab", "v: [a, b]"),
        ('v: ["a","b"] # x', "abc", 'v: ["a","b","c"] # x'),
        ("v: [ 'b' ]", "ab", "v: [ 'a', 'b' ]"),
        ("v: [a,b,  c]", "abcd", "v: [a,b,  c,  d]"),
        ("v: [a, b, c]", "b", "v: [b]"),
        ("v: [a, b, c]", "cab", "v: [c, a, b]"),
        ("v: [\n  a,\n]", "ab", "v: [\n  a,\n  b,\n]"),
        ("v: [\n  a  # one\n]", "ab", "v: [\n  a,  # one\n  b\n]"),
        ("v: [a, # one\n    b]", "ba", "v: [b,\n    a # one\n    ]"),
        ("v: [a, b,\n    c]", "abcd", "v: [a, b,\n    c,\n    d]"),
        ("v:\n- a\nw: 1\n", "ab", "v:\n- a\n- b\nw: 1\n"),
        ("v:\n  -   'b'\n", "ab", "v:\n  -   'a'\n  -   'b'\n"),
        ("v:\r\n  - a # one", "ab", "v:\r\n  - a # one\r\n  - b"),
        ("v:\n  - a # one\n  - b # two\n", "b", "v:\n  - b # two\n"),
        ("v:\n  - a # one\n  - b # two\n", "ba", "v:\n  - b # two\n  - a # one\n"),
        ("v:\n  - a\n  # why c\n  - c\n", "abc", "v:\n  - a\n  - b\n  # why c\n  - c\n"),
        ("v:\n  - a\n  # - old\n  - b\n", "a", "v:\n  - a\n  # - old\n"),
        ("v: &unread\n  - a\n", "ab", "v: &unread\n  - a\n  - b\n"),
    ],
)
def test_a_list_keeps_its_style_and_each_item_its_comment(before, values, after):
    assert set_value(before, V, list(values)) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "v:\n    w:\n        x: 1\n        # x2: 1\n\n# next\nz: 1\n",
            "v:\n    w:\n        x: 1\n        # x2: 1\n    d:\n        k: 1h\n\n# next\nz: 1\n",
        ),
        ("v:\r\n  w: 1", "v:\r\n  w: 1\r\n  d:\r\n    k: 1h"),
        ("v:\n  d:\n    j: 'x' # y\n", "v:\n  d:\n    j: 'x' # y\n    k: '1h'\n"),
        ("v:\n  d: # none\n  e: 1\n", "v:\n  d: # none\n    k: 1h\n  e: 1\n"),
        ("v:\n  d: {}\n", "v:\n  d: {k: 1h}\n"),
        ("v:\n  d: { j: x }\n", "v:\n  d: { j: x, k: 1h }\n"),
        ("v:\n  w: |\n    text\n\nz: 1\n", "v:\n  w: |\n    text\n  d:\n    k: 1h\n\nz: 1\n"),
        ("b: &b {j: 1}\nv:\n  d:\n    <<: *b\n", "b: &b {j: 1}\nv:\n  d:\n    <<: *b\n    k: 1h\n"),
    ],
)
def test_a_missing_key_looks_like_its_neighbours(before, after):
    assert set_value(before, (*V, "d", "k"), "1h") == after


@pytest.mark.parametrize(
    "style", [{"indent": 2}, {"indent": 4}, {"indent": "\t"}, {}, {"separators": (",", ":")}]
)
def test_json_comes_out_as_its_own_printer_would_write_it(style):
    old = {"key": "os", "operator": "In", "values": ["linux"]}
    text = json.dumps({"spec": {"v": [old], "limits": {"cpu": 8}}}, **style)
    text = set_value(text, (0, "spec", "v", 0, "values"), ["linux", "windows"])
    text = append_item(text, (0, "spec", "v"), REQUIREMENT)
    text = set_value(text, (0, "spec", "d", "k"), "1h")
    items = [old | {"values": ["linux", "windows"]}, REQUIREMENT]
    assert text == json.dumps(
        {"spec": {"v": items, "limits": {"cpu": 8}, "d": {"k": "1h"}}}, **style
    )


@pytest.mark.parametrize(
    ("before", "added"),
    [
        (
            'v:\n  - key: "os"\n    operator: In\n    values: ["linux"] # x\n',
            '  - key: "cpu"\n    operator: In\n    values: ["4", "big"]\n',
        ),
        (
            "v:\n- operator: In\n  key: os\n  values:\n  - linux\n- key: gpu\n  operator: Exists\n",
            '- operator: In\n  key: cpu\n  values:\n  - "4"\n  - big\n',
        ),
        (
            "v:\n  - { key: os, operator: In, values: ['linux'] }\n",
            "  - { key: cpu, operator: In, values: ['4', 'big'] }\n",
        ),
    ],
)
def test_a_new_requirement_looks_like_its_neighbours(before, added):
    assert append_item(before, V, REQUIREMENT) == before + added


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("d:\n  v: 1 # gone\n  w: 2\n", "d:\n  w: 2\n"),
        ("d:\r\n  w: 2\r\n  v: 1", "d:\r\n  w: 2"),
        ("d: {w: 2, v: 1}", "d: {w: 2}"),
        ("d: {w: 2}", "d: {w: 2}"),
    ],
)
def test_a_key_is_removed_with_its_line(before, after):
    assert remove_key(before, (0, "d", "v")) == after


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a: &x {v: [p]}\nb: *x\n", 1),
        ("b: &x {v: [p]}\na: *x\n", 2),
        ("b: &x [p]\na:\n  v: *x\n", 3),
        ("a:\n  v: &x [p]\nb: *x\n", 2),
        ("a:\n  v: [&x p]\nb: *x\n", 2),
        ("b: &x {v: [p]}\na:\n  <<: *x\n", 3),
        ("a: &x {v: [p]}\nb:\n  <<: *x\n", 1),
    ],
)
def test_a_value_that_something_else_reads_is_refused(text, line):
    with pytest.raises(SharedValueError) as refusal:
        set_value(text, (0, "a", "v"), ["q"])
    assert refusal.value.line == line


def test_a_key_that_overrides_a_merge_is_its_own():
    text = "b: &x {v: p}\na:\n  <<: *x\n  v: q\n"
    assert set_value(text, (0, "a", "v"), "r") == text.replace("v: q", "v: r")


def test_a_value_of_another_shape_is_refused():
    with pytest.raises(YamlError, match="cannot be changed safely"):
        set_value("v: text\n", V, ["a"])


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a: [1\n", "not valid YAML"),
        ("a: \ud800\n", "not valid YAML"),
        ('a: "\\UFFFFFFFF"\n', "not valid YAML"),
        ("%YAML 1.9\n---\na: 1\n", "not valid YAML"),
        ("a: {{ .Values.x }}\n", "key that is not text"),
        ("a:\n \u2028 b: 1\n", "line break"),
        ("a: 1\rb: 2", "line break"),
        ("a: 1\na: 2\n", "sets a key twice"),
        ("b: &b {v: 1}\na:\n  v: 2\n  <<: *b\n", "sets a key twice"),
        ("a: {<<: 1}\n", "not a map"),
        ("a: &a [*a]\n", "no finished anchor"),
        ("[" * 150 + "]" * 150, "nests deeper"),
        (BOMB, "expand too far"),
        ("#" * (MAX_CHARACTERS + 1), "longer than"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_text_that_is_broken_unclear_or_huge_is_refused(text, reason):
    with pytest.raises(YamlError, match=reason):
        load(text)


def test_documents_are_read_as_kubernetes_reads_them():
    text = "a: [yes, 'yes', 010, 1e3, ~, 1:30]\n---\n---\non: 1\n"
    assert load(text) == [{"a": [True, "yes", 8, 1000.0, None, "1:30"]}, None, {"on": 1}]


def test_the_line_is_that_of_the_last_step_that_exists():
    text = dedent("""\
        a: 1
        ---
        spec:
          list:
            - x
            - y
        """)
    assert line_of(text, (1, "spec", "list", 1)) == 6
    assert line_of(text, (1, "spec", "missing")) == 3


WORDS = st.sampled_from(["spot", "m7i-flex.large", "2xlarge", "8", "1e3", "no", "null", "it's é"])
REMARKS = st.sampled_from(["", " ", "  # größe, [x] 🙂"])


@st.composite
def spelt(draw, word):
    bare = [word] if word[0] in "sm2" else []
    return draw(st.sampled_from([*bare, f'"{word}"', "'" + word.replace("'", "''") + "'"]))


@st.composite
def lists(draw, margin):
    items = [draw(spelt(word)) for word in draw(st.lists(WORDS, min_size=1, max_size=4))]
    style = draw(st.sampled_from(["block", "line", "rows"]))
    if style == "line":
        pad, comma = draw(st.sampled_from(["", " "])), draw(st.sampled_from([",", ", ", " , "]))
        return f" [{pad}{comma.join(items)}{pad}]"
    inner = margin + " " * draw(st.integers(0 if style == "block" else 1, 4))
    notes = st.sampled_from(["", "\n", f"\n{inner}# - old"])
    if style == "block":
        return "".join(f"{draw(notes)}\n{inner}- {item}{draw(REMARKS)}" for item in items)
    commas = [","] * (len(items) - 1) + [draw(st.sampled_from(["", ","]))]
    rows = zip(items, commas, strict=True)
    body = "".join(f"{draw(notes)}\n{inner}{item}{comma}{draw(REMARKS)}" for item, comma in rows)
    return f" [{draw(REMARKS)}{body}\n{margin} ]"


@st.composite
def edits(draw):
    """The text before a span, the span, the text after it, and a new value for it."""
    margin = " " * draw(st.integers(1, 4))
    head = draw(st.sampled_from(["", "# é 🙂\n", "---\n"]))
    head += f"first: 'ü'\n---\nspec:\n{margin}other:{draw(lists(margin))}"
    kind = draw(st.sampled_from(["list", "scalar", "missing"]))
    span = draw({"list": lists(margin), "scalar": WORDS.flatmap(spelt)}.get(kind, st.just("")))
    head += {"list": f"\n{margin}v:", "scalar": f"\n{margin}v: ", "missing": ""}[kind]
    tail = draw(st.sampled_from(["", "\n", "\n\n# end\nz: [1,2]  \n", "\n---\nv: 1"]))
    several = st.lists(WORDS, min_size=1, max_size=5)
    value = draw({"list": several, "scalar": WORDS}.get(kind, several | WORDS))
    newline = draw(st.sampled_from(["\n", "\r\n"]))
    return *(part.replace("\n", newline) for part in (head, span, tail)), value


def read_as_yaml_1_1(text):
    reader = YAML(typ="safe", pure=True)
    reader.version = (1, 1)
    return list(reader.load_all(text))


@settings(max_examples=150)
@given(edits())
def test_any_style_gets_the_value_and_no_byte_outside_its_span_changes(edit):
    head, span, tail, value = edit
    wanted = read_as_yaml_1_1(head + span + tail)
    wanted[1]["spec"]["v"] = value

    after = set_value(head + span + tail, (1, "spec", "v"), value)

    assert read_as_yaml_1_1(after) == wanted
    assert after.startswith(head)
    assert after.endswith(tail)
    assert after.count("\r\n") == (after.count("\n") if "\r" in head else 0)
    assert after.count("# - old") == (head + span).count("# - old")
