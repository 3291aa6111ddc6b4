"""A function of a batch's rows as one operation of XLA's, which runs it on all cores, a tile of rows at a time."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.interpreters import partial_eval as pe

from worldwright.core.trees import is_key
from worldwright.core.types import PyTree
from worldwright.native.backend import on_cpu
from worldwright.native.cores import usable_cores
from worldwright.native.fused import _ffi
from worldwright.native.fused._graph import Block, Unsupported, chosen
from worldwright.native.fused._tracing import block_of, isolate
from worldwright.native.fused._writer import Writer
from worldwright.native.threads import SECONDS_WORTH_A_THREAD

FEWEST_ROWS = 64  # a smaller batch is not worth compiling for
_TILES_PER_CORE = 2  # so that a quick thread can help a slow one
_TILE_ROWS = (32, 256)  # the least and the most: enough to fill vectors, and few enough to stay in a core's cache
_SECONDS_PER_ELEMENT = 1e-10  # of one operation


@dataclasses.dataclass(frozen=True, eq=False)
class _Work:
    whole: Callable[..., list[jax.Array]]  # of all the rows, for XLA
    tile: Block
    tiles: int
    shared: int  # how many of the first parameters have no rows
    carried: int  # how many of the next ones the first results replace
    results: list[Any]  # their abstract values, for all the rows


def over_tiles(fn: Callable[..., tuple[PyTree, PyTree]], shared: PyTree, carried: PyTree, given: PyTree) -> PyTree:
    """`fn(shared, carried, given)`, which gives the next `carried` and other results.

    All but `shared` have a leading axis of rows, and `fn` must be right for any share of them. Where it cannot be
    fused, on other devices, and under `vmap` or a derivative, XLA runs it as it is.
    """
    leaves, structure = jax.tree.flatten((shared, carried, given))
    first, count = len(jax.tree.leaves(shared)), len(jax.tree.leaves(carried))
    if (rows := len(leaves[first])) < FEWEST_ROWS or not on_cpu() or jax.config.values["jax_disable_jit"]:
        return fn(shared, carried, given)

    def whole(*leaves: jax.Array) -> PyTree:
        return fn(*structure.unflatten(leaves))

    size, avals = _tile_rows(rows), [jax.typeof(leaf) for leaf in leaves]
    jaxpr, shapes = jax.make_jaxpr(whole, return_shape=True)(*avals[:first], *_with_rows(size, avals[first:]))
    try:
        tile = block_of(jaxpr)
    except Unsupported:
        return fn(shared, carried, given)
    if not all(operation.params["call"].takes_tiles for operation in tile.walk() if operation.name == "host"):
        return fn(shared, carried, given)
    results = _with_rows(rows, jaxpr.out_avals)
    work = _Work(lambda *x: jax.tree.leaves(whole(*x)), tile, rows // size, first, count, results)
    # XLA would copy what only passes through.
    unchanged = {i: leaves[first + i] for i in range(count) if tile.results[i] == tile.parameters[first + i]}
    made = iter(_tiled.bind(*leaves, work=work, used=tuple(i not in unchanged for i in range(len(results)))))
    return jax.tree.structure(shapes).unflatten(
        unchanged[i] if i in unchanged else next(made) for i in range(len(results))
    )


def _tile_rows(rows: int) -> int:
    wanted = min(max(rows / usable_cores() / _TILES_PER_CORE, _TILE_ROWS[0]), _TILE_ROWS[1])
    divisors = [n for low in range(1, math.isqrt(rows) + 1) if rows % low == 0 for n in (low, rows // low)]
    return min(divisors, key=lambda n: abs(math.log(n / wanted)))


def _with_rows(rows: int, avals: Any) -> list[Any]:
    return [aval.update(shape=(rows, *aval.shape[1:])) for aval in avals]


def _on_xla(*leaves: jax.Array, work: _Work, used: tuple[bool, ...]) -> list[jax.Array]:
    return chosen(work.whole(*leaves), used)


def _on_threads(*leaves: jax.Array, work: _Work, used: tuple[bool, ...]) -> list[jax.Array]:
    tile, results = work.tile.giving(used), chosen(work.results, used)
    replaced = [work.shared + i for i in range(work.carried) if used[i]]
    isolate(tile, carried := [tile.parameters[i] for i in replaced])
    writer = Writer(tile, carried, [i >= work.shared for i in range(len(leaves) + len(results))])
    seconds = work.tiles * _SECONDS_PER_ELEMENT * sum(operation.outputs[0].size for operation in tile.walk())
    worthwhile = work.tiles if writer.host_calls else max(1, int(seconds / SECONDS_WORTH_A_THREAD))
    name, scratch = _ffi.register(
        writer, len(leaves), len(results), work.tiles, min(usable_cores(), work.tiles, worthwhile)
    )

    shapes = [jax.eval_shape(_as_data, result) for result in results]
    call = jax.ffi.ffi_call(
        name, [*shapes, scratch], input_output_aliases={old: new for new, old in enumerate(replaced)}
    )
    made = zip(call(*map(_as_data, leaves))[:-1], results, strict=True)
    return [jax.random.wrap_key_data(x, dtype=result.dtype) if is_key(result) else x for x, result in made]


def _as_data(x: jax.Array) -> jax.Array:
    return jax.random.key_data(x) if is_key(x) else x


def _without_unused(wanted: list[bool], eqn: Any) -> tuple[list[bool], Any]:
    """Results that nothing reads are not computed, as they would not be by XLA."""
    flags = iter(wanted)
    params = eqn.params | {"used": tuple(used and next(flags) for used in eqn.params["used"])}
    pruned = eqn.replace(outvars=chosen(eqn.outvars, wanted), params=params) if any(wanted) else None
    return [any(wanted)] * len(eqn.invars), pruned


def _derivative(primals: Any, tangents: Any, **params: Any) -> Any:
    return jax.jvp(functools.partial(_on_xla, **params), primals, tuple(map(ad.instantiate_zeros, tangents)))


def _mapped(_: Any, leaves: Any, axes: Any, **params: Any) -> Any:
    if all(axis is None for axis in axes):
        return (results := _tiled.bind(*leaves, **params)), [None] * len(results)
    return (results := jax.vmap(functools.partial(_on_xla, **params), tuple(axes))(*leaves)), [0] * len(results)


_tiled = Primitive("tiled")
_tiled.multiple_results = True
_tiled.def_impl(_on_xla)
_tiled.def_abstract_eval(lambda *_, work, used: chosen(work.results, used))
mlir.register_lowering(_tiled, mlir.lower_fun(_on_xla))
mlir.register_lowering(_tiled, mlir.lower_fun(_on_threads), platform="cpu")
pe.dce_rules[_tiled], ad.primitive_jvps[_tiled] = _without_unused, _derivative
batching.fancy_primitive_batchers[_tiled] = _mapped
