"""AlphaZero, MuZero and plain tree search, on games whose perfect play is known."""

import dataclasses
import io
import json

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from game_worlds import STICKS, Coin, Encore, encore_values, perfect_encore
from gymnasium import spaces
from trait_worlds import Nim

import worldwright as ww
from worldwright.agents import AlphaZero, MuZero, TreeSearch
from worldwright.agents.algorithms._self_play import SearchExtras
from worldwright.agents.algorithms.muzero import expected_value, squash, two_hot, unsquash
from worldwright.agents.networks.boards import board_shape
from worldwright.agents.replay.buffer import Experience, Replay, Rollout
from worldwright.cli import main
from worldwright.sources.requirements import choose_agent
from worldwright.sources.source import resolve

SMALL = {"num_envs": 16, "simulations": 6, "hidden": (32,), "batch_size": 32, "buffer_size": 1024}
SMALL |= {"learning_rate": 0.01, "updates_per_step": 0.125}
AGENTS = {
    "alphazero": AlphaZero(**SMALL),
    "muzero": MuZero(**SMALL, unroll=2, n_step=3, latent_size=16, model_width=32, largest_value=2),
}
QUIETLY = {"eval_episodes": 0, "progress": False}


class Unsaveable(Nim):
    save_state = None


def assert_perfect(policy):
    for sticks in range(1, STICKS + 1):
        values = encore_values(sticks)
        assert values[policy(Encore().observe((sticks, 0)))] == max(values.values()), sticks


@pytest.fixture(scope="module")
def alphazero(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return ww.train("game_worlds:Encore", AGENTS["alphazero"], 6000, out=out, eval_episodes=8, progress=False)


def test_alphazero_learns_a_game_with_double_moves_perfectly(alphazero):
    assert_perfect(ww.load(alphazero.path))
    for sticks in range(1, STICKS + 1):
        value = alphazero.policy.value(Encore().observe((sticks, 0)))
        assert value == pytest.approx(max(encore_values(sticks).values()), abs=0.05)


def test_muzero_learns_it_too(tmp_path):
    run = ww.train(Encore(), AGENTS["muzero"], 12_000, out=tmp_path, **QUIETLY)
    assert_perfect(ww.load(tmp_path).searching(8))
    assert_perfect(run.policy.searching(0))


def test_progress_is_played_against_fixed_opponents(alphazero):
    played = [row for row in alphazero.metrics if "versus/random" in row]
    assert len(played) >= 10
    assert "versus/earlier" not in played[0]
    assert played[-1]["versus/search"] >= 0
    assert abs(played[-1]["versus/earlier"]) <= 0.5
    assert alphazero.evaluation.info["wins"] >= 0.75
    assert "games against random play" in alphazero.report.read_text()
    assert (alphazero.path / "episode.gif").exists()


def test_a_run_resumes_exactly(alphazero, tmp_path):
    def crash(record):
        if record.steps > 3000:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        ww.train("game_worlds:Encore", AGENTS["alphazero"], 6000, out=tmp_path, callback=crash, **QUIETLY)
    resumed = ww.train("game_worlds:Encore", out=tmp_path, resume=True, **QUIETLY)
    jax.tree.map(np.testing.assert_array_equal, resumed.policy, alphazero.policy)


def test_a_policy_searches_when_given_the_state(alphazero):
    # A network that knows nothing, and likes taking one stick.
    head = jax.tree.map(jnp.zeros_like, alphazero.policy.network.head)
    head = jax.tree.map(lambda x: x.at[0].set(1.0) if x.ndim == 1 else x, head)
    ignorant = jax.tree.map(
        lambda x: head if type(x) is type(head) and x.bias.size == 4 else x,
        alphazero.policy,
        is_leaf=lambda x: type(x) is type(head),
    )
    env = Encore()
    state = env.reset()[1]
    state = state._replace(world=(jnp.int32(3), state.world[1]))
    assert ignorant(env.observe(state.world)) == 1
    assert ignorant(env.observe(state.world), state) == 3
    with pytest.raises(ww.WorldwrightError, match="`env=`"):
        ww.load(alphazero.path)(env.observe(state.world), state)  # loading imports no user's module


def test_evaluation_takes_both_seats():
    result = ww.evaluate(Encore(), perfect_encore, 6, opponent=perfect_encore)
    first = max(encore_values(STICKS).values())
    assert result.returns.tolist() == [first, -first] * 3
    assert result.info == {"wins": 0.5, "draws": 0, "losses": 0.5}
    with pytest.raises(ww.WorldwrightError, match="Only a two-player game"):
        ww.evaluate("CartPole-v1", opponent=perfect_encore)


def test_a_person_plays_and_is_asked_again_after_an_illegal_move(alphazero, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("7\n\none\n" + "1\n" * STICKS))
    assert main(["play", str(alphazero.path), "--human"]) == 0
    said = capsys.readouterr().out
    assert said.count("is not a legal move. Choose from 1, 2, 3.") == 3
    assert "The agent plays" in said
    assert said.endswith("You lose.\n")
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert main(["play", str(alphazero.path), "--human", "--second"]) == 0
    assert capsys.readouterr().out.endswith("Game abandoned.\n")
    assert main(["eval", str(alphazero.path), "--episodes", "8", "--opponent", str(alphazero.path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] == 0
    assert main(["eval", str(alphazero.path), "--opponent", "nobody"]) == 2


def test_alphazero_searches_a_stateful_game_by_snapshots(tmp_path):
    agent = dataclasses.replace(AGENTS["alphazero"], normalize_observations=False, simulations=12)
    run = ww.train(Nim, agent, 1500, out=tmp_path, workers=0, **QUIETLY)
    assert run.metrics[-1]["length"] >= 4
    game = Nim()
    for sticks in (5, 6, 7):
        game.sticks, game.player = sticks, 1
        obs = {"observation": [sticks], "action_mask": [1, 1, 1]}
        assert run.policy(obs, game) + 1 == sticks % 4
        assert game.get_state() == (sticks, 1)


def test_a_search_does_not_foresee_chance():
    result = ww.evaluate(Coin(), TreeSearch(3), 400)
    assert result.returns[::2].mean() < 0.7  # one that did would always win 1


def test_plain_tree_search_plays_a_small_game_perfectly():
    result = ww.evaluate(Encore(), TreeSearch(300), 8, opponent=perfect_encore)
    first = max(encore_values(STICKS).values())
    assert result.returns.tolist() == [first, -first] * 4


def test_what_alphazero_cannot_learn_is_refused_with_the_reason(compilations, tmp_path):
    with pytest.raises(ww.WorldwrightError, match=r"alphazero needs a two-player game.*fit it: .*muzero"):
        ww.train("CartPole-v1", "alphazero", out=tmp_path)
    with pytest.raises(ww.WorldwrightError, match=r"can be copied.*save_state.*fit it: muzero\."):
        ww.train(Unsaveable, "alphazero", out=tmp_path)
    assert not compilations
    assert [choose_agent(resolve(game).spec)[0] for game in ("ConnectFour-v0", Nim, Unsaveable)] == [
        "alphazero"
    ] * 2 + ["muzero"]


def stored(rewards, terminated, ended, passed, random_move):
    def column(values, kind=np.float32):
        return np.array(values, kind)[:, None]

    count = len(rewards)
    extras = SearchExtras(
        np.zeros((count, 1, 2), np.float32),
        column([0.5] * count),
        column(random_move, bool),
        column(passed, bool),
        column([0.25] * count),
    )
    steps = Experience(
        None,
        column([0] * count, np.int32),
        column(rewards),
        column(terminated, bool),
        None,
        column([1] * count, bool),
        extras,
    )
    return Replay.empty(jax.tree.map(lambda x: x[0, 0], steps), 1, 8, 8).add(
        Rollout(steps, column(ended, bool), np.zeros(count, bool))
    )


def test_outcomes_are_seen_by_the_player_to_move_and_unfinished_games_are_masked():
    # A game won at its fourth move, the second being a double one; a game cut off; and one under way.
    replay = stored(
        [0, 0, 0, 1, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0, 0, 0], [0, 0, 0, 1, 0, 1, 0, 0], [1, 0, 1, 1, 1, 1, 1, 1], [0] * 8
    )
    outcomes, known = jax.jit(AlphaZero(search_share=0)._value_targets)(replay)
    assert outcomes[:4].tolist() == [1, -1, -1, 1]
    assert known.tolist() == [True] * 4 + [False] * 4


def test_muzeros_targets_bootstrap_at_a_cut_and_absorb_after_an_end():
    replay = stored([1] * 8, [0, 0, 1, 0, 0, 0, 0, 0], [0, 0, 1, 0, 1, 0, 0, 0], [0] * 8, [0, 0, 0, 0, 0, 0, 1, 0])
    agent = MuZero(gamma=0.5, n_step=2, unroll=2)
    values = jax.jit(agent._value_targets)(replay)
    assert values.tolist() == [1.625, 1.5, 1, 1.5625, 1.125, 1.25, 0.5, 1.125]
    wanted = jax.jit(agent._unroll_targets)(replay, jnp.array([2, 4]), values, jnp.zeros((3, 2)))
    assert wanted.known.T.tolist() == [[True, True, True], [True, False, False]]
    assert (wanted.value[:, 0].tolist(), wanted.reward[:, 0].tolist()) == ([1, 0, 0], [1, 0, 0])


def test_two_hot_classes_keep_a_number():
    numbers = np.array([-100, -1, -0.01, 0, 0.3, 3, 110], np.float32)
    back = jax.jit(lambda x: (unsquash(squash(x)), expected_value(jnp.log(two_hot(x, 51)))))(numbers)
    np.testing.assert_allclose(back, [numbers] * 2, rtol=1e-4, atol=1e-5)


def test_a_board_gets_a_convolution_and_its_policy_exports(tmp_path):
    game = ww.make("ConnectFour-v0")
    spec = resolve(game).spec
    policy = AlphaZero(hidden=(16,))._new_policy(spec, np.random.default_rng(0))
    assert policy.network.torso.convolution.weight.shape == (4 * 4 * 2, 64)
    assert AlphaZero().default_steps(spec) == 3 * AlphaZero._default_steps
    assert board_shape(ww.make("TicTacToe-v0").observation_space) is None
    assert board_shape(spaces.Box(0, 1, (3, 9, 9))) == (3, 9, 9)
    policy.export(tmp_path / "policy.onnx")
    seen = ww.rollout(game, seed=1, jit=True).observations
    inputs = {f"obs.{name}": part[:-1] for name, part in seen.items()}
    actions = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, inputs)[0]
    assert actions.tolist() == jax.vmap(policy)(seen)[:-1].tolist()
