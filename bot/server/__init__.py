"""Routes, authentication and jobs."""
