import copy
import json
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import ImageGrab
from worlds import play

import worldwright as ww
from worldwright.envs import maze
from worldwright.envs.maze import Maze2D, Maze2DEnv

TRACES = Path(__file__).parents[3] / "shared" / "reference" / "maze" / "traces.json"
EAST = np.float32([1, 0])
LINE = {"maze_size": (1, 3), "start_pos": [(0.5, 0.5)], "goal_pos": [(1.05, 0.5)]}


@pytest.mark.skipif(not TRACES.exists(), reason="needs the recorded episodes")
@pytest.mark.parametrize("terminate", [False, True])
def test_recorded_episodes_replay(terminate):
    recorded = json.loads(TRACES.read_text())
    near = lambda value: pytest.approx(value, abs=recorded["tolerance"])  # noqa: E731
    for trace in recorded["traces"]:
        env = Maze2DEnv(**trace["kwargs"], terminate_on_goal=terminate)
        obs, info = env.reset(seed=0)
        assert ({name: near(value) for name, value in trace["reset"].items()}, info) == (obs, {})
        for step in trace["steps"]:
            obs, reward, terminated, truncated, info = env.step(np.float32(step["action"]))
            found = [*obs["observation"], reward, info["dist_to_goal"]]
            assert found == near([*step["observation"], step["reward"], step["dist_to_goal"]])
            flags = (terminate and step["is_success"], step["truncated"], step["is_success"])
            assert (terminated, truncated, info["is_success"]) == flags
            if terminated:
                break


def clearance(layout, cell, points):
    """Each point's distance to the nearest wall, by brute force."""
    centres = (np.argwhere(layout)[:, ::-1] + 0.5) * cell
    return np.linalg.norm(np.maximum(abs(points[..., None, :] - centres) - cell / 2, 0), axis=-1).min(-1)


@pytest.mark.parametrize(("speed", "cell"), [(1, 1), (1.5, 0.35), (3.2, 1), (15, 1), (400, 0.5), (7, 0.08)])
def test_at_any_speed_the_disc_never_enters_or_crosses_a_wall(speed, cell):
    # Rooms that touch only at corners, or lie one wall apart: leaving one's own is crossing a wall.
    rooms = np.random.default_rng(0).random((5, 5)) < 0.3
    rooms |= np.indices((5, 5)).sum(0) % 2 == 1
    scale = 1 if cell > 0.3 else 6
    layout = np.kron(rooms, np.ones((scale, scale), int))
    starts = (np.argwhere(~rooms)[:, ::-1] + 0.5) * cell * scale
    env = Maze2D(layout, cell_size=cell, start_pos=starts, goal_pos=starts, max_velocity=speed, terminate_on_goal=False)
    actions = np.random.default_rng(1).uniform(-2, 2, (40, 100, 2)).repeat(5, axis=0) * speed
    first, steps = play(ww.batch(env, 100), actions)
    path = steps.final_obs["observation"]
    assert clearance(layout, cell, path[::7]).min() > 0.15 - 1e-5
    assert (path // (cell * scale) == first["observation"] // (cell * scale)).all()
    assert np.ptp(path, axis=0).mean() > 0.01


def test_a_fast_disc_covers_its_whole_move_in_the_open():
    env = Maze2D(maze_size=(1, 9), start_pos=[(0.5, 0.5)], goal_pos=[(8.5, 0.5)], max_velocity=15)
    assert ww.rollout(env, actions=[[99, 0]], jit=True).observations["observation"][1] == pytest.approx(
        [2, 0.5], abs=1e-5
    )


def test_goals_are_uniform_and_starts_are_uniform_among_those_far_enough():
    obs = ww.batch(Maze2D(maze_size=(1, 4), goal_radius=1.2), 12_000).reset(jax.random.key(0))[0]
    pairs = np.histogram2d(obs["desired_goal"][:, 0], obs["observation"][:, 0], 4, [(0, 4)] * 2)[0] / 3000
    np.testing.assert_allclose(pairs, [[0, 0, 0.5, 0.5], [0, 0, 0, 1], [1, 0, 0, 0], [0.5, 0.5, 0, 0]], atol=0.05)


def test_different_layouts_of_one_size_share_a_batch():
    layouts = [maze.create_random_maze(9, 7, seed, loops=seed / 4) for seed in range(4)]
    actions = np.random.default_rng(0).uniform(-1, 1, (30, 4, 2)).repeat(10, axis=0)
    _, steps = play(ww.batch([Maze2D(layout, max_episode_steps=20) for layout in layouts]), actions)
    for row, layout in enumerate(layouts):
        assert clearance(layout, 1, steps.obs["observation"][:, row]).min() > 0.1499
        assert clearance(layout, 1, steps.obs["desired_goal"][:, row]).min() >= 0.5


@pytest.mark.parametrize("seed", range(10))
def test_random_mazes_are_connected_and_repeat(seed):
    from scipy.ndimage import label

    width, height = np.random.default_rng(seed).integers(3, 30, 2)
    layout, looped = (maze.create_random_maze(width, height, seed, loops) for loops in (0, 0.5))
    np.testing.assert_array_equal(layout, maze.create_random_maze(width, height, seed))
    free = layout == 0
    assert (free[1:] & free[:-1]).sum() + (free[:, 1:] & free[:, :-1]).sum() == free.sum() - 1  # a tree
    for one in (layout, looped):
        assert (one.shape, label(one == 0)[1], one[[0, -1]].all(), one[:, [0, -1]].all()) == ((height, width), 1, 1, 1)


def test_the_builders():
    rows = ["".join(".#"[cell] for cell in row) for row in maze.create_simple_maze()]
    assert rows[2:6] == ["#.....#..#", "#.###.##.#", "#.....#..#", "#........#"]
    assert (maze.create_simple_maze(9) == maze.create_corridor_maze(9, 9)).all()
    assert (maze.create_corridor_maze().shape, maze.create_medium_maze().sum()) == ((5, 20), 38)


@pytest.mark.parametrize("text", ["#.\n..", "#.\r\n..\r\n\r\n", "\ufeff#. \n..\n", "\n   #.\n   ..\n  ", ["#.", ".."]])
def test_text_as_people_save_it_gives_the_same_maze(text):
    assert Maze2D(text).walls.tolist() == [[True, False], [False, False]]


@pytest.mark.parametrize(("id", "limit"), [("Simple", 500), ("Medium", 500), ("Corridor", 1000)])
def test_each_id_has_one_limit_and_passes_gymnasiums_checker(id, limit):
    def length(env):
        env.reset(seed=0)
        return next(n for n in range(1, 2000) if env.step(0 * EAST)[3])

    name = f"Maze2D-{id}-v0"
    assert length(gymnasium.make(f"worldwright/{name}")) == ww.make(name).max_steps == limit
    assert length(gymnasium.make(f"worldwright/{name}", max_episode_steps=1200)) == 1200
    env = gymnasium.make(f"worldwright/{name}").unwrapped
    assert isinstance(env, Maze2DEnv)
    check_env(env, skip_render_check=True)


@pytest.mark.parametrize("dense", [False, True])
def test_compute_reward_gives_the_steps_rewards_singly_and_in_batches(dense):
    env = Maze2DEnv(**LINE, dense_reward=dense, terminate_on_goal=False)
    env.reset()
    obs, rewards, *_, infos = zip(*[env.step(EAST) for _ in range(12)], strict=True)
    goals = [np.array([o[name] for o in obs]) for name in ("achieved_goal", "desired_goal")]
    assert env.compute_reward(*goals, infos) == pytest.approx(rewards, abs=1e-6)
    assert env.compute_reward(goals[0][3], goals[1][3], infos[3]) == pytest.approx(rewards[3], abs=1e-6)
    assert dense or sum(rewards) == 6
    assert not env.compute_terminated(*goals, infos).any()
    assert Maze2DEnv(**LINE).compute_terminated(*goals, infos).tolist() == [info["is_success"] for info in infos]
    assert not env.compute_truncated(*goals, infos).any()


def test_a_custom_reward_serves_both_faces():
    def eastward(achieved, desired, info):
        return achieved[..., 0]

    assert ww.rollout(Maze2D(**LINE, reward_fn=eastward), actions=[EAST]).rewards == pytest.approx([0.6])
    env = Maze2DEnv(**LINE, reward_fn=lambda achieved, desired, info: 7.0 if info["is_success"] else -1.0)
    env.reset()
    env.step(EAST)
    twin = copy.deepcopy(env)
    assert [env.step(EAST)[1] for _ in range(3)] == [twin.step(EAST)[1] for _ in range(3)] == [-1, 7, 0]
    assert env.compute_reward(None, None, {"is_success": True}) == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"maze_layout": [[0, 0], [0]]}, "Row 1 of the maze has 1 cells, but row 0 has 2"),
        ({"maze_layout": "..\n.\n"}, "Row 1 of the maze has 1 cells"),
        ({"maze_layout": "..\n\n.."}, "Row 1 of the maze is blank"),
        ({"maze_layout": "..\n.x"}, "Row 1, column 1 of the maze is 'x'"),
        ({"maze_layout": np.array([[0, 2]])}, "Row 0, column 1 of the maze is 2"),
        ({"maze_layout": []}, "empty"),
        ({"maze_layout": " \n"}, "empty"),
        ({"maze_layout": [[]]}, "Row 0"),
        ({"maze_layout": [[1, 1]]}, "all walls"),
        ({"maze_layout": np.zeros((2000, 2))}, "limit is 1000"),
        ({"maze_layout": "#..", "start_pos": [(1.1, 0.5)]}, r"start \(1.1, 0.5\) overlaps a wall"),
        ({"maze_layout": maze.create_medium_maze(), "cell_size": 0.25}, r"start \(0.375, 0.375\) overlaps"),
        ({"start_pos": [(0.1, 5)]}, r"start \(0.1, 5\) does not put the whole disc inside"),
        ({"goal_pos": [(1, 1), (11, 5)]}, r"goal \(11, 5\) is outside"),
        ({"maze_layout": "#..", "goal_pos": [(0.5, 0.5)]}, r"goal \(0.5, 0.5\) is inside a wall"),
        ({"start_pos": [(2, 2)], "goal_pos": [(5, 5), (2, 2)]}, r"goal \(2, 2\) has no start farther"),
        ({"start_pos": []}, "must be a list of points"),
        ({"dt": 0}, "dt must be a positive number"),
        ({"render_mode": "ansi"}, "cannot render as 'ansi'"),
    ],
)
def test_a_faulty_maze_is_refused_by_row_or_point(arguments, message):
    with pytest.raises(ValueError, match=message):
        Maze2DEnv(**arguments)


def test_a_faulty_action_is_refused_and_moves_nothing():
    env = Maze2DEnv(**LINE)
    env.reset()
    for action, message in ((0.5, r"shape \(\)"), ([np.nan, 0], "holds a NaN")):
        with pytest.raises(ValueError, match=message):
            env.step(action)
    assert env.step(EAST)[0]["observation"] == pytest.approx([0.6, 0.5])


def test_frames_have_no_seams_and_show_plans_until_reset():
    env = Maze2DEnv("#######\n#.....#\n#######", start_pos=[(1.5, 1.5)], goal_pos=[(5.5, 1.5)], render_mode="rgb_array")
    env.reset()
    plain, at = env.render(), lambda x, y: (int(y * 600 / 7), int(x * 600 / 7))
    assert plain.shape == (600, 600, 3)
    assert (plain[:84] == 50).all()
    assert (plain[:255, :84] == 50).all()
    assert [plain[at(x, 1.5)].tolist() for x in (1.5, 3, 5.5)] == [[200, 50, 50], [255] * 3, [50, 200, 50]]
    plan = {"trajectory": [(1.5, 1.5), (4, 1.5)], "color": (0, 0, 255)}
    env.set_plans([plan, {"trajectory": []}])
    env.step(EAST)
    assert env.render()[at(3, 1.5)].tolist() == pytest.approx([155, 155, 255], abs=1)
    env.reset()
    np.testing.assert_array_equal(env.render(), plain)
    env.set_plans([plan, {"trajectory": [(1.52, 1.5)]}])
    np.testing.assert_array_equal(env.render(), plain)
    with pytest.raises(ValueError, match="Plan 0 must be a dict"):
        env.set_plans([{"trajectory": [1, 2, 3]}])
    assert Maze2DEnv().render() is None


def test_the_window_follows_the_disc(screen):
    def disc():
        return np.argwhere((np.array(ImageGrab.grab(xdisplay=screen))[..., :3] == (200, 50, 50)).all(-1)).mean(0)

    env = Maze2DEnv(**LINE, render_mode="human")
    env.reset()
    before = disc()
    env.step(-EAST)
    moved = disc() - before
    env.close()
    assert moved == pytest.approx([0, -20], abs=1)
