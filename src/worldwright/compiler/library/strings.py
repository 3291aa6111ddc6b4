"""Strings, as blocks of code points, and bytes. Case and classes of characters are compiled for ASCII alone."""

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    address,
    block_of,
    call_c,
    cast,
    copy_bytes,
    decayed,
    fold,
    forget,
    is_label,
    leave,
    load,
    make,
    raw,
    store,
    string_of,
    tuple_item,
)
from worldwright.compiler.layout import STRING_HASH, STRING_LENGTH, STRING_TEXT
from worldwright.compiler.library.numbers import as_index, checked_product
from worldwright.compiler.library.tuples import position, span
from worldwright.compiler.models import (
    Plain,
    Record,
    Static,
    Symbol,
    Value,
    consumes,
    helper,
    inline,
    models,
    replaces,
    resolves,
    specialised,
)

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True
_ASCII = tuple(map(chr, range(128)))
_HASH_BYTES = Symbol("hashing:bytes")
_BLANKS = " \t\n\r\x0b\x0c\x1c\x1d\x1e\x1f"


@resolves("hashing")
def _hash_function(name: str) -> int:
    """The function with which this process hashes strings, so that sets of them have Python's order (PEP 456)."""
    definition = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p))(("PyHash_GetFuncDef", ctypes.pythonapi))
    return int(definition()[0])


def blank(length: int) -> Value:
    """A block for a string, whose characters are still to be put."""
    block = raw(checked_product(4, length + STRING_TEXT // 4))
    store(block, STRING_HASH, 0)
    store(block, STRING_LENGTH, length)
    return block


@inline
def put(block: Value, at: int, point: int) -> None:
    store(block, STRING_TEXT + 4 * at, cast(np.uint32, point))


@inline
def code(text: Value, at: int) -> int:
    return cast(int, load(np.uint32, block_of(text), STRING_TEXT + 4 * at))


def _ascii_code(text: Plain, at: int) -> int:
    return point if (point := code(text, at)) < 128 else leave("asks about a character that is not ASCII")


@replaces(chr)
def character(number: Value) -> str:
    if 0 <= (point := as_index(number)) < 128:
        return forget(tuple_item(_ASCII, point))
    if not 0 <= point < 0x110000:
        raise ValueError
    put(block := blank(1), 0, point)
    return string_of(block)


@replaces(ord)
def code_point(text: Plain) -> int:
    if not isinstance(text, str) or len(text) != 1:
        leave("calls ord with something that is not one character")
    return code(text, 0)


def _part(text: Plain, first: int, step: int, count: int) -> str:
    block = blank(count)
    for at in range(count):
        put(block, at, code(text, first + at * step))
    return string_of(block)


def _is_at(text: Plain, at: int, part: Plain) -> bool:
    if at < 0 or at + len(part) > len(text):
        return False
    for i in range(len(part)):
        if code(text, at + i) != code(part, i):
            return False
    return True


def _equal(a: Plain, b: Plain) -> bool:
    if block_of(a) is block_of(b):
        return True
    first, second = load(int, block_of(a), STRING_HASH), load(int, block_of(b), STRING_HASH)
    return (first == second or not first or not second) and len(a) == len(b) and _is_at(a, 0, b)


def _compare(a: Plain, b: Plain) -> int:
    for at in range(min(len(a), len(b))):
        if code(a, at) != code(b, at):
            return code(a, at) - code(b, at)
    return len(a) - len(b)


def _find_hash(text: Plain) -> int:
    """CPython hashes the characters in the narrowest width that holds them all."""
    length, widest = len(text), 0
    for at in range(length):
        widest |= code(text, at)
    if not length:
        return 0
    width, narrow = 1 if widest < 256 else 2 if widest < 65536 else 4, raw(4 * length + 4)
    for at in range(length):
        store(narrow, width * at, cast(np.uint32, code(text, at)))
    hashed = call_c(_HASH_BYTES, int, address(narrow), width * length)
    store(block_of(text), STRING_HASH, hashed := -2 if hashed == -1 else hashed)
    return hashed


@helper
def concatenated(parts: Plain) -> str:
    length = at = 0
    for part in parts:
        length += len(part) if isinstance(part, str) else leave("joins something that is not a string")
    block = blank(length)
    for part in parts:
        if len(part) == length:
            return decayed(part)
        copy_bytes(block, STRING_TEXT + 4 * at, block_of(decayed(part)), STRING_TEXT, 4 * len(decayed(part)))
        at += len(part)
    return string_of(block)


def _recased(text: Plain, first_upper: bool, rest_upper: bool) -> str:
    block = blank(len(text))
    for at in range(len(text)):
        point = _ascii_code(text, at)
        is_letter, upper = 97 <= point | 32 <= 122, rest_upper if at else first_upper
        put(block, at, (point & ~32 if upper else point | 32) if is_letter else point)
    return string_of(block)


def _count_between(text: Plain, low: int, high: int) -> int:
    total = 0
    for at in range(len(text)):
        total += low <= _ascii_code(text, at) <= high
    return total


def _strips(text: Plain, at: int, characters: Plain) -> bool:
    return chr(_ascii_code(text, at)) in _BLANKS if characters is None else text[at] in characters


@models(str)
class String:
    @inline
    def __len__(self: Value) -> int:
        return load(int, block_of(self), STRING_LENGTH)

    @inline
    def __hash__(self: Value) -> int:
        return load(int, block_of(self), STRING_HASH) or _find_hash(self)

    @inline
    def __eq__(self: Value, other: Value) -> Value:
        return _equal(self, decayed(other)) if isinstance(other, str) else NotImplemented

    def __lt__(self: Plain, other: Plain) -> Value:
        return _compare(self, decayed(other)) < 0 if isinstance(other, str) else NotImplemented

    def __le__(self: Plain, other: Plain) -> Value:
        return _compare(self, decayed(other)) <= 0 if isinstance(other, str) else NotImplemented

    def __add__(self: Plain, other: Plain) -> Value:
        return concatenated((self, other)) if isinstance(other, str) else NotImplemented

    def __mul__(self: Plain, times: Value) -> Value:
        return concatenated([self] * times) if isinstance(times, int | np.integer) else NotImplemented

    __rmul__ = __mul__

    def __getitem__(self: Plain, index: Value) -> str:
        if isinstance(index, slice):
            return _part(self, *span(index, len(self)))
        return chr(code(self, position(index, len(self))))

    def __iter__(self: Value) -> Iterator[str]:
        for at in range(len(self)):
            yield chr(code(self, at))

    def __reversed__(self: Value) -> Iterator[str]:
        yield from self[::-1]

    def __contains__(self: Plain, part: Plain) -> bool:
        return self.find(part) >= 0

    def __int__(self: Plain) -> int:
        text, total = self.strip(), 0
        digits = text[1:] if text.startswith(("-", "+")) else text
        if not digits.isdigit():
            if "_" in digits:
                leave("reads a number that has underscores")
            raise ValueError
        for at in range(len(digits)):
            total = checked_product(total, 10) + code(digits, at) - 48 if at < 18 else leave("reads a huge number")
        return -total if text.startswith("-") else total

    def encode(self: Plain, encoding: Static = "utf-8") -> Value:
        return make(Bytes, make(Bytes, self).decode(encoding))

    def item(self: Value) -> Value:
        return self

    def find(self: Plain, part: Plain, start: Value = 0) -> int:
        wanted = decayed(part) if isinstance(part, str) else leave("looks in a string for something else")
        for at in range(span(slice(start, None), len(self))[0], len(self) - len(wanted) + 1):
            if _is_at(self, at, wanted) and start <= len(self):
                return at
        return -1

    def rfind(self: Plain, part: Plain) -> int:
        at = self[::-1].find(part[::-1])
        return at if at < 0 else len(self) - at - len(part)

    def index(self: Plain, part: Plain, start: Value = 0) -> int:
        if (at := self.find(part, start)) < 0:
            raise ValueError
        return at

    def count(self: Plain, part: Plain) -> int:
        return len(self.split(part)) - 1 if part else len(self) + 1

    @specialised
    def startswith(self: Plain, prefix: Plain) -> bool:
        if isinstance(prefix, tuple):
            return any(self.startswith(one) for one in prefix)
        return isinstance(prefix, str) and _is_at(self, 0, decayed(prefix))

    @specialised
    def endswith(self: Plain, suffix: Plain) -> bool:
        if isinstance(suffix, tuple):
            return any(self.endswith(one) for one in suffix)
        return isinstance(suffix, str) and _is_at(self, len(self) - len(suffix), decayed(suffix))

    def removeprefix(self: Plain, prefix: Plain) -> str:
        return self[len(prefix) :] if self.startswith(prefix) else self

    def removesuffix(self: Plain, suffix: Plain) -> str:
        return self[: len(self) - len(suffix)] if self.endswith(suffix) else self

    @inline
    def lower(self: Value) -> str:
        return fold(str.lower, self) if is_label(self) else _recased(self, False, False)

    @inline
    def upper(self: Value) -> str:
        return fold(str.upper, self) if is_label(self) else _recased(self, True, True)

    @inline
    def capitalize(self: Value) -> str:
        return fold(str.capitalize, self) if is_label(self) else _recased(self, True, False)

    def isdigit(self: Plain) -> bool:
        return 0 < _count_between(self, 48, 57) == len(self)

    isnumeric = isdecimal = isdigit

    def isalpha(self: Plain) -> bool:
        return 0 < _count_between(self, 65, 90) + _count_between(self, 97, 122) == len(self)

    def isupper(self: Plain) -> bool:
        return _count_between(self, 65, 90) > 0 == _count_between(self, 97, 122)

    def islower(self: Plain) -> bool:
        return _count_between(self, 97, 122) > 0 == _count_between(self, 65, 90)

    def isspace(self: Plain) -> bool:
        return len(self) > 0 == len(self.strip())

    def lstrip(self: Plain, characters: Plain = None) -> str:
        first = 0
        while first < len(self) and _strips(self, first, characters):
            first += 1
        return self[first:] if first else self

    def rstrip(self: Plain, characters: Plain = None) -> str:
        end = len(self)
        while end and _strips(self, end - 1, characters):
            end -= 1
        return self[:end] if end < len(self) else self

    def strip(self: Plain, characters: Plain = None) -> str:
        return self.lstrip(characters).rstrip(characters)

    def splitlines(self: Plain) -> Value:
        if any((character < " " and character not in "\t\n") or character > "~" for character in self):
            leave("splits lines that may end in something else than a newline")
        lines = self.split("\n")
        return lines if lines[-1] else lines[:-1]

    def split(self: Plain, sep: Plain = None, maxsplit: Value = -1) -> Value:
        parts, rest = [], self.lstrip() if sep is None else self
        if sep is not None and not sep:
            raise ValueError
        while len(parts) != maxsplit:
            if sep is None:
                at = next((i for i in range(len(rest)) if _strips(rest, i, None)), -1)
            else:
                at = rest.find(sep)
            if at < 0:
                break
            parts.append(rest[:at])
            rest = rest[at:].lstrip() if sep is None else rest[at + len(sep) :]
        if rest or sep is not None:
            parts.append(rest)
        return parts

    def rsplit(self: Plain, sep: Plain, maxsplit: Value = -1) -> Value:
        return [part[::-1] for part in self[::-1].split(sep[::-1], maxsplit)][::-1]

    def partition(self: Plain, sep: Plain) -> Value:
        at = self.find(sep) if sep else leave("partitions by an empty string")
        return (self, "", "") if at < 0 else (self[:at], sep, self[at + len(sep) :])

    def rpartition(self: Plain, sep: Plain) -> Value:
        at = self.rfind(sep) if sep else leave("partitions by an empty string")
        return ("", "", self) if at < 0 else (self[:at], sep, self[at + len(sep) :])

    def replace(self: Plain, old: Plain, new: Plain, count: Value = -1) -> str:
        return new.join(self.split(old, count)) if old else leave("replaces an empty string")

    @consumes
    def join(self: Plain, parts: Plain) -> str:
        pieces = []
        for part in parts:
            pieces.append(self)
            pieces.append(forget(part))
        return concatenated(pieces[1:])

    def ljust(self: Plain, width: Value, fill: Plain = " ") -> str:
        return self + chr(ord(fill)) * (width - len(self))

    def rjust(self: Plain, width: Value, fill: Plain = " ") -> str:
        return chr(ord(fill)) * (width - len(self)) + self

    def zfill(self: Plain, width: Value) -> str:
        return self[0] + self[1:].rjust(width - 1, "0") if self.startswith(("-", "+")) else self.rjust(width, "0")


@models(bytes, np.bytes_)
class Bytes(Record):
    text: str  # a character for each byte

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return (obj.decode("latin-1"),)

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return fields[0].encode("latin-1")

    def __len__(self: Plain) -> int:
        return len(self.text)

    def __hash__(self: Plain) -> int:
        return hash(self.text)

    def __eq__(self: Plain, other: Plain) -> Value:
        return self.text == other.text if isinstance(other, bytes) else NotImplemented

    def __contains__(self: Plain, part: Plain) -> bool:
        return part.text in self.text

    def ljust(self: Plain, width: Value, fill: Plain = b" ") -> Value:
        return make(Bytes, self.text.ljust(width, fill.text))

    def decode(self: Plain, encoding: Static = "utf-8") -> str:
        if encoding not in ("utf-8", "utf8", "ascii") or _count_between(self.text, 0, 127) < len(self):
            leave("decodes bytes that are not ASCII")
        return self.text


@replaces(bytes)
def to_bytes(value: Plain, encoding: Static = None) -> Value:
    if encoding is not None:
        return value.encode(encoding)
    return value if isinstance(value, bytes) else leave("makes bytes of something else")
