"""The built-in components. Importing them registers them."""
