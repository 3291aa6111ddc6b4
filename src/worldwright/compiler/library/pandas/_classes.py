"""The classes on both sides: pandas' own, and the models that hold what is known while compiling."""

import functools
import sys
from typing import Any


def pandas() -> Any:
    return sys.modules["pandas"]


@functools.cache
def subclass(base: type, **constants: Any) -> type:
    return type(f"{base.__name__}{list(constants.values())}", (base,), constants)
