"""AWS bills to a bill summary."""
