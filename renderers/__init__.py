"""Results to text. No I/O."""
