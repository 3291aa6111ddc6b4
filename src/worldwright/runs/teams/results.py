"""Measuring a run with groups. Where they compete, self-play tells nothing, so each side meets fixed opponents."""

import dataclasses
from collections.abc import Callable, Mapping

import jax
import numpy as np

from worldwright.agents.agent import Agent
from worldwright.agents.policy import Policy
from worldwright.agents.teams.members import learners_of
from worldwright.agents.teams.snapshots import Side, sides_of
from worldwright.core.trees import select
from worldwright.core.types import PyTree
from worldwright.playing.actors import Actor
from worldwright.playing.evaluate import Evaluation
from worldwright.playing.lineup import actor_for
from worldwright.runs.reports.outcome import RANDOM, Outcome
from worldwright.sources.spec import EnvSpec

Play = Callable[[Actor], Evaluation]  # on the run's final episodes


class Teams:
    """The groups that learn in a run, and the sides among them. An environment without groups has neither."""

    def __init__(self, agent: Agent, spec: EnvSpec) -> None:
        self._spec, self._groups = spec, spec.groups or {}
        self._learning = list(learners_of(agent, spec))
        self._sides = sides_of(agent.rivals, {group: self._groups[group] for group in self._learning})

    @property
    def compete(self) -> bool:
        return bool(self._sides)

    @property
    def has_one_goal(self) -> bool:
        """Whether one number says which of two policies is better."""
        return len(self._learning) <= 1 and not self.compete

    def score(self, result: Evaluation) -> float:
        """The mean return of the only group that learns, or else of all agents."""
        return self.own(result).mean_return

    def own(self, result: Evaluation) -> Evaluation:
        """The part of `result` that `score` is of."""
        return result.groups[self._learning[0]] if len(self._learning) == 1 else result

    def returns(self, result: Evaluation) -> dict[str, float]:
        """Each group's mean return, as metrics, where there are several."""
        return {f"return/{group}": own.mean_return for group, own in result.groups.items() if len(self._groups) > 1}

    def matches(self, policy: Policy, earlier: Policy | None, play: Play) -> dict[str, float]:
        """Each group's mean return against random rivals and against `earlier` ones, and the mean over the groups."""
        found = {}
        for name, rival in {"random": None, **({"earlier": earlier} if earlier else {})}.items():
            means = {group: own.mean_return for group, own in self._against(policy, rival, play).items()}
            found[f"versus/{name}"] = float(np.mean(list(means.values())))
            found |= {f"versus/{name}/{group}": mean for group, mean in means.items() if len(means) > 1}
        return found

    def with_groups(self, outcome: Outcome, play: Play) -> Outcome:
        """`outcome` with that of each group that learns, where the mean over all agents would hide those."""
        if outcome.greedy is None or (len(self._groups) < 2 and not self.compete):
            return outcome
        policy, parts = outcome.policy, {}
        against = self._against(policy, None, play) if self.compete else outcome.greedy.groups
        chance = play(self._seated(policy, None, [], False)) if self.compete else None
        for group in self._learning:
            others = [Side(other) for other in self._learning if other != group]
            rivals = {name: x.groups[group] for name, x in outcome.rivals.items() if not self.compete}
            rivals[RANDOM] = (chance or play(self._seated(policy, None, others, False))).groups[group]
            episodes = "greedy episodes against random rivals" if self.compete else "greedy episodes"
            own = Outcome(policy.by_group()[group], outcome.steps, against[group], None, outcome.limit, rivals)  # type: ignore[arg-type]
            parts[group] = dataclasses.replace(own, episodes=episodes)
        return dataclasses.replace(outcome, groups=parts)

    def _against(self, policy: Policy, rival: Policy | None, play: Play) -> dict[str, Evaluation]:
        """By group, what each side earns while `rival` plays the others. Two policies sample, or they would repeat."""
        results: dict[str, list[Evaluation]] = {}
        for side in self._sides:
            own = play(self._seated(policy, rival, [side], rival is not None)).groups[side.group]
            if side.agent is not None and own.agent_returns is not None:
                own = dataclasses.replace(own, returns=own.agent_returns[:, side.agent])
            results.setdefault(side.group, []).append(own)
        return {
            group: dataclasses.replace(seats[0], returns=np.mean([own.returns for own in seats], axis=0))
            for group, seats in results.items()
        }

    def _seated(self, policy: Policy, rival: Policy | None, sides: list[Side], sample: bool) -> Actor:
        """`policy` for these sides and for the frozen groups, and `rival`, or chance, for the rest."""
        seats = {group: np.full(count, group not in self._learning) for group, count in self._groups.items()}
        for side in sides:
            seats[side.group][slice(None) if side.agent is None else side.agent] = True
        return _Seated(actor_for(policy, self._spec, sample), actor_for(rival, self._spec, sample), seats, sample)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Seated(Actor):
    """Both choose for everyone, so that one compilation serves every seating."""

    own: Actor
    rival: Actor
    seats: Mapping[str, np.ndarray]  # by group, bool[agents]: whom `own` plays
    sample: bool = dataclasses.field(metadata={"static": True})
    always_draws = True

    def initial_state(self) -> PyTree:
        return self.own.initial_state(), self.rival.initial_state()

    def act(self, obs: PyTree, memory: PyTree = None, key: jax.Array | None = None) -> tuple[PyTree, PyTree]:
        ours, memory_of_ours = self.own.act(obs, memory[0], key if self.sample or self.own.always_draws else None)
        theirs, memory_of_theirs = self.rival.act(obs, memory[1], key)
        return {g: select(seats, ours[g], theirs[g]) for g, seats in self.seats.items()}, (
            memory_of_ours,
            memory_of_theirs,
        )
