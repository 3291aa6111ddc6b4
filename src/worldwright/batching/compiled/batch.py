"""The compiled batch: `vmap` over rows, sharded over devices when there are several."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from worldwright.batching.compiled.stacking import Attributes, Blueprint, blueprint_of, stack, updated
from worldwright.batching.goals import GoalSteps
from worldwright.batching.lookahead import Lookahead, over_states
from worldwright.batching.protocol import Batch, Step, relabel_step, static_spec
from worldwright.core.advance import advance, begin, first_mask, global_states
from worldwright.core.env import Env
from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import Static
from worldwright.core.hooks import hook
from worldwright.core.keys import as_key, fold_in, key_from_bits
from worldwright.core.naming import stored
from worldwright.core.options import with_options
from worldwright.core.pytree import SPACES, space_of
from worldwright.core.spaces.masks import with_mask
from worldwright.core.spaces.plain import covering
from worldwright.core.spaces.traced import conform_action
from worldwright.core.trees import like, select
from worldwright.core.types import PyTree
from worldwright.core.validate import validate
from worldwright.native.fused.calls import over_tiles
from worldwright.sources.adapters import spec_of
from worldwright.sources.spec import GLOBAL_STATES, EnvSpec

_ROWS = "rows"


@stored(obs="start_obs", state="start_state")
class Start(NamedTuple):
    """How an episode begins in each of B rows."""

    obs: PyTree
    state: PyTree


@stored("states", "attributes", "keys", "episodes", "spare", "has_spare")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class CompiledState:
    """Everything that determines a compiled batch's future."""

    states: PyTree  # [B, ...]: each row's own state, as `env.step` takes it
    attributes: Attributes
    keys: jax.Array  # key[B]: row i's episode e starts from fold_in(keys[i], e)
    episodes: jax.Array  # uint32[B]: the number of the episode under way
    # Drawing starts costs more than most dynamics, so each row keeps its next one ready, and all are
    # drawn together only when a row finishes without one. None where `restart` makes the start.
    spare: Start | None
    has_spare: jax.Array  # bool[B]


@dataclasses.dataclass(frozen=True)
class _Plan:
    """What a batch's compilation depends on."""

    blueprint: Blueprint
    rows: int
    mesh: Mesh | None
    masked: bool  # whether a mask from outside the observation joins it


@jax.tree_util.register_pytree_node_class
class CompiledBatch(Batch):
    """A batch of `ww.Env`s. It is a pytree, so it may be an argument of a compiled function."""

    def __init__(self, envs: Sequence[Env], rows: int, devices: Sequence[Any] | None = None) -> None:
        """`envs` holds one environment for all rows, or one for each."""
        masked = validate(envs[0]).mask is not None
        blueprint, self._attributes = stack(envs)
        self._plan = _Plan(blueprint, rows, _mesh(rows, devices), masked)
        spaces = {name: covering([space_of(env, name) for env in envs]) for name in SPACES}
        spec = dataclasses.replace(spec_of(envs[0]), **spaces, can_look_ahead=True)
        self._spec = static_spec(spec.batched(masked))
        self._first: Env | None = envs[0]

    @property
    def env(self) -> Env:
        return self._row(self._attributes, 0) if self._first is None else self._first

    @property
    def num_envs(self) -> int:
        return self._plan.rows

    @property
    def spec(self) -> EnvSpec:
        return self._spec.value

    @property
    def mesh(self) -> Mesh | None:
        return self._plan.mesh

    @property
    def reentrant(self) -> bool:
        return self.mesh is None

    @property
    def rows_differ(self) -> bool:
        return bool(self._attributes.per_row)

    def reset(self, key: jax.Array) -> tuple[PyTree, CompiledState]:
        return self._begun(*_reset(self._plan, self._attributes, as_key(key)))

    def reset_rows(self, bits: jax.Array) -> tuple[PyTree, CompiledState]:
        return self._begun(*_reset_rows(self._plan, self._attributes, bits))

    def step(self, state: CompiledState, actions: PyTree) -> tuple[CompiledState, Step]:
        if not isinstance(state, CompiledState) or state.episodes.shape != (self.num_envs,):
            raise UsageError(
                "step(state, actions) takes the state that this batch last gave. Mind the order: "
                "`obs, state = envs.reset(key)`, then `state, step = envs.step(state, actions)`."
            )
        actions = conform_action(actions, self.action_space, "batch of actions", (self.num_envs,), self.groups)
        varying, step = _step(self._plan, state, actions)
        return self.join_state(varying, state.attributes), step

    @property
    def attributes(self) -> Attributes:
        return _placed_attributes(self._plan, self._attributes)

    def split_state(self, state: CompiledState) -> tuple[CompiledState, Attributes]:
        return _without_attributes(state), state.attributes

    def join_state(self, varying: CompiledState, attributes: Attributes) -> CompiledState:
        return dataclasses.replace(varying, attributes=attributes)

    def update(self, state: CompiledState, /, **attributes: Any) -> CompiledState:
        changed = updated(self._plan.blueprint, state.attributes, attributes, self.num_envs)
        varying = _discard_spares(self._plan, _without_attributes(state))
        return self.join_state(varying, _placed_attributes(self._plan, changed))

    def lookahead(self, state: CompiledState) -> Lookahead:
        map_envs = functools.partial(_map_envs, self._plan.blueprint, state.attributes)
        return over_states(map_envs, state.states, self.num_envs, self.action_space)

    def relabel(self, state: CompiledState, rows: jax.Array, steps: GoalSteps) -> tuple[jax.Array, jax.Array]:
        return jax.vmap(lambda row, step: relabel_step(self.env_at(state, row), step))(rows, steps)

    def with_options(self, options: Any) -> "CompiledBatch":
        """A batch whose rows start under these reset options. Its states fit this one, but for their attributes."""
        env = self._row(self._attributes, 0)
        if (changed := with_options(env, options)) is env:
            return self
        (blueprint, values), batch = blueprint_of(changed), copy.copy(self)
        added = {name: jnp.asarray(value) for name, value in values.items() if name not in self._plan.blueprint.names}
        batch._plan = dataclasses.replace(self._plan, blueprint=blueprint)
        batch._attributes = Attributes(self._attributes.shared | added, self._attributes.per_row)
        return batch

    def env_at(self, state: CompiledState, row: jax.Array | int) -> Env:
        """One row's environment under the current attributes. `row` may be traced."""
        return self._row(state.attributes, row)

    def _row(self, attributes: Attributes, row: jax.Array | int) -> Env:
        own = {name: values[row] for name, values in attributes.per_row.items()}
        return self._plan.blueprint.build(attributes.shared | own)

    def _begun(self, obs: PyTree, varying: CompiledState) -> tuple[PyTree, CompiledState]:
        return obs, self.join_state(varying, self.attributes)

    def tree_flatten(self) -> tuple[tuple[Attributes], tuple[_Plan, Static]]:
        return (self._attributes,), (self._plan, self._spec)

    @classmethod
    def tree_unflatten(cls, static: tuple[_Plan, Static], children: tuple[Attributes]) -> Self:
        batch = object.__new__(cls)
        (batch._plan, batch._spec), (batch._attributes,), batch._first = static, children, None
        return batch


def _mesh(rows: int, devices: Sequence[Any] | None) -> Mesh | None:
    if devices is None:
        available = jax.local_devices()
        devices = available[: max(n for n in range(1, len(available) + 1) if rows % n == 0)]
    elif not devices or rows % len(devices):
        raise UsageError(f"{rows} rows cannot be split evenly over {len(devices)} devices. Change either number.")
    return None if list(devices) == jax.local_devices()[:1] else Mesh(np.array(devices), (_ROWS,))


def _map_envs(blueprint: Blueprint, attributes: Attributes, fn: Callable[..., PyTree], *rows: PyTree) -> PyTree:
    """`fn(env, *row)` for each row, with that row's environment."""

    def one_row(own: dict[str, jax.Array], *row: Any) -> Any:
        return fn(blueprint.build(attributes.shared | own), *row)

    return jax.vmap(one_row)(attributes.per_row, *rows)


def _sharded(plan: _Plan, fn: Callable[..., Any], attributes: Attributes, *rows: Any) -> Any:
    """`fn(attributes, *rows)` on each device's share of the rows. It must return only per-row arrays."""
    if plan.mesh is None:
        return fn(attributes, *rows)
    by_row = PartitionSpec(_ROWS)
    specs = (Attributes(PartitionSpec(), by_row), *[by_row] * len(rows))  # type: ignore[arg-type]
    # Automatic sharding would hand a kernel the whole batch, and check_vma fails inside scan.
    return jax.shard_map(fn, mesh=plan.mesh, in_specs=specs, out_specs=by_row, check_vma=False)(attributes, *rows)


def _placed(plan: _Plan, state: CompiledState) -> CompiledState:
    """What a program returns of `state`, laid out over the devices in the one way that `_step` is compiled for."""
    state = _without_attributes(state)
    if plan.mesh is None:
        return state
    return jax.lax.with_sharding_constraint(state, jax.NamedSharding(plan.mesh, PartitionSpec(_ROWS)))


def _placed_attributes(plan: _Plan, attributes: Attributes) -> Attributes:
    if plan.mesh is None:
        return attributes
    everywhere, by_row = (jax.NamedSharding(plan.mesh, PartitionSpec(*axes)) for axes in ([], [_ROWS]))
    return Attributes(jax.device_put(attributes.shared, everywhere), jax.device_put(attributes.per_row, by_row))


def _without_attributes(state: CompiledState) -> CompiledState:
    """A program copies whatever it returns, and an attribute may be a large table."""
    return dataclasses.replace(state, attributes=None)  # type: ignore[arg-type]


def _draw(plan: _Plan, env: Env, key: jax.Array, previous: PyTree = None) -> Start:
    obs, state = begin(env, key, previous)
    return Start(with_mask(obs, first_mask(env, state), env.groups) if plan.masked else obs, state)


@functools.partial(jax.jit, static_argnums=0)
def _reset(plan: _Plan, attributes: Attributes, key: jax.Array) -> tuple[PyTree, CompiledState]:
    keys = fold_in(key, jnp.arange(plan.rows, dtype=jnp.uint32))
    return _started(plan, attributes, keys, lambda env, key: _draw(plan, env, fold_in(key, jnp.uint32(0))))


@functools.partial(jax.jit, static_argnums=0)
def _reset_rows(plan: _Plan, attributes: Attributes, bits: jax.Array) -> tuple[PyTree, CompiledState]:
    obs, state = _started(plan, attributes, key_from_bits(bits), functools.partial(_draw, plan))
    later = jax.vmap(lambda key: fold_in(key, 2))(state.keys)  # the first episode has used 0 and 1
    return obs, _placed(plan, dataclasses.replace(state, keys=later))


def _started(
    plan: _Plan, attributes: Attributes, keys: jax.Array, first: Callable[[Env, jax.Array], Start]
) -> tuple[PyTree, CompiledState]:
    plan.blueprint.verify(attributes.shared | attributes.per_row)
    start = _sharded(plan, lambda own, keys: _map_envs(plan.blueprint, own, first, keys), attributes, keys)
    spare = None if hook(plan.blueprint.build(attributes.shared | attributes.per_row), "restart") else start
    episodes, has_spare = jnp.zeros(plan.rows, jnp.uint32), jnp.zeros(plan.rows, bool)
    return start.obs, _placed(plan, CompiledState(start.state, attributes, keys, episodes, spare, has_spare))


@functools.partial(jax.jit, static_argnums=0)
def _discard_spares(plan: _Plan, state: CompiledState) -> CompiledState:
    return _placed(plan, dataclasses.replace(state, has_spare=jnp.zeros_like(state.has_spare)))


@functools.partial(jax.jit, static_argnums=0)
def _step(plan: _Plan, state: CompiledState, actions: PyTree) -> tuple[CompiledState, Step]:
    def step_rows(attributes: Attributes, old: CompiledState, actions: PyTree) -> tuple[CompiledState, Step]:
        over_rows = functools.partial(_map_envs, plan.blueprint, attributes)
        states, outcome = over_rows(advance, old.states, actions)
        done = outcome.terminated | outcome.truncated
        groups = (example := plan.blueprint.build(attributes.shared | attributes.per_row)).groups
        if groups and hook(example, "global_state"):
            outcome.info[GLOBAL_STATES] = over_rows(global_states, old.states, states)
        going_on = Start(with_mask(outcome.obs, outcome.mask, groups), states)

        def next_start(env: Env, key: jax.Array, episode: jax.Array, *previous: PyTree) -> Start:
            return _draw(plan, env, fold_in(key, episode), *previous)

        def draw(*previous: PyTree) -> Start:
            return like(
                going_on, over_rows(next_start, old.keys, old.episodes + 1, *previous), "The state of a new episode"
            )

        if old.spare is None:
            spare, has_spare = None, old.has_spare
            now = jax.lax.cond(done.any(), lambda: select(done, draw(states), going_on), lambda: going_on)
        else:
            # A start depends only on its row and episode, so drawing an unused spare again changes nothing.
            needed = (done & ~old.has_spare).any()
            spare = jax.lax.cond(needed, draw, lambda: old.spare)
            has_spare = (old.has_spare | needed) & ~done
            now = select(done, spare, going_on)
        shared = ("reward", "terminated", "truncated", "info", "alive", "acted", "passed")
        step = Step(obs=now.obs, final_obs=going_on.obs, **{name: getattr(outcome, name) for name in shared})
        changes = {"states": now.state, "episodes": old.episodes + done, "spare": spare, "has_spare": has_spare}
        return dataclasses.replace(old, **changes), step

    def step_tile(shared: dict[str, jax.Array], old: CompiledState, given: PyTree) -> tuple[CompiledState, Step]:
        return step_rows(Attributes(shared, given[0]), old, given[1])

    plan.blueprint.verify(state.attributes.shared | state.attributes.per_row)
    if plan.mesh is None:
        given = state.attributes.per_row, actions
        varying, step = over_tiles(step_tile, state.attributes.shared, _without_attributes(state), given)
    else:
        varying, step = _sharded(plan, step_rows, state.attributes, _without_attributes(state), actions)
    return _placed(plan, varying), step
