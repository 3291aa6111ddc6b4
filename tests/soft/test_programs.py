"""Programs written for Evolution Gym and jax-evogym.

evogym_programs.npz holds what benchmarks/soft/soft_programs.py recorded from EvoGym 2.0.0.
"""

from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from evogym_reference import load_trace
from PIL import Image

import worldwright as ww
from worldwright.agents import PPO
from worldwright.envs import soft
from worldwright.envs.soft.sinking import depths
from worldwright.wrappers import FrameStack

EXAMPLES = Path(__file__).parents[2] / "examples" / "evogym_tasks.py"
RECORDED = Path(__file__).with_name("evogym_programs.npz")


def flat_world(**objects):
    world = soft.EvoWorld()
    world.add_from_array("ground", np.full((1, 40), soft.FIXED), 0, 0)
    for name, (body, x) in objects.items():
        world.add_from_array(name, body, x, 1)
    return world


@pytest.mark.parametrize("name", ["Stairs", "Topple", "Porters"])
def test_a_task_on_evogymbase_gives_evogyms_numbers_in_every_episode(name):
    with np.load(RECORDED) as file:
        recorded = {key.partition("/")[2]: file[key] for key in file if key.startswith(name)}
    env = ww.make(f"{EXAMPLES}:{name}")
    for _ in range(2):
        first, steps = env.reset()[0], [env.step(action) for action in recorded["actions"].repeat(5, axis=0)]
        found = {
            "observations": np.array([first, *(step[0] for step in steps)])[::4],
            "rewards": [step[1] for step in steps],
            "positions": env.pos_at_time(40),
            "velocities": env.vel_at_time(20),
        }
        for key, values in found.items():
            np.testing.assert_allclose(values, recorded[key], rtol=0, atol=1e-8, err_msg=key)


@pytest.mark.parametrize("name", ["Stairs", "Topple", "Porters"])
def test_a_task_on_evogymbase_is_checked_and_trained(name, tmp_path):
    source = type(name, (type(ww.make(f"{EXAMPLES}:{name}")),), {"max_steps": 6})
    ww.check(source, effort=0.1).assert_ok()
    agent = PPO(num_envs=2, rollout_steps=8, epochs=1, minibatches=1, hidden=(4,))
    run = ww.train(source, agent, 16, out=tmp_path, eval_episodes=1, check=False, progress=False, workers=0)
    assert run.evaluation.mean_length == 6


def test_any_robot_that_folds_up_stops_the_step():
    trace = load_trace("unstable")
    for other in ("a", "z"):
        sim = soft.EvoSim(flat_world(robot=(trace["body"], 1), **{other: ([[3, 4]], 20)}))
        unstable = [sim.set_action("robot", action) or sim.step() for action in trace["actions"]]
        assert (unstable.index(True), sim.get_time()) == (len(unstable) - 1,) * 2


def test_an_action_holds_until_the_next_and_time_can_be_turned_back():
    sims = held, repeated = [soft.EvoSim(flat_world(robot=([[0, 4], [3, 1]], 1))) for _ in range(2)]
    for sim in sims:
        sim.set_action("robot", [[1.5], [0.7]])
    for _ in range(5):
        repeated.set_action("robot", [1.5, 0.7])
        held.step(), repeated.step()
    held.revert(2)
    assert (held.get_time(), held.get_actuator_indices("robot").tolist()) == (2, [1, 2])
    for _ in range(3):
        held.step()
    assert (held.pos_at_time(5) == repeated.pos_at_time(5)).all()
    assert np.ptp(held.object_pos_at_time(5, "robot")[1]) > 2.05


def test_bad_input_is_named():
    env = soft.EvoGymBase(flat_world(robot=([[3, 4]], 1), box=([[1]], 5)))
    for attempt, message in [
        (lambda: env.step({"robott": [1, 1]}), "no robot named 'robott'. Did you mean 'robot'"),
        (lambda: env.step({"box": [1]}), "no robot named 'box'. That object has no actuator"),
        (lambda: env.step({"robot": [1, 1, 1]}), "for 'robot' needs 2 numbers, one for each actuator, but has 3"),
        (lambda: env.step(np.ones(2)), "takes actions by robot"),
        (lambda: env.get_pos_com_obs("boxx"), "no object named 'boxx'"),
        (lambda: env.default_viewer.track_objects("boxx"), "no object named 'boxx'"),
        (lambda: env.pos_at_time(1), "no time 1. Give a whole number of steps from 0 to 0"),
        (lambda: env.object_vel_at_time(-1, "box"), "no time -1"),
        (lambda: env.default_viewer.render("gif"), "but is 'gif'"),
        (lambda: env.default_viewer.set_tracking_settings(lock_x=True), "lock_x must be a number"),
        (lambda: soft.WalkerV0(render_options={"hide_gird": True}), "Did you mean 'hide_grid'"),
    ]:
        with pytest.raises(ww.WorldwrightError, match=message):
            attempt()
    assert env.get_time() == 0


def test_worlds_and_objects_can_be_edited(tmp_path, capsys):
    world, thing = soft.EvoWorld(), soft.WorldObject.from_array("ell", [[1, 0], [3, 4]])
    thing.translate(1, 1)
    world.add_object(thing)
    (twin := thing.copy()).rename("twin")
    twin.set_pos(4, 0)
    world.add_object(twin)
    with pytest.raises(ww.WorldwrightError, match="'twin' overlaps 'ell'"):
        world.move_object("twin", 2, 1)
    world.translate_object("twin", -1, 0)
    world.pretty_print()
    rows = ["", "2 | . R . . . . ", "1 | . H V R . . ", "0 | . . . H V . ", "   -------------", "    0 1 2 3 4 5 "]
    assert capsys.readouterr().out.splitlines() == rows
    assert (world.grid_size.x, world.grid_size.y, thing.grid.tolist()) == (6, 3, [[3, 4], [1, 0]])
    assert (world.remove_object("ell").get_pos(), list(world.objects)) == ((1, 1), ["twin"])
    world.to_json(file := tmp_path / "twin.json")
    (loaded := soft.WorldObject()).load_from_json(file)
    assert (loaded.get_name(), loaded.get_pos(), loaded) == ("twin", (3, 0), world.objects["twin"])


def test_moving_an_object_changes_later_tasks_and_no_earlier_one():
    world = flat_world(box=([[1]], 9))
    before = soft.WalkerV0(terrain=world)
    world.objects["box"].translate(3, 0)
    lefts = [
        env._init_sim_state.positions[env.object_points("box")].min(axis=0)[0]
        for env in (before, soft.WalkerV0(terrain=world))
    ]
    assert lefts == pytest.approx([0.9, 1.2])


def test_the_viewer_draws_what_it_is_pointed_at():
    sim = soft.EvoSim(flat_world(robot=([[3]], 30)))
    viewer, orange = soft.EvoViewer(sim, pos=(31, 2), view_size=(8, 4), resolution=(80, 40)), [232, 142, 48]
    assert viewer.render("img")[25, 35].tolist() == orange
    bare = viewer.render("rgb_array", hide_background=True, hide_grid=True, hide_edges=True, hide_voxels=True)
    assert (bare.shape, bare.min()) == ((40, 80, 3), 255)
    viewer.set_pos((0, 0))
    viewer.track_objects("robot")
    assert viewer.render("img")[20, 40].tolist() == orange
    viewer.set_tracking_settings(lock_x=28, lock_width=8.0)
    assert viewer.render("img")[20, 65].tolist() == orange
    assert (viewer.pos, viewer.view_size) == ((28, 1.5), (8, 4))


def test_the_screen_modes_open_a_window(screen):
    env = soft.EvoGymBase(flat_world(robot=([[3]], 1)), "screen")
    env.step({"robot": [1.0]})
    window = env.default_viewer._window
    assert (env.render(), window.is_open) == (None, True)
    env.close()
    assert not window.is_open


def test_the_built_in_tasks_take_evogyms_render_arguments():
    frames = []
    for options in ({}, {"hide_voxels": True}):
        env = gymnasium.make("worldwright/Walker-v0", body=[[3, 4]], render_mode="img", render_options=options)
        env.reset()
        frames.append(env.render())
    assert [(frame == [232, 142, 48]).all(axis=2).any() for frame in frames] == [True, False]
    assert env.unwrapped.env.obs_dim == 14


def test_a_scanned_rollout_is_drawn_up_to_its_end(tmp_path):
    env = soft.WalkerV0([[3, 4]], max_steps=22)
    _, outputs = jax.lax.scan(soft.make_render_episode_step(env), env.reset()[1], jnp.full((40, 2), 1.6))
    counts = {4: {}, 11: {"real_time": False, "frame_skip": 2}, 3: {"target_frames": 3}, 2: {"fps": 25}}
    for count, settings in counts.items():
        config = soft.RenderConfig(width=120, height=60, **settings)
        frames = soft.render_episode(outputs, env.render_info, config)
        assert (len(frames), frames[0].size) == (count, (120, 60))
    path = soft.save_gif(frames, tmp_path / "new" / "walk.gif", config)
    with Image.open(path) as gif:
        assert (path, gif.n_frames, gif.info["duration"]) == (str(tmp_path / "new" / "walk.gif"), 2, 40)


class Bare(NamedTuple):
    sim_state: Any
    done: Any


class Stretch(soft.EvoGymBaseEnv):
    def __init__(self, width: float):
        super().__init__("Walker-v0.json", [[3, 4]], 1, 1, max_steps=6)
        self.width = width

    def reset(self):
        return self._init_sim_state.positions.ravel(), Bare(self._init_sim_state, jnp.bool_(False))

    def step(self, state, action):
        sim = self.simulate(state.sim_state, action)[0]
        done = state.done | (jnp.ptp(sim.positions[:, 0]) > self.width)
        return sim.positions.ravel(), Bare(sim, done), jnp.where(state.done, 0.0, sim.positions[0, 0]), done


def test_a_state_needs_only_sim_state_and_done():
    for wrap in (lambda env: env, lambda env: FrameStack(env, 2)):
        ended, cut = (ww.rollout(wrap(Stretch(w)), actions=np.full((9, 2), 1.6), jit=True) for w in (0.205, 9.0))
        assert (len(ended) < 6, ended.terminated, len(cut), cut.terminated, cut.truncated) == (
            True,
            True,
            6,
            False,
            True,
        )
    ww.check(Stretch(9.0), effort=0.1).assert_ok()


def test_depth_is_the_distance_to_the_open_air():
    world = flat_world(robot=([[3]], 1), wall=(np.full((3, 5), soft.FIXED), 10))
    built = soft.instantiate_world(soft.compile_world_template(world))
    # At rest, in the floor, under the plane, in the wall's side, and far past the terrain.
    shifts = np.array([[0, 0], [0, -0.7], [0, -1.5], [8.4, 1], [500, -0.5]])
    positions = np.asarray(built.sim_state.positions)[None] + 0.1 * shifts[:, None]
    assert depths(built.render_info, positions) == pytest.approx([0, 0.7, 1.5, 0.4, 0], abs=0.01)
