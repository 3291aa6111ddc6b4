"""Many copies of an environment, stepped together. The public names are exported by `worldwright`."""
