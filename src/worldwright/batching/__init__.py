"""Compiled and hosted batches, rollouts and evaluation. The public names are exported by `worldwright`."""
