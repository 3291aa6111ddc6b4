"""What the collect-and-update loop asks of an algorithm."""

import copy
import dataclasses
import pkgutil
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.defaults import TaskProfile
from worldwright.agents.policy import Policy
from worldwright.agents.settings import check_settings, open_settings, plain_fields, setting
from worldwright.agents.types import Array, Metrics, OwnNetwork
from worldwright.batching.protocol import Batch
from worldwright.core.errors import UsageError, suggest
from worldwright.core.fingerprint import Static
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

    def annealing(self, enabled: bool = True, share: float = 1.0) -> jax.Array:
        """A factor that falls linearly from 1 to 0 over the last `share` of the run, or stays at 1."""
        return jnp.minimum((1 - self.progress * enabled) / share, 1)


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


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Forked:
    """A learner with the rest of its update still to do, as independent jobs.

    XLA runs one program's small operations on one core, so the loop makes each job a program, with a thread.
    """

    learner: PyTree
    jobs: tuple[Any, ...]  # each is a `jax.tree_util.Partial` that takes no further argument
    join: Callable[..., tuple[Learner, Metrics]] = dataclasses.field(metadata={"static": True})  # (learner, *results)

    def finished(self) -> tuple[Learner, Metrics]:
        """Do the jobs here, one after another."""
        return self.join(self.learner, *(job() for job in self.jobs))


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
    _traced: ClassVar[tuple[str, ...]] = ("learning_rate", "gamma")  # floats whose change compiles nothing
    _surveys: ClassVar[bool] = True  # its open settings depend on a trial of the task
    _fuses: ClassVar[bool] = False  # its calls become machine code of ours, which would copy a replay buffer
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

    def for_task(self, task: TaskProfile) -> Self:
        """This agent, with the settings that were not given chosen for `task`."""
        if not (names := open_settings(self)):
            return self
        chosen = self._defaults(task)
        return dataclasses.replace(self, **{name: chosen[name] for name in names})

    def following(self, settings: Mapping[str, Any]) -> Self:
        """This agent, with the settings that were not given taken from an earlier one's."""
        return dataclasses.replace(self, **{name: settings[name] for name in open_settings(self) if name in settings})

    @property
    def is_open(self) -> bool:
        """Whether any setting is still to be chosen."""
        return bool(open_settings(self))

    def _defaults(self, task: TaskProfile) -> dict[str, Any]:
        """A value for each setting that is declared `by_task`."""
        raise NotImplementedError

    @property
    def held_share(self) -> float:
        """The first share of a run, in which nothing depends on its length, so that this can be decided later."""
        return 0.0

    @property
    def patience(self) -> int:
        """The steps before which a lull in its returns says nothing, where it has a `held_share`."""
        return round(self._default_steps * self.held_share)

    @property
    def lags(self) -> bool:
        """Whether its `Forked` jobs may run while the next rollout is collected."""
        return False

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

    def _fork(self, learner: PyTree, kept: PyTree, context: StepContext) -> tuple[Learner | Forked, Metrics]:
        """As `_after_rollout`, but it may leave jobs for the loop to do side by side."""
        return self._after_rollout(learner, kept, context)


@jax.tree_util.register_pytree_node_class
class TracedAgent:
    """An agent as an argument of a compiled function: its `_traced` settings are an array, and the rest is static."""

    def __init__(self, static: Static, floats: Array) -> None:
        self._static, self._floats = static, floats

    @classmethod
    def of(cls, agents: PyTree, xp: ModuleType = np) -> Self:
        """From an agent, or a record that holds some. `xp` is `jax.numpy` where their settings are traced already."""
        floats: list[float] = []

        def blank(value: float) -> None:
            floats.append(value)

        return cls(Static(_map_traced(blank, agents)), xp.array(floats, np.float32))

    @property
    def value(self) -> Any:
        floats = iter(jnp.unstack(jnp.asarray(self._floats)))
        return _map_traced(lambda _: next(floats), self._static.value)

    def tree_flatten(self) -> tuple[tuple[Array], Static]:
        return (self._floats,), self._static

    @classmethod
    def tree_unflatten(cls, static: Static, leaves: tuple[Array]) -> Self:
        return cls(static, *leaves)


def _map_traced(function: Callable[[Any], Any], node: Any) -> Any:
    """`node` with `function` applied to each traced setting of the agents in it. Dicts keep their order."""
    if isinstance(node, dict):
        return {key: _map_traced(function, part) for key, part in node.items()}
    if isinstance(node, tuple) and hasattr(node, "_make"):
        return node._make(_map_traced(function, part) for part in node)
    if isinstance(node, Agent):
        node = copy.copy(node)
        vars(node).update({name: function(vars(node)[name]) for name in node._traced if name in vars(node)})
    return node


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
