"""PPO on CartPole-v1 for 100,000 steps at the RL Zoo's settings, then 20 greedy episodes."""

import json
import sys

STEPS, EPISODES = 100_000, 20


def ours() -> float:
    import worldwright as ww
    from worldwright.agents import PPO

    agent = PPO(
        num_envs=8,
        rollout_steps=32,
        minibatches=1,
        epochs=20,
        learning_rate=1e-3,
        gamma=0.98,
        gae_lambda=0.8,
        anneal_clip=True,
        normalize_observations=False,
        normalize_rewards=False,
    )
    return ww.train("CartPole-v1", agent, STEPS, eval_episodes=EPISODES).evaluation.mean_return


def stable_baselines3() -> float:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    envs = make_vec_env("CartPole-v1", 8, seed=0)
    settings = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8, "seed": 0}
    model = PPO("MlpPolicy", envs, lambda left: 1e-3 * left, clip_range=lambda left: 0.2 * left, **settings)
    return evaluate_policy(model.learn(STEPS), envs, EPISODES)[0]


def rejax() -> float:
    """Rejax has no schedules, so its rate and clip stay constant."""
    import jax
    from rejax import PPO
    from rejax.evaluate import evaluate

    def judge(algorithm, state, key):
        return evaluate(algorithm.make_act(state), key, algorithm.env, algorithm.env_params, EPISODES, 500)

    algorithm = PPO.create(
        env="CartPole-v1",
        total_timesteps=STEPS,
        eval_freq=STEPS,
        skip_initial_evaluation=True,
        num_envs=8,
        num_steps=32,
        num_minibatches=1,
        num_epochs=20,
        learning_rate=1e-3,
        gamma=0.98,
        gae_lambda=0.8,
        ent_coef=0.0,
        max_grad_norm=0.5,
        agent_kwargs={"activation": "tanh"},
    ).replace(eval_callback=judge)
    _, (_, returns) = jax.jit(algorithm.train)(jax.random.PRNGKey(0))
    return returns.mean()


if __name__ == "__main__":
    print(json.dumps({"return": float(globals()[sys.argv[1]]())}))
