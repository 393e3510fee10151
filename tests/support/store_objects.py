"""Objects that fill the fields of a report which the demo's cluster leaves empty.

A real API server accepts each. The canary is in every place whose text must stay in the cluster.
"""

from bot.model import keys
from tests.support.objects import (
    ZONES,
    ago,
    container,
    expression,
    namespace,
    node,
    node_class,
    node_pool,
    owned_by,
    pdb,
    pod,
    resource,
)
from tests.support.shop import CANARY

NAMESPACE = "store"
DIGEST = "sha256:" + "ab" * 32
IMAGE_ID = f"example/cart@{DIGEST}"
SECRETS = {
    "command": ["run", CANARY],
    "args": [f"--password={CANARY}"],
    "env": [{"name": "PASSWORD", "value": CANARY}],
}
_TRACKED = {
    "namespace": NAMESPACE,
    "annotations": {"argocd.argoproj.io/tracking-id": "store:apps/Any:store/any", "note": CANARY},
}
_CART = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "cart"}


def condition(kind, status, reason=None, message=""):
    fields = {"reason": reason or kind, "message": message, "lastTransitionTime": ago(hours=5)}
    return {"type": kind, "status": status, **fields}


def container_status(name="main", *, ready=True, restarts=0, ended=None, image_id=IMAGE_ID):
    status = {"name": name, "image": "example/app:1", "imageID": image_id, "ready": ready}
    ending = {"exitCode": 137, "reason": ended, "message": CANARY, "finishedAt": ago(hours=1)}
    return status | {"restartCount": restarts, "lastState": {"terminated": ending} if ended else {}}


def deployed(kind, name, pod_spec, *, labels=None, **spec):
    template = {
        "metadata": {"labels": {"app": name}, "annotations": {"checksum": CANARY}},
        "spec": pod_spec,
    }
    if kind == "CronJob":
        group, spec["jobTemplate"] = "batch/v1", {"spec": {"template": template, "parallelism": 3}}
    else:
        group = "apps/v1"
        spec |= {"selector": {"matchLabels": {"app": name}}, "template": template}
    metadata = {"namespace": NAMESPACE, "labels": labels} if labels else _TRACKED
    return resource(group, kind, name, metadata=metadata, spec=spec)


def workloads():
    main = container(requests={"cpu": "250m"}, limits={"cpu": "1", "memory": "1Gi"}, **SECRETS)
    cart = {
        "initContainers": [
            container("migrate", **SECRETS),
            container("proxy", requests={"cpu": "50m"}, restartPolicy="Always"),
        ],
        "containers": [main],
        "nodeSelector": {keys.ARCH: "arm64"},
        "terminationGracePeriodSeconds": 300,
        "priorityClassName": "shop",
    }
    database = {
        "containers": [container(volumeMounts=[{"name": "files", "mountPath": "/files"}])],
        "volumes": [{"name": "files", "hostPath": {"path": "/mnt/files"}}],
    }
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    variables = [
        {"name": "ENABLE_PREFIX_DELEGATION", "value": "true"},
        {"name": "WARM_IP_TARGET", "valueFrom": {"configMapKeyRef": {"name": "cni", "key": "n"}}},
        {"name": "ADDITIONAL_ENI_TAGS", "value": CANARY},
    ]
    cni = container("cni", image="example/amazon-k8s-cni:v1.20.4-eksbuild.1", env=variables)
    handler = container(image="example/aws-ec2/aws-node-termination-handler:v1.25.0", **SECRETS)
    flux = {"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": NAMESPACE}
    return [
        deployed(
            "Deployment", "cart", cart, replicas=2, strategy={"rollingUpdate": {"maxSurge": 0}}
        ),
        deployed(
            "StatefulSet",
            "db",
            database,
            labels=flux,
            replicas=1,
            updateStrategy={"type": "OnDelete"},
            volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": storage}],
        ),
        deployed(
            "CronJob",
            "export",
            {"containers": [container(**SECRETS)], "restartPolicy": "Never"},
            schedule="0 3 * * *",
            timeZone="Etc/UTC",
            concurrencyPolicy="Forbid",
        ),
        deployed("DaemonSet", "network", {"containers": [cni], "hostNetwork": True}),
        deployed("DaemonSet", "handler", {"containers": [handler]}),
    ]


def pods():
    def cart(name, status):
        return pod(
            name,
            "graviton",
            namespace=NAMESPACE,
            labels={"pod-template-hash": "5d8f"},
            containers=[container(requests={"cpu": "250m"}, **SECRETS)],
            status={"containerStatuses": [status]},
        )

    graviton = node("graviton", "m7g.xlarge", pool="store", conditions={"DiskPressure": "True"})
    graviton["status"]["nodeInfo"] = {"osImage": "Bottlerocket OS 1.42.0 (aws-k8s-1.33)"}
    return [
        graviton,
        cart("cart-5d8f-a", container_status()),
        cart("cart-5d8f-b", container_status(restarts=4, ended="OOMKilled")),
    ]


def policies():
    utilization = {"type": "Utilization", "averageUtilization": 60}
    backlog = {
        "metric": {"name": "backlog", "selector": {"matchLabels": {"queue": CANARY}}},
        "target": {"type": "AverageValue", "averageValue": "30"},
    }
    metrics = [
        {
            "type": "ContainerResource",
            "containerResource": {"name": "cpu", "container": "main", "target": utilization},
        },
        {"type": "External", "external": backlog},
    ]
    recommended = {
        "containerName": "main",
        "target": {"cpu": "100m"},
        "lowerBound": {"cpu": "50m"},
        "upperBound": {"cpu": "200m"},
    }
    limits = {
        "type": "Container",
        "min": {"cpu": "10m"},
        "max": {"memory": "8Gi"},
        "default": {"memory": "1Gi"},
        "defaultRequest": {"cpu": "100m", "memory": "512Mi"},
        "maxLimitRequestRatio": {"memory": "2500m"},
    }
    budget = pdb("cart", maxUnavailable=1)
    return [
        budget | {"metadata": _TRACKED | {"name": "cart"}},
        resource(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "cart",
            metadata=_TRACKED | {"ownerReferences": owned_by("ScaledObject", "cart")},
            spec={"scaleTargetRef": _CART, "maxReplicas": 9, "metrics": metrics},
        ),
        resource(
            "autoscaling.k8s.io/v1",
            "VerticalPodAutoscaler",
            "cart",
            metadata=_TRACKED,
            spec={
                "targetRef": _CART,
                "updatePolicy": {"updateMode": "Off"},
                "resourcePolicy": {
                    "containerPolicies": [{"containerName": "proxy", "mode": "Off"}]
                },
            },
            status={"recommendation": {"containerRecommendations": [recommended]}},
        ),
        # Elsewhere, or the API server would add its defaults to the pods above.
        resource(
            "v1",
            "LimitRange",
            "sizes",
            metadata={"namespace": "bounded"},
            spec={"limits": [limits]},
        ),
    ]


def karpenter_objects():
    ebs = {"volumeSize": "100Gi", "volumeType": "gp3", "iops": 4000, "throughput": 250}
    ec2_class = node_class(
        role="node",
        subnetSelectorTerms=[{"tags": {"cluster": CANARY}}],
        securityGroupSelectorTerms=[{"tags": {"cluster": CANARY}}],
        userData=CANARY,
        blockDeviceMappings=[{"deviceName": "/dev/xvda", "ebs": ebs}],
        metadataOptions={"httpPutResponseHopLimit": 2},
        ipPrefixCount=1,
    )
    ec2_class["metadata"]["name"] = "store"
    reservation = {
        "id": "cr-0123",
        "instanceType": "m7g.xlarge",
        "availabilityZone": ZONES[0],
        "instanceMatchCriteria": "targeted",
        "ownerID": "111122223333",
        "endTime": ago(days=-30),
    }
    ec2_class["status"] |= {
        "conditions": [condition("Ready", "False", "NodeClassNotReady", "No cluster CIDR")],
        "amis": [{"id": "ami-0123", "requirements": [expression(keys.ARCH, "In", "arm64")]}],
        "capacityReservations": [reservation],
    }
    pool = node_pool("store", budgets=[{"nodes": "1"}], template={"taints": []})
    pool["status"]["conditions"] = [condition("NodeClassReady", "False", "NotReady", CANARY)]
    claim = resource(
        "karpenter.sh/v1",
        "NodeClaim",
        "store-x7k2p",
        metadata={"labels": {keys.NODE_POOL: "store"}},
        spec=pool["spec"]["template"]["spec"]
        | {
            "expireAfter": "720h",
            "startupTaints": [{"key": "example.com/not-ready", "effect": "NoExecute"}],
            "resources": {"requests": {"cpu": "500m"}},
        },
        status={
            "nodeName": "graviton",
            "imageID": "ami-0123",
            "allocatable": {"cpu": "3920m"},
            "conditions": [
                condition("Launched", "True"),
                condition("Drifted", "True", "AMIDrift"),
                condition("Initialized", "Unknown", "StartupTaintsExist", CANARY),
            ],
        },
    )
    auto_mode = resource(
        "eks.amazonaws.com/v1",
        "NodeClass",
        "store",
        spec={"ephemeralStorage": {"size": "160Gi"}, "certificateBundles": [{"data": CANARY}]},
        status={"conditions": [condition("Ready", "True")]},
    )
    return [ec2_class, pool, claim, auto_mode]


def deployers():
    here = {"namespace": NAMESPACE}
    url = f"https://me:{CANARY}@github.com/example/store"
    by_flux = {
        "kustomize.toolkit.fluxcd.io/name": "apps",
        "kustomize.toolkit.fluxcd.io/namespace": NAMESPACE,
    }
    source = {"kind": "GitRepository", "name": "store"}
    chart = {"chart": "db", "version": "1.2.3", "sourceRef": source}
    return [
        resource(
            "argoproj.io/v1alpha1",
            "Application",
            "store",
            metadata=here,
            spec={
                "sourceHydrator": {"drySource": {"repoURL": url, "path": "store"}},
                "syncPolicy": {"syncOptions": ["Replace=true"]},
            },
        ),
        resource(
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            "db",
            metadata=here | {"labels": by_flux},
            spec={"chart": {"spec": chart}, "values": {"password": CANARY}},
        ),
        resource(
            "kustomize.toolkit.fluxcd.io/v1",
            "Kustomization",
            "apps",
            metadata=here,
            spec={"sourceRef": source, "force": True},
        ),
        resource(
            "source.toolkit.fluxcd.io/v1",
            "GitRepository",
            "store",
            metadata=here,
            spec={"url": url},
        ),
    ]


def store_objects():
    groups = (workloads(), pods(), policies(), karpenter_objects(), deployers())
    return [namespace(NAMESPACE), *(item for group in groups for item in group)]
