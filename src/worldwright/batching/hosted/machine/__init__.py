"""A hosted batch's rows as machine code: the bridge to `compiler`."""
