"""What a change does to a managed node group."""
