"""Instances of an environment in any style, ready to play, and what can be said of it without playing."""

import contextlib
import types
from collections.abc import Iterator
from typing import Any

from gymnasium import spaces

from worldwright import traits
from worldwright.checker.generators import global_states, globals_restored, moved_global, seed_globals
from worldwright.checker.player import SLOW_START, Player
from worldwright.checker.session import Session, Stop, described
from worldwright.core.errors import ContractError, UsageError
from worldwright.core.stateful import authored
from worldwright.sources.requirements import Task, fitting_agents
from worldwright.sources.styles import adapted
from worldwright.sources.teams import grouped
from worldwright.traits.adapter import TraitsAdapter, has_both_views

_UNUSUAL_SEED = 2**31 - 19
_PROTOCOLS = (
    *("DiscreteEnv", "BoxDiscreteActionEnv", "BoxContinuousActionEnv", "TwoPlayerDiscreteEnv"),
    *("GPUDiscreteEnv", "GPUContinuousEnv", "Saveable"),
)


def construct(session: Session, first: bool = False) -> Any:
    """What the factory gives. For the `first`, bad usage is the caller's to hear of, and imports may draw."""
    with globals_restored():
        seed_globals(_UNUSUAL_SEED)  # instances come out alike, and a constructor that reseeds shows
        before = global_states()
        session.watch.enter("The constructor", SLOW_START)
        try:
            built = session.factory()
        except (Exception, SystemExit) as error:
            if first and isinstance(error, UsageError):
                raise
            session.report("raises", f"Building {'it' if first else 'another instance'} raised {described(error)}")
            raise Stop from None
        finally:
            session.watch.call = None
        if not first and (touched := moved_global(before)):
            session.report("global-rng", f"Building the environment draws from or reseeds {touched} generator.")
    return built


def player_of(session: Session, built: Any) -> Player:
    if hasattr(built, "register_agent") and not getattr(built, "_agents", True):
        for name in ("agent_0", "agent_1"):
            built.register_agent(types.SimpleNamespace(id=name, name=name))
        session.report("unchecked", "No agent is registered, so two stood in. Training needs its own.")
    session.watch.enter("Reading the spaces")
    try:
        env = adapted(built)
    except UsageError:
        raise
    except Exception as error:
        session.report("bad-space", str(error) if isinstance(error, ContractError) else described(error))
        raise Stop from None
    finally:
        session.watch.call = None
    if hasattr(type(env), "default_reward"):  # an adapter must not make up for a reward that is missing
        env.default_reward = None
    return Player(session, env)


@contextlib.contextmanager
def fresh(session: Session) -> Iterator[Player]:
    """A new instance, which is closed afterwards."""
    with contextlib.closing(player_of(session, construct(session))) as player:
        yield player


def first_agent(player: Player) -> Any:
    if player.single:
        return None
    if not (agents := getattr(player.env, "possible_agents", None)):
        raise player.fault("bad-space", "It must list every agent in `possible_agents`, before any reset.")
    return agents[0]


def task_of(player: Player) -> Task:
    env = player.env
    if player.single:
        return Task(*player.spaces(None), None, env)
    first_agent(player)
    pairs = {agent: player.spaces(agent) for agent in env.possible_agents}
    members = grouped(env)
    by_group = [{group: pairs[agents[0]][i] for group, agents in members.items()} for i in range(2)]
    return Task(by_group[0], by_group[1], {group: len(agents) for group, agents in members.items()}, env)


def describe(session: Session, task: Task) -> None:
    """Note the traits that `task` meets and the agents that fit it."""
    own, views = authored(task.env), [task]
    if isinstance(task.env, TraitsAdapter) and has_both_views(own):
        indexed = TraitsAdapter(own, indexed=True)
        views.append(Task(indexed.observation_space, indexed.action_space, None, indexed))
    met = [name for name in _PROTOCOLS if isinstance(own, getattr(traits, name))]
    met += [name for view in views for part in view.by_group().values() or [view] for name in _by_spaces(part)]
    if callable(getattr(task.env, "render", None)) and getattr(task.env, "metadata", {}).get("render_modes", True):
        met.append("RenderableEnv")
    session.facts["traits"] = list(dict.fromkeys(met))
    session.facts["agents"] = fitting_agents(task)


def _by_spaces(task: Task) -> list[str]:
    """The traits whose agents take these spaces, whatever methods the environment has."""
    seen, actions = task.observation_space, task.action_space
    parts = [part for key, part in seen.items() if key != "action_mask"] if isinstance(seen, spaces.Dict) else [seen]
    indexed = all(isinstance(p, spaces.Discrete | spaces.MultiDiscrete | spaces.Tuple) for p in parts)
    choosing, steering = isinstance(actions, spaces.Discrete), isinstance(actions, spaces.Box)
    holds = {
        "DiscreteEnv": indexed and choosing,
        "BoxDiscreteActionEnv": not indexed and choosing,
        "BoxContinuousActionEnv": not indexed and steering,
        "TwoPlayerDiscreteEnv": choosing and hasattr(task.env, "current_player"),
    }
    return [name for name, true in holds.items() if true] or ["DiscreteStateEnv" if indexed else "ContinuousStateEnv"]
