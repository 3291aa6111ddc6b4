"""Fused functions inside XLA's programs, each as one operation.

XLA runs the function as it is where that cannot be fused, on other devices, and under `vmap` or a derivative.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir
from jax.interpreters import partial_eval as pe

from worldwright.core.trees import is_key
from worldwright.core.types import PyTree
from worldwright.native.backend import on_cpu
from worldwright.native.cores import usable_cores
from worldwright.native.fused import _ffi
from worldwright.native.fused._graph import Block, Operation, Unsupported, chosen
from worldwright.native.fused._tracing import block_of, isolate
from worldwright.native.fused._writer import Writer
from worldwright.native.threads import SECONDS_WORTH_A_THREAD

FEWEST_ROWS = 64  # a smaller batch is not worth compiling for
_TILES_PER_CORE = 2  # so that a quick thread can help a slow one
_TILE_ROWS = (32, 256)  # the least and the most: enough to fill vectors, and few enough to stay in a core's cache
_SECONDS_PER_ELEMENT, _TERMS_PER_ELEMENT = (
    1e-10,
    8,
)  # of one operation; a matrix product adds so many terms in that time
_LONGEST_OPERATION = 1e-3  # seconds. XLA would share a longer one among its threads


@dataclasses.dataclass(frozen=True, eq=False)
class _Work:
    whole: Callable[..., list[jax.Array]]  # of all the rows, for XLA
    tile: Block
    results: list[Any]  # their abstract values, for all the rows
    shared: int  # how many of the first parameters have no rows
    carried: int = 0  # how many of the next ones the first results replace
    tiles: int = 1

    def __call__(self, leaves: list[jax.Array]) -> list[jax.Array]:
        # XLA would copy what only passes through.
        first = self.shared if self.tiles > 1 else 0
        same = dict(zip(self.tile.parameters[first:], leaves[first:], strict=True))
        passes = [
            x in same and same[x].dtype == aval.dtype for x, aval in zip(self.tile.results, self.results, strict=True)
        ]
        made = iter(_fused.bind(*leaves, work=self, used=tuple(not flag for flag in passes)))
        return [same[x] if flag else next(made) for x, flag in zip(self.tile.results, passes, strict=True)]


def fused(fn: Callable[[], PyTree]) -> PyTree:
    """`fn()`, on one thread. That suits many small operations, and XLA keeps any that are large."""
    if not _is_on():
        return fn()
    jaxpr, shapes = jax.make_jaxpr(fn, return_shape=True)()

    def whole(*constants: jax.Array) -> list[jax.Array]:
        return jax.core.eval_jaxpr(jaxpr.jaxpr, constants)

    try:
        block = block_of(jaxpr, takes_constants=True)
        if any(operation.name == "host" or _cost(operation) > _LONGEST_OPERATION for operation in block.walk()):
            raise Unsupported("work for several threads")
    except Unsupported:
        return jax.tree.unflatten(jax.tree.structure(shapes), jaxpr_as_fun(jaxpr)())
    constants = [jnp.asarray(constant) for constant in jaxpr.consts]
    return jax.tree.unflatten(
        jax.tree.structure(shapes), _Work(whole, block, jaxpr.out_avals, len(constants))(constants)
    )


def over_tiles(fn: Callable[..., tuple[PyTree, PyTree]], shared: PyTree, carried: PyTree, given: PyTree) -> PyTree:
    """`fn(shared, carried, given)`, which gives the next `carried` and other results, on all cores.

    All but `shared` have a leading axis of rows. Threads take them in tiles, so `fn` must be right for any share.
    """
    leaves, structure = jax.tree.flatten((shared, carried, given))
    first, count = len(jax.tree.leaves(shared)), len(jax.tree.leaves(carried))
    if (rows := len(leaves[first])) < FEWEST_ROWS or not _is_on():
        return fn(shared, carried, given)

    def whole(*leaves: jax.Array) -> PyTree:
        return fn(*jax.tree.unflatten(structure, leaves))

    size, avals = _tile_rows(rows), [jax.typeof(leaf) for leaf in leaves]
    jaxpr, shapes = jax.make_jaxpr(whole, return_shape=True)(*avals[:first], *_with_rows(size, avals[first:]))
    try:
        tile = block_of(jaxpr)
        if not all(operation.params["call"].takes_tiles for operation in tile.walk() if operation.name == "host"):
            raise Unsupported("a call that has threads of its own")
    except Unsupported:
        return fn(shared, carried, given)
    work = _Work(
        lambda *x: jax.tree.leaves(whole(*x)), tile, _with_rows(rows, jaxpr.out_avals), first, count, rows // size
    )
    return jax.tree.unflatten(jax.tree.structure(shapes), work(leaves))


def _is_on() -> bool:
    return on_cpu() and not jax.config.values["jax_disable_jit"]


def _cost(operation: Operation) -> float:
    """In seconds, roughly."""
    terms = operation.inputs[0].shape[-1] / _TERMS_PER_ELEMENT if operation.name == "matmul" else 1
    return _SECONDS_PER_ELEMENT * operation.outputs[0].size * terms


def _tile_rows(rows: int) -> int:
    wanted = min(max(rows / usable_cores() / _TILES_PER_CORE, _TILE_ROWS[0]), _TILE_ROWS[1])
    divisors = [n for low in range(1, math.isqrt(rows) + 1) if rows % low == 0 for n in (low, rows // low)]
    return min(divisors, key=lambda n: abs(math.log(n / wanted)))


def _with_rows(rows: int, avals: Any) -> list[Any]:
    return [aval.update(shape=(rows, *aval.shape[1:])) for aval in avals]


def _on_xla(*leaves: jax.Array, work: _Work, used: tuple[bool, ...]) -> list[jax.Array]:
    return chosen(work.whole(*leaves), used)


def _in_machine_code(*leaves: jax.Array, work: _Work, used: tuple[bool, ...]) -> list[jax.Array]:
    tile, results = work.tile.giving(used), chosen(work.results, used)
    replaced = [work.shared + i for i in range(work.carried) if used[i]]
    isolate(tile, carried := [tile.parameters[i] for i in replaced])
    writer = Writer(tile, carried, [i >= work.shared for i in range(len(leaves) + len(results))])
    seconds = work.tiles * sum(map(_cost, tile.walk()))
    worthwhile = work.tiles if writer.host_calls else max(1, int(seconds / SECONDS_WORTH_A_THREAD))
    threads, shapes = (
        min(usable_cores(), work.tiles, worthwhile),
        [jax.eval_shape(_as_data, x) if is_key(x) else x for x in results],
    )
    aliases = {old: new for new, old in enumerate(replaced)}
    made = zip(_ffi.call(writer, shapes, aliases, work.tiles, threads, *map(_as_data, leaves)), results, strict=True)
    return [jax.random.wrap_key_data(x, dtype=result.dtype) if is_key(result) else x for x, result in made]


def _as_data(x: jax.Array) -> jax.Array:
    return jax.random.key_data(x) if is_key(x) else x


def _without_unused(wanted: list[bool], *others: Any) -> tuple[list[bool], Any]:
    """Results that nothing reads are not computed, as they would not be by XLA."""
    flags, eqn = iter(wanted), others[-1]  # later versions of JAX pass more before it
    params = eqn.params | {"used": tuple(used and next(flags) for used in eqn.params["used"])}
    pruned = eqn.replace(outvars=chosen(eqn.outvars, wanted), params=params) if any(wanted) else None
    return [any(wanted)] * len(eqn.invars), pruned


def _derivative(primals: Any, tangents: Any, **params: Any) -> Any:
    return jax.jvp(functools.partial(_on_xla, **params), primals, tuple(map(ad.instantiate_zeros, tangents)))


def _mapped(_: Any, leaves: Any, axes: Any, **params: Any) -> Any:
    if all(axis is None for axis in axes):
        return (results := _fused.bind(*leaves, **params)), [None] * len(results)
    return (results := jax.vmap(functools.partial(_on_xla, **params), tuple(axes))(*leaves)), [0] * len(results)


_fused = Primitive("fused")
_fused.multiple_results = True
_fused.def_impl(_on_xla)
_fused.def_abstract_eval(lambda *_, work, used: chosen(work.results, used))
mlir.register_lowering(_fused, mlir.lower_fun(_on_xla))
mlir.register_lowering(_fused, mlir.lower_fun(_in_machine_code), platform="cpu")
pe.dce_rules[_fused], ad.primitive_jvps[_fused] = _without_unused, _derivative
batching.fancy_primitive_batchers[_fused] = _mapped
