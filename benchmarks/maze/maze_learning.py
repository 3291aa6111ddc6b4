"""Success on the sparse medium maze. Usage: maze_learning.py hindsight | plain | stable_baselines3"""

import json
import sys

import gymnasium

import worldwright as ww

ID, STEPS = "Maze2D-Medium-v0", 250_000


def ours(hindsight):
    from worldwright.agents import SAC

    env = ww.make(ID, dense_reward=False)
    run = ww.train(env, SAC(num_envs=16, updates_per_step=0.125, hindsight=hindsight), STEPS, eval_episodes=0)
    return {"steps": run.steps, "success": ww.evaluate(env, run.policy, 240, seed=1000).info["is_success"]}


def stable_baselines3():
    """Only to show that its hindsight buffer takes Maze2DEnv as it is: the run is far too short to learn."""
    from stable_baselines3 import SAC, HerReplayBuffer

    env = gymnasium.make(f"worldwright/{ID}", dense_reward=False)
    model = SAC("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, learning_starts=1000, seed=0).learn(1300)
    return {"steps": model.num_timesteps, "rewarded": model.replay_buffer.sample(1000).rewards.mean().item()}


print(json.dumps(stable_baselines3() if sys.argv[1] == "stable_baselines3" else ours(sys.argv[1] == "hindsight")))
