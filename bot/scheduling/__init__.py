"""May this pod run on this node? Also the instance catalogue and node sizes.

This is a copy of kube-scheduler's filters, and does not score the nodes that pass. Terminating pods
keep their room and count for affinity, but not in a spread. The fit, the forecast and the plan
share its one model of a pool's next node.

That model leaves out `networkInterfaces`, kubelet expressions, attachments that outlive their pod,
and a change to a group's `ami_type` or `disk_size`. docs/savings.md has the other limits.
"""
