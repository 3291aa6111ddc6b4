"""`ww.batch`: one way to run anything."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from worldwright.batching._foreign import adopted
from worldwright.batching.compiled.batch import CompiledBatch
from worldwright.batching.hosted.batch import HostedBatch
from worldwright.batching.hosted.choice import ENDLESS, Compile, for_work
from worldwright.batching.protocol import Batch
from worldwright.core.errors import UsageError
from worldwright.core.values import whole_number
from worldwright.sources.source import Source, resolve, spec_of_batch

MOST_ROWS = 2**24
MOST_HOSTED_ROWS = 2**16


def batch(
    env: Any,
    n: int | None = None,
    *,
    workers: int | None = None,
    devices: Sequence[Any] | None = None,
    compile: bool | None = False,
) -> Batch:
    """Run many copies of an environment together.

    Args:
        env: an environment, a function that builds one, anything that `ww.make` takes, or a list of
            those, one per row. A `ww.Env` is compiled; a stateful Python environment is hosted.
        n: the number of rows. A list gives its own.
        workers: for a hosted batch, the number of worker processes; 0 stays in this process. By default
            workers start only if a step is slow enough to pay for them.
        devices: for a compiled batch, the devices to spread the rows over. By default, as many of the
            local devices as divide `n`.
        compile: whether to run a stateful Python environment as machine code. With True, one that cannot be
            compiled is an error that names the line; with None it runs in Python.
    """
    envs = _built(resolve(env), n, workers, devices, for_work(compile, ENDLESS))
    if lost := spec_of_batch(envs).lost:
        envs.close()
        raise UsageError(lost)
    return envs


def _built(
    source: Source,
    n: int | None,
    workers: int | None,
    devices: Sequence[Any] | None = None,
    compile: Compile = False,
    states: bool = False,
) -> Batch:
    if source.rows and n not in (None, len(source.rows)):
        raise UsageError(f"The list holds {len(source.rows)} environments, but n is {n}. Leave n out.")
    rows = source.rows or (source.first,)
    n = whole_number(len(source.rows) or n, "The number of environments", 1, MOST_ROWS)
    if source.spec.stateful:
        whole_number(n, "The number of hosted environments", 1, MOST_HOSTED_ROWS)
        if workers is not None:
            whole_number(workers, "workers", 0, 1024)
        if workers and compile is True:
            raise UsageError("Compiled rows run on threads, in this process. Leave out either workers or compile.")
        return HostedBatch([row.factory() for row in rows] * (n // len(rows)), workers, compile=compile, states=states)
    if "make_batch" in source.spec.hooks and len(rows) == 1:
        return rows[0].borrow().make_batch(n)
    if any(row.spec.stateful for row in rows):
        raise UsageError("The list mixes ww.Envs with other things. Batch each kind by itself.")
    return CompiledBatch([row.borrow() for row in rows], n, devices)


@contextlib.contextmanager
def open_batch(
    source: Source, n: int, workers: int | None = None, compile: Compile = False, states: bool = False
) -> Iterator[Batch]:
    """The user's own batch, or else one of `source` that is closed afterwards. Either is a pytree with every ability.

    A list or a batch has its own number of rows, and `n` is ignored. With `states`, a hosted team's steps hold
    its global states, if it gives any.
    """
    if source.batch is not None:
        yield adopted(source.batch)
    else:
        with contextlib.closing(
            _built(source, None if source.rows else n, workers, compile=compile, states=states)
        ) as envs:
            yield adopted(envs)
