"""Economies under the library's checker, trainer, exports and pictures."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from economy_cases import build_small, legal_actions, small
from pettingzoo.test import parallel_api_test, parallel_seed_test
from PIL import Image

import worldwright as ww
from worldwright.agents import PPO
from worldwright.agents.networks.features import feature_shapes, features_of
from worldwright.agents.networks.grids import with_marks_of
from worldwright.cli import main
from worldwright.core.spaces.stored import space_from_json, space_to_json
from worldwright.envs import economy

TAX = ("PeriodicBracketTax", {"period": 5})
EVERYTHING = ("Build", "ContinuousDoubleAuction", "Gather", TAX)
NESTED = {"flatten_observations": False, "flatten_masks": False, "collate_agent_step_and_reset_data": True}


@pytest.fixture
def starter(tmp_path, monkeypatch):
    monkeypatch.setattr(economy.components, "_classes", dict(economy.components._classes))
    main(["new", str(tmp_path / "bank.py"), "--style", "component"])
    return tmp_path / "bank.py"


@pytest.mark.parametrize("options", [{}, NESTED | {"multi_action_mode_agents": True}])
def test_the_pettingzoo_export_passes_its_tests_and_truncates(options):
    def export():
        return ww.to_pettingzoo(build_small(*EVERYTHING, **options, seed=None, episode_length=6))

    parallel_api_test(env := export(), 8)
    parallel_seed_test(export, 8)
    env.reset(seed=0)
    for _ in range(6):
        obs, _, terminated, truncated, infos = env.step({a: env.action_space(a).sample() for a in env.agents})
    assert all(obs[agent] in env.observation_space(agent) for agent in env.possible_agents)
    assert (set(terminated.values()), set(truncated.values()), env.agents) == ({False}, {True}, [])
    assert infos["p"]["social/productivity"] == env.env.metrics["social/productivity"]


def test_a_seed_winds_history_back():
    env = ww.to_pettingzoo(build_small("Gather", energy_warmup_constant=2, episode_length=1))
    costs = [(env.reset(seed=seed), env.step({}))[1][4]["p"]["labor/weighted_cost"] for seed in (0, None, 0)]
    assert costs[0] == costs[2] < costs[1]


def test_the_starter_passes_its_own_tests(starter):
    scope = {"__file__": str(test := starter.with_name("test_bank.py"))}
    exec(test.read_text(), scope)
    assert [run() for name, run in scope.items() if name.startswith("test_")] == [None, None]


def test_the_checker_finds_a_component_that_forgets_to_reset():
    class Hoard(economy.WealthRedistribution):
        name, steps = "Hoard", 0

        def component_step(self):
            self.steps += 1

        def generate_observations(self):
            return {agent.idx: {"steps": self.steps} for agent in self.world.agents}

    report = ww.check(lambda: build_small("Gather", Hoard, mobile_agent_observation_range=1), effort=0.02)
    assert "reset-leak" in [finding.kind for finding in report.faults]


def test_workers_and_planner_train_together_and_metrics_reach_the_report(starter, tmp_path):
    agent = PPO(num_envs=1, rollout_steps=200, epochs=1, minibatches=1, hidden=(8,))
    options = {"episode_length": 400, "mobile_agent_observation_range": 1}  # longer than a batch's trial
    run = ww.train(
        starter, agent, 400, out=tmp_path / "run", env_args=options, eval_episodes=0, progress=False, check=False
    )
    assert run.metrics[-1]["final/Bank/interest_paid"] > 0
    assert min(run.metrics[-1][f"kl/{group}"] for group in ("worker", "planner")) >= 0
    assert "Bank/interest_paid" in run.report.read_text()


class Lottery(economy.BaseComponent):
    """It draws from `np.random` now and then, as a component written for Foundation may."""

    name, agent_subclasses, required_entities = "Lottery", ("BasicMobileAgent",), ()

    def get_n_actions(self, agent_cls_name):
        return None

    def get_additional_state_fields(self, agent_cls_name):
        return {}

    def component_step(self):
        if self.world.timestep == 29:
            self.world.agents[0].inventory["Coin"] += np.random.random()

    def generate_observations(self):
        return {}


def test_an_economy_with_components_of_ones_own_compiles_to_the_same_episodes(starter):
    options = {"episode_length": 30, "components": [("Build", {}), ("Gather", {}), ("Bank", {}), (Lottery, {})]}

    def play(envs):
        (obs, state), rng, steps = envs.reset(jax.random.key(1)), np.random.default_rng(0), []
        for _ in range(70):
            moves = (rng.uniform(1, 2, (2, 3, 8)) * obs["worker"]["action_mask"]).argmax(axis=-1)
            state, step = envs.step(state, {"worker": moves, "planner": rng.integers(4, size=(2, 1, 1))})
            obs = step.obs
            steps.append(jax.tree.leaves((step.obs, step.reward, step.info["Bank/interest_paid"])))
        assert envs.compiled == bool(envs.compilation)
        return np.concatenate([np.ravel(leaf) for leaves in steps for leaf in leaves])

    compiled, interpreted = (ww.batch(ww.make(starter, **options), 2, workers=0, compile=x) for x in (True, False))
    np.testing.assert_allclose(play(compiled), play(interpreted), 1e-6, 1e-9)
    assert compiled.compiled


def test_a_network_takes_maps_by_zones_unless_its_run_did_not():
    space = ww.to_pettingzoo(build_small("Gather", mobile_agent_observation_range=3)).observation_space("0")
    things, people = np.zeros(space["world-map"].shape, np.float32), np.zeros(space["world-idx_map"].shape, np.int16)
    things[0, 3, 4] = things[0, 0, 3] = things[0, 1, 3] = 1  # just to the right, and three and two cells up
    people[1, 3, 3], people[1, 4, 3] = 1, 4  # the observer, and another just below
    zones = features_of(space["world-map"], things).measurements.reshape(-1, 5, 5)  # by column, then row
    assert (zones[0, 3, 2], zones[0, 2, 0], zones.sum()) == (1, 1.5, 2.5)
    assert np.flatnonzero(features_of(space["world-idx_map"], people).measurements).tolist() == [25 + 2 * 5 + 3]
    stored = space_to_json(space)
    assert feature_shapes(space_from_json(stored)) == feature_shapes(space)
    for part in stored["spaces"].values():
        part.pop("pooled", None)
        part.pop("centred", None)
    assert feature_shapes(with_marks_of(space_from_json(stored), space)).measurements.size > things.size


def test_both_forms_have_the_same_spaces():
    compiled, python = economy.GatherTradeBuild(**small(*EVERYTHING)), ww.batch(build_small(*EVERYTHING), 1, workers=0)
    assert (compiled.groups, compiled.action_space) == (python.groups, python.action_space)
    assert compiled.observation_space == python.observation_space
    python.close()


def test_pictures_show_the_episode(tmp_path):
    env, rng = build_small(*EVERYTHING, starting_agent_coin=20, world_dense_log_frequency=4), np.random.default_rng(0)
    with pytest.raises(ValueError, match="force_dense_logging"):
        economy.plot_episode(env)
    obs = env.reset(force_dense_logging=True)
    env.get_agent(0).inventory["Wood"] = 9
    for _ in range(env.episode_length):
        obs = env.step(legal_actions(env, obs, rng))[0]
    coin, labor, trades, taxes = economy.plot_episode(env.previous_episode_dense_log).axes
    assert [line.get_ydata()[-1] for line in coin.lines] == [env.metrics[f"endow/{i}/Coin"] for i in range(3)]
    assert labor.lines[0].get_ydata()[-1] == env.metrics["endogenous/0/Labor"]
    assert sum(len(points.get_offsets()) for points in trades.collections) == env.metrics["Trade/n_trades"]
    assert taxes.patches[-1].get_data().values[0] == pytest.approx(env.metrics["PeriodicTax/avg_bracket_rate/000"])
    economy.save_map_gif(env, tmp_path / "map.gif")
    with Image.open(tmp_path / "map.gif") as gif:
        gif.seek(5)
        assert (gif.n_frames, gif.size[::-1]) == (6, env.render().shape[:2])
        assert np.abs(np.asarray(gif.convert("RGB"), int) - env.render()).mean() < 3


def test_the_python_form_loads_neither_jax_nor_numba():
    program = "import sys, worldwright.envs.economy; assert not {'jax', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
