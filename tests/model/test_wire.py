import gzip
import json
import tracemalloc

import pytest

from bot.model import wire
from bot.model.errors import InputError
from bot.model.report import ClusterReport
from tests.support.shop import shop_bill, shop_report


@pytest.mark.parametrize("document", [shop_report, shop_bill])
def test_a_document_comes_back_whole(document):
    assert wire.decode(wire.encode(document()), type(document()), "it") == document()


def envelope(**fields):
    return json.dumps({"format": "nodeopt.report", "version": 1, "data": {}} | fields).encode()


def test_fields_from_a_later_release_are_passed_over():
    body = envelope(version=ClusterReport.VERSION, data={"cluster": "prod", "novelty": 1})
    assert wire.decode(body, ClusterReport, "it") == ClusterReport(cluster="prod")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (gzip.compress(envelope(), mtime=0)[:-9], "truncated or damaged gzip"),
        (envelope(format="nodeopt.bill"), "is a 'nodeopt.bill', not a 'nodeopt.report'"),
        (envelope(version=99), "Upgrade nodeopt"),
        (envelope(data={"nodes": 1}), r"\$\.nodes"),
        (b"<html>", "not a valid nodeopt.report"),
    ],
)
def test_a_wrong_body_is_refused_with_its_cause(body, message):
    with pytest.raises(InputError, match=message):
        wire.decode(body, ClusterReport, "The body")


def test_unpacking_stops_at_the_limit():
    with pytest.raises(InputError, match="limit of 1 MiB"):
        wire.gunzip(gzip.compress(bytes(2**21)), "it", limit=2**20)


def test_a_small_file_reserves_little_memory_however_high_the_limit():
    body = gzip.compress(b" " * 10_000)
    tracemalloc.start()
    try:
        assert wire.gunzip(body, "It", limit=2**32) == b" " * 10_000
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
