"""The base of scenarios: a simulation, with what the rest of the library asks of an environment."""

import copy
from typing import Any

import numpy as np

from worldwright.core.values import BadValue, errors_prefixed
from worldwright.envs.economy._framework._registry import Registry
from worldwright.envs.economy._framework.component import check_declarations
from worldwright.envs.economy._framework.simulation import Simulation


class BaseEnvironment(Simulation):
    """The base of scenarios, which set the map, the starting state, passive dynamics and rewards.

    A subclass declares `name`, `agent_subclasses` and `required_entities`, and writes the five abstract
    methods. docs/economies.md lists the options.
    """

    def render(self) -> np.ndarray:
        """uint8[height, width, 3]: the map, above each agent's coin."""
        from worldwright.envs.economy.pictures import draw_economy

        return draw_economy(self.world.maps.state_dict, [agent.state for agent in self.world.agents])

    def to_pettingzoo(self) -> Any:
        """This economy as a PettingZoo parallel environment. `ww.train`, `ww.check` and the rest call it."""
        from worldwright.envs.economy._framework.parallel import ParallelEconomy  # PettingZoo is slow to import

        return ParallelEconomy(self, self.render)

    def prepare_for_batch(self) -> None:
        """A batch calls this on its own copies. They then keep no logs, unless dense ones were asked for."""
        if self._journal is not None and self._journal.log_every is None:
            self._journal = None

    def info_names(self) -> list[str]:
        """The metrics that the last step's info will hold, found by letting a copy idle through an episode."""
        trial = copy.deepcopy(self)
        trial._journal = None
        trial.reset()
        names = dict.fromkeys(trial.metrics)
        while not self._all_built_in and trial._in_episode:  # ours name all theirs from the start
            trial.step()
        return list(names | trial.metrics)


scenario_registry = Registry(BaseEnvironment, "scenario")


def make_env_instance(scenario_name: str | type[BaseEnvironment], **kwargs: Any) -> Any:
    """Build the economy of a registered scenario; the keywords go to its constructor."""
    check_declarations(cls := scenario_registry.get(scenario_name))
    with errors_prefixed(f"{cls.name}'s ", BadValue):
        return cls(**kwargs)
