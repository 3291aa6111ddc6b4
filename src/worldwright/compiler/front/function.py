"""Generating one instance."""

import worldwright.compiler.front._intrinsics  # noqa: F401 - registers them
from worldwright.compiler.front._builder import Retry, Val, register_types
from worldwright.compiler.front._frames import Frame
from worldwright.compiler.front._memory import CONTEXT, FIRST_ALIAS, PRELUDE, SHARED_WRITE, TOO_LONG, UNFORESEEN
from worldwright.compiler.front._statements import Statements
from worldwright.compiler.instances import Instance, Solver
from worldwright.compiler.types import DEEPEST, canonical, depth

__all__ = ["CONTEXT", "FIRST_ALIAS", "PRELUDE", "SHARED_WRITE", "TOO_LONG", "UNFORESEEN", "generate", "register_types"]


def generate(solver: Solver, instance: Instance) -> None:
    """Write `instance.text` for the types as they are now known."""
    while True:
        try:
            return _generate(Statements(solver, instance), instance)
        except Retry:
            continue


def _generate(front: Statements, instance: Instance) -> None:
    instance.callees, instance.outside, arguments, parameters = [], [], [], list[str]()
    for type_ in instance.types:
        llvm_types = register_types(type_)
        arguments.append(Val(canonical(type_), names := tuple(front.name() for _ in llvm_types)))
        parameters += map(" ".join, zip(llvm_types, names, strict=True))
    front.frame = Frame(instance.definition, None, instance.paths[()])
    front.enter(arguments)
    if value := front.land(front.frame.returns):
        instance.result.grow(value.type)
        if depth(instance.result.type) > DEEPEST:
            front.solver.decline(front.place, f"nests tuples ever more deeply in {instance.definition}. Use a list")
    results = register_types(instance.result.type)
    if value:
        returned, struct = "{" + ", ".join(["i32", *results]) + "}", "zeroinitializer"
        for i, item in enumerate(zip(results, front.convert(value, instance.result.type).regs, strict=True)):
            struct = front.emit(f"insertvalue {returned} {struct}, {' '.join(item)}, {i + 1}")
        front.end(f"ret {returned} {struct}")
    instance.parameters, instance.text = parameters, front.text(parameters, results)
    instance.learn(can_fail=front.can_fail, has_effects=front.effects > 0)
