"""Faces for other libraries. The public names are exported by `worldwright`."""
