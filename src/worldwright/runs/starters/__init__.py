"""The templates of `worldwright new`."""
