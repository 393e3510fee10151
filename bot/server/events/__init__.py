"""What an event from GitHub leads to: checks, replies, and requests for a review."""
