"""What a notice from GitHub leads to: checks, replies, and requests for a review."""
