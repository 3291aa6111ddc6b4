"""The built-in games against PettingZoo's, and their turn-based export."""

import warnings

import jax
import numpy as np
import pytest
from game_worlds import Encore
from pettingzoo.classic.connect_four import connect_four
from pettingzoo.classic.tictactoe import tictactoe
from pettingzoo.test import api_test, seed_test
from trait_worlds import Nim

import worldwright as ww

PEERS = {"TicTacToe-v0": tictactoe.raw_env, "ConnectFour-v0": connect_four.raw_env}


@pytest.mark.parametrize("id", PEERS)
def test_random_playouts_agree_with_pettingzoo(id):
    games, rng, envs, peer = 2000, np.random.default_rng(0), ww.batch(id, 2000), PEERS[id]()
    (obs, state), record = envs.reset(jax.random.key(0)), []
    for _ in range(obs["observation"][0, ..., 0].size):
        actions = (rng.random(obs["action_mask"].shape) + obs["action_mask"]).argmax(axis=1)
        state, step = envs.step(state, actions)
        obs = jax.device_get(step.obs)
        record.append((actions, jax.device_get(step)))
    results = set()
    for game in range(games):
        peer.reset()
        for actions, step in record:
            mover = peer.agent_selection
            peer.step(actions[game])
            seen = peer.observe(next(agent for agent in peer.possible_agents if agent != mover))
            assert (seen["observation"] == step.final_obs["observation"][game]).all()
            assert (peer.rewards[mover], peer.terminations[mover]) == (step.reward[game], step.terminated[game])
            if step.terminated[game]:
                results.add((mover, step.reward[game]))
                break
            assert (seen["action_mask"] == step.obs["action_mask"][game]).all()
            assert step.passed[game]
        assert step.terminated[game]
    assert len(results) == 3  # a win for each, and a draw


def test_tic_tac_toe_has_5478_positions():
    env = ww.make("TicTacToe-v0")
    every_move = jax.jit(jax.vmap(jax.vmap(lambda w, a: env.transition(w, a, None), (None, 0)), (0, None)))
    layer, count = jax.tree.map(lambda x: np.asarray(x)[None], env.initial(None)), 1
    while len(layer.result):
        n, padded = len(layer.result), jax.tree.map(lambda x: np.resize(x, (2000, *x.shape[1:])), layer)
        after = jax.tree.map(lambda x, n=n: np.asarray(x)[:n], every_move(padded, np.arange(9)))
        legal = (after.other != layer.own[:, None]).any(axis=2)
        after = jax.tree.map(lambda x, legal=legal: x[legal], after)
        _, firsts = np.unique(np.hstack([after.own, after.other]), axis=0, return_index=True)
        count += len(firsts)
        layer = jax.tree.map(lambda x, rows=firsts[after.result[firsts] == 0]: x[rows], after)
    assert count == 5478


@pytest.mark.parametrize(("id", "move"), [("TicTacToe-v0", 9), ("TicTacToe-v0", -1), ("ConnectFour-v0", 7)])
def test_a_move_off_the_board_is_refused_or_if_traced_loses(id, move):
    with pytest.raises(ValueError, match="not in Discrete"):
        ww.rollout(id, actions=[move], jit=True)
    env = ww.make(id)
    _, _, reward, done = jax.jit(lambda move: env.step(env.reset(jax.random.key(0))[1], move))(move)
    assert (reward, done) == (-1, True)


@pytest.mark.parametrize(
    ("id", "moves"), [("TicTacToe-v0", [4, 4]), ("TicTacToe-v0", [4, 0, 0]), ("ConnectFour-v0", [3] * 7)]
)
def test_an_illegal_move_loses(id, moves):
    game = ww.rollout(id, actions=moves, jit=True)
    assert game.terminated
    assert game.rewards.tolist() == [0] * (len(moves) - 1) + [-1]
    assert game.total_reward == (-1) ** len(moves)


def test_boards_are_drawn_as_they_stand():
    env = ww.make("TicTacToe-v0")
    game = ww.rollout(env, actions=[1, 3, 8], jit=True)
    assert env.render_text(game.states[-1].world) == "0 X 2\nO 4 5\n6 7 X"
    env = ww.make("ConnectFour-v0")
    game = ww.rollout(env, actions=[1, 1, 6], jit=True)
    assert env.render_text(game.states[-1].world).endswith(". O . . . . .\n. X . . . . X\n0 1 2 3 4 5 6")
    first, *_, last = game.frames()
    changed = np.argwhere((first != last).any(axis=2))
    assert changed[:, 0].min() > 0.6 * len(first)


@pytest.mark.parametrize("game", [*PEERS, Encore, Nim])
def test_the_export_passes_pettingzoos_tests(game):
    with warnings.catch_warnings(action="ignore"):  # its advice, such as that an empty board is all zeros
        api_test(ww.to_pettingzoo(game), num_cycles=30)
        seed_test(lambda: ww.to_pettingzoo(game), num_cycles=10)


@pytest.mark.parametrize("id", PEERS)
def test_the_export_plays_as_pettingzoos_own(id):
    ours, peer, rng = ww.to_pettingzoo(id), PEERS[id](), np.random.default_rng(1)
    for _ in range(3):
        ours.reset(), peer.reset()
        for agent, twin in zip(ours.agent_iter(), peer.agent_iter(), strict=True):
            (obs, *results), (seen, *expected) = ours.last(), peer.last()
            assert ours.possible_agents.index(agent) == peer.possible_agents.index(twin) or results[1]
            if ours.possible_agents.index(agent) == peer.possible_agents.index(twin):
                assert results == expected
                assert np.array_equal(obs["observation"], seen["observation"])
            action = None if results[1] else rng.choice(np.flatnonzero(obs["action_mask"]))
            ours.step(action), peer.step(action)


def test_a_waiting_player_is_not_shown_the_movers_view():
    game = ww.to_pettingzoo(Encore)
    game.reset(seed=0)
    first = game.agent_selection
    game.step(1)
    assert game.agent_selection == first
    game.step(2)
    assert (game.observe(first)["sticks"], game.observe(game.agent_selection)["sticks"]) == (10, 8)
    assert not game.observe(first)["action_mask"].any()
