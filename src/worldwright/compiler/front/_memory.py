"""Values and memory: constants, boxing, loads that check their tag, and stores that the collector hears of."""

import functools
import struct
from typing import Any

from worldwright.compiler import layout
from worldwright.compiler.front._builder import UNLIKELY, Builder, Val, double_text, is_double, register_types
from worldwright.compiler.types import Atom, Form, Kind, Many, Type, join_all, widen

NOT_CONSTANT: Any = object()
SHARED_WRITE = "changes an object that all rows share. Keep it on the instance, as in self.x = copy.deepcopy(x)"
# What a store may overwrite: LLVM keeps the other kinds of memory in registers across it. Each attribute is one more.
SLOTS, BYTES, CONTEXT, HEADER = "!tbaa !2", "!tbaa !3", "!tbaa !4", "!tbaa !8"
FIRST_ALIAS = 100


class Memory(Builder):
    def constant(self, obj: Any) -> Val:
        literal = type(obj) in (bool, float, str) or (type(obj) is int and abs(obj) < 2**63)
        return Val(self.solver.observer.constant(obj) if literal else self.solver.reads.ask("constant", obj))

    def alias(self, name: str) -> str:
        return f"!tbaa !{FIRST_ALIAS + 2 * self.solver.aliases[name]}"

    def known(self, value: Val) -> Any:
        """The Python object that `value` always is, or NOT_CONSTANT."""
        if value.regs or len(value.type) != 1:
            return NOT_CONSTANT
        atom = value.atom
        if atom.const:
            return atom.const.value
        if atom.kind.form is Form.SINGLE:
            return atom.kind.value
        if atom.kind.form is Form.STRING:
            return atom.detail[0]
        if atom.is_flat and (issubclass(atom.kind.python, tuple) or atom.kind.python in (slice, range)):
            parts = [self.known(field) for field in self.fields(value)]
            if not any(part is NOT_CONSTANT for part in parts):
                return tuple(parts) if atom.kind.python is tuple else atom.kind.python(*parts)
        return NOT_CONSTANT

    def number(self, cls: type, reg: str) -> Val:
        return Val((Atom(self.kinds.numbers[cls]),), (reg,))

    def flag(self, condition: str, cls: type = bool) -> Val:
        self.conditions[reg := self.emit(f"zext i1 {condition} to i64")] = condition
        return self.number(cls, reg)

    def record(self, kind: Kind, fields: list[Val]) -> Val:
        regs = tuple(reg for field in fields for reg in field.regs)
        return Val((Atom(kind, None, tuple(field.type for field in fields)),), regs)

    def make_tuple(self, items: list[Val]) -> Val:
        return self.record(self.kinds.tuple, items)

    def fields(self, record: Val) -> list[Val]:
        found, start = [], 0
        for type_ in record.atom.detail:
            stop = start + len(register_types(type_))
            found.append(Val(type_, record.regs[start:stop]))
            start = stop
        return found

    def reg(self, value: Val) -> str:
        """The register or literal of a number or a pointer. A record is boxed."""
        if len(value.type) > 1:
            self.leave(f"uses {self.describe(value)} where one type is needed")
        atom = value.atom
        if atom.is_flat:
            return self._boxed(value)
        if value.regs:
            return value.regs[0]
        if atom.kind.form is Form.NUMBER:
            number = self.known(value)
            return double_text(number) if is_double(atom) else str((int(number) + 2**63) % 2**64 - 2**63)
        return self.static(self.known(value)) if atom.kind.tag & 1 else "0"

    def static(self, obj: Any) -> str:
        return self.emit(
            f"add i64 {self.context_word(layout.STATICS, invariant=True)}, <static {self.solver.static(obj)}>"
        )

    def tagged(self, value: Val) -> tuple[str, str]:
        """A value as a slot holds it."""
        if len(value.type) > 1:
            return value.regs[0], value.regs[1]
        payload = self.reg(value)
        if is_double(value.atom):
            literal = payload.startswith("0x") and str(struct.unpack(">q", bytes.fromhex(payload[2:]))[0])
            payload = literal or self.emit(f"bitcast double {payload} to i64")
        return str(value.atom.kind.tag), payload

    def convert(self, value: Val, type_: Type) -> Val:
        """`value` in the registers of a wider type. It adds no branches."""
        if value.type == type_:
            return value
        if len(type_) > 1:
            return Val(type_, self.tagged(value))
        if type_[0].is_flat:
            parts = map(self.convert, self.fields(value), type_[0].detail)
            return Val(type_, tuple(reg for part in parts for reg in part.regs))
        return Val(type_, (self.reg(value),) if register_types(type_) else ())

    def unbox(self, atom: Atom, payload: str) -> Val:
        """The value with this payload, given its tag. What else the type claims is checked."""
        type_: Type = (atom,)
        if atom.is_flat:
            if atom.kind is self.kinds.tuple:
                wrong = self.emit(f"icmp ne i64 {self.size_of(payload)}, {layout.SLOT * len(atom.detail)}")
                self.leave_if(wrong, UNFORESEEN)
            trusted = getattr(atom.kind.methods, "fixed_fields", False)
            return self.record(atom.kind, [self.load(payload, i, own, trusted) for i, own in enumerate(atom.detail)])
        if register_types(type_):
            return Val(type_, (self.emit(f"bitcast i64 {payload} to double") if is_double(atom) else payload,))
        if atom.kind.form not in (Form.SINGLE, Form.UNSET):
            changed = self.emit(f"icmp ne i64 {payload}, {self.tagged(Val(type_))[1]}")
            self.leave_if(changed, UNFORESEEN)
        return Val(type_)

    def _boxed(self, record: Val) -> str:
        if (obj := self.known(record)) is not NOT_CONSTANT:
            return self.static(obj)
        items = [self.tagged(field) for field in self.fields(record)]
        block = self.allocate(layout.SLOT * len(items))
        for i, item in enumerate(items):
            self._put(self.slot_address(block, i), *item)
        return block

    def many(self, items: Val) -> Val:
        """A tuple, boxed, so that it can be indexed by a variable."""
        if not items.atom.is_flat:
            return items
        return Val(
            (Atom(self.kinds.tuple, None, Many(widen(join_all(items.atom.detail)))),),
            (self.reg(self.make_tuple(self.fields(items))),),
        )

    def size_of(self, block: str) -> str:
        return self.emit(f"load i64, ptr {self.pointer(block)}, {HEADER}")

    def pointer(self, address: str, offset: int | str = 0) -> str:
        start = self.emit(f"inttoptr i64 {address} to ptr")
        return self.emit(f"getelementptr i8, ptr {start}, i64 {offset}") if offset else start

    def context_pointer(self, word: int) -> str:
        return self.emit(f"getelementptr i64, ptr %context, i64 {word}")

    def context_word(self, word: int, invariant: bool = False) -> str:
        return self.emit(
            f"load i64, ptr {self.context_pointer(word)}, {'!invariant.load !{}' if invariant else CONTEXT}"
        )

    def set_context_word(self, word: int, value: str) -> None:
        self.do(f"store i64 {value}, ptr {self.context_pointer(word)}, {CONTEXT}")

    def allocate(self, size: int | str, flags: int = 0) -> str:
        """A block of a small size that is known when linking. The slack past the nursery's limit holds it."""
        self.effects += 1
        return self.emit(f"call i64 @allocate(ptr %context, i64 {size}, i64 {flags})")

    def allocate_any(self, size: str, flags: int) -> str:
        room = self.emit(f"sub i64 {self.context_word(layout.LIMIT)}, {self.context_word(layout.TOP)}")
        room = self.emit(f"call i64 @llvm.smax.i64(i64 {room}, i64 0)")
        self.leave_if(self.emit(f"icmp ugt i64 {size}, {room}"), "needs more memory than a compiled step has")
        return self.allocate(size, flags)

    def clear(self, block: str, size: int | str) -> None:
        self.do(
            f"call void @llvm.memset.p0.i64(ptr align 16 {self.pointer(block, layout.HEADER)}, i8 0, i64 {size}, i1 0)"
        )

    def burn_fuel(self) -> None:
        self.leave_if(self.emit("call i1 @burn(ptr %context)"), TOO_LONG)

    def slot_address(self, block: str, index: int | str) -> str:
        if isinstance(index, int):
            return self.pointer(block, layout.HEADER + layout.SLOT * index)
        return self.emit(f"getelementptr [2 x i64], ptr {self.pointer(block, layout.HEADER)}, i64 {index}")

    def load_slot(self, slot: str, alias: str = SLOTS) -> tuple[str, str]:
        tag = self.emit(f"load i64, ptr {slot}, {alias}")
        return tag, self.emit(f"load i64, ptr {self.emit(f'getelementptr i8, ptr {slot}, i64 8')}, {alias}")

    def load(self, block: str, index: int | str, type_: Type, trusted: bool = False, alias: str = SLOTS) -> Val:
        """The value in a slot, which must be of this type unless the library is `trusted` to have made it so."""
        if not type_:
            self.leave(UNFORESEEN)
        if trusted and len(type_) == 1:
            slot = self.pointer(block, layout.HEADER + layout.SLOT * int(index) + 8)
            return self.unbox(type_[0], self.emit(f"load i64, ptr {slot}, {alias}"))
        tag, payload = self.load_slot(self.slot_address(block, index), alias)
        if not trusted:
            others = [self.emit(f"icmp ne i64 {tag}, {atom.kind.tag}") for atom in type_]
            self.leave_if(functools.reduce(lambda a, b: self.emit(f"and i1 {a}, {b}"), others), UNFORESEEN)
        return Val(type_, (tag, payload)) if len(type_) > 1 else self.unbox(type_[0], payload)

    def check_writable(self, block: str) -> None:
        flags = self.emit(f"load i64, ptr {self.pointer(block, 8)}, {HEADER}")
        self.leave_if(self.emit(f"icmp uge i64 {flags}, {layout.SHARED}"), SHARED_WRITE)

    def store(self, block: str, index: int | str, value: Val, alias: str = SLOTS) -> None:
        tag, payload = self.tagged(value)
        may_point = any(atom.kind.tag & 1 and (value.regs or atom.is_flat) for atom in value.type)
        self.store_slot(self.slot_address(block, index), tag, payload, may_point, alias)

    def store_slot(self, slot: str, tag: str, payload: str, may_point: bool, alias: str = SLOTS) -> None:
        self._put(slot, tag, payload, alias)
        if may_point:
            self.effects += 1
            self.do(f"call void @remember(ptr %context, ptr {slot}, i64 {payload})")

    def _put(self, slot: str, tag: str, payload: str, alias: str = SLOTS) -> None:
        self.do(f"store i64 {tag}, ptr {slot}, {alias}")
        self.do(f"store i64 {payload}, ptr {self.emit(f'getelementptr i8, ptr {slot}, i64 8')}, {alias}")

    def describe(self, value: Val) -> str:
        return " or ".join(dict.fromkeys(atom.kind.python.__name__ for atom in value.type))


UNFORESEEN = "meets a type of value that was not foreseen"
TOO_LONG = "runs for longer than a compiled step may"
# What every module has. A payload that only looks like an address in the nursery is remembered too, and then ignored.
PRELUDE = f"""
define internal i64 @allocate(ptr noalias %context, i64 %size, i64 %flags) alwaysinline nounwind {{
%top = load i64, ptr %context, {CONTEXT}
%padded = add i64 %size, {layout.HEADER + 15}
%whole = and i64 %padded, -16
%next = add i64 %top, %whole
store i64 %next, ptr %context, {CONTEXT}
%header = inttoptr i64 %top to ptr
store i64 %size, ptr %header, {HEADER}
%second = getelementptr i8, ptr %header, i64 8
store i64 %flags, ptr %second, {HEADER}
ret i64 %top
}}
define internal i1 @burn(ptr noalias %context) alwaysinline nounwind {{
%at = getelementptr i64, ptr %context, i64 {layout.LIMIT}
%limit = load i64, ptr %at, {CONTEXT}
%lower = sub i64 %limit, 1
store i64 %lower, ptr %at, {CONTEXT}
%top = load i64, ptr %context, {CONTEXT}
%spent = icmp sgt i64 %top, %lower
ret i1 %spent
}}
define internal preserve_mostcc void @push(ptr noalias %context, i64 %slot) noinline nounwind {{
%at = getelementptr i64, ptr %context, i64 {layout.REMEMBERED}
%top = load i64, ptr %at, {CONTEXT}
%entry = inttoptr i64 %top to ptr
store i64 %slot, ptr %entry, {CONTEXT}
%next = add i64 %top, 8
store i64 %next, ptr %at, {CONTEXT}
%limit_at = getelementptr i64, ptr %context, i64 {layout.LIMIT}
%limit = load i64, ptr %limit_at, {CONTEXT}
%lower = sub i64 %limit, 8
store i64 %lower, ptr %limit_at, {CONTEXT}
ret void
}}
define internal void @remember(ptr noalias %context, ptr %slot, i64 %payload) alwaysinline nounwind {{
%at = getelementptr i64, ptr %context, i64 {layout.NURSERY}
%nursery = load i64, ptr %at, !invariant.load !{{}}
%address = ptrtoint ptr %slot to i64
%slot_offset = sub i64 %address, %nursery
%payload_offset = sub i64 %payload, %nursery
%old = icmp uge i64 %slot_offset, {layout.NURSERY_BYTES + layout.SLACK_BYTES}
%young = icmp ult i64 %payload_offset, {layout.NURSERY_BYTES + layout.SLACK_BYTES}
%both = and i1 %old, %young
br i1 %both, label %push, label %done, {UNLIKELY}
push:
call preserve_mostcc void @push(ptr %context, i64 %address)
br label %done
done:
ret void
}}
!0 = !{{!"branch_weights", i32 1, i32 2000}}
!1 = !{{!"memory"}}
!2 = !{{!5, !5, i64 0}}
!3 = !{{!6, !6, i64 0}}
!4 = !{{!7, !7, i64 0}}
!5 = !{{!"slots", !1, i64 0}}
!6 = !{{!"bytes", !1, i64 0}}
!7 = !{{!"context", !1, i64 0}}
!8 = !{{!9, !9, i64 0}}
!9 = !{{!"headers", !1, i64 0}}
"""
