"""The algorithms that learn a table."""
