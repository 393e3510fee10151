apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: karpenter-pools
  namespace: argocd
spec:
  project: platform
  source:
    repoURL: https://github.com/example-org/infra.git
    targetRevision: HEAD
    path: clusters/shop/karpenter
  destination:
    name: shop
    namespace: karpenter
  syncPolicy:
    automated: {}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: search-infra
  namespace: argocd
spec:
  project: platform
  source:
    repoURL: https://github.com/example-org/infra.git
    targetRevision: HEAD
    path: teams/search
  destination:
    name: shop
    namespace: karpenter
  syncPolicy:
    automated: {}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: render-pool
  namespace: argocd
spec:
  project: platform
  source:
    repoURL: https://github.com/example-org/infra.git
    targetRevision: HEAD
    path: charts/node-pool
    helm:
      valueFiles:
        - ../../clusters/shop/render-arm.values.yaml
  destination:
    name: shop
    namespace: karpenter
  syncPolicy:
    automated: {}
