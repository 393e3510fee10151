"""What clusters share: a bill's commitments, a rollout's stages, and lines of a repository."""
