"""Errors that a user can mend. Each is also the built-in exception that a caller would expect."""

import difflib
import sys
from collections.abc import Iterable
from types import TracebackType

_LIBRARIES = {"worldwright", "jax", "jaxlib", "equinox", "optax", "mctx", "numpy", "numba", "matplotlib", "PIL"}
_LIBRARIES |= {"safetensors", "rich", "tyro", "cloudpickle", *sys.stdlib_module_names}
_WRAPPERS = ("gymnasium.core", "gymnasium.wrappers", "gymnasium.utils", "pettingzoo.utils")


class WorldwrightError(Exception):
    """Something that you can put right; the message says what, where and how."""


class UsageError(WorldwrightError, ValueError):
    """An argument, setting or file is not acceptable."""


class ContractError(WorldwrightError, TypeError, ValueError):
    """An environment or kernel breaks the contract: a wrong type, shape or value."""


class RunError(WorldwrightError, RuntimeError):
    """Work that had started could not go on."""


class users_frames_first:
    """A context that starts an exception's traceback at the user's own code, if it passed through any."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, Exception):
            error.__traceback__ = users_frames(error.__traceback__)


def users_frames(trace: TracebackType | None) -> TracebackType | None:
    """`trace` from its first frame that is not ours or a library's that we use; all of it, if there is none."""
    rest = trace
    while rest is not None:
        module = str(rest.tb_frame.f_globals.get("__name__"))
        if module.partition(".")[0] not in _LIBRARIES and not module.startswith(_WRAPPERS):
            return rest
        rest = rest.tb_next
    return trace


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence offering the known names nearest to `name`, with a leading space, or ''."""
    folded = {candidate.casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(repr(folded[match]) for match in near)}?" if near else ""
