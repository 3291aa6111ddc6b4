"""Moving state in and out: Python's objects to images and back, and the static heap that all rows share."""

import array
import contextlib
import ctypes
import enum
import marshal
import mmap
import struct
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from worldwright.compiler import layout
from worldwright.compiler.kinds import (
    EXTRAS,
    IDENTITY,
    BoundMethod,
    Closure,
    Kinds,
    attributes_of,
    fields_in,
    is_scalar_subclass,
)
from worldwright.compiler.models import EMPTY, Raw, Slots
from worldwright.compiler.types import Form, Kind

SMALLEST_TABLE = 1024  # bytes. A smaller constant is not worth sharing.
SMALLEST_IDLE = 256
_SPARE = 2**24  # bytes of the static heap, for the constants that turn up later
_DOUBLE, _WORD = struct.Struct("d"), struct.Struct("q")
_FLOATS = (float, np.float64, np.float32)
INTERPRETER = threading.RLock()  # for changing what all threads share: the recursion limit, and global generators


class Unfit(Exception):
    """Some state cannot be held by this build. The message completes "The environment ..."."""


class Image(NamedTuple):
    """A row's state, which can be loaded anywhere."""

    words: np.ndarray  # int64[]
    handles: dict[int, Any]  # by payload: the objects that compiled code only passes along


class Table(NamedTuple):
    """The value of an attribute that rows have alike, and that was not seen to change."""

    tag: int
    offset: int
    size: int
    dump: bytes | None  # equal for an equal value, where that is quicker to find than by comparing
    idle: bool


@contextlib.contextmanager
def deep_recursion() -> Iterator[None]:
    """For code that follows the nesting of the user's data or calls, in Python's own frames alone."""
    with INTERPRETER:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, 20_000))
        try:
            yield
        except RecursionError:
            raise Unfit("nests its objects or its calls too deeply") from None
        finally:
            sys.setrecursionlimit(limit)


def reserved(size: int) -> tuple[mmap.mmap, int]:
    """Zeroed memory that costs nothing until it is touched, and its address. A forked child gets its own copy."""
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    return memory, ctypes.addressof(ctypes.c_char.from_buffer(memory))


def _payload(number: Any, kind: Kind) -> int:
    if kind.python in _FLOATS:
        return int(_WORD.unpack(_DOUBLE.pack(number))[0])
    return (int(number) + 2**63) % 2**64 - 2**63


def _bytes_of(raw: Raw) -> np.ndarray:
    return raw.data.ravel("K").view(np.uint8) if isinstance(raw.data, np.ndarray) else np.frombuffer(raw.data, np.uint8)


def _key(obj: Any) -> int:
    return id(obj.owner) + 1 if type(obj) is Raw and obj.owner is not None else id(obj)


class Heap:
    """The static heap of one build."""

    def __init__(self, kinds: Kinds) -> None:
        self.kinds = kinds
        self.constants: dict[int, tuple[int, Any]] = {}  # by key: a pointer, and the object that all rows share
        self.originals: dict[int, Any] = {}  # those objects, by pointer
        self.strings: dict[str, int] = {}
        self.tables: dict[tuple[type, str], Table] = {}
        self.laid_tables: list[Table] = []  # also those that rows no longer share
        self._roots: list[tuple[Any, int, int]] = []
        self._waiting: list[Packer] = []
        self.size, self.address = 0, 0
        self.words = np.zeros(0, np.int64)

    def add_constant(self, obj: Any) -> int:
        """Give an object's offset. Rows that hold it, or a part of it, point there from now on."""
        packer = Packer(self, self.size, constant=True)
        tag, pointer = packer.value(obj)
        self.constants |= packer.memo
        self.originals |= dict(packer.memo.values())
        self._append(packer)
        if type(obj) is not str and packer.mutable:
            self._roots.append((obj, tag, pointer))
        return pointer - 1

    def add_table(self, cls: type, name: str, value: Any, aliased: bool, idle: bool) -> None:
        """Share a value that is large and holds only data, or one that is `idle`: steps only read it, as a space.

        It is `aliased` if its parts are held elsewhere too.
        """
        trial = Packer(self)
        trial.value(value)
        if (
            trial.handles
            or (trial.has_objects and not idle)
            or 8 * len(trial.words) < (SMALLEST_IDLE if idle else SMALLEST_TABLE)
        ):
            return
        packer = Packer(self, self.size)
        tag, pointer = packer.value(value)
        self._append(packer)
        self.tables[cls, name] = Table(tag, pointer, len(packer.words), None if aliased else _dump(value), idle)
        self.laid_tables.append(self.tables[cls, name])

    def unshare_a_table(self) -> None:
        """Some table was written to after all. Rows that are packed from now on get their own copy of the smallest."""
        if self.tables:
            del self.tables[min(self.tables, key=lambda name: (self.tables[name].idle, self.tables[name].size))]

    def _append(self, packer: "Packer") -> None:
        self.size += 8 * len(packer.words)
        self._waiting.append(packer)
        if self.address:
            self.open()

    def open(self) -> None:
        """Lay out what has been added, at addresses that never change."""
        if not self.address:
            self._memory, self.address = reserved(self.size + _SPARE)
            self.words = np.frombuffer(self._memory, np.int64)
        if self.size > self.words.nbytes:
            raise Unfit("keeps making constants that its rows share")
        for packer in self._waiting:
            own = self.words[packer.start // 8 :][: len(packer.words)]
            own[:] = np.frombuffer(packer.words, np.int64)
            own[packer.pointers] += self.address - 1
        self._waiting = []

    def changed(self) -> Any:
        """A constant that no longer is as it was when it was added, or None."""
        with deep_recursion():
            return next((obj for obj, tag, at in self._roots if not self.matches(obj, tag, at, {}, True)), None)

    def pack(self, root: Any) -> tuple[Image, dict[int, Any]]:
        """An image, and the mutable objects that it was made from, by key."""
        with deep_recursion():
            packer = Packer(self)
            packer.value(root)
            if packer.found_late:  # part of a table was packed before the table was met
                packer = Packer(self, shared=packer.shared)
                packer.value(root)
        return Image(np.frombuffer(packer.words, np.int64), packer.handles), packer.mutable

    def unpack(self, image: Image, cls: type, copy_tables: bool = False) -> Any:
        """The root, an instance of `cls`. Shared tables' arrays are read-only, unless they are to be copied."""
        with deep_recursion():
            return Unpacker(self, image, copy_tables).value(self.kinds.instance(cls).tag, 0)

    def matches(self, obj: Any, tag: int, payload: int, found: dict[int, tuple[int, Any]], constant: bool) -> bool:
        """Whether a value in the static heap equals `obj`. `found` collects the pointers of its parts."""
        kind = self.kinds.of(obj, constant)
        if kind.tag != tag or kind.form in (Form.SINGLE, Form.UNSET, Form.NUMBER):
            return kind.tag == tag and (kind.form is not Form.NUMBER or _payload(obj, kind) == payload)
        start = (payload - 1) // 8 + 2
        if kind.form is Form.STRING:
            return self.strings.get(obj) == payload
        if known := found.get(_key(obj)):
            return known[0] == payload
        found[_key(obj)], size = (payload, obj), int(self.words[start - 2])
        if type(obj) is Raw:
            data, held = _bytes_of(obj), self.words[start:].view(np.uint8)[:size]
            return len(data) == size and (data.ctypes.data == held.ctypes.data or bool((data == held).all()))
        values, slots = _slot_values(self.kinds, obj, kind), self.words[start : start + size // 8].tolist()
        if 2 * len(values) != len(slots):
            return False
        for value, tag, payload in zip(values, slots[::2], slots[1::2], strict=True):
            if not self.matches(value, tag, payload - self.address + 1 if tag & 1 else payload, found, constant):
                return False
        return True


def _dump(value: Any) -> bytes | None:
    try:
        return marshal.dumps(value, 2) if type(value) in (list, dict, tuple) else None
    except ValueError:
        return None


def _slot_values(kinds: Kinds, obj: Any, kind: Kind) -> list[Any]:
    if kind.form is not Form.OBJECT:
        return obj.values if type(obj) is Slots else kinds.fields_of(obj, kind)
    values, slots, extras = [EMPTY] * len(kind.slots), kind.slots, {}
    for name, value in attributes_of(obj):
        if name in slots:
            values[slots[name]] = value
        elif callable(getattr(type(obj), name, None)):
            raise Unfit(f"replaces the method `{name}` of one {type(obj).__name__}")
        else:
            extras[name] = value
    values[slots[EXTRAS]] = extras or EMPTY
    if IDENTITY in slots:
        values[slots[IDENTITY]] = object.__hash__(obj)
    return values


class Packer:
    """Writes blocks: a row's, or with a `start` those of the static heap from that offset on."""

    def __init__(self, heap: Heap, start: int | None = None, constant: bool = False, shared: Any = None) -> None:
        self._heap, self._kinds, self._constant = heap, heap.kinds, constant
        self._static, self.start = start is not None, start or 0
        self.words, self.pointers, self.handles = array.array("q"), list[int](), dict[int, Any]()
        self.memo: dict[int, tuple[int, Any]] = {}  # by key: the pointer, and the object, which must stay alive
        self.shared: dict[int, tuple[int, Any]] = shared or {}  # likewise, for the parts of tables
        self.mutable: dict[int, Any] = {}
        self.has_objects = self.found_late = False
        self._strings = heap.strings if self._static else {}

    def value(self, obj: Any) -> tuple[int, int]:
        """A slot's tag and payload."""
        kind = self._kinds.of(obj, self._constant)
        if (form := kind.form) is Form.NUMBER:
            return kind.tag, obj if type(obj) is int else _payload(obj, kind)
        if form is Form.STRING:
            return kind.tag, self._heap.strings.get(obj) or self._strings.get(obj) or self._string(str(obj))
        if not kind.tag & 1:
            self.handles |= {id(obj): obj} if form is Form.OPAQUE else {}
            return kind.tag, id(obj) if form is Form.OPAQUE else 0
        key = _key(obj)
        if known := self.memo.get(key) or self._heap.constants.get(key) or self.shared.get(key):
            return kind.tag, known[0]
        if isinstance(obj, enum.Enum) and not self._constant:
            if self._static:
                raise Unfit("holds a member of an enum that was not foreseen")
            return kind.tag, self._heap.add_constant(obj) + 1
        if form is not Form.RECORD and type(obj) is not Slots and (type(obj) is not Raw or obj.owner is not None):
            self.mutable[key] = obj
        if type(obj) is Raw:
            return kind.tag, self._raw(obj, key)
        values = _slot_values(self._kinds, obj, kind)
        if form is Form.OBJECT:
            self.has_objects = True
            self._find_tables(obj, kind, values)
        first = len(self.words) + 2
        self.memo[key] = (pointer := self._block(layout.SLOT * len(values), 0)), obj
        self.words.frombytes(bytes(layout.SLOT * len(values)))
        for at, value in enumerate(values):
            if value is not EMPTY:
                self.words[first + 2 * at], self.words[first + 2 * at + 1] = tag, _ = self.value(value)
                if self._static and tag & 1:
                    self.pointers.append(first + 2 * at + 1)
        return kind.tag, pointer

    def _find_tables(self, obj: Any, kind: Kind, values: list[Any]) -> None:
        for (cls, name), table in self._heap.tables.items() if self._heap.address and not self._static else ():
            if cls is type(obj) and id(value := values[kind.slots[name]]) not in self.shared:
                found = {id(value): (table.offset, value)} if table.dump and _dump(value) == table.dump else {}
                if found or self._heap.matches(value, table.tag, table.offset, found, False):
                    self.found_late |= not found.keys().isdisjoint(self.mutable)
                    self.shared |= found

    def _block(self, size: int, flags: int) -> int:
        pointer = self.start + 8 * len(self.words) + self._static
        self.words.extend((size, flags | layout.SHARED * self._static))
        return pointer

    def _raw(self, raw: Raw, key: int) -> int:
        data = _bytes_of(raw)
        self.memo[key] = (pointer := self._block(len(data), layout.RAW)), raw
        whole = len(data) // 16 * 16
        self.words.frombytes(data[:whole].data)
        self.words.frombytes(data[whole:].tobytes().ljust(-(whole - len(data)) and 16, b"\0"))
        return pointer

    def _string(self, text: str) -> int:
        raw = Raw(struct.pack("qq", hash(text), len(text)) + text.encode("utf-32-le", "surrogatepass"))
        self._strings[text] = pointer = self._raw(raw, id(raw))
        return pointer


class Unpacker:
    """Makes Python's objects of blocks. `memo` holds them by pointer."""

    def __init__(self, heap: Heap, image: Image, copy_tables: bool) -> None:
        self._heap, self._image, self._copy_tables = heap, image, copy_tables
        self.memo: dict[int, Any] = {}

    def value(self, tag: int, payload: int) -> Any:
        kind = self._heap.kinds.by_tag[tag]
        if not tag & 1:
            if kind.form is Form.NUMBER:
                return _number(kind.python, payload)
            return self._image.handles[payload] if kind.form is Form.OPAQUE else kind.value if tag else payload or EMPTY
        if payload in self.memo:
            return self.memo[payload]
        original = self._heap.originals.get(payload) if payload & 1 and kind.form is not Form.STRING else None
        if original is not None and type(original) is not Slots:
            return _bytes_of(original) if type(original) is Raw else original
        words, start = self._heap.words if payload & 1 else self._image.words, payload // 8 + 2
        size, flags = words[start - 2 : start].tolist()
        if flags & layout.RAW:
            made = self._bytes(words[start:].view(np.uint8)[:size], kind, shared=bool(payload & 1))
            return self.memo.setdefault(payload, made)
        slots = words[start : start + size // 8].tolist()
        tags, payloads = slots[::2], slots[1::2]
        if payload & 1:
            payloads = [at - self._heap.address + 1 if own & 1 else at for own, at in zip(tags, payloads, strict=True)]
        if kind.form is Form.CONTAINER:  # its numbers' tags are not kept up
            numbers = self._heap.kinds.numbers
            tags = [
                numbers[cls].tag if cls in numbers else own
                for cls, own in zip(fields_in(kind.methods).values(), tags, strict=True)
            ]
            made = self.memo[payload] = kind.methods.blank()  # type: ignore[attr-defined]
        elif kind.form is Form.OBJECT:
            made = self.memo[payload] = (kind.python if kind.python is types.SimpleNamespace else object).__new__(
                kind.python
            )
        values = [self.value(own, at) for own, at in zip(tags, payloads, strict=True)]
        if kind.form is Form.CONTAINER:
            other = kind.methods.unpack(made, *values)  # type: ignore[attr-defined]
            made = self.memo[payload] = other if made is None else made
        elif kind.form is Form.OBJECT:
            _fill(made, dict(zip(kind.slots, values, strict=True)))
        else:
            made = self.memo.setdefault(payload, values if kind.form is Form.BLOCK else _record(kind, values))
        return made

    def _bytes(self, data: np.ndarray, kind: Kind, shared: bool) -> Any:
        if kind.form is Form.STRING:
            length = int(data[layout.STRING_LENGTH :][:8].view(np.int64)[0])
            return data[layout.STRING_TEXT :][: 4 * length].tobytes().decode("utf-32-le", "surrogatepass")
        return np.frombuffer(data.data.toreadonly(), np.uint8) if shared and not self._copy_tables else data.copy()


def _number(cls: Any, payload: int) -> Any:
    if cls in _FLOATS:
        return cls(_DOUBLE.unpack(_WORD.pack(payload))[0])
    return cls(payload % 2**64 if cls is np.uint64 else payload)


def _fill(obj: Any, attributes: dict[str, Any]) -> None:
    attributes.pop(IDENTITY, None)
    attributes |= extras if (extras := attributes.pop(EXTRAS)) is not EMPTY else {}
    for name, value in attributes.items():
        if value is not EMPTY and isinstance(getattr(type(obj), name, None), types.MemberDescriptorType):
            object.__setattr__(obj, name, value)
        elif value is not EMPTY:
            vars(obj)[name] = value


def _record(kind: Kind, fields: list[Any]) -> Any:
    if kind.methods is BoundMethod:
        function = kind.value
        return (
            getattr(fields[0], function.__name__)
            if "TRUSTED_BY_COMPILER" in getattr(function, "__globals__", ())
            else types.MethodType(function, fields[0])
        )
    if kind.methods is Closure:
        return _function(kind.value, fields)
    if issubclass(kind.python, tuple):
        return tuple.__new__(kind.python, fields)
    model: Any = kind.methods
    return model(*fields) if is_scalar_subclass(model) else model.unpack(*fields)


def _function(definition: Any, fields: list[Any]) -> Any:
    home, code, count = definition.home, definition.code(), len(definition.captured)
    cells = dict(zip(home.__code__.co_freevars, home.__closure__ or (), strict=True))
    for name, value in zip(definition.captured, fields, strict=False):
        cells[name] = value if name in definition.captured_cells else types.CellType(value)
    defaults = dict(zip(definition.with_default, fields[count:], strict=True))
    positional = tuple(defaults.pop(name) for name in definition.positional if name in defaults)
    made = types.FunctionType(
        code, home.__globals__, None, positional or None, tuple(cells[n] for n in code.co_freevars)
    )
    made.__kwdefaults__ = defaults or None
    return made
