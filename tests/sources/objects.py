"""A Deployment, its Application and a way to edit any object, as `nodeopt edit` would."""

import json
from textwrap import indent

from msgspec.structs import replace

from bot.cluster.dump import report_of
from bot.sources.edit import Editor
from bot.sources.subjects.requests import parse_request
from renderers.yaml_splice import load
from tests.sources.cases import TRACKING_ID, application, folder

APP = "spec.template.spec.containers[app]"
CPU = f"{APP}.resources.requests.cpu"
SELECTOR = "spec.template.spec.nodeSelector[karpenter.sh/capacity-type]"
SMALLER = [f"{CPU}=250m"]

RESOURCES = "resources:\n  requests:\n    cpu: 500m\n    memory: 1Gi\n"
BARE = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: basket
spec:
  replicas: 2
  selector:
    matchLabels:
      app: basket
  template:
    metadata:
      labels:
        app: basket
    spec:
      containers:
        - name: app
          image: registry.example.com/basket:2.4.0
"""
BASKET = BARE + indent(RESOURCES, " " * 10)
BUDGET = """\
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: basket
spec:
  minAvailable: 2
  selector:
    matchLabels:
      app: basket
"""
SCALER = """\
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: basket
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: basket}
  minReplicas: 4
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 40}
"""
CHART = "apiVersion: v2\nname: basket\nversion: 1.0.0\n"


def live(text=BASKET, app="basket", managers=(), **metadata):
    """The object as the cluster has it, tracked by an Application unless `app` is None."""
    found = json.loads(json.dumps(load(text)[0]))
    own = found["metadata"]
    if found["kind"] not in ("NodePool", "EC2NodeClass"):
        own.setdefault("namespace", "shop")
    group = found["apiVersion"].partition("/")[0]
    if app:
        own["annotations"] = {TRACKING_ID: f"{app}:{group}/{found['kind']}:shop/{own['name']}"}
    own["managedFields"] = [{"manager": manager} for manager in managers]
    return found | {"metadata": own | metadata}


def deployer(name="basket", **source):
    found = application(name, **source)
    found["spec"]["destination"] = found["spec"]["destination"] | {"namespace": "shop"}
    return found


def edit(root, files, objects, settings=(), unset=(), target=None, cluster="orchard-prod", **more):
    """Edit the first of the live objects, or `target`."""
    report = replace(report_of(objects, "test"), cluster=cluster)
    own = objects[0]["metadata"]
    first = "/".join(filter(None, (objects[0]["kind"], own.get("namespace"), own["name"])))
    request = parse_request(report, target or first, settings, unset, **more)
    editor = Editor(report, [folder(root, files)], [request.like or request.target])
    return editor.edit(request)


def texts(result, verified=True):
    """The changed files. A deleted one is None."""
    assert getattr(result, "verified", None) is verified, result
    return {change.path: change.after and change.after.decode() for change in result.files}
