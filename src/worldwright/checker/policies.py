"""Exploration policies, which reach states that uniform random play does not."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from worldwright.checker.episode import AgentId, AgentSpec, JointAction, Policy, Trajectory
from worldwright.checker.layouts import ActionLayout

_BLOCK = 64
_MOST_CONSTANTS = 12
_MOST_CONTROLLER_INPUTS = 64
Sampler = Callable[[ActionLayout, np.random.Generator], np.ndarray]  # gives [n, columns]: actions to play in turn


def sampling(sampler: Sampler, rng: np.random.Generator) -> Policy:
    """Play the actions that `sampler` gives, and sample again when they run out."""
    queues: dict[AgentId, list[np.ndarray]] = {}

    def policy(step: int, traj: Trajectory) -> np.ndarray:
        if not (queue := queues.get(traj.agent.id)):
            queue = queues[traj.agent.id] = list(sampler(traj.agent.actions, rng))
        return queue.pop()

    return policy


def uniform(layout: ActionLayout, rng: np.random.Generator) -> np.ndarray:
    return layout.from_unit(rng.random((_BLOCK, layout.size)))


def sticky(layout: ActionLayout, rng: np.random.Generator) -> np.ndarray:
    """Random actions, each repeated for a random number of steps."""
    return np.repeat(uniform(layout, rng)[:8], rng.geometric(1 / rng.choice([3, 10, 30]), 8), axis=0)


def bang_bang(layout: ActionLayout, rng: np.random.Generator) -> np.ndarray:
    """Actions with each column at a bound or at zero, each repeated for a random number of steps."""
    actions = np.choose(rng.integers(3, size=(8, layout.size)), [layout.min_action, layout.zero, layout.max_action])
    return np.repeat(actions, rng.geometric(1 / rng.choice([1, 8, 30]), 8), axis=0)


def constant(choose: Callable[[ActionLayout], np.ndarray]) -> Policy:
    """Choose one action for each agent, and repeat it."""
    action_of = functools.cache(lambda agent: choose(agent.actions))
    return lambda step, traj: action_of(traj.agent)


def replaying(actions: list[JointAction]) -> Policy:
    return lambda step, traj: actions[step].get(traj.agent.id, traj.agent.actions.zero)


def linear_controller(rng: np.random.Generator) -> Policy:
    """Linear feedback with random gains. Some of these balance, swing up or steer to a goal."""
    gains: dict[AgentSpec, np.ndarray] = {}
    strength = rng.choice([1.0, 10.0, 1000.0])

    def policy(step: int, traj: Trajectory) -> np.ndarray:
        obs, layout = traj.flat_obs[-1][:_MOST_CONTROLLER_INPUTS], traj.agent.actions
        if traj.agent not in gains:
            shape = (layout.size, len(obs))
            gains[traj.agent] = strength * rng.normal(size=shape) * (rng.random(shape) < rng.choice([0.5, 1]))
        return layout.from_unit(np.fmin(np.fmax(0.5 + gains[traj.agent] @ obs, 0), 1))  # unlike clip, these drop a NaN

    return policy


def hill_climbing(rng: np.random.Generator) -> Policy:
    """Repeat an action while it reduces the distance to the goal or, without a goal, raises the reward."""
    explore, last = sampling(uniform, rng), {}

    def improving(traj: Trajectory) -> bool:
        layout = traj.agent.observations
        if (achieved := layout.achieved_goal) and (desired := layout.desired_goal):
            gaps = [np.square(x[achieved.columns] - x[desired.columns].astype(float)).sum() for x in traj.flat_obs[-2:]]
            return gaps[-1] < gaps[0]
        return len(traj.rewards) > 1 and traj.rewards[-1] > traj.rewards[-2]

    def policy(step: int, traj: Trajectory) -> np.ndarray:
        if not traj.rewards or not improving(traj):
            last[traj.agent] = explore(step, traj)
        return last[traj.agent]

    return policy


def constant_policies(layout: ActionLayout, rng: np.random.Generator) -> list[Policy]:
    """The lowest, highest and zero actions; then other choices, or single columns at a bound and random corners."""

    def one_column(column: int, high: bool, a: ActionLayout) -> np.ndarray:
        return np.where(np.arange(a.size) == column, a.max_action if high else a.min_action, a.zero)

    choosers: list[Callable[..., np.ndarray]] = [lambda a: a.min_action, lambda a: a.max_action, lambda a: a.zero]
    if layout.size == 1:
        count = int(min(layout.max_action[0] - layout.min_action[0] + 1, _MOST_CONSTANTS)) if layout.integer[0] else 1
        choosers += [lambda a, i=i: a.from_unit(np.full(a.size, (i + 0.5) / count)) for i in range(count)]
    else:
        columns = rng.permutation(layout.size)[:4]
        choosers += [functools.partial(one_column, column, high) for column in columns for high in (False, True)]
    distinct = {choose(layout).tobytes(): choose for choose in choosers}.values()
    corners = [lambda a: a.from_unit(rng.integers(2, size=a.size).astype(float))] * (4 if layout.size > 1 else 0)
    return [constant(choose) for choose in (*distinct, *corners)]


def varied_policies(layout: ActionLayout, rng: np.random.Generator) -> Iterator[Policy]:
    """Random play, each constant action once, and then all kinds of policy in turn, without end."""
    constants = constant_policies(layout, rng)
    yield sampling(uniform, rng)
    for number, policy in enumerate(constants):
        yield policy
        if number % 3 == 2:
            yield sampling(sticky, rng)
    for policy in itertools.cycle(constants):
        yield from (sampling(uniform, rng), linear_controller(rng), sampling(sticky, rng), hill_climbing(rng))
        yield from (sampling(bang_bang, rng), linear_controller(rng), policy)
