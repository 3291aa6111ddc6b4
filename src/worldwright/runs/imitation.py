"""Starting a run from a function or from recorded pairs: gathering the examples that its policy imitates."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from worldwright.agents.imitation import Examples, imitated
from worldwright.agents.policy import Policy, checked_observation
from worldwright.core.errors import ContractError, UsageError
from worldwright.core.spaces.masks import with_mask, without_mask
from worldwright.core.spaces.plain import map_space, to_numpy
from worldwright.core.spaces.traced import conform, conform_action
from worldwright.core.types import PyTree
from worldwright.playing.actors import Actor, as_actor
from worldwright.playing.episode import Score, Turn, act, episode_limit
from worldwright.playing.players import Player, open_player
from worldwright.sources.source import Source

_ROUNDS = 3
_FEWEST_STEPS, _MOST_STEPS = 1_500, 30_000
_MOST_BYTES = 2**28
_MADE_UP_PER_STEP, _MOST_MADE_UP = 15, 60_000
_REACH, _FEWEST_LEVELS, _ASKED_AGAIN = 0.6, 16, 300


class Pairs(NamedTuple):
    """Recorded observations and actions, each stacked along its first axis."""

    observations: PyTree
    actions: PyTree


class _Example(NamedTuple):
    obs: PyTree
    action: PyTree
    ended: bool
    acted: PyTree


def from_pairs(policy: Policy, pairs: Pairs, seed: int) -> Policy:
    """`policy`, fitted to recorded steps."""
    if jax.tree.leaves(policy.initial_state()):
        raise UsageError("A recurrent policy cannot learn from pairs, which have no episodes. Give init a function.")
    groups, spaces = policy._groups, (policy.observation_space, policy.action_space)
    obs, actions = _stacked(pairs.observations, spaces[0]), _stacked(pairs.actions, spaces[1])
    obs, actions = _from_table(obs, spaces[0]), _from_table(actions, spaces[1])
    counts = [_length(part) for part in (obs, actions)]
    if counts[0] != counts[1] or not counts[0]:
        raise UsageError(f"init has {counts[0]:,} observations and {counts[1]:,} actions. Give one action for each.")
    try:
        actions = conform_action(actions, spaces[1], "array of actions in init", (counts[0],), groups)
        if groups:
            obs = conform(obs, spaces[0], "array of observations in init", (counts[0],), groups)
        else:
            obs = checked_observation(obs, None, *spaces, counts[0], "array of observations in init")
    except ContractError as error:
        raise UsageError(str(error)) from None
    for name, part in (("observations", obs), ("actions", actions)):
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(part)):
            raise UsageError(f"The {name} in init hold a NaN or an infinity. Leave those steps out.")
    acted = {group: np.ones((counts[0], n), bool) for group, n in (groups or {}).items()}
    examples = Examples(jax.device_get(obs), jax.device_get(actions), np.ones(counts[0], bool), acted)
    return imitated(policy, examples, seed, counts[0])


def from_function(policy: Policy, source: Source, function: Any, seed: int, run_steps: int) -> Policy:
    """`policy`, fitted to what `function` does, by DAgger (Ross et al., 2011).

    The function plays first. Then the policy plays, and the function says what it should have done, so that it also
    learns to recover from its own slips. A function with a plan of its own may advise badly there, so a round that
    makes the policy worse is undone.
    """
    rng, blank = np.random.default_rng([seed, 1]), policy
    with contextlib.ExitStack() as stack:
        players = [stack.enter_context(open_player(row.copied())) for row in source.rows or [source]]
        teacher = as_actor(function, players[0].spec)
        episodes = ((player, int(rng.integers(2**31))) for player in itertools.cycle(players))
        most = _MOST_BYTES // sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(policy._batched_shapes()))
        total = min(max(run_steps // 10, _FEWEST_STEPS), _MOST_STEPS, max(_ROUNDS * 50, most))
        examples, _ = _gathered(episodes, teacher, policy, each := total // _ROUNDS, drive=False)
        earlier: tuple[Policy, list[float]] | None = None
        for _ in range(_ROUNDS - 1):
            policy = imitated(blank, _joined(examples), seed, total)
            more, returns = _gathered(episodes, teacher, policy, each, drive=True)
            if earlier and _is_worse(returns, earlier[1]):
                return earlier[0]
            examples, earlier = examples + more, (policy, returns)
        real = _joined(examples)
        count = min(_MADE_UP_PER_STEP * total, _MOST_MADE_UP, most - total)
        if not (made_up := _made_up(real, teacher, players[0], blank, count, rng)):
            return imitated(blank, real, seed, total)
    both = jax.tree.map(lambda *parts: np.concatenate(parts), real, made_up)
    return imitated(blank, both, seed, len(both.ended), thorough=True)


def _made_up(
    real: Examples, teacher: Actor, player: Player, policy: Policy, count: int, rng: np.random.Generator
) -> Examples | None:
    """The teacher's actions for observations near the real ones, if it depends on the observation alone.

    A table has only so many rows, and a network that fits just those misplaces a rule's thresholds on any others.
    """
    space, steps = policy.observation_space, len(real.ended)
    if count <= 0 or policy._groups or policy.initial_state() is not None:
        return None

    def advice(obs: PyTree, rows: np.ndarray) -> PyTree:
        (leaves, structure), more = (
            jax.tree.flatten(to_numpy(obs, space)),
            {"env": player.instance} if teacher.takes_env else {},
        )
        given = (jax.tree.unflatten(structure, [x[row].copy() for x in leaves]) for row in rows)
        stacked = map_space(
            lambda _, *steps: np.array(steps), policy.action_space, *(teacher.act(x, **more)[0] for x in given)
        )
        return conform_action(stacked, policy.action_space, "action", (len(rows),))

    base, towards, away = rng.integers(steps, size=(3, count))

    def moved(leaf: Any, x: np.ndarray) -> np.ndarray:
        """Along the difference of two others, which keeps features related as they are. Flags and codes stay."""
        if x.dtype.kind != "f":
            return x[base]
        varied = (np.diff(np.sort(x[:2000], axis=0), axis=0) != 0).sum(axis=0) >= _FEWEST_LEVELS
        varied &= (x[:2000] % 1 != 0).any(axis=0)
        return np.clip(x[base] + _REACH * varied * (x[towards] - x[away]), leaf.low, leaf.high).astype(x.dtype)

    seen = policy._seen(real.obs)
    near = map_space(moved, space, seen)
    if all(map(np.array_equal, jax.tree.leaves(near), (x[base] for x in jax.tree.leaves(seen)))):
        return None
    try:
        again = advice(seen, rows := rng.integers(steps, size=_ASKED_AGAIN))
        if not all(map(np.array_equal, jax.tree.leaves(again), (x[rows] for x in jax.tree.leaves(real.actions)))):
            return None
        actions = advice(near, np.arange(count))
    except Exception:  # it is owed no answer for an observation that the environment never gave
        return None
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(actions)):
        return None
    mask = without_mask(real.obs, space)[1]
    obs = near if mask is None else with_mask(near, jax.tree.map(lambda x: x[base], mask))
    return Examples(obs, actions, np.ones(count, bool))


def _gathered(
    episodes: Iterator[tuple[Player, int]], teacher: Actor, policy: Policy, steps: int, drive: bool
) -> tuple[list[_Example], list[float]]:
    """So many steps with the teacher's action for each, and the episodes' returns. With `drive`, `policy` plays."""
    examples: list[_Example] = []
    returns = []
    while len(examples) < steps:
        player, seed = next(episodes)
        obs, memory, score = player.reset(seed), policy.initial_state(), Score()
        limit = min(episode_limit(player.spec), steps - len(examples))
        while not score.ended and score.length < limit:
            advice, _ = act(teacher, player, obs, None, None)
            advice = action = player.checked(advice, "action from the function given as init")
            seen = policy._checked(player.shown_to(policy, obs))
            if drive:
                action, memory = policy.act(seen, memory)
            score.add(Turn(action, outcome := player.step(player.checked(action, "policy's action")), 0))
            advice = conform(advice, player.spec.action_space, "action", groups=player.spec.groups)
            examples.append(_Example(seen, advice, score.ended or score.length == limit, outcome.acted))
            obs = outcome.obs
        returns += [score.total] * score.ended
    return examples, returns


def _is_worse(returns: list[float], before: list[float]) -> bool:
    if min(len(returns), len(before)) < 3:
        return False
    error = np.sqrt(sum(np.var(some, ddof=1) / len(some) for some in (returns, before)))
    return bool(np.mean(returns) < np.mean(before) - 2 * error)


def _joined(examples: list[_Example]) -> Examples:
    return Examples(*jax.tree.map(lambda *steps: np.stack(steps), *examples))


def _stacked(values: Any, space: Any) -> PyTree:
    """`values` with the steps along each array's first axis, also if they came as a list of dicts or tuples."""
    if hasattr(space, "spaces") and isinstance(values, list) and values and isinstance(values[0], Mapping | tuple):
        with contextlib.suppress(ContractError, ValueError):
            return map_space(lambda _, *steps: np.stack(steps), space, *values)
    return values


def _from_table(values: Any, space: Any) -> Any:
    """A CSV file or a DataFrame gives choices as floats, and one number a step with or without an axis of its own."""
    if not isinstance(values, np.ndarray) and not hasattr(values, "to_numpy"):
        return values
    if (array := np.asarray(values)).dtype.kind not in "biuf" or getattr(space, "shape", None) is None:
        return values
    if space.shape in ((), (1,)) and array.ndim and array.shape[1:] in ((), (1,)):
        array = array.reshape(len(array), *space.shape)
    whole = array.dtype.kind == "f" and space.dtype.kind in "iu" and (np.abs(array) < 2**31).all()
    return array.astype(np.int64) if whole and (array % 1 == 0).all() else array


def _length(values: PyTree) -> int:
    while isinstance(values, Mapping | tuple) and values:
        values = next(iter(values.values() if isinstance(values, Mapping) else values))
    return len(values) if hasattr(values, "__len__") and getattr(values, "shape", None) != () else 0
