"""Faults of two-player games: a legal move refused, a reward for the wrong player, and no end."""

import collections
import functools
from typing import NamedTuple

import numpy as np

from worldwright.checker.context import CheckContext, when
from worldwright.checker.episode import Episode, Trajectory
from worldwright.checker.policies import replaying, sampling, uniform
from worldwright.checker.runner import Runner
from worldwright.core.hooks import hook
from worldwright.core.spaces.plain import mask_of

_GAMES, _LONGEST_GAME, _FEWEST = 300, 2000, 3
_MOST_ILLEGAL = 30
_OUTCOMES = {1: "player 0 won", 2: "player 1 won", 3: "it was drawn"}


class _Game(NamedTuple):
    """T moves made at random among the legal ones."""

    episode: Episode
    players: list[int]  # T: who made each
    result: int | None  # what `game_result` gave at the end, where there is one

    @property
    def traj(self) -> Trajectory:
        return self.episode.trajectories[None]

    @property
    def score(self) -> float:
        """Player 0's rewards less player 1's."""
        return sum(r * (1 - 2 * p) for r, p in zip(self.traj.rewards, self.players, strict=False))


class _Illegal(NamedTuple):
    """A game, and its replay with a forbidden move in place of the last."""

    game: _Game
    replay: Trajectory


def check_game(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    if not (runner.single and context.spec.turns):
        return
    context.start_budget(6000, 0.15)
    games: list[_Game] = []
    for count in range(1, _GAMES + 1):
        games.append(game := _play(context, runner))
        if not context.within_budget and not (count < 30 and context.in_time and game.episode.ended):
            break
    games = [game for game in games if None in game.episode.trajectories and game.traj.rewards]
    if games and _check_turns(context, games):
        _check_end(context, games)
        illegal = _play_illegal_moves(context, runner, games)
        _check_refusals(context, games, illegal)
        _check_rewards(context, [game for game in games if game.traj.terminated], illegal)


def _play(context: CheckContext, runner: Runner) -> _Game:
    players: list[int] = []

    def record_player() -> None:
        players.append(runner.call("current_player", hook(runner.env, "current_player")))

    episode = runner.play(context.new_seed(), sampling(uniform, context.rng), _LONGEST_GAME, before_step=record_player)
    result = hook(runner.env, "game_result")
    return _Game(episode, players, int(runner.call("game_result", result)) if result and not episode.error else None)


def _check_turns(context: CheckContext, games: list[_Game]) -> bool:
    for game in games:
        for step, mover in enumerate(game.players):
            if np.ndim(mover) or mover not in (0, 1):
                context.report("bad-turns", f"current_player is {mover!r:.40} {when(step)}.", game.episode, step)
                return False
    long = [game for game in games if len(game.players) > 1]
    if len(long) >= _FEWEST and all(len(set(game.players)) == 1 for game in long):
        context.report("bad-turns", f"In none of {len(long)} games did the turn ever pass.", long[0].episode)
        return False
    return True


def _check_end(context: CheckContext, games: list[_Game]) -> None:
    for game in games:
        traj = game.traj
        mask = None if traj.ended or len(traj.masks) <= len(traj.rewards) else mask_of(traj.returned[-1].obs)
        if mask is not None and not np.any(mask):
            context.report("game-never-ends", f"No move is left {when(traj.stop)}, yet it goes on.", game.episode)
        if game.result and not traj.terminated:
            seen = f"game_result says that {_OUTCOMES.get(game.result)} {when(traj.stop)}, but it did not terminate."
            context.report("game-never-ends", seen, game.episode)
    endless = [game for game in games if len(game.episode) == _LONGEST_GAME and not game.episode.ended]
    cut = [game for game in games if game.traj.truncated]
    if endless:
        seen = f"{len(endless)} of {len(games)} random games were still going after {_LONGEST_GAME:,} moves."
        context.report("game-never-ends", seen, endless[0].episode)
    elif len(cut) == len(games) >= _FEWEST:
        seen = f"All {len(games)} random games ran into the step limit, with no result."
        context.report("game-never-ends", seen, cut[0].episode, severity="warning")


def _play_illegal_moves(context: CheckContext, runner: Runner, games: list[_Game]) -> list[_Illegal]:
    illegal = []
    context.start_budget(1500, 0.05)
    for game in sorted(games, key=lambda game: game.traj.rewards[-1])[:_MOST_ILLEGAL]:
        step, traj = len(game.traj.rewards) - 1, game.traj
        if context.within_budget and (mask := traj.masks[step]) is not None and not mask.all():
            forbidden = traj.agent.actions.low + context.rng.choice(np.flatnonzero(~mask))
            policy = replaying([*game.episode.actions[:step], {None: forbidden}])
            replay = runner.play(game.episode.seed, policy, step + 1, quiet=True, obey_masks=False)
            if not replay.error and len(replay) == step + 1:
                illegal.append(_Illegal(game, replay.trajectories[None]))
    return illegal


def _check_refusals(context: CheckContext, games: list[_Game], illegal: list[_Illegal]) -> None:
    """Detect an allowed move that is refused. It leaves the same pieces, though perhaps seen from the other side."""
    idle, effective, unchanged = [], set(), 0
    for game in games:
        pieces = np.sort(np.abs(game.traj.features), axis=1)
        for step, reward in enumerate(game.traj.rewards):
            if (pieces[step] != pieces[step + 1]).any():
                effective.add(game.traj.choice(step))
                continue
            unchanged += 1
            if reward < 0 or game.players[step + 1 : step + 2] == [game.players[step]]:  # or the player moves again
                idle.append((game, step))
    # Where pieces move about, or a player may pass, ordinary moves leave the same pieces too.
    refused = [(game, step) for game, step in idle if game.traj.choice(step) in effective and unchanged < 2 * len(idle)]
    if len(refused) < _FEWEST and any(game.traj.rewards[-1] > 0 for game in games):
        refused = [
            (game, replay.stop - 1)
            for game, replay in illegal
            if game.traj.rewards[-1] == replay.rewards[-1] < 0
            and np.array_equal(game.traj.features[-1], replay.features[-1])
        ]
    if len(refused) >= _FEWEST:
        game, step = refused[0]
        move, reward = int(game.episode.actions[step][None][0]), game.traj.rewards[step]
        seen = f"The mask allowed move {move} {when(step + 1)}, but it was refused: it changed nothing, and earned "
        seen += f"{reward:.4g}. That happened {len(refused)} times."
        context.report("bad-action-mask", seen, game.episode, step + 1)


def _check_rewards(context: CheckContext, games: list[_Game], illegal: list[_Illegal]) -> None:
    """Detect a reward that goes to a player other than the one who moved."""
    report = functools.partial(context.report, "reward-to-wrong-player")
    for game in games:
        if game.result in (1, 2) and game.score * (3 - 2 * game.result) < 0:
            seen = (
                f"game_result says that {_OUTCOMES[game.result]}, but the other player earned more. The last move was "
                f"player {game.players[-1]}'s, and earned {game.traj.rewards[-1]:.4g}."
            )
            report(seen, game.episode)
    for game, replay in illegal:
        if replay.ended and (reward := replay.rewards[-1]) > max(0, game.traj.rewards[-1]):
            report(f"A forbidden move ended the game, and earned {reward:.4g}.", replay.episode)
    endings = collections.defaultdict(list)  # by who moved last, and whether that earned or cost
    for game in games:
        if reward := game.traj.rewards[-1]:
            endings[int(game.players[-1]), reward > 0].append(game)
    if len(endings) != 2 or min(map(len, endings.values())) < _FEWEST:
        return
    (first, first_earns), (second, second_earns) = endings
    if first != second and first_earns != second_earns:
        favoured = first if first_earns else second
        seen = (
            f"Player {favoured} earned by each of its {len(endings[favoured, True])} last moves, and the other lost by "
            f"each of its {len(endings[1 - favoured, False])}. It looks like player {favoured}'s reward, always."
        )
        report(seen, endings[1 - favoured, False][0].episode, severity="warning")
    elif first != second and not first_earns and games[0].result is None:
        seen = "Whoever moved last always lost. That is right only if the rules say so: add game_result to settle it."
        report(seen, endings[first, False][0].episode, severity="note")
