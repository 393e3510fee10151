"""The week's nodes, their interruptions and how they were bought. See docs/capacity.md."""
