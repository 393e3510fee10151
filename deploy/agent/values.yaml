image:
  # Required. No image is published: build the Dockerfile and push it to your registry.
  repository: ""
  # Default: the chart's appVersion. TAG@sha256:DIGEST pins it.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required. Where the server is, such as https://nodeopt.example.com.
server: ""

# Required. A Secret whose key `token` holds this cluster's token. A new token needs no restart.
existingSecret: ""

# The cluster's name in EKS. Default: Karpenter's CLUSTER_NAME.
clusterName: ""

intervalSeconds: 3600

# Containers' usage comes from Prometheus. So does volumes' usage, or else from the kubelets.
prometheus:
  url: ""
  # For a URL with a password: a Secret with the key `url`.
  existingSecret: ""
# Also grants `get` on nodes/stats.
kubeletStats: false

resources:
  requests:
    cpu: 50m
    memory: 256Mi
  limits:
    memory: 1Gi

# As in a Pod. For a private CA, mount its bundle and name it in SSL_CERT_FILE.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
