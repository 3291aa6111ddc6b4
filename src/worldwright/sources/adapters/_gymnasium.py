"""A Gymnasium environment."""

import contextlib

import gymnasium
from gymnasium import spaces

from worldwright.core.errors import ContractError
from worldwright.core.hooks import hook
from worldwright.core.stateful import authored
from worldwright.core.types import GymEnv
from worldwright.sources.adapters.base import Adapter, Inspect, Recipe, name_of, stateful_hooks
from worldwright.sources.make import GYM_PREFIX, as_json
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import Team

_STATELESS_WRAPPERS = (gymnasium.wrappers.OrderEnforcing, gymnasium.wrappers.PassiveEnvChecker)


class Gymnasium(Adapter):
    def recognises(self, env: object) -> bool:
        return isinstance(env, gymnasium.Env) and not isinstance(env, Team)

    def inspect(self, env: GymEnv, spec_of: Inspect) -> EnvSpec:
        name, limit = name_of(env), None
        for attribute in ("observation_space", "action_space"):
            if (space := getattr(env, attribute, None)) is None:
                raise ContractError(f"{name} has no {attribute}. Set it to one of Gymnasium's spaces.")
            if not isinstance(space, spaces.Space):
                raise ContractError(f"{name}'s {attribute} is {space!r:.100}, which is not one of Gymnasium's spaces.")
        with contextlib.suppress(AttributeError, TypeError, ValueError, OverflowError):
            limited = env.has_wrapper_attr("_max_episode_steps")  # TimeLimit has no public name for it
            limit = int(env.get_wrapper_attr("_max_episode_steps") if limited else authored(env).max_steps)
        return EnvSpec(
            env.observation_space,
            env.action_space,
            name=name,
            hooks=stateful_hooks(env),
            step_limit=limit,
            stateful=True,
            can_look_ahead=_is_saveable(env),
            render_fps=env.metadata.get("render_fps") or 30,
        )

    def recipe(self, env: GymEnv) -> Recipe:
        if not env.spec or env.spec.additional_wrappers:
            return Recipe(None, {})
        arguments = {key: value for key, value in env.spec.kwargs.items() if key != "render_mode"}
        arguments |= {"max_episode_steps": limit} if (limit := env.spec.max_episode_steps) else {}
        with contextlib.suppress(TypeError, ValueError):
            return Recipe(GYM_PREFIX + env.spec.id, as_json(arguments))
        return Recipe(None, {})


def _is_saveable(env: GymEnv) -> bool:
    """A wrapper's own state, such as a count of steps, is not in the game's snapshots."""
    while isinstance(env, _STATELESS_WRAPPERS):
        env = env.env
    return env.unwrapped is env and all(hook(authored(env), name) for name in ("save_state", "load_state"))
