"""The agents by name, and what each requires of an environment."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gymnasium import spaces

from worldwright.core._errors import UsageError, suggest


class Task(NamedTuple):
    """What an agent may know about an environment before it plays."""

    observation_space: Any
    action_space: Any
    groups: Mapping[str, int] | None = None
    env: Any = None  # one row's environment, for its hooks; None when a policy is only being loaded

    def by_group(self) -> dict[str, "Task"]:
        """The task of one agent of each group."""
        return {g: Task(self.observation_space[g], self.action_space[g], None, self.env) for g in self.groups or {}}


class Trait(NamedTuple):
    """Something that an agent may require."""

    description: str
    holds: Callable[[Task], bool]


def _bounded_box(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded()


def _choices(space: Any) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)


CHOICES_OR_BOUNDED_ACTIONS = Trait(
    "actions that are Discrete, MultiDiscrete, MultiBinary, or a Box of floats with finite bounds",
    lambda task: _choices(task.action_space) or _bounded_box(task.action_space),
)
NO_TURNS = Trait(
    "an environment without turns (no current_player hook)", lambda t: not hasattr(t.env, "current_player")
)


class AgentEntry(NamedTuple):
    """An agent's class, as an import string, and the traits that it needs."""

    target: str
    needs: tuple[Trait, ...]


AGENTS = {
    "ppo": AgentEntry("worldwright.agents._ppo:PPO", (CHOICES_OR_BOUNDED_ACTIONS, NO_TURNS)),
}


def agent_entry(name: str) -> AgentEntry:
    """The entry for an agent's name."""
    if name not in AGENTS:
        raise UsageError(f"There is no agent {name!r}.{suggest(str(name), AGENTS)} The agents: {', '.join(AGENTS)}.")
    return AGENTS[name]


def missing_traits(name: str, task: Task) -> list[Trait]:
    """What the named agent needs and `task`, or one of its groups, lacks."""
    parts = list(task.by_group().values()) or [task]
    return [trait for trait in agent_entry(name).needs if not all(trait.holds(part) for part in parts)]


def fitting_agents(task: Task) -> list[str]:
    """The names of the agents that can learn `task`."""
    return [name for name in AGENTS if not missing_traits(name, task)]


def require_fit(name: str, task: Task) -> None:
    """Refuse an agent that cannot learn `task`, naming what is missing and the agents that can."""
    if missing := missing_traits(name, task):
        fitting = fitting_agents(task)
        raise UsageError(
            f"{name} needs {' and '.join(trait.description for trait in missing)}. This environment has the "
            f"observations {task.observation_space} and the actions {task.action_space}. "
            + (f"Agents that fit it: {', '.join(fitting)}." if fitting else "No agent fits it as it stands.")
        )
