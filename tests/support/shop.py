"""The demo's example: an invented cluster, built on a real Kubernetes control plane."""

import gzip
import json
from functools import cache
from unittest import mock

from msgspec.structs import replace

from bot.billing.read import read_bill
from bot.cli import inputs
from bot.cli.demo import EXAMPLE
from bot.cluster.dump import read_reports
from tests.support.outside import ROOT
from tests.support.reviews import remembering_reviews

DUMP = EXAMPLE / "cluster.json.gz"
BILL = EXAMPLE / "bill.csv.gz"
CANARY = "CANARY-not-a-real-secret"  # in some env values and last-applied annotations

_review_once = remembering_reviews()


@cache
def shop_report():
    return read_reports([DUMP])[-1]


def shop_with_only(*pools):
    """Return a report of some of its pools, which is far quicker to review."""
    whole = shop_report()
    names = {node.name for node in whole.nodes if node.pool in pools}
    return replace(
        whole,
        nodes=tuple(node for node in whole.nodes if node.name in names),
        pods=tuple(pod for pod in whole.pods if pod.node in names),
        node_pools=tuple(pool for pool in whole.node_pools if pool.name in pools),
        node_claims=tuple(claim for claim in whole.node_claims if claim.node in names),
        # With ready pods that it lacks, the server would take it for part of a dump.
        workloads=tuple(replace(workload, ready_pods=0) for workload in whole.workloads),
    )


def sharing_reviews():
    """Return a context in which the commands of a test process share their reviews."""
    return mock.patch.object(inputs, "review_cluster", _review_once)


def shop_inputs():
    return inputs.read_inputs([DUMP], [str(BILL)])


@cache
def shop_review():
    with sharing_reviews():
        return shop_inputs().review()[0]


@cache
def shop_bill():
    return read_bill([str(BILL)])


def shop_objects():
    return json.loads(gzip.decompress(DUMP.read_bytes()))["items"]


@cache
def kubernetes_answers():
    """What the real scheduler and API server said of that cluster. `planted` is model-labelled."""
    return json.loads(gzip.decompress((ROOT / "tests/data/shop.expected.json.gz").read_bytes()))


def infra_files():
    root = EXAMPLE / "infra"
    files = (path for path in sorted(root.rglob("*")) if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_text() for path in files}
