"""The machine that is plain JAX: `vmap` where work is independent, and `lax` loops where it is not."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from worldwright.envs.physics2d._machine.language import Links, Machine, Vec


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Table:
    rows: jax.Array  # float32[records, numbers]
    record: Any = dataclasses.field(metadata={"static": True})  # a treedef

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        row = self.rows.at[jnp.asarray(index).astype(jnp.int32)].get(mode="clip", wrap_negative_indices=False)
        return self.record.unflatten(jnp.unstack(row))


def _row(record: Any) -> jax.Array:
    return jnp.stack(jax.tree.leaves(_floats(record)), axis=-1)


def _floats(tree: Any) -> Any:
    return jax.tree.map(lambda x: np.float32(x) if isinstance(x, float) else x, tree)


class _Arrays(Machine):
    def choose(self, flag: Any, a: Any, b: Any) -> Any:
        return lax.select(flag, *_floats((a, b)))

    def sqrt(self, x: Any) -> Any:
        return self.choose(x == 0, 0.0, lax.sqrt(self.choose(x == 0, 1.0, x)))  # its slope at 0 would spread NaN

    def floor(self, x: Any) -> Any:
        return lax.floor(x)

    def number(self, index: Any) -> Any:
        return jnp.asarray(index, jnp.float32)

    def pick(self, values: Sequence[int], index: Any) -> Any:
        return jnp.asarray(np.array(values, np.int32)).at[index].get(mode="clip", wrap_negative_indices=False)

    def each(self, count: int, make: Callable[[Any], Any]) -> _Table:
        def rows(index: Any) -> _Table:
            records = made if isinstance(made := make(index), list) else [made]
            return _Table(jnp.stack([_row(record) for record in records]), jax.tree.structure(records[0]))

        table = jax.vmap(rows)(np.arange(count, dtype=np.int32))
        return _Table(table.rows.reshape(-1, table.rows.shape[-1]), table.record)

    def join(self, tables: Sequence[_Table]) -> _Table:
        return _Table(jnp.concatenate([table.rows for table in tables]), tables[0].record)

    def fold(self, count: Any, step: Callable[[Any, Any], Any], carried: Any) -> Any:
        return lax.fori_loop(np.int32(0), np.int32(count) if isinstance(count, int) else count, step, _floats(carried))

    def loop(self, going: Callable[[Any], Any], step: Callable[[Any], Any], carried: Any) -> Any:
        return lax.while_loop(going, step, _floats(carried))

    def when(self, flag: Any, make: Callable[[], Any], otherwise: Any) -> Any:
        return self.where(flag, make(), otherwise)

    def sweep(self, links: Links, solve: Any, bodies: Any, memory: Any = None, live: Any = None) -> tuple[Any, Any]:
        width, idle = max(map(len, links.rounds)), (len(links.a), *[links.sink] * 4)
        rounds = np.array([[*map(links.row, one), *[idle] * (width - len(one))] for one in links.rounds], np.int32)

        def one_round(tables: tuple[Any, Any], rows: Any) -> tuple[tuple[Any, Any], None]:
            bodies, memory = tables

            def one_link(row: jax.Array) -> tuple[jax.Array, Any]:
                a, b, kept = solve(row[0], bodies[row[1]], bodies[row[2]], memory and memory[row[0]])
                return jnp.stack([_row(a), _row(b)]), memory and _row(kept)

            moved, kept = jax.vmap(one_link)(rows)
            bodies = _Table(bodies.rows.at[rows[:, 3:]].set(moved), bodies.record)
            return (bodies, memory and _Table(memory.rows.at[rows[:, 0]].set(kept, mode="drop"), memory.record)), None

        return lax.scan(one_round, (bodies, memory), rounds)[0]


def run_on_arrays(program: Callable[..., Sequence[Any]], records: Sequence[Any]) -> list[Any]:
    """The tables that `program` makes from `records`. Outside it a table is a record of [n] and [n, 2] arrays."""

    def table(record: Any) -> _Table:
        example = jax.tree.map(lambda x: Vec(0, 0) if x.ndim == 2 else 0, record)
        return _Table(jnp.column_stack(jax.tree.leaves(record)), jax.tree.structure(example))

    def columns(table: _Table) -> Any:
        record = table.record.unflatten(jnp.unstack(table.rows, axis=1))
        return jax.tree.map(lambda x: _row(x) if is_vec(x) else x, record, is_leaf=is_vec)

    def is_vec(part: Any) -> bool:
        return isinstance(part, Vec)

    return [columns(made) for made in program(_Arrays(), *map(table, records))]
