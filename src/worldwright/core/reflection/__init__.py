"""Looking inside users' code and objects. It imports no JAX."""
