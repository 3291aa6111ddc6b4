"""Finding what rows have in common: objects that they share, and tables of which each has an equal copy."""

import gc
import types
from collections.abc import Iterator
from typing import Any

import gymnasium

from worldwright.compiler.comparing import difference
from worldwright.compiler.heap import Heap, Unfit
from worldwright.compiler.kinds import Kinds, attributes_of
from worldwright.compiler.models import Raw, Slots
from worldwright.compiler.types import Form


class Sharing:
    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self._shared: dict[int, Any] = {}
        self._tables: dict[tuple[type, str], tuple[Any, bool]] | None = None

    def _parts(self, obj: Any) -> Iterator[Any]:
        if type(obj) is Slots:
            yield from obj.values
        elif (kind := self._kinds.of(obj, False)).form is Form.OBJECT:
            yield from (value for _, value in attributes_of(obj))
        elif kind.form in (Form.RECORD, Form.CONTAINER):
            yield from self._kinds.fields_of(obj, kind)

    def _mutable(self, root: Any, stop: Any = ()) -> dict[int, Any]:
        """The objects, containers and arrays' memory that `root` reaches, without going into those in `stop`."""
        found, stack, kept = {}, [root], {}
        while stack:
            obj = stack.pop()
            if type(obj) not in (int, float, str, bool) and id(obj) not in kept:
                kept[id(obj)] = obj
                if type(obj) is Raw and obj.owner is not None:
                    found[id(obj.owner)] = obj.owner
                elif self._kinds.of(obj, False).form in (Form.OBJECT, Form.CONTAINER):
                    found[id(obj)] = obj
                stack += () if id(obj) in stop else self._parts(obj)
        return found

    def common(self, first: Any, second: Any) -> list[Any]:
        """The outermost objects that two rows share. They become constants."""
        theirs = self._mutable(second)
        found = [obj for key, obj in self._mutable(first, theirs).items() if key in theirs]
        self._shared |= {id(obj): obj for obj in found}
        return found

    def compare(self, played: Any, fresh: Any) -> None:
        """Keep, as tables, the attributes that are the same in a row that has played as in a fresh one, every time."""
        found = {}
        for owner, name, value, other in self._attributes(played, fresh):
            key, form = (type(owner), name), self._kinds.of(value, False).form
            is_data = (form in (Form.RECORD, Form.CONTAINER) and _is_large(value)) or isinstance(value, gymnasium.Space)
            is_new = key not in found and id(value) not in self._shared and owner is not played
            if is_data and is_new and (self._tables is None or key in self._tables) and not difference(value, other, 0):
                inside = self._mutable(value).keys() - {id(value)}
                found[key] = other, bool(inside and inside & self._mutable(played, {id(value)}).keys())
        self._tables = found

    def _attributes(self, first: Any, second: Any) -> Iterator[tuple[Any, str, Any, Any]]:
        """Each object of one row, the name and value of each of its attributes, and the other row's value."""
        stack, seen = [(first, second)], set(self._shared)
        while stack:
            a, b = stack.pop()
            if type(a) is not type(b) or id(a) in seen or isinstance(a, gymnasium.Space):
                continue
            seen.add(id(a))
            if self._kinds.of(a, False).form is Form.OBJECT:
                theirs = dict(attributes_of(b))
                for name, value in attributes_of(a):
                    stack.append((value, theirs.get(name)))
                    yield a, name, value, theirs.get(name)
            elif isinstance(a, dict | list | tuple):
                pairs = zip(*((x.values() if isinstance(x, dict) else x) for x in (a, b)), strict=False)
                stack += [pair for pair in pairs if self._kinds.of(pair[0], False).form is Form.OBJECT]

    def apply(self, heap: Heap) -> None:
        for obj in self._shared.values():
            heap.add_constant(obj)
        for (cls, name), (value, aliased) in (self._tables or {}).items():
            heap.add_table(cls, name, value, aliased, isinstance(value, gymnasium.Space))

    @staticmethod
    def refuse_stale_handles(root: Any, heap: Heap) -> None:
        """An object that is only passed along must not refer to the row's own, since those are made anew."""
        image, own = heap.pack(root)
        for handle in image.handles.values():
            reached, seen = [handle], set[int]()
            while reached and len(seen) < 2000:
                if id(obj := reached.pop()) in own:
                    raise Unfit(f"keeps a {type(handle).__name__} that refers to its state, which is not compiled")
                if (
                    id(obj) not in seen
                    and not isinstance(obj, type | types.ModuleType)
                    and not (type(obj) is dict and "__builtins__" in obj)
                ):
                    seen.add(id(obj))
                    reached += gc.get_referents(obj)


def _is_large(value: Any) -> bool:
    """Whether it may be a table. `Heap.add_table` decides."""
    return getattr(value, "size", 0) >= 64 or (
        isinstance(value, list | tuple | dict | set | frozenset) and len(value) > 0
    )
