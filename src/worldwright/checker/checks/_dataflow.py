"""Tracks random keys through a jaxpr, by value numbering.

Every value gets a number, equal for values that are computed in the same way from the same inputs. Two draws
from keys with one number are draws from one key.
"""

import collections
import hashlib
import traceback
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from worldwright.checker.context import source_location
from worldwright.core.trees import is_key


class Value(NamedTuple):
    number: int
    keyed: bool  # whether it depends on the key that was given
    loop: int  # the depth of the innermost loop in which it varies


class Draw(NamedTuple):
    key: Value
    repeated: bool  # inside a loop in which the key stays the same
    equation: JaxprEqn

    @property
    def location(self) -> str:
        return source_location(frames_of(self.equation))


def frames_of(equation: JaxprEqn) -> list[traceback.FrameSummary]:
    """The Python calls that made an equation, outermost first."""
    frames: list[Any] = trace.frames[::-1] if (trace := equation.source_info.traceback) else []
    return [traceback.FrameSummary(f.file_name, f.line_num, f.function_name, lookup_line=False) for f in frames]


class Flow:
    """Numbers the values of several jaxprs alike, and lists their random draws."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def source(self, name: Hashable, keyed: bool = False) -> Value:
        return Value(self._numbers.setdefault(name, len(self._numbers)), keyed, 0)

    def follow(self, closed: Any, inputs: Sequence[Value], depth: int = 0) -> tuple[list[Value], list[Draw]]:
        """A jaxpr's outputs, and its draws."""
        jaxpr, draws = getattr(closed, "jaxpr", closed), []
        values = dict(zip(jaxpr.invars, inputs, strict=True))
        values |= zip(jaxpr.constvars, map(self._constant, getattr(closed, "consts", ())), strict=False)

        def read(atom: Any) -> Value:
            return self._constant(atom.val) if hasattr(atom, "val") else values.get(atom) or self.source("unknown")

        for equation in jaxpr.eqns:
            outputs, own = self._apply(equation, [read(atom) for atom in equation.invars], depth)
            draws += own
            for var, value in zip(equation.outvars, outputs, strict=True):
                # A random condition does not make a key that it selects depend on the given key.
                values[var] = value._replace(keyed=False) if getattr(var.aval, "dtype", None) == np.bool_ else value
        return [read(atom) for atom in jaxpr.outvars], draws

    def _apply(self, equation: JaxprEqn, inputs: list[Value], depth: int) -> tuple[list[Value], list[Draw]]:
        name, params, draws = equation.primitive.name, equation.params, []
        inner = [value for value in params.values() if hasattr(value, "eqns") or hasattr(value, "jaxpr")]
        parts = inputs
        if name in ("random_bits", "random_gamma"):
            draws = [Draw(inputs[0], inputs[0].loop < depth, equation)]
        elif name == "cond":
            branches = [self.follow(branch, inputs[1:], depth) for branch in params["branches"]]
            for _, own in branches:  # only one branch runs, so it may draw from a key as often as an earlier one did
                spare = collections.Counter(draw.key.number for draw in draws)
                for draw in own:
                    spare[draw.key.number] -= 1
                    draws += [draw] if spare[draw.key.number] < 0 else []
            columns = zip(*(outputs for outputs, _ in branches), strict=True)
            return [self._joined((name, inputs[0].number), column, inputs[0].loop) for column in columns], draws
        elif name in ("scan", "while"):
            body = params["jaxpr" if name == "scan" else "body_jaxpr"]
            given = inputs[params.get("cond_nconsts", 0) :]
            fixed = params["body_nconsts"] if name == "while" else scan_sizes(params)[0]
            varying = [self._joined("carried", [value], depth + 1) for value in given[fixed:]]
            outputs, draws = self.follow(body, [*given[:fixed], *varying], depth + 1)
            parts = inputs + [value._replace(loop=min(value.loop, depth)) for value in outputs]
        elif len(inner) == 1 and len(getattr(inner[0], "jaxpr", inner[0]).invars) == len(inputs):
            outputs, own = self.follow(inner[0], inputs, depth)
            if len(outputs) == len(equation.outvars):
                return outputs, own
        settings = tuple(repr(value) for value in params.values() if _is_plain(value))
        return [self._joined((name, settings, i), parts) for i in range(len(equation.outvars))], draws

    def _joined(self, label: Hashable, parts: Sequence[Value], loop: int = 0) -> Value:
        number = self.source((label, *(part.number for part in parts))).number
        return Value(number, any(part.keyed for part in parts), max([loop, *(part.loop for part in parts)]))

    def _constant(self, value: Any) -> Value:
        if isinstance(value, jax.core.Tracer):
            return self.source("a leaked tracer")
        array = np.asarray(jax.random.key_data(value) if is_key(value) else value)
        return self.source((array.dtype, array.shape, hashlib.sha1(array.tobytes()).digest()))


def scan_sizes(params: dict[str, Any]) -> tuple[int, int]:
    """How many of a scan's inputs are constant, and how many are carried."""
    if "num_consts" in params:  # JAX 0.10
        return params["num_consts"], params["num_carry"]
    constant, carried, _ = params["ft_in"].unpack()
    return len(constant), len(carried)


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.dtype | None)
