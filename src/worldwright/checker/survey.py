"""Many episodes, played in many ways on one instance. The other checks read and replay them."""

import itertools
import math

import numpy as np

from worldwright.checker.player import Player
from worldwright.checker.policies import drawing, held, uniform, varied_policies
from worldwright.checker.session import Session
from worldwright.checker.subject import first_agent
from worldwright.checker.trials import Track, Trial
from worldwright.core.stateful import authored

ENDLESS = 20_000  # an episode this long, with no limit declared, is taken to have no end
_STEPS = 16_000
_MOST_EPISODES = 700
_MOST_FAILURES = 20
_MOST_BYTES = 100_000_000
_CUT_SHORT = 1000
_ENCORES = 6
SUPPORT, DISCOUNT = 100.0, 0.99  # Rainbow's defaults


def declared_limit(player: Player) -> int | None:
    """The step limit that the environment says it has."""
    own = getattr(getattr(player.env, "spec", None), "max_episode_steps", None)
    if own is None and player.single and player.env.has_wrapper_attr("_max_episode_steps"):
        own = player.env.get_wrapper_attr("_max_episode_steps")
    return own if isinstance(own, int) else getattr(player.env, "step_limit", None)


def survey(session: Session, player: Player) -> list[Trial]:
    role = player.role(first_agent(player))
    affordable = max(200, _MOST_BYTES // max(1, role.observations.row_bytes))
    limit = min(max(ENDLESS, (declared_limit(player) or 0) + 1), 5 * ENDLESS, affordable)
    policies = varied_policies(role.actions, session.rng)
    trials: list[Trial] = []
    player.play(session.new_seed(), drawing(uniform, session.rng), 2)  # first calls may compile, which is not play
    session.step_seconds = 0.0
    session.allow(min(_STEPS, affordable), 0.3)
    for number, policy in enumerate(itertools.islice(policies, max(20, int(_MOST_EPISODES * session.effort)))):
        if number % 4 == 3:  # trainers also reset in mid-episode
            longest = min(len(trials[-1]) + 2, 200)
            player.play(session.new_seed(), drawing(held, session.rng), int(session.rng.integers(1, longest)))
        unseeded_globals = not session.uses_globals
        trial = player.play(session.new_seed(), policy, limit)
        if unseeded_globals and session.uses_globals:  # from now on each episode seeds them, and so can be replayed
            trial = player.play(trial.seed, policy, limit)
        trials.append(trial)
        if len(trial) > _CUT_SHORT * 2 and limit > _CUT_SHORT and (not trial.ended or number > 3):
            limit = _CUT_SHORT  # one such is enough, and the other ways of playing must have their turn
            session.allow(min(_STEPS, affordable), 0.2)
        out_of_steps = not session.may_go_on and (number > 7 or not session.in_time)
        if out_of_steps or (number >= _MOST_FAILURES and all(trial.error for trial in trials)):
            break
    session.allow(_STEPS // 4, 0.05)
    # A step limit shows only to a policy that lasts, so the one that lasted longest plays again.
    best = max(trials, key=lambda trial: len(trial) * trial.ended)
    for _ in range(_ENCORES if best.ended and sum(len(trial) == len(best) for trial in trials) < _ENCORES else 0):
        if session.may_go_on:
            trials.append(player.play(session.new_seed(), best.policy, limit))
    return trials


def glance(session: Session, player: Player, steps: int) -> list[Trial]:
    """A few short episodes of random play."""
    trials: list[Trial] = []
    session.allow(steps, 1.0)
    while session.may_go_on and len(trials) < 10 and not (trials and trials[-1].error):
        trials.append(player.play(session.new_seed(), drawing(uniform, session.rng), steps // 2))
    return trials


def summarise(session: Session, player: Player, trials: list[Trial]) -> None:
    """Note the ranges of reward and return, and see that the spaces have stayed as they were."""
    tracks = [track for trial in trials for track in trial.tracks.values()]
    rewards = [reward for track in tracks for reward in track.rewards if math.isfinite(reward)]
    returns = [total for track in tracks if track.ended and math.isfinite(total := sum(track.rewards))]
    for name, values in (("reward_range", rewards), ("return_range", returns)):
        session.facts[name] = (float(np.min(values)), float(np.max(values))) if values else None
    if "rainbow" in session.facts.get("agents", ()):
        _compare_with_support(session, tracks)
    if session.step_seconds:
        session.facts.setdefault("steps_per_second", session.steps / session.step_seconds)
    for role in {track.role.agent: track.role for track in tracks}.values():
        before, now = (role.observations.space, role.actions.space), player.spaces(role.agent)
        if before != now:
            name = type(authored(player.env)).__name__
            session.report("bad-space", f"{name}'s spaces{role.whose} changed during play, from {before} to {now}.")


def _compare_with_support(session: Session, tracks: list[Track]) -> None:
    returns = [float(DISCOUNT ** np.arange(len(track.rewards)) @ track.rewards) for track in tracks]
    if SUPPORT < max(map(abs, returns), default=0) < math.inf:
        seen = f"Discounted returns ran from {min(returns):.4g} to {max(returns):.4g}, beyond ±{SUPPORT:g}."
        session.report("beyond-support", seen)
