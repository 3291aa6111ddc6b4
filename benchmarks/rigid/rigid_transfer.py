"""Our tasks beside Gymnasium's on Box2D, under one controller.

Usage: rigid_transfer.py PEER_FOLDER scripted | car | learn ID STEPS [SEED]
"""

import json
import sys
import sysconfig
import time
import types

import gymnasium
import jax
import numpy as np

import worldwright as ww

sys.path.append(sysconfig.get_path("purelib", vars={"base": sys.argv[1]}))  # Box2D is installed only there

from gymnasium.envs.box2d import bipedal_walker, lunar_lander

THEIRS = {
    "LunarLander2D-v0": "LunarLander-v3",
    "LunarLanderContinuous2D-v0": "LunarLanderContinuous-v3",
    "BipedalWalker2D-v0": "BipedalWalker-v3",
    "BipedalWalkerHardcore2D-v0": "BipedalWalkerHardcore-v3",
}
# The RL Zoo's discount, trace, entropy and epochs for this task, with larger minibatches.
LANDER_PPO = dict(gamma=0.999, gae_lambda=0.98, entropy_weight=0.01, epochs=4, num_envs=64, minibatches=32)  # noqa: C408
SEED = 1000  # no run trains on it


def summary(name, returns, lengths, failures):
    figures = {"return": np.mean(returns), "error": np.std(returns) / len(returns) ** 0.5}
    figures |= {"length": np.mean(lengths), "failed": np.mean(failures)}
    return {f"{name} {key}": float(value) for key, value in figures.items()}


def on_box2d(id, new_controller, episodes):
    env, outcomes = gymnasium.make(THEIRS[id]), []
    for episode in range(episodes):
        obs, act, rewards, done = env.reset(seed=SEED + episode)[0], new_controller(), [], False
        while not done:
            obs, reward, terminated, truncated, _ = env.step(act(obs))
            rewards.append(reward)
            done = terminated or truncated
        outcomes.append((sum(rewards), len(rewards), reward == -100))
    return summary("theirs", *np.array(outcomes, float).T)


def on_ours(envs, new_controller):
    rows = envs.num_envs
    obs, state = envs.reset(jax.random.key(SEED))
    controllers, going = [new_controller() for _ in range(rows)], np.ones(rows, bool)
    (returns, lengths, failures), actions = np.zeros((3, rows)), [None] * rows
    while going.any():
        for row, seen in zip(np.flatnonzero(going), np.asarray(obs)[going], strict=True):
            actions[row] = controllers[row](seen)
        state, step = envs.step(state, np.array(actions))
        obs, reward = step.obs, np.asarray(step.reward)
        returns, lengths, failures = returns + going * reward, lengths + going, failures + going * (reward == -100)
        going &= ~np.asarray(step.done)
    return summary("ours", returns, lengths, failures)


def scripted():
    """Gymnasium's own heuristics, and random actions."""
    figures = {}
    for id in THEIRS:
        envs, lander = ww.batch(id, 200 if "Lander" in id else 40), "Lander" in id
        task, space = types.SimpleNamespace(unwrapped=envs.env), envs.action_space
        space.seed(SEED)

        def heuristic(task=task, lander=lander):
            if lander:
                return lambda obs: lunar_lander.heuristic(task, obs)
            gait = bipedal_walker.BipedalWalkerHeuristics()
            gait.a = np.zeros(4)
            return lambda obs: gait.step_heuristic(obs).copy()

        controllers = {"heuristic": heuristic} | ({"random": lambda s=space: lambda _: s.sample()} if lander else {})
        for name, controller in controllers.items():
            both = on_ours(envs, controller) | on_box2d(id, controller, envs.num_envs)
            figures |= {f"{id} {name} {key}": value for key, value in both.items()}
    return figures


def car():
    """Both cars through the same manoeuvres on grass, and the lengths of both sides' tracks."""
    from gymnasium.envs.box2d.car_dynamics import Car

    import Box2D  # isort: skip

    env, figures = ww.make("CarRacing2D-v0"), {}
    manoeuvres = {
        "full gas, 3 s": [(0, 1, 0)] * 150,
        "gas, then braking, 2 s": [(0, 0.5, 0)] * 75 + [(0, 0, 0.3)] * 25,
        "a steady turn, 4 s": [(0.2, 0.05, 0)] * 200,
        "a slalom, 4 s": [(0.3 * np.sin(t / 15), 0.05, 0) for t in range(200)],
    }
    start, key = jax.jit(env.initial)(jax.random.key(0)), jax.random.key(0)
    far_track = start.track._replace(points=start.track.points + 1e4)
    start = start._replace(physics=env.physics.initial(), track=far_track, on_road=np.zeros(4, bool))
    advance = jax.jit(env.transition)
    for name, actions in manoeuvres.items():
        world, theirs = start, Car(box2d := Box2D.b2World((0, 0)), 0, 0, 0)
        for steer, gas, brake in actions:
            world = advance(world, np.array([steer, gas, brake], np.float32), key)
            theirs.steer(-steer), theirs.gas(gas), theirs.brake(brake), theirs.step(0.02)
            box2d.Step(0.02, 180, 60)
        place = np.array([theirs.hull.position[1], -theirs.hull.position[0]])  # their car faces along y
        figures[f"{name} distance"] = float(np.linalg.norm(place))
        figures[f"{name} apart"] = float(np.linalg.norm(env.physics.point(world.physics, "hull") - place))
    ours = jax.jit(jax.vmap(env.initial))(jax.random.split(key, 200)).track.tiles
    race = gymnasium.make("CarRacing-v3").unwrapped
    lengths = {"ours": np.asarray(ours), "theirs": [race.reset(seed=seed) and len(race.track) for seed in range(200)]}
    return figures | {f"{n} tiles {f.__name__}": float(f(x)) for n, x in lengths.items() for f in (np.mean, np.std)}


def learn(id, steps, seed=0):
    """PPO, trained on ours; then greedy episodes on new terrains, here and on Box2D."""
    run = ww.train(id, "ppo", int(steps), int(seed), eval_episodes=0, progress=False)
    figures = {"steps": run.steps, "training_cpu_seconds": time.process_time()}
    ours = ww.evaluate(id, run.policy, 100, seed=SEED)
    figures |= {"ours return": float(ours.mean_return)}
    figures |= on_box2d(id, lambda: lambda obs: np.asarray(run.policy(obs))[()], 100 if "Lander" in id else 30)
    return figures


print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
