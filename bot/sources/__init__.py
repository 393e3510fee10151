"""Find the text that owns a pool, edit it, and prove the edit."""
