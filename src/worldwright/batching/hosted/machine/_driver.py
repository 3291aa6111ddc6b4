"""What `Shard` does with one row, in the Python that is compiled: it reads an action, steps, and writes the outcome."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.compiler.intrinsics import (
    block_at,
    cast,
    copy_bytes,
    defines,
    each,
    fold,
    leave,
    load,
    make,
    root,
    store,
)
from worldwright.compiler.library.numpy.arrays import array_class, dense_strides, product
from worldwright.compiler.library.numpy.conversion import fill
from worldwright.compiler.models import Plain, Static, Value, inline, replaces, specialised, stays_inside
from worldwright.core.spaces.plain import NUMBERS
from worldwright.core.stateful import takes
from worldwright.sources.infos import Share

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True

# An action's record, by word. Its leaves follow, each from a whole word on.
MODE, ARGUMENT, LEAVES = range(3)  # the argument is a seed, or the position to move from
STEP, RESET, SAVE, MOVE = range(4)
# The outputs, by word: addresses of arrays with a row each, and sizes. Each observation's leaf then has two blocks.
NUMBERS_AT, WIDTH, DEFAULTS, STANDING, MOVES, NAMES, NAMES_MASK, LISTED, NAMED, LATEST, LAST, EXTRA, MARKS = range(13)
BY_STEP, BY_EPISODE, EPISODES, COLUMNS = range(13, 17)
ANY_NUMBER, NOT_BINARY, WAS_READ = 1, 2, 4  # the marks of a name in `info`, by what its readings have been
NEW_NAME = "gives a name in `info` for the first time"
NAME_FACTOR = 1000003
_NAN = float("nan")


def outline(space: Any, sizes: list[int], is_action: bool) -> tuple[Any, ...]:
    """A space as nested constants. A leaf gets its number, or an action's its offset. `sizes` collects theirs."""
    if isinstance(space, Mapping):
        return "dict", tuple((key, outline(space[key], sizes, is_action)) for key in sorted(space.keys()))
    if isinstance(space, spaces.Tuple):
        return "tuple", tuple((at, outline(part, sizes, is_action)) for at, part in enumerate(space))
    place = 8 * LEAVES + sum(sizes) if is_action else len(sizes)
    sizes.append(-(-space.dtype.itemsize * int(np.prod(space.shape)) // 8) * 8)
    return "int" if isinstance(space, spaces.Discrete) else "array", place, space.dtype, space.shape


@replaces(takes)
@inline
def _takes(method: Value, parameter: Static) -> bool:
    return fold(takes, method.__func__, parameter)


def advance(observation: Static, action: Static, outputs: int, row: int, record: int) -> None:
    mode, parts, seed = load(int, record, 8 * MODE), root().row, load(int, record, 8 * ARGUMENT)
    if mode in (STEP, MOVE):
        chosen = _action(action, record)
        if mode == MOVE:
            return _move(observation, outputs, row, parts.positions, seed, chosen)
        if not _step(observation, outputs, row, parts, chosen):
            return _count(outputs, row, False)
    elif mode == SAVE:
        if parts.positions is not None:
            parts.positions.restart()
        return None
    seen, info = parts.env.reset(seed=seed if mode == RESET else None)
    if not isinstance(info, Mapping):
        leave("returns something from reset that is not (obs, info)")
    _write(observation, seen, outputs, row, False)
    named = _get(outputs, NAMED)
    for at in range(8 * named * row, 8 * named * (row + 1), 8):
        store(_get(outputs, LAST), at, load(float, _get(outputs, LATEST), at))
        store(_get(outputs, LATEST), at, _NAN)
    return _count(outputs, row, True) if mode == STEP else None


def _count(outputs: int, row: int, ended: Plain) -> None:
    """Add a step's readings to the row's sums. It comes last, since a step that leaves is taken again."""
    first, end = 8 * _get(outputs, NAMED) * row, 8 * _get(outputs, NAMED) * (row + 1)
    for at in range(first + 8 * _get(outputs, LISTED), end, 8):
        _add(_get(outputs, BY_STEP), at, load(float, _get(outputs, EXTRA), at))
        store(_get(outputs, EXTRA), at, _NAN)
    if ended:
        store(_get(outputs, EPISODES), 8 * row, load(int, _get(outputs, EPISODES), 8 * row) + 1)
        for at in range(first, end, 8):
            _add(_get(outputs, BY_EPISODE), at, load(float, _get(outputs, LAST), at))


@inline
def _add(sums: int, at: int, value: float) -> None:
    if value == value:
        store(sums, 2 * at, load(float, sums, 2 * at) + value)
        store(sums, 2 * at + 8, load(float, sums, 2 * at + 8) + 1.0)


@inline
def _get(outputs: int, word: int) -> int:
    return load(int, outputs, 8 * word)


@stays_inside
def _step(observation: Static, outputs: int, row: int, parts: Value, chosen: Value) -> bool:
    mover = None if parts.player is None else parts.player()
    seen, reward, terminated, truncated, info = parts.env.step(chosen)
    width, ended, cut = _get(outputs, WIDTH), bool(terminated), bool(truncated)
    numbers = _get(outputs, NUMBERS_AT) + 8 * width * row
    for at in range(24, 8 * width, 8):
        store(numbers, at, load(float, _get(outputs, DEFAULTS), at))
    store(numbers, 0, float(reward))
    store(numbers, 8, float(ended))
    store(numbers, 16, float(cut and not ended))
    _write(observation, seen, outputs, row, True)
    if info:
        _read(info, 0, outputs, row)
    if parts.player is not None:
        store(numbers, 8 * width - 8, float(parts.player() != mover))
    if parts.team is not None:
        at = _get(outputs, STANDING) + 32 * len(parts.team.standing.reward) * row
        for values in parts.team.standing:
            for value in values:
                store(at, 0, float(value))
                at += 8
    return ended or cut


def _move(observation: Static, outputs: int, row: int, positions: Value, position: int, chosen: Value) -> None:
    if positions is not None:
        seen, *numbers = positions.step(position, chosen)
        _write(observation, seen, outputs, row, False)
        at = _get(outputs, MOVES) + 40 * row
        for number in numbers:
            store(at, 0, float(number))
            at += 8


@inline
def _action(space: Static, record: int) -> Value:
    if space[0] == "tuple":
        return each(lambda part: _action(part[1], record), space[1])
    if space[0] == "dict":
        parts = {}
        for key, part in space[1]:
            parts[key] = _action(part, record)
        return parts
    kind, offset, dtype, shape = space
    if kind == "int":
        return cast(int, load(dtype.type, record, offset))
    made: Value = np.empty(shape, dtype)
    copy_bytes(made.block, 0, record, offset, product(shape) * dtype.itemsize)
    return made


@inline
def _write(space: Static, value: Value, outputs: int, row: int, final: Static) -> None:
    """To the observations, and if it is `final` to the final observations too."""
    if space[0] == "dict" or space[0] == "tuple":
        for key, part in space[1]:
            _write(part, value[key], outputs, row, final)
    else:
        _, column, dtype, shape = space
        block, size = block_at(_get(outputs, COLUMNS + 2 * column)), product(shape) * dtype.itemsize
        fill(
            make(
                fold(array_class, dtype, len(shape)), block, row * size, *shape, *dense_strides(shape, dtype.itemsize)
            ),
            value,
        )
        if final:
            copy_bytes(block_at(_get(outputs, COLUMNS + 2 * column + 1)), row * size, block, row * size, size)


def _read(info: Value, path: int, outputs: int, row: int) -> None:
    """As `numbers_in`. A name is known by the hash of the keys that lead to it."""
    for key, value in info.items():
        if isinstance(value, (*NUMBERS, dict)) or (defines(value, "shape") and len(value.shape) == 0):
            name = path * NAME_FACTOR ^ hash(key if type(key) is str else format(key))
            if isinstance(value, dict):
                _read(value, name, outputs, row)
            else:
                _note(value, name, outputs, row)


@specialised
def _note(given: Value, name: int, outputs: int, row: int) -> None:
    value = given if isinstance(given, NUMBERS) else given.item()
    if isinstance(value, NUMBERS):
        _record(float(value), isinstance(value, bool | np.bool_ | Share), name, outputs, row)


def _record(value: float, is_flag: bool, name: int, outputs: int, row: int) -> None:
    if value != value:
        return
    at, mask, names = name, _get(outputs, NAMES_MASK), _get(outputs, NAMES)
    while (column := load(int, names, 16 * (at & mask) + 8)) >= 0 and load(int, names, 16 * (at & mask)) != name:
        at += 1
    if column < 0:
        leave(NEW_NAME)
    place = 8 * (_get(outputs, NAMED) * row + column)
    store(_get(outputs, LATEST), place, value)
    if column < _get(outputs, LISTED):
        store(_get(outputs, NUMBERS_AT), 8 * (_get(outputs, WIDTH) * row + 3 + column), value)
    else:
        store(_get(outputs, EXTRA), place, value)
    marks = WAS_READ | (0 if is_flag else ANY_NUMBER if value == 0 or value == 1 else ANY_NUMBER | NOT_BINARY)
    if marks & ~(known := load(int, _get(outputs, MARKS), 8 * column)):
        store(_get(outputs, MARKS), 8 * column, known | marks)
