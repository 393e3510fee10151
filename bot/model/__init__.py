"""Frozen records and value types that every other package shares."""
