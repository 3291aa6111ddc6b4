"""Many trainings at once: sweeps, and several seeds."""
