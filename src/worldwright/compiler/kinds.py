"""The kinds of one program, and the types of live Python objects."""

import enum
import functools
import inspect
import logging
import sys
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from worldwright.compiler.models import EMPTY, EXAMPLES, MODELS, Block, Container, Raw, Record, Slots, Symbol
from worldwright.compiler.purity import is_pure_class
from worldwright.compiler.source import Definition, NoSource, definition_of
from worldwright.compiler.types import POINTERS, Atom, Const, Contents, Form, Kind, Many, Type, join_all, widen

NUMBERS = (bool, int, float, np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
NUMBERS += (np.float32, np.float64)  # type: ignore[assignment]
SAME_NUMBERS: dict[type, type] = {np.longlong: np.int64}
SAME_NUMBERS |= {np.ulonglong: np.uint64, np.intc: np.int32} | {cls: cls for cls in NUMBERS}
LONGEST_FLAT_TUPLE, LONGEST_FLAT_CONSTANT = 12, 63
EXTRAS = "(extras)"  # an object's slot for a dict of the attributes that no compiled code names
IDENTITY = "(identity)"  # its slot for its hash, where its class defines none
_SINGLES = (type(None), type(...), type(NotImplemented), type, types.ModuleType, np.dtype, np.ufunc, np.finfo, np.iinfo)
_SINGLES += (
    logging.Logger,
    Symbol,
    type(np.sum),
    type(np.r_),
    type(np.s_),
    type(np.c_),
    type(np.mgrid),
    type(np.ogrid),
    types.WrapperDescriptorType,
    types.UnionType,
    functools._lru_cache_wrapper,
    types.MethodDescriptorType,
)  # type: ignore[assignment]
_FOREIGN = {"numpy", "scipy", "pandas", "matplotlib", "torch", "jax", "jaxlib", "pygame", "mujoco", "numba", "PIL"}
_FOREIGN |= {"sklearn"}
_HEAP_TYPE = 1 << 9


class Single:
    """The class of a function, a module or another constant for which the library has no methods."""


class Closure:
    """The class of a function that is given variables from outside, or defaults that are not constants."""


class BoundMethod:
    """The class of a function with its first argument."""


class Generator:
    """The class of a generator that has not started: a token that says so, and its arguments."""


def is_foreign(obj: Any) -> bool:
    """Whether it comes from a package whose own source we never compile: the library stands in for those."""
    package = str(getattr(obj, "__module__", "")).partition(".")[0]
    return package in _FOREIGN or (isinstance(obj, type) and package in sys.stdlib_module_names)


def full_name(obj: Any) -> str:
    """The name under which the library knows something from a package that it does not import."""
    return f"{str(getattr(obj, '__module__', '')).partition('.')[0]}.{getattr(obj, '__name__', '')}"


def attributes_of(obj: Any) -> Iterator[tuple[str, Any]]:
    """An instance's own attributes, in its `__dict__` or its slots."""
    if isinstance(obj, enum.Enum):
        yield from {"_name_": obj.name, "_value_": obj.value}.items()
        yield from ((name, value) for name, value in vars(obj).items() if not name.startswith("_"))
        return
    yield from getattr(obj, "__dict__", {}).items()
    for name, member in _slot_members(obj.__class__):
        if hasattr(obj, name):
            yield name, member.__get__(obj)


@functools.lru_cache(maxsize=1024)
def _slot_members(cls: Any) -> list[tuple[str, Any]]:
    members = [item for base in cls.__mro__ for item in vars(base).items() if item[0] != "__dict__"]
    return [item for item in members if type(item[1]) is types.MemberDescriptorType]


def is_plain_class(cls: type) -> bool:
    """Whether all of an instance's state is in its attributes."""
    if cls is types.SimpleNamespace or issubclass(cls, enum.Enum):
        return True
    written_in_python = all(base.__flags__ & _HEAP_TYPE and "__new__" not in _native(base) for base in cls.__mro__[:-1])
    return written_in_python and not is_foreign(cls) and cls.__getattribute__ is object.__getattribute__


def is_scalar_subclass(cls: type) -> bool:
    """Whether it only gives a number or a string another name."""
    own = {name for base in cls.__mro__ if base.__flags__ & _HEAP_TYPE for name in vars(base)}
    return (
        issubclass(cls, int | float | str) and not is_foreign(cls) and not own & {"__new__", "__init__", "_member_map_"}
    )


@functools.cache
def fields_in(model: type) -> dict[str, Any]:
    """The names and classes of a model's fields."""
    bases = [base for base in reversed(model.__mro__) if base not in (Container, Record)]
    return {name: cls for base in bases for name, cls in inspect.get_annotations(base).items()}


def _native(cls: type) -> set[str]:
    return {name for name, member in vars(cls).items() if isinstance(member, types.BuiltinFunctionType)}


def bound_parts(obj: Any) -> tuple[Any, Any] | None:
    """The function and the instance of a bound method. For a built-in's, the function is the library's."""
    if isinstance(obj, types.MethodType | types.BuiltinMethodType):
        owner = obj.__self__
        if (model := MODELS.get(type(owner))) and isinstance(getattr(model, obj.__name__, None), types.FunctionType):
            return getattr(model, obj.__name__), owner
        if isinstance(obj, types.MethodType):
            return obj.__func__, owner
    return None


def closure_fields(function: types.FunctionType) -> list[Any]:
    return [*(function.__closure__ or ()), *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


class Kinds:
    """Gives each kind its tag. Tags, and objects' slots, are only ever added."""

    def __init__(self) -> None:
        self.by_tag: dict[int, Kind] = {}
        self.on_new: Callable[[Any], None] = lambda obj: None
        self._by_key: dict[Hashable, Kind] = {}
        self._by_class: dict[type, Kind] = {}
        self.definitions: dict[Any, Definition] = {}
        self.unset = self._kind("unset", Form.UNSET, object)
        self.numbers: dict[type, Kind] = {cls: self._kind(cls, Form.NUMBER, cls, MODELS[int]) for cls in NUMBERS}
        self.string, self.block = self._kind(str, Form.STRING, str), self._kind(Block, Form.BLOCK, Block)
        self.tuple = self._kind(tuple, Form.RECORD, tuple)
        self._by_class |= {cls: self.numbers[same] for cls, same in SAME_NUMBERS.items() if cls is not int}
        self._by_class |= {
            str: self.string,
            np.str_: self.string,
            tuple: self.tuple,
            Raw: self.block,
            Slots: self.block,
        }

    def _kind(self, key: Any, form: Form, python: type, methods: type | None = None, value: Any = None) -> Kind:
        if key not in self._by_key:
            tag = 2 * len(self.by_tag) + (form in POINTERS)
            self.by_tag[tag] = self._by_key[key] = Kind(tag, form, python, methods or MODELS.get(python, python), value)
            for obj in (python, methods, value):
                self.on_new(obj)
            if form is Form.OBJECT:
                self.by_tag[tag].slot(EXTRAS)
        return self._by_key[key]

    def _transient(self, key: Hashable, python: type, methods: type, value: Any) -> Kind:
        """Its tag is from a range of its own, since a build from the cache never makes it."""
        if key not in self._by_key:
            tag = 2**20 + 2 * len(self._by_key) + 1
            self._by_key[key] = Kind(tag, Form.RECORD, python, methods, value, transient=True)
        return self._by_key[key]

    def single(self, obj: Any) -> Kind:
        key = ("single", type(obj), obj if isinstance(obj, np.dtype | Symbol) else id(obj))
        return self._kind(
            key, Form.SINGLE, type(obj), MODELS.get(type if isinstance(obj, type) else type(obj), Single), obj
        )

    def model(self, cls: Any) -> Kind:
        """The kind of a library class's instances."""
        python = getattr(cls, "python", cls)
        if isinstance(python, str):
            package, _, name = python.partition(".")
            python = getattr(sys.modules.get(package), name, cls)
        kind = self._kind(cls, Form.CONTAINER if issubclass(cls, Container) else Form.RECORD, python, cls)
        kind.transient = cls.unpack.__qualname__ in ("Record.unpack", "Container.unpack")
        kind.slots = {name: i for i, name in enumerate(fields_in(cls))}
        return kind

    def instance(self, cls: type) -> Kind:
        """The kind of a user's class, or of a named tuple."""
        if issubclass(cls, tuple):
            kind = self._kind(cls, Form.RECORD, cls)
            kind.slots = {name: i for i, name in enumerate(cls._fields)}  # type: ignore[attr-defined]
            return kind
        return self._kind(cls, Form.RECORD if is_scalar_subclass(cls) else Form.OBJECT, cls)

    def closure(self, definition: Definition) -> Kind:
        if definition.is_library:
            return self._transient(("closure", definition), types.FunctionType, Closure, definition)
        return self._kind(("closure", definition), Form.RECORD, types.FunctionType, Closure, definition)

    def generator(self, definition: Definition) -> Kind:
        return self._transient(("generator", definition), types.GeneratorType, Generator, definition)

    def bound(self, function: Any) -> Kind:
        return self._kind(("bound", id(function)), Form.RECORD, types.MethodType, BoundMethod, function)

    def keywords(self, names: tuple[str, ...]) -> Kind:
        return self._transient(("keywords", names), dict, MODELS["kwargs"], names)

    def definition(self, function: types.FunctionType, captured: bool = False) -> Definition:
        key = (function.__code__, id(function.__globals__)) if captured else function
        if key not in self.definitions:
            self.definitions[key] = definition_of(function, captured)
        return self.definitions[key]

    def of(self, obj: Any, constant: bool) -> Kind:
        """A live object's kind. A `constant` one belongs to a module or a class, and not to a row."""
        if kind := self._by_class.get(cls := type(obj)):
            return kind
        if cls is int:
            return self.numbers[int] if -(2**63) <= obj < 2**63 else self._unknown(obj, constant)
        if obj is EMPTY:
            return self.unset
        if model := MODELS.get(cls) or MODELS.get(full_name(cls)):
            if issubclass(model, Container):
                return self.model(model) if model.accepts(obj) else self._unknown(obj, constant)
            if issubclass(model, Record):
                return self.model(chosen) if (chosen := model.model_for(obj)) else self._unknown(obj, constant)
        if parts := bound_parts(obj):
            return self.bound(parts[0])
        if cls is types.FunctionType and not constant and "<" in obj.__qualname__ and obj not in self.definitions:
            try:  # each row has its own
                return self.closure(self.definition(obj, captured=True))
            except NoSource:
                return self._unknown(obj, constant)
        unbound = cls.__name__ == "cython_function_or_method" or (
            cls is types.BuiltinFunctionType and isinstance(obj.__self__, types.ModuleType | type | np.ufunc | None)
        )
        if isinstance(obj, _SINGLES) or cls is types.FunctionType or unbound:
            return self.single(obj)
        if (issubclass(cls, tuple) and hasattr(cls, "_fields")) or is_scalar_subclass(cls) or is_plain_class(cls):
            return self._by_class.setdefault(cls, self.instance(cls))
        return self._unknown(obj, constant)

    def _unknown(self, obj: Any, constant: bool) -> Kind:
        if is_pure_class(type(obj)):
            EXAMPLES[type(obj)] = obj
        return self.single(obj) if constant else self._kind(("opaque", type(obj)), Form.OPAQUE, type(obj), object)

    def fields_of(self, obj: Any, kind: Kind) -> list[Any]:
        """The fields of a live record."""
        if kind.methods is BoundMethod:
            return [obj.__self__]
        if kind.methods is Closure:
            return closure_fields(obj)
        if isinstance(obj, int | float | str):
            return [next(base for base in (int, float, str) if isinstance(obj, base))(obj)]
        return list(obj if isinstance(obj, tuple) else kind.methods.pack(obj))  # type: ignore[attr-defined]


class Observer:
    """Finds the types of live objects, and adds what they hold to the types of attributes and contents."""

    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self.on_constant: Callable[[Any], None] = lambda obj: None
        self._constants: dict[int, tuple[Any, Type]] = {}
        self._seen = dict[int, tuple[Any, Type]]()

    def state(self, obj: Any) -> Type:
        """The type of something that a row holds."""
        self._seen = {}
        return self._type(obj, False)

    def constant(self, obj: Any) -> Type:
        """The type of something that never changes, with its value."""
        return self._type(obj, True)

    def _type(self, obj: Any, constant: bool) -> Type:
        if known := self._constants.get(id(obj)) or (not constant and self._seen.get(id(obj))):
            return known[1]
        kind = self._kinds.of(obj, constant)
        form = kind.form
        if form is Form.NUMBER:
            # A row's whole numbers and flags are often sizes and switches. A load checks that they are as compiled.
            return (Atom(kind, Const(obj) if constant or kind.python in (int, bool) else None),)
        if form is Form.STRING:
            return (Atom(kind, None, (str(obj),)),)
        if form is Form.RECORD:
            return self._record(obj, kind, constant)
        if form is not Form.OBJECT and form is not Form.CONTAINER:
            if constant and form is Form.BLOCK:
                self.on_constant(obj)
            return (Atom(kind, Const(obj) if constant and form is Form.BLOCK else None),)
        constant = constant or isinstance(obj, enum.Enum)
        atom = Atom(kind, Const(obj) if constant else None, Contents() if form is Form.CONTAINER else None)
        (self._constants if constant else self._seen)[id(obj)] = obj, (atom,)
        if constant:
            self.on_constant(obj)
        if form is Form.OBJECT:
            for name, value in attributes_of(obj):
                kind.slot(name)
                kind.attributes[name].grow(widen(self._type(value, constant), keep=(int, bool)))
        else:
            for name, values in kind.methods.contents(obj).items():  # type: ignore[attr-defined]
                atom.detail[name].grow(self._items(values, constant))
        return (atom,)

    def _record(self, obj: Any, kind: Kind, constant: bool) -> Type:
        if kind is self._kinds.tuple and len(obj) > (LONGEST_FLAT_CONSTANT if constant else LONGEST_FLAT_TUPLE):
            return (Atom(kind, Const(obj) if constant else None, Many(self._items(obj, constant))),)
        fields = tuple(self._type(field, constant) for field in self._kinds.fields_of(obj, kind))
        return (Atom(kind, None, fields if constant or kind is self._kinds.tuple else tuple(map(widen, fields))),)

    def _items(self, values: Any, constant: bool) -> Type:
        examples = {type(x) if type(x) in (float, bool) else id(x): x for x in values}
        return join_all(widen(self._type(value, constant)) for value in examples.values())
