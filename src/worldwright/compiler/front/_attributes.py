"""Attributes and methods: Python's lookup rules, decided while compiling for each kind of value."""

import enum
import functools
import types
from typing import Any

from worldwright.compiler.front._builder import Val
from worldwright.compiler.front._memory import UNFORESEEN
from worldwright.compiler.front._numbers import Numbers
from worldwright.compiler.kinds import BoundMethod, fields_in, full_name
from worldwright.compiler.models import MODELS, Block, is_model
from worldwright.compiler.purity import is_pure_method
from worldwright.compiler.reads import MISSING
from worldwright.compiler.types import Atom, Form, Kind, Type, join, widen

_BUILT_IN = (types.WrapperDescriptorType, types.MethodDescriptorType, types.GetSetDescriptorType)
_FUNCTIONS = (types.FunctionType, functools._lru_cache_wrapper)
_CLASSES_OWN = ("__doc__", "__module__", "__dict__", "__hash__", "__annotations__")
_MODELS_OWN = ("python", "pack", "unpack", "contents", "accepts", "blank", "model_for")


class Attributes(Numbers):
    def member(self, kind: Kind, name: str) -> Any:
        """What a kind's class, or the library's model of it, defines under a name. MISSING if it is nothing usable."""
        if kind.form is Form.OPAQUE:
            return MISSING
        found = self.ask("lookup", kind.methods, name)
        if kind.methods is kind.python and issubclass(kind.python, tuple):
            written = isinstance(found, types.FunctionType) and not full_name(found).startswith("collections.")
            if not written and (modelled := self.ask("lookup", MODELS[tuple], name)) is not MISSING:
                found = modelled
        elif kind.methods is not kind.python and name in _MODELS_OWN:
            found = MISSING
        elif found is MISSING and getattr(kind.methods, "inherits_source", False):
            found = self.ask("lookup", kind.python, name)
        return MISSING if isinstance(found, _BUILT_IN) else found

    def call_method(self, receiver: Val, name: str, *arguments: Val) -> Val:
        """Call a special method, which is looked up in the class."""

        def call(one: Val) -> Val:
            if (found := self.member(one.atom.kind, name)) is MISSING and (base := self.decayed(one)) is not one:
                return self.call_method(base, name, *arguments)
            if found is MISSING or found is None:
                self.leave(f"needs `{name}` of {self.describe(one)}, which is not compiled")
            return self.within(name, self.call_function, found, [one, *arguments], {})

        return self.split(receiver, call)

    def decayed(self, value: Val) -> Val:
        """The int, float or str that an instance of a subclass, such as an IntEnum's member, stands for."""
        kind = value.atom.kind
        if kind.form in (Form.OBJECT, Form.RECORD) and issubclass(kind.python, int | float | str):
            return self.attribute(value, "_value_") if kind.form is Form.OBJECT else self.fields(value)[0]
        return value

    def attribute(self, value: Val, name: str, default: Val | None = None) -> Val:
        if len(value.type) > 1:
            return self.split(value, lambda one: self.attribute(one, name, default))
        kind = value.atom.kind
        if name == "__class__":
            return self.constant(kind.python)
        if kind.methods is BoundMethod and name in ("__func__", "__self__"):
            return self.constant(kind.value) if name == "__func__" else self.fields(value)[0]
        if kind.form is Form.OBJECT:
            return self._of_object(value, name, default)
        # The user's code sees no more of a model than the real class has.
        visible = (
            not self.frame.definition.has_place
            or is_model(kind.python)
            or hasattr(kind.value if kind.form is Form.SINGLE else kind.python, name)
        )
        if name in kind.slots and visible:
            return self.field(value, name)
        if (
            visible
            and not (kind.form is Form.SINGLE and name in _CLASSES_OWN)
            and (found := self.member(kind, name)) is not MISSING
        ):
            return self.bound(found, value)
        if kind.form is Form.SINGLE:
            return self._of_single(kind.value, name, default)
        if kind.form is Form.OPAQUE and is_pure_method(kind.python, name):
            return self.helper("python_method", value, self.constant(name))
        if (base := self.decayed(value)) is not value:
            return self.attribute(base, name, default)
        if not hasattr(kind.python, name):
            if (fallback := self.member(kind, "__getattr__")) is not MISSING:
                return self.call_function(fallback, [value, self.constant(name)], {})
            if default and not (kind.form is Form.OPAQUE and kind.python.__dictoffset__):
                return default
        self.leave(f"uses `{name}` of {self.describe(value)}, which is not compiled")

    def bound(self, found: Any, receiver: Val) -> Val:
        """A member of a class, as it is seen from an instance."""
        if isinstance(found, _FUNCTIONS):
            return self.record(self.kind("bound", found), [receiver])
        if isinstance(found, property | types.DynamicClassAttribute):
            return self.within("property", self.call_function, self.ask("attribute", found, "fget"), [receiver], {})
        if isinstance(found, staticmethod):
            return self.constant(self.ask("attribute", found, "__func__"))
        if isinstance(found, classmethod):
            return self.bound(self.ask("attribute", found, "__func__"), self.constant(receiver.atom.kind.python))
        if hasattr(type(found), "__get__"):
            self.leave(f"uses a {type(found).__name__}, which is not compiled")
        return self.constant(found)

    def field(self, value: Val, name: str) -> Val:
        """A field of a record, or of one of the library's containers."""
        kind = value.atom.kind
        if kind.form is Form.RECORD:
            return self.fields(value)[kind.slots[name]]
        return self.load(
            self.reg(value), kind.slots[name], self._field_type(kind, name), True, self.alias(f"field {name}")
        )

    def _field_type(self, kind: Kind, name: str) -> Type:
        cls = fields_in(kind.methods)[name]
        return (Atom(self.kinds.block if cls is Block else self.kinds.numbers[cls]),)

    def _of_single(self, obj: Any, name: str, default: Val | None) -> Val:
        model = MODELS.get(obj) if isinstance(obj, type) else None
        if model and isinstance(found := self.ask("lookup", model, name), staticmethod):
            return self.constant(self.ask("attribute", found, "__func__"))
        if (found := self.ask("attribute", obj, name)) is not MISSING:
            return self.constant(found)
        return default or self.leave(f"reads `{name}`, which {obj!r:.60} does not have")

    def _of_object(self, value: Val, name: str, default: Val | None) -> Val:
        atom = value.atom
        kind, found = atom.kind, self.member(atom.kind, name)
        if issubclass(kind.python, enum.Enum) and name in ("name", "value") and not isinstance(found, property):
            return self._of_object(value, f"_{name}_", None)
        if isinstance(found, types.MemberDescriptorType):
            found = MISSING
        cached = isinstance(found, functools.cached_property)
        if hasattr(type(found), "__set__"):
            return self.bound(found, value)
        is_own = atom.const and (found is MISSING or name in getattr(atom.const.value, "__dict__", ()))
        if atom.const and is_own and (own := self.ask("attribute", atom.const.value, name)) is not MISSING:
            return self.constant(own)
        type_ = kind.attributes[name].read(self.instance)
        if not type_ and hasattr(type(found), "__get__") and not cached:  # a row that shadows it is not taken in
            return self.bound(found, value)
        fallback = self.member(kind, "__getattr__") if found is MISSING else MISSING
        may_lack = found is not MISSING or default is not None or (fallback is not MISSING and not type_)
        type_ = join(type_, self.unset.type) if may_lack else type_
        loaded = self.load(self.reg(value), kind.slot(name), type_, False, self.alias(name))

        def either(one: Val) -> Val:
            if one.atom.kind.form is not Form.UNSET:
                return one
            if cached:
                self._store_attribute(
                    value, name, made := self.call_function(self.ask("attribute", found, "func"), [value], {})
                )
                return made
            if found is not MISSING:
                return self.bound(found, value)
            if fallback is not MISSING and default is not None:
                return self.helper("attribute_or", self.bound(fallback, value), self.constant(name), default)
            return default or self.call_function(fallback, [value, self.constant(name)], {})

        return self.split(loaded, either) if may_lack else loaded

    def set_attribute(self, target: Val, name: str, value: Val, raw: bool = False) -> None:
        """`value` may be `self.unset`, which deletes it. `raw` passes over the class's `__setattr__`."""
        if len(target.type) > 1:
            return self.split(target, lambda one: self.set_attribute(one, name, value, raw))
        kind, found = target.atom.kind, self.member(target.atom.kind, name)
        if kind.form is Form.CONTAINER and name in kind.slots and self.frame.definition.is_library:
            return self._set_field(target, name, value)
        if kind.form is Form.SINGLE and kind.value is not None:
            self.outside(f"assigns to `{name}` of a class or a module, which all rows share. Keep it on the instance")
        hook = self.member(kind, "__delattr__" if value is self.unset else "__setattr__")
        if kind.form is Form.OBJECT and hook is not MISSING and not raw:
            self.call_function(hook, [target, self.constant(name), value][: 2 if value is self.unset else 3], {})
        elif isinstance(found, property) and found.fset and value is not self.unset:
            self.call_function(self.ask("attribute", found, "fset"), [target, value], {})
        elif kind.form is not Form.OBJECT:
            self.leave(f"assigns to `{name}` of {self.describe(target)}")
        elif isinstance(found, types.MemberDescriptorType) or (
            kind.python.__dictoffset__ and not hasattr(type(found), "__set__")
        ):
            self._store_attribute(target, name, value)
        else:
            self.leave(f"assigns to `{name}`, which {self.describe(target)} does not allow")
        return None

    def _store_attribute(self, target: Val, name: str, value: Val) -> None:
        kind, block = target.atom.kind, self.reg(target)
        self.check_writable(block)
        if value is self.unset:
            self.load(block, kind.slot(name), kind.attributes[name].read(self.instance), False, self.alias(name))
        else:
            kind.attributes[name].grow(widen(value.type, keep=(int, bool)))
        self.store(block, kind.slot(name), value, self.alias(name))

    def _set_field(self, target: Val, name: str, value: Val) -> None:
        kind, alias = target.atom.kind, self.alias(f"field {name}")
        if [atom.kind for atom in value.type] != [self._field_type(kind, name)[0].kind]:
            self.leave(UNFORESEEN)
        if value.atom.kind is self.kinds.block:
            return self.store(self.reg(target), kind.slots[name], value, alias)
        payload = self.tagged(value)[1]
        return self.do(
            f"store i64 {payload}, ptr {self.pointer(self.reg(target), 24 + 16 * kind.slots[name])}, {alias}"
        )

    def inherited(self, cls: type, receiver: Val, name: str) -> Val:
        """`super(cls, receiver).name`."""

        def find(one: Val) -> Val:
            if not issubclass(one.atom.kind.python, cls):
                self.leave("calls super() in a class method")
            found = self.ask("lookup", one.atom.kind.python, name, cls)
            if isinstance(found, _BUILT_IN):
                return self.record(self.kind("bound", found), [one])
            return self.leave(f"uses `{name}`, which no base class has") if found is MISSING else self.bound(found, one)

        return self.split(receiver, find)
