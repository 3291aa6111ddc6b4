"""Stable-Baselines3's PPO on a task of the corpus for a million steps. Usage: corpus_sb3.py TASK SEED

It has 16 rows and VecNormalize, and MaskablePPO where the task has a mask.
"""

import json
import runpy
import sys
import time

BEGAN = time.monotonic()
STEPS, ROWS, EPISODES = 1_000_000, 16, 300


def main(task, seed):
    import gymnasium
    from corpus_scores import CORPUS, score
    from sb3_contrib import MaskablePPO
    from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecNormalize

    class MaskFromInfo(gymnasium.Wrapper):
        def reset(self, **options):
            obs, self.info = self.env.reset(**options)
            return obs, self.info

        def step(self, action):
            *outcome, self.info = self.env.step(action)
            return *outcome, self.info

        def action_masks(self):
            return self.info["action_mask"].astype(bool)

    build = runpy.run_path(str(CORPUS / f"{task}.py"))["Task"]
    masked = "action_mask" in build().reset(seed=0)[1]
    envs = VecNormalize(make_vec_env(build, ROWS, int(seed), wrapper_class=MaskFromInfo if masked else None))
    settings = {"n_steps": 128, "batch_size": 256, "learning_rate": lambda left: 1e-3 * left, "seed": int(seed)}
    model = (MaskablePPO if masked else PPO)("MlpPolicy", envs, **settings).learn(STEPS)
    seconds, envs.training = time.monotonic() - BEGAN, False
    mean, _ = (evaluate_masked if masked else evaluate_policy)(model, envs, EPISODES)
    print(json.dumps({"seconds": seconds, "score": score(task, float(mean))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
