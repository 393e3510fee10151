"""Which pull requests should be open, and what to do about each one."""
