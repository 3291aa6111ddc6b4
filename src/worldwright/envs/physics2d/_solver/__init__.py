"""The physics of one world, written number by number for a `Machine`."""
