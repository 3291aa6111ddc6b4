"""Types: a type is the set of kinds of value that can reach a place, with what is known of each.

Types only choose which code is generated. Every value in memory carries its kind's tag, and every load checks it, so a
value that inference did not foresee makes the code leave for the interpreter, and cannot be misread.
"""

import dataclasses
import enum
import itertools
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Protocol

MOST_STRINGS = 8  # a type lists the strings that it can be, up to so many
DEEPEST = 8  # levels of tuples within tuples


class Form(enum.Enum):
    """How the values of a kind are held."""

    UNSET = "no value: an empty slot, or a variable that may be unbound"
    SINGLE = "the kind's only value, such as None, a function or a class"
    NUMBER = "an i64 or a double"
    OPAQUE = "the address of a Python object that compiled code can only pass along"
    STRING = "a block of characters"
    RECORD = "immutable fields, in registers until it is stored: a tuple, an array's header, a closure"
    OBJECT = "a block with a slot for each attribute; the attributes' types belong to the class"
    CONTAINER = "a block with a library class's fields; its items' types belong to a `Contents`"
    BLOCK = "a bare block, which only the library sees"


POINTERS = (Form.STRING, Form.RECORD, Form.OBJECT, Form.CONTAINER, Form.BLOCK)


class Reader(Protocol):
    dirty: bool


@dataclasses.dataclass(eq=False)
class Cell:
    """A type that grows, such as an attribute's. Whoever read it is compiled again when it does."""

    type: "Type" = ()
    readers: set[Reader] = dataclasses.field(default_factory=set)

    def read(self, reader: Reader) -> "Type":
        self.readers.add(reader)
        return self.type

    def grow(self, more: "Type") -> None:
        joined = join(self.type, more)
        if (joined := join(self.type, joined)) != canonical(self.type):  # joining may itself have grown this cell
            for reader in self.readers:
                reader.dirty = True
        self.type = joined


class Cells(dict[Hashable, Cell]):
    def __init__(self) -> None:
        self.watchers: set[Reader] = set()  # those that depend on which names there are

    def __missing__(self, name: Hashable) -> Cell:
        for watcher in self.watchers:
            watcher.dirty = True
        return self.setdefault(name, Cell())


@dataclasses.dataclass(eq=False)
class Kind:
    """Values that share a tag, and so a layout. Odd tags are pointers."""

    tag: int
    form: Form
    python: type  # the class that `isinstance` sees
    methods: type  # the class in which attributes are looked up: `python`, or the library's model of it
    value: Any = None  # a SINGLE's value, or the function of a closure, a generator or a bound method
    slots: dict[str, int] = dataclasses.field(default_factory=dict)  # an OBJECT's or a CONTAINER's layout
    attributes: Cells = dataclasses.field(default_factory=Cells)  # an OBJECT's
    transient: bool = False  # whether its values live within a step only, having no form in Python

    def slot(self, name: str) -> int:
        return self.slots.setdefault(name, len(self.slots))

    def __repr__(self) -> str:
        named = self.value if self.form is Form.SINGLE else self.methods
        return str(getattr(named, "__name__", named))


class Contents:
    """The types of the items in some containers. Containers that can meet in one place come to share one."""

    _numbers = itertools.count()

    def __init__(self) -> None:
        self._number, self._parent, self._cells = next(self._numbers), self, Cells()

    @property
    def root(self) -> "Contents":
        while self._parent._parent is not self._parent:
            self._parent = self._parent._parent
        return self._parent

    def __getitem__(self, name: Hashable) -> Cell:
        return self.root._cells[name]

    def names(self, reader: Reader | None = None) -> list[Hashable]:
        self.root._cells.watchers.update([reader] if reader else [])
        return list(self.root._cells)

    def unify(self, other: "Contents") -> "Contents":
        older, newer = sorted((self.root, other.root), key=lambda contents: contents._number)
        if older is not newer:
            newer._parent = older  # the older stays, so that what was compiled for it is found again
            for watcher in newer._cells.watchers:
                watcher.dirty = True
            for name, cell in list(newer._cells.items()):
                older[name].grow(cell.type)
                for reader in cell.readers if canonical(older[name].type) != canonical(cell.type) else ():
                    reader.dirty = True
                older[name].readers |= cell.readers
        return older.root


class Const:
    """A value that is known while compiling."""

    __slots__ = ("_key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key = repr(value) if isinstance(value, float) else value if hasattr(value, "__index__") else id(value)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key == other._key


class Many(NamedTuple):
    """The items of a tuple whose length is not known."""

    item: "Type"

    def __eq__(self, other: object) -> bool:  # as a plain tuple it would equal the fields of a tuple of one
        return type(other) is Many and self.item == other.item

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.item)


class Atom(NamedTuple):
    """One alternative of a type."""

    kind: Kind
    const: Const | None = None
    detail: Any = (
        None  # a RECORD's field types or `Many`; a CONTAINER's `Contents`; a STRING's possible values, or None
    )

    @property
    def is_flat(self) -> bool:
        """Whether it is a record whose fields can be held in registers."""
        return self.kind.form is Form.RECORD and type(self.detail) is tuple

    def __repr__(self) -> str:
        if self.const and self.kind.form is Form.NUMBER:
            return f"{self.kind}={self.const.value}"
        if self.kind.form is Form.STRING and self.detail:
            return "|".join(map(repr, self.detail))
        if self.kind.form is Form.RECORD and self.kind.python is tuple:
            return f"({', '.join(map(show, self.detail))}{'' if self.is_flat else ', ...'})"
        return repr(self.kind)


Type = tuple[Atom, ...]  # in the order of their tags. The empty type has no values: code that needs one is unreachable.


def show(type_: Type) -> str:
    return " | ".join(map(repr, type_)) or "nothing"


def signature(type_: Type) -> str:
    """All that code may assume of a type without a check, in words that are the same in every process."""

    def of(atom: Atom) -> str:
        if atom.kind.form is Form.RECORD:
            return f"{atom.kind.tag}({';'.join(map(signature, atom.detail))})"
        return f"{atom.kind.tag}:{atom!r}" if atom.kind.form in (Form.NUMBER, Form.STRING) else str(atom.kind.tag)

    return "|".join(map(of, type_))


def join(first: Type, second: Type) -> Type:
    """The type of a value that may be of either. It unifies containers that meet."""
    if first is second or not second:
        return canonical(first)
    atoms = {atom.kind.tag: atom for atom in canonical(first)}
    for atom in canonical(second):
        known = atoms.get(atom.kind.tag, atom)
        atoms[atom.kind.tag] = atom if known == atom else _join_atoms(known, atom)
    return tuple(atoms[tag] for tag in sorted(atoms))


def join_all(types: Iterable[Type]) -> Type:
    joined: Type = ()
    for type_ in dict.fromkeys(types):
        joined = join(joined, type_)
    return joined


def _join_atoms(a: Atom, b: Atom) -> Atom:
    form, detail = a.kind.form, None
    if form is Form.CONTAINER:
        detail = a.detail.unify(b.detail)
    elif form is Form.STRING and a.detail and b.detail:
        detail = values if len(values := tuple(sorted({*a.detail, *b.detail}))) <= MOST_STRINGS else None
    elif form is Form.RECORD and a.is_flat and b.is_flat and len(a.detail) == len(b.detail):
        detail = tuple(map(join, a.detail, b.detail))
    elif form is Form.RECORD:
        detail = Many(widen(join_all([*a.detail, *b.detail])))
    return Atom(a.kind, a.const if a.const == b.const else None, detail)


def canonical(type_: Type) -> Type:
    """`type_` with each container's contents named by their root, so that equal types compare equal."""
    for atom in type_:
        if atom.kind.form is Form.CONTAINER or atom.kind.form is Form.RECORD:
            return tuple(map(_canonical_atom, type_))
    return type_


def _canonical_atom(atom: Atom) -> Atom:
    if atom.kind.form is Form.CONTAINER:
        return atom if (root := atom.detail.root) is atom.detail else Atom(atom.kind, atom.const, root)
    if atom.kind.form is Form.RECORD:
        fields = map(canonical, atom.detail)
        return Atom(atom.kind, atom.const, tuple(fields) if atom.is_flat else Many(*fields))
    return atom


def widen(type_: Type, keep: tuple[type, ...] = ()) -> Type:
    """`type_` without its constants, but for strings, and numbers of the classes to `keep` outside records."""

    def atom_of(atom: Atom) -> Atom:
        if atom.is_flat:
            return Atom(atom.kind, None, tuple(map(widen, atom.detail)))
        return atom if atom.const is None or atom.kind.python in keep else Atom(atom.kind, None, atom.detail)

    return tuple(map(atom_of, type_))


def plain(type_: Type) -> Type:
    """`type_` without any constants, or lists of strings."""

    def atom_of(atom: Atom) -> Atom:
        if atom.is_flat:
            return Atom(atom.kind, None, tuple(map(plain, atom.detail)))
        return Atom(atom.kind, None, None if atom.kind.form is Form.STRING else atom.detail)

    return tuple(map(atom_of, type_))


def depth(type_: Type) -> int:
    return max((1 + max(map(depth, a.detail), default=0) for a in type_ if a.kind.form is Form.RECORD), default=0)
