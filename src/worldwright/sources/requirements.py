"""The agents by name, and what each requires of an environment."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from worldwright.core.errors import ContractError, UsageError, suggest
from worldwright.core.spaces.mapping import needs_encoding
from worldwright.core.spaces.plain import ARRAY_SPACES, CHOICE_SPACES, has_bound, leaf_spaces, unmasked
from worldwright.sources.spec import EnvSpec

_LARGEST_CHOSEN_TABLE = 100_000  # cells; a larger table takes longer to fill than a network does to generalise
_LARGEST_LISTED_TABLE = 2**27  # cells, which take a gigabyte in a run
TILINGS, TILES = 8, 8  # tile coding's defaults
_NO_AGENT = (
    "No agent fits it as it stands. gymnasium.wrappers.TransformAction(env, function, space) lets an agent choose from "
    "a space that it takes, such as Discrete, and converts each choice."
)


class Trait(NamedTuple):
    """Something that an agent may require."""

    description: str
    holds: Callable[[EnvSpec], bool]


def _bounded_box(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype.kind == "f" and _has_bounds(space)


def _has_bounds(box: spaces.Box) -> bool:
    return bool((has_bound(box.low, box.bounded_below) & has_bound(box.high, box.bounded_above)).all())


def _is_action(space: Any) -> bool:
    """Whether JAX can hold some of its values."""
    if isinstance(space, CHOICE_SPACES) or (isinstance(space, spaces.Box) and space.dtype.kind != "f"):
        lowest, counts = value_ranges(space)
        reach = counts if isinstance(space, CHOICE_SPACES) else [1] * len(counts)
        return all(low + n > -(2**31) and low + m <= 2**31 for low, n, m in zip(lowest, counts, reach, strict=True))
    return isinstance(space, ARRAY_SPACES)


def _countable(space: Any) -> bool:
    return isinstance(space, CHOICE_SPACES) or (
        isinstance(space, spaces.Box) and space.dtype.kind in "iub" and space.is_bounded()
    )


def _measured(space: Any) -> bool:
    leaves = leaf_spaces(unmasked(space))
    return bool(leaves) and all(isinstance(leaf, spaces.Box) and len(leaf.shape) <= 1 for leaf in leaves)


def value_ranges(space: Any) -> tuple[list[int], list[int]]:
    """For each component of a countable space: its lowest value, and how many values it has."""
    if isinstance(space, spaces.Box):
        lowest, highest = (np.ravel(bound).astype(object) for bound in (space.low, space.high))
        return [int(x) for x in lowest], [int(x) for x in highest - lowest + 1]
    if isinstance(space, spaces.MultiBinary):
        return [0] * math.prod(space.shape), [2] * math.prod(space.shape)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(space.start).tolist(), np.ravel(counts).tolist()


def count_states(space: Any) -> int:
    """How many observations a countable space has, its mask aside; 10^18 stands for any more."""
    total = 1
    for leaf in leaf_spaces(unmasked(space)):
        for count in value_ranges(leaf)[1]:
            total = min(total * count, 10**18)
    return total


DISCRETE_STATES = Trait(
    "discrete states (DiscreteStateEnv: observations that are Discrete, or made of bounded whole numbers)",
    lambda spec: (
        all(map(_countable, leaf_spaces(unmasked(spec.observation_space))))
        and not needs_encoding(spec.observation_space)
    ),
)
VECTOR_STATES = Trait(
    "vector states (ContinuousStateEnv: observations that are a flat Box)",
    lambda spec: _measured(spec.observation_space) and not needs_encoding(spec.observation_space),
)
DISCRETE_ACTIONS = Trait(
    "discrete actions (DiscreteActionEnv: a Discrete space)",
    lambda spec: isinstance(spec.action_space, spaces.Discrete),
)
BOUNDED_ACTIONS = Trait(
    "continuous actions (ContinuousActionEnv: a Box of floats with finite bounds)",
    lambda spec: _bounded_box(spec.action_space),
)
ARRAY_ACTIONS = Trait(
    "actions that are Discrete, MultiDiscrete, MultiBinary or a Box, or a Dict or Tuple of those, within int32's range",
    lambda spec: bool(leaves := leaf_spaces(spec.action_space)) and all(map(_is_action, leaves)),
)
NO_TURNS = Trait("an environment without turns (no current_player hook)", lambda spec: not spec.turns)
TURNS = Trait("a two-player game (TwoPlayerDiscreteEnv: a current_player hook)", lambda spec: spec.turns)
SAVEABLE = Trait(
    "a game that can be copied, to try moves in (a ww.Env, or Saveable: save_state and load_state methods)",
    lambda spec: spec.can_look_ahead or not spec.turns,
)
NO_GROUPS = Trait(
    "one agent, or two players who take turns",
    lambda spec: not spec.groups,
)


class AgentEntry(NamedTuple):
    """An agent's class, as an import string, and the traits that it needs."""

    target: str
    needs: tuple[Trait, ...]


AGENTS = {
    "q-learning": AgentEntry(
        "worldwright.agents.tabular.q_learning:QLearning", (DISCRETE_STATES, DISCRETE_ACTIONS, NO_TURNS)
    ),
    "sarsa": AgentEntry("worldwright.agents.tabular.sarsa:Sarsa", (DISCRETE_STATES, DISCRETE_ACTIONS, NO_TURNS)),
    "monte-carlo": AgentEntry(
        "worldwright.agents.tabular.monte_carlo:MonteCarlo", (DISCRETE_STATES, DISCRETE_ACTIONS, NO_TURNS)
    ),
    "tile-coding": AgentEntry(
        "worldwright.agents.tabular.tile_coding:TileCoding", (VECTOR_STATES, DISCRETE_ACTIONS, NO_TURNS)
    ),
    "dqn": AgentEntry("worldwright.agents.algorithms.dqn:DQN", (DISCRETE_ACTIONS, NO_TURNS)),
    "rainbow": AgentEntry("worldwright.agents.algorithms.rainbow:Rainbow", (DISCRETE_ACTIONS, NO_TURNS)),
    "ppo": AgentEntry("worldwright.agents.algorithms.ppo:PPO", (ARRAY_ACTIONS, NO_TURNS)),
    "ddpg": AgentEntry("worldwright.agents.algorithms.ddpg:DDPG", (BOUNDED_ACTIONS, NO_TURNS)),
    "td3": AgentEntry("worldwright.agents.algorithms.td3:TD3", (BOUNDED_ACTIONS, NO_TURNS)),
    "sac": AgentEntry("worldwright.agents.algorithms.sac:SAC", (BOUNDED_ACTIONS, NO_TURNS)),
    "alphazero": AgentEntry("worldwright.agents.algorithms.alphazero:AlphaZero", (TURNS, DISCRETE_ACTIONS, SAVEABLE)),
    "muzero": AgentEntry("worldwright.agents.algorithms.muzero:MuZero", (DISCRETE_ACTIONS, NO_GROUPS)),
}


def agent_entry(name: str) -> AgentEntry:
    """The entry for an agent's name."""
    if name not in AGENTS:
        raise UsageError(f"There is no agent {name!r}.{suggest(str(name), AGENTS)} The agents: {', '.join(AGENTS)}.")
    return AGENTS[name]


def missing_traits(name: str, spec: EnvSpec) -> list[Trait]:
    """What the named agent needs and `spec`, or one of its groups, lacks."""
    parts = list(spec.by_group().values()) or [spec]
    needs = agent_entry(name).needs
    return [trait for trait in needs if not all(map(trait.holds, [spec] if trait is NO_GROUPS else parts))]


def fitting_agents(spec: EnvSpec) -> list[str]:
    """The names of the agents that can learn `spec` with their default settings."""
    try:
        spec.for_policy()
    except ContractError:
        return []
    views = [spec, spec.indexed or spec]
    return [name for name in AGENTS if any(not missing_traits(name, x) and _table_fits(name, x) for x in views)]


def _table_fits(name: str, spec: EnvSpec) -> bool:
    """Whether a tabular agent's table has bounds, and fits in memory."""
    needs = AGENTS[name].needs
    for own in spec.by_group().values() or [spec]:
        if VECTOR_STATES in needs:
            boxes = leaf_spaces(unmasked(own.observation_space))
            if not all(map(_has_bounds, boxes)):
                return False
            entries = TILINGS * (TILES + 1) ** sum(box.low.size for box in boxes)
        else:
            entries = count_states(own.observation_space) if DISCRETE_STATES in needs else 0
        if entries and entries * int(own.action_space.n) > _LARGEST_LISTED_TABLE:
            return False
    return True


def choose_agent(spec: EnvSpec) -> tuple[str, str]:
    """The agent for a user who names none, and a sentence that says why. Where none fits, `require_fit` says why."""
    fitting = [name for name in ("q-learning", "sac") if not spec.groups and not missing_traits(name, spec)]
    if spec.turns and spec.can_look_ahead:
        name, reason = "alphazero", "this is a two-player game whose rules can be searched"
    elif spec.turns:
        name, reason = "muzero", "this two-player game has no save_state and load_state, which alphazero needs"
    elif (
        "q-learning" in fitting
        and count_states(spec.observation_space) * int(spec.action_space.n) <= _LARGEST_CHOSEN_TABLE
    ):
        name, reason = "q-learning", "the states and actions fit in a small table"
    elif "sac" in fitting and spec.goals:
        name, reason = "sac", "the task has goals and continuous actions, so hindsight replay applies"
    else:
        name, reason = "ppo", "it takes any observations and actions"
    return name, f"Using {name}, since {reason}. Choose another with --agent."


def require_fit(name: str, spec: EnvSpec) -> None:
    """Refuse an agent that cannot learn `spec`, naming what is missing and the agents that can."""
    spec.for_policy()  # it refuses observations that no agent takes
    if missing := missing_traits(name, spec):
        fitting = fitting_agents(spec)
        raise UsageError(
            f"{name} needs {' and '.join(trait.description for trait in missing)}. This environment has the "
            f"observations {spec.observation_space} and the actions {spec.action_space}. "
            + (f"Agents that fit it: {', '.join(fitting)}." if fitting else _NO_AGENT)
        )
