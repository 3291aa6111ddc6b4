"""What the compiler runs in the place of `GlobalGenerator`'s methods."""

from worldwright.compiler.intrinsics import root
from worldwright.compiler.models import Value, replaces
from worldwright.envs.economy._framework._randomness import GlobalGenerator

TRUSTED_BY_COMPILER = True


@replaces(GlobalGenerator.__enter__)
def _enter(self: Value) -> None:
    """With no global generator, a step that draws from `np.random` is left to the interpreter, which swaps it."""
    self._outer.append(root().numpy_random)
    root().numpy_random = None


@replaces(GlobalGenerator.__exit__)
def _exit(self: Value, kind: Value, error: Value, traceback: Value) -> None:
    root().numpy_random = self._outer.pop()
