"""Python's `random`. Only its generator is here: its distributions are compiled from Python's own source."""

import random
import struct
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    address,
    call_c,
    cast,
    clone,
    leave,
    load,
    new,
    raw,
    read,
    slots,
    store,
    writable,
    write,
)
from worldwright.compiler.library.numbers import as_index
from worldwright.compiler.models import (
    ROW_COPIES,
    Block,
    Container,
    Raw,
    Slots,
    Symbol,
    Untyped,
    Value,
    inline,
    models,
    replaces,
    resolves,
)

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True
WORDS = 624
TWISTER_BYTES = 4 * WORDS + 4  # the Mersenne Twister's words, and the position among them, as NumPy lays them out
NEXT_WORD, NEXT_DOUBLE = Symbol("bits:MT19937.next_uint32"), Symbol("bits:MT19937.next_double")
ROW_COPIES[id(random.random.__self__)] = "python_random"


@resolves("bits")
def _bit_generator_function(name: str) -> int:
    generator, _, function = name.partition(".")
    pointer = getattr(getattr(np.random, generator)(0).ctypes, function)
    return int(np.frombuffer(pointer, np.intp)[0])


@inline
def _word(state: Value, at: int) -> int:
    return cast(int, load(np.uint32, state, 4 * at))


@inline
def _set_word(state: Value, at: int, word: int) -> None:
    store(state, 4 * at, cast(np.uint32, word))


def seeded_twister(seed: int) -> Value:
    """Matsumoto and Nishimura's seeding from one word."""
    state, word = raw(TWISTER_BYTES), seed
    for at in range(WORDS):
        _set_word(state, at, word)
        word = (1812433253 * (word ^ word >> 30) + at + 1) & 0xFFFFFFFF
    _set_word(state, WORDS, WORDS)
    return state


def _twister_from_key(seed: int) -> Value:
    """Their seeding from an array, here of one or two words."""
    state, length, at = seeded_twister(19650218), 1 + (seed >> 32 > 0), 1
    for turn in range(2 * WORDS - 1):
        before = _word(state, at - 1)
        if turn < WORDS:
            part = turn % length
            _set_word(state, at, (_word(state, at) ^ (before ^ before >> 30) * 1664525) + (seed >> 32 * part) + part)
        else:
            _set_word(state, at, (_word(state, at) ^ (before ^ before >> 30) * 1566083941) - at)
        at += 1
        if at == WORDS:
            _set_word(state, 0, _word(state, WORDS - 1))
            at = 1
    _set_word(state, 0, 0x80000000)
    return state


@models(random.Random)
class Random(Container):
    state: Block
    spare: Block  # `gauss` makes two numbers at a time
    inherits_source = True

    @staticmethod
    def contents(obj: Any) -> dict[Any, Any]:
        return {"spare": [None, 0.0]}

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return Raw(struct.pack(f"{WORDS + 1}I", *obj.getstate()[1])), Slots([obj.gauss_next])

    @classmethod
    def blank(cls) -> Any:
        return random.Random(0)

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> None:
        obj.setstate((obj.VERSION, tuple(fields[0].view(np.uint32).tolist()), fields[1][0]))

    @property
    def gauss_next(self: Value) -> Value:
        return read(self, "spare", self.spare, 0)

    @gauss_next.setter
    def gauss_next(self: Value, value: Value) -> None:
        writable(self)
        write(self, "spare", self.spare, 0, value)

    def random(self: Untyped) -> float:
        writable(self)
        return call_c(NEXT_DOUBLE, float, address(self.state))

    def getrandbits(self: Untyped, k: Value) -> int:
        writable(self)
        if not 0 < (bits := as_index(k)) < 64:
            return 0 if bits == 0 else leave("draws more than 63 bits")
        low = cast(int, call_c(NEXT_WORD, np.uint32, address(self.state)))
        if bits <= 32:
            return low >> 32 - bits
        return cast(int, call_c(NEXT_WORD, np.uint32, address(self.state))) >> 64 - bits << 32 | low

    def seed(self: Value, a: Value = None) -> None:
        if type(a) is not int:
            leave("seeds `random` with something that is not a whole number")
        self.gauss_next, self.state = None, _twister_from_key(abs(a))

    @inline
    def __copy__(self: Value) -> Value:
        made = clone(self)
        made.state, made.spare = clone(self.state), slots(1)
        made.gauss_next = self.gauss_next
        return made

    def _deepen(self: Value, memo: Value) -> None:
        pass


@replaces(random.Random)
@inline
def new_random(x: Value = None) -> Value:
    made = new(Random)
    made.spare = slots(1)
    made.seed(x)
    return made
