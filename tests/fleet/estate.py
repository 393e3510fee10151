"""Small clusters whose pool an ApplicationSet deploys from common, environment and own values."""

import json

from bot.model import keys
from tests.support.objects import flat, node, node_pool, replicas
from tests.support.repositories import ORIGIN, make_repository

CLUSTERS = ("dev-a", "dev-b", "prod-a", "prod-b")
_LISTED = {
    "list": {"elements": [{"name": name, "env": name.partition("-")[0]} for name in CLUSTERS]}
}


def objects_of(name):
    """Return a pool of three nodes that could do with one."""
    pool = node_pool(policy="WhenEmpty", after="1h")
    tracking = f"pools-{name}:karpenter.sh/NodePool:kube-system/general"
    pool["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": tracking}
    hosts = [f"{name}-{number}" for number in range(3)]
    pods = [
        replicas(f"app-{host}", [host], cpu="500m", nodeSelector={keys.NODE_POOL: "general"})
        for host in hosts
    ]
    nodes = [node(host, providerID=f"aws:///us-east-1a/i-{host.encode().hex()}") for host in hosts]
    return flat([pool, nodes, pods])


def repository(root, **more):
    pool = node_pool(policy="{{ .Values.policy }}", after="{{ .Values.after }}")
    files = ["../common.yaml", "../env/{{env}}.yaml", "../clusters/{{name}}.yaml"]
    helm = {"ignoreMissingValueFiles": True, "valueFiles": files}
    application = {
        "destination": {"name": "{{name}}", "namespace": "kube-system"},
        "source": {"repoURL": ORIGIN, "targetRevision": "main", "path": "chart", "helm": helm},
    }
    applications = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {"name": "pools", "namespace": "argocd"},
        "spec": {
            "generators": [_LISTED],
            "template": {"metadata": {"name": "pools-{{name}}"}, "spec": application},
        },
    }
    pool.pop("status", None)
    written = {
        "argocd/pools.yaml": json.dumps(applications, indent=2),
        "chart/Chart.yaml": "apiVersion: v2\nname: pools\nversion: 1.0.0\n",
        "chart/templates/pool.yaml": json.dumps(pool, indent=2),
        "common.yaml": "policy: WhenEmpty\nafter: 1h\n",
        **{f"env/{name}.yaml": f"environment: {name}\n" for name in ("dev", "prod")},
        **{f"clusters/{name}.yaml": f"cluster: {name}\n" for name in CLUSTERS},
    }
    return make_repository(root, written | more)
