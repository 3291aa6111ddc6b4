"""Tabular agents in plain Python, to step by hand or to train episode by episode on one environment."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from worldwright.agents.memory_limit import require_memory
from worldwright.agents.settings import check_settings, setting
from worldwright.agents.tabular.history import TrainingHistory
from worldwright.core.errors import ContractError, UsageError
from worldwright.core.spaces.plain import leaf_spaces, leaves_of, mask_of, unmasked
from worldwright.core.types import GymEnv
from worldwright.core.values import whole_number
from worldwright.export.gymnasium import to_gymnasium
from worldwright.sources.adapters import spec_of
from worldwright.sources.batched import MaskReader
from worldwright.sources.requirements import require_fit
from worldwright.sources.source import resolve
from worldwright.traits import DiscreteEnv


class HasSpaces(Protocol):
    """A `ww.Env` or a Gymnasium environment. Its spaces are checked at run time."""

    observation_space: Any
    action_space: Any


TabularEnv = DiscreteEnv | HasSpaces | str | Callable[[], Any]


class _Step(NamedTuple):
    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool


class _Choice(NamedTuple):
    state: int
    action: int


@dataclasses.dataclass(eq=False)
class _DirectAgent:
    """A table of action values, `q_table`, with an epsilon-greedy policy. States and actions are indices.

    Wherever a `mask` is taken, it is true for each legal action.
    """

    _name: ClassVar[str]

    num_states: int = setting(dataclasses.MISSING, 1)
    num_actions: int = setting(dataclasses.MISSING, 1)
    learning_rate: float = setting(0.1, 0, 1)
    discount_factor: float = setting(0.99, 0, 1)
    epsilon: float = setting(1.0, 0, 1)
    epsilon_decay: float = setting(0.995, 0, 1)
    epsilon_min: float = setting(0.01, 0, 1)
    seed: int = setting(0, 0, 2**32 - 1)

    def __post_init__(self) -> None:
        check_settings(self)
        what = f"A table of {self.num_states:,} states by {self.num_actions:,} actions"
        require_memory(8 * self.num_states * self.num_actions, what, "Use fewer states, or ww.train with dqn or ppo.")
        self.q_table = np.zeros((self.num_states, self.num_actions))
        self._rng = np.random.default_rng(self.seed)

    def select_action(self, state: int, mask: ArrayLike | None = None) -> int:
        """With probability `epsilon` any action, or else one of the best, at random."""
        values = self._values(state, mask)
        least = -math.inf if self._rng.random() < self.epsilon else max(values.values())
        candidates = [action for action, value in values.items() if value >= least]
        return candidates[int(self._rng.random() * len(candidates))]

    def get_best_action(self, state: int, mask: ArrayLike | None = None) -> int:
        """The first action of the highest value."""
        values = self._values(state, mask)
        return max(values, key=values.__getitem__)

    def update(
        self,
        state: int,
        action: int,
        reward: float,
        next_state: int,
        terminated: bool,
        *,
        mask: ArrayLike | None = None,
    ) -> None:
        """Learn from one step. `terminated` is false where only a step limit ended the episode.

        `mask` is that of `next_state`.
        """
        self._learn(self._checked(state, action, reward, next_state, terminated), mask)

    def _learn(self, step: _Step, mask: ArrayLike | None) -> None:
        raise NotImplementedError

    def end_episode(self) -> None:
        """Say that the episode is over. By hand, call it where one is cut off."""

    def decay_epsilon(self) -> None:
        """Explore a little less, as `train` does after each episode."""
        self.epsilon = max(self.epsilon_min, self.epsilon * self.epsilon_decay)

    def train(
        self,
        env: TabularEnv,
        num_episodes: int,
        max_steps_per_episode: int = 100,
        verbose: bool = False,
        print_every: int = 100,
    ) -> TrainingHistory:
        """Play and learn. `env` may also be an id, a `ww.Env` or a Gymnasium environment with Discrete spaces."""
        episodes, print_every = [], whole_number(print_every, "print_every", 1, 10**12)
        for total, length in self._play(env, num_episodes, max_steps_per_episode, self._rng, learn=True):
            episodes.append((total, length, self.epsilon))
            if verbose and len(episodes) % print_every == 0:
                recent = np.mean([earned for earned, _, _ in episodes[-print_every:]])
                print(f"Episode {len(episodes):,}: mean return {recent:,.2f}, epsilon {self.epsilon:.3f}")
            self.decay_epsilon()
        return TrainingHistory(*map(np.array, zip(*episodes, strict=True)))

    def evaluate(self, env: TabularEnv, num_episodes: int = 10, max_steps_per_episode: int = 100) -> float:
        """The mean return of greedy episodes. It leaves the agent as it is."""
        rng = np.random.default_rng([self.seed, 1])
        return float(np.mean([total for total, _ in self._play(env, num_episodes, max_steps_per_episode, rng, False)]))

    def _play(
        self, env: TabularEnv, episodes: int, limit: int, rng: np.random.Generator, learn: bool
    ) -> Iterator[tuple[float, int]]:
        """Each episode's return and length. The checks in `playing.episode` would make a step three times as slow."""
        episodes = whole_number(episodes, "num_episodes", 1, 10**12)
        limit = whole_number(limit, "max_steps_per_episode", 1, 10**12)
        world, first_state, first_action = self._fitting(env)
        state_space = unmasked(world.observation_space)
        choose = self.select_action if learn else self.get_best_action

        masks = MaskReader(world, spec_of(world))

        def read(obs: Any, info: dict[str, Any]) -> tuple[int, Any]:
            (number,) = leaves_of(state_space, obs)
            return int(number) - first_state, masks.read(info) if masks else mask_of(obs)

        for _ in range(episodes):
            state, mask = read(*world.reset(seed=int(rng.integers(2**31))))
            total, length, done = 0.0, 0, False
            while not done and length < limit:
                action = choose(state, mask)
                obs, reward, terminated, truncated, info = world.step(action + first_action)
                next_state, mask = read(obs, info)
                if learn:
                    self.update(state, action, float(reward), next_state, terminated, mask=mask)
                state, total, length, done = next_state, total + float(reward), length + 1, terminated or truncated
            if learn:
                self.end_episode()
            yield total, length

    def _fitting(self, env: TabularEnv) -> tuple[GymEnv, int, int]:
        """`env` in Gymnasium's form, with the numbers of its first state and action."""
        source = resolve(env).first.indexed()
        require_fit(self._name, source.spec)
        world = to_gymnasium(source)
        parts: list[Any] = [*leaf_spaces(unmasked(world.observation_space)), world.action_space]
        sizes = [part.n if isinstance(part, spaces.Discrete) else None for part in parts]
        if sizes != [self.num_states, self.num_actions]:
            raise UsageError(
                f"This agent has {self.num_states:,} states and {self.num_actions:,} actions, but the environment has "
                f"the observations {world.observation_space} and the actions {world.action_space}. Build the agent "
                f"with its sizes; for observations of several parts, use ww.train(env, {self._name!r})."
            )
        states, actions = parts
        return world, int(states.start), int(actions.start)

    def _values(self, state: int, mask: ArrayLike | None) -> dict[int, float]:
        """The value of each legal action; of every action, if none is legal."""
        values = self.q_table[_index(state, self.num_states, "state")].tolist()
        legal = range(self.num_actions) if mask is None or not np.any(mask) else np.flatnonzero(mask).tolist()
        return {action: values[action] for action in legal}

    def _checked(self, state: int, action: int, reward: float, next_state: int, terminated: bool) -> _Step:
        if not math.isfinite(reward):
            raise ContractError(f"The reward for action {action} in state {state} is {reward}. It must be finite.")
        state, next_state = (_index(index, self.num_states, "state") for index in (state, next_state))
        return _Step(state, _index(action, self.num_actions, "action"), reward, next_state, bool(terminated))

    def _td_update(self, step: _Step, next_value: float) -> float:
        """Move the step's value towards its reward plus the discounted `next_value`, and give that target."""
        target = step.reward + (0.0 if step.terminated else self.discount_factor * next_value)
        self.q_table[step.state, step.action] += self.learning_rate * (target - self.q_table[step.state, step.action])
        return target


class QLearningAgent(_DirectAgent):
    """Q-learning: the target takes the best legal next action."""

    _name = "q-learning"

    def _learn(self, step: _Step, mask: ArrayLike | None) -> None:
        self._td_update(step, max(self._values(step.next_state, mask).values()))


class SarsaAgent(_DirectAgent):
    """SARSA: `update` draws the next action for its target, and `select_action` then gives that same one."""

    _name = "sarsa"
    _next_action: _Choice | None = None

    def select_action(self, state: int, mask: ArrayLike | None = None) -> int:
        chosen, self._next_action = self._next_action, None
        return chosen.action if chosen and chosen.state == state else super().select_action(state, mask)

    def update(
        self,
        state: int,
        action: int,
        reward: float,
        next_state: int,
        terminated: bool,
        *,
        mask: ArrayLike | None = None,
        next_action: int | None = None,
    ) -> None:
        """Learn from one step. Give `next_action` if you have already chosen it."""
        step = self._checked(state, action, reward, next_state, terminated)
        drawn = super().select_action(next_state, mask) if next_action is None else next_action
        self._td_update(step, self.q_table[step.next_state, _index(drawn, self.num_actions, "action")])
        self._next_action = None if terminated or next_action is not None else _Choice(step.next_state, drawn)

    def end_episode(self) -> None:
        self._next_action = None


class MonteCarloAgent(_DirectAgent):
    """Every-visit Monte Carlo: `update` keeps the step, and the table moves when the episode ends.

    An episode that is cut off bootstraps from the best value of its last state.
    """

    _name = "monte-carlo"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._episode: list[_Step] = []
        self._bootstrap_value = 0.0

    def _learn(self, step: _Step, mask: ArrayLike | None) -> None:
        if self._episode and self._episode[-1].next_state != step.state:  # a new episode began unannounced
            self.end_episode()
        self._episode.append(step)
        self._bootstrap_value = max(self._values(step.next_state, mask).values())
        if step.terminated:
            self.end_episode()

    def end_episode(self) -> None:
        next_value = self._bootstrap_value
        while self._episode:
            next_value = self._td_update(self._episode.pop(), next_value)


def _index(index: object, count: int, kind: str) -> int:
    if not isinstance(index, int | np.integer) or not 0 <= index < count:
        raise UsageError(f"A {kind} index is a whole number from 0 to {count - 1:,}, but this one is {index!r:.60}.")
    return int(index)
