"""Images for another process, whose build may number its kinds and lay out its constants in another way.

A legend says what the tags, and the pointers into the static heap, mean. It is plain data, and runs no code.
"""

import dataclasses
import enum
import hashlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler import layout
from worldwright.compiler.heap import Heap, Image, Unfit, Unpacker, deep_recursion
from worldwright.compiler.kinds import Kinds, attributes_of
from worldwright.compiler.library.numpy.arrays import Array, array_class
from worldwright.compiler.models import MODELS, Raw, Slots, is_model
from worldwright.compiler.types import Form, Kind

_NO_IMAGE = Image(np.zeros(0, np.int64), {})


def describe(kind: Kind) -> list[str]:
    """What tells a kind from the others, in any process."""
    value = kind.value
    if not isinstance(value, np.dtype):
        value = getattr(value, "__qualname__", getattr(value, "name", getattr(value, "__name__", "")))
    line = getattr(getattr(kind.value, "node", None), "lineno", "")  # of a closure, since lambdas have one name
    return [kind.form.name, kind.python.__qualname__, kind.methods.__qualname__, f"{value}{line}"]


class Legend:
    """Of one heap."""

    def __init__(self, heap: Heap) -> None:
        self._heap, self._size = heap, -1
        self._constants: dict[int, tuple[str, Any]] = {}  # by pointer: a digest, and the object

    def written(self, images: list[Image]) -> dict[str, Any]:
        heap = self._heap
        return {
            "kinds": [[tag, describe(kind), list(kind.slots)] for tag, kind in heap.kinds.by_tag.items()],
            "strings": [[pointer, text] for text, pointer in heap.strings.items()],
            "constants": [[pointer, digest] for pointer, (digest, _) in self._statics().items()],
            "handles": [[[at, type(x).__qualname__] for at, x in image.handles.items()] for image in images],
        }

    def read(self, legend: dict[str, Any], images: list[Image], root: type) -> list[Any]:
        """The roots of images that were saved with `legend`. Their handles are now those of rows as built.

        It raises `Unfit` if they hold something that this build does not know.
        """
        own = dict(self._statics().values())
        statics = {pointer: own[digest] for pointer, digest in legend["constants"] if digest in own}
        statics |= dict(legend["strings"])
        kinds = Kinds()
        kinds.by_tag = dict(self._kinds_in(legend["kinds"]))
        tag, roots = next((tag for tag, kind in kinds.by_tag.items() if kind.python is root), None), []
        for image, names in zip(images, legend["handles"], strict=True):
            unpacker = Unpacker(Heap(kinds), Image(image.words, _matched(image.handles, names)), False)
            unpacker.memo = statics.copy()
            try:
                with deep_recursion():
                    roots.append(unpacker.value(tag, 0))  # type: ignore[arg-type]
            except (LookupError, ValueError):
                raise Unfit("held something that it no longer builds") from None
        return roots

    def _kinds_in(self, saved: list[Any]) -> Iterator[tuple[int, Kind]]:
        """By saved tag, with the saved layout."""
        kinds, known = self._heap.kinds, dict[tuple[str, ...], list[Kind]]()
        for model in filter(is_model, MODELS.values()):  # a build meets some kinds only as it runs
            kinds.model(model) if model is not Array else None
        for _, (_, python, methods, _), _ in saved:
            dtype, _, axes = methods.rstrip("]").partition("[")
            if python == "ndarray" and axes and not dtype.startswith(("str", "bytes")):
                kinds.model(array_class(np.dtype(dtype), int(axes)))
        for kind in kinds.by_tag.values():
            known.setdefault(tuple(describe(kind)), []).append(kind)
        for tag, description, slots in saved:
            if alike := known.get(tuple(description)):
                kind = alike.pop(0)
                if kind.form is Form.OBJECT or list(kind.slots) == slots:
                    yield tag, dataclasses.replace(kind, slots=dict(zip(slots, itertools.count())))

    def _statics(self) -> dict[int, tuple[str, Any]]:
        heap = self._heap
        for kind in list(heap.kinds.by_tag.values()):
            for member in kind.python if issubclass(kind.python, enum.Enum) else ():
                heap.add_constant(member) if id(member) not in heap.constants else None
        if heap.size != self._size:
            heap.open()
            unpacker, digests = Unpacker(heap, _NO_IMAGE, False), dict[int, tuple[str, Any]]()
            with deep_recursion():
                for table in heap.laid_tables:
                    unpacker.value(table.tag, table.offset)
                for pointer, obj in (unpacker.memo | heap.originals).items():
                    if pointer not in self._constants and type(obj) is not str:
                        self._constants[pointer] = self._constant(pointer, obj, unpacker, digests)
            self._size = heap.size
        return self._constants

    def _constant(self, pointer: int, obj: Any, unpacker: Unpacker, digests: dict[int, Any]) -> tuple[str, Any]:
        """A block's digest, and what unpacking it gives."""
        if self._heap.words[pointer // 8 + 1] & layout.RAW or type(obj) is Slots:
            obj = unpacker.value(self._heap.kinds.block.tag, pointer)
            return "block " + _digest(obj, self._heap.kinds, digests), obj
        return _digest(obj, self._heap.kinds, digests), obj


def _digest(obj: Any, kinds: Kinds, known: dict[int, tuple[str, Any]]) -> str:
    """Of a constant's contents."""
    if id(obj) in known:
        return known[id(obj)][0]
    if type(obj) is Raw:
        data = obj.data.ravel("K") if isinstance(obj.data, np.ndarray) else obj.data
        return hashlib.sha256(np.frombuffer(data, np.uint8).data).hexdigest()[:16]
    kind = kinds.of(obj, True)
    if kind.form in (Form.NUMBER, Form.STRING):
        return repr(obj)
    known[id(obj)] = "cycle", obj
    parts: Any = ()
    if type(obj) is Slots:
        parts = obj.values
    elif isinstance(obj, dict):  # their tables depend on the hashes of strings, which differ between processes
        parts = obj.items()
    elif kind.form is Form.OBJECT:
        parts = sorted(attributes_of(obj), key=lambda item: item[0])
    elif kind.form in (Form.RECORD, Form.CONTAINER):
        parts = obj if isinstance(obj, set | frozenset) else kinds.fields_of(obj, kind)
    digests = [_digest(part, kinds, known) for part in parts]
    text = repr([describe(kind), sorted(digests) if isinstance(obj, set | frozenset) else digests])
    known[id(obj)] = digest, _ = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16], obj
    return digest


def _matched(handles: dict[int, Any], saved: list[Any]) -> dict[int, Any]:
    """For each saved payload, the next of `handles` whose class has the saved name."""
    left = list(handles.values())
    try:
        return {at: left.pop([type(handle).__qualname__ for handle in left].index(name)) for at, name in saved}
    except ValueError:
        raise Unfit(f"held objects that cannot be saved ({', '.join(sorted({name for _, name in saved}))})") from None
