"""A model and a config, against plain MuJoCo."""

import copy
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image

import worldwright as ww
from worldwright.cli import main
from worldwright.core.advance import advance
from worldwright.core.xla_options import UNOPTIMISED
from worldwright.envs.physics3d import ModelDefFromXML, Physics3dBatchedEnv, Physics3dEnv, Physics3dEnvConfig, _pictures

CART = """
<mujoco>
  <option timestep="0.01"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="cart">
      <joint name="rail" type="slide" axis="1 0 0" damping="0.5"/>
      <geom size="0.1" mass="1"/>
      <body name="pole">
        <joint name="pivot" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 0.1 0 -0.5" size="0.02" mass="0.2"/>
        <site name="tip" pos="0.1 0 -0.5"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor name="push" joint="rail" ctrlrange="-2 6"/><motor joint="pivot"/></actuator>
  <sensor><jointpos joint="rail"/><framelinvel name="speed" objtype="site" objname="tip"/></sensor>
</mujoco>
"""
TETRAHEDRON = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
quickly = jax.jit(lambda fn, *args: fn(*args), static_argnums=0, compiler_options=UNOPTIMISED)


class Swing(Physics3dEnvConfig):
    frame_skip, max_steps, reset_noise = 3, 6, 0.1
    limit, spread = 10.0, 0.5

    def reset_model(self, model, key):
        scale = 1 + self.spread * jax.random.uniform(key, minval=-1.0)
        return model.replace(body_mass=model.body_mass * scale, gravity=model.opt.gravity * scale)

    def reset(self, model, data, key):
        return data.replace(qvel=data.qvel.at[0].set(model.body("cart").mass), extra={"goal": 2.0})

    def pre_step(self, data):
        return data.joint("rail").qpos[0]

    def reward_and_done(self, model, data, memo, action, step):
        return (data.qpos[0] - memo) / model.dt + 100 * step, data.qpos[0] > self.limit

    def observe(self, model, data):
        tip = jnp.append(data.site("tip").xpos, data.sensor("speed").data)
        return {"state": jnp.append(data.qpos, data.qvel), "tip": tip, "goal": data.extra["goal"]}

    def info(self, model, data, memo, action, step):
        return {"push": data.actuator("push").ctrl}


def twin_of(env, world):
    """Plain MuJoCo in the state of one row."""
    model, world = copy.copy(env.model.mj_model), jax.device_get(world)
    data = mujoco.MjData(model)
    model.body_mass, model.opt.gravity = world.constants["body_mass"], world.constants["opt.gravity"]
    mujoco.mj_setConst(model, data)
    data.qpos, data.qvel = world.data.qpos, world.data.qvel
    return model, data


def seen_in(data):
    return np.concatenate([data.qpos, data.qvel, data.site("tip").xpos, data.sensor("speed").data])


def flat(obs):
    return np.concatenate([obs["state"], obs["tip"]], axis=-1)


@pytest.fixture(scope="module")
def batch():
    envs = Physics3dBatchedEnv(ModelDefFromXML(CART), Swing(), 3)
    return envs, *envs.reset(jax.random.key(0))


def test_each_row_is_mujoco_on_a_model_of_its_own(batch):
    envs, obs, state = batch
    worlds = jax.device_get(state.states.world)
    twins = [twin_of(envs.env, jax.tree.map(lambda x, row=row: x[row], worlds)) for row in range(3)]
    assert envs.action_space == spaces.Box(np.float32([-2, -np.inf]), np.float32([6, np.inf]))
    masses = worlds.constants["body_mass"][:, 1]
    assert len(set(masses)) == 3
    assert 0 < np.abs(obs["state"][:, :2]).max() <= 0.1
    np.testing.assert_array_equal(obs["state"][:, 2], masses)  # reset saw the new model
    for row, (model, data) in enumerate(twins):
        mujoco.mj_forward(model, data)
        np.testing.assert_allclose(flat(obs)[row], seen_in(data), atol=1e-6)
    for count, actions in enumerate(np.random.default_rng(0).uniform(-9, 9, (6, 3, 2)).astype(np.float32), 1):
        state, step = envs.step(state, actions)
        step = jax.device_get(step)
        for row, (model, data) in enumerate(twins):
            before, data.ctrl = data.qpos[0], actions[row]
            mujoco.mj_step(model, data, 3)
            np.testing.assert_allclose(flat(step.final_obs)[row], seen_in(data), rtol=1e-6, atol=1e-7)
            assert step.reward[row] == pytest.approx((data.qpos[0] - before) / 0.03 + 100 * count, abs=1e-4)
        np.testing.assert_array_equal(step.info["push"], actions[:, 0].clip(-2, 6))
        assert (step.truncated.tolist(), step.terminated.any()) == ([count == 6] * 3, False)
    assert not set(np.asarray(state.states.world.constants["body_mass"])[:, 1]) & set(masses)


def test_the_configs_numbers_change_without_compiling(batch, compilations):
    envs, _, state = batch
    actions = np.zeros((3, 2), np.float32)
    envs.step(envs.update(state, limit=9.0), actions)
    compilations.clear()
    assert envs.step(envs.update(state, limit=-9.0), actions)[1].terminated.all()
    again = ww.batch(Physics3dEnv(CART, Swing(limit=-9)), 3)
    assert again.step(again.reset(jax.random.key(1))[1], actions)[1].terminated.all()
    assert not [name for name in compilations if name in ("jit(_step)", "jit(_reset)")]


@pytest.mark.parametrize("bad", [np.nan, 1e9])
def test_a_row_that_blows_up_ends_and_is_counted(batch, bad):
    envs, obs, state = batch
    actions = np.zeros((3, 2), np.float32)
    calm = jax.device_get(envs.step(state, actions)[1])
    actions[1, 1] = bad
    state, step = envs.step(state, actions)
    step = jax.device_get(step)
    assert step.info["blown_up"].tolist() == step.terminated.tolist() == [False, True, False]
    assert step.reward[1] == 0
    np.testing.assert_array_equal(flat(step.final_obs)[1], flat(obs)[1])
    np.testing.assert_array_equal(flat(step.obs)[::2], flat(calm.obs)[::2])
    assert not np.any(envs.step(state, np.zeros((3, 2), np.float32))[1].info["blown_up"])


class Servo(Swing):
    action_space = spaces.Box(-1.0, 1.0, ())
    apply_every_substep = sync_kinematics = True
    terminate_on_unhealthy, limit = False, -10.0
    fields = ("cfrc_int", "subtree_linvel")  # these take the engine's other path

    def apply_action(self, data, action):
        return data.replace(qfrc_applied=jnp.array([30 * (action - data.qpos[0]) - 2 * data.qvel[0], 0]))


def first_steps(env, actions):
    def one(state, action):
        state, outcome = advance(env, state, action)
        return state, (state.world, outcome)

    state = env.reset(jax.random.key(2))[1]
    return state.world, *jax.lax.scan(one, state, actions)[1]


def test_a_law_applied_at_every_substep_with_fresh_poses():
    env = Physics3dEnv(CART, Servo())
    start, worlds, outcomes = jax.device_get(quickly(first_steps, env, np.array([0.5, -0.5, 1e9], np.float32)))
    model, data = twin_of(env, start)
    for count, action in enumerate([0.5, -0.5]):
        for _ in range(3):
            data.qfrc_applied[0] = 30 * (action - data.qpos[0]) - 2 * data.qvel[0]
            mujoco.mj_step(model, data)
        mujoco.mj_rnePostConstraint(model, data)
        np.testing.assert_allclose(worlds.data.cfrc_int[count], data.cfrc_int, atol=1e-4)
        mujoco.mj_forward(model, data)
        mujoco.mj_subtreeVel(model, data)
        np.testing.assert_allclose(flat(outcomes.obs)[count], seen_in(data), atol=1e-5)
        np.testing.assert_allclose(worlds.data.subtree_linvel[count], data.subtree_linvel, atol=1e-5)
    assert outcomes.terminated.tolist() == outcomes.info["blown_up"].tolist() == [False, False, True]
    with pytest.raises(AttributeError, match="Add 'xquat' to the config's `fields`"):
        _ = start.data.xquat


def test_mjx_runs_the_same_hooks_and_agrees():
    actions = np.array([[-1, 0.1], [0, 0.2], [0.5, 0], [3, 0], [0, np.nan]], np.float32)
    envs = [Physics3dEnv(CART, Swing(normalized_actions=True), engine=name) for name in ("auto", "mjx")]
    assert [env.engine for env in envs] == ["mujoco", "mjx"]
    assert envs[0].action_space == spaces.Box(-1, 1, (2,))
    exact, found = (jax.device_get(quickly(first_steps, env, actions))[2] for env in envs)
    assert exact.info["push"][:4].tolist() == [-2, 2, 4, 6]
    assert exact.info["blown_up"].tolist() == [False] * 4 + [True]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5), exact, found)


def config(**items):
    return Physics3dEnvConfig(**{"frame_skip": 1, "max_steps": 5, "reward_and_done": lambda *_: (0, False)} | items)


@pytest.mark.parametrize(
    ("items", "words"),
    [
        ({"frameskip": 2}, "no item 'frameskip'. Did you mean 'frame_skip'"),
        ({"frame_skip": 0}, "frame_skip must be a whole number"),
        ({"reset_noise": "0.1"}, "reset_noise must be a finite number"),
        ({"sync_kinematics": "no"}, "must be True or False"),
        ({"fields": ("xposs",)}, "Did you mean 'xpos'"),
        ({"camera": "side"}, "has no camera 'side'"),
        ({"reward_and_done": lambda *_: 1.0}, r"must return \(reward, terminated\)"),
        ({"reset": lambda model, data, key: None}, "reset must return the data"),
        ({"reset": lambda model, data, key: data.replace(xpos=0)}, "data.xpos cannot be set"),
        ({"reset": lambda model, data, key: data.replace(qpos=jnp.zeros(3))}, r"has shape \(2,\)"),
        ({"reset_model": lambda model, key: model.replace(jnt_type=0)}, "cannot differ between rows"),
        ({"observe": lambda model, data: data.body("kart").xpos}, "no body 'kart'. Did you mean 'cart'"),
        ({"observe": lambda model, data: data.q_pos}, "no field `q_pos`. Did you mean 'qpos'"),
        ({"observe": lambda model, data: data.qpos if data.time else 0}, r"(?s)test_config.py, line.*jnp.where"),
    ],
)
def test_a_faulty_config_is_explained(items, words):
    with pytest.raises(ww.WorldwrightError, match=words):
        Physics3dEnv(CART, config(**items))


def test_what_is_missing_is_named():
    with pytest.raises(ww.WorldwrightError, match="has no `reward_and_done`"):
        Physics3dEnv(CART, Physics3dEnvConfig(frame_skip=1, max_steps=1))
    with pytest.raises(ww.WorldwrightError, match="has no actuator"):
        Physics3dEnv("<mujoco/>", config())
    with pytest.raises(ww.WorldwrightError, match=r'MJX cannot run .*engine="mujoco"'):
        Physics3dEnv(CART.replace("<option", '<option integrator="implicit"'), config(), engine="mjx")
    script = "import sys; sys.modules['mujoco'] = None; from worldwright.sources.make import make; make('Hopper-v5')"
    assert b'pip install ".[mujoco]"' in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr


def test_includes_and_meshes_resolve_from_a_file_or_from_text(tmp_path):
    (folder := tmp_path / "mon modèle" / "parts").mkdir(parents=True)
    (folder / "rock.obj").write_text(TETRAHEDRON)
    (folder / "body.xml").write_text('<mujoco><worldbody><geom type="mesh" mesh="rock"/></worldbody></mujoco>')
    text = '<mujoco>\n<compiler meshdir="parts"/><asset><mesh file="rock.obj"/></asset>\n'
    text += '<include file="parts/body.xml"/></mujoco>'
    (file := folder.parent / "robot.MJCF").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    for model in (ModelDefFromXML(file), ModelDefFromXML(str(file)), ModelDefFromXML(text, folder=folder.parent)):
        assert (model.mj_model.ngeom, model.mj_model.nmeshvert) == (1, 4)
    assert ModelDefFromXML(CART) == ModelDefFromXML(CART) != ModelDefFromXML(CART.replace("0.2", "0.3"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"<mujoco>\n<worldbody></mujoco>", "not valid MJCF.*Line number=2"),
        (b'<mujoco>\n\n<option gravty="0"/></mujoco>', "'gravty'.*line 3"),
        (b'<mujoco>\n<include file="gone.xml"/></mujoco>', "gone.xml.*line 2"),
        (
            b'<mujoco><asset>\n<mesh file="gone.obj"/></asset></mujoco>',
            "<mesh> 'gone' on line 2 needs the file /.*gone.obj",
        ),
        (b"<mujoco><worldbody>\n<geom/></worldbody></mujoco>", "does not compile.*line 2"),
        ("<mujoco/>".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_model_gets_its_file_and_line(text, words):
    Path("robot.xml").write_bytes(text)
    with pytest.raises(ww.WorldwrightError, match=f"robot.xml.*{words}"):
        ModelDefFromXML("robot.xml")
    with pytest.raises(ww.WorldwrightError, match=r"no file.*Did you mean 'robot.xml'"):
        ModelDefFromXML("robit.xml")


@pytest.mark.usefixtures("_opengl")
def test_the_starter_trains_on_a_users_model_and_is_drawn_or_says_what_to_install(monkeypatch):
    Path("cart.xml").write_text(CART)
    assert main(["new", "envs/mine.py", "--style", "mjcf", "--model", "cart.xml"]) == 0
    assert main(["new", "cart.xml"]) == main(["new", "other.py", "--style", "mjcf", "--model", "gone.xml"]) == 2
    assert main(["new", "crawler.py", "--style", "mjcf"]) == 0
    assert ww.make("crawler.py").action_space.shape == (2,)

    def no_gl():
        raise ImportError("no EGL")

    agent = ww.agents.PPO(num_envs=2, rollout_steps=8, epochs=1, minibatches=1, hidden=(4,))
    with monkeypatch.context() as patch:
        patch.setattr(_pictures, "_context", no_gl)
        with pytest.warns(UserWarning, match="apt-get install libegl1"):
            run = ww.train("envs/mine.py", agent, 16, env_args={"max_steps": 4}, eval_episodes=2, progress=False)
    assert "apt-get install libegl1" in run.report.read_text()
    assert run.evaluation.info["blown_up"] == 0
    ww.rollout(ww.make("envs/mine.py", max_steps=4), actions=[[1, 1]] * 4, jit=True).save_gif("cart.gif")
    with Image.open("cart.gif") as gif:
        first = np.array(gif.convert("RGB"))
        gif.seek(4)
        assert (gif.size, first.std() > 5, (np.array(gif.convert("RGB")) != first).any()) == ((400, 300), True, True)
