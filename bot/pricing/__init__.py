"""What nodes cost: the bill's rates, list prices, disks, fees and commitments."""
