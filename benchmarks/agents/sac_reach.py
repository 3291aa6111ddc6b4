"""SAC on Pendulum-v1 until 50 greedy episodes average -200, checked about every 500 steps."""

import json
import sys
import time

GOAL, EPISODES, PERIOD = -200, 50, 500


def ours() -> dict[str, float]:
    """With its defaults. Its checks, and compiling them, count towards its time."""
    import worldwright as ww

    envs, found = ww.batch("Pendulum-v1", EPISODES), {"steps": 0, "uncounted_seconds": 0}

    def check(record):
        if record.steps // PERIOD > found["steps"] // PERIOD:
            found.update({"steps": record.steps, "return": ww.evaluate(envs, record.policy, EPISODES).mean_return})
            if found["return"] >= GOAL:
                record.stop()

    ww.train("Pendulum-v1", "sac", 20_000, callback=check, eval_episodes=0)
    return found


def stable_baselines3() -> dict[str, float]:
    """At the RL Zoo's settings. Its checks are slow, so they do not count."""
    from stable_baselines3 import SAC
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    model, envs = SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, seed=0), make_vec_env("Pendulum-v1", EPISODES, 0)
    score, checking = float("-inf"), 0.0
    while score < GOAL and model.num_timesteps < 20_000:
        model.learn(PERIOD, reset_num_timesteps=False)
        began = time.perf_counter()
        score = float(evaluate_policy(model, envs, EPISODES)[0])
        checking += time.perf_counter() - began
    return {"steps": model.num_timesteps, "return": score, "uncounted_seconds": checking}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
