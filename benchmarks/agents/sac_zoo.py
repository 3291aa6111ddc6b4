"""SAC on Pendulum-v1 at the RL Zoo's settings, for the given number of steps, then 20 greedy episodes."""

import json
import sys

EPISODES = 20


def ours(steps: int) -> float:
    import worldwright as ww
    from worldwright.agents import SAC

    agent = SAC(
        num_envs=1,
        rollout_steps=1,
        updates_per_step=1,
        batch_size=256,
        buffer_size=1_000_000,
        warm_up=100,
        learning_rate=1e-3,
        anneal_learning_rate=False,
        tau=0.005,
        temperature=1.0,
        normalize_observations=False,
        hidden=(256, 256),
    )
    return ww.train("Pendulum-v1", agent, steps, eval_episodes=EPISODES).evaluation.mean_return


def rejax(steps: int) -> float:
    """Rejax evaluates by sampling."""
    import jax
    from rejax import SAC
    from rejax.evaluate import evaluate

    def judge(algorithm, state, key):
        return evaluate(algorithm.make_act(state), key, algorithm.env, algorithm.env_params, EPISODES, 200)

    algorithm = SAC.create(
        env="Pendulum-v1",
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        num_envs=1,
        batch_size=256,
        buffer_size=1_000_000,
        fill_buffer=100,
        learning_rate=1e-3,
        polyak=0.995,
        hidden_layer_sizes=(256, 256),
    ).replace(eval_callback=judge)
    _, (_, returns) = jax.jit(algorithm.train)(jax.random.PRNGKey(0))
    return returns.mean()


if __name__ == "__main__":
    print(json.dumps({"return": float(globals()[sys.argv[1]](int(sys.argv[2])))}))
