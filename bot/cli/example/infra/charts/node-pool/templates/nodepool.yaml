apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: {{ .Values.name }}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: {{ toJson .Values.taints }}
      requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values: {{ toJson .Values.capacityTypes }}
        - key: kubernetes.io/arch
          operator: In
          values: [{{ .Values.architecture }}]
        - key: karpenter.k8s.aws/instance-family
          operator: In
          values: {{ toJson .Values.families }}
  limits:
    cpu: {{ quote .Values.cpuLimit }}
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: {{ .Values.consolidateAfter }}
