image:
  # Required. No image is published: build the Dockerfile and push it to your registry.
  repository: ""
  # Default: the chart's appVersion. TAG@sha256:DIGEST pins it.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required. Where the server is, such as https://nodeopt.example.com.
# Plain HTTP works only within the cluster: http://nodeopt.nodeopt.svc:8080.
server: ""

# Required. A Secret whose key `token` holds this bill's token.
existingSecret: ""

# Required. Each is s3://BUCKET/PREFIX/EXPORT, cost-explorer or cost-explorer:REGION,REGION.
sources: []

# How many of the newest months to read.
months: 2

# List prices to send with the bill: aws for all its regions, or aws:REGION,REGION.
# It needs iam/prices.json too. Default: the server's built-in table of us-east-1.
prices: ""

# In UTC. An hour before the server's daily review.
schedule: "17 2 * * *"
timeoutSeconds: 3000

# It takes the release's name. Give its role one of the policies in iam/.
serviceAccount:
  # For IRSA, set eks.amazonaws.com/role-arn. Pod Identity needs no annotation.
  annotations: {}

resources:
  requests:
    cpu: 500m
    memory: 1Gi
  limits:
    memory: 2Gi

# The size of /tmp, which must hold the export's largest file.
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
