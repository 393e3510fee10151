apiVersion: v2
name: nodeopt-agent
description: Reports one cluster to a nodeopt server every hour. Only reads
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
