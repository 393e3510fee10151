import json
import random

import pytest
import yaml

from renderers.yaml_splice import (
    SharedValueError,
    YamlError,
    drop,
    duplicate,
    load,
    put,
    walk,
    with_value,
)

LINE_ENDS = pytest.mark.parametrize("newline", ["\n", "\r\n"])


def ending_in(newline, *texts):
    return [text.replace("\n", newline if "\n" in texts[0] else "\n") for text in texts]


@LINE_ENDS
@pytest.mark.parametrize(
    ("before", "path", "value", "after"),
    [
        ("a: 1 # c\n", "a", None, "a: null # c\n"),
        ("a: 1\n", "b", None, "a: 1\nb: null\n"),
        ("a: 1\n", "a", True, "a: true\n"),
        ("a: [0]\n", "a", [False], "a: [false]\n"),
        ("a: 1\nb: 'x'\n", "a", "250m", "a: 250m\nb: 'x'\n"),
        ("a: 1\n", "a", "25%", "a: 25%\n"),
        ('a: "1"\n', "a", 2, "a: 2\n"),
        ("a: !!str 1\n", "a", 2, "a: 2\n"),
        ("a: x # c\nb: 1\n", "a", {"k": {"l": 1}}, "a: # c\n  k:\n    l: 1\nb: 1\n"),
        ("a: x\n", "ab", 1, "a:\n  b: 1\n"),
        ("a: x\n", "a", [1], "a:\n  - 1\n"),
        ("a: # c\n  k: 1 # gone\nb: 1\n", "a", 5, "a: 5 # c\nb: 1\n"),
        ("a:\n- 1\nb: 1\n", "a", {"k": 1}, "a:\n  k: 1\nb: 1\n"),
        ("a:\n  - 1\n", "a", [], "a: []\n"),
        ("a:\n  k: 1\n", "a", {}, "a: {}\n"),
        ("a: &x\n  k: 1\n", "a", 2, "a: &x 2\n"),
        (
            "a:\n  k: 1 # one\n  l: 2 # two\n  # why\n  m:\n    p: 3 # three\n",
            "a",
            {"k": 4, "m": {"p": 3, "q": 5}, "z": 6},
            "a:\n  k: 4 # one\n  # why\n  m:\n    p: 3 # three\n    q: 5\n  z: 6\n",
        ),
        (
            "a:\n- name: p # c\n  v: 1\n",
            "a",
            [{"name": "p", "v": 2}],
            "a:\n- name: p # c\n  v: 2\n",
        ),
        ("b: &b {k: 1}\na:\n  <<: *b\n  l: 2\n", "a", {"l": 2}, "b: &b {k: 1}\na:\n  l: 2\n"),
        ("a: {}\nz: {k: 1}\n", "abc", 1, "a:\n  b:\n    c: 1\nz: {k: 1}\n"),
        ("a:\nz: {}\n", "abc", 1, "a:\n  b:\n    c: 1\nz: {}\n"),
        ("z: [x]\n", "a", [{"k": ["v"]}], "z: [x]\na:\n  - k: [v]\n"),
        ("", "ab", 1, "a:\n  b: 1\n"),
        ("\ufeff", "a", 1, "\ufeffa: 1\n"),
        ("\ufeffa: 1\n", "b", 1, "\ufeffa: 1\nb: 1\n"),
        ("# c", "a", 1, "# c\na: 1\n"),
        ("---", "a", 1, "---\na: 1\n"),
        ("---\n# c\n---\nb: 1\n", "a", 1, "---\n# c\na: 1\n---\nb: 1\n"),
        ("# c\n{}\n", "ab", 1, "# c\na:\n  b: 1\n"),
        ("{}\n", "ab", 1, '{"a": {"b": 1}}\n'),
        ("a:\n- x\n", ("a", 1), "z", "a:\n- x\n- z\n"),
        ("a:\n- x\n", ("a", 1, "k"), 1, "a:\n- x\n- k: 1\n"),
        ("a: []\n", ("a", 0), {"k": 1}, "a:\n  - k: 1\n"),
        ("b: 1\n", ("a", 0), "x", "b: 1\na:\n  - x\n"),
        ("- x # c\n- z\n", (0,), {"k": 1, "l": 2}, "- k: 1 # c\n  l: 2\n- z\n"),
        ("- k: 1\n  l: 2\n-\n", (0,), "x", "- x\n-\n"),
        ("- x\n-\n", (1,), "z", "- x\n- z\n"),
        ("a: |\nb: 1\n", ("a", 0, "k"), 1, "a: |\n  k: 1\nb: 1\n"),
        ("a: |\n  k: 1 # c\n", ("a", 0, "k"), {"l": None}, "a: |\n  k: # c\n    l: null\n"),
    ],
)
def test_put_writes_any_value_as_a_person_would(before, path, value, after, newline):
    before, after = ending_in(newline, before, after)
    assert put(before, (0, *path), value) == after


def test_put_adds_a_document_after_the_last():
    assert put("a: 1", (1, "b"), 2) == "a: 1\n---\nb: 2\n"


@pytest.mark.parametrize("path", [(0, "a", 2), (0, "a", -1), (0, "a", "k"), (2, "a"), ()])
def test_put_refuses_a_place_that_cannot_be_made(path):
    with pytest.raises(YamlError):
        put("a: [1]\n", path, 1)


@LINE_ENDS
@pytest.mark.parametrize(
    ("before", "path", "after"),
    [
        ("a: 1 # gone\n# why\nb: 2\n", (0, "a"), "# why\nb: 2\n"),
        ("a: 1\nb: 2", (0, "b"), "a: 1"),
        ("a: |\n  x\nb: 2", (0, "b"), "a: |\n  x\n"),
        ("a:\n  b:\n    - 1\nc: 2\n", (0, "a", "b", 0), "c: 2\n"),
        ("# c\na:\n  b: 1\n", (0, "a", "b"), "# c\n"),
        ("a: 1\n---\nb: 2\n", (0, "a"), "---\n---\nb: 2\n"),
        ("- a:\n    b: 1\n- x\n", (0, 0, "a", "b"), "- {}\n- x\n"),
        ("- a: 1 # gone\n  b: 2\n", (0, 0, "a"), "- b: 2\n"),
        ("- x\n# c\n-\n  a: 1\n- z\n", (0, 1), "- x\n# c\n- z\n"),
        ("a: {b: 1} # c\n", (0, "a", "b"), "a: {} # c\n"),
        ("a: [1, 2, 3]\n", (0, "a", 0), "a: [2, 3]\n"),
        ('{\n  "a": 1\n}\n', (0, "a"), "{}\n"),
        ("a: &x 1\nb: *x\n", (0, "b"), "a: &x 1\n"),
        ("a: 1\n---\nb: 2\n---\nc: 3\n", (1,), "a: 1\n---\nc: 3\n"),
        ("# file\n---\na: 1\n---\nb: 2\n", (0,), "# file\n---\nb: 2\n"),
        ("a: |\n  k: 1\n  l: 2\n", (0, "a", 0, "k"), "a: |\n  l: 2\n"),
        ("a: |\n  k: 1\nb: 2\n", (0, "a", 0, "k"), "a: |\nb: 2\n"),
        ("a: x\n", (0, "a", 0, "k"), "a: x\n"),
        ("a: 1\n", (0, "b", "c"), "a: 1\n"),
        ("", (0, "a"), ""),
    ],
)
def test_drop_removes_a_value_and_the_blocks_that_it_empties(before, path, after, newline):
    before, after = ending_in(newline, before, after)
    assert drop(before, path) == after


@pytest.mark.parametrize(
    ("text", "path", "line"),
    [
        ("a: &x {k: 1, l: 2}\nb: *x\n", ("a", "k"), 3),
        ("a: &x {k: 1, l: 2}\nb: *x\n", ("b", "k"), 4),
        ("a:\n  k:\n    l: &x 1\nb: *x\n", ("a",), 5),
        ("a: &x {k: 1}\nb:\n  <<: *x\n", ("b", "k"), 5),
        ("a: &x {k: 1}\nb:\n  <<: *x\n  k: 2\n", ("b", "k"), 5),
        ("a: &x |\n  k: 1\n  l: 2\nb: *x\n", ("a", 0, "k"), 3),
        ("a: &x 'k: 1'\nb: *x\n", ("b", 0, "k"), 4),
    ],
)
def test_drop_refuses_a_shared_value_and_names_its_line(text, path, line):
    with pytest.raises(SharedValueError) as refusal:
        drop("z: 1\n---\n" + text, (1, *path))
    assert refusal.value.line == line


@LINE_ENDS
@pytest.mark.parametrize(
    ("before", "path", "key", "after"),
    [
        ("a: &x 1 # c\nb: *x", (0,), None, "a: &x 1 # c\nb: *x\n---\na: &x 1 # c\nb: *x"),
        ("# file\n---\na: 1\n", (0,), None, "# file\n---\na: 1\n---\na: 1\n"),
        (
            "- k: 1 # c\n  l: 2\n- x\n",
            (0, 0),
            None,
            "- k: 1 # c\n  l: 2\n- x\n- k: 1 # c\n  l: 2\n",
        ),
        (
            "a:\n  # c\n  k: 1\nz: 2\n",
            (0, "a"),
            "b",
            "a:\n  # c\n  k: 1\nb:\n  # c\n  k: 1\nz: 2\n",
        ),
        ("'a': 1\n\nz: 2\n", (0, "a"), "b", "'a': 1\n\n'b': 1\n\nz: 2\n"),
        ("a: &x\n  k: &v 1\n", (0, "a"), "b", "a: &x\n  k: &v 1\nb:\n  k: 1\n"),
        ("- a: 1\n", (0, 0, "a"), "b", "- a: 1\n  b: 1\n"),
        ('{"a": [1], "z": 2}', (0, "a"), "b", '{"a": [1], "b": [1], "z": 2}'),
        ("a: |\n  - x # c\n", (0, "a", 0, 0), None, "a: |\n  - x # c\n  - x # c\n"),
    ],
)
def test_duplicate_copies_the_very_text(before, path, key, after, newline):
    before, after = ending_in(newline, before, after)
    assert duplicate(before, path, key) == after


@pytest.mark.parametrize(("name", "reason"), [("a", "taken"), ("z", "missing")])
def test_duplicate_refuses_a_missing_value_or_a_key_in_use(name, reason):
    with pytest.raises(YamlError, match=reason):
        duplicate("a: 1\nb: 2\n", (0, name), "b")


def any_value(rng, depth):
    shape = rng.choice(["scalar", "map", "map", "list"]) if depth else "scalar"
    if shape == "map":
        return {key: any_value(rng, depth - 1) for key in rng.sample("abcd", rng.randint(0, 3))}
    if shape == "list":
        return [any_value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return rng.choice([None, True, 1, 0.5, "250m", "8", "", "é 🙂", "two\nlines", "end\n"])


def any_text(rng, data):
    if rng.random() < 0.3:
        return json.dumps(data, indent=rng.choice([None, 2]))
    style = {"default_flow_style": rng.choice([False, False, None]), "indent": rng.choice([2, 4])}
    return yaml.safe_dump(data, allow_unicode=True, **style)


@pytest.mark.parametrize("seed", range(20))
def test_no_edit_of_a_generated_document_is_refused_or_wrong(seed):
    rng = random.Random(seed)
    for _ in range(20):
        data = {"a": any_value(rng, 3), "z": any_value(rng, 2)}
        text = any_text(rng, data)
        read = json.loads if text.startswith(('{"', "{\n")) else yaml.safe_load
        path, old = rng.choice(list(walk(data))[1:])
        value = any_value(rng, 2)
        assert read(put(text, (0, *path), value)) == with_value(data, path, value)

        key = "new" if isinstance(path[-1], str) else None
        copied = duplicate(text, (0, *path), key)
        parent = dict(walk(data))[path[:-1]]
        place = (*path[:-1], key or len(parent))
        assert read(copied) == with_value(data, place, old)
        assert load(drop(copied, (0, *place))) == [data]
        assert read(drop(text, (0, *path))) != data
