"""Getting a server ready to start: its App, its tokens and its configuration file."""
