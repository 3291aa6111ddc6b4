"""What DDPG, TD3 and SAC share: a tanh actor, critics of its actions, slow targets, and hindsight."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from worldwright.agents.agent import Moment
from worldwright.agents.algorithms._off_policy import OffPolicy, View, ViewingPolicy
from worldwright.agents.networks.distributions import output_size, to_environment
from worldwright.agents.networks.features import Features, feature_shapes
from worldwright.agents.networks.layers import Dense, Network, OwnTorso, Torso, new_torso
from worldwright.agents.noise import normal
from worldwright.agents.optimizer import descend
from worldwright.agents.replay.buffer import Experience, Hindsight, Sample
from worldwright.agents.settings import setting
from worldwright.batching.goals import judge_goals
from worldwright.sources.requirements import Task, has_goals


class Critic(eqx.Module):
    """The value of an action. The action joins after the torso, so that a user's own torso can serve."""

    torso: Torso | OwnTorso
    layers: tuple[Dense, ...]
    head: Dense

    def __init__(self, torso: Torso | OwnTorso, actions: int, hidden: Sequence[int], rng: np.random.Generator) -> None:
        sizes = [torso.size + actions, *hidden]
        self.torso, self.layers = torso, tuple(Dense(*pair, rng) for pair in itertools.pairwise(sizes))
        self.head = Dense(sizes[-1], 1, rng, 0.1)

    def __call__(self, features: Features, action: jax.Array) -> jax.Array:
        x = jnp.concatenate([self.torso(features), action])
        for layer in self.layers:
            x = jax.nn.relu(layer(x))
        return self.head(x)[0]


def lowest_value(critics: Sequence[Critic], features: Features, action: jax.Array) -> jax.Array:
    """The most pessimistic critic's value of one action."""
    return functools.reduce(jnp.minimum, [critic(features, action) for critic in critics])


def only_legal(action: jax.Array, mask: jax.Array | None) -> jax.Array:
    """`action` with its masked dimensions at 0."""
    return action if mask is None else jnp.where(mask, action, 0)


class ActorCriticPolicy(ViewingPolicy):
    """An actor, with the critics that were trained beside it."""

    actor: Network
    critics: tuple[Critic, ...]

    def value(self, obs: Any) -> jax.Array:
        """The discounted return that the critics expect after the greedy action, from one observation."""
        view = self._view(self._checked(obs))
        return lowest_value(self.critics, view.features, self._greedy(self.actor, view))

    def _greedy(self, actor: Network, view: View) -> jax.Array:
        return only_legal(jnp.tanh(actor(view.features)[: output_size(self.action_space)]), view.mask)

    def _choose(self, obs: Any, memory: None, key: jax.Array | None) -> tuple[Any, None]:
        return to_environment(self.action_space, self._greedy(self.actor, self._view(obs))), None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ActorCritic(OffPolicy):
    """An off-policy agent for bounded Box actions. It works in [-1, 1]."""

    _default_steps = 20_000
    _critic_count: ClassVar[int] = 2

    num_envs: int = setting(4, 1, 2**20)
    """Environments stepped together."""
    updates_per_step: float = setting(0.5, 1e-6, 1000)
    """Gradient steps for each environment step collected, whatever the number of environments."""
    buffer_size: int = setting(300_000, 1, 2**30)
    """Steps that replay holds, rounded up to whole rollouts."""
    warm_up: int = setting(500)
    """Steps of random play before learning starts."""
    learning_rate: float = setting(2e-3)
    """Adam's step size at the start."""
    n_step: int = setting(1, 1, 1000)
    """Rewards summed before the target bootstraps."""
    tau: float = setting(0.02, 0, 1)
    """How far the target networks move towards the trained ones at each of their updates."""
    hindsight: bool = True
    """On a goal environment, also learn as if goals that were reached later had been the aim."""
    hindsight_share: float = setting(0.8, 0, 1)
    """The share of each batch that gets such a goal."""

    def _fitted(self, task: Task) -> Self:
        return dataclasses.replace(self, hindsight=self.hindsight and has_goals(task))

    def _new_networks(self, task: Task, outputs: int, rng: np.random.Generator) -> tuple[Network, tuple[Critic, ...]]:
        shapes, actions = feature_shapes(task.observation_space), output_size(task.action_space)
        actor = Network(new_torso(shapes, self.hidden, "relu", self.network, rng), outputs, 0.01, rng)
        torsos = [new_torso(shapes, (), "relu", self.network, rng) for _ in range(self._critic_count)]
        return actor, tuple(Critic(torso, actions, self.hidden, rng) for torso in torsos)

    def _explore(self, policy: ActorCriticPolicy, views: View, rows: int, now: Moment) -> jax.Array:
        noise = normal(now.key, rows, output_size(policy.action_space))
        uniform = jax.lax.erf(noise * np.float32(0.5**0.5))  # in (-1, 1)
        actions = jnp.where(now.steps < self.warm_up, uniform, self._noisy_actions(policy, views, noise))
        return only_legal(actions, views.mask)

    def _noisy_actions(self, policy: Any, views: View, noise: jax.Array) -> jax.Array:
        """Exploring actions, from standard normal `noise` of their shape."""
        raise NotImplementedError

    def _improve_critics(
        self, critics: Any, optimiser: optax.OptState, sample: Sample, next_values: jax.Array, rate: jax.Array
    ) -> tuple[Any, optax.OptState, jax.Array, dict[str, jax.Array]]:
        """One step towards the sample's targets: `(critics, optimiser, each step's error, metrics)`."""
        target = sample.reward + sample.discount * next_values

        def loss(critics: tuple[Critic, ...]) -> tuple[jax.Array, jax.Array]:
            errors = jnp.stack([jax.vmap(critic)(sample.obs.features, sample.action) - target for critic in critics])
            return (sample.weight * errors**2).mean(), jnp.abs(errors).mean(axis=0)

        (value_loss, errors), gradient = jax.value_and_grad(loss, has_aux=True)(critics)
        return *descend(critics, gradient, optimiser, rate), errors, {"value_loss": value_loss, "value": target.mean()}

    def _stored_info(self, task: Task) -> Any:
        return task.info_shapes() if self.hindsight else None

    def _hindsight(self, chance: jax.Array, now: Moment) -> Hindsight | None:
        if not self.hindsight:
            return None
        return Hindsight(functools.partial(judge_goals, *now.envs), chance[0] < self.hindsight_share, chance[1])

    def _observing(self, policy: Any, rollout: Experience) -> Any:
        if self.hindsight:  # or a goal that never changes would have no spread, and all others would be clipped
            reached = rollout.obs | {"desired_goal": rollout.next_obs["achieved_goal"]}
            policy = super()._observing(policy, rollout._replace(obs=reached))
        return super()._observing(policy, rollout)
