"""`ww.batch`: one way to run anything."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from worldwright.batching.compiled.batch import CompiledBatch
from worldwright.batching.compiled.device import DeviceRow
from worldwright.batching.hosted.batch import HostedBatch
from worldwright.batching.protocol import Batch
from worldwright.core.env import Env, hook
from worldwright.core.errors import UsageError
from worldwright.core.values import whole_number
from worldwright.sources.make import absolute, make
from worldwright.traits.device import has_device_traits

MOST_ROWS = 2**24
MOST_HOSTED_ROWS = 2**16


def batch(env: Any, n: int | None = None, *, workers: int | None = None, devices: Sequence[Any] | None = None) -> Batch:
    """Run many copies of an environment together.

    Args:
        env: an environment, a function that builds one, anything that `ww.make` takes, or a list of
            those, one per row. A `ww.Env` is compiled; a stateful Python environment is hosted.
        n: the number of rows. A list gives its own.
        workers: for a hosted batch, the number of worker processes; 0 stays in this process. By default
            workers start only if a step is slow enough to pay for them.
        devices: for a compiled batch, the devices to spread the rows over. By default, as many of the
            local devices as divide `n`.
    """
    sources = list(env) if isinstance(env, list | tuple) else [env]
    if isinstance(env, list | tuple):
        if n not in (None, len(sources)):
            raise UsageError(f"The list holds {len(sources)} environments, but n is {n}. Leave n out.")
        n = len(sources)
    n = whole_number(n, "The number of environments", 1, MOST_ROWS)
    factories = [factory_of(source) for source in sources]
    first = one_of(sources[0])
    if (own_batch := hook(first, "make_batch")) and len(sources) == 1:
        return own_batch(n)
    if isinstance(first, Env):
        envs = [first, *map(one_of, sources[1:])]
        if not all(isinstance(row, Env) for row in envs):
            raise UsageError("The list mixes ww.Envs with other things. Batch each kind by itself.")
        return CompiledBatch(envs, n, devices)
    whole_number(n, "The number of hosted environments", 1, MOST_HOSTED_ROWS)
    if workers is not None:
        whole_number(workers, "workers", 0, 1024)
    if first is not sources[0] and (close := hook(first, "close")):
        close()
    return HostedBatch(factories * (n // len(factories)), workers)


def factory_of(source: Any, **kwargs: Any) -> Callable[[], Any]:
    """A function that builds a new environment at each call. A stateful instance is copied."""
    if isinstance(source, str | Path):
        return functools.partial(make, absolute(source), **kwargs)
    if not _is_instance(source):
        return functools.partial(source, **kwargs)
    if kwargs:
        raise UsageError("Arguments were given for an environment that is already built. Give its class or id.")
    return (lambda: source) if isinstance(source, Env) else functools.partial(_copy, source)


def one_of(source: Any) -> Any:
    """`source` if it is an environment, or else one built from it."""
    env = source if _is_instance(source) else factory_of(source)()
    return DeviceRow(env) if has_device_traits(env) and not isinstance(env, Env) else env


@contextlib.contextmanager
def borrowed_batch(env: Any, n: int, **options: Any) -> Iterator[Batch]:
    """`env` if it is a batch already; else a batch of it, which is closed afterwards."""
    if isinstance(env, Batch) and not isinstance(env, type):
        yield env
    else:
        with contextlib.closing(batch(env, None if isinstance(env, list | tuple) else n, **options)) as envs:
            yield envs


def as_argument(envs: Batch) -> Batch:
    """`envs` in a form that a compiled function can take, also if its author did not make it a pytree."""
    return envs if jax.tree_util.is_tree_node(type(envs)) else _Opaque(envs)


@jax.tree_util.register_static
class _Opaque:
    def __init__(self, envs: Batch) -> None:
        self._envs = envs

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def __hash__(self) -> int:
        return id(self._envs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Opaque) and other._envs is self._envs


def _is_instance(source: Any) -> bool:
    if isinstance(source, str | Path | type):
        return False
    return hasattr(source, "step") or not callable(source)


def _copy(env: Any) -> Any:
    try:
        return copy.deepcopy(env)
    except Exception as error:
        raise UsageError(
            f"This {type(env).__name__} cannot be copied for each row ({error}). Give a function that builds "
            "one instead, such as `lambda: MyEnv()`."
        ) from error
