"""Batches of stateful Python environments, in this process or in workers."""
