"""The machine for CPUs: a program becomes machine code that takes eight rows at once, one in each SIMD lane.

No lane reads another, so a row's result does not depend on its neighbours or on the size of the batch.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import PyTreeDef

from worldwright.core.types import PyTree
from worldwright.native.host import Shortcut
from worldwright.native.machine_code import address_of, engine_for
from worldwright.native.rows import RowMapper
from worldwright.native.simd._assembly import FLAGS, INTEGER, NUMBERS, Code, Operand, Value, text
from worldwright.native.simd.language import Links, Live, Machine, Solve, T, Table, is_vec, record_structure
from worldwright.native.simd.vectors import LANES

_NEGLIGIBLE = 1e-30  # smaller results become 0, since XLA's threads flush denormals and ours do not


@dataclasses.dataclass
class _Table:
    machine: "_Lanes"
    count: int
    record: PyTreeDef
    columns: list[tuple[int, int]]  # where each number of the first record lies, and the stride to the next
    argument: int | None = None  # if it lies in an argument; otherwise it is in scratch memory

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: Value) -> PyTree:
        m = self.machine
        if isinstance(index, Value) and index.kind == NUMBERS:
            return self.record.unflatten(m.gather(self, index))
        start = 0 if self.argument is None else m.staged[self.argument]
        return self.record.unflatten(
            m.code.load("%scratch", NUMBERS, index * stride + (start + first)) for first, stride in self.columns
        )

    def __setitem__(self, index: Value, record: PyTree) -> None:
        for (first, stride), number in zip(self.columns, jax.tree.leaves(record), strict=True):
            self.machine.code.store("%scratch", NUMBERS, index * stride + first, number)


class _Lanes(Machine):
    def __init__(self, sizes: Sequence[int]) -> None:
        self.code, self.scratch, self._sizes = Code(), 0, sizes
        self.staged: list[int] = []  # by argument, where scratch memory holds a copy in lanes; the last has none
        self._rows: list[list[Value]] = []  # by argument and lane, where the row's numbers start

    def choose(self, flag: Value, a: Operand, b: Operand) -> Value:
        return self.code.value(NUMBERS, f"select {FLAGS} {flag}, {NUMBERS} {text(a)}, {NUMBERS} {text(b)}")

    def sqrt(self, x: Value) -> Value:
        return self.code.call("sqrt", x)

    def floor(self, x: Value) -> Value:
        return self.code.call("floor", x)

    def number(self, index: Value) -> Value:
        return self.code.vector([self.code.value("float", f"sitofp i64 {index} to float")] * LANES)

    def pick(self, values: Sequence[int], index: Value) -> Value:
        return self.code.load(self.code.constant(values), INTEGER, index)

    def each(self, count: int, make: Callable[[Value], PyTree]) -> _Table:
        tables = []

        def fill(index: Value) -> None:
            records = made if isinstance(made := make(index), list) else [made]
            tables.append(table := self._new_table(count * len(records), jax.tree.structure(records[0])))
            for place, record in enumerate(records):
                table[index * len(records) + place] = record

        self._times(count, fill)
        return tables[0]

    def join(self, tables: Sequence[_Table]) -> _Table:
        if len(tables) == 1:
            return tables[0]
        whole, start = self._new_table(sum(map(len, tables)), tables[0].record), 0
        for table in tables:
            self._times(len(table), lambda i, table=table, start=start: whole.__setitem__(i + start, table[i]))
            start += len(table)
        return whole

    def fold(self, count: Operand, step: Callable[[Value, T], T], carried: T) -> T:
        def advance(index: Value, *numbers: Value) -> list[Value]:
            return [index + 1, *_numbers(step(index, _refilled(carried, numbers)))]

        first: list[Operand] = [0, *_numbers(carried)]
        _, *last = self.code.while_loop(lambda index, *_: self.code.below(index, count), advance, first)
        return _refilled(carried, last)

    def loop(self, going: Callable[[T], Value], step: Callable[[T], T], carried: T) -> T:
        flags = []

        def test(*numbers: Value) -> Value:
            flags.append(going(_refilled(carried, numbers)))
            return self.code.any(flags[0])

        def advance(*numbers: Value) -> list[Value]:
            return self.where(flags[0], _numbers(step(_refilled(carried, numbers))), list(numbers))

        return _refilled(carried, self.code.while_loop(test, advance, _numbers(carried)))

    def when(self, flag: Value, make: Callable[[], T], otherwise: T) -> T:
        skipped = _numbers(otherwise)
        made = self.code.branch(self.code.any(flag), lambda: self.where(flag, _numbers(make()), skipped), skipped)
        return _refilled(otherwise, made)

    def sweep(
        self, links: Links, solve: Solve, nodes: Table, memory: Table = None, live: Live = None
    ) -> tuple[Table, Table]:
        order = list(zip(*(links.indices(link) for one in links.rounds for link in one), strict=True))

        def one_link(turn: Value) -> None:
            def work() -> list[Value]:
                a, b, new_a, new_b = (self.pick(column, turn) for column in order[1:])
                nodes[new_a], nodes[new_b], kept = solve(link, nodes[a], nodes[b], memory and memory[link])
                if memory:
                    memory[link] = kept
                return []

            link = self.pick(order[0], turn)
            self.code.branch(self.code.any(live(link)), work) if live else work()

        self._times(len(links.a), one_link)
        return nodes, memory

    def gather(self, table: _Table, place: Value) -> list[Value]:
        """The record at a different place in each lane, read straight from the argument."""
        assert table.argument is not None
        code = self.code
        place = self.minimum(self.choose(place > 0.0, place, 0.0), table.count - 1.0)  # even NaN is then in range
        places = [code.value(INTEGER, f"fptosi float {code.lane(place, lane)} to i64") for lane in range(LANES)]
        rows = list(zip(self._rows[table.argument], places, strict=True))
        return [
            code.vector([code.load(row, "float", at * stride + first) for row, at in rows])
            for first, stride in table.columns
        ]

    def write(self, program: Callable[..., Sequence[_Table]], tables: Sequence[_Table]) -> list[PyTree]:
        """Write the loop over tiles of rows, and give the shapes of the program's results."""
        code, shapes = self.code, list[PyTree]()

        def tile(first: Value) -> list[Value]:
            last = Value(code, INTEGER, "%stop") - 1  # spare lanes repeat it
            rows = [first + lane for lane in range(LANES)]
            rows = [code.value(INTEGER, f"select i1 {code.below(row, last)}, i64 {row}, i64 {last}") for row in rows]
            for argument, size in enumerate(self._sizes):
                index = code.address("%index", INTEGER, Value(code, INTEGER, "%rows") * argument)
                own = [code.load(index, INTEGER, row) * size for row in rows]
                self._rows.append([code.address(f"%in{argument}", "float", start) for start in own])
            for argument in range(len(self._sizes) - 1):
                self._stage(argument)
            made = program(self, *tables)
            shapes.extend(_shapes(table) for table in made)
            self._write_results(made, rows)
            return [first + LANES]

        code.while_loop(lambda first: code.below(first, "%stop"), tile, [Value(code, INTEGER, "%start")])
        return shapes

    def _stage(self, argument: int) -> None:
        code, start = self.code, self._reserve(self._sizes[argument])
        self.staged.append(start)

        def copy(index: Value) -> None:
            numbers = code.vector([code.load(row, "float", index) for row in self._rows[argument]])
            code.store("%scratch", NUMBERS, index + start, numbers)

        self._times(self._sizes[argument], copy)

    def _write_results(self, tables: Sequence[_Table], rows: Sequence[Value]) -> None:
        code, places = self.code, list[int]()
        for table in tables:
            for part in jax.tree.leaves(table.record.unflatten(range(len(table.columns))), is_leaf=is_vec):
                columns = [table.columns[column] for column in jax.tree.leaves(part)]
                places += [first + stride * i for i in range(len(table)) for first, stride in columns]
        starts = [code.address("%out", "float", row * len(places)) for row in rows]

        def copy(index: Value) -> None:
            numbers = code.load("%scratch", NUMBERS, self.pick(places, index))
            numbers = self.choose(abs(numbers) < _NEGLIGIBLE, 0.0, numbers)
            for lane, start in enumerate(starts):
                code.store(start, "float", index, code.lane(numbers, lane))

        self._times(len(places), copy)

    def _times(self, count: int, do: Callable[..., None]) -> None:
        self.fold(count, lambda index, _: do(index), None)

    def _reserve(self, size: int) -> int:
        self.scratch += size
        return self.scratch - size

    def _new_table(self, count: int, record: PyTreeDef) -> _Table:
        start, width = self._reserve(count * record.num_leaves), record.num_leaves
        return _Table(self, count, record, [(start + column, width) for column in range(width)])


def _numbers(tree: PyTree) -> list[Value]:
    """What a loop has to carry. Tables change in place."""
    return [leaf for leaf in jax.tree.leaves(tree) if not isinstance(leaf, _Table)]


def _refilled(tree: PyTree, numbers: Sequence[Value]) -> PyTree:
    remaining = iter(numbers)
    return jax.tree.map(lambda leaf: leaf if isinstance(leaf, _Table) else next(remaining), tree)


def _shapes(table: _Table) -> PyTree:
    def shape(part: PyTree) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((len(table), 2) if is_vec(part) else (len(table),), np.float32)

    return jax.tree.map(shape, table.record.unflatten(range(len(table.columns))), is_leaf=is_vec)


def run_on_lanes(program: Any, groups: Sequence[Sequence[PyTree]]) -> list[PyTree]:
    """As `run_on_arrays`, but each group of records crosses to the host as one array, which saves microseconds.

    The last group may be large: it is never copied, and can be read only at a Number.
    """
    leaves, structure = jax.tree.flatten(groups)
    mapper, shapes = _compiled(program, structure, tuple(leaf.shape for leaf in leaves))
    (flat,) = mapper(*(jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(group)]) for group in groups))
    parts = iter(jnp.split(flat, np.cumsum([shape.size for shape in jax.tree.leaves(shapes)])[:-1]))
    return jax.tree.map(lambda shape: next(parts).reshape(shape.shape), shapes)


@functools.lru_cache(maxsize=256)
def _compiled(
    program: Any, structure: PyTreeDef, shapes: tuple[tuple[int, ...], ...]
) -> tuple[RowMapper, list[PyTree]]:
    groups = structure.unflatten(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes)
    machine, tables = _Lanes([sum(leaf.size for leaf in jax.tree.leaves(group)) for group in groups]), []
    for argument, group in enumerate(groups):
        start = 0
        for record in group:
            columns = []
            for leaf in jax.tree.leaves(record):
                width = math.prod(leaf.shape[1:])
                columns += [(start + column, width) for column in range(width)]
                start += leaf.size
            tables.append(_Table(machine, leaf.shape[0], record_structure(record), columns, argument))
    results = machine.write(program, tables)
    inputs = [f"%in{argument}" for argument in range(len(groups))]
    function = machine.code.compile(["%start", "%stop", "%rows"], ["%index", "%scratch", "%out", *inputs])
    scratch_size = (machine.scratch + 2) * LANES

    def body(start: int, stop: int, index: np.ndarray, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        scratch = np.empty(scratch_size, np.float32)
        index_at, scratch_at, *others = (array.ctypes.data for array in (index, scratch, *outputs, *inputs))
        function(start, stop, index.shape[1], index_at, scratch_at + -scratch_at % 64, *others)
        program.inspect(outputs[0][start:stop])

    output = jax.ShapeDtypeStruct((sum(shape.size for shape in jax.tree.leaves(results)),), np.float32)
    function.caller = engine_for(_caller(address_of(function), len(groups), output.size, program.warns))
    shortcut = Shortcut(function.caller.get_function_address("call"), 4 * scratch_size)
    return RowMapper(body, [output], [1] * len(groups), LANES, shortcut), results


def _caller(function: int, inputs: int, width: int, warns: bool) -> str:
    """A `Shortcut` to a program. If that `warns`, a row whose last number is not 0 sends it back to Python."""
    loads = (
        f"%at{i} = getelementptr ptr, ptr %arrays, i64 {i}\n%x{i} = load ptr, ptr %at{i}" for i in range(inputs + 1)
    )
    arguments = ", ".join(["ptr %index", "ptr %scratch", *(f"ptr %x{i}" for i in (inputs, *range(inputs)))])
    return "\n".join(
        [
            "define i64 @call(i64 %rows, ptr %index, ptr %scratch, ptr %arrays) {\nstart:",
            *loads,
            f"""call void inttoptr (i64 {function} to ptr)(i64 0, i64 %rows, i64 %rows, {arguments})
br i1 {int(warns)}, label %look, label %well
look:
%row = phi i64 [0, %start], [%next, %go_on]
%last = getelementptr [{width} x float], ptr %x{inputs}, i64 %row, i64 {width - 1}
%number = load float, ptr %last
%zero = fcmp oeq float %number, 0.0
br i1 %zero, label %go_on, label %amiss
go_on:
%next = add i64 %row, 1
%more = icmp ult i64 %next, %rows
br i1 %more, label %look, label %well
well:
ret i64 0
amiss:
ret i64 1
}}""",
        ]
    )
