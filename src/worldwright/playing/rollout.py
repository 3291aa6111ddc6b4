"""`ww.rollout`: one episode, step by step, for looking at."""

import contextlib
import dataclasses
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from worldwright.core.errors import UsageError, users_frames_first
from worldwright.core.spaces.plain import ARRAY_SPACES
from worldwright.core.types import PyTree
from worldwright.core.values import whole_number
from worldwright.drawing import pages
from worldwright.drawing.animation import MOST_FRAMES, Window, save_gif
from worldwright.drawing.traces import trace_frames
from worldwright.playing.actors import Function, sees_index
from worldwright.playing.episode import Stop, Turn, episode_limit, play
from worldwright.playing.lineup import actor_for
from worldwright.playing.players import Picture, open_player
from worldwright.sources.source import resolve
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import team_reward

_SMOOTH_FPS = 10


@dataclasses.dataclass(frozen=True, repr=False)
class Episode:
    """T steps of one environment. Observations and actions are stacked along their first axis."""

    observations: PyTree  # [T + 1, ...]
    actions: PyTree  # [T, ...]
    rewards: PyTree  # float[T], or float[T, agents] by group
    infos: list[dict[str, Any]]
    states: list[PyTree]  # T + 1 of them for a ww.Env; empty for a stateful environment
    terminated: bool
    truncated: bool
    players: np.ndarray | None  # int[T]: in a game, who made each move
    _row_rewards: np.ndarray = dataclasses.field(repr=False)  # float64[T]
    _pictures: list[Picture] = dataclasses.field(repr=False)
    _fps: float = dataclasses.field(repr=False)

    def __len__(self) -> int:
        return len(self.infos)

    @property
    def total_reward(self) -> float:
        """The return; with several agents, the mean over them; in a game, that of the player who began."""
        signs = 1 if self.players is None else np.where(self.players == self.players[0], 1, -1)
        return float((signs * self._row_rewards).sum())

    def frames(self, every: int = 1) -> Iterator[np.ndarray]:
        """Pictures of the episode, the last included. Where nothing renders it, they plot its numbers."""
        times = sorted({*range(0, len(self) + 1, every), len(self)})
        if not self._pictures:
            return trace_frames(self.observations, self.actions, self._row_rewards, times)
        return (self._pictures[time]() for time in times)

    def save_gif(self, path: str | Path) -> None:
        """Write the episode as a GIF. A long one skips frames, and speeds up rather than stutter."""
        self._write_gif(path)

    def show(self) -> None:
        """Play the episode in a window, until it ends or the window is closed; or in a notebook, inline."""
        if display := pages.notebook():
            display.display(self)
            return
        with contextlib.closing(Window("worldwright", self._fps)) as window:
            for frame in itertools.takewhile(lambda _: window.is_open, self.frames()):
                window.show(frame)

    def __repr__(self) -> str:
        ending = "terminated" if self.terminated else "truncated" if self.truncated else "unfinished"
        return f"<Episode of {len(self):,} steps, {ending}, with the return {pages.number(self.total_reward)}>"

    def _repr_html_(self) -> str:
        self._write_gif(gif := io.BytesIO())
        return pages.fragment(pages.image(gif.getvalue(), "gif", "An episode"), pages.tag("p", repr(self)[1:-1]))

    def _write_gif(self, file: str | Path | io.BytesIO) -> None:
        every = len(self) // MOST_FRAMES + 1
        save_gif(self.frames(every), file, gif_fps(self._fps, every))


def rollout(
    env: Any,
    policy: Any = None,
    seed: int = 0,
    *,
    actions: Iterable[Any] | None = None,
    sample: bool = False,
    max_steps: int | None = None,
    jit: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Episode:
    """Play one episode, uncompiled, so that `print` and `breakpoint` work in the hooks.

    Args:
        env: an environment, a function that builds one, or anything that `ww.make` takes.
        policy: a trained policy, any function from an observation to an action, or None for random play.
            In a game it plays both sides. Where there are groups, it may be a dict of those by group.
        seed: the episode starts from `env.reset(jax.random.key(seed))`, or Gymnasium's `reset(seed=seed)`.
        actions: actions to replay in place of a policy. The episode stops when they run out.
        sample: draw the policy's actions instead of taking the greedy ones.
        max_steps: where to cut off the episode. By default, the environment's own limit, or 10,000.
        jit: compile the step, which is faster for long episodes.
        options: for the environment's `reset`.
    """
    if actions is not None and policy is not None:
        raise UsageError("rollout takes a policy or actions, not both.")
    seed = whole_number(seed, "seed", 0, 2**32 - 1)
    with users_frames_first(), open_player(resolve(env).indexed(sees_index(policy)), jit) as player:
        spec = player.spec
        actor = actor_for(policy, spec, sample) if actions is None else _replaying(iter(actions))
        obs = player.reset(seed, options)
        opener, turns = player.mover() if spec.turns else None, []
        states, pictures = [player.state], [player.picture()] if player.draws else []
        for turn in play(player, obs, [actor], seed, sample, episode_limit(spec, max_steps)):
            turns.append(turn)
            states.append(player.state)
            pictures += [player.picture()] if player.draws else []
    if not turns:
        raise UsageError("`actions` is empty. Give at least one.")
    return episode_of(obs, turns, opener, [] if spec.stateful else states, pictures, spec)


def episode_of(
    obs: PyTree, turns: list[Turn], opener: int | None, states: list[PyTree], pictures: list[Picture], spec: EnvSpec
) -> Episode:
    """The record of these turns, which began from `obs`."""

    def stacked(series: Iterable[PyTree]) -> PyTree:
        return jax.tree.map(lambda *steps: np.stack(steps), *series)

    outcomes = [turn.outcome for turn in turns]
    return Episode(
        observations=_stacked_observations(spec.observation_space, [obs, *(outcome.obs for outcome in outcomes)]),
        actions=stacked(turn.action for turn in turns),
        rewards=stacked(outcome.reward for outcome in outcomes),
        infos=[outcome.info for outcome in outcomes],
        states=states,
        terminated=bool(outcomes[-1].terminated),
        truncated=bool(outcomes[-1].truncated),
        players=None if opener is None else np.array([opener ^ turn.seat for turn in turns]),
        _row_rewards=np.array([team_reward(x.reward, x.acted, x.alive) for x in outcomes], float),
        _pictures=pictures,
        _fps=spec.render_fps,
    )


def _stacked_observations(space: Any, series: list[PyTree]) -> PyTree:
    """Text, sequences and whatever else has no fixed shape become arrays of objects."""
    if isinstance(space, Mapping):
        return {key: _stacked_observations(space[key], [obs[key] for obs in series]) for key in sorted(space)}
    if isinstance(space, spaces.Tuple):
        return tuple(_stacked_observations(part, [obs[i] for obs in series]) for i, part in enumerate(space))
    return np.stack(series) if isinstance(space, ARRAY_SPACES) else np.fromiter(series, object, len(series))


def gif_fps(fps: float, every: int) -> float:
    """The pace of a GIF of every so many frames. It speeds up rather than stutter."""
    return fps if every == 1 else max(fps / every, _SMOOTH_FPS)


def _replaying(actions: Iterator[PyTree]) -> Function:
    def upcoming(obs: PyTree) -> PyTree:
        for action in actions:
            return action
        raise Stop

    return Function(upcoming)
