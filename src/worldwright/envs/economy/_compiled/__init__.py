"""GatherTradeBuild: the built-in components and scenarios as one Numba kernel, behind a `ww.Env`."""
