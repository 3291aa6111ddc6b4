"""Refusing a table or a buffer that would not fit, before anything is allocated."""

import jax
import psutil

from worldwright.core.errors import UsageError

_COPIES = 2  # checkpoints are written and read in place; the rest is for the program, and for other programs


def require_memory(size: int, what: str, cure: str) -> None:
    """Raise unless `size` bytes fit on the device, and can be checkpointed from the host."""
    room = psutil.virtual_memory().total // _COPIES
    room = min(room, (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", room))
    if size > room:
        needed = f"{size / 2**30:,.1f} GiB" if size < 2**60 else "more than a billion GiB"
        raise UsageError(
            f"{what} would need {needed} of memory, and this machine has room for {room / 2**30:,.1f}. {cure}"
        )
