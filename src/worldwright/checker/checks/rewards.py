"""What the task rewards: whether at all, on what scale, and whether it pays to give up."""

import numpy as np

from worldwright.checker.context import CheckContext, when
from worldwright.checker.episode import Episode, Trajectory, grouped, trajectories_of
from worldwright.checker.runner import Runner
from worldwright.sources.infos import SUCCESS_FLAGS

_GAMMA = 0.99
_RESOLUTION = 2.0**24  # float32 cannot add 1 to a larger number
_SPIKE = 1e6  # beside such a reward, the ordinary ones keep one digit in float32, and none in a squared error
_SUITED_RETURNS = (1e-3, 1e4)  # what a network that starts near 0 tells apart, and reaches
_UNSCALED = ("dqn", "ddpg", "td3", "sac")  # agents that take rewards as they come
_FEWEST_STEPS, _FEWEST_EPISODES = 200, 4


def check_rewards(context: CheckContext, runner: Runner, episodes: list[Episode]) -> None:
    trajs = [traj for traj in trajectories_of(episodes) if traj.rewards and np.isfinite(traj.rewards).all()]
    if not trajs:
        return
    _check_constant(context, trajs)
    _check_scale(context, trajs)
    if not context.spec.turns:
        for alike in grouped(traj for traj in trajs if not traj.episode.error):
            _check_quitting(context, alike)


def _check_constant(context: CheckContext, trajs: list[Trajectory]) -> None:
    values, steps = {reward for traj in trajs for reward in traj.rewards}, sum(len(traj.rewards) for traj in trajs)
    # A constant reward still tells long episodes from short ones, unless it is 0.
    if len(values) == 1 and steps >= _FEWEST_STEPS and (values == {0} or not any(traj.terminated for traj in trajs)):
        seen = f"The reward was {values.pop():g} in all of {steps:,} steps, whatever the actions."
        context.report("constant-reward", seen, trajs[0].episode, 10)


def _check_scale(context: CheckContext, trajs: list[Trajectory]) -> None:
    rewards = np.concatenate([traj.rewards for traj in trajs])
    if not rewards.any():
        return
    wildest = max(trajs, key=lambda traj: max(map(abs, traj.rewards)))
    at = int(np.abs(wildest.rewards).argmax())
    largest, step = wildest.rewards[at], wildest.start + at + 1
    seen = f"The reward{wildest.agent.whose} is {largest:.3g} {when(step)}"
    returns = np.abs([_GAMMA ** np.arange(len(traj.rewards)) @ traj.rewards for traj in trajs])
    usual = float(np.quantile(np.abs(rewards[rewards != 0]), 0.75))
    harmed = ", ".join(name for name in _UNSCALED if name in context.summary.agents)
    if abs(largest) > _SPIKE * max(usual, 1e-3) and abs(largest) > _SUITED_RETURNS[1]:
        seen += f", where most are within ±{usual:.3g}. However they are scaled, it drowns the others."
        context.report("reward-scale", seen, wildest.episode, step)
    elif returns.max() > _RESOLUTION:
        seen += f", and discounted returns reach {returns.max():.3g}. An agent that does not scale them cannot learn."
        context.report("reward-scale", seen, wildest.episode, step)
    elif harmed and (np.median(returns) > _SUITED_RETURNS[1] or returns.max() < _SUITED_RETURNS[0]):
        seen = f"Discounted returns are about {np.median(returns):.3g} in size. PPO scales them, but not {harmed}."
        context.report("reward-scale", seen, wildest.episode, step, severity="note")


def _check_quitting(context: CheckContext, trajs: list[Trajectory]) -> None:
    """Compare the quickest failures with the episodes that lasted much longer."""
    ordinary = np.concatenate([traj.rewards[: -1 if traj.terminated else None] for traj in trajs])
    if not (ended := [traj for traj in trajs if traj.terminated]) or not ordinary.size:
        return
    usual, highest = np.median(ordinary), ordinary.max()
    won = [
        traj for traj in ended if _says_success(traj) or (_says_success(traj) is None and traj.rewards[-1] > highest)
    ]

    def failed(traj: Trajectory) -> bool:
        return traj not in won and (_says_success(traj) is False or bool(won) or traj.rewards[-1] < usual)

    failures = sorted(filter(failed, ended), key=lambda traj: len(traj.rewards))
    if len(quick := failures[: (len(failures) + 1) // 2]) < _FEWEST_EPISODES:
        return
    length, earned = np.median([len(traj.rewards) for traj in quick]), np.median([sum(t.rewards) for t in quick])
    lasting = [sum(traj.rewards) for traj in trajs if len(traj.rewards) >= 2 * length and traj not in quick]
    rivals = [*np.quantile(lasting or [np.inf], [0.75], method="higher"), *(sum(traj.rewards) for traj in won)]
    if len(lasting) >= _FEWEST_EPISODES and earned > max(rivals):
        seen = (
            f"{len(quick)} episodes{quick[0].agent.whose} that failed after about {length:,.0f} steps earned about "
            f"{earned:.4g}. The {len(lasting)} that lasted twice as long or more earned {np.median(lasting):.4g}."
        )
        context.report("quitting-pays", seen, quick[len(quick) // 2].episode)


def _says_success(traj: Trajectory) -> bool | None:
    info = traj.returned[-1].info if traj.returned else {}
    flags = [info[name] for name in SUCCESS_FLAGS if name in info and np.ndim(info[name]) == 0]
    return bool(flags[0]) if flags else None
