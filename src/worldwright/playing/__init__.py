"""Playing episodes: evaluation, rollouts and matches. The public names are exported by `worldwright`."""
