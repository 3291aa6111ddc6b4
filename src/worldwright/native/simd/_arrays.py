"""The machine that is plain JAX: `vmap` where work is independent, and `lax` loops where it is not."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike

from worldwright.core.types import PyTree
from worldwright.native.simd.language import Links, Live, Machine, Solve, T, Table, is_vec, record_structure


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Table:
    rows: jax.Array  # float32[records, numbers]
    record: PyTreeDef = dataclasses.field(metadata={"static": True})

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: jax.Array) -> PyTree:
        row = self.rows.at[jnp.asarray(index).astype(jnp.int32)].get(mode="clip", wrap_negative_indices=False)
        return self.record.unflatten(jnp.unstack(row))


def _row(record: PyTree) -> jax.Array:
    return jnp.stack(jax.tree.leaves(_floats(record)), axis=-1)


def _floats(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: np.float32(x) if isinstance(x, float) else x, tree)


class _Arrays(Machine):
    def choose(self, flag: ArrayLike, a: ArrayLike, b: ArrayLike) -> jax.Array:
        return lax.select(flag, *_floats((a, b)))

    def sqrt(self, x: ArrayLike) -> jax.Array:
        return self.choose(x == 0, 0.0, lax.sqrt(self.choose(x == 0, 1.0, x)))  # its slope at 0 would spread NaN

    def floor(self, x: ArrayLike) -> jax.Array:
        return lax.floor(x)

    def number(self, index: jax.Array) -> jax.Array:
        return jnp.asarray(index, jnp.float32)

    def pick(self, values: Sequence[int], index: jax.Array) -> jax.Array:
        return jnp.asarray(np.array(values, np.int32)).at[index].get(mode="clip", wrap_negative_indices=False)

    def each(self, count: int, make: Callable[[ArrayLike], PyTree]) -> _Table:
        def rows(index: ArrayLike) -> _Table:
            records = made if isinstance(made := make(index), list) else [made]
            return _Table(jnp.stack([_row(record) for record in records]), jax.tree.structure(records[0]))

        table = jax.vmap(rows)(np.arange(count, dtype=np.int32))
        return _Table(table.rows.reshape(-1, table.rows.shape[-1]), table.record)

    def join(self, tables: Sequence[_Table]) -> _Table:
        return _Table(jnp.concatenate([table.rows for table in tables]), tables[0].record)

    def fold(self, count: int | jax.Array, step: Callable[[jax.Array, T], T], carried: T) -> T:
        return lax.fori_loop(np.int32(0), np.int32(count) if isinstance(count, int) else count, step, _floats(carried))

    def loop(self, going: Callable[[T], jax.Array], step: Callable[[T], T], carried: T) -> T:
        return lax.while_loop(going, step, _floats(carried))

    def when(self, flag: jax.Array, make: Callable[[], T], otherwise: T) -> T:
        return self.where(flag, make(), otherwise)

    def sweep(
        self, links: Links, solve: Solve, nodes: Table, memory: Table = None, live: Live = None
    ) -> tuple[Table, Table]:
        width, idle = max(map(len, links.rounds)), (len(links.a), *[links.sink] * 4)
        rounds = np.array([[*map(links.indices, one), *[idle] * (width - len(one))] for one in links.rounds], np.int32)

        def one_round(tables: tuple[Table, Table], rows: PyTree) -> tuple[tuple[Table, Table], None]:
            nodes, memory = tables

            def one_link(row: jax.Array) -> tuple[jax.Array, PyTree]:
                link, first, second = row[:3]
                a, b, kept = solve(link, nodes[first], nodes[second], memory and memory[link])
                return jnp.stack([_row(a), _row(b)]), memory and _row(kept)

            moved, kept = jax.vmap(one_link)(rows)
            nodes = _Table(nodes.rows.at[rows[:, 3:]].set(moved), nodes.record)
            return (nodes, memory and _Table(memory.rows.at[rows[:, 0]].set(kept, mode="drop"), memory.record)), None

        return lax.scan(one_round, (nodes, memory), rounds)[0]


def run_on_arrays(program: Callable[..., Sequence[Table]], records: Sequence[PyTree]) -> list[PyTree]:
    """The tables that `program` makes from `records`. Outside it a table is a record of [n] and [n, 2] arrays."""

    def table(record: PyTree) -> _Table:
        return _Table(jnp.column_stack(jax.tree.leaves(record)), record_structure(record))

    def columns(table: _Table) -> PyTree:
        record = table.record.unflatten(jnp.unstack(table.rows, axis=1))
        return jax.tree.map(lambda x: _row(x) if is_vec(x) else x, record, is_leaf=is_vec)

    return [columns(made) for made in program(_Arrays(), *map(table, records))]
