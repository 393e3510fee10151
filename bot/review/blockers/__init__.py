"""What else keeps a node besides its blockers, and what freeing it saves. See docs/blockers.md."""
