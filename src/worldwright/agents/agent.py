"""What the collect-and-update loop asks of an algorithm."""

import dataclasses
import pkgutil
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import jax
import numpy as np

from worldwright.agents.policy import Policy
from worldwright.agents.settings import check_settings, plain_fields, setting
from worldwright.agents.types import Metrics, OwnNetwork
from worldwright.batching.protocol import Batch
from worldwright.core.errors import UsageError, suggest
from worldwright.core.types import PyTree
from worldwright.core.xla_options import QUICKLY
from worldwright.sources.requirements import agent_entry
from worldwright.sources.spec import EnvSpec


class StepContext(NamedTuple):
    """What the loop tells an agent at each call."""

    key: jax.Array  # used by this call alone
    steps: jax.Array  # float[]: environment steps taken before this call
    progress: jax.Array  # float[]: the fraction of the run that is done
    just_reset: jax.Array  # bool[]: every row has just begun an episode, as when a hosted run is resumed
    envs: Batch  # for searching, and for the rewards of other goals
    env_state: PyTree
    values: tuple[jax.Array, jax.Array] | None = None  # float[T, B]: a shared critic's, before and after each step

    def annealing(self, enabled: bool = True) -> jax.Array:
        """A factor that falls linearly from 1 to 0 over the run, or stays at 1."""
        return 1 - self.progress * enabled


class Transition(NamedTuple):
    """One step of B rows."""

    obs: PyTree  # [B, ...]
    policy_extras: PyTree  # [B, ...]: what `_act` returned beside the actions, such as their log-probabilities
    reward: jax.Array  # float[B]
    terminated: jax.Array  # bool[B]: only this zeroes the bootstrap
    truncated: jax.Array  # bool[B]
    next_obs: PyTree  # [B, ...]: the true successor, from before any restart
    info: dict[str, PyTree]
    active: jax.Array  # bool[B]: false for an agent that was dead already, whose step is left out of the loss
    alive: dict[str, jax.Array] | None = None  # by group, bool[B, agents]
    passed: jax.Array | None = None  # bool[B], in a game: the other player moves next

    @property
    def done(self) -> jax.Array:
        """bool[B]: the episode ended, for either reason."""
        return self.terminated | self.truncated


class Learner(Protocol):
    """All of an agent's training state, as a pytree of arrays. Checkpoints save it whole."""

    @property
    def policy(self) -> Policy: ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class Agent:
    """An algorithm's settings, with its steps as pure functions of a learner.

    The loop calls `_act` and `_after_step` for each of `rollout_steps` steps of `num_envs` rows, and
    then `_after_rollout`. Everything but `_new_policy` is compiled.
    """

    name: ClassVar[str]
    _default_steps: ClassVar[int]
    searches_rules: ClassVar[bool] = False  # its policy searches by the environment's own rules
    sees_index: ClassVar[bool] = False  # as on `Actor`
    _collect_options: ClassVar[dict[str, Any]] = QUICKLY  # for XLA, when it compiles `_act` and `_after_step`
    _update_options: ClassVar[dict[str, Any] | None] = None  # for XLA, when it compiles `_after_rollout`

    num_envs: int
    rollout_steps: int
    agent_index: bool | None = None
    """With several agents: tell each its index in its group. By default, where they start out seeing the same."""
    rivals: Literal["none", "groups", "agents"] | None = None
    """With several agents: who competes, and so also plays earlier policies. By default, found by random play."""
    snapshot_share: float = setting(0.5, 0, 0.9)
    """The share of the environments in which one side plays its rivals' earlier policies."""

    def __post_init__(self) -> None:
        check_settings(self)

    def settings(self) -> dict[str, Any]:
        """The settings by name, as plain data."""
        return {field.name: getattr(self, field.name) for field in plain_fields(self)}

    @property
    def own_network(self) -> OwnNetwork | None:
        """The user's network, if this agent takes one and was given one."""
        return getattr(self, "network", None)

    def default_steps(self, spec: EnvSpec) -> int:
        """The default number of training steps."""
        return self._default_steps

    def _specialized(self, spec: EnvSpec) -> Self:
        """This agent, with the settings that depend on the environment resolved."""
        return self

    def advice(self, metrics: dict[str, float]) -> str | None:
        """A warning, if a row of metrics shows that the settings do not suit the task."""
        return None

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> Policy:
        """An untrained policy. It is built on the host, since compiling the draws would take longer."""
        raise NotImplementedError

    def _new_learner(self, policy: PyTree, rows: int, info_shapes: Callable[[], PyTree]) -> Learner:
        """The initial training state, around `policy`. `info_shapes()` describes one row's `info`."""
        raise NotImplementedError

    def _act(self, learner: PyTree, obs: PyTree, context: StepContext) -> tuple[Learner, PyTree, PyTree]:
        """Choose exploring actions for a batch of observations: `(learner, actions, policy_extras)`."""
        raise NotImplementedError

    def _after_step(self, learner: PyTree, transition: Transition, context: StepContext) -> tuple[Learner, PyTree]:
        """Process one step: `(learner, that step's part of the rollout)`."""
        raise NotImplementedError

    def _after_rollout(self, learner: PyTree, kept: PyTree, context: StepContext) -> tuple[Learner, Metrics]:
        """Learn from what `_after_step` returned, stacked over time: `(learner, metrics)`."""
        raise NotImplementedError


def agent_class(name: str) -> type[Agent]:
    """The class of the agent with this name."""
    return pkgutil.resolve_name(agent_entry(name).target)


def make_agent(name: str, settings: dict[str, Any]) -> Agent:
    """The named agent, with these settings in place of its defaults."""
    cls = agent_class(name)
    known = [field.name for field in dataclasses.fields(cls)]
    for key in settings:
        if key not in known:
            raise UsageError(f"{name} has no setting {key!r}.{suggest(key, known)} It has: {', '.join(known)}.")
    return cls(**settings)
