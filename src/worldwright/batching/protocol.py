"""What every batch offers, and what one step of it returns."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from worldwright.batching.goals import GoalSteps
from worldwright.batching.lookahead import Lookahead
from worldwright.core.env import Env, as_flag, as_reward
from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import Static, fingerprint
from worldwright.core.hooks import hook
from worldwright.core.keys import key_from_bits
from worldwright.core.types import Groups, PyTree
from worldwright.sources.infos import Numbers, Totals
from worldwright.sources.source import is_batch
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import team_reward


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Step:
    """One step of B rows. Read it by attribute: it may gain fields.

    Where there are groups, observations, rewards, `alive` and `acted` are dicts by group, with the
    agent axis after B.
    """

    obs: PyTree  # [B, ...]: what to act on next; for a finished row, the start of its new episode
    reward: PyTree  # float[B]
    terminated: jax.Array  # bool[B]: the episode reached a terminal state
    truncated: jax.Array  # bool[B]: it was cut off instead; never true together with `terminated`
    final_obs: PyTree  # [B, ...]: where the step led, before any restart
    info: dict[str, Any]  # [B, ...] each: about this step, before any restart
    alive: PyTree = None  # bool[B, agents]: who is alive where the step led; None without groups
    acted: PyTree = None  # bool[B, agents]: who was alive to take the step; None without groups
    passed: jax.Array | None = None  # bool[B]: the turn went to the other player; None unless it is a two-player game

    @property
    def done(self) -> jax.Array:
        """bool[B]: the episode ended, for either reason."""
        return self.terminated | self.truncated


class _Structural(type):
    def __instancecheck__(cls, value: object) -> bool:
        # A batch of the user's own needs only the members in the manual, and no base class.
        return super().__instancecheck__(value) or (cls is Batch and is_batch(value))


class Batch(metaclass=_Structural):
    """Many copies of an environment, stepped together, inside or outside `jit` and `scan`."""

    @property
    def env(self) -> Any:
        """One row's environment, as it was built."""
        raise NotImplementedError

    @property
    def num_envs(self) -> int:
        """The number of rows."""
        raise NotImplementedError

    @property
    def observation_space(self) -> Any:
        """One row's observation space."""
        return self.spec.observation_space

    @property
    def action_space(self) -> Any:
        """One row's action space."""
        return self.spec.action_space

    @property
    def groups(self) -> Groups:
        """The number of agents in each group, or None for a single agent."""
        return self.spec.groups

    def reset(self, key: jax.Array) -> tuple[PyTree, Any]:
        """Start an episode in every row, giving `(obs, state)`."""
        raise NotImplementedError

    def step(self, state: Any, actions: PyTree) -> tuple[Any, Step]:
        """Step every row, restarting those that finish."""
        raise NotImplementedError

    def update(self, state: Any, /, **attributes: Any) -> Any:
        """A state in which the environment's attributes have new values from the next step on."""
        raise NotImplementedError

    def close(self) -> None:
        """Free whatever the batch holds, such as worker processes."""

    # What the library may ask of a batch besides, with the answers for one that can do no more than the above.

    @property
    def spec(self) -> EnvSpec:
        """One row as this batch shows it. If it is `stateful`, its state stands for Python objects."""
        raise NotImplementedError

    @property
    def compiled(self) -> bool:
        """Whether its rows run as machine code, and not in Python's interpreter."""
        return not self.spec.stateful

    @property
    def compilation(self) -> str:
        """One line on compiling a Python environment, if that was tried: that it worked, or what stood in the way."""
        return ""

    @property
    def step_seconds(self) -> float | None:
        """What one row's step takes, if that was measured as it was built."""
        return None

    @property
    def mesh(self) -> Mesh | None:
        """The devices that share the rows, or None for the default device alone."""
        return None

    @property
    def reentrant(self) -> bool:
        """Whether another thread may step it, from a state of its own, at the same time."""
        return False

    @property
    def rows_differ(self) -> bool:
        """Whether the rows are different tasks, so that a fair score needs as many episodes from each."""
        return False

    def reset_rows(self, bits: jax.Array) -> tuple[PyTree, Any]:
        """As `reset`, but row i starts as a lone instance does from the key with the data `bits[i]`, if it can."""
        return self.reset(key_from_bits(bits[0]))

    @property
    def attributes(self) -> PyTree:
        """The environment's attributes, as `split_state` gives them of a state that was never updated."""
        return None

    def split_state(self, state: Any) -> tuple[Any, PyTree]:
        """What steps change in `state`, and the environment's attributes, which only `update` changes."""
        return state, None

    def join_state(self, varying: Any, attributes: PyTree) -> Any:
        """The reverse of `split_state`."""
        return varying

    def saved_objects(self) -> dict[str, np.ndarray] | None:
        """The state that a `stateful` batch keeps in Python objects, if it can be saved."""
        return None

    def restore_objects(self, objects: dict[str, np.ndarray]) -> None:
        """The reverse of `saved_objects`. It raises `UsageError`, and changes nothing, if that cannot be done."""
        raise UsageError("its environment is no longer compiled")

    def lookahead(self, state: Any) -> Lookahead:
        """For trying moves from where the rows stand. Only if `spec.can_look_ahead`."""
        raise NotImplementedError

    def relabel(self, state: Any, rows: jax.Array, steps: GoalSteps) -> tuple[jax.Array, jax.Array]:
        """The reward and the terminal flag of steps that these rows took, under other goals. Only if `spec.goals`."""
        return jax.vmap(functools.partial(relabel_step, self.env))(steps)

    def episode_infos(self, ended: np.ndarray) -> list[Numbers] | None:
        """Each row's latest readings of `info`: in its last episode where it has just `ended`, else in this one.

        None where `Step.info` holds every name that there is.
        """
        return None

    def info_totals(self) -> Totals:
        """The metrics of `info` since the last call, where `Step.info` does not tell them all."""
        return {}


def static_spec(spec: EnvSpec) -> Static:
    """`spec` for a pytree's static part. What no compiled program reads does not cause another compilation."""
    return Static(spec, fingerprint(dataclasses.replace(spec, name="", step_limit=None, render_fps=0, indexed=None)))


def relabel_step(env: Env, step: GoalSteps) -> tuple[jax.Array, jax.Array]:
    """`Batch.relabel` for one step of a `ww.Env`."""
    reward = as_reward(env, hook(env, "compute_reward")(step.achieved, step.desired, step.info))
    if (ends := hook(env, "compute_terminated")) is None:
        return reward, step.terminated
    now, then = (
        as_flag(ends(step.achieved, goal, step.info), "compute_terminated") for goal in (step.desired, step.actual)
    )
    return reward, now | (step.terminated & ~then)


def row_rewards(step: Step) -> jax.Array:
    """float[B]: each row's reward, which for several agents is the mean over them."""
    return team_reward(step.reward, step.acted, step.alive, jnp)


def row_scalars(step: Step) -> dict[str, jax.Array]:
    """The entries of `info` that are one number per row, as floats. Nested names are joined by '/'."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf.astype(float)
        for path, leaf in jax.tree_util.tree_leaves_with_path(step.info)
        if leaf.ndim == 1
    }
