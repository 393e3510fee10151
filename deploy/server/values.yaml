image:
  # Required. No image is published: build the Dockerfile and push it to your registry.
  repository: ""
  # Default: the chart's appVersion. TAG@sha256:DIGEST pins it.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required. The content of server.yml, inline or by `--set-file config=server.yml`.
# It holds the hashes of tokens, and no secret.
config: null

github:
  # A Secret with the keys app.pem and webhook-secret, as `nodeopt setup` names its files.
  # Required once `config` has `github`. Each is mounted at the path that `config` has for it.
  existingSecret: ""

postgresql:
  # A Secret that holds postgresql://USER:PASSWORD@HOST/DATABASE. Without one, SQLite is used.
  existingSecret: ""
  key: url

# More than one needs PostgreSQL, and brings a PodDisruptionBudget and a spread over zones and nodes.
replicas: 1

# SQLite's volume. It outlives `helm uninstall`. Use a block device such as EBS, not EFS.
persistence:
  existingClaim: ""
  # Default: the cluster's default class.
  storageClass: ""
  size: 10Gi

service:
  type: ClusterIP
  port: 8080
  annotations: {}

# Routes /v1 and /webhooks only. It must end TLS, and let a body of 64 MiB through.
ingress:
  enabled: false
  className: ""
  host: ""
  # Leave it empty where the controller has the certificate, as an ALB does.
  tlsSecret: ""
  annotations: {}

metrics:
  # A Secret with the key `token`. /metrics answers only to that bearer token.
  # Default: the chart makes one for the ServiceMonitor. Under Argo CD or `helm template`, give your
  # own, or each render makes a new token and restarts the server.
  existingSecret: ""
  # Needs the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 1m
    labels: {}

# Each of `reviews.workers` needs room for one review.
resources:
  requests:
    cpu: 250m
    memory: 1Gi
  limits:
    memory: 4Gi

# The size of /tmp, where repositories are unpacked and charts are cached.
scratchSize: 10Gi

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
