"""The checker on games, sound and faulty."""

import runpy

import jax.numpy as jnp
import numpy as np
import pytest
from game_worlds import Encore
from trait_worlds import Nim

import worldwright as ww
from worldwright.cli import main
from worldwright.envs.games import TicTacToe


def faults(env):
    report = ww.check(env, effort=0.1)
    assert not [finding.seen for finding in report.findings if "stopped by" in finding.seen]
    return {finding.kind for finding in report.faults}


class Unmasked(TicTacToe):
    def observe(self, world):
        return super().observe(world) | {"action_mask": jnp.ones(9, jnp.int8)}


class Careful(Nim):
    """An illegal move loses."""

    def step(self, action):
        if self.refuses(action):
            self.fouled = True
            return self.get_state(), -1.0, True
        return super().step(action)

    def reset(self):
        self.fouled = False
        return super().reset()

    def refuses(self, action):
        return action > self.sticks

    def was_terminated(self):
        return self.fouled or self.sticks == 0

    game_result = None


class Misere(Careful):
    def step(self, action):
        state, reward, done = super().step(action)
        return state, -abs(reward), done


class RefusesThree(Careful):
    def refuses(self, action):
        return action > self.sticks or (action == 3 and self.sticks == 6)


class IgnoresThree(Careful):
    def step(self, action):
        return (self.get_state(), 0.0, False) if action == 3 and self.sticks == 6 else super().step(action)


class PaysPlayerZero(Careful):
    def step(self, action):
        sign = 1 - 2 * self.player
        state, reward, done = super().step(action)
        return state, reward if self.fouled else sign * reward, done


class PaysTheLoser(Nim):
    def step(self, action):
        state, reward, done = super().step(action)
        return state, -reward, done


class PaysForFouls(Careful):
    def step(self, action):
        state, reward, done = super().step(action)
        return state, -reward, done


class Stuck(Nim):
    def step(self, action):
        return super().step(action)[0], 0.0, False

    def was_terminated(self):
        return False


class Circular(Careful):
    def step(self, action):
        self.sticks = 10 if self.sticks < 7 else self.sticks
        return super().step(action)


class Solitaire(Careful):
    def current_player(self):
        return 0


class OneAndTwo(Careful):
    def current_player(self):
        return np.int64(self.player + 1)


@pytest.mark.parametrize(
    ("game", "kind"),
    [
        (Unmasked, "bad-action-mask"),
        (RefusesThree, "bad-action-mask"),
        (IgnoresThree, "bad-action-mask"),
        (PaysPlayerZero, "reward-to-wrong-player"),
        (PaysTheLoser, "reward-to-wrong-player"),
        (PaysForFouls, "reward-to-wrong-player"),
        (Stuck, "game-never-ends"),
        (Circular, "game-never-ends"),
        (Solitaire, "bad-turns"),
        (OneAndTwo, "bad-turns"),
    ],
)
def test_a_faulty_game_is_found(game, kind):
    assert kind in faults(game)


@pytest.mark.parametrize("game", [Careful, Misere, Encore, "ConnectFour-v0"])
def test_a_sound_game_gets_no_fault(game):
    assert not faults(game)


def test_the_starter_passes_its_own_tests(tmp_path):
    assert main(["new", str(tmp_path / "sticks.py"), "--style", "game"]) == 0
    tests = [test for name, test in runpy.run_path(tmp_path / "test_sticks.py").items() if name.startswith("test_")]
    assert len(tests) == 2
    for test in tests:
        test()
