"""Writing one function in LLVM's text: blocks, values in registers, and the merging of paths."""

import dataclasses
import struct
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NoReturn

import numpy as np

from worldwright.compiler.instances import Instance, Place, Solver
from worldwright.compiler.types import DEEPEST, Atom, Form, Type, canonical, depth, join, join_all, widen

UNLIKELY = "!prof !0"


class Unreachable(Exception):
    """The code that was being generated cannot be reached: the path has raised, left or jumped."""


class Retry(Exception):
    """A loop's variable turned out to have a wider type, so the function must be generated again."""


@dataclasses.dataclass(eq=False)
class BasicBlock:
    name: str
    phis: list[str] = dataclasses.field(default_factory=list)
    lines: list[str] = dataclasses.field(default_factory=list)
    end: str = "unreachable"


class Val:
    """A value in registers. With one alternative it has no tag, and a constant needs no registers at all."""

    __slots__ = ("origin", "regs", "type")

    def __init__(self, type_: Type, regs: tuple[str, ...] = (), origin: "Val | None" = None) -> None:
        self.type, self.regs, self.origin = type_, regs, origin  # `origin` is the value before a test narrowed it

    @property
    def atom(self) -> Atom:
        (atom,) = self.type
        return atom


@dataclasses.dataclass(eq=False)
class Phi:
    """A variable where paths meet. It gets registers only if it is read, so dead variables cost nothing."""

    block: BasicBlock
    incoming: list[tuple[BasicBlock, "Val | Phi"]]
    loop_key: Hashable = None  # set while the loop whose head it is in is still being generated
    value: Val | None = None


Variables = dict[Hashable, Val | Phi]


class Label(list[tuple[BasicBlock, Variables, Val | None]]):
    """A place that paths jump to, each with its variables and perhaps a value."""


def is_double(atom: Atom) -> bool:
    return atom.kind.form is Form.NUMBER and atom.kind.python in (float, np.float64, np.float32)


def register_types(type_: Type) -> list[str]:
    if len(type_) != 1:
        return ["i64", "i64"] if type_ else []
    atom = type_[0]
    if atom.is_flat:
        return [each for field in atom.detail for each in register_types(field)]
    one_string = atom.kind.form is Form.STRING and atom.detail and len(atom.detail) == 1
    if atom.const or one_string or atom.kind.form in (Form.SINGLE, Form.UNSET):
        return []
    return ["double" if is_double(atom) else "i64"]


def double_text(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex().upper()


class Builder:
    """`block` is where code is being added, or None where nothing can be reached."""

    def __init__(self, solver: Solver, instance: Instance) -> None:
        self.solver, self.kinds, self.instance = solver, solver.kinds, instance
        self.blocks: list[BasicBlock] = []
        self._count = 0
        self.block: BasicBlock | None = self.new_block()
        self.variables: Variables = {}
        self.path: tuple[Hashable, ...] = ()  # tells apart the copies of a piece of syntax within this function
        self.place: Place | None = None  # the line of the user's code that is being compiled
        self.conditions: dict[str, str] = {}  # the i1 that each flag was made from
        self.effects = 0  # counts allocations and calls
        self._failures: list[tuple[BasicBlock, str, int]] = []
        self._failure_blocks: dict[tuple[str, int], BasicBlock] = {}
        self.unset = Val((Atom(self.kinds.unset),))

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def new_block(self) -> BasicBlock:
        self.blocks.append(block := BasicBlock(f"b{len(self.blocks)}"))
        return block

    def emit(self, instruction: str) -> str:
        self.do(f"{(name := self.name())} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        assert self.block
        self.block.lines.append(instruction)

    def end(self, terminator: str) -> None:
        assert self.block
        self.block.end, self.block = terminator, None

    def fork(self, condition: str, hint: str = "") -> tuple[BasicBlock, BasicBlock]:
        yes, no = self.new_block(), self.new_block()
        self.end(f"br i1 {condition}, label %{yes.name}, label %{no.name}{hint and ', '}{hint}")
        return yes, no

    def attempt(self, action: Callable[..., Any], *arguments: Any) -> None:
        """Generate one path, which may die on the way."""
        path, place = self.path, self.place
        try:
            if self.block:
                action(*arguments)
        except Unreachable:
            self.block = None
        self.path, self.place = path, place

    # Merging paths

    def jump(self, label: Label, value: Val | None = None) -> None:
        if self.block:
            label.append((self.block, self.variables, value))
            self.block, self.variables = None, dict(self.variables)

    def land(self, label: Label) -> Any:
        """Go on where the paths that jumped to `label` meet, and give their merged value."""
        if not label:
            self.block = None
            return None
        if len(label) == 1:
            self.block, self.variables, value = label[0]
            return value
        self.block = block = self.new_block()
        for before, _, _ in label:
            before.end = f"br label %{block.name}"
        first = label[0][1]
        self.variables = dict(first)
        for _, variables, _ in label[1:]:
            changed = [k for k, v in variables.items() if first.get(k) is not v] + [
                k for k in first if k not in variables
            ]
            for key in changed:
                if self.variables.get(key) is first.get(key):
                    self.variables[key] = self._merged(block, [(b, own.get(key, self.unset)) for b, own, _ in label])
        return label[0][2] and self.force(self._merged(block, [(before, value) for before, _, value in label]))

    def landed(self, label: Label) -> Val:
        """As `land`, for an expression."""
        value = self.land(label)
        if self.block is None:
            raise Unreachable
        return value

    def _merged(self, block: BasicBlock, incoming: list[tuple[BasicBlock, Any]]) -> Val | Phi:
        origins = {id(origin := getattr(value, "origin", None) or value): origin for _, value in incoming}
        if len(origins) > 1:
            return Phi(block, incoming)
        (origin,) = origins.values()
        if isinstance(origin, Phi) or any(value is origin for _, value in incoming):
            return origin
        tags = {atom.kind.tag for _, value in incoming for atom in value.type}
        if len(tags) == len(origin.type):
            return origin
        kept = tuple(atom for atom in origin.type if atom.kind.tag in tags)
        return Val(kept, origin.regs, origin) if len(kept) > 1 else Phi(block, incoming)

    def force(self, variable: Val | Phi) -> Val:
        if isinstance(variable, Val):
            return variable
        if variable.value is None:
            type_ = join_all(leaf.type for leaf in self._leaves(variable, set()))
            if variable.loop_key:
                type_ = join(widen(type_), self.instance.loop_types.get(variable.loop_key, ()))
            variable.value = Val(type_, tuple(self.name() for _ in register_types(type_)))
            if not variable.loop_key:
                self._write_phi(variable)
        return variable.value

    def _leaves(self, phi: Phi, seen: set[int]) -> Iterator[Val]:
        seen.add(id(phi))
        for _, value in phi.incoming:
            if isinstance(value, Val) or value.value or value.loop_key:
                yield self.force(value)
            elif id(value) not in seen:
                yield from self._leaves(value, seen)

    def _write_phi(self, phi: Phi) -> None:
        assert phi.value
        here, columns = self.block, []
        for before, incoming in phi.incoming:
            value, self.block = self.force(incoming), before
            columns.append([f"[{reg}, %{before.name}]" for reg in self.convert(value, phi.value.type).regs])
        self.block = here
        for name, llvm_type, *row in zip(phi.value.regs, register_types(phi.value.type), *columns, strict=True):
            phi.block.phis.append(f"{name} = phi {llvm_type} {', '.join(row)}")

    def loop(self, changing: list[Hashable], body: Callable[[], None], user: bool) -> None:
        """Repeat `body` for as long as it comes to its end. It assigns no variables but those `changing`."""
        assert self.block
        before, head, effects = self.block, self.new_block(), self.effects
        self.end(f"br label %{head.name}")
        phis = {k: Phi(head, [(before, self.variables.get(k, self.unset))], (self.path, k)) for k in changing}
        self.block, self.variables = head, self.variables | phis
        self.attempt(body)
        if self.block and (user or self.effects > effects):
            self.burn_fuel()
        if last := self.block:
            self.end(f"br label %{head.name}")
            for key, phi in phis.items():
                phi.incoming.append((last, self.variables.get(key, self.unset)))
        self._close(list(phis.values()))

    def _close(self, phis: list[Phi]) -> None:
        retry, written = False, []
        while pending := [phi for phi in phis if phi.value and phi not in written]:
            for phi in pending:  # reading what comes round the loop may bring more of its variables into use
                assert phi.value
                type_ = join(phi.value.type, widen(self.force(phi.incoming[-1][1]).type))
                if type_ != canonical(phi.value.type):
                    if depth(type_) > DEEPEST:
                        self.solver.decline(self.place, "nests tuples ever more deeply. Use a list")
                    self.instance.loop_types[phi.loop_key], retry = type_, True
                written.append(phi)
        if retry:
            raise Retry
        for phi in phis:
            phi.loop_key = None
        for phi in written:
            self._write_phi(phi)

    def split(self, value: Val, action: Callable[[Val], Any]) -> Any:
        """`action` for each alternative of `value`'s type, and the merged result."""
        if len(value.type) == 1:
            return action(value)
        done = Label()
        self.each_alternative(value, lambda one: self.jump(done, action(one)))
        return self.landed(done)

    def each_alternative(self, value: Val, action: Callable[[Val], Any]) -> None:
        arms, variables = [self.new_block() for _ in value.type], self.variables
        cases = " ".join(
            f"i64 {a.kind.tag}, label %{arm.name}" for a, arm in zip(value.type[1:], arms[1:], strict=True)
        )
        self.end(f"switch i64 {value.regs[0]}, label %{arms[0].name} [{cases}]")

        def arm(atom: Atom) -> None:
            self.path += (atom.kind.tag,)
            narrowed = self.unbox(atom, value.regs[1])
            action(Val(narrowed.type, narrowed.regs, value.origin or value))

        for atom, self.block in zip(value.type, arms, strict=True):
            self.variables = dict(variables)
            self.attempt(arm, atom)

    def split_all(self, values: list[Val], action: Callable[[list[Val]], Any]) -> Any:
        for i, value in enumerate(values):
            if len(value.type) > 1:
                return self.split(value, lambda one, i=i: self.split_all([*values[:i], one, *values[i + 1 :]], action))  # type: ignore[misc]
        return action(values)

    # Failing

    def fail(self, status: str) -> NoReturn:
        """Return from the function with this status."""
        self.end(f"br label %{self._failure(status).name}")
        raise Unreachable

    def fail_if(self, condition: str, status: str) -> None:
        target, rest = self._failure(status), self.new_block()
        self.end(f"br i1 {condition}, label %{target.name}, label %{rest.name}, {UNLIKELY}")
        self.block = rest

    def _failure(self, status: str) -> BasicBlock:
        key = (status, self.solver.site(self.place))
        if key not in self._failure_blocks:
            self._failure_blocks[key] = block = self.new_block()
            block.end = "br label %failed"
            self._failures.append((block, *key))
        return self._failure_blocks[key]

    def leave(self, reason: str) -> NoReturn:
        """Hand the step to the interpreter. `reason` completes the sentence "This line ..."."""
        self.fail(str(self.solver.reason(reason)))

    def leave_if(self, condition: str, reason: str) -> None:
        self.fail_if(condition, str(self.solver.reason(reason)))

    def text(self, parameters: list[str], results: list[str]) -> str:
        """The function, without its name. It returns a status, which is 0 if all went well, and its results."""
        returned = "{" + ", ".join(["i32", *results]) + "}"
        lines = [f"{returned} <name>({', '.join(['ptr noalias %context', *parameters])}) nounwind {{"]
        for block in self.blocks:
            lines += [f"{block.name}:", *block.phis, *block.lines, block.end]
        if self._failures:
            statuses = ", ".join(f"[{status}, %{block.name}]" for block, status, _ in self._failures)
            lines += ["failed:", f"%status = phi i32 {statuses}"]
            if any(site for _, _, site in self._failures):  # the innermost line of the user's code is the one named
                sites = ", ".join(f"[{site << 16}, %{block.name}]" for block, _, site in self._failures)
                lines += [f"%site = phi i32 {sites}", "%placed = or i32 %status, %site"]
                lines += ["%bare = icmp ult i32 %status, 65536", "%final = select i1 %bare, i32 %placed, i32 %status"]
            else:
                lines.append("%final = or i32 %status, 0")
            lines += ["%nonzero = icmp ne i32 %final, 0", "call void @llvm.assume(i1 %nonzero)"]
            lines += [f"%result = insertvalue {returned} poison, i32 %final, 0", f"ret {returned} %result"]
        return "\n".join([*lines, "}"])

    @property
    def can_fail(self) -> bool:
        return bool(self._failures)

    # `Memory` supplies these.

    def convert(self, value: Val, type_: Type) -> Val:
        raise NotImplementedError

    def unbox(self, atom: Atom, payload: str) -> Val:
        raise NotImplementedError

    def burn_fuel(self) -> None:
        raise NotImplementedError
