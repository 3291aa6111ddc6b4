"""`ww.rollout`: one episode, step by step, for looking at."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from worldwright.batching.batch import one_of
from worldwright.batching.compiled.stepper import Stepper, seed_bits
from worldwright.batching.hosted.shard import build
from worldwright.core.advance import advance, begin, player_of
from worldwright.core.env import Env, hook
from worldwright.core.errors import UsageError
from worldwright.core.keys import key_from_bits
from worldwright.core.spaces.plain import to_numpy
from worldwright.core.spaces.traced import conform
from worldwright.core.stateful import authored, can_look_ahead, has_turns
from worldwright.core.validate import check_declarations, check_hooks
from worldwright.core.values import whole_number
from worldwright.drawing.animation import MOST_FRAMES, Window, as_frame, save_gif
from worldwright.drawing.traces import trace_frames
from worldwright.native.host import host_errors
from worldwright.playing.actors import as_actor, needs_key, searches
from worldwright.playing.evaluate import episode_limit
from worldwright.sources.teams import Team, by_group
from worldwright.sources.views import as_seen_by

_SMOOTH_FPS = 10


@dataclasses.dataclass(frozen=True)
class Episode:
    """T steps of one environment. Observations and actions are stacked along their first axis."""

    observations: Any  # [T + 1, ...]
    actions: Any  # [T, ...]
    rewards: Any  # float[T], or float[T, agents] by group
    infos: list[dict[str, Any]]
    states: list[Any]  # T + 1 of them for a ww.Env; empty for a stateful environment
    terminated: bool
    truncated: bool
    players: np.ndarray | None  # int[T]: in a game, who made each move
    _draw: Callable[[int], np.ndarray] | None = dataclasses.field(repr=False)
    _fps: float = dataclasses.field(repr=False)

    def __len__(self) -> int:
        return len(self.infos)

    @property
    def total_reward(self) -> float:
        """The return; with several agents, the mean over them; in a game, that of the player who began."""
        signs = 1 if self.players is None else np.where(self.players == self.players[0], 1, -1)
        return float((signs * self._row_rewards()).sum())

    def frames(self, every: int = 1) -> Iterator[np.ndarray]:
        """Pictures of the episode, the last included. Where nothing renders it, they plot its numbers."""
        times = sorted({*range(0, len(self) + 1, every), len(self)})
        if self._draw is None:
            return trace_frames(self.observations, self.actions, self._row_rewards(), times)
        return map(self._draw, times)

    def save_gif(self, path: str | Path) -> None:
        """Write the episode as a GIF. A long one skips frames, and speeds up rather than stutter."""
        every = len(self) // MOST_FRAMES + 1
        save_gif(self.frames(every), path, self._fps if every == 1 else max(self._fps / every, _SMOOTH_FPS))

    def show(self) -> None:
        """Play the episode in a window, until it ends or the window is closed."""
        with contextlib.closing(Window("worldwright", self._fps)) as window:
            for frame in itertools.takewhile(lambda _: window.is_open, self.frames()):
                window.show(frame)

    def _row_rewards(self) -> np.ndarray:
        if isinstance(self.rewards, dict):
            return np.concatenate(list(self.rewards.values()), axis=1).mean(axis=1)
        return self.rewards


def rollout(
    env: Any,
    policy: Any = None,
    seed: int = 0,
    *,
    actions: Iterable[Any] | None = None,
    sample: bool = False,
    max_steps: int | None = None,
    jit: bool = False,
) -> Episode:
    """Play one episode, uncompiled, so that `print` and `breakpoint` work in the hooks.

    Args:
        env: an environment, a function that builds one, or anything that `ww.make` takes.
        policy: a trained policy, any function from an observation to an action, or None for random play.
            In a game it plays both sides.
        seed: the episode starts from `env.reset(jax.random.key(seed))`, or Gymnasium's `reset(seed=seed)`.
        actions: actions to replay in place of a policy. The episode stops when they run out.
        sample: draw the policy's actions instead of taking the greedy ones.
        max_steps: where to cut off the episode. By default, the environment's own limit, or 10,000.
        jit: compile the step, which is faster for long episodes.
    """
    if actions is not None and policy is not None:
        raise UsageError("rollout takes a policy or actions, not both.")
    seed = whole_number(seed, "seed", 0, 2**32 - 1)
    built = one_of(as_seen_by(policy, env))
    player = player_for(built, jit)
    env, groups = player.env, player.env.groups if isinstance(player.env, Env | Team) else None
    actor = as_actor(policy, env.observation_space, env.action_space, groups)
    script = None if actions is None else iter(actions)
    with host_errors():
        seen, memory = [player.reset(seed)], actor.initial_state()
        taken, rewards, infos, terminated, truncated = [], [], [], False, False
        movers = []
        for count in range(episode_limit(env, max_steps)):
            if has_turns(env):
                movers.append(player.mover())
            if script is None:
                bits = np.random.SeedSequence([seed, count]).generate_state(2)
                key = key_from_bits(bits) if sample or needs_key(actor) else None
                action, memory = actor.act(seen[-1], memory, key, **position_for(actor, player))
            elif not (upcoming := list(itertools.islice(script, 1))):
                break
            else:
                action = upcoming[0]
            taken.append(conform(jax.device_get(action), env.action_space, f"action at step {count}", groups=groups))
            obs, reward, terminated, truncated, info = player.step(taken[-1])
            seen.append(obs), rewards.append(reward), infos.append(info)  # type: ignore[func-returns-value]
            if terminated or truncated:
                break
    if not taken:
        raise UsageError("`actions` is empty. Give at least one.")
    stacked = [jax.tree.map(lambda *steps: np.stack(steps), *series) for series in (seen, taken, rewards)]
    ending = bool(terminated), bool(truncated and not terminated)
    players = np.array(movers[: len(taken)]) if movers else None
    return Episode(*stacked, infos, player.states, *ending, players, player.drawer(), player.fps)  # type: ignore[call-arg]


def player_for(env: Any, jit: bool) -> "_Functional | _Stateful":
    """Something that steps one environment of any style, from Python."""
    return _Functional(env, jit) if isinstance(env, Env) else _Stateful(build(lambda: env))


def position_for(actor: Any, player: "_Functional | _Stateful") -> dict[str, Any]:
    """What `actor.act` takes besides the observation, if it can search the game that `player` steps."""
    if not (searches(actor) and has_turns(player.env) and can_look_ahead(player.env)):
        return {}
    return {"state": player.states[-1], "env": player.env} if player.states else {"state": player.env}


class _Functional:
    """Plays a `ww.Env`, keeping its states to draw later."""

    def __init__(self, env: Env, jit: bool) -> None:
        check_declarations(env)
        check_hooks(env)
        self.env, self.fps = env, env.render_fps
        self.states: list[Any] = []
        self._stepper = Stepper(env, brief=True) if jit else None

    def reset(self, seed: int) -> Any:
        if self._stepper:
            obs, state = self._stepper.reset(seed_bits(seed))[0], self._stepper.state
        else:
            obs, state = begin(self.env, jax.random.key(seed))
        self.states.append(state)
        return jax.device_get(obs)

    def step(self, action: Any) -> tuple[Any, ...]:
        if self._stepper:
            outcome, state = self._stepper.step(action), self._stepper.state
        else:
            state, outcome = advance(self.env, self.states[-1], action)
        self.states.append(state)
        return jax.tree.map(lambda leaf: np.asarray(leaf)[()], outcome[:5])

    def mover(self) -> int:
        return int(player_of(self.env, self.env.world_of(self.states[-1])))

    def text(self) -> str | None:
        describe = hook(self.env, "render_text")
        return describe and describe(jax.device_get(self.env.world_of(self.states[-1])))

    def drawer(self) -> Callable[[int], np.ndarray] | None:
        return (lambda time: draw(self.env, self.states[time])) if hook(self.env, "render") else None


class _Stateful:
    """Plays a Python environment, which can be drawn only as it goes."""

    def __init__(self, env: Any) -> None:
        self.env, self.fps = env, env.metadata.get("render_fps") or 30
        self.states: list[Any] = []
        self._frames: list[np.ndarray] = []

    def reset(self, seed: int) -> Any:
        return self._record(self.env.reset(seed=seed)[0])

    def step(self, action: Any) -> tuple[Any, ...]:
        obs, reward, terminated, truncated, info = self.env.step(to_numpy(action, self.env.action_space))
        if isinstance(self.env, Team):
            reward = by_group(np.array(self.env.standing.reward), self.env.groups)
        return (
            self._record(obs),
            reward if isinstance(self.env, Team) else float(reward),
            terminated,
            truncated,
            dict(info),
        )

    def mover(self) -> int:
        return int(self.env.current_player())

    def text(self) -> str | None:
        describe = hook(authored(self.env), "render_text")
        return describe and describe()

    def drawer(self) -> Callable[[int], np.ndarray] | None:
        return self._frames.__getitem__ if self._frames else None

    def _record(self, obs: Any) -> Any:
        if self.env.render_mode == "rgb_array":
            self._frames.append(as_frame(self.env.render(), type(authored(self.env)).__name__).copy())
        return to_numpy(obs, self.env.observation_space)


def draw(env: Env, state: Any) -> np.ndarray:
    """uint8[height, width, 3]: the picture that `env.render` draws of a state."""
    return as_frame(hook(env, "render")(jax.device_get(env.world_of(state))), type(env).__name__)
