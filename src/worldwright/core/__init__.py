"""The contract, kernels, the registry and errors. The public names are exported by `worldwright`."""
