apiVersion: v2
name: nodeopt-bill
description: Pushes a summary of the AWS bill to a nodeopt server every day
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
