"""A real API server, with Karpenter's CRDs, must accept every object that nodeopt writes."""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from bot.model import keys
from bot.model.edits import Proposal
from bot.sources.checkout import open_checkout
from bot.sources.proposals import propose
from tests.levers import test_autoscaler_settings as autoscalers
from tests.levers import test_built_in as built_in
from tests.levers import test_pins as pins
from tests.levers.clusters import APPS, BIG, QUEUE
from tests.support.objects import (
    FAMILY,
    SIZE,
    cluster_autoscaler,
    karpenter,
    namespace,
    node_pool,
    report,
)
from tests.support.outside import program
from tests.support.repositories import make_repository
from tests.support.reviews import bill, review
from tests.support.shop import infra_files, shop_report, shop_review

DOMAIN = "karpenter.k8s.aws"
VALUES = "clusters/shop/render-arm.values.yaml"
PINS = {
    "cpu": {f"{DOMAIN}/instance-cpu": ["16"]},
    "type": {FAMILY: None, keys.INSTANCE_TYPE: ["m6i.4xlarge"]},
    "category": {
        FAMILY: None,
        SIZE: ["4xlarge"],
        f"{DOMAIN}/instance-category": ["m"],
        f"{DOMAIN}/instance-generation": ["6"],
    },
}


def edited(root, files, found, live):
    """Each edited NodePool, as a manifest or as the example's chart renders it."""
    for outcome in propose(found, live, [open_checkout(make_repository(root, files))], None)[1]:
        if not isinstance(outcome.result, Proposal):
            continue
        after = {file.path: file.after.decode() for file in outcome.result.edit.files}
        if VALUES in after:  # the edit may reach into the chart too
            yield rendered(files | after)
        else:
            yield from (text for path, text in after.items() if path.endswith(".yaml"))


def rendered(files):
    with tempfile.TemporaryDirectory() as folder:
        root = make_repository(Path(folder), files)
        helm = [program("helm"), "template", root / "charts/node-pool", "--values", root / VALUES]
        return subprocess.check_output(helm, text=True)


def deployable(found):
    """Give a workload what the API server asks for and a report leaves out."""
    found = json.loads(json.dumps(found))
    template = found["spec"]["template"]
    found["spec"]["selector"] = {"matchLabels": template["metadata"]["labels"]}
    for container in template["spec"]["containers"]:
        container.setdefault("image", "example/app:1")
    return found


def beyond_edited_pools(root):
    """Yield the objects of a pin, of both autoscalers' settings, and of a new NodePool."""
    database, *pods = pins.stateful("db", "c")
    gate = karpenter(FEATURE_GATES="SpotToSpotConsolidation=false")
    scaler, database, gate = map(deployable, (cluster_autoscaler(), database, gate))
    pool = pins.POOL | {"spec": pins.POOL["spec"] | {"disruption": {"consolidateAfter": "1m"}}}
    pinned, spot = [pool, pins.WEB[1:], database, pods], [autoscalers.oversized("a"), gate]
    cases = [
        ([pool, database], review(pinned, bill=pins.WITH_SPOT), pinned),
        ([gate], review(spot, bill=autoscalers.SPOT_RATES), spot),
        ([scaler], autoscalers.workers(), [scaler]),
    ]
    for index, (sources, found, cluster) in enumerate(cases):
        files = {f"k8s/{x['metadata']['name']}.yaml": yaml.safe_dump(x) for x in sources}
        yield from edited(root / str(index), files, found, report(cluster))
    yield built_in.to_paste()
    yield built_in.proposal_in(root / "built-in").edit.files[0].after.decode()


def test_a_real_api_server_accepts_every_edited_or_new_object(tmp_path, control_plane):
    manifests = list(edited(tmp_path / "shop", infra_files(), shop_review(), shop_report()))
    for name, pin in PINS.items():
        pool = node_pool(
            requirements=pin, policy="WhenEmpty", after="Never", budgets=[{"nodes": "1"}]
        )
        cluster = [pool, BIG, APPS, QUEUE]
        found = review(cluster, bill=bill(spot={"m6i.4xlarge": "0.3"}))
        manifests += edited(
            tmp_path / name, {"pool.yaml": yaml.safe_dump(pool)}, found, report(cluster)
        )
    assert len(manifests) > 2 + len(PINS)
    assert sum("- spot" in manifest for manifest in manifests[2:]) >= 2
    [*_, with_delay] = (manifest for manifest in manifests if ": 1h" in manifest)
    others = list(beyond_edited_pools(tmp_path))
    for edit in ("nodeSelector", "Consolidation=true", "utilization-threshold", "purpose-spot"):
        assert any(edit in manifest for manifest in others), edit

    plane = control_plane
    plane.install_karpenter()
    for manifest in manifests:
        assert "nodepool" in plane.kubectl("apply", "--dry-run=server", "-f-", stdin=manifest)
    plane.create(namespace("karpenter"))
    for manifest in others:
        assert "dry run" in plane.kubectl("apply", "--dry-run=server", "-f-", stdin=manifest)
    with pytest.raises(AssertionError, match="consolidateAfter"):
        plane.kubectl("apply", "--dry-run=server", "-f-", stdin=with_delay.replace(": 1h", ": 1d"))
