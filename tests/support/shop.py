"""The demo's example: an invented cluster, built on a real Kubernetes control plane."""

import gzip
import json
from functools import cache

from msgspec.structs import replace

from bot.billing.read import read_bill
from bot.cli.demo import EXAMPLE
from bot.cluster.dump import read_reports
from tests.support.outside import ROOT

DUMP = EXAMPLE / "cluster.json.gz"
BILL = EXAMPLE / "bill.csv.gz"
CANARY = "CANARY-not-a-real-secret"  # in some env values and last-applied annotations


@cache
def shop_report():
    return read_reports([DUMP])[-1]


def shop_with_only(pool):
    """Far quicker to review."""
    whole = shop_report()
    names = {node.name for node in whole.nodes if node.pool == pool}
    return replace(
        whole,
        nodes=tuple(node for node in whole.nodes if node.name in names),
        pods=tuple(pod for pod in whole.pods if pod.node in names),
        node_pools=tuple(each for each in whole.node_pools if each.name == pool),
        node_claims=tuple(claim for claim in whole.node_claims if claim.node in names),
    )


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
