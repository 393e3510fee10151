import pytest

from renderers.yaml_splice import SharedValueError, put, value_at, walk


@pytest.mark.parametrize(
    ("before", "path", "value", "after"),
    [
        ("a: [1]\n", ("a",), [1, 2], "a: [1, 2]\n"),
        ("a: {} # none\nb:\n  c: d\n", ("a", "x"), "z", "a: # none\n  x: z\nb:\n  c: d\n"),
        ("a: &k [x]\nb: *k # why\n", ("b",), ["x", "z"], "a: &k [x]\nb: [x, z] # why\n"),
        ("a: &k\n  p: q\nb: *k\n", ("b", "p"), "r", "a: &k\n  p: q\nb:\n  p: r\n"),
        ("a: &k {p: q}\nb:\n  <<: *k\n", ("b", "p"), "r", "a: &k {p: q}\nb:\n  <<: *k\n  p: r\n"),
        ("- &k {p: q}\n- *k\n", (1, "p"), "r", "- &k {p: q}\n- {p: r}\n"),
        ("a: |\r\n  p: q\r\nb: c\r\n", ("a", 0, "r"), "s", "a: |\r\n  p: q\r\n  r: s\r\nb: c\r\n"),
        ("a: |- # why\n  p: q\n \n  r: s", ("a", 0, "r"), "t", "a: |- # why\n  p: q\n \n  r: t"),
        ("a: '[x]'\n", ("a", 0), ["x", "z"], "a: '[x, z]'\n"),
        ("a: b\n", ("c",), "d\ne", "a: b\nc: |-\n  d\n  e\n"),
        ("---\n", ("a", "b"), "c", "---\na:\n  b: c\n"),
    ],
)
def test_put_changes_one_path_alone(before, path, value, after):
    assert put(before, (0, *path), value) == after


def test_an_anchor_that_is_in_use_is_not_changed():
    with pytest.raises(SharedValueError):
        put("a: &k [x]\nb: *k\n", (0, "a"), ["z"])


def test_paths_go_on_into_strings_that_hold_yaml():
    data = {"a": "b: c", "d": "plain"}
    assert [path for path, _ in walk(data)] == [(), ("a",), ("a", 0), ("a", 0, "b"), ("d",)]
    assert value_at(data, ("a", 0, "b")) == "c"
    assert value_at(data, ("d", 0)) is None
