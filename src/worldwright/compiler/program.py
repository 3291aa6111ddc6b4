"""One build: from a function and examples of the state that it works on, to machine code. Builds are kept on disk."""

import contextlib
import functools
import hashlib
import json
import random
import sys
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

import worldwright.compiler.library  # noqa: F401 - registers its models
from worldwright.compiler import linking, runtime
from worldwright.compiler.front.function import SHARED_WRITE, TOO_LONG, UNFORESEEN, generate
from worldwright.compiler.heap import INTERPRETER, Heap, deep_recursion
from worldwright.compiler.instances import FIRST_REASON, Declined, Instance, Place, Solver
from worldwright.compiler.kinds import Closure
from worldwright.compiler.legend import describe
from worldwright.compiler.library.numpy.legacy_random import unseeded
from worldwright.compiler.models import CALLS_PYTHON, RARELY
from worldwright.compiler.reads import Stale
from worldwright.compiler.types import Atom, Form, Kind, Type, signature
from worldwright.core.files import write_file
from worldwright.native import machine_code
from worldwright.native.cache import cache_folder
from worldwright.native.machine_code import processor

GLOBAL_GENERATORS = ("python_random", "numpy_random")


class Root:
    """The root of a row's heap: what the caller keeps there, and the row's own copies of Python's generators."""

    def __init__(self, seed: int = 0, generators: Iterable[str] = GLOBAL_GENERATORS, **attributes: Any) -> None:
        self.identities, self.entropy = 0, seed % 2**62
        self.python_random = random.Random(seed) if "python_random" in generators else None
        self.numpy_random = unseeded() if "numpy_random" in generators else None
        if self.numpy_random:
            self.numpy_random.seed(seed % 2**32)
        vars(self).update(attributes)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Let Python's global generators, and the seeds of unseeded ones, be this row's."""
        with INTERPRETER, contextlib.ExitStack() as undo:
            for own, module, get, put in (
                (self.python_random, random, "getstate", "setstate"),
                (self.numpy_random, np.random, "get_state", "set_state"),
            ):
                if own is not None:
                    undo.callback(getattr(module, put), getattr(module, get)())
                    undo.callback(_hand_over, getattr(module, get), getattr(own, put))
                    _hand_over(getattr(own, get), getattr(module, put))
            seeds: Any = np.random.bit_generator
            undo.callback(setattr, seeds, "randbits", usual := seeds.randbits)
            thread = threading.get_ident()
            seeds.randbits = lambda bits: self._fresh_entropy() if threading.get_ident() == thread else usual(bits)
            yield

    def _fresh_entropy(self) -> int:
        self.entropy = (self.entropy * 6364136223846793005 + 1442695040888963407) % 2**62
        return self.entropy


def _hand_over(get: Callable[[], Any], put: Callable[[Any], None]) -> None:
    put(get())


class Program:
    """`entry(*constants, *integers)` as machine code.

    `observe` shows the solver's observer the states that there will be, and the objects that rows share.
    """

    def __init__(
        self,
        entry: Callable[..., Any],
        constants: tuple[Any, ...] = (),
        observe: Callable[[Solver], None] = lambda solver: None,
        needed: Iterable[str] = (),
        cached: bool = True,
    ) -> None:
        self._entry, self._constants, self._observe, self._needed = entry, constants, observe, set(needed)
        self._integers = entry.__code__.co_argcount - len(constants)
        self.text = ""  # the intermediate form, where it was not taken from the cache
        with deep_recursion():
            self._start()
            path = cache_folder() / "compiled" / f"{self._key()}.bin"
            self.from_cache = cached and self._load(path)
            if not self.from_cache:
                self._compile()
            if cached and not self.from_cache and self._facts["log"] is not None:
                with contextlib.suppress(OSError):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_file(path, zlib.compress(json.dumps(self._facts).encode() + b"\0" + self._code, 1))
        self.function = linking.loaded(self._code, self._facts["symbols"], self._integers)
        self.uses: list[str] = self._facts["uses"]  # the attributes of the root that compiled code reads
        self.calls_python = CALLS_PYTHON in self._facts["symbols"]

    def _start(self) -> None:
        self.solver = solver = Solver(generate)
        solver.needed, solver.root = self._needed, (Atom(solver.kinds.instance(Root)),)
        self._observe(solver)
        self._types = [solver.observer.constant(constant) for constant in self._constants]
        self.heap = Heap(solver.kinds)

    def _key(self) -> str:
        kinds = [
            (describe(kind), [base.__qualname__ for base in kind.python.__mro__])
            for kind in self.solver.kinds.by_tag.values()
        ]
        own = [self._entry.__qualname__, _file_digest(self._entry.__code__.co_filename), repr(self._constants)]
        facts = [_version(), own, sorted(self._needed), kinds, _deep_signature(self.solver.root)]
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:40]

    def _compile(self) -> None:
        solver, integer = self.solver, (Atom(self.solver.kinds.numbers[int]),)
        entry = solver.solve(solver.kinds.definition(self._entry), (*self._types, *[integer] * self._integers))  # type: ignore[arg-type]
        _refuse_outside(entry)
        for name, kind in _transient_kinds(solver.root):
            raise Declined(
                None,
                f"keeps a {kind.python.__name__} in `{name}` from step to step, which is not compiled. Keep a list",
            )
        offsets = [self.heap.add_constant(obj) for obj in solver.statics]
        self.text = linking.module_text(solver, entry, offsets)
        self._code = machine_code.object_code(self.text, 1)
        try:
            statics = [solver.reads.name(obj) for obj in solver.statics]
        except LookupError:
            statics, solver.reads.log = [], None
        self._facts: dict[str, Any] = {
            "log": solver.reads.log,
            "statics": statics,
            "offsets": offsets,
            "slots": [[tag, list(kind.slots)] for tag, kind in solver.kinds.by_tag.items() if kind.form is Form.OBJECT],
            "symbols": linking.symbols_in(self.text),
            "sites": list(solver.sites),
            "reasons": [*(f"raises {cls.__name__}" if cls else "" for cls in solver.exceptions), *[""] * FIRST_REASON][
                :FIRST_REASON
            ]
            + list(solver.reasons),
            "uses": [name for name, cell in solver.root[0].kind.attributes.items() if cell.readers],
        }

    def _load(self, path: Path) -> bool:
        try:
            facts, _, self._code = zlib.decompress(path.read_bytes()).partition(b"\0")
        except (OSError, zlib.error):
            return False
        self._facts, solver = json.loads(facts), self.solver
        try:
            solver.reads.replay(self._facts["log"])
            for tag, names in self._facts["slots"]:
                if tag not in solver.kinds.by_tag or list(map(solver.kinds.by_tag[tag].slot, names)) != list(
                    range(len(names))
                ):
                    raise Stale
            if [self.heap.add_constant(solver.reads.named(name)) for name in self._facts["statics"]] != self._facts[
                "offsets"
            ]:
                raise Stale
        except Stale:
            self._start()
            return False
        return True

    def explained(self, status: int) -> Declined:
        """Why a step left, and where."""
        place = self._facts["sites"][status >> 16]
        return Declined(place and Place(*place), self._facts["reasons"][status & 65535])

    def mind(self, left: Declined) -> None:
        """Before the state is packed again after a step that left."""
        if left.reason == SHARED_WRITE:
            self.heap.unshare_a_table()

    def status_for(self, reason: str) -> int:
        return int(self._facts["reasons"].index(reason)) if reason in self._facts["reasons"] else -1

    @property
    def endless(self) -> int:
        """The status of a step that ran out of fuel, without its site."""
        return self.status_for(TOO_LONG)

    def changed(self, thoroughly: bool) -> str | None:
        """Something that all rows share, that was compiled in, and that has changed since."""
        if name := self.solver.reads.changed():
            return f"`{name}`"
        if thoroughly and (obj := self.heap.changed()) is not None:
            return f"a {type(obj).__name__} ({obj!r:.40})"
        return None


def is_mendable(left: Declined) -> bool:
    """Whether another build, which has seen this case, would not leave here."""
    return left.reason == UNFORESEEN or left.reason.startswith(RARELY)


@functools.cache
def runtime_command() -> Callable[..., int]:
    return Program(runtime.command).function


def _refuse_outside(entry: Instance) -> None:
    steps = [instance for instance in entry.reachable() if instance.definition.marks.get("stays_inside")]
    for instance in (each for step in steps for each in step.reachable()):
        for place, reason in instance.outside:
            raise Declined(place, reason)


def _walk(type_: Type) -> Iterator[tuple[str, Atom]]:
    """Every alternative that a value of this type can hold at any depth, with the attribute that it is under."""
    stack, seen = [("", type_)], set[int]()
    while stack:
        name, type_ = stack.pop()
        for atom in type_:
            yield name, atom
            if atom.kind.form is Form.RECORD:
                stack += [(name, field) for field in atom.detail]
            elif atom.kind.form is Form.OBJECT and id(atom.kind) not in seen:
                seen.add(id(atom.kind))
                stack += [(str(own), cell.type) for own, cell in atom.kind.attributes.items()]
            elif atom.kind.form is Form.CONTAINER and id(contents := atom.detail.root) not in seen:
                seen.add(id(contents))
                stack += [(name, contents[own].type) for own in contents.names()]


def _transient_kinds(type_: Type) -> Iterator[tuple[str, Kind]]:
    for name, atom in _walk(type_):
        if atom.kind.transient or (atom.kind.methods is Closure and atom.kind.value.code() is None):
            yield name, atom.kind


def _deep_signature(type_: Type) -> list[Any]:
    return [(name, signature((atom,))) for name, atom in _walk(type_)]


@functools.cache
def _file_digest(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


@functools.cache
def _version() -> list[Any]:
    sources = [_file_digest(str(path)) for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return [sources, sys.version, __debug__, np.__version__, llvmlite.__version__, processor()]
