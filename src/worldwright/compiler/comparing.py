"""Finding where two states, one from the interpreter and one from machine code, differ."""

import collections
import enum
import types
from typing import Any

import numpy as np

from worldwright.compiler.kinds import SAME_NUMBERS, attributes_of, is_plain_class
from worldwright.compiler.models import MODELS, Raw, Slots

_SAME = SAME_NUMBERS | {np.str_: str, np.bytes_: bytes}


def difference(wanted: Any, got: Any, tolerance: float, path: str = "") -> str | None:
    """The first difference, in words. Floats may differ by `tolerance`, relative to their size or to 1."""
    stack, seen = [(path, wanted, got)], {}
    while stack:
        path, a, b = stack.pop()
        if a is b or (id(a), id(b)) in seen:
            continue
        seen[id(a), id(b)] = a, b  # kept alive, so that their ids are not reused
        same_class, name = _class_of(a) is _class_of(b), path.lstrip(".") or "the value"
        first, second = (_parts(a), _parts(b)) if same_class else (None, None)
        if first is None or second is None:
            if not (same_class and _equal(a, b, tolerance)):
                return f"{name} is {a!r:.200} in Python, and {b!r:.200} compiled"
        elif first.keys() != second.keys():
            return f"{name} has {list(first)!s:.200} in Python, and {list(second)!s:.200} compiled"
        else:
            stack += reversed([(path + step, part, second[step]) for step, part in first.items()])
    return None


def _class_of(value: Any) -> type:
    return _SAME.get(type(value), type(value))


def _parts(value: Any) -> dict[str, Any] | None:
    """What a value holds, by the text that leads there. None for one that is compared as a whole."""
    cls = type(value)
    if isinstance(value, list | tuple | collections.deque) and cls is not Raw:
        return {f"[{at}]": item for at, item in enumerate(value)}
    if isinstance(value, dict):
        keyed = {
            f"[{str(key)!r}]" if isinstance(key, str) else f"[key {at}]": item
            for at, (key, item) in enumerate(value.items())
        }
        return {".keys()": list(value), **keyed}
    if cls is types.MethodType:
        return {".__self__": value.__self__}
    if cls is np.random.Generator:
        return {".state": value.bit_generator.state}
    if is_plain_class(cls) and not isinstance(value, enum.Enum):
        return {f".{name}": part for name, part in attributes_of(value) if name not in ("identities", "entropy")}
    if cls not in (np.ndarray, set, frozenset, bytes, range) and hasattr(MODELS.get(cls), "pack"):
        parts = MODELS[cls].pack(value)  # type: ignore[attr-defined]
        return {
            f".part{at}": x.values if type(x) is Slots else x.data if type(x) is Raw else x
            for at, x in enumerate(parts)
        }
    return None


def _equal(a: Any, b: Any, tolerance: float) -> bool:
    if isinstance(a, np.ndarray | np.number | float | complex):
        x, y = np.asarray(a), np.asarray(b)
        if x.shape != y.shape or (x.dtype != y.dtype and x.dtype.kind + y.dtype.kind != "UU"):
            return False
        if x.dtype.kind not in "fc" or x.tobytes() == y.tobytes():
            return x.tolist() == y.tolist() if x.dtype.kind == "O" else x.tobytes() == y.astype(x.dtype).tobytes()
        margin = max(tolerance, 100 * float(np.finfo(x.dtype).eps)) if tolerance else 0
        return bool(np.allclose(x, y, margin, margin, equal_nan=True))
    if isinstance(a, set | frozenset):
        return len(a) == len(b) and (a == b or any(is_plain_class(type(item)) for item in a))
    if hasattr(a, "equals"):
        return bool(a.equals(b))
    # Functions are made anew, and objects that compiled code only passes along are the same or are not its doing.
    return (
        bool(a == b)
        if isinstance(a, int | str | bytes | range | np.generic | enum.Enum | type) or hasattr(a, "unit")
        else True
    )
