"""Batches that are JAX programs."""
