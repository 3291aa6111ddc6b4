"""The algorithms that train networks."""
