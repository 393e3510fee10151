# The storefront's services run here.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  template:
    metadata:
      labels:
        tier: general
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values: ["on-demand"]
        - key: kubernetes.io/arch
          operator: In
          values: ["amd64"]
        - key: karpenter.k8s.aws/instance-family
          operator: In
          values: ["m6i"]
        - key: karpenter.k8s.aws/instance-size
          operator: In
          values: ["4xlarge"]  # sized for the autumn sale
  limits:
    cpu: "400"
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 24h
