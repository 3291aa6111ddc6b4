"""PettingZoo's environments. PettingZoo itself is imported only by whoever made one."""

from typing import Any

from worldwright.sources.adapters._turns import TurnTaking
from worldwright.sources.adapters.base import Adapter, Inspect, is_instance, name_of, stateful_hooks
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import Team

_HOOKS = frozenset({"render", "find_faults", "action_masks"})  # turns and goals are for single agents


class PettingZooParallel(Adapter):
    def recognises(self, env: object) -> bool:
        return isinstance(env, Team) or is_instance(env, "pettingzoo", "ParallelEnv")

    def adapt(self, env: Any) -> Any:
        return env.env if isinstance(env, Team) else env

    def inspect(self, env: Any, spec_of: Inspect) -> EnvSpec:
        team = Team(parallel := self.adapt(env))
        return EnvSpec(
            team.observation_space,
            team.action_space,
            team.groups,
            name=name_of(parallel),
            hooks=stateful_hooks(team) & _HOOKS,
            stateful=True,
            render_fps=team.metadata.get("render_fps") or 30,
        )


class PettingZooAEC(Adapter):
    def recognises(self, env: object) -> bool:
        return is_instance(env, "pettingzoo", "AECEnv")

    def adapt(self, env: Any) -> Any:
        from pettingzoo.utils.conversions import aec_to_parallel

        return aec_to_parallel(env) if getattr(env, "metadata", {}).get("is_parallelizable") else TurnTaking(env)
