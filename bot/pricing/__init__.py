"""What nodes cost: the bill's rates, CPU credits and commitments."""
