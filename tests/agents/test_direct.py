import csv

import gymnasium
import numpy as np
import pytest
from probe_worlds import ENDLESS, TEMPTING, Probes, PythonProbes
from trait_worlds import BothWays, Grid, Slider

import worldwright as ww
from worldwright.agents import MonteCarloAgent, QLearningAgent, SarsaAgent

KINDS = [QLearningAgent, SarsaAgent, MonteCarloAgent]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("env", [Grid(), BothWays(), "GridWorld-v0"])
def test_the_grid_is_crossed_in_eight_moves_after_500_episodes(kind, env):
    agent = kind(num_states=25, num_actions=4)
    history = agent.train(env=env, num_episodes=500)
    assert agent.evaluate(env=env, num_episodes=2) == 10 - 7
    assert history.epsilons[[0, 1, 499]] == pytest.approx([1, 0.995, 0.995**499])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("limit", [100, 2])
def test_limits_are_not_terminal_and_masks_hold(kind, limit):
    agent = kind(7, 3, learning_rate=0.3, discount_factor=0.8)
    history = agent.train(PythonProbes(Probes()), 1500, max_steps_per_episode=limit)
    assert agent.q_table[ENDLESS].max() == pytest.approx(5, abs=0.1)
    assert agent.q_table[TEMPTING] == pytest.approx([-1, -1, 0], abs=0.01)
    assert history.lengths.max() == min(limit, 4)


def test_q_learning_takes_the_cliffs_edge_and_sarsa_earns_more_while_exploring():
    settings = {"learning_rate": 0.5, "discount_factor": 1, "epsilon": 0.1, "epsilon_min": 0.1}
    bold, careful, env = (
        QLearningAgent(48, 4, **settings),
        SarsaAgent(48, 4, **settings),
        gymnasium.make("CliffWalking-v1"),
    )
    bold_online, careful_online = (a.train(env, 500, 1000).moving_average(300)[-1] for a in (bold, careful))
    assert bold.evaluate(env) == -13
    assert careful_online > bold_online + 10


def test_updates_by_hand():
    agent = QLearningAgent(2, 2, learning_rate=0.5, discount_factor=0.5, epsilon=0)
    assert {agent.select_action(0) for _ in range(30)} == {0, 1}  # ties are broken at random
    agent.q_table[1] = [4, 8]
    agent.update(0, 0, 1.0, 1, False)
    agent.update(0, 1, 1.0, 1, True)
    assert agent.q_table[0].tolist() == [2.5, 0.5]
    assert (agent.get_best_action(1), agent.get_best_action(1, mask=[1, 0])) == (1, 0)


def test_sarsa_takes_the_action_in_its_target():
    agent = SarsaAgent(2, 3, learning_rate=1, discount_factor=1)
    agent.q_table[1] = [10, 11, 12]
    for _ in range(20):
        agent.update(0, 0, 0.0, 1, False)
        assert agent.q_table[0, 0] == 10 + agent.select_action(1)


def test_monte_carlo_waits_for_the_end():
    agent = MonteCarloAgent(3, 1, learning_rate=1, discount_factor=0.5)
    agent.update(0, 0, 1.0, 1, False)
    assert not agent.q_table.any()
    agent.update(1, 0, 4.0, 2, True)
    assert agent.q_table.ravel().tolist() == [3, 4, 0]


def test_the_history(tmp_path, capsys):
    history = QLearningAgent(25, 4).train(Grid(), 5, verbose=True, print_every=2)
    assert capsys.readouterr().out.count("Episode") == 2
    assert history.mean_reward() == np.mean(history.returns)
    assert history.moving_average(2)[[0, 4]].tolist() == [history.returns[0], history.returns[3:].mean()]
    history.to_csv(tmp_path / "log.csv")
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert [float(row["return"]) for row in rows] == history.returns.tolist()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: QLearningAgent(0, 4), "num_states"),
        (lambda: QLearningAgent(10**12, 4), "GiB"),
        (lambda: QLearningAgent(5, 4, epsilon=2), "epsilon"),
        (lambda: QLearningAgent(24, 4).train(Grid(), 1), "24 states"),
        (lambda: QLearningAgent(25, 4).train(Grid(), 0), "num_episodes"),
        (lambda: SarsaAgent(25, 4).train(Slider(), 1), "DiscreteStateEnv.*Agents that fit it: ppo, ddpg"),
        (lambda: QLearningAgent(5, 4).update(-1, 0, 0.0, 0, False), "from 0 to 4"),
        (lambda: QLearningAgent(5, 4).update(0, 0, np.nan, 0, False), "finite"),
    ],
)
def test_bad_input(misuse, message):
    with pytest.raises(ww.WorldwrightError, match=message):
        misuse()
