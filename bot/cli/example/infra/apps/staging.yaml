apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: karpenter-pools-staging
  namespace: argocd
spec:
  project: platform
  source:
    repoURL: https://github.com/example-org/infra.git
    targetRevision: HEAD
    path: clusters/staging/karpenter
  destination:
    name: staging
    namespace: karpenter
  syncPolicy:
    automated: {}
