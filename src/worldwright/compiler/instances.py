"""Functions specialised for their arguments' types, and the search for types that hold in the whole program."""

import dataclasses
import linecache
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, NoReturn

from worldwright.compiler.kinds import Kinds, Observer
from worldwright.compiler.reads import Reads
from worldwright.compiler.source import Definition
from worldwright.compiler.types import DEEPEST, Cell, Contents, Type, canonical, depth, join, show, widen

FIRST_REASON = 64  # a status is 0, an exception's number, or from here on a reason to leave; and a site << 16
MOST_PASSES = 20_000  # over any function, in all
MOST_NESTED = 8  # calls of one function within itself that get types of their own


class Numbering(dict[Any, int]):
    """Numbers its keys as they come."""

    def __missing__(self, key: Any) -> int:
        return self.setdefault(key, len(self))


class Place(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f"{self.file}, line {self.line}" + (f" (`{text:.100}`)" if text else "")


class Declined(Exception):
    """The environment cannot be compiled. `reason` completes the sentence "This line ..."."""

    def __init__(self, place: Place | None, reason: str) -> None:
        super().__init__(f"{place or 'it'} {reason}")
        self.place, self.reason = place, reason


@dataclasses.dataclass(eq=False)
class Instance:
    """A function for one combination of types."""

    definition: Definition
    types: tuple[Type, ...]
    number: int
    result: Cell = dataclasses.field(default_factory=Cell)
    dirty: bool = True  # whether a type that it was compiled for has grown since
    can_fail: bool = False
    has_effects: bool = False  # whether it allocates, or stores pointers
    text: str = ""
    parameters: list[str] = dataclasses.field(default_factory=list)  # LLVM's types
    callees: list["Instance"] = dataclasses.field(default_factory=list)
    outside: list[tuple[Place | None, str]] = dataclasses.field(default_factory=list)  # lines that reach outside
    loop_types: dict[Hashable, Type] = dataclasses.field(default_factory=dict)
    paths: Numbering = dataclasses.field(default_factory=Numbering)  # of the functions that are inlined in it
    sites: dict[Hashable, Contents] = dataclasses.field(default_factory=dict)  # of the containers that it makes

    def __repr__(self) -> str:
        return f"{self.definition}({', '.join(map(show, self.types))}) -> {show(self.result.type)}"

    def learn(self, can_fail: bool, has_effects: bool) -> None:
        if can_fail > self.can_fail or has_effects > self.has_effects:
            self.can_fail, self.has_effects = self.can_fail or can_fail, self.has_effects or has_effects
            for reader in self.result.readers:
                reader.dirty = True

    def reachable(self) -> list["Instance"]:
        """Itself and all that it calls, callees first."""
        found: dict[Instance, None] = {}
        stack, seen = [(self, iter(self.callees))], {self}
        while stack:
            if (callee := next((each for each in stack[-1][1] if each not in seen), None)) is None:
                found[stack.pop()[0]] = None
            else:
                seen.add(callee)
                stack.append((callee, iter(callee.callees)))
        return list(found)


class Solver:
    """Compiles each function when it is first called, and again whenever a type that it read has grown."""

    def __init__(self, generate: Callable[["Solver", Instance], None]) -> None:
        self.kinds = Kinds()
        self.observer = Observer(self.kinds)
        self.reads = Reads(self.kinds, self.observer)
        self.root: Type = ()  # of the object at the root of a row's heap
        self.needed: set[str] = set()  # rare cases that were met, and so are compiled
        self.sites, self.reasons, self.exceptions = Numbering({None: 0}), Numbering(), Numbering({None: 0})
        self.aliases, self.catches = Numbering(), Numbering()
        self.statics: list[Any] = []
        self.declarations: dict[str, str] = {}
        self.any_contents = Contents()
        self._static_numbers, self._generate = Numbering(), generate
        self._instances: dict[Hashable, Instance] = {}
        self._active: list[Instance] = []
        self._passes = 0
        self._interned: dict[Hashable, Any] = {}

    def site(self, place: Place | None) -> int:
        return self.sites[place]

    def reason(self, reason: str) -> int:
        return FIRST_REASON + self.reasons[reason]

    def static(self, obj: Any) -> int:
        """The number of a constant in the static heap."""
        number = self._static_numbers[
            obj if type(obj) is str else repr(obj) if _is_literal(obj) else id(obj), type(obj)
        ]
        if number == len(self.statics):
            self.statics.append(obj)
        return number

    def interned(self, value: Hashable) -> Any:
        """The first object that was equal to `value`, so that a question about it is asked once."""
        return self._interned.setdefault(value, value)

    def nested(self, outer: Definition, *where: Any) -> Definition:
        if (key := (outer, *where)) not in self._interned:
            self._interned[key] = outer.nested(*where) if outer.is_library else self.reads.ask("nested", outer, *where)
        return self._interned[key]

    def decline(self, place: Place | None, reason: str) -> NoReturn:
        raise Declined(place, reason)

    def instance(self, definition: Definition, types: tuple[Type, ...], place: Place | None = None) -> Instance:
        types = self._bounded(definition, tuple(map(canonical, types)), place)
        if (key := (definition, types)) not in self._instances:
            self._instances[key] = Instance(definition, types, len(self._instances))
        if (instance := self._instances[key]) in self._active:
            instance.learn(can_fail=True, has_effects=True)  # recursion is counted and burns fuel
        elif instance.dirty:
            self._compile(instance)
        return instance

    def solve(self, definition: Definition, types: tuple[Type, ...]) -> Instance:
        entry = self.instance(definition, types)
        while dirty := [instance for instance in entry.reachable() if instance.dirty]:
            for instance in dirty:
                self._compile(instance)
        return entry

    def _bounded(self, definition: Definition, types: tuple[Type, ...], place: Place | None) -> tuple[Type, ...]:
        """Recursion could make new types for ever, so a recursive call shares its caller's."""
        outer = [instance for instance in self._active if instance.definition is definition]
        if not outer or any(instance.types == types for instance in outer):
            return types
        alike = not definition.is_library and list(_tags(outer[-1].types)) == list(_tags(types))
        if alike or len(outer) >= MOST_NESTED:
            types = tuple(join(a, b) for a, b in zip(outer[-1].types, types, strict=True))
            types = types if alike else tuple(map(widen, types))
        if max(map(depth, types), default=0) > DEEPEST:
            self.decline(place, "nests tuples ever more deeply. Use a list")
        return tuple(map(canonical, types))

    def _compile(self, instance: Instance) -> None:
        self._active.append(instance)
        while instance.dirty:
            instance.dirty = False
            self._passes += 1
            if self._passes > MOST_PASSES:
                self.decline(None, "is too large to compile")
            self._generate(self, instance)
        self._active.pop()


def _tags(types: tuple[Type, ...]) -> Iterator[list[int]]:
    return ([atom.kind.tag for atom in type_] for type_ in types)


def _is_literal(obj: Any) -> bool:
    return all(map(_is_literal, obj)) if type(obj) is tuple else type(obj) in (int, float, bool, str, type(None))
