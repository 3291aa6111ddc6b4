"""What earlier formats called the arrays in a checkpoint."""

# By format: each name that a record declares today (see `core.naming.stored`), with the one that it had then.
EARLIER_NAMES: dict[int, dict[str, str]] = {
    1: {
        # compiled batches
        "start_obs": "0",
        "start_state": "1",
    },
}
