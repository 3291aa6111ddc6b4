"""The hosted batch: stateful Python environments that compiled code reaches through a callback."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state

from worldwright.batching.goals import GoalSteps, relabel_stateful
from worldwright.batching.hosted._host import Host, find_host
from worldwright.batching.hosted.choice import Compile
from worldwright.batching.hosted.shard import Objects, Probe
from worldwright.batching.lookahead import Lookahead, Move
from worldwright.batching.protocol import Batch, Step, static_spec
from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import Static
from worldwright.core.keys import as_key
from worldwright.core.pytree import SPACES
from worldwright.core.spaces.masks import mask_size
from worldwright.core.spaces.plain import covering
from worldwright.core.spaces.traced import conform_action, shapes_of
from worldwright.core.types import PyTree
from worldwright.native.host import call_host, host_errors
from worldwright.sources.adapters import adapted, spec_of
from worldwright.sources.infos import Numbers, Totals
from worldwright.sources.spec import GLOBAL_STATES, EnvSpec
from worldwright.sources.teams import CUT, Standing, by_group

_TICKET = jax.ShapeDtypeStruct((2,), np.uint32)
_UNTRACED = get_opaque_trace_state()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class HostedState:
    """Stands for the state inside the Python objects, and orders the calls that change it."""

    ticket: Any  # uint32[2]: the batch's number, and how many calls it has had


@dataclasses.dataclass(frozen=True)
class _Plan:
    """What a batch's compilation depends on."""

    described: Static  # its EnvSpec
    rows: int
    info_names: tuple[str, ...]

    @property
    def spec(self) -> EnvSpec:
        return self.described.value

    def observations(self) -> PyTree:
        """As the shards give them: with the global states, if they read those."""
        obs = shapes_of(self.spec.observation_space, (self.rows,), self.spec.groups)
        states = jax.ShapeDtypeStruct((self.rows, 2, self.spec.state_size), np.float32)
        return obs | {GLOBAL_STATES: states} if self.spec.state_size else obs

    def observed(self, obs: PyTree) -> PyTree:
        """Those without the global states."""
        return {group: obs[group] for group in self.spec.groups or {}} if self.spec.state_size else obs


@jax.tree_util.register_pytree_node_class
class HostedBatch(Batch):
    """A batch of stateful Python environments. Only its latest state can be stepped."""

    def __init__(
        self,
        factories: Sequence[Callable[[], Any]],
        workers: int | None = None,
        trial: Probe | None = None,
        compile: Compile = False,
        states: bool = False,
    ) -> None:
        """`workers` is the number of processes; None chooses from a short trial, unless its result is given."""
        self._host = host = Host(factories, workers, trial, compile, states)
        forms = [[shapes_of(getattr(spec, name), groups=spec.groups) for name in SPACES] for spec in host.specs]
        for row, form in enumerate(forms):
            if form != forms[0]:
                own, first = ((x.observation_space, x.action_space) for x in (host.specs[row], host.specs[0]))
                raise UsageError(
                    f"Environment {row} has the spaces {own}, but environment 0 has {first}. A batch needs equal "
                    "shapes, dtypes and agents."
                )
        spaces = {name: covering([getattr(spec, name) for spec in host.specs]) for name in SPACES}
        spec = dataclasses.replace(host.specs[0], **spaces)
        self._plan = _Plan(static_spec(spec), len(factories), tuple(host.info_absent))
        self._number: Any = np.uint32(host.number)

    @property
    def env(self) -> Any:
        return find_host(self._number).env

    @property
    def workers(self) -> int:
        """How many worker processes it runs."""
        return find_host(self._number).workers

    @property
    def native(self) -> Any:
        """The `NativeShard` of rows that were compiled, or None."""
        return find_host(self._number).native

    @property
    def compiled(self) -> bool:
        return bool(self.native and not self.native.stopped)

    @property
    def compilation(self) -> str:
        return find_host(self._number).compilation

    @property
    def step_seconds(self) -> float | None:
        return self.native.step_seconds if self.compiled else None

    @property
    def num_envs(self) -> int:
        return self._plan.rows

    @property
    def spec(self) -> EnvSpec:
        return self._plan.spec

    @property
    def rows_differ(self) -> bool:
        return find_host(self._number).rows_differ

    def reset(self, key: jax.Array) -> tuple[PyTree, HostedState]:
        return _settled(_reset, self._plan, self._number, as_key(key))

    def reset_rows(self, bits: jax.Array) -> tuple[PyTree, HostedState]:
        if get_opaque_trace_state() != _UNTRACED:
            return _started(Host.reset_rows, self._plan, self._number, bits)
        ticket, *obs = find_host(self._number).reset_rows(np.asarray(bits))
        shapes, structure = jax.tree.flatten(self._plan.observations())
        narrowed = [array.astype(shape.dtype) for array, shape in zip(obs, shapes, strict=True)]
        return self._plan.observed(jax.tree.unflatten(structure, narrowed)), HostedState(ticket)

    def step(self, state: HostedState, actions: PyTree) -> tuple[HostedState, Step]:
        if not isinstance(state, HostedState):
            raise UsageError("step(state, actions) takes the state that this batch last gave, then the actions.")
        actions = conform_action(actions, self.action_space, "batch of actions", (self.num_envs,), self.groups)
        if get_opaque_trace_state() == _UNTRACED:
            return _step_directly(self._plan, self._number, state.ticket, *jax.tree.leaves(actions))
        return _settled(_step, self._plan, self._number, state, actions)

    def update(self, state: HostedState, /, **attributes: Any) -> HostedState:
        leaves, structure = jax.tree.flatten(attributes)
        traced = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
        constants = [None if i in traced else leaf for i, leaf in enumerate(leaves)]
        slots = list(traced)

        def update(host: Host, ticket: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
            given = {i: np.array(value)[()] for i, value in zip(slots, values, strict=True)}
            return [
                host.update(ticket, jax.tree.unflatten(structure, [given.get(i, c) for i, c in enumerate(constants)]))
            ]

        inputs = [state.ticket, *traced.values()]
        if any(isinstance(x, jax.core.Tracer) for x in [self._number, *inputs]):
            return HostedState(*_call(update, _TICKET, self._number, inputs))
        return HostedState(jnp.asarray(update(find_host(self._number), *map(np.asarray, inputs))[0]))

    def saved_objects(self) -> Objects | None:
        return self.native.saved() if self.compiled else None

    def restore_objects(self, objects: Objects) -> None:
        self.native.restore(objects) if self.compiled else super().restore_objects(objects)

    def relabel(self, state: HostedState, rows: jax.Array, steps: GoalSteps) -> tuple[jax.Array, jax.Array]:
        leaves, structure = jax.tree.flatten(steps)

        def ask(host: Host, *values: np.ndarray) -> list[np.ndarray]:
            return host.ask_first(relabel_stateful, [jax.tree.unflatten(structure, [np.array(x) for x in values])])

        shapes = [jax.ShapeDtypeStruct(rows.shape, kind) for kind in (jnp.float32, bool)]
        reward, terminated = _call(ask, shapes, self._number, leaves)
        return reward, terminated

    def lookahead(self, state: HostedState | None) -> Lookahead:
        """It lasts until the next is made."""
        obs, numbers = self._plan.observations(), jax.ShapeDtypeStruct((self.num_envs, 5), np.float32)

        def step(positions: jax.Array, actions: jax.Array, key: jax.Array) -> tuple[jax.Array, Move]:
            *seen, results = _call(Host.try_moves, (obs, numbers), self._number, [positions, actions])
            reward, *flags, positions = results.T
            move = Move(jax.tree.unflatten(jax.tree.structure(obs), seen), reward, *(flag != 0 for flag in flags))
            return positions.astype(np.int32), move

        # The ticket goes unread, but makes this call wait for the step that gave it.
        ticket = jnp.zeros(2, np.uint32) if state is None else state.ticket
        (root,) = _call(Host.save, jax.ShapeDtypeStruct((self.num_envs,), np.int32), self._number, [ticket])
        return Lookahead(root, step, self.action_space, compiled=False)

    def episode_infos(self, ended: np.ndarray) -> list[Numbers]:
        return find_host(self._number).episode_infos(ended)

    def info_totals(self) -> Totals:
        return find_host(self._number).info_totals()

    def close(self) -> None:
        find_host(self._number).close()

    def tree_flatten(self) -> tuple[tuple[Any], _Plan]:
        return (self._number,), self._plan

    @classmethod
    def tree_unflatten(cls, plan: _Plan, children: tuple[Any]) -> Self:
        batch = object.__new__(cls)
        batch._plan, (batch._number,) = plan, children
        return batch


def hosting(game: Any, masked: bool = False) -> HostedBatch:
    """A batch of one row, to look ahead in a stateful game that is its caller's: it is neither reset nor closed."""
    spec = spec_of(env := adapted(game))
    from_outside = masked and mask_size(spec.observation_space, spec.action_space) > 0
    envs = HostedBatch([lambda: env], 0, Probe({}, 0.0, from_outside))
    envs._host.disown()
    return envs


@functools.partial(jax.jit, static_argnums=0)
def _reset(plan: _Plan, number: jax.Array, key: jax.Array) -> tuple[PyTree, HostedState]:
    return _started(Host.reset, plan, number, jax.random.key_data(key))


def _started(reset: Callable[..., Any], plan: _Plan, number: jax.Array, bits: jax.Array) -> tuple[PyTree, HostedState]:
    obs, structure = jax.tree.flatten(plan.observations())
    ticket, *obs = _call(reset, [_TICKET, obs], number, [bits])
    return plan.observed(jax.tree.unflatten(structure, obs)), HostedState(ticket)


@functools.lru_cache(maxsize=64)
def _step_shapes(plan: _Plan, real: np.dtype) -> tuple[list[jax.ShapeDtypeStruct], Any]:
    """What `Host.step` gives, flattened."""
    obs, rows, groups = plan.observations(), plan.rows, plan.spec.groups
    numbers = jax.ShapeDtypeStruct((rows, 3 + len(plan.info_names) + plan.spec.turns), real)
    standing = jax.ShapeDtypeStruct((rows, len(Standing._fields), sum(groups.values())), real) if groups else None
    return jax.tree.flatten((_TICKET, obs, obs, numbers, standing))


@functools.partial(jax.jit, static_argnums=0)
def _step(plan: _Plan, number: jax.Array, state: HostedState, actions: PyTree) -> tuple[HostedState, Step]:
    shapes, structure = _step_shapes(plan, jax.dtypes.canonicalize_dtype(float))
    results = _call(Host.step, shapes, number, [state.ticket, *jax.tree.leaves(actions)])
    return _as_step(plan, *structure.unflatten(results))


def _step_directly(plan: _Plan, number: Any, *inputs: Any) -> tuple[HostedState, Step]:
    """`_step` for values that are at hand. Going into JAX and out again would cost more than cheap steps do."""
    shapes, structure = _step_shapes(plan, np.dtype(float))  # rewards keep their precision
    results, leaves = find_host(number).step(*map(np.asarray, inputs)), (len(shapes) - 2 - bool(plan.spec.groups)) // 2
    # One allocation for both observations: with two, the C library gives the pages back at every step.
    pairs = [np.array((results[at], results[at + leaves]), shapes[at].dtype) for at in range(1, 1 + leaves)]
    numbers = [array.copy() for array in results[1 + 2 * leaves :]]
    return _as_step(plan, *structure.unflatten([results[0], *(x[0] for x in pairs), *(x[1] for x in pairs), *numbers]))


def _as_step(
    plan: _Plan, ticket: Any, obs: Any, final_obs: Any, numbers: Any, standing: Any
) -> tuple[HostedState, Step]:
    reward, terminated, truncated, *readings = numbers.T
    passed = readings.pop() != 0 if plan.spec.turns else None
    info = dict(zip(plan.info_names, readings, strict=True))
    info |= {GLOBAL_STATES: final_obs[GLOBAL_STATES]} if plan.spec.state_size else {}
    step = Step(
        plan.observed(obs), reward, terminated != 0, truncated != 0, plan.observed(final_obs), info, passed=passed
    )
    if groups := plan.spec.groups:
        reward, *flags = standing.swapaxes(0, 1)
        own = Standing(by_group(reward, groups), *(by_group(flag != 0, groups) for flag in flags))
        info = step.info | {CUT: own.truncated}
        step = dataclasses.replace(step, reward=own.reward, info=info, alive=own.alive, acted=own.acted)
    return HostedState(ticket), step


def _call(method: Callable[..., list[np.ndarray]], shapes: Any, number: Any, inputs: list[Any]) -> list[jax.Array]:
    def fill(values: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        if values[0].ndim:
            raise UsageError("A hosted batch cannot be used under vmap. Make one batch with more rows.")
        for output, result in zip(outputs, method(find_host(values[0]), *values[1:]), strict=True):
            output[...] = result

    return call_host(fill, jax.tree.leaves(shapes), [number, *inputs], side_effect=True)


def _settled(fn: Callable[..., Any], *args: Any) -> Any:
    """Outside `jit`, wait for the result, so that the environment's own exception reaches the caller."""
    with host_errors():
        result = fn(*args)
        first = jax.tree.leaves(result)[0]
        if not isinstance(first, jax.core.Tracer):
            first.block_until_ready()
        return result
