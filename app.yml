# The GitHub App's manifest. `nodeopt setup` registers it, and `nodeopt doctor` compares with it.
name: nodeopt
description: Makes EKS nodes cheaper through pull requests
public: false

default_permissions:
  metadata: read # the default branch, and whether a commenter has write access
  contents: write # read manifests; commit to branches under nodeopt/
  pull_requests: write # open and refresh pull requests
  checks: write # the review's and the plan's check runs
  issues: write # the dashboard; comments, reactions and labels, on pull requests too
  members: read # to ask a team for a review

default_events:
  - issue_comment # commands
  - issues # boxes ticked on the dashboard
  - pull_request # the plan check, merges and closes
  - push # a new configuration, conflicts and merge queues
  - repository # renamed, transferred or archived
  - check_run # the Recheck button, and Re-run
  - check_suite # Re-run all checks
