"""The work on one cluster: from what is stored to its pull requests and its dashboard."""
