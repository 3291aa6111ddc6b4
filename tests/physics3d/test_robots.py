"""Real robots' files: the starter, the checker, what MuJoCo does with them, and when MJX may run them."""

import re
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import worldwright as ww
from worldwright.cli import main
from worldwright.envs.physics3d import ModelDefFromXML, Physics3dEnv, Physics3dEnvConfig, engine, load_robot

ROBOTS = Path(__file__).parents[2] / "examples" / "robots"
SLIDER = '<body><joint name="j" type="slide" axis="1 0 0"/><geom size=".1" mass="1" {geom}/></body>'
TETRAHEDRON = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def slider(option="", geom="", motor="", more=""):
    body, actuator = SLIDER.format(geom=geom), f'<actuator><motor joint="j" {motor}/></actuator>'
    return f"<mujoco>{option}<worldbody>{body}</worldbody>{actuator}{more}</mujoco>"


def task(model, engine="auto", **items):
    items = {"frame_skip": 1, "max_steps": 50, "reward_and_done": lambda *_: (0.0, False)} | items
    return Physics3dEnv(model, Physics3dEnvConfig(**items), engine=engine)


def last_seen(env, action, steps):
    return ww.rollout(env, actions=[np.float32(action)] * steps, jit=True).observations[-1]


def in_mujoco(text, ctrl, steps):
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(text))
    data.ctrl[:] = ctrl
    mujoco.mj_step(model, data, steps)
    return data


def test_an_actuator_is_found_by_name_after_one_with_several_inputs():
    text = """<mujoco><worldbody><body><joint name="a"/><geom size=".1"/></body>
    <body pos="1 0 0"><joint name="b"/><geom size=".1"/></body></worldbody>
    <actuator><pid name="p" joint="a" kp="1" kv="1"/><motor name="m" joint="b" gear="3" ctrlrange="-4 4"/>
    </actuator></mujoco>"""

    def observe(model, data):
        own = (
            data.actuator("m").ctrl,
            data.actuator("m").force,
            model.actuator("m").ctrlrange[1],
            model.actuator("m").gear[0],
        )
        return jnp.concatenate([data.actuator("p").ctrl, jnp.stack(own)])

    assert last_seen(task(text, observe=observe), [0.1, 0.2, 0.3], 1) == pytest.approx([0.1, 0.2, 0.3, 0.3, 4, 3])


def test_controls_are_not_clamped_where_the_model_says_so():
    text = slider('<option><flag clampctrl="disable"/></option>', motor='ctrlrange="-1 1"')
    assert last_seen(task(text), [3.0], 10)[1] == pytest.approx(in_mujoco(text, 3.0, 10).qvel[0]) == 0.06


def test_delays_and_forces_that_are_randomised_away_from_zero_act_in_the_c_engine():
    text = slider('<option gravity="1 0 0"/>', motor='delay="0.01" nsample="9"')
    env = task(text, reset_model=lambda model, key: model.replace(body_gravcomp=0.5))
    expected = in_mujoco(text.replace("<body>", '<body gravcomp="0.5">'), 2.0, 10).qvel[0]
    assert last_seen(env, [2.0], 10)[1] == pytest.approx(expected) == 0.03


def test_an_include_may_share_the_base_name_and_no_log_is_left(tmp_path):
    (tmp_path / "arm").mkdir()
    (tmp_path / "arm" / "model.xml").write_text(slider())
    (top := tmp_path / "model.xml").write_text('<mujoco><include file="arm/model.xml"/></mujoco>')
    episode = ww.rollout(task(top), actions=[[1e30]], jit=True)
    assert (episode.infos[0]["blown_up"], sorted(file.name for file in tmp_path.iterdir())) == (
        True,
        ["arm", "model.xml"],
    )


def test_ipc_contacts_are_refused_by_name_and_the_remedy_works():
    flex = '<flexcomp name="f" type="grid" dim="2" count="3 3 1" spacing=".1 .1 .1" pos="0 0 2" radius=".005">'
    flex = f'<worldbody>{flex}<contact ipc="true"/><edge equality="true"/></flexcomp></worldbody>'
    text = slider('<option integrator="discrete" solver="CG"/>', more=flex)
    with pytest.raises(ww.WorldwrightError, match="has IPC contacts"):
        task(text)
    assert np.isfinite(last_seen(task(text.replace(' ipc="true"', "")), [0.0], 1)).all()


def randomising(**fields):
    return {"reset_model": lambda model, key: model.replace(**fields)}


IGNORED_BY_MJX = {
    "actuator delays": (slider(motor='delay="0.1" nsample="60"'), {}),
    "sensor delays": (slider(more='<sensor><jointvel joint="j" delay="0.1" nsample="60"/></sensor>'), {}),
    "disabled actuator groups": (slider('<option actuatorgroupdisable="1"/>', motor='group="1"'), {}),
    "actuator damping": (slider(motor='damping="50"'), {}),
    "actuator armature": (slider(motor='armature="9"'), {}),
    "the ellipsoid fluid model": (slider('<option density="900"/>', geom='fluidshape="ellipsoid"'), {}),
    "friction loss": (slider(), randomising(dof_frictionloss=5.0)),
    "gravity compensation": (slider('<option gravity="9 0 0"/>'), randomising(body_gravcomp=1.0)),
    "viscosity": (slider(), randomising(viscosity=2.0)),
    "what reset_model does to actuator_damping": (slider(), randomising(actuator_damping=50.0)),
}


@pytest.mark.parametrize("feature", IGNORED_BY_MJX)
def test_mjx_is_never_chosen_for_what_it_ignores(feature, monkeypatch):
    text, items = IGNORED_BY_MJX[feature]
    with pytest.raises(ww.WorldwrightError, match=f"wrongly: it ignores {feature}"):
        task(text, "mjx", **items)
    monkeypatch.setattr(engine, "uses_twin", lambda name: True)  # as on an accelerator
    with pytest.warns(UserWarning, match=f"will run on the CPU.*{feature}"):
        assert task(text, **items).engine == "mujoco"


@pytest.mark.parametrize("feature", ["actuator delays", "sensor delays", "actuator armature", "friction loss"])
def test_comparing_the_engines_finds_a_feature_that_no_list_names(feature, monkeypatch):
    monkeypatch.setattr(engine, "ignored_features", lambda *_: [])
    text, items = IGNORED_BY_MJX[feature]
    with pytest.raises(ww.WorldwrightError, match=r"as MuJoCo does: the .* of the (joint 'j'|sensor 0) differs"):
        task(text, "mjx", **items)


def test_in_mjx_a_servo_at_its_force_limit_moves_as_in_mujoco():
    text = slider('<option integrator="implicitfast" timestep="0.01"/>', motor='kp="100" kv="50" forcerange="-1 1"')
    text = text.replace("<motor", "<position")
    assert last_seen(task(text, "mjx"), [5.0], 3)[1] == pytest.approx(in_mujoco(text, 5.0, 3).qvel[0], rel=1e-5) == 0.03


def test_mjx_multiplies_in_full_precision():
    env = task(slider(), "mjx", **randomising(body_mass=2.0, geom_rgba=0.5))
    program = jax.jit(lambda: env.step(env.reset()[1], jnp.ones(1))).lower().as_text()
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize("file", ["quadruped.xml", "quadruped.urdf"])
def test_the_starter_stands_a_quadruped_up_and_pays_for_the_commanded_speed(file):
    assert main(["new", "dog.py", "--style", "mjcf", "--model", str(ROBOTS / file)]) == 0
    env = ww.make("dog.py")
    assert list(env.find_faults(0)) == []
    standing = ww.rollout(env, actions=np.zeros((100, 12), np.float32), jit=True)
    trunk = standing.states[-1].world.data.qpos
    assert (len(standing), float(trunk[2]), float(trunk[3])) == (
        100,
        pytest.approx(0.28, abs=0.02),
        pytest.approx(1, abs=0.01),
    )
    assert standing.observations[0][:3] == pytest.approx([0, 0.8, -1.6], abs=0.06)
    still = ww.rollout(ww.make("dog.py", speed=(0, 0)), actions=np.zeros((100, 12), np.float32), jit=True)
    assert still.rewards[-1] > 0.85 > 0.5 > standing.rewards[-1]

    model = env.model.mj_model
    assert model.actuator_forcerange.tolist() == [[-24, 24]] * 12
    assert model.dof_armature[6:] == pytest.approx([0.01] * 12, rel=0.1)
    _, lying = env.reset_to(np.r_[0, 0, 0.14, model.key_qpos[0, 3:]], np.zeros(18))
    assert jax.jit(env.step)(lying, np.zeros(12, np.float32))[3]


def test_a_robot_on_a_fixed_base_gets_a_target_to_reach():
    Path("leg.xml").write_text("""<mujoco><compiler angle="radian"/><worldbody><body pos="0 0 1">
    <joint name="knee" axis="0 1 0" range="-2.5 -0.8"/><geom type="capsule" fromto="0 0 0 0 0 -.3" size=".03"/></body>
    </worldbody><actuator><motor joint="knee" ctrlrange="-1 1" gear="30"/></actuator>
    <keyframe><key name="home" qpos="-1.5"/></keyframe></mujoco>""")
    assert main(["new", "leg.py", "--style", "mjcf", "--model", "leg.xml"]) == 0
    first = ww.rollout("leg.py", actions=np.zeros((1, 1), np.float32), jit=True)
    assert (first.observations[0][0], first.infos[0]["distance"] > 0) == (pytest.approx(-1.5, abs=0.01), True)


def test_the_checker_reports_a_start_past_a_limit_or_in_the_floor():
    robot = load_robot(ROBOTS / "quadruped.xml").model

    def found(**items):
        return {fault["kind"]: fault["seen"] for fault in task(robot, **items).find_faults(0)}

    assert found(keyframe="home", reset_noise=0.01) == {}
    knees = "The joint 'front_left_knee' starts at 0, outside its range of -2.7 to -0.8. So do 3 more."
    assert found() == {"start-past-limit": knees}
    sunk = task(robot, keyframe="home", reset=lambda model, data, key: data.replace(qpos=data.qpos.at[2].add(-0.05)))
    (finding,) = [one for one in ww.check(sunk, effort=0.1).findings if one.kind.startswith("start-")]
    assert (finding.kind, "'front_left_shin' starts 0.05" in finding.seen or "0.0497" in finding.seen) == (
        "start-in-floor",
        True,
    )
    with pytest.raises(ww.WorldwrightError, match=r"no keyframe 'hom'. Did you mean 'home'"):
        task(robot, keyframe="hom")


def test_a_urdf_gets_its_floor_free_joint_and_motors_and_finds_ros_meshes(tmp_path):
    with pytest.raises(ww.WorldwrightError, match=r"cannot declare any. Load it with ModelDefFromXML.from_urdf"):
        task(ROBOTS / "quadruped.urdf")
    model = ModelDefFromXML.from_urdf(ROBOTS / "quadruped.urdf").mj_model
    assert (model.nq, model.actuator_ctrlrange.tolist(), model.qpos0[2]) == (19, [[-24, 24]] * 12, pytest.approx(0.422))
    assert ModelDefFromXML.from_urdf(ROBOTS / "quadruped.urdf", free=False).mj_model.nq == 12

    (tmp_path / "dog" / "urdf").mkdir(parents=True)
    mesh = '<mesh filename="package://dog_description/meshes/trunk.obj" scale=".1 .1 .1"/>'
    (file := tmp_path / "dog" / "urdf" / "dog.urdf").write_text(
        (ROBOTS / "quadruped.urdf").read_text().replace('<box size="0.4 0.14 0.09"/>', mesh)
    )
    with pytest.raises(
        ww.WorldwrightError, match=r"dog.urdf: the <mesh> 'trunk'.* needs the file (.*), which"
    ) as raised:
        load_robot(file)
    Path(str(raised.value).partition("needs the file ")[2].partition(", which")[0]).write_text(TETRAHEDRON)
    assert load_robot(file).model.mj_model.nmesh == 1
    visual = '<visual><geometry><mesh filename="package://dog/shell.dae"/></geometry></visual></link>'
    file.write_text(file.read_text().replace("</link>", visual, 1))
    assert load_robot(file).model.mj_model.ntex == 1
    (tmp_path / "dog" / "meshes").mkdir()
    shutil.move(file.with_name("trunk.obj"), tmp_path / "dog" / "meshes")
    assert load_robot(file).model.mj_model.nmesh == 1


@pytest.mark.parametrize(
    ("file", "fault", "words", "root"),
    [
        ("quadruped.urdf", ('ixx="0.0115"', 'ixx="9"'), "A \\+ B >= C.*trunk", '<robot name="quadruped">'),
        (
            "quadruped.xml",
            ("<freejoint/>", '<freejoint/><inertial pos="0 0 0" mass="5" diaginertia="9 1 1"/>'),
            "A \\+ B >= C.*trunk",
            '<mujoco model="quadruped">',
        ),
        ("quadruped.xml", ("<motor joint", "<!-- <motor joint"), "has no actuator", '<mujoco model="quadruped">'),
    ],
)
def test_a_faulty_robot_gets_its_file_its_element_and_a_remedy_that_works(file, fault, words, root, capsys):
    text = (ROBOTS / file).read_text()
    text = re.sub("<actuator>.*</actuator>", "", text, flags=re.DOTALL) if "motor" in fault[0] else text.replace(*fault)
    Path(file).write_text(text)
    assert main(["new", "dog.py", "--style", "mjcf", "--model", file]) == 2
    message = capsys.readouterr().err
    assert (bool(re.search(f"{file}.*{words}", message, re.DOTALL)), Path("dog.py").exists()) == (True, False)
    Path(file).write_text(text.replace(root, root + re.search("[Aa]dd (<.*>) inside", message)[1]))
    assert main(["new", "dog.py", "--style", "mjcf", "--model", file]) == 0
