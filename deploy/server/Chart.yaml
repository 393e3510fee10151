apiVersion: v2
name: nodeopt-server
description: Takes reports and bills, reviews each cluster, and keeps its pull requests
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
