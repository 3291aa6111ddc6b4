"""Operators, truth, identity and iteration, for values of any kind."""

import enum
import itertools
import math
import operator
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from worldwright.compiler.front._builder import Label, Val
from worldwright.compiler.front._calls import Calls
from worldwright.compiler.front._memory import NOT_CONSTANT, UNFORESEEN
from worldwright.compiler.front._numbers import Operator
from worldwright.compiler.kinds import Generator
from worldwright.compiler.reads import MISSING, lookup
from worldwright.compiler.types import MOST_STRINGS, Atom, Form, plain

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_LITERALS = (Form.NUMBER, Form.STRING)
LONGEST_UNROLLED = 32


class Operators(Calls):
    def binary(self, op: Operator, a: Val, b: Val, in_place: bool = False) -> Val:
        if len(a.type) > 1 or len(b.type) > 1:
            return self.split_all([a, b], lambda pair: self.binary(op, pair[0], pair[1], in_place))
        first, second = a.atom.kind, b.atom.kind
        if not a.regs and not b.regs and (folded := self._folded(op, a, b)):
            return folded
        if first.form is Form.NUMBER and second.form is Form.NUMBER:
            return self.arithmetic(op, a, b)
        if op is operator.add and (joined := self.fold_strings(op, [a, b])):
            return joined
        if op is operator.add and a.atom.is_flat and b.atom.is_flat and first is second is self.kinds.tuple:
            return self.make_tuple([*self.fields(a), *self.fields(b)])
        name = op.__name__.strip("_")
        if any(_are(np.generic, x) and _are(list | tuple, y) for x, y in ((a, b), (b, a))):
            return self.helper("scalar_with_sequence", self.constant(op), a, b)
        tries = [(a, f"__i{name}__", b)] if in_place else []
        tries += [(a, f"__{name}__", b), (b, f"__{_MIRRORED.get(name, 'r' + name)}__", a)]
        return self._dispatch(op, a, b, tries)

    def _dispatch(self, op: Operator, a: Val, b: Val, tries: list[tuple[Val, str, Val]]) -> Val:
        """Try each special method in turn, for as long as they give NotImplemented."""
        while tries and self.member(tries[0][0].atom.kind, tries[0][1]) is MISSING:
            tries = tries[1:]

        def settled(result: Val) -> Val:
            return self._dispatch(op, a, b, tries[1:]) if result.atom.kind.value is NotImplemented else result

        if tries:
            result = self.within(len(tries), self.call_method, *tries[0])
            return self.split(result, settled) if any(x.kind.value is NotImplemented for x in result.type) else result
        if op is operator.ne:
            return self.negation(self.binary(operator.eq, a, b))
        alike = a.atom.kind is b.atom.kind and _are(enum.Enum, a)
        if not (alike and op is operator.eq) and ((x := self.decayed(a)), (y := self.decayed(b))) != (a, b):
            if _are(enum.Flag, a) or _are(enum.Flag, b):
                self.leave("combines flags of an enum, which is not compiled")
            return self.binary(op, x, y)
        unknown = [v for v in (a, b) if v.atom.kind.form is Form.OPAQUE or _has_own_equality(v.atom)]
        if op is operator.eq and (not unknown or any(self.known(v) is None for v in (a, b))):
            return self.identical(a, b)
        self.leave(f"applies `{op.__name__.strip('_')}` to {self.describe(a)} and {self.describe(b)}")

    def _folded(self, op: Operator, a: Val, b: Val) -> Val | None:
        x, y = self.known(a), self.known(b)
        if a.atom.kind.form not in _LITERALS or b.atom.kind.form not in _LITERALS:
            return self.try_fold(op, [a, b])
        if (
            op in (operator.pow, operator.lshift, operator.mul)
            and isinstance(y, int)
            and y > 2**12
            and not isinstance(x, float)
        ):
            return None  # the result could be vast
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                result = op(x, y)
        except (ArithmeticError, TypeError, ValueError):
            return None
        return None if type(result) is int and not -(2**63) <= result < 2**63 else self.constant(result)

    def fold_strings(self, function: Callable[..., Any], values: list[Val]) -> Val | None:
        """Where each value is one of a few known strings, choose among results that are worked out now."""
        choices = [v.type[0].detail if len(v.type) == 1 and v.atom.kind.form is Form.STRING else None for v in values]
        if not all(choices) or math.prod(map(len, choices)) > MOST_STRINGS:  # type: ignore[arg-type]
            return None
        return self.each_string(values, lambda texts: self.constant(function(*texts)))

    def each_string(self, values: list[Val], action: Callable[[tuple[str, ...]], Val]) -> Val:
        """`action` for each combination of the strings that the values' types list."""
        if not any(value.regs for value in values):
            return action(tuple(map(self.known, values)))
        done = Label()

        def case(texts: tuple[str, ...], rest: Label) -> None:
            for value, text in zip(values, texts, strict=True):
                self.test(self.binary(operator.eq, value, self.constant(text)), same := Label(), rest)
                self.land(same)
            self.jump(done, self.within(texts, action, texts))

        for texts in itertools.product(*(value.atom.detail for value in values)):
            self.attempt(case, texts, rest := Label())
            self.land(rest)
        self.attempt(self.leave, UNFORESEEN)
        return self.landed(done)

    def unary(self, op: Callable[[Any], Any], value: Val) -> Val:
        if len(value.type) > 1:
            return self.split(value, lambda one: self.unary(op, one))
        if value.atom.kind.form is Form.NUMBER:
            return (not value.regs and self.try_fold(op, [value])) or self.negate(op, value)
        if self.member(value.atom.kind, name := f"__{op.__name__}__") is MISSING and self.decayed(value) is not value:
            return self.unary(op, self.decayed(value))
        return self.call_method(value, name)

    def truth(self, value: Val) -> str | bool:
        if len(value.type) > 1:
            return self.truth(self.split(value, lambda one: self.as_flag(self.truth(one))))
        atom, known = value.atom, self.known(value)
        kind = atom.kind
        if kind.form in (*_LITERALS, Form.SINGLE) and known is not NOT_CONSTANT:
            return bool(known)
        if kind.form is Form.NUMBER:
            return self.conditions.get(value.regs[0]) or self.nonzero(value)
        if atom.is_flat and issubclass(kind.python, tuple):
            return bool(atom.detail)
        for name in ("__bool__", "__len__"):
            if self.member(kind, name) is not MISSING:
                return self.truth(self.call_method(value, name))
        if (base := self.decayed(value)) is not value:
            return self.truth(base)
        if hasattr(kind.python, "__bool__") or hasattr(kind.python, "__len__"):
            self.leave(f"asks whether {self.describe(value)} is true, which is not compiled")
        return True

    def as_flag(self, condition: str | bool) -> Val:
        return self.constant(condition) if isinstance(condition, bool) else self.flag(condition)

    def negation(self, value: Val) -> Val:
        condition = self.truth(value)
        return self.as_flag(not condition if isinstance(condition, bool) else self.emit(f"xor i1 {condition}, true"))

    def test(self, value: Val, yes: Label, no: Label) -> None:
        """Jump to one label or the other, by a value's truth."""
        if isinstance(condition := self.truth(value), bool):
            return self.jump(yes if condition else no)
        for label, block in zip((yes, no), self.fork(condition), strict=True):
            self.block = block
            self.jump(label)
        return None

    def identical(self, a: Val, b: Val) -> Val:
        if len(a.type) > 1 or len(b.type) > 1:
            return self.split_all([a, b], lambda pair: self.identical(*pair))
        kind, other = a.atom.kind, b.atom.kind
        if kind is not other and not (Form.OPAQUE in (kind.form, other.form) and kind.python is other.python):
            return self.constant(False)
        if kind.form is Form.SINGLE and kind is other:
            return self.constant(True)
        if a.atom.const and b.atom.const and kind.form is not Form.NUMBER:
            return self.constant(a.atom.const == b.atom.const)
        if kind.form in (Form.OBJECT, Form.CONTAINER, Form.BLOCK):
            return self.flag(self.emit(f"icmp eq i64 {self.reg(a)}, {self.reg(b)}"))
        if kind.python in (bool, np.bool_):
            return self.as_flag(self.truth(self.binary(operator.eq, a, b)))
        self.leave(f"compares two of {self.describe(a)} with `is`. Use ==")

    def contains(self, container: Val, item: Val) -> Val:
        if len(container.type) > 1:
            return self.split(container, lambda one: self.contains(one, item))
        if not container.regs and not item.regs and (folded := self.try_fold(operator.contains, [container, item])):
            return folded
        if self.member(container.atom.kind, "__contains__") is MISSING:
            return self.helper("search", container, item)
        return self.as_flag(self.truth(self.call_method(container, "__contains__", item)))

    def item(self, container: Val, index: Val) -> Val:
        if len(container.type) > 1:
            return self.split(container, lambda one: self.item(one, index))
        if not index.regs and (known := self.known(index)) is not NOT_CONSTANT:
            if container.atom.is_flat and _are(tuple, container) and isinstance(known, int | np.integer | slice):
                try:
                    chosen = self.fields(container)[known]
                except IndexError:
                    self.throw(IndexError)
                return self.make_tuple(chosen) if isinstance(chosen, list) else chosen
            if container.atom.kind is self.kinds.string and (
                folded := self.try_fold(operator.getitem, [container, index])
            ):
                return folded
        return self.call_method(container, "__getitem__", index)

    def tuple_item(self, items: Val, index: Val) -> Val:
        """At an index that has been checked."""
        if items.atom.is_flat and not index.regs:
            return self.item(items, index)
        if not items.atom.is_flat or not items.regs or len(items.atom.detail) > 4:
            boxed = self.many(items)
            return self.load(self.reg(boxed), self.reg(index), boxed.atom.detail.item)
        done, (*firsts, last) = Label(), self.fields(items)
        for i, field in enumerate(firsts):
            self.block, rest = self.fork(self.emit(f"icmp eq i64 {self.reg(index)}, {i}"))
            self.jump(done, field)
            self.block = rest
        self.jump(done, last)
        return self.landed(done)

    def iterate(self, value: Val, body: Callable[[Val], None], assigns: list[Hashable]) -> None:
        """Compile `body` for the items of `value`. It assigns no variables but those named."""
        if len(value.type) > 1:
            done = Label()

            def one_kind(one: Val) -> None:
                self.iterate(one, body, assigns)
                self.jump(done)

            self.each_alternative(value, one_kind)
            self.land(done)
        elif value.atom.is_flat and _are(tuple, value) and self._unrolls(value):
            for i, field in enumerate(self.fields(value)):
                self.attempt(self.within, i, body, field)
        elif value.atom.kind.python is range and not self.fields(value)[2].regs:
            self._count_through(value, body, assigns)
        elif value.atom.kind.methods is Generator:
            self.run_generator(value, body, assigns)
        elif self.member(value.atom.kind, "__next__") is not MISSING:
            self.iterate(self.helper("drain", value), body, assigns)
        elif self.member(value.atom.kind, "__iter__") is MISSING and value.atom.kind.form is Form.OBJECT:
            self.iterate(self.helper("by_index", value), body, assigns)
        else:
            self.within("iter", self.iterate, self.call_method(value, "__iter__"), body, assigns)

    def _count_through(self, numbers: Val, body: Callable[[Val], None], assigns: list[Hashable]) -> None:
        """A loop over a range whose step is a constant. It is so common that it pays to write it directly."""
        (start, stop, step), key, done = self.fields(numbers), (self.instance.paths[self.path], "next"), Label()
        self.variables[key] = start

        def turn() -> None:
            now = self.force(self.variables[key])
            within = self.emit(f"icmp {'slt' if self.known(step) > 0 else 'sgt'} i64 {self.reg(now)}, {self.reg(stop)}")
            self.test(self.flag(within), going := Label(), done)
            self.land(going)
            self.variables[key] = self.number(int, self.emit(f"add i64 {self.reg(now)}, {self.reg(step)}"))
            body(now)

        self.within("range", self.loop, [key, *assigns], turn, False)
        self.land(done)
        self.variables = {k: v for k, v in self.variables.items() if k != key}

    def _unrolls(self, items: Val) -> bool:
        """Whether each item of a tuple gets its own copy of a loop's body."""
        types = items.atom.detail
        if len(types) <= 1:
            return True
        if self.frame.definition.is_library and not self.frame.on_yield:
            return len(types) <= LONGEST_UNROLLED
        shapes = {repr(plain(type_)) for type_ in types}
        return len(shapes) > 1 and len(types) <= 8 and any(a.kind.form is not Form.NUMBER for t in types for a in t)

    def unpack(self, value: Val, count: int) -> list[Val]:
        def fixed(one: Val) -> Val:
            if one.atom.is_flat and _are(tuple, one):
                return self.make_tuple(self.fields(one)) if len(one.atom.detail) == count else self.throw(ValueError)
            sequence = self.helper("of_length", one, self.constant(count))
            return self.make_tuple([self.within(i, self.item, sequence, self.constant(i)) for i in range(count)])

        return self.fields(self.split(value, fixed))


def _are(cls: Any, *values: Val) -> bool:
    return all(issubclass(value.atom.kind.python, cls) for value in values)


def _has_own_equality(atom: Atom) -> bool:
    """Whether its class has an `__eq__` that the library does not model."""
    kind = atom.kind
    known = kind.form in _LITERALS or kind.form is Form.OBJECT or "__eq__" in vars(kind.methods)
    own, modelled = lookup(kind.python, "__eq__"), lookup(kind.methods, "__eq__")
    return not known and own is not object.__eq__ and modelled is object.__eq__
