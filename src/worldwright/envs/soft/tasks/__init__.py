"""The built-in tasks, and what they are built from."""
