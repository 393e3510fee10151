"""Claims that could be smaller, and the steps to shrink them. See docs/volumes.md."""
