"""The built-in scenarios. Importing them registers them."""
