"""Read a live cluster: once, or every hour with a watch in between."""
