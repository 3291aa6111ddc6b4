import itertools

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


def unit(v):
    return v / (np.linalg.norm(v) + 1e-8)


class Body:
    def __init__(self, pos, radius, mass):
        self.pos, self.vel = np.asarray(pos, dtype=np.float64), np.zeros(2)
        self.radius, self.mass = radius, mass


class Task(ParallelEnv):
    metadata = {"name": "soccer"}
    SIZE = np.array([3.0, 2.0])

    def __init__(self, per_team=2):
        self.possible_agents = [f"{team}_{i}" for team, i in itertools.product(("red", "blue"), range(per_team))]
        self._obs_space = spaces.Box(-np.inf, np.inf, (4 + 2 * len(self.possible_agents),), np.float32)
        self._act_space = spaces.Box(-1, 1, (2,), np.float32)

    def observation_space(self, agent):
        return self._obs_space

    def action_space(self, agent):
        return self._act_space

    @staticmethod
    def side(agent):
        return 1 if agent.startswith("red") else -1

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.agents, self.t = list(self.possible_agents), 0
        self.players = {a: Body([-self.side(a) * self.rng.uniform(0.5, 2), self.rng.uniform(-1, 1)], 0.15, 1.0) for a in self.agents}
        self.ball = Body((0, 0), 0.1, 0.2)
        return {a: self.observe(a) for a in self.agents}, {a: {} for a in self.agents}

    def observe(self, agent):
        me, flip = self.players[agent], np.array([self.side(agent), 1])
        others = [(p.pos - me.pos) * flip for name, p in self.players.items() if name != agent]
        return np.concatenate([me.pos * flip, (self.ball.pos - me.pos) * flip, self.ball.vel * flip, *others], dtype=np.float32)

    def step(self, actions):
        for agent, action in actions.items():
            self.players[agent].vel += 0.1 * np.multiply(action, [self.side(agent), 1])
        bodies = [*self.players.values(), self.ball]
        for a, b in itertools.combinations(bodies, 2):
            if np.linalg.norm(b.pos - a.pos) < a.radius + b.radius:
                normal = unit(b.pos - a.pos)
                impulse = max(0.0, 1.8 * np.dot(a.vel - b.vel, normal) / (1 / a.mass + 1 / b.mass)) * normal
                a.vel -= impulse / a.mass
                b.vel += impulse / b.mass
        for body in bodies:
            body.vel *= 0.9
            body.pos += 0.3 * body.vel
            body.vel[np.abs(body.pos) > self.SIZE] *= -1
            np.clip(body.pos, -self.SIZE, self.SIZE, out=body.pos)
        self.t += 1
        goal = int(np.sign(self.ball.pos[0])) if abs(self.ball.pos[0]) >= self.SIZE[0] and abs(self.ball.pos[1]) < 0.7 else 0
        result = (
            {a: self.observe(a) for a in self.agents},
            {a: self.side(a) * (goal + 0.05 * self.ball.vel[0]) for a in self.agents},
            {a: goal != 0 for a in self.agents},
            {a: self.t >= 150 for a in self.agents},
            {a: {"scored": goal == self.side(a)} for a in self.agents},
        )
        if goal or self.t >= 150:
            self.agents = []
        return result
