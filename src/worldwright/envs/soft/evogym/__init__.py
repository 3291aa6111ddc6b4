"""Evolution Gym's stateful classes, over the one engine and the one renderer."""
