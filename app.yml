# The GitHub App's manifest. docs/github.md says how to register it.
name: nodeopt
description: Makes EKS nodes cheaper through pull requests
public: false

default_permissions:
  metadata: read # the default branch, and whether a commenter has write access
  contents: write # read manifests; commit to branches under nodeopt/
  pull_requests: write # open and refresh pull requests
  checks: write # the review's check run
  issues: write # hear comments and react to them, on pull requests too

default_events:
  - issue_comment
