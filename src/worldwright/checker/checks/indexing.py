"""An index that leaves its array in a `ww.Env`. NumPy would raise; JAX reads a neighbour, or drops the write.

Code often reads past an end and then discards the value, which is harmless. So the traced program is run twice, once
with what such an access gives replaced by another value, and is reported only if that changes a result.
"""

import functools
import itertools
import linecache
import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from worldwright.checker.checks._dataflow import frames_of, scan_sizes
from worldwright.checker.checks.tracing import guarded
from worldwright.checker.context import CheckContext, authors_frame, source_location, when
from worldwright.checker.episode import Episode
from worldwright.checker.report import KINDS, Finding
from worldwright.checker.runner import Runner
from worldwright.core.advance import advance, begin, first_mask
from worldwright.core.env import Env
from worldwright.core.keys import key_from_bits
from worldwright.core.pytree import space_of
from worldwright.core.spaces.masks import with_mask
from worldwright.core.spaces.traced import sample_legal, shapes_of
from worldwright.core.trees import is_key, select
from worldwright.core.types import PyTree
from worldwright.native.host import host_errors

_ROWS, _STEPS_PER_CALL = 256, 50
_STEPS = 4_000_000  # compiled ones, so that a bad start among thousands is met
_LONGEST_EPISODE = 200_000
_EVERY_SITE, _NO_SITE = -1, -2
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat", "checkpoint")
_JITTED_ACCESSES = ("_take", "take_along_axis", "_gather", "_scatter_impl")
_ACCESSES = ("gather", "dynamic_slice", "dynamic_update_slice", "scatter")


class _Site(NamedTuple):
    """A line of the user's that indexes an array."""

    location: str
    shape: tuple[int, ...]
    writes: bool


class _Rows(NamedTuple):
    obs: PyTree
    state: PyTree
    action: PyTree
    playing: jax.Array


class _Fault(NamedTuple):
    seed: int
    actions: list[PyTree]  # that lead to it


def check_indexing(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    with guarded(context, "Tracing reset and step", "unchecked"):
        player = _Player(context, runner.env.env)
    if not player.sites:
        return
    limit = min(context.spec.step_limit or 2 * max(map(len, episodes)), _LONGEST_EPISODE)
    player.first_fault(np.zeros(_ROWS, np.uint32), _NO_SITE, 1)  # compiling takes none of the budget
    context.start_budget(1, 0.1)
    first = player.steps
    while player.steps < _STEPS * context.effort and context.watchdog.clock <= context.deadline:
        seeds = context.rng.integers(1, 2**31, _ROWS).astype(np.uint32)
        whole = player.steps == first  # only if time runs out in the first wave is the check incomplete
        if found := player.first_fault(seeds, _EVERY_SITE, limit, context.deadline):
            alone = (
                (site, fault)
                for site, number in player.sites.items()
                if (fault := player.first_fault(seeds, number, len(found.actions)))
            )
            site, fault = next(alone, (next(iter(player.sites)), found))
            seen = f"This line {'writes' if site.writes else 'reads'} outside an array of shape {site.shape} "
            seen += f"{when(len(fault.actions))}, and that changes the result.{site.location}"
            context.add(Finding("index-out-of-range", KINDS["index-out-of-range"].severity, seen, *fault))
            return
        if whole and not context.in_time:
            return


class _Player:
    """Plays many episodes at once, and watches the accesses at one site, or at all."""

    def __init__(self, context: CheckContext, env: Env) -> None:
        self._context, self._env, self.steps = context, env, 0
        self.sites: dict[_Site, int] = {}
        reset, step = (functools.partial(_compared, function, self.sites) for function in (_reset, advance))
        action = shapes_of(space_of(env, "action_space"), groups=env.groups)
        (_, state), _ = jax.eval_shape(reset, _NO_SITE, env, jax.random.key(0))
        jax.eval_shape(step, _NO_SITE, env, state, action)
        self._blank = jax.tree.map(lambda x: np.zeros((_ROWS, *x.shape), x.dtype), action)
        self._start = jax.jit(jax.vmap(lambda site, env, seed: reset(site, env, jax.random.key(seed)), (None, None, 0)))
        self._play = jax.jit(functools.partial(_play, step))

    def first_fault(self, seeds: np.ndarray, site: int, limit: int, deadline: float = math.inf) -> _Fault | None:
        (obs, state), faulty = self._call(self._start, site, seeds)
        if faulty.any():
            return _Fault(int(seeds[faulty.argmax()]), [])
        rows, chunks = _Rows(obs, state, self._blank, jnp.ones(_ROWS, bool)), []
        for played in range(0, limit, _STEPS_PER_CALL):
            rows, (taken, faulty) = self._call(self._play, site, rows, np.array([seeds[0], played], np.uint32))
            chunks.append(jax.device_get(taken))
            self.steps += _ROWS * _STEPS_PER_CALL
            if np.any(faulty):
                at, row = divmod(int(np.argmax(faulty)), _ROWS)
                times = itertools.islice(itertools.product(chunks, range(_STEPS_PER_CALL)), played + at + 1)
                return _Fault(int(seeds[row]), [jax.tree.map(operator.itemgetter((t, row)), x) for x, t in times])
            if not np.any(rows.playing) or self._context.watchdog.clock > deadline:
                break
        return None

    def _call(self, program: Callable[..., Any], site: int, *args: Any) -> Any:
        with guarded(self._context, "Stepping a batch", "unchecked"), host_errors():
            return jax.block_until_ready(program(site, self._env, *args))


def _reset(env: Env, key: jax.Array) -> tuple[PyTree, PyTree]:
    obs, state = begin(env, key)
    return with_mask(obs, first_mask(env, state), env.groups), state


def _play(step: Callable[..., Any], site: jax.Array, env: Env, rows: _Rows, bits: jax.Array) -> tuple[_Rows, PyTree]:
    """Random play. Each row keeps its action for longer than the last, so as to reach edges."""

    def one_row(row: _Rows, key: jax.Array, stickiness: jax.Array) -> tuple[_Rows, PyTree]:
        keys = jax.random.split(key)
        action = sample_legal(space_of(env, "action_space"), env.groups, row.obs, keys[0])
        if not _is_masked(row.obs):
            held = jax.tree.map(lambda old, new: jnp.asarray(old, new.dtype), row.action, action)
            action = select(jax.random.uniform(keys[1]) < stickiness, held, action)
        (state, outcome), faulty = step(site, env, row.state, action)
        playing = row.playing & ~(outcome.terminated | outcome.truncated)
        return _Rows(with_mask(outcome.obs, outcome.mask, env.groups), state, action, playing), (
            action,
            faulty & row.playing,
        )

    def one_step(rows: _Rows, given: tuple[jax.Array, jax.Array]) -> tuple[_Rows, PyTree]:
        key, later = given  # the first action of a call is always drawn, since the blank one may not be allowed
        return jax.vmap(one_row)(rows, jax.random.split(key, _ROWS), later * jnp.linspace(-0.5, 1.1, _ROWS))

    return lax.scan(
        one_step, rows, (jax.random.split(key_from_bits(bits), _STEPS_PER_CALL), jnp.arange(_STEPS_PER_CALL) > 0)
    )


def _is_masked(obs: PyTree) -> bool:
    return any("action_mask" in jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(obs))


def _compared(function: Callable[..., Any], sites: dict[_Site, int], site: Any, *args: Any) -> tuple[Any, jax.Array]:
    """`function(*args)`, and whether it changes when the accesses out of range at `site` give other values."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    # One program gives both results, so that they are rounded alike.
    both = lax.map(lambda site: _Spoiler(sites, site).run(closed, jax.tree.leaves(args)), jnp.array([_NO_SITE, site]))
    changed = [((x[0] != x[1]) & ((x[0] == x[0]) | (x[1] == x[1]))).any() for x in both if not is_key(x)]
    return jax.tree.unflatten(jax.tree.structure(shapes), [x[0] for x in both]), jnp.stack(changed).any()


class _Spoiler:
    """Runs a jaxpr, and alters what an access out of range gives at the `active` site."""

    def __init__(self, sites: dict[_Site, int], active: jax.Array) -> None:
        self._sites, self._active = sites, active

    def run(self, closed: Any, inputs: Sequence[Any], callers: tuple[JaxprEqn, ...] = ()) -> list[Any]:
        jaxpr = getattr(closed, "jaxpr", closed)
        values = dict(zip(jaxpr.invars, inputs, strict=True))
        values |= zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=False)

        def read(atom: Any) -> Any:
            return atom.val if hasattr(atom, "val") else values[atom]

        for equation in jaxpr.eqns:
            outputs = self._apply(equation, [read(atom) for atom in equation.invars], (*callers, equation))
            values |= zip(equation.outvars, outputs, strict=True)
        return [jnp.asarray(read(atom)) for atom in jaxpr.outvars]

    def _apply(self, equation: JaxprEqn, inputs: list[Any], callers: tuple[JaxprEqn, ...]) -> Sequence[Any]:
        name, params = equation.primitive.name, equation.params

        def run(closed: Any, *given: Any) -> list[Any]:
            return self.run(closed, given, callers)

        if name in _CALLS:
            return run(params["jaxpr"] if "jaxpr" in params else params["call_jaxpr"], *inputs)
        if name == "cond":
            return lax.switch(inputs[0], [functools.partial(run, branch) for branch in params["branches"]], *inputs[1:])
        if name == "while":
            tests, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
            return lax.while_loop(
                lambda carry: run(params["cond_jaxpr"], *inputs[:tests], *carry)[0],
                lambda carry: run(params["body_jaxpr"], *inputs[tests:fixed], *carry),
                inputs[fixed:],
            )
        if name == "scan":
            fixed, carried = scan_sizes(params)

            def body(carry: list[Any], given: list[Any]) -> tuple[list[Any], list[Any]]:
                outputs = run(params["jaxpr"], *inputs[:fixed], *carry, *given)
                return outputs[:carried], outputs[carried:]

            carry, given = inputs[fixed : fixed + carried], inputs[fixed + carried :]
            carry, stacked = lax.scan(body, carry, given, params["length"], params["reverse"])
            return [*carry, *stacked]
        result = equation.primitive.bind(*inputs, **params)
        if name.startswith(_ACCESSES) and not is_key(result) and (site := _site_of(callers)):
            number = self._sites.setdefault(site, len(self._sites))
            spoilt = _outside(equation, inputs) & ((self._active == number) | (self._active == _EVERY_SITE))
            result = jnp.where(spoilt, _another(result), result)
        return result if equation.primitive.multiple_results else [result]


def _site_of(callers: tuple[JaxprEqn, ...]) -> _Site | None:
    """None for an access that the library makes, or whose author chose what happens out of range."""
    equation = callers[-1]
    # One of jnp's jitted functions, such as `take`, remembers only its first caller. The call to it knows this one.
    inside_jnp = len(callers) > 1 and callers[-2].params.get("name", "") in _JITTED_ACCESSES
    if not (frame := authors_frame(frames := frames_of(callers[-1 - inside_jnp]))):
        return None
    statement = "".join(linecache.getline(frame.filename, (frame.lineno or 0) + i) for i in range(_lines_of(frame)))
    if re.search(r"mode\s*=\s*.(clip|fill|drop|wrap)|fill_value", statement):
        return None
    operand: Any = equation.invars[0].aval
    return _Site(source_location(frames), operand.shape, equation.primitive.name not in ("gather", "dynamic_slice"))


def _lines_of(frame: Any) -> int:
    """How many lines it takes to close the brackets that the frame's line opens."""
    depth = 0
    for count in range(1, 12):
        line = linecache.getline(frame.filename, frame.lineno + count - 1)
        if (depth := depth + sum(map(line.count, "([")) - sum(map(line.count, ")]"))) <= 0:
            break
    return count


def _outside(equation: JaxprEqn, inputs: list[Any]) -> jax.Array:
    """bool: which entries of the result come from an index out of range; for a slice or a write, whether any does."""
    name, params, shape = equation.primitive.name, equation.params, jnp.shape(inputs[0])
    if name == "gather":
        sizes, numbers = params["slice_sizes"], params["dimension_numbers"]
        return ~lax.gather(jnp.ones(shape, bool), inputs[1], numbers, sizes, mode="fill", fill_value=False)
    if name.startswith("scatter"):
        numbers = params["dimension_numbers"]
        windows = iter(jnp.shape(inputs[2])[axis] for axis in numbers.update_window_dims)
        single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
        sizes = [1 if axis in single else next(windows) for axis in range(len(shape))]
        most = np.array([shape[axis] - sizes[axis] for axis in numbers.scatter_dims_to_operand_dims], np.int32)
        return ((inputs[1] < 0) | (inputs[1] > most)).any()
    sizes = params["slice_sizes"] if name == "dynamic_slice" else jnp.shape(inputs[1])
    starts = inputs[len(inputs) - len(shape) :]
    flags = [(start < 0) | (start > length - size) for start, length, size in zip(starts, shape, sizes, strict=True)]
    return jnp.any(jnp.array(flags, bool))


def _another(value: jax.Array) -> jax.Array:
    if value.dtype == bool:
        return ~value
    if jnp.issubdtype(value.dtype, jnp.integer):
        return value ^ 1
    return (jnp.nan_to_num(value) * 0.5 + math.e).astype(value.dtype)
