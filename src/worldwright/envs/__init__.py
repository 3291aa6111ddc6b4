"""Built-in environments: one package per family, each listing its ids in `catalogue.toml`."""
