"""The function whose syntax is being walked, its exceptions, and what the front end's stages ask of later ones."""

import abc
import ast
import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, NoReturn

from worldwright.compiler.front._builder import UNLIKELY, Label, Unreachable, Val
from worldwright.compiler.front._memory import Memory
from worldwright.compiler.instances import FIRST_REASON
from worldwright.compiler.models import HELPERS
from worldwright.compiler.source import Definition
from worldwright.compiler.types import Contents, Kind


@dataclasses.dataclass(eq=False)
class Frame:
    """A function that is being compiled: the instance itself, or one that is inlined into it."""

    definition: Definition
    caller: "Frame | None"
    identity: int  # the same in every pass over the function
    handler: Label | None = None  # where an exception goes, with its status as the value
    returns: Label = dataclasses.field(default_factory=Label)
    loops: list[tuple[Label, Label]] = dataclasses.field(default_factory=list)  # for `break` and `continue`
    renamed: dict[str, Hashable] = dataclasses.field(default_factory=dict)  # the variables of comprehensions
    on_yield: Callable[[Val], None] | None = None  # compiles the body of the loop that consumes this generator
    consumer_assigns: list[Hashable] = dataclasses.field(default_factory=list)  # the variables that it changes
    always_resumed: bool = False  # whether its consumer never breaks off
    caught: Val | None = None  # the status in an `except` block

    def __post_init__(self) -> None:
        self.depth: int = self.caller.depth + 1 if self.caller else 0

    def key(self, name: str) -> Hashable:
        return self.renamed.get(name) or (self.identity, name)


@dataclasses.dataclass
class Star:
    """A starred argument whose length is not known while compiling."""

    items: Val


class Frames(Memory, abc.ABC):
    frame: Frame

    def ask(self, question: str, *arguments: Any) -> Any:
        return self.solver.reads.ask(question, *arguments)

    def kind(self, method: str, *arguments: Any) -> Kind:
        return self.ask("kind", method, *arguments)

    def attempt(self, action: Callable[..., Any], *arguments: Any) -> None:
        frame = self.frame
        super().attempt(action, *arguments)
        self.frame = frame

    def outside(self, reason: str) -> NoReturn:
        self.instance.outside.append((self.place, reason))
        self.leave(reason)

    def contents_here(self) -> Contents:
        """For the container that this copy of this piece of syntax makes."""
        if self.path not in self.instance.sites:
            self.instance.sites[self.path] = Contents()
        return self.instance.sites[self.path].root

    def within(self, step: Hashable, action: Callable[..., Any], *arguments: Any) -> Any:
        """Do `action` one step further down the path that names this copy of the syntax."""
        path = self.path
        self.path += (step,)
        result = action(*arguments)
        self.path = path
        return result

    def helper(self, name: str, *arguments: Val) -> Val:
        """Call one of the library's helpers."""
        return self.within(name, self.call_function, HELPERS[name], list(arguments), {})

    def throw(self, exception: type[BaseException]) -> NoReturn:
        if (number := self.solver.exceptions[exception]) >= FIRST_REASON:
            self.leave(f"raises {exception.__name__}")
        self.propagate(str(number))

    def throw_if(self, condition: str, exception: type[BaseException]) -> None:
        if self.frame.handler is None and (number := self.solver.exceptions[exception]) < FIRST_REASON:
            return self.fail_if(condition, str(number))
        self.block, rest = self.fork(condition, UNLIKELY)
        self.attempt(self.throw, exception)
        self.block = rest
        return None

    def propagate(self, status: str) -> NoReturn:
        """Pass on an exception's status, an i32."""
        if self.frame.handler is None:
            self.fail(status)
        self.jump(self.frame.handler, self.number(int, self.emit(f"zext i32 {status} to i64")))
        raise Unreachable

    def check_status(self, status: str) -> None:
        failed = self.emit(f"icmp ne i32 {status}, 0")
        if self.frame.handler is None:
            return self.fail_if(failed, status)
        self.block, rest = self.fork(failed, UNLIKELY)
        self.fail_if(self.emit(f"icmp uge i32 {self.emit(f'and i32 {status}, 65535')}, {FIRST_REASON}"), status)
        self.attempt(self.propagate, status)
        self.block = rest
        return None

    @abc.abstractmethod
    def call(self, callee: Val, arguments: list[Any], keywords: dict[str, Val]) -> Val: ...

    @abc.abstractmethod
    def call_function(self, function: Any, arguments: list[Any], keywords: dict[str, Val]) -> Val: ...

    @abc.abstractmethod
    def evaluate(self, node: ast.expr) -> Val: ...

    @abc.abstractmethod
    def truth(self, value: Val) -> str | bool:
        """An i1, or the answer where it is known while compiling."""

    @abc.abstractmethod
    def run(self, body: list[ast.stmt]) -> None: ...

    @abc.abstractmethod
    def assign(self, target: ast.expr, value: Val) -> None: ...

    @abc.abstractmethod
    def unpack(self, value: Val, count: int) -> list[Val]: ...
