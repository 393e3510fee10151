apiVersion: v2
name: node-pool
version: 1.0.0
