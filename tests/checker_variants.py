"""Each kind of fault by mechanisms of our own, and sound tasks that resemble them.

One small task is written once. `fault` switches on a flaw, or a sound oddity, by name.
"""

import collections
import dataclasses
import random
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

MODULE_RNG = np.random.default_rng(1)
MODULE_SETTINGS = {"target": 0.0}


@dataclasses.dataclass
class Tally:
    steps: int = 0


class Drone(gym.Env):
    """Fly to a target in a light wind."""

    metadata: ClassVar = {"render_modes": ["ansi"]}
    episodes_of_all = 0

    def __init__(self, fault):
        self.fault, self.render_mode = fault, "ansi"
        sizes = {"position": 2, "target": 2, "gauge": 1}
        self.observation_space = spaces.Dict({k: spaces.Box(-5, 5, (n,)) for k, n in sizes.items()})
        self.action_space = spaces.Dict(push=spaces.Box(-1, 1, (2,)), gear=spaces.Discrete(2))
        self.wind, self.wear, self.finished, self.home = random.Random(5), 0.0, True, np.zeros(2)
        self.buffers, self.kept_seed, self.episodes = np.zeros((2, 2), np.float32), None, 0
        if fault == "constructor reseeds":
            np.random.seed(0)

    def reset(self, *, seed=None, options=None):
        on = self.fault.__eq__
        if on("seed kept"):
            seed = self.kept_seed = self.kept_seed if seed is None else seed
        if on("zero is no seed"):
            seed = seed or None
        if on("seeded once") and self.episodes:
            seed = None
        super().reset(seed=7 if on("always the same seed") else seed)
        if not on("second generator"):
            self.wind.seed(int(self.np_random.integers(2**30)))
        if on("reset reseeds") and seed is not None:
            random.seed(seed)
        if self.finished or not on("leak in mid-episode"):
            self.wear = 0.0
        rng = MODULE_RNG if on("module generator") else self.np_random
        self.position, self.target = rng.uniform(-2, 2, (2, 2))
        if on("default changed in place"):
            self.position = self.home
        if on("curriculum") and self.episodes > 25:
            self.target *= 2
        if on("module settings"):
            MODULE_SETTINGS["target"] = self.target
        if on("class counter"):
            Drone.episodes_of_all += 1
            self.target += Drone.episodes_of_all % 7 / 10
        self.t, self.finished, self.gauge, self.episodes = 0, False, 0.0, self.episodes + 1
        self.trail, self.tally, self.queued = [], Tally(), np.zeros(2)
        self.limit = int(self.np_random.integers(20, 40)) if on("random limit") else 40
        self.delayed = collections.deque([self.look()] * 2)
        return self.look(), {}

    def look(self):
        on = self.fault.__eq__
        gauge = {"stuck gauge": self.t // 1000, "clock": 1 - self.t / 40, "coarse clock": self.t // 10}
        values = {"position": self.position, "target": self.target, "gauge": [gauge.get(self.fault, self.gauge)]}
        obs = {key: np.array(value, np.float32) for key, value in values.items()}
        if on("alternating buffers"):
            obs["position"] = self.buffers[self.t % 2]
            obs["position"][:] = self.position
        if on("overwritten by reset") and self.t in (0, self.limit):
            obs["position"] = self.buffers[0]
            obs["position"][:] = self.position
        if on("float64 at the end") and self.t == self.limit:
            obs["gauge"] = np.zeros(1)
        if on("dial"):
            obs["target"][:] = np.sin(np.pi * self.t / 20), np.cos(np.pi * self.t / 20)
        return obs

    def step(self, action):
        on, push = self.fault.__eq__, action["push"]
        if on("clipped in place"):
            np.clip(push, -1, 1, out=push)
        gear = action.pop("gear") if on("key popped") else action["gear"]
        speed = 0.1 * (1 + (gear == 2 if on("gear never engages") else gear)) / (1 + self.wear)
        move = speed * (push * [1, 0] if on("axis dropped") else push)
        if on("actuator delay"):
            move, self.queued = self.queued, move
        gust = random.gauss(0, 0.01) if on("rare global draw") and self.t == 33 else self.wind.gauss(0, 0.01)
        self.position += move + gust
        self.position.clip(*((-5, 6) if on("loose wall") else (-5, 5)), out=self.position)
        self.t, self.wear, self.gauge = self.t + 1, self.wear + 0.001, gust
        if on("direction of nothing"):
            self.gauge = push[0] / np.linalg.norm(push)
        target = MODULE_SETTINGS["target"] if on("module settings") else self.target
        distance = np.linalg.norm(self.position - target)
        reward = -distance - 0.1 * push @ push
        if on("reward per effort"):
            reward = reward / np.abs(push).sum()
        if on("exponential cost"):
            reward = -np.exp(4 * distance)
        crashed, late = bool(self.position[0] < -3), self.t >= self.limit
        if on("limit skipped"):
            self.t += gear
            late = self.t == self.limit
            crashed, self.position[0] = False, max(self.position[0], -3)
        terminated = crashed or (late and self.fault in ("both flags", "one done", "clock", "coarse clock", "dial"))
        truncated = late and self.fault not in ("one done", "clock", "coarse clock", "dial")
        if on("success truncates"):
            truncated |= bool(distance < 0.3)
        if on("no flags"):
            terminated = truncated = False
        self.finished = terminated or truncated
        self.trail.append(reward)
        del self.trail[:-3]
        self.tally.steps += 1
        infos = {"nested list": {"stats": {"trail": self.trail}}, "object in info": {"tally": self.tally}}
        self.delayed.append(self.look())
        stale = self.delayed.popleft()
        return (
            stale if on("two steps late") else self.delayed[-1],
            reward,
            terminated,
            truncated,
            infos.get(self.fault, {}),
        )

    def render(self):
        if self.fault == "render rounds":
            self.position = self.position.round(1)
        if self.fault == "render moves the next start":
            self.np_random.random()
        return f"{self.position}"


class Rooms(gym.Env):
    """Walk a 5 by 5 grid to its corner. Walls are masked."""

    MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0), (0, 0))

    def __init__(self, fault):
        self.fault = fault
        self.observation_space = spaces.Discrete(25 * (31 if fault == "time in the index" else 1))
        self.action_space = spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.t = self.np_random.integers(3, size=2), 0
        self.first = self.before = self.legal()
        return self.index(), self.details()

    def index(self):
        return int(self.cell @ [5, 1]) + 25 * self.t * (self.fault == "time in the index")

    def legal(self, top=4):
        return np.array([((self.cell + move >= 0) & (self.cell + move <= top)).all() for move in self.MOVES])

    def mask(self):
        legal = self.legal()
        masks = {"stale mask": self.before, "frozen mask": self.first, "shuffled mask": legal[[1, 0, 3, 2, 4]]}
        masks |= {"everything allowed": np.ones(5), "tight mask": legal & (self.legal(3) | (np.arange(5) > 1))}
        return masks.get(self.fault.removesuffix(", no fine").removesuffix(", raising"), legal).astype(np.int8)

    def details(self):
        return {} if self.fault == "frozen mask" else {"action_mask": self.mask()}

    def action_masks(self):
        return self.mask()

    def step(self, action):
        self.before, seen_before, reward = self.legal(), self.index(), -0.1
        if not self.before[action]:
            if self.fault.endswith("raising"):
                raise ValueError(f"Move {action} leaves the grid")
            reward = -0.1 if self.fault.endswith("no fine") else -2.0
        elif not (self.fault.startswith("slippery") and self.np_random.random() < 0.3):
            self.cell = self.cell + self.MOVES[action]
        self.t += 1
        arrived, late = bool((self.cell == 4).all()), self.t >= 30
        terminated = arrived or (late and self.fault in ("one done", "time in the index"))
        obs = {"sparse and late": seen_before, "off by one": self.index() + 1}.get(self.fault, self.index())
        if self.fault == "sparse and late":
            reward = 0.0
        return obs, 1.0 if arrived else reward, terminated, late and not terminated, self.details()


class Reach(gym.Env):
    """A goal task."""

    def __init__(self, fault):
        self.fault, box = fault, spaces.Box(-1, 1, (2,))
        self.observation_space, self.action_space = spaces.Dict(achieved_goal=box, desired_goal=box), box

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.me, self.goal), self.t = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32), 0
        return {"achieved_goal": self.me.copy(), "desired_goal": self.goal.copy()}, {}

    def compute_reward(self, achieved, desired, info):
        gap = achieved - (self.goal if self.fault == "own goal" else desired)
        return -np.linalg.norm(gap, axis=None if self.fault == "no axis" else -1)

    def step(self, action):
        self.me, self.t = np.clip(self.me + np.float32(0.1) * action, -1, 1), self.t + 1
        reward = float(self.compute_reward(self.me, self.goal, {}))
        reward += self.fault == "bonus" and reward > -0.1
        return {"achieved_goal": self.me.copy(), "desired_goal": self.goal.copy()}, reward, False, self.t >= 30, {}


class Herd(ParallelEnv):
    """Three animals wander, and fall off the right edge."""

    metadata: ClassVar = {"name": "herd"}
    possible_agents = ("cow_0", "cow_1", "cow_2")

    def __init__(self, fault):
        self.fault, self.seen, self.moves = fault, spaces.Box(-30, 30, (2,)), spaces.Discrete(3)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None and hasattr(self, "rng") else np.random.default_rng(seed)
        self.x, self.t, self.leaving = dict(zip(self.possible_agents, self.rng.random(3), strict=True)), 0, []
        self.agents = list(self.possible_agents[: 2 if self.fault == "late arrival" else 3])
        return self.views(self.agents), {a: {} for a in self.agents}

    def views(self, agents):
        if self.fault == "overlapping windows":
            line = np.array([*self.x.values(), self.rng.random()], np.float32)
            return {a: line[i : i + 2] for i, a in enumerate(self.possible_agents) if a in agents}
        table = np.array([[self.x[a], self.rng.random()] for a in agents], np.float32)
        return dict(zip(agents, table, strict=True))  # rows of one array, which do not overlap

    def step(self, actions):
        on, self.t = self.fault.__eq__, self.t + 1
        acting = [a for a in self.agents if a not in self.leaving]
        for agent in acting:
            self.x[agent] += 0.1 if on("one ignored") and agent == "cow_2" else actions[agent] - 1
        if on("late arrival") and self.t == 3:
            acting.append("cow_2")
        terminated = {a: bool(self.x[a] > 4 or (on("one done") and self.t >= 20)) for a in acting}
        truncated = {a: self.t >= 20 and not terminated[a] for a in acting}
        self.leaving = [a for a in acting if terminated[a] or truncated[a]]
        staying = {"removed a step late": self.leaving, "cut off but listed": [a for a in acting if truncated[a]]}
        self.agents = [a for a in acting if a not in self.leaving or a in staying.get(self.fault, ())]
        if on("no flag"):
            terminated = dict.fromkeys(acting, False)
        obs = self.views(self.agents if on("no last view") else acting)
        infos = {a: {} for a in (self.agents if on("no last info") else acting)}
        return obs, {a: -abs(self.x[a]) for a in acting}, terminated, truncated, infos


FAULTY = {
    "timeout-as-termination": [(Drone, "both flags"), (Drone, "one done"), (Rooms, "one done"), (Herd, "one done")],
    "termination-as-truncation": [(Drone, "success truncates")],
    "never-ends": [(Drone, "no flags"), (Drone, "limit skipped")],
    "obs-aliased": [(Drone, "alternating buffers"), (Drone, "overwritten by reset")],
    "info-aliased": [(Drone, "nested list"), (Drone, "object in info")],
    "reset-leak": [(Drone, "leak in mid-episode"), (Drone, "default changed in place"), (Drone, "curriculum")],
    "shared-instance-state": [(Drone, "module settings"), (Drone, "class counter")],
    "action-mutated": [(Drone, "clipped in place"), (Drone, "key popped")],
    "global-rng": [
        (Drone, f) for f in ("rare global draw", "reset reseeds", "constructor reseeds", "module generator")
    ],
    "seed-ignored": [(Drone, "zero is no seed"), (Drone, "seeded once"), (Drone, "second generator")],
    "constant-reseed": [(Drone, "seed kept"), (Drone, "always the same seed")],
    "render-side-effect": [(Drone, "render rounds"), (Drone, "render moves the next start")],
    "obs-out-of-space": [(Drone, "loose wall"), (Rooms, "off by one")],
    "obs-nonfinite": [(Drone, "direction of nothing")],
    "dtype-drift": [(Drone, "float64 at the end")],
    "obs-lag": [(Drone, "two steps late"), (Rooms, "sparse and late")],
    "constant-obs": [(Drone, "stuck gauge")],
    "dead-action": [(Drone, "gear never engages"), (Drone, "axis dropped"), (Herd, "one ignored")],
    "bad-action-mask": [
        (Rooms, fault)
        for fault in (
            *("stale mask", "frozen mask", "shuffled mask", "everything allowed", "tight mask"),
            *("stale mask, no fine", "shuffled mask, no fine", "shuffled mask, raising"),
        )
    ],
    "reward-nonfinite": [(Drone, "reward per effort")],
    "reward-scale": [(Drone, "exponential cost")],
    "goal-reward-mismatch": [(Reach, "own goal"), (Reach, "no axis"), (Reach, "bonus")],
    "dead-agent-listed": [(Herd, "removed a step late"), (Herd, "cut off but listed")],
    "agents-share-obs": [(Herd, "overlapping windows")],
    "agent-keys-missing": [(Herd, "no last view"), (Herd, "no last info")],
    "agent-dropped": [(Herd, "no flag")],
}
SOUND = [
    *[(Drone, oddity) for oddity in ("plain", "clock", "coarse clock", "dial", "random limit", "actuator delay")],
    *[(Rooms, oddity) for oddity in ("plain", "plain, raising", "slippery", "slippery, no fine", "time in the index")],
    (Reach, "plain"),
    (Herd, "plain"),
    (Herd, "late arrival"),
]
