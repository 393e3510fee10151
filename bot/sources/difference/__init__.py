"""What a change does to one cluster's pools: render before and after, and compare."""
