"""Where each pod can run after a change, and which have no place."""
