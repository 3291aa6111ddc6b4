"""From instances to machine code: one module in LLVM's text, an object file, and a function in this process."""

import ctypes
import re
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm

from worldwright.compiler import layout
from worldwright.compiler.front.function import CONTEXT, FIRST_ALIAS, PRELUDE, TOO_LONG, register_types
from worldwright.compiler.instances import Declined, Instance, Solver
from worldwright.compiler.models import Unsupported, address_of
from worldwright.native import machine_code

_HOLE = re.compile(r"<(function|static|size|catches) (\d+)>")
_ALWAYS = """declare void @llvm.assume(i1)
declare i64 @llvm.smax.i64(i64, i64)
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
declare ptr @llvm.stacksave.p0()
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
"""


def module_text(solver: Solver, entry: Instance, offsets: Sequence[int]) -> str:
    """The program, whose function `entry` takes a context and the instance's integers. `offsets` are the statics'."""
    order, names, by_text, parts = entry.reachable(), dict[int, str](), dict[str, str](), []
    position = {instance: i for i, instance in enumerate(order)}
    recursive = {callee for each in order for callee in each.callees if position[callee] >= position[each]}
    names |= {instance.number: f"@guarded{instance.number}" for instance in recursive}
    masks = [
        sum(1 << n for cls, n in solver.exceptions.items() if cls and issubclass(cls, caught))
        for caught in solver.catches
    ]

    def fill(hole: re.Match[str]) -> str:
        number = int(hole[2])
        if hole[1] == "size":
            return str(layout.SLOT * len(solver.kinds.by_tag[number].slots))
        return str({"function": names, "static": offsets, "catches": masks}[hole[1]][number])  # type: ignore[index]

    for instance in order:
        text = _HOLE.sub(fill, instance.text)
        if text not in by_text:  # versions for different containers are often the same code
            by_text[text] = name = f'@"{instance.definition.name}.{instance.number}"'
            parts += [
                f"; {instance!r:.300}".replace("\n", " "),
                "define internal fastcc " + text.replace("<name>", name),
            ]
        if instance in recursive:
            parts.append(_guard(solver, instance, by_text[text]))
        names.setdefault(instance.number, by_text[text])
    aliases = [
        f'!{n} = !{{!{n + 1}, !{n + 1}, i64 0}}\n!{n + 1} = !{{!"attribute {n}", !1, i64 0}}'
        for n in range(FIRST_ALIAS, FIRST_ALIAS + 2 * len(solver.aliases), 2)
    ]
    declarations = [text for text in solver.declarations.values() if text not in _ALWAYS]
    return "\n".join([_ALWAYS, *declarations, *parts, _entry(entry, names[entry.number]), PRELUDE, *aliases])


def _returned(instance: Instance) -> str:
    return "{" + ", ".join(["i32", *register_types(instance.result.type)]) + "}"


def _guard(solver: Solver, instance: Instance, name: str) -> str:
    """Recursion leaves before it can overflow the stack, and burns fuel as a loop does."""
    returned, parameters = _returned(instance), ", ".join(["ptr %context", *instance.parameters])
    return f"""define internal fastcc {returned} @guarded{instance.number}({parameters}) nounwind {{
%at = getelementptr i64, ptr %context, i64 {layout.DEPTH}
%depth = load i64, ptr %at, {CONTEXT}
%lowest_at = getelementptr i64, ptr %context, i64 {layout.STACK}
%lowest = load ptr, ptr %lowest_at, {CONTEXT}
%stack = call ptr @llvm.stacksave.p0()
%low = icmp ult ptr %stack, %lowest
%deep = icmp sgt i64 %depth, {layout.DEEPEST_RECURSION}
%overflows = or i1 %low, %deep
%spent = call i1 @burn(ptr %context)
%stop = or i1 %overflows, %spent
br i1 %stop, label %leave, label %go, !prof !0
go:
%deeper = add i64 %depth, 1
store i64 %deeper, ptr %at, {CONTEXT}
%result = call fastcc {returned} {name}({parameters})
store i64 %depth, ptr %at, {CONTEXT}
ret {returned} %result
leave:
%why = select i1 %spent, i32 {solver.reason(TOO_LONG)}, i32 {solver.reason("recurses too deeply")}
%status = insertvalue {returned} poison, i32 %why, 0
ret {returned} %status
}}"""


def _entry(instance: Instance, name: str) -> str:
    """It returns the status, or if all went well the instance's integer result, if it has one."""
    returned, parameters = _returned(instance), ", ".join(["ptr %context", *instance.parameters])
    return f"""define i64 @entry({parameters}) nounwind {{
%stack = call ptr @llvm.stacksave.p0()
%lowest = getelementptr i8, ptr %stack, i64 -{layout.STACK_BYTES}
%at = getelementptr i64, ptr %context, i64 {layout.STACK}
store ptr %lowest, ptr %at
%result = call fastcc {returned} {name}({parameters})
%status = extractvalue {returned} %result, 0
%wide = zext i32 %status to i64
%value = {f"extractvalue {returned} %result, 1" if returned == "{i32, i64}" else "add i64 0, 0"}
%failed = icmp ne i32 %status, 0
%answer = select i1 %failed, i64 %wide, i64 %value
ret i64 %answer
}}"""


def symbols_in(text: str) -> list[str]:
    return re.findall(r'^@"(.+)" = external', text, re.MULTILINE)


def loaded(code: bytes, symbols: Sequence[str], integers: int) -> Callable[..., int]:
    """The object file's `entry`, which releases the interpreter's lock. Its `address` is for other machine code."""
    for name in symbols:
        try:
            llvm.add_symbol(name, address_of(name))
        except Unsupported as error:
            raise Declined(None, str(error)) from None
    engine = machine_code.engine_for(object_file=code)
    address = engine.get_function_address("entry")
    function: Any = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * (integers + 1))(address)
    function.engine, function.address = engine, address  # the engine owns the code's memory
    return function
