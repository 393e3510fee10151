"""A pool, its Application and a way to try an edit. Tests change the one thing that matters."""

import json

from msgspec.structs import replace
from ruamel.yaml import YAML

from bot.cluster.dump import report_of
from bot.model.changes import change_to
from bot.model.edits import Checkout, Edit, Refusal, RepositoryName
from bot.model.review import pool_target
from bot.sources.edit import Editor
from bot.sources.proposals import requests_for
from tests.support.repositories import ORIGIN, write_files

SIZE = "karpenter.k8s.aws/instance-size"
WIDEN = {SIZE: ("4xlarge", "2xlarge")}
IN_CLUSTER = {"server": "https://kubernetes.default.svc"}
TRACKING_ID = "argocd.argoproj.io/tracking-id"
TRACKED = {"annotations": {TRACKING_ID: "capacity:karpenter.sh/NodePool:karpenter/general"}}

DISRUPTION = """\
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 1h
"""
POOL = f"""\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  template:
    spec:
      nodeClassRef:
        name: standard
      requirements:
        - key: {SIZE}
          operator: In
          values: [4xlarge]
{DISRUPTION}"""
WIDENED = POOL.replace("[4xlarge]", "[4xlarge, 2xlarge]")


def live_pool(text=POOL, marks=TRACKED):
    pool = YAML(typ="safe").load(text)
    return pool | {"metadata": pool["metadata"] | marks}


def application(name="capacity", namespace="argocd", destination=IN_CLUSTER, **source):
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "source": {"repoURL": ORIGIN, "path": "prod"} | source,
            "destination": destination,
        },
    }


def application_set(generators, name="capacity-{{name}}", cluster="{{name}}", **source):
    template = application(name, destination={"name": cluster}, **source)
    spec = {"generators": generators, "template": {k: template[k] for k in ("metadata", "spec")}}
    return template | {"kind": "ApplicationSet", "metadata": {"name": "capacity"}, "spec": spec}


def folder(root, files, branch="main", origin=ORIGIN):
    """A checkout as the server has it: files and no git. A dict is written as JSON."""
    texts = {k: json.dumps(v, indent=2) if isinstance(v, dict) else v for k, v in files.items()}
    repository = origin and RepositoryName.from_url(origin)
    return Checkout(
        write_files(root, texts), repository, branch, "main", frozenset({"main", "next"})
    )


def edit_pool(report, name, changes, checkouts):
    target = pool_target("nodepool" if report.node_pool(name) else "nodegroup", name)
    [request] = requests_for(target, changes)
    return Editor(report, checkouts, [request.target]).edit(request)


def attempt(checkouts, live=None, wanted=WIDEN, cluster="orchard-prod"):
    objects = [live_pool(), application()] if live is None else live
    report = replace(report_of(objects, "test"), cluster=cluster)
    changes = [change_to(report.node_pools[0].spec, *setting) for setting in wanted.items()]
    checkouts = checkouts if isinstance(checkouts, list) else [checkouts]
    return edit_pool(report, "general", changes, checkouts)


def edited(result):
    assert isinstance(result, Edit), result
    assert result.verified
    return {change.path: change.after.decode() for change in result.files}


def refused(result, code):
    assert isinstance(result, Refusal), result
    assert result.code == code, result
    return result.message
