"""Ways of playing that reach states which random play does not."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from worldwright.checker.layouts import Actions
from worldwright.checker.trials import Policy, Script, Track

_BLOCK = 64
_MOST_STEADY = 12
_MOST_FEEDBACK_INPUTS = 64
Draw = Callable[[Actions, np.random.Generator], np.ndarray]  # some rows to play in turn


def drawing(draw: Draw, rng: np.random.Generator) -> Policy:
    """Plays rows from `draw`, and draws more when they run out."""
    queues: dict[Any, list[np.ndarray]] = {}

    def policy(step: int, track: Track) -> np.ndarray:
        if not (queue := queues.get(track.role.agent)):
            queue = queues[track.role.agent] = list(draw(track.role.actions, rng))
        return queue.pop()

    return policy


def uniform(actions: Actions, rng: np.random.Generator) -> np.ndarray:
    return actions.at(rng.random((_BLOCK, actions.size)))


def held(actions: Actions, rng: np.random.Generator) -> np.ndarray:
    """Random actions, each kept up for a while."""
    return np.repeat(uniform(actions, rng)[:8], rng.geometric(1 / rng.choice([3, 10, 30]), 8), axis=0)


def edges(actions: Actions, rng: np.random.Generator) -> np.ndarray:
    """Each column at a bound or at zero, for a while."""
    rows = np.choose(rng.integers(3, size=(8, actions.size)), [actions.least, actions.zero, actions.most])
    return np.repeat(rows, rng.geometric(1 / rng.choice([1, 8, 30]), 8), axis=0)


def steady(row_of: Callable[[Actions], np.ndarray]) -> Policy:
    rows: dict[Any, np.ndarray] = {}

    def policy(step: int, track: Track) -> np.ndarray:
        if track.role.agent not in rows:
            rows[track.role.agent] = row_of(track.role.actions)
        return rows[track.role.agent]

    return policy


def replaying(script: Script) -> Policy:
    def policy(step: int, track: Track) -> np.ndarray:
        return script[step].get(track.role.agent, track.role.actions.zero)

    return policy


def feedback(rng: np.random.Generator) -> Policy:
    """A random linear controller. Some of these balance, swing up or steer to a goal."""
    gains: dict[Any, np.ndarray] = {}
    strength = rng.choice([1.0, 10.0, 1000.0])

    def policy(step: int, track: Track) -> np.ndarray:
        seen, actions = track.rows[-1][:_MOST_FEEDBACK_INPUTS], track.role.actions
        if track.role.agent not in gains:
            shape = (actions.size, len(seen))
            gains[track.role.agent] = strength * rng.normal(size=shape) * (rng.random(shape) < rng.choice([0.5, 1]))
        return actions.at(np.fmin(np.fmax(0.5 + gains[track.role.agent] @ seen, 0), 1))  # these two drop a NaN

    return policy


def climbing(rng: np.random.Generator) -> Policy:
    """Repeats an action while things improve: the distance to a goal if there is one, or else the reward."""
    explore, last = drawing(uniform, rng), {}

    def improving(track: Track) -> bool:
        columns = {part.path: part.columns for part in track.role.observations.parts}
        if (achieved := columns.get("['achieved_goal']")) and (desired := columns.get("['desired_goal']")):
            gaps = [np.square(row[achieved] - row[desired].astype(float)).sum() for row in track.rows[-2:]]
            return gaps[-1] < gaps[0]
        return len(track.rewards) > 1 and track.rewards[-1] > track.rewards[-2]

    def policy(step: int, track: Track) -> np.ndarray:
        if not track.rewards or not improving(track):
            last[track.role.agent] = explore(step, track)
        return last[track.role.agent]

    return policy


def steady_policies(actions: Actions, rng: np.random.Generator) -> list[Policy]:
    """The lowest, highest and zero actions; then other choices, or single columns and corners."""
    rows: list[Callable[[Actions], np.ndarray]] = [lambda a: a.least, lambda a: a.most, lambda a: a.zero]
    if actions.size == 1:
        count = int(min(actions.most[0] - actions.least[0] + 1, _MOST_STEADY)) if actions.whole[0] else 1
        rows += [lambda a, i=i: a.at(np.full(a.size, (i + 0.5) / count)) for i in range(count)]
    else:
        for column, end in itertools.product(rng.permutation(actions.size)[:4], ("least", "most")):
            rows.append(lambda a, c=column, end=end: np.where(np.arange(a.size) == c, getattr(a, end), a.zero))  # type: ignore[misc]
        rows += [lambda a: a.at(rng.integers(2, size=a.size).astype(float))] * 4
    distinct = {
        row_of(actions).tobytes() if i < len(rows) - 4 * (actions.size > 1) else i: row_of
        for i, row_of in enumerate(rows)
    }
    return [steady(row_of) for row_of in distinct.values()]


def varied_policies(actions: Actions, rng: np.random.Generator) -> Iterator[Policy]:
    """Random play, each steady action once, and then all kinds in turn for ever."""
    constants = steady_policies(actions, rng)
    yield drawing(uniform, rng)
    for number, constant in enumerate(constants):
        yield constant
        if number % 3 == 2:
            yield drawing(held, rng)
    for constant in itertools.cycle(constants):
        yield from (drawing(uniform, rng), feedback(rng), drawing(held, rng), climbing(rng))
        yield from (drawing(edges, rng), feedback(rng), constant)
