"""What the collect-and-update loop asks of an algorithm."""

import dataclasses
import pkgutil
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import jax
import numpy as np

from worldwright.agents.policy import Policy
from worldwright.agents.settings import check_settings, plain_fields
from worldwright.core.errors import UsageError, suggest
from worldwright.core.xla_options import QUICKLY
from worldwright.sources.requirements import Task, agent_entry


class Moment(NamedTuple):
    """Where training stands."""

    key: jax.Array  # used by this call alone
    steps: jax.Array  # float[]: environment steps taken before this call
    progress: jax.Array  # float[]: the share of the run that is done, from 0 to 1
    fresh: Any = False  # bool[]: every row has just begun an episode, as when a hosted run is resumed
    envs: Any = None  # the batch and its state, for trying moves and for asking the environment's hooks


class Transition(NamedTuple):
    """One step of B rows."""

    obs: Any  # [B, ...]
    note: Any  # [B, ...]: whatever `_act` wanted kept, such as the action in the agent's own units
    reward: Any  # float[B]
    terminated: Any  # bool[B]: only this zeroes the bootstrap
    truncated: Any  # bool[B]
    next_obs: Any  # [B, ...]: the true successor, from before any restart
    info: dict[str, Any]
    active: Any  # bool[B]: false for an agent that was dead already, whose step must leave the loss
    alive: Any = None  # by group, where there are groups
    passed: Any = None  # bool[B], in a game: the other player moves next


class Learner(Protocol):
    """A pytree of arrays that holds everything an agent needs to go on. Checkpoints save it whole."""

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
    _searches_rules: ClassVar[bool] = False  # whether its policy has a use for the environment itself
    _collect_options: ClassVar[dict[str, Any]] = QUICKLY  # for XLA, when it compiles `_act` and `_after_step`
    _update_options: ClassVar[dict[str, Any] | None] = None  # for XLA, when it compiles `_after_rollout`

    num_envs: int
    rollout_steps: int

    def __post_init__(self) -> None:
        check_settings(self)

    def settings(self) -> dict[str, Any]:
        """The settings by name, as plain data."""
        return {field.name: getattr(self, field.name) for field in plain_fields(self)}

    def _steps_for(self, task: Task) -> int:
        """How long to train where the user does not say."""
        return self._default_steps

    def _fitted(self, task: Task) -> Self:
        """This agent, with whatever depends on the environment's hooks settled before compiling."""
        return self

    def _advice(self, metrics: dict[str, float]) -> str | None:
        """A warning, if a row of metrics shows that the settings do not suit the task."""
        return None

    def _new_policy(self, task: Task, rng: np.random.Generator) -> Policy:
        """An untrained policy. It is built on the host, since compiling the draws would take longer."""
        raise NotImplementedError

    def _new_learner(self, task: Task, policy: Any, rows: int, key: jax.Array) -> Learner:
        """The state in which training starts from `policy`."""
        raise NotImplementedError

    def _act(self, learner: Any, obs: Any, now: Moment) -> tuple[Learner, Any, Any]:
        """Choose exploring actions for a batch of observations: `(learner, actions, note)`."""
        raise NotImplementedError

    def _after_step(self, learner: Any, transition: Transition, now: Moment) -> tuple[Learner, Any]:
        """Learn from one step, or not: `(learner, what to keep for _after_rollout)`."""
        raise NotImplementedError

    def _after_rollout(self, learner: Any, kept: Any, now: Moment) -> tuple[Learner, dict[str, jax.Array]]:
        """Learn from what was kept, stacked over time: `(learner, scalar metrics)`. NaN means no reading."""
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
