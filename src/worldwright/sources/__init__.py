"""From whatever the user gave to a `Source` and its `EnvSpec`, with one adapter for each style of environment."""
