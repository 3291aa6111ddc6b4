"""Foundation's recorded episodes, and the small economies that the tests share."""

import copy
import gzip
import json
from pathlib import Path

import numpy as np

from worldwright.envs import economy

_RECORDED = json.loads(gzip.decompress((Path(__file__).parent / "recorded" / "foundation.json.gz").read_bytes()))
_MORE = (
    Path(__file__).parents[1].parent / "shared" / "reference" / "economy"
)  # further episodes, where they are at hand
_RECORDED |= {f"cases/{file.stem}": json.loads(file.read_bytes()) for file in sorted(_MORE.glob("cases/*.json"))}
CASES = [name.removeprefix("cases/") for name in _RECORDED if name.startswith("cases/")]
NEARLY_BLIND = {"planner_gets_spatial_info": False, "mobile_agent_observation_range": 0}  # quick, for random play
FROM_FILE = "layout_from_file/simple_wood_and_stone"


def recorded(name):
    return copy.deepcopy(_RECORDED[name])


def options_of(record, folder):
    """A record's keywords, with its layout written to a file."""
    if "layout" not in record:
        return dict(record["config"])
    (folder / "layout.txt").write_text(record["layout"])
    return record["config"] | {"env_layout_file": str(folder / "layout.txt")}


def staged(case, folder):
    """The case's Python economy, whose reset applies the case's setup."""
    options, setup = options_of(case, folder), case["setup"]

    class Staged(economy.scenarios.get(options.pop("scenario_name"))):
        def reset_agent_states(self):
            super().reset_agent_states()
            for agent, own in zip(self.world.agents, setup["agents"], strict=True):
                agent.state["loc"] = own.get("loc", agent.loc)
                agent.inventory.update(own.get("inventory", {}))
            for row, col, owner in setup.get("houses", []):
                self.world.create_landmark("House", row, col, owner)

        def additional_reset_steps(self):
            for agent, own in zip(self.world.agents, setup["agents"], strict=True):
                agent.state.update(own.get("state", {}))
            super().additional_reset_steps()

    env = Staged(**options)
    env.completions = setup.get("completions", 0)
    if "saez_buffer" in setup:
        env.get_component("PeriodicTax").get_local_saez_buffer().extend(setup["saez_buffer"])
    return env


def assert_close(got, wanted, tolerance=1e-6, where="", whole=True):
    """Nested dicts and lists of numbers agree. None stands for NaN. Unless `whole`, `got` may have more keys."""
    if isinstance(wanted, dict):
        assert set(got) == set(wanted) if whole else set(got) >= set(wanted), (where, set(got) ^ set(wanted))
        for key, part in wanted.items():
            assert_close(got[key], part, tolerance, f"{where}/{key}", whole)
    elif isinstance(wanted, list) and wanted and isinstance(wanted[0], dict):
        for i, (own, part) in enumerate(zip(got, wanted, strict=True)):
            assert_close(own, part, tolerance, f"{where}/{i}", whole)
    elif isinstance(wanted, str):
        assert got == wanted, where
    else:
        got, wanted = np.array(got, float), np.array(wanted, float)
        assert got.shape == wanted.shape, where
        assert np.allclose(got, wanted, tolerance, tolerance, equal_nan=True), (where, got, wanted)


def assert_same_mean(values, wanted, where=""):
    """The mean of `values` is within four standard errors of a record's, or of another sample's."""
    if not isinstance(wanted, dict):
        wanted = {"mean": np.mean(wanted), "se": np.std(wanted, ddof=1) / len(wanted) ** 0.5}
    error = np.hypot(wanted["se"], np.std(values, ddof=1) / len(values) ** 0.5)
    assert abs(np.mean(values) - wanted["mean"]) <= 4 * error + 1e-5, (where, np.mean(values), wanted)


def legal_actions(env, obs, rng):
    """Each agent of a Python economy picks uniformly among its unmasked actions."""
    actions = {}
    for agent in env.all_agents:
        scores = obs[str(agent.idx)]["action_mask"]
        scores = scores * (1 + rng.random(len(scores)))
        parts = np.split(scores, np.cumsum(agent.action_spaces)[:-1]) if agent.multi_action_mode else None
        actions[str(agent.idx)] = [int(part.argmax()) for part in parts] if parts else int(scores.argmax())
    return actions


def small(*components, **options):
    """The keywords of a crowded economy on a generated map."""
    named = [(entry, {}) if isinstance(entry, str | type) else entry for entry in components]
    usual = {"scenario_name": "uniform/simple_wood_and_stone", "n_agents": 3, "world_size": [6, 7]}
    if "scenario_name" not in options:
        usual |= {"starting_wood_coverage": 0.15, "starting_stone_coverage": 0.15, "gradient_steepness": 1}
        usual |= {"wood_clumpiness": 0, "stone_clumpiness": 0}
    return usual | {"components": named, "episode_length": 20} | options


def build_small(*components, **options):
    return economy.make_env_instance(**{"seed": 0} | small(*components, **options))
