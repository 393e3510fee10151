"""From reports and a bill to a review. No I/O."""
