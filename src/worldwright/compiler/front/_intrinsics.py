"""What the front end compiles itself: the library's intrinsics, and Python's questions about types."""

import functools
import operator
import typing
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from worldwright.compiler import intrinsics, layout, models
from worldwright.compiler.front._builder import Val, is_double
from worldwright.compiler.front._calls import INTRINSICS
from worldwright.compiler.front._expressions import OPERATORS
from worldwright.compiler.front._memory import BYTES, NOT_CONSTANT, SHARED_WRITE
from worldwright.compiler.front._statements import Statements as Front
from worldwright.compiler.kinds import IDENTITY, BoundMethod, Closure, Generator
from worldwright.compiler.reads import MISSING
from worldwright.compiler.types import Atom, Form, Kind, Many, Type, join_all, plain, widen

Compiles = Callable[..., Val]
_C_TYPES = {float: "double", np.float64: "double", np.float32: "float", bool: "i8", int: "i64", None: "void"}


def compiles(*functions: Any) -> Callable[[Compiles], Compiles]:
    def register(method: Compiles) -> Compiles:
        INTRINSICS.update({id(function): method for function in functions})
        return method

    return register


def _constant(front: Front, value: Val) -> Any:
    if (known := front.known(value)) is NOT_CONSTANT:
        front.leave(f"needs a constant, and has {front.describe(value)} that varies")
    return known


def _integer(front: Front, value: Val) -> str:
    """The register of an integer. Checking it here keeps a slip in the library from reaching memory."""
    if len(value.type) > 1:
        value = front.split(value, lambda one: front.number(int, _integer(front, one)))
    if value.atom.kind.form is not Form.NUMBER or is_double(value.atom):
        front.leave(f"uses {front.describe(value)} where an integer is needed")
    return front.reg(value)


def _block(front: Front, reg: str) -> Val:
    return Val((Atom(front.kinds.block),), (reg,))


def _llvm_type(cls: Any) -> str:
    return _C_TYPES.get(cls) or f"i{8 * np.dtype(cls).itemsize}"


def _to_c(front: Front, number: Val) -> tuple[str, str]:
    type_, reg = _llvm_type(number.atom.kind.python), front.reg(number)
    if type_ not in ("i64", "double"):
        reg = front.emit(f"fptrunc double {reg} to float" if type_ == "float" else f"trunc i64 {reg} to {type_}")
    return type_, reg


def _from_c(front: Front, cls: Any, reg: str) -> Val:
    type_ = _llvm_type(cls)
    if cls in (bool, np.bool_):
        return front.flag(front.emit(f"icmp ne i8 {reg}, 0"), cls)
    if type_ == "float":
        reg = front.emit(f"fpext float {reg} to double")
    elif type_ not in ("i64", "double"):
        reg = front.emit(f"{'sext' if issubclass(cls, np.signedinteger) else 'zext'} {type_} {reg} to i64")
    return front.number(cls, reg)


# Memory


@compiles(intrinsics.new)
def _new(front: Front, cls: Val) -> Val:
    known = _constant(front, cls)
    return front.new(front.kind("model" if issubclass(known, models.Container) else "instance", known))


@compiles(intrinsics.make)
def _make(front: Front, cls: Val, *fields: Val) -> Val:
    known = _constant(front, cls)
    if getattr(known, "fixed_fields", False):  # they will be read without a check
        fields = (
            fields[0],
            *(
                front.number(int, _integer(front, x)) if x.type[0].kind.python is not int or x.type[1:] else x
                for x in fields[1:]
            ),
        )
    return front.record(front.kind("model" if issubclass(known, models.Record) else "instance", known), list(fields))


@compiles(intrinsics.fields)
def _fields(front: Front, record: Val) -> Val:
    return front.make_tuple(front.fields(record))


@compiles(intrinsics.slots)
def _slots(front: Front, count: Val) -> Val:
    if not count.regs and 0 <= front.known(count) <= 64:
        size: Any = layout.SLOT * front.known(count)
        block = front.allocate(size)
    else:
        bounded = front.intrinsic("llvm.umin.i64", "i64", ("i64", _integer(front, count)), ("i64", str(2**40)))
        block = front.allocate_any(size := front.emit(f"shl i64 {bounded}, 4"), 0)
    front.clear(block, size)
    return _block(front, block)


@compiles(intrinsics.raw)
def _raw(front: Front, size: Val) -> Val:
    small = not size.regs and 0 <= front.known(size) <= 1024
    return _block(front, (front.allocate if small else front.allocate_any)(_integer(front, size), layout.RAW))


@compiles(intrinsics.size_of)
def _size_of(front: Front, block: Val) -> Val:
    return front.number(int, front.size_of(front.reg(block)))


@compiles(intrinsics.read)
def _read(front: Front, owner: Val, name: Val, block: Val, index: Val) -> Val:
    type_ = owner.atom.detail[_constant(front, name)].read(front.instance)
    return front.load(front.reg(block), _integer(front, index), type_)


@compiles(intrinsics.write)
def _write(front: Front, owner: Val, name: Val, block: Val, index: Val, value: Val) -> Val:
    owner.atom.detail[_constant(front, name)].grow(widen(value.type))
    front.store(front.reg(block), _integer(front, index), value)
    return front.constant(None)


def _labels(key: Val) -> tuple[str, ...]:
    return (key.atom.detail or ()) if len(key.type) == 1 and key.atom.kind.form is Form.STRING else ()


@compiles(intrinsics.read_keyed)
def _read_keyed(front: Front, owner: Val, key: Val, block: Val, index: Val) -> Val:
    contents = owner.atom.detail
    names: list[Any] = [("value", label) for label in _labels(key)] or [
        x for x in contents.names(front.instance) if type(x) is tuple
    ]
    type_ = join_all([contents[name].read(front.instance) for name in [*names, "unlabelled"]])
    return front.load(front.reg(block), _integer(front, index), type_)


@compiles(intrinsics.write_keyed)
def _write_keyed(front: Front, owner: Val, key: Val, block: Val, index: Val, value: Val) -> Val:
    names: list[Any] = [("value", label) for label in _labels(key)]
    for name in names or ["unlabelled"]:
        owner.atom.detail[name].grow(widen(value.type))
    front.store(front.reg(block), _integer(front, index), value)
    return front.constant(None)


@compiles(intrinsics.inherit)
def _inherit(front: Front, owner: Val, source: Val) -> Val:
    contents = source.atom.detail
    for name in contents.names(front.instance):
        owner.atom.detail[name].grow(contents[name].read(front.instance))
    return front.constant(None)


@compiles(intrinsics.move)
def _move(front: Front, block: Val, index: Val, source: Val, source_index: Val) -> Val:
    tag, payload = front.load_slot(front.slot_address(front.reg(source), _integer(front, source_index)))
    front.store_slot(front.slot_address(front.reg(block), _integer(front, index)), tag, payload, True)
    return front.constant(None)


@compiles(intrinsics.erase)
def _erase(front: Front, block: Val, index: Val) -> Val:
    front.store(front.reg(block), _integer(front, index), front.unset)
    return front.constant(None)


@compiles(intrinsics.is_empty)
def _is_empty(front: Front, block: Val, index: Val) -> Val:
    tag, _ = front.load_slot(front.slot_address(front.reg(block), _integer(front, index)))
    return front.flag(front.emit(f"icmp eq i64 {tag}, 0"))


@compiles(intrinsics.clone)
def _clone(front: Front, value: Val) -> Val:
    source = front.reg(value)
    flags = layout.RAW if value.atom.kind.form is Form.BLOCK else 0
    block = front.allocate_any(size := front.size_of(source), flags)
    to, origin = (front.pointer(each, layout.HEADER) for each in (block, source))
    front.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {to}, ptr {origin}, i64 {size}, i1 0)")
    made = Val((value.atom._replace(const=None),), (block,))
    if value.atom.kind.form is Form.OBJECT:
        front.store(block, value.atom.kind.slot(IDENTITY), front.unset, front.alias(IDENTITY))
    return made


@compiles(intrinsics.copy_bytes)
def _copy_bytes(front: Front, target: Val, offset: Val, source: Val, source_offset: Val, size: Val) -> Val:
    to, origin = _pointer(front, target, offset)[0], _pointer(front, source, source_offset)[0]
    front.do(f"call void @llvm.memmove.p0.p0.i64(ptr {to}, ptr {origin}, i64 {_integer(front, size)}, i1 0)")
    return front.constant(None)


@compiles(intrinsics.zero)
def _zero(front: Front, block: Val) -> Val:
    front.clear(front.reg(block), front.size_of(front.reg(block)))
    return block


@compiles(intrinsics.writable)
def _writable(front: Front, block: Val) -> Val:
    if block.atom.const:
        front.outside(SHARED_WRITE)
    front.check_writable(front.reg(block))
    return front.constant(None)


def _pointer(front: Front, place: Val, offset: Val) -> tuple[str, str]:
    """Where a block's bytes, or an address, lead; and what may be assumed of that memory."""
    if place.atom.kind.form is Form.NUMBER:
        return front.pointer(front.reg(place), _integer(front, offset)), ""
    start = front.pointer(front.reg(place), layout.HEADER)
    return front.emit(f"getelementptr i8, ptr {start}, i64 {_integer(front, offset)}"), f", {BYTES}"


@compiles(intrinsics.load)
def _load(front: Front, kind: Val, block: Val, offset: Val) -> Val:
    cls, (pointer, alias) = _constant(front, kind), _pointer(front, block, offset)
    if cls is str:  # in a slot
        return Val((Atom(front.kinds.string),), (front.load_slot(pointer)[1],))
    return _from_c(front, cls, front.emit(f"load {_llvm_type(cls)}, ptr {pointer}, align 1{alias}"))


@compiles(intrinsics.store)
def _store(front: Front, block: Val, offset: Val, number: Val) -> Val:
    if len(number.type) > 1:
        front.leave(f"puts {front.describe(number)} where one class of number belongs")
    pointer, alias = _pointer(front, block, offset)
    if number.atom.kind is front.kinds.string:
        front.store_slot(pointer, *front.tagged(number), True)
    else:
        front.do(f"store {' '.join(_to_c(front, number))}, ptr {pointer}, align 1{alias}")
    return front.constant(None)


@compiles(intrinsics.prefetch)
def _prefetch(front: Front, address: Val) -> Val:
    front.do(f"call void @llvm.prefetch.p0(ptr {front.pointer(_integer(front, address))}, i32 0, i32 3, i32 1)")
    return front.constant(None)


@compiles(intrinsics.fetch_add)
def _fetch_add(front: Front, address: Val, amount: Val) -> Val:
    pointer = front.pointer(_integer(front, address))
    return front.number(int, front.emit(f"atomicrmw add ptr {pointer}, i64 {_integer(front, amount)} seq_cst"))


@compiles(intrinsics.address)
def _address(front: Front, block: Val) -> Val:
    if isinstance(symbol := front.known(block), models.Symbol):
        front.solver.declarations[symbol.name] = f'@"{symbol.name}" = external global i8'
        return front.number(int, front.emit(f'ptrtoint ptr @"{symbol.name}" to i64'))
    return front.number(int, front.emit(f"add i64 {front.reg(block)}, {layout.HEADER}"))


@compiles(intrinsics.scratch)
def _scratch(front: Front) -> Val:
    return front.number(int, front.context_word(layout.SCRATCH, invariant=True))


@compiles(intrinsics.block_of)
def _block_of(front: Front, value: Val) -> Val:
    return _block(front, front.reg(value))


@compiles(intrinsics.string_of)
def _string_of(front: Front, block: Val) -> Val:
    return Val((Atom(front.kinds.string),), (front.reg(block),))


@compiles(intrinsics.tuple_of)
def _tuple_of(front: Front, block: Val, owner: Val) -> Val:
    item = owner.atom.detail["item"].read(front.instance)
    return Val((Atom(front.kinds.tuple, None, Many(item)),), (front.reg(block),))


@compiles(intrinsics.tuple_item)
def _tuple_item(front: Front, items: Val, index: Val) -> Val:
    return front.tuple_item(items, index)


@compiles(intrinsics.root)
def _root(front: Front) -> Val:
    return Val(front.solver.root, (front.context_word(layout.ROOT),))


@compiles(intrinsics.block_at)
def _block_at(front: Front, address: Val) -> Val:
    return _block(front, _integer(front, address))


@compiles(intrinsics.typed)
def _typed(front: Front, block: Val, like: Val) -> Val:
    return Val(widen(like.type), (front.reg(block),))


@compiles(intrinsics.alike)
def _alike(front: Front, value: Val, other: Val) -> Val:
    return front.convert(value, widen(join_all([value.type, other.type])))


@compiles(intrinsics.forget)
def _forget(front: Front, value: Val) -> Val:
    return front.convert(value, plain(value.type))


@compiles(intrinsics.exchange)
def _exchange(front: Front, block: Val, index: Val, other: Val) -> Val:
    slots = [front.slot_address(front.reg(block), _integer(front, at)) for at in (index, other)]
    for slot, held in zip(reversed(slots), list(map(front.load_slot, slots)), strict=True):
        front.store_slot(slot, *held, True)
    return front.constant(None)


# Numbers


@compiles(intrinsics.cast)
def _cast(front: Front, kind: Val, number: Val) -> Val:
    return _converted(front, front.cast, _constant(front, kind), number)


@compiles(intrinsics.fitted)
def _fitted(front: Front, kind: Val, number: Val) -> Val:
    return _converted(front, front.fitted, _constant(front, kind), number)


def _converted(front: Front, convert: Callable[[type, Val], Val], cls: type, number: Val) -> Val:
    def one(value: Val) -> Val:
        if len((base := front.decayed(value)).type) > 1:
            return front.split(base, one)
        if base.atom.kind.form is not Form.NUMBER or cls not in front.kinds.numbers:
            front.leave(f"uses {front.describe(value)} where a number is needed")
        return convert(cls, base)

    return front.split(number, one)


@compiles(intrinsics.decayed)
def _decayed(front: Front, value: Val) -> Val:
    return front.split(value, front.decayed)


@compiles(intrinsics.bits_as)
def _bits_as(front: Front, kind: Val, number: Val) -> Val:
    cls = _constant(front, kind)
    return front.number(cls, front.emit(f"bitcast {' '.join(_to_c(front, number))} to {_llvm_type(cls)}"))


@compiles(intrinsics.call_c)
def _call_c(front: Front, function: Val, result: Val, *arguments: Val) -> Val:
    cls, target = _constant(front, result), front.known(function)
    given = [("i1", "false") if front.known(x) is None else _to_c(front, x) for x in arguments]
    returned = _llvm_type(cls)
    if isinstance(target, str):
        return _from_c(front, cls, front.intrinsic(target, returned, *given))
    passed = ", ".join(f"{t}{' zeroext' if t in ('i8', 'i16') else ''} {reg}" for t, reg in given)
    pointer = front.pointer(
        _integer(front, _address(front, function) if isinstance(target, models.Symbol) else function)
    )
    fixed, pure = getattr(target, "fixed", None), " memory(none) willreturn" if getattr(target, "pure", False) else ""
    type_ = returned if fixed is None else f"{returned} ({', '.join(t for t, _ in given[:fixed])}, ...)"
    call = f"call {type_} {pointer}({passed}) nounwind{pure}"
    if cls is None:
        front.do(call)
        return front.constant(None)
    return _from_c(front, cls, front.emit(call))


def _as_function(op: Any) -> Compiles:
    if op in (operator.neg, operator.pos, operator.invert):
        return lambda front, value: front.unary(op, value)
    return lambda front, a, b: front.binary(op, a, b)


for _op in OPERATORS.values():
    compiles(_op)(_as_function(_op))


# While compiling


@compiles(intrinsics.fold)
def _fold(front: Front, function: Val, *arguments: Val) -> Val:
    def run(*values: Any) -> Val:
        try:
            return front.constant(front.ask("call", _constant(front, function), *values))
        except models.Unsupported as error:
            front.leave(str(error))
        except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
            front.leave(f"raises {type(error).__name__}")

    def each(values: list[Val]) -> Val:
        varying = [value for value in values if value.regs and _labels(value)]

        def with_texts(texts: tuple[str, ...]) -> Val:
            chosen = dict(zip(map(id, varying), texts, strict=True))
            return run(*(chosen[id(value)] if id(value) in chosen else _constant(front, value) for value in values))

        return front.each_string(varying, with_texts)

    return front.split_all(list(arguments), each)


@compiles(intrinsics.is_constant)
def _is_constant(front: Front, value: Val) -> Val:
    return front.constant(front.known(value) is not NOT_CONSTANT)


@compiles(intrinsics.is_label)
def _is_label(front: Front, value: Val) -> Val:
    return front.constant(bool(_labels(value)))


@compiles(intrinsics.is_fixed)
def _is_fixed(front: Front, value: Val) -> Val:
    return front.split(value, lambda one: front.constant(one.atom.is_flat and issubclass(one.atom.kind.python, tuple)))


@compiles(intrinsics.each)
def _each(front: Front, function: Val, *tuples: Val) -> Val:
    def mapped(given: list[Val]) -> Val:
        if not all(one.atom.is_flat for one in given) or len({len(one.atom.detail) for one in given}) > 1:
            front.leave("needs a tuple whose length is known while compiling")
        rows = enumerate(zip(*map(front.fields, given), strict=True))
        return front.make_tuple([front.within(i, front.call, function, list(row), {}) for i, row in rows])

    return front.split_all(list(tuples), mapped)


def _outline(front: Front, type_: Type, levels: int) -> tuple[Any, ...]:
    def of(atom: Atom) -> Any:
        kind = atom.kind
        if levels and atom.is_flat and issubclass(kind.python, tuple):
            return ("fields", *(_outline(front, field, levels - 1) for field in atom.detail))
        if levels and (kind.python is tuple or getattr(kind.methods, "is_sequence", False)):
            item = atom.detail.item if kind.python is tuple else atom.detail["item"].read(front.instance)
            return ("items", _outline(front, item, levels - 1))
        return kind.methods if kind.form is Form.RECORD and not issubclass(kind.python, tuple) else kind.python

    return tuple(map(of, type_))


@compiles(intrinsics.from_type)
def _from_type(front: Front, function: Val, value: Val, *arguments: Val) -> Val:
    outline, rest = _outline(front, value.type, 6), [_constant(front, argument) for argument in arguments]
    try:
        return front.constant(front.ask("call", _constant(front, function), front.solver.interned(outline), *rest))
    except models.Unsupported as error:
        front.leave(str(error))


@compiles(intrinsics.defines)
def _defines(front: Front, value: Val, name: Val) -> Val:
    def one_kind(one: Val) -> Val:
        return front.constant(front.member(one.atom.kind, _constant(front, name)) not in (MISSING, None))

    return front.split(value, one_kind)


@compiles(intrinsics.attribute_names)
def _attribute_names(front: Front, value: Val) -> Val:
    kind = value.atom.kind
    kind.attributes.watchers.add(front.instance)
    names = [name for name, cell in kind.attributes.items() if cell.read(front.instance) and not name.startswith("(")]  # type: ignore[attr-defined]
    return front.make_tuple([front.constant(name) for name in names])


@compiles(intrinsics.own_attribute)
def _own_attribute(front: Front, value: Val, name: Val, default: Val) -> Val:
    kind, known = value.atom.kind, _constant(front, name)
    type_ = join_all([kind.attributes[known].read(front.instance), front.unset.type])
    loaded = front.load(front.reg(value), kind.slot(known), type_, False, front.alias(known))
    return front.split(loaded, lambda one: default if one.atom.kind.form is Form.UNSET else one)


@compiles(intrinsics.leave)
def _leave(front: Front, reason: Val) -> NoReturn:
    front.leave(_constant(front, reason))


@compiles(intrinsics.outside)
def _outside(front: Front, reason: Val) -> NoReturn:
    front.outside(_constant(front, reason))


@compiles(intrinsics.rarely)
def _rarely(front: Front, case: Val) -> Val:
    if (reason := models.RARELY + _constant(front, case)) not in front.solver.needed:
        front.leave(reason)
    return front.constant(None)


# Python's own


def _is_instance(atom: Atom, classes: Any) -> bool:
    kind = atom.kind
    if kind.form is Form.SINGLE:
        return isinstance(kind.value, classes)
    ours = [cls for cls in (classes if isinstance(classes, tuple) else [classes]) if models.is_model(cls)]
    return issubclass(kind.python, classes) or issubclass(kind.methods, tuple(ours))


@compiles(isinstance)
def _isinstance(front: Front, value: Val, classes: Val) -> Val:
    def against(one: Val) -> Val:
        try:
            matching = [atom for atom in value.type if _is_instance(atom, _constant(front, one))]
        except TypeError:
            front.leave("calls isinstance with something that is not a plain class")
        if len(matching) in (0, len(value.type)):
            return front.constant(bool(matching))
        tests = [front.emit(f"icmp eq i64 {value.regs[0]}, {atom.kind.tag}") for atom in matching]
        return front.flag(functools.reduce(lambda a, b: front.emit(f"or i1 {a}, {b}"), tests))

    return front.split(classes, against)


@compiles(type)
def _type(front: Front, value: Val) -> Val:
    return front.split(value, lambda one: front.constant(one.atom.kind.python))


@compiles(intrinsics.model_of)
def _model_of(front: Front, value: Val) -> Val:
    return front.split(value, lambda one: front.constant(one.atom.kind.methods))


@compiles(intrinsics.keyword_names)
def _keyword_names(front: Front, value: Val) -> Val:
    return front.make_tuple([front.constant(name) for name in value.atom.kind.value])


@compiles(intrinsics.keywords_of)
def _keywords_of(front: Front, names: Val, values: Val) -> Val:
    return front.record(front.kinds.keywords(tuple(_constant(front, names))), front.fields(values))


def _test_of_kind(function: Any, holds: Callable[[Kind], bool]) -> None:
    compiles(function)(lambda front, value: front.split(value, lambda one: front.constant(holds(one.atom.kind))))


_test_of_kind(intrinsics.is_instance, lambda kind: kind.form is Form.OBJECT)
_test_of_kind(intrinsics.is_mutable, lambda kind: kind.form in (Form.OBJECT, Form.CONTAINER))
_test_of_kind(intrinsics.is_opaque, lambda kind: kind.form is Form.OPAQUE)
_test_of_kind(intrinsics.is_generator, lambda kind: kind.methods is Generator)


@compiles(callable)
def _callable(front: Front, value: Val) -> Val:
    def one_kind(one: Val) -> Val:
        kind = one.atom.kind
        return front.constant(
            kind.methods in (Closure, BoundMethod) or any("__call__" in vars(c) for c in kind.python.__mro__)
        )

    return front.split(value, one_kind)


@compiles(len)
def _len(front: Front, value: Val) -> Val:
    def one_kind(one: Val) -> Val:
        kind = one.atom.kind
        if one.atom.is_flat and issubclass(kind.python, tuple):
            return front.constant(len(one.atom.detail))
        if kind is front.kinds.string and not one.regs:
            return front.constant(len(front.known(one)))
        return (
            front.call_method(one, "__len__")
            if hasattr(kind.python, "__len__") or models.is_model(kind.python)
            else front.throw(TypeError)
        )

    return front.split(value, one_kind)


def _by_name(front: Front, name: Val, action: Callable[[str], Val]) -> Val:
    if not _labels(name):
        front.leave("names an attribute by a string that could be anything. Use a dict, or an if for each name")
    return front.each_string([name], lambda texts: action(texts[0]))


@compiles(getattr)
def _getattr(front: Front, value: Val, name: Val, default: Val | None = None) -> Val:
    return _by_name(front, name, lambda text: front.attribute(value, text, default))


@compiles(hasattr)
def _hasattr(front: Front, value: Val, name: Val) -> Val:
    def has(one: Val, text: str) -> Val:
        kind, absent = one.atom.kind, front.constant(MISSING)
        if kind.form not in (Form.OBJECT, Form.SINGLE) and hasattr(kind.python, text):
            return front.constant(True)
        return front.negation(front.identical(front.attribute(one, text, absent), absent))

    return _by_name(front, name, lambda text: front.split(value, lambda one: has(one, text)))


@compiles(setattr)
def _setattr(front: Front, target: Val, name: Val, value: Val) -> Val:
    return _by_name(front, name, lambda text: front.set_attribute(target, text, value) or front.constant(None))  # type: ignore[func-returns-value]


@compiles(object.__setattr__)
def _raw_setattr(front: Front, target: Val, name: Val, value: Val) -> Val:
    return _by_name(front, name, lambda text: front.set_attribute(target, text, value, True) or front.constant(None))  # type: ignore[func-returns-value]


@compiles(object.__init__)
def _initialise(front: Front, target: Val) -> Val:
    return front.constant(None)


@compiles(typing.cast)
def _typing_cast(front: Front, type_: Val, value: Val) -> Val:
    return value
