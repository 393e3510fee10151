"""What a change does to a NodePool."""
