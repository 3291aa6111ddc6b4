"""Gymnasium's spaces as trees of arrays. `plain` and `stored` need no JAX, so worker processes can use them."""
