"""Services that Argo CD deploys from a Helm chart, and that request three times what they use."""

from tests.support.objects import container, replicas, resource, workload

_TEMPLATE = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      containers:
        - name: main
          image: example/app:1
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
"""


def chart_files(folder):
    return {
        f"{folder}/Chart.yaml": "apiVersion: v2\nname: service\nversion: 1.0.0\n",
        f"{folder}/values.yaml": "replicas: 1\nresources: {}\n",
        f"{folder}/templates/deployment.yaml": _TEMPLATE,
    }


def values(count, cpu):
    return f"replicas: {count}\nresources:\n  requests:\n    cpu: {cpu}\n    memory: 1Gi\n"


def service(name, nodes, cpu, used, *, url, chart, values_file):
    """Return its live objects. `values_file` is relative to the chart."""
    containers = [container(requests={"cpu": cpu, "memory": "1Gi"})]
    deployment = workload("Deployment", name, count=len(nodes), containers=containers)
    tracking = f"{name}:apps/Deployment:default/{name}"
    deployment["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": tracking}
    source = {"repoURL": url, "path": chart, "helm": {"valueFiles": [values_file]}}
    destination = {"name": "prod", "namespace": "default"}
    advice = {"containerName": "main", "target": {"cpu": used, "memory": "1Gi"}}
    return [
        deployment,
        workload("ReplicaSet", name, count=len(nodes), owner=("Deployment", name)),
        replicas(name, nodes, containers=containers),
        resource(
            "argoproj.io/v1alpha1",
            "Application",
            name,
            metadata={"namespace": "argocd"},
            spec={"source": source, "destination": destination},
        ),
        resource(
            "autoscaling.k8s.io/v1",
            "VerticalPodAutoscaler",
            name,
            spec={
                "targetRef": {"kind": "Deployment", "name": name},
                "updatePolicy": {"updateMode": "Off"},
            },
            status={"recommendation": {"containerRecommendations": [advice]}},
        ),
    ]
