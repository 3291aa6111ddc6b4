"""Training, run folders and reports. The public names are exported by `worldwright`."""
