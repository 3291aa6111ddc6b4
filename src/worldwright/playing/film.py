"""One episode for watching. However long it is, only the frames that are shown are kept."""

import dataclasses
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.drawing.animation import MOST_FRAMES, save_gif
from worldwright.playing.actors import sees_index
from worldwright.playing.episode import Score, Turn, episode_limit, play
from worldwright.playing.lineup import actor_for
from worldwright.playing.players import Picture, Player, open_player
from worldwright.playing.rollout import episode_of, gif_fps
from worldwright.sources.source import Source

_MOST_PLOTTED_STEPS = 2000


@dataclasses.dataclass(frozen=True)
class Film:
    score: Score
    frames: Callable[[], Iterator[np.ndarray]]
    fps: float
    remark: str  # what a viewer should know, such as that the episode was cut short; or ""

    def save_gif(self, path: str | Path) -> None:
        save_gif(self.frames(), path, self.fps)


def film(
    source: Source,
    policy: Any,
    seed: int,
    sample: bool = False,
    max_steps: int | None = None,
    show: Callable[[np.ndarray], None] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Film:
    """Play an episode of a new instance, and draw it. `show` gets every frame, as it is drawn."""
    source, remark = source.first.indexed(sees_index(policy)), ""
    limit = episode_limit(source.spec, max_steps)
    if source.spec.stateful and "render" in source.spec.hooks:
        try:
            with warnings.catch_warnings(action="ignore"), open_player(source, render_mode="rgb_array") as player:
                return _filmed(player, policy, player.reset(seed, options), seed, sample, limit, show, player.draws)
        except Exception as error:  # most often a missing drawing library; any other fault is met again below
            remark = f"The GIF plots numbers, since rendering failed: {error}"
    with open_player(source.copied()) as player:
        result = _filmed(
            player, policy, player.reset(seed, options), seed, sample, limit, show, player.draws and not remark
        )
    return dataclasses.replace(result, remark=f"{result.remark} {remark}".strip())


def _filmed(player: Player, policy: Any, obs: Any, seed: int, sample: bool, limit: int, show: Any, draws: bool) -> Film:
    score, every, fps = Score(), 1, player.spec.render_fps
    pictures: list[Picture] = [player.picture()] if draws else []
    plotted: list[Turn] = []
    for turn in play(player, obs, [actor_for(policy, player.spec, sample)], seed, sample, limit):
        score.add(turn)
        if not draws:
            plotted += [turn] if score.length <= _MOST_PLOTTED_STEPS else []
        elif show:
            show(player.picture()())
        elif score.length % every == 0:
            pictures.append(player.picture())
            if len(pictures) > MOST_FRAMES:
                pictures, every = pictures[::2], 2 * every
    remark = (
        "" if score.ended else f"The episode shown had not ended after {score.length:,} steps, and was cut off there."
    )
    if draws:
        pictures += [player.picture()] if score.length % every else []
        return Film(score, lambda: (picture() for picture in pictures), gif_fps(fps, every), remark)
    if len(plotted) < score.length:
        remark = f"The plot shows the first {len(plotted):,} steps. {remark}".strip()
    episode, every = episode_of(obs, plotted, None, [], [], player.spec), len(plotted) // MOST_FRAMES + 1
    for frame in episode.frames() if show else ():
        show(frame)
    return Film(score, lambda: episode.frames(every), gif_fps(fps, every), remark)
