"""The contract: an author writes hooks, and the library steps through three methods."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from worldwright.core.errors import ContractError
from worldwright.core.hooks import hook, signature
from worldwright.core.keys import as_key, fold_in, split
from worldwright.core.naming import stored, stored_names
from worldwright.core.options import OPTIONS
from worldwright.core.pytree import accept_ints_as_floats, register_pytree, set_note, space_of
from worldwright.core.spaces.traced import conform_action
from worldwright.core.trees import as_arrays, like, select
from worldwright.core.types import PyTree

_RESULTS = {
    "initial": "the first world of an episode",
    "transition": "the next world",
    "observe": "what the agent sees",
    "reward": "a number",
}


@stored("world", "step_count", "done", "terminated", "key")
class State(NamedTuple):
    """Where an episode stands."""

    world: PyTree
    step_count: jax.Array  # int32[]
    done: jax.Array  # bool[]: ended for any reason
    terminated: jax.Array  # bool[]: ended in a terminal state
    key: jax.Array  # fixed for the episode; each step folds its count into it


@stored("own", "step_count", "done")
class Counted(NamedTuple):
    """A state of the author's own type that counts no steps, with the library's count. Its fields show through."""

    own: PyTree
    step_count: jax.Array  # int32[]
    done: jax.Array  # bool[]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.own, name)


class Env:
    """An environment written as pure functions of one instance.

    Give it `observation_space` and `action_space`, and write `initial(key)`, `transition(world, action, key)`,
    `observe(world)` and `reward(world, action, next_world)`. `max_steps` cuts episodes off.

    Optional hooks: `terminal(world)`, `info(world, action, next_world)`, `render(world)`,
    `restart(world, key)`, `alive(world)`, `global_state(world)`, `compute_reward(achieved, desired, info)`,
    `find_faults(seed)`, `make_batch(n)` and `to_gymnasium(render_mode)`. A two-player game has
    `current_player(world)`, and may have `game_result(world)`, `observe_waiting(world)` and `render_text(world)`.

    An instance is a pytree. Its floats and arrays are traced, so changing them compiles nothing.
    Everything else is static, and so is any attribute named in `static`.
    """

    observation_space: Any
    action_space: Any
    max_steps: int | None = None
    groups: Mapping[str, int] | None = None
    static: tuple[str, ...] = ()
    render_fps: int = 30

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        own = vars(cls).get("static", ())
        own = (own,) if isinstance(own, str) else own  # ("dt") is a common slip for ("dt",)
        inherited = [name for base in cls.__bases__ for name in getattr(base, "static", ())]
        cls.static = tuple(dict.fromkeys([*inherited, *own]))
        register_pytree(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        accept_ints_as_floats(cls)  # here, since @dataclass writes __init__ after the class is made
        env = super().__new__(cls)
        set_note(env, "arguments", (args, kwargs))  # a run records them, to rebuild the environment
        return env

    def initial(self, key: jax.Array) -> PyTree:
        """The first world of an episode: any pytree of arrays. Keyword parameters that you add are reset options."""
        raise _missing(self, "initial")

    def transition(self, world: PyTree, action: PyTree, key: jax.Array) -> PyTree:
        """The next world, with the same structure, shapes and dtypes."""
        raise _missing(self, "transition")

    def observe(self, world: PyTree) -> PyTree:
        """An element of `observation_space`."""
        raise _missing(self, "observe")

    def reward(self, world: PyTree, action: PyTree, next_world: PyTree) -> Any:
        """The reward for this step: a scalar, or for each group one number per agent."""
        raise _missing(self, "reward")

    def terminal(self, world: PyTree) -> Any:
        """Whether the task itself is over. The step limit is counted elsewhere."""
        return False

    def reset(self, key: jax.Array | None = None, previous: PyTree = None) -> tuple[PyTree, PyTree]:
        """Start an episode, giving `(obs, state)`. With `previous`, `restart` makes the world."""
        start_key, episode_key = split(as_key(key), 2)
        options = getattr(self, OPTIONS, {})
        if previous is not None and not options and (restart := hook(self, "restart")):
            before = self.world_of(previous)
            world = like(before, restart(before, start_key), f"The world from {_name(self)}.restart")
        else:
            world = as_arrays(self.initial(start_key, **options), f"The world from {_name(self)}.initial")
        no = jnp.zeros((), bool)
        return self.observe(world), State(world, jnp.zeros((), jnp.int32), no, no, episode_key)

    def step(self, state: PyTree, action: PyTree) -> tuple[PyTree, PyTree, PyTree, jax.Array]:
        """Advance one step, giving `(obs, state, reward, done)`. A finished state stays as it is."""
        name = _name(self)
        action = conform_action(action, space_of(self, "action_space"), f"action for {name}", groups=self.groups)
        action = jax.tree.map(jnp.asarray, action)
        key = fold_in(state.key, state.step_count)
        world = like(state.world, self.transition(state.world, action, key), f"The world from {name}.transition")
        reward = as_reward(self, self.reward(state.world, action, world))
        terminated = as_flag(self.terminal(world), f"{name}.terminal")
        count = state.step_count + 1
        done = terminated if self.max_steps is None else terminated | (count >= self.max_steps)

        reward = jax.tree.map(lambda earned: jnp.where(state.done, 0, earned), reward)
        state = unless_done(state, State(world, count, done, terminated, state.key))
        return self.observe(state.world), state, reward, state.done

    def was_terminated(self, state: PyTree) -> jax.Array:
        """True for a terminal state, and for an ending that an override adds, but never for the step limit alone."""
        if isinstance(state, State):
            return jnp.logical_or(state.terminated, ended_early(self, state))
        if isinstance(state, Counted):
            return ended_early(self, state)
        if (terminated := field_of(state, "terminated")) is not None:
            return terminated
        done, count = field_of(state, "done"), field_of(state, "step_count")
        if done is not None and self.max_steps is None:
            return done
        if done is not None and count is not None:
            return jnp.logical_and(done, count < self.max_steps)
        raise ContractError(
            f"{_name(self)}'s state ({type(state).__name__}) does not tell a terminal state from the step "
            "limit, and learning needs to. Give it a `terminated` field, or `done` and `step_count` "
            "fields, or override was_terminated(self, state)."
        )

    def world_of(self, state: PyTree) -> PyTree:
        """What the optional hooks receive as `world`."""
        state = state.own if isinstance(state, Counted) else state
        return state if (world := field_of(state, "world")) is None else world


def ended_early(env: Env, state: Any) -> jax.Array:
    """Whether the episode is over before its step limit."""
    return jnp.logical_and(state.done, env.max_steps is None or state.step_count < env.max_steps)


def with_done(state: PyTree, done: jax.Array) -> PyTree:
    """`state` with an ending that an overridden `step` returned without writing it there."""
    ours = {"step_count", "done", "terminated"} <= set(stored_names(state) or ()) and isinstance(state, tuple)
    return state._replace(done=jnp.logical_or(state.done, done)) if ours else state


def unless_done(state: State, after: State) -> State:
    """`after`, or `state` if its episode was over already."""
    keyless = (each._replace(key=None) for each in (state, after))  # type: ignore[arg-type]
    return select(state.done, *keyless)._replace(key=state.key)


def start(env: Env, key: jax.Array, previous: PyTree = None) -> tuple[PyTree, PyTree]:
    """`env.reset`, whose state is for `take_step`."""
    result = _called_reset(env, key, previous.own if isinstance(previous, Counted) else previous)
    if not (isinstance(result, tuple) and len(result) == 2 and _needs_counting(env, result[1])):
        return result
    return result[0], Counted(result[1], jnp.zeros((), jnp.int32), jnp.zeros((), bool))


def take_step(env: Env, state: PyTree, action: PyTree) -> Any:
    """`env.step`, on a state from `start`. If that is `Counted`, the episode also ends at `max_steps`."""
    if not isinstance(state, Counted) or not _needs_counting(env, state.own):  # a wrapper passes it on
        return env.step(state, action)
    if not (isinstance(result := env.step(state.own, action), tuple) and len(result) == 4):
        return result
    obs, own, reward, done = result
    count = state.step_count + ~state.done
    done = (
        state.done | as_flag(done, f"{_name(env)}.step's done") | (env.max_steps is not None and count >= env.max_steps)
    )
    cut = state.done & ~jnp.asarray(False if (ended := field_of(state.own, "done")) is None else ended, bool)
    return obs, Counted(own, count, done), jax.tree.map(lambda earned: jnp.where(cut, 0, earned), reward), done


def _needs_counting(env: Env, state: PyTree) -> bool:
    """Whether nothing else tells the environment's endings from its step limit."""
    if state is None or type(env).was_terminated is not Env.was_terminated or type(env).world_of is not Env.world_of:
        return False
    done, count, terminated = (field_of(state, name) is not None for name in ("done", "step_count", "terminated"))
    return not (terminated or (done and (count or env.max_steps is None)))


def _called_reset(env: Env, key: jax.Array, previous: PyTree) -> tuple[PyTree, PyTree]:
    """Call `env.reset` with the arguments that it takes: an override may take none."""
    names = _reset_parameters(type(env).reset)
    if previous is not None and not {"previous", "**"} & set(names):
        raise ContractError(
            f"{_name(env)} defines restart, but its reset cannot be told the previous state. "
            "Write reset(self, key=None, previous=None)."
        )
    extra = {} if previous is None else {"previous": previous}
    if "key" in names:
        return env.reset(key=key, **extra)
    return env.reset(key, **extra) if names else env.reset()


def as_reward(env: Env, reward: PyTree) -> PyTree:
    """`reward` as a float scalar, or as float[agents] for each group."""

    def leaf(value: Any, shape: tuple[int, ...], where: str) -> jax.Array:
        if value is None or isinstance(value, Mapping) or jnp.shape(value := jnp.asarray(value)) != shape:
            got = f"has shape {value.shape}" if isinstance(value, jax.Array) else f"is {value!r:.60}"
            wanted = (
                f"one number per agent, shape {shape}" if shape else "one number: index it, or weight it with jnp.dot"
            )
            raise ContractError(f"{where} {got}, but must be {wanted}.")
        return value.astype(float)

    where = f"{_name(env)}'s reward"
    if not env.groups:
        return leaf(reward, (), where)
    if not isinstance(reward, Mapping) or set(reward) != set(env.groups):
        raise ContractError(f"{where} must be a dict with one entry for each group: {list(env.groups)}.")
    return {group: leaf(reward[group], (count,), f"{where}[{group!r}]") for group, count in env.groups.items()}


def as_flag(flag: Any, where: str) -> jax.Array:
    """`flag` as a bool scalar."""
    if flag is None or jnp.shape(flag) != ():
        got = "None" if flag is None else f"shape {jnp.shape(flag)}"
        raise ContractError(f"{where} gave {got}, but must give one true or false: index it, or use jnp.any.")
    return jnp.asarray(flag).astype(bool)


@functools.cache
def _reset_parameters(reset: Any) -> tuple[str, ...]:
    parameters = list(inspect.signature(reset).parameters.values())[1:]
    return tuple("**" if p.kind is p.VAR_KEYWORD else p.name for p in parameters)


def field_of(state: PyTree, name: str) -> Any:
    """A field of a state of any type, or None."""
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)


def _name(env: Env) -> str:
    return type(env).__name__


def _missing(env: Env, name: str) -> ContractError:
    return ContractError(
        f"{_name(env)} has no `{name}` hook. Add the method {signature(name)}, returning {_RESULTS[name]}."
    )
