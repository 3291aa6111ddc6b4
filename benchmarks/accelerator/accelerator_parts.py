"""One part of the accelerator benchmark. It raises if the result is wrong.

Usage: accelerator_parts.py PART [NAME]
"""

import json
import sys
import time

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from batching import stepping
from timing import timed

import worldwright as ww
from worldwright.agents import PPO

SMALL = jax.default_backend() == "cpu"
QUIETLY = {"progress": False, "check": False, "eval_episodes": 0}
# By twin: its task, how to ask for it on a CPU, its steps, and the median row's allowed difference.
TWINS = {
    "soft": ("Walker-v0", "jax", 5, 1e-2),
    "rigid": ("BipedalWalker2D-v0", "jax", 5, 1e-2),
    "mjx": ("Hopper-v5", "mjx", 5, 1e-3),
}


def outputs(name, twin):
    """float[rows, numbers] from the machine code or from its twin, and the seconds that a second call takes."""
    rows, rng = 8 if name != "kernel" else 1024, np.random.default_rng(0)
    if name == "kernel":
        both = ww.kernel(lambda x: np.tanh(x).sum(), twin=lambda x: jnp.tanh(x).sum())
        x = rng.normal(size=(rows, 64)).astype(np.float32)
        # A derivative always comes from the twin.
        slope = jax.grad(both) if twin else lambda x: 1 - jnp.tanh(x) ** 2
        run, given = jax.jit(jax.vmap(lambda x: jnp.append(slope(x), both(x)))), x
    else:
        id, engine, steps, _ = TWINS[name]
        env = ww.make(id, **({"engine": engine} if twin and name != "rigid" else {}))
        if twin and name == "rigid":
            env.physics = env.physics.replace(engine=engine)
        envs = ww.batch(env, rows)
        space = envs.action_space
        given = rng.uniform(space.low, space.high, (steps, rows, *space.shape)).astype(np.float32)

        @jax.jit
        def run(actions):
            return jax.lax.scan(envs.step, envs.reset(jax.random.key(0))[1], actions)[1].final_obs[-1]

    jax.block_until_ready(run(given))
    began = time.perf_counter()
    return np.asarray(run(given)), time.perf_counter() - began


def reference(name):
    np.save(f"{name}.npy", outputs(name, twin=False)[0])
    return {}


def twin(name):
    found, seconds = outputs(name, twin=True)
    gaps = np.abs(found - np.load(f"{name}.npy")).max(axis=1)
    assert np.median(gaps) < (TWINS[name][3] if name in TWINS else 1e-4), f"it differs from the CPU by {gaps}"
    return {"median difference": np.median(gaps), "worst": gaps.max(), "ms a call": 1e3 * seconds}


def learned(id, agent, steps, target):
    run = ww.train(id, agent, steps, out=f"run-{agent}", **QUIETLY)
    mean = ww.evaluate(id, run.policy, 20, seed=1).mean_return
    assert mean > target, f"{agent} reached {mean} on {id}, not {target}"
    return {"return": mean, "steps/s": training_speed(run)}


def training_speed(run):
    return np.median([row["steps_per_second"] for row in run.metrics])


def ppo():
    return learned("CartPole-v1", "ppo", 60_000, 300)


def sac():
    return learned("Pendulum-v1", "sac", 15_000, -400)


class Drift(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,)), gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = 0.0, 0
        return np.array([self.x], np.float32), {}

    def step(self, action):
        self.x += 0.5 * (action - 1)
        self.t += 1
        return np.array([self.x], np.float32), self.x, False, self.t >= 10, {}


def hosted(**options):
    """A Python class stepped from inside a compiled scan, against its returns in closed form."""
    rows, steps = 64, 200
    envs = ww.batch(Drift, rows, **options)
    actions = np.broadcast_to(np.arange(rows, dtype=np.int32) % 3, (steps, rows))
    run = jax.jit(lambda key: jax.lax.scan(envs.step, envs.reset(key)[1], actions)[1].reward.sum(axis=0))
    np.testing.assert_allclose(run(jax.random.key(0)), 0.5 * (actions[0] - 1) * 55 * steps / 10)
    return {"steps/s": timed(lambda: jax.block_until_ready(run(jax.random.key(0))), rows * steps)["steps_per_second"]}


def compiled_python():
    return hosted(compile=True)


def resume():
    """An interrupted run must go on to its end. Whether it ends as an unbroken one does is reported."""

    def interrupt(record):
        if record.steps == 4096:
            raise InterruptedError

    whole = ww.train("CartPole-v1", "ppo", 8192, out="whole", **QUIETLY)
    try:
        ww.train("CartPole-v1", "ppo", 8192, out="broken", callback=interrupt, **QUIETLY)
        raise AssertionError("it was not interrupted")
    except InterruptedError:
        resumed = ww.train("CartPole-v1", "ppo", 8192, out="broken", resume=True, **QUIETLY)
    gap = max(jax.tree.leaves(jax.tree.map(lambda a, b: float(abs(a - b).max()), whole.policy, resumed.policy)))
    assert resumed.steps == whole.steps
    assert gap == 0 or not SMALL, f"the weights differ by {gap}"
    return {"largest difference in the weights": gap}


def speed(library):
    """Stepping CartPole, and the same PPO on that library's CartPole."""
    rows, steps, copies = (4096, 100, 64) if SMALL else (262_144, 200, 4096)
    actions = np.random.default_rng(0).integers(2, size=(steps, rows), dtype=np.int32)
    stepped = timed(getattr(stepping, library)("CartPole-v1", rows, actions), rows * steps)
    agent, id = PPO(num_envs=copies, rollout_steps=32, epochs=2), "gymnax:" * (library == "gymnax") + "CartPole-v1"
    run = ww.train(id, agent, 30 * 32 * copies, out=f"speed-{library}", **QUIETLY)
    return {
        "on": jax.devices()[0].device_kind,
        "steps/s": stepped["steps_per_second"],
        "PPO steps/s": training_speed(run),
    }


figures = globals()[sys.argv[1]](*sys.argv[2:])
print(json.dumps({name: value if isinstance(value, str) else float(value) for name, value in figures.items()}))
