"""What a change would do: the one answer, for our proposals and for other people's changes."""
