import gzip
import json
import tracemalloc
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.model import wire
from bot.model.quantity import MIB
from bot.server.http import intake, shape
from tests.support import shop
from tests.support.server import taken

TEXT = st.text('\\"{}[],a', max_size=6)
JSON = st.recursive(TEXT, lambda x: st.lists(x, max_size=3) | st.dictionaries(TEXT, x, max_size=3))


def marks_of(value):
    if isinstance(value, str):
        return ""
    if isinstance(value, list):
        return f"[{','.join(map(marks_of, value))}]"
    return f"{{{','.join(map(marks_of, value.values()))}}}"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(JSON, st.integers(1, 9))
def test_brackets_in_strings_do_not_count_wherever_a_piece_ends(value, size):
    pieces = wire.pieces(json.dumps(value).encode(), "it", size)

    assert b"".join(marks for _, marks in shape._structure(pieces)).decode() == marks_of(value)


@pytest.mark.parametrize(
    ("limit", "at_it", "past_it", "message"),
    [
        ("MAX_DEPTH", b"[[[]],[[]]]", b"[[[[]]]]", "nested more than 3 deep"),
        ("MAX_OBJECTS", b"[{},[]]", b"[{},[],{}]", "more than 3 objects and lists"),
        ("MAX_VALUES", b"[1,2,3]", b"[1,2,3,4]", "more than 3 values"),
    ],
)
def test_each_limit_is_exact(monkeypatch, limit, at_it, past_it, message):
    monkeypatch.setattr(shape, limit, 3)

    shape.check_shape(at_it, "It")
    with pytest.raises(wire.TooLarge, match=message):
        shape.check_shape(past_it, "It")


@pytest.mark.parametrize("check", [intake.check_report, intake.check_bill])
def test_millions_of_empty_objects_are_refused_before_one_is_built(check):
    pod = b'{"namespace":"a","name":"a","requests":{},"rules":{"tolerations":[%s{}]}}'
    text = b'{"format":"nodeopt.report","version":1,"data":{"pods":[%s]}}' % pod
    body = gzip.compress(text % (b"{}," * 5_000_000), compresslevel=1)

    tracemalloc.start()
    try:
        with pytest.raises(wire.TooLarge, match="one object or list for each 8 bytes"):
            check(body, datetime.now(UTC))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < 10 * MIB  # the text alone is 15


def test_the_largest_cluster_that_kubernetes_supports_has_room_to_spare():
    report = shop.shop_report()
    [(size, marks)] = shape._structure([gzip.decompress(wire.encode(report))])
    objects = marks.count(b"{") + marks.count(b"[")
    twice_150_000_pods = 2 * 150_000 / len(report.pods)

    assert twice_150_000_pods * size < wire.MAX_DOCUMENT_BYTES
    assert twice_150_000_pods * objects < shape.MAX_OBJECTS
    assert twice_150_000_pods * (objects + marks.count(b",")) < shape.MAX_VALUES
    assert size / objects > 4 * shape.MIN_BYTES_PER_OBJECT


@pytest.mark.parametrize("limit", ["_MAX_NODES", "_MAX_PODS"])
def test_too_many_nodes_or_pods_are_refused(monkeypatch, limit):
    monkeypatch.setattr(intake, limit, 10)

    with pytest.raises(wire.TooLarge, match=r"limit of .* nodes or .* pods"):
        intake.check_report(wire.encode(taken(shop.shop_report())), datetime.now(UTC))
