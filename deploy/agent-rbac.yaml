# All that `nodeopt agent` may do. docs/agent.md explains it.
apiVersion: v1
kind: Namespace
metadata:
  name: nodeopt
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeopt-agent
  namespace: nodeopt
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeopt-agent
rules:
  - apiGroups: [""]
    resources: [events, nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, provisioners]
    verbs: [list]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list]
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [list]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [list]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories]
    verbs: [list]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeopt-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodeopt-agent
subjects:
  - kind: ServiceAccount
    name: nodeopt-agent
    namespace: nodeopt
---
# Optional, and bound to nobody here. Bind it for `--kubelet-stats`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeopt-agent-kubelet-stats
rules:
  - apiGroups: [""]
    resources: [nodes/stats]
    verbs: [get]
