"""Faults of two-player games: a legal move refused, a reward for the wrong player, and no end."""

import collections
from typing import Any, NamedTuple

import numpy as np

from worldwright.checker.layouts import MASK
from worldwright.checker.player import Player
from worldwright.checker.policies import drawing, replaying, uniform
from worldwright.checker.session import Session, when
from worldwright.checker.trials import Trial
from worldwright.core.stateful import has_turns

_GAMES, _LONGEST_GAME, _FEWEST = 300, 2000, 3
_MOST_FOULS = 30
_OUTCOMES = {1: "player 0 won", 2: "player 1 won", 3: "it was drawn"}


class _Game(NamedTuple):
    """T moves made at random among the legal ones."""

    trial: Trial
    players: list[Any]  # T: who made each
    result: int | None  # what `game_result` gave at the end, where there is one

    @property
    def track(self) -> Any:
        return self.trial.tracks[None]

    @property
    def score(self) -> float:
        """Player 0's rewards less player 1's."""
        return sum(r * (1 - 2 * p) for r, p in zip(self.track.rewards, self.players, strict=False))


def check_game(session: Session, player: Player, trials: list[Trial]) -> None:
    if not (player.single and has_turns(player.env)):
        return
    session.allow(6000, 0.15)
    games: list[_Game] = []
    while len(games) < _GAMES and (
        not games or session.may_go_on or (len(games) < 30 and session.in_time and games[-1].trial.ended)
    ):
        games.append(_play(session, player))
    games = [game for game in games if None in game.trial.tracks and game.track.rewards]
    if games and _check_turns(session, games):
        _check_end(session, games)
        fouls = _fouls(session, player, games)
        _check_refusals(session, games, fouls)
        _check_rewards(session, [game for game in games if game.track.terminated], fouls)


def _play(session: Session, player: Player) -> _Game:
    players: list[Any] = []

    def note_mover() -> None:
        players.append(player.call("current_player", player.env.current_player))

    trial = player.play(session.new_seed(), drawing(uniform, session.rng), _LONGEST_GAME, between=note_mover)
    result = player.attribute("game_result")
    return _Game(trial, players, int(player.call("game_result", result)) if result and not trial.error else None)


def _check_turns(session: Session, games: list[_Game]) -> bool:
    for game in games:
        for step, mover in enumerate(game.players):
            if np.ndim(mover) or mover not in (0, 1):
                session.report("bad-turns", f"current_player is {mover!r:.40} {when(step)}.", game.trial, step)
                return False
    long = [game for game in games if len(game.players) > 1]
    if len(long) >= _FEWEST and all(len(set(game.players)) == 1 for game in long):
        session.report("bad-turns", f"In none of {len(long)} games did the turn ever pass.", long[0].trial)
        return False
    return True


def _check_end(session: Session, games: list[_Game]) -> None:
    for game in games:
        track = game.track
        if not track.ended and isinstance(track.handed_out[-1][0], dict) and len(track.masks) > len(track.rewards):
            mask = track.handed_out[-1][0].get(MASK, [1])
            if not np.any(mask):
                session.report("game-never-ends", f"No move is left {when(track.stop)}, yet it goes on.", game.trial)
        if game.result and not track.terminated:
            seen = f"game_result says that {_OUTCOMES.get(game.result)} {when(track.stop)}, but it did not terminate."
            session.report("game-never-ends", seen, game.trial)
    endless = [game for game in games if len(game.trial) == _LONGEST_GAME and not game.trial.ended]
    cut = [game for game in games if game.track.truncated]
    if endless:
        seen = f"{len(endless)} of {len(games)} random games were still going after {_LONGEST_GAME:,} moves."
        session.report("game-never-ends", seen, endless[0].trial)
    elif len(cut) == len(games) >= _FEWEST:
        seen = f"All {len(games)} random games ran into the step limit, with no result."
        session.report("game-never-ends", seen, cut[0].trial, severity="warning")


def _fouls(session: Session, player: Player, games: list[_Game]) -> list[tuple[_Game, Trial]]:
    """Some games again, with a forbidden move in place of the last."""
    fouls = []
    session.allow(1500, 0.05)
    for game in sorted(games, key=lambda game: game.track.rewards[-1])[:_MOST_FOULS]:
        step, track = len(game.track.rewards) - 1, game.track
        if session.may_go_on and (mask := track.masks[step]) is not None and not mask.all():
            script = [
                *game.trial.script[:step],
                {None: track.role.actions.low + session.rng.choice(np.flatnonzero(~mask))},
            ]
            foul = player.play(game.trial.seed, replaying(script), step + 1, quiet=True, heed_masks=False)
            if not foul.error and len(foul) == step + 1:
                fouls.append((game, foul))
    return fouls


def _check_refusals(session: Session, games: list[_Game], fouls: list[tuple[_Game, Trial]]) -> None:
    """A refused move leaves the pieces as they were, though the next player may see them from the other side."""
    idle, effective, unchanged = [], set(), 0
    for game in games:
        pieces = np.sort(np.abs(game.track.features), axis=1)
        for step, reward in enumerate(game.track.rewards):
            action = int(game.trial.script[step][None][0])
            again = game.players[step + 1 : step + 2] == [game.players[step]]
            if (pieces[step] != pieces[step + 1]).any():
                effective.add(action)
                continue
            unchanged += 1
            if reward < 0 or again:
                idle.append((game, step, action))
    # Where pieces move about, or a player may pass, ordinary moves leave the same pieces too.
    refused = [(game, step) for game, step, action in idle if action in effective and unchanged < 2 * len(idle)]
    if len(refused) < _FEWEST and any(game.track.rewards[-1] > 0 for game in games):
        refused = [
            (game, len(foul) - 1)
            for game, foul in fouls
            if game.track.rewards[-1] == foul.tracks[None].rewards[-1] < 0
            and np.array_equal(game.track.features[-1], foul.tracks[None].features[-1])
        ]
    if len(refused) >= _FEWEST:
        game, step = refused[0]
        seen = (
            f"The mask allowed move {int(game.trial.script[step][None][0])} {when(step + 1)}, but it was refused: it "
            f"changed nothing, and earned {game.track.rewards[step]:.4g}. That happened {len(refused)} times."
        )
        session.report("bad-action-mask", seen, game.trial, step + 1)


def _check_rewards(session: Session, games: list[_Game], fouls: list[tuple[_Game, Trial]]) -> None:
    for game in games:
        if game.result in (1, 2) and game.score * (3 - 2 * game.result) < 0:
            seen = (
                f"game_result says that {_OUTCOMES[game.result]}, but the other player earned more. The last move was "
                f"player {game.players[-1]}'s, and earned {game.track.rewards[-1]:.4g}."
            )
            session.report("reward-to-wrong-player", seen, game.trial)
    for game, foul in fouls:
        if foul.ended and (reward := foul.tracks[None].rewards[-1]) > max(0, game.track.rewards[-1]):
            session.report("reward-to-wrong-player", f"A forbidden move ended the game, and earned {reward:.4g}.", foul)
    endings = collections.defaultdict(list)  # by who moved last, and whether that earned or cost
    for game in games:
        if reward := game.track.rewards[-1]:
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
        session.report("reward-to-wrong-player", seen, endings[1 - favoured, False][0].trial, severity="warning")
    elif first != second and not first_earns and games[0].result is None:
        seen = "Whoever moved last always lost. That is right only if the rules say so: add game_result to settle it."
        session.report("reward-to-wrong-player", seen, endings[first, False][0].trial, severity="note")
