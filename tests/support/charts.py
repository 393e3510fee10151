"""The charts in deploy/, as the real helm renders them."""

import copy
import functools
import json
import subprocess

import yaml

from tests.support.outside import ROOT, program
from tests.support.server import holder

CONFIG = {"clusters": {"shop": holder("shop", bill="main")}, "bills": {"main": holder("main")}}
APP = {
    "app_id": 1234567,
    "private_key_file": "github-app/app.pem",
    "webhook_secret_file": "github-app/webhook-secret",
}

_IMAGE = {"image": {"repository": "registry.example.com/nodeopt"}}
_PUSHER = _IMAGE | {"server": "https://nodeopt.example.com", "existingSecret": "token"}
_REQUIRED = {
    "server": _IMAGE | {"config": CONFIG},
    "agent": _PUSHER,
    "bill": _PUSHER | {"sources": ["cost-explorer"]},
}
_POD = {
    "imagePullSecrets": [{"name": "registry"}],
    "extraEnv": [{"name": "SSL_CERT_FILE", "value": "/etc/ca/bundle.pem"}],
    "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "extraVolumeMounts": [{"name": "ca", "mountPath": "/etc/ca"}],
    "podAnnotations": {"example.com/owner": "platform"},
    "podLabels": {"team": "platform"},
    "nodeSelector": {"kubernetes.io/arch": "arm64"},
    "tolerations": [{"key": "system", "operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
    "priorityClassName": "system-cluster-critical",
}
# Between them, they take every branch of the templates.
VARIANTS = {
    "server": ("server", {}),
    "server-own-claim": ("server", {"persistence": {"existingClaim": "mine"}}),
    "server-behind-alb": (
        "server",
        {
            "persistence": {"storageClass": "gp3"},
            "ingress": {"enabled": True, "host": "nodeopt.example.com"},
            "metrics": {"serviceMonitor": {"enabled": True}},
        },
    ),
    "server-postgresql": (
        "server",
        _POD
        | {
            "config": CONFIG | {"github": APP, "reviews": {"daily_at": "03:17"}},
            "github": {"existingSecret": "app"},
            "postgresql": {"existingSecret": "database"},
            "replicas": 3,
            "service": {"port": 80, "annotations": {"example.com/owner": "platform"}},
            "ingress": {
                "enabled": True,
                "className": "nginx",
                "host": "nodeopt.example.com",
                "tlsSecret": "tls",
                "annotations": {"nginx.ingress.kubernetes.io/proxy-body-size": "64m"},
            },
            "metrics": {
                "existingSecret": "metrics",
                "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
            },
        },
    ),
    "agent": ("agent", {}),
    "agent-prometheus": ("agent", {"prometheus": {"url": "http://prometheus.monitoring:9090"}}),
    "agent-kubelets": (
        "agent",
        _POD
        | {"clusterName": "shop", "kubeletStats": True, "prometheus": {"existingSecret": "url"}},
    ),
    "bill": ("bill", {}),
    "bill-irsa": (
        "bill",
        _POD
        | {
            "sources": ["s3://bills/cur/main", "cost-explorer:us-east-1,eu-west-1"],
            "prices": "aws",
            "serviceAccount": {
                "annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/bill"}
            },
        },
    ),
}


def helm(*words, chart, values):
    """`values` go over the fewest with which the chart installs."""
    options = [ROOT / "deploy" / chart, "--namespace=nodeopt", "--values=-"]
    return subprocess.run(
        [program("helm"), *words, *options],
        input=json.dumps(_REQUIRED[chart] | values),
        capture_output=True,
        text=True,
        check=False,
    )


def objects(chart, values, release="nodeopt"):
    """By kind, since no chart has two of one."""
    result = helm("template", release, chart=chart, values=values)
    assert result.returncode == 0, result.stderr
    return {each["kind"]: each for each in yaml.load_all(result.stdout, yaml.CSafeLoader)}


@functools.cache
def render(variant):
    return objects(*VARIANTS[variant], release=f"nodeopt-{variant}")


def pod_of(rendered):
    """The Pod that the workload's controller would make."""
    workload = rendered.get("Deployment") or rendered["CronJob"]
    spec = workload["spec"].get("jobTemplate", workload)["spec"]
    pod = copy.deepcopy(spec["template"])
    pod["metadata"] |= {key: workload["metadata"][key] for key in ("name", "namespace")}
    return {"apiVersion": "v1", "kind": "Pod", **pod}
