"""A newcomer's slips, in three styles, each get a message that names the cause."""

import pytest
from gymnasium import spaces
from worlds import Slider

import worldwright as ww
from worldwright.checker.brief import check_briefly
from worldwright.multiagent import Agent, Environment
from worldwright.sources.source import resolve


class Bare(ww.Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def initial(self, key):
        return 0

    def transition(self, world, action, key):
        return action

    def observe(self, world):
        return world

    def reward(self, world, action, next_world):
        return 1.0 * action


def tank(**members):
    return type("Tank", (Bare,), members)()


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"reward": lambda self, world: 0.0}, r"Tank.reward takes \(self, world\), .* action, next_world\)"),
        ({"observe": lambda world: world}, r"takes \(world\), but must be observe\(self, world\)"),
        ({"step": lambda self, world, action, key: world}, r"next world is transition\(self, world, action, key\)"),
        ({"reset": lambda self, key: 0}, r"write the hook initial\(self, key\)"),
        ({"max_steps": (50,)}, r"max_steps is \(50,\)"),
    ],
)
def test_a_hook_that_cannot_be_called_is_named(members, words):
    for use in (ww.rollout, lambda env: ww.batch(env, 2)):
        with pytest.raises(ww.WorldwrightError, match=words):
            use(tank(**members))


def test_the_checker_files_those_under_their_own_kind():
    assert [finding.kind for finding in ww.check(tank(observe=lambda world: world)).findings] == ["bad-hook"]


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"is_done": lambda self, world: True}, r"Nothing reads Tank.is_done. Did you mean terminal\(self, world\)"),
        ({"terminl": lambda self, world: True}, "Tank.terminl"),
        ({"max_step": 50}, "Did you mean max_steps"),
        ({"__init__": lambda self: setattr(self, "max_episode_steps", 9)}, "Tank.max_episode_steps"),
        ({"render": lambda self: None}, r"must be render\(self, world\)"),
    ],
)
def test_training_warns_of_a_member_that_would_be_passed_over(members, words):
    with pytest.warns(UserWarning, match=words):
        check_briefly(resolve(tank(**members)))


def test_such_a_name_is_free_where_it_is_read_or_the_real_one_is_there(recwarn):
    check_briefly(
        resolve(tank(is_done=lambda self, world: world > 0, reward=lambda self, w, a, n: 1.0 * self.is_done(n)))
    )
    check_briefly(resolve(tank(max_steps=5, time_limit=3.0)))
    check_briefly(resolve(ww.wrappers.TimeLimit(Slider(), 5)))
    assert not recwarn.list


def test_a_class_with_hooks_and_no_base_is_told_so(tmp_path):
    (tmp_path / "tank.py").write_text("class Tank:\n    def transition(self, world, action, key): ...\n")
    with pytest.raises(ww.WorldwrightError, match=r"class Tank\(ww.Env\)"):
        ww.make(tmp_path / "tank.py")


class Lake(Environment):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, result=None):
        super().__init__()
        self.result = result
        self.register_agent(Agent("north"))

    def step(self, actions):
        return self.result

    def observe(self, agent):
        return 0


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ({"reward": {"north": 1.0}, "done": False}, "must return"),
        ({"rewards": {"north": 1.0}, "terminated": True}, "must return"),
        ({"rewards": {"north": 1.0}, "done": {"north": False}}, "must return"),
        ({"rewards": {0: 1.0}, "done": False}, r"pays \[0\], but the agents' ids are \['north'\]"),
    ],
)
def test_a_result_that_would_be_misread_is_refused(result, words):
    env = ww.to_pettingzoo(Lake(result))
    env.reset()
    with pytest.raises(ww.WorldwrightError, match=words):
        env.step({"north": 0})


def test_slips_in_setting_up_several_agents_are_named():
    with pytest.raises(ww.WorldwrightError, match=r"super\(\).__init__\(\) before register_agent"):
        type("Lake", (Lake,), {"__init__": lambda self: self.register_agent(Agent("north"))})()
    with pytest.raises(ww.WorldwrightError, match="to _get_initial_state"):
        type("Lake", (Lake,), {"get_initial_state": lambda self: {"fish": 1}})().reset()
