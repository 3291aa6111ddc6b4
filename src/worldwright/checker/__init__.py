"""Finds the faults that raise nothing and spoil training. See `ww.check`."""
