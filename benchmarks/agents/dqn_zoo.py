"""DQN on CartPole-v1 for 50,000 steps at the RL Zoo's settings, then 20 greedy episodes."""

import json
import sys

STEPS, EPISODES = 50_000, 20


def ours() -> float:
    import worldwright as ww
    from worldwright.agents import DQN

    agent = DQN(
        num_envs=1,
        rollout_steps=256,
        updates_per_step=0.5,
        batch_size=64,
        buffer_size=100_000,
        warm_up=1000,
        learning_rate=2.3e-3,
        anneal_learning_rate=False,
        n_step=1,
        double=False,
        huber=True,
        target_period=10,
        final_epsilon=0.04,
        exploration_share=0.16,
        normalize_observations=False,
        hidden=(256, 256),
    )
    return ww.train("CartPole-v1", agent, STEPS, eval_episodes=EPISODES).evaluation.mean_return


def stable_baselines3() -> float:
    from stable_baselines3 import DQN
    from stable_baselines3.common.evaluation import evaluate_policy

    model = DQN(
        "MlpPolicy",
        "CartPole-v1",
        train_freq=256,
        gradient_steps=128,
        batch_size=64,
        buffer_size=100_000,
        learning_starts=1000,
        learning_rate=2.3e-3,
        target_update_interval=10,
        exploration_final_eps=0.04,
        exploration_fraction=0.16,
        policy_kwargs={"net_arch": [256, 256]},
        seed=0,
    )
    return evaluate_policy(model.learn(STEPS), model.get_env(), EPISODES)[0]


if __name__ == "__main__":
    print(json.dumps({"return": float(globals()[sys.argv[1]]())}))
