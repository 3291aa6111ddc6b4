"""A class written to the traits, as a Gymnasium environment."""

import functools
import operator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from worldwright.core.errors import ContractError
from worldwright.core.options import keyword_options
from worldwright.core.stateful import Forwarding, reseed_own_generators, takes
from worldwright.sources.adapters.base import Adapter
from worldwright.traits import ContAction

_INDEXED_STATE = ("num_states", "state_to_index")
_INDEXED_ACTION = ("num_actions",)
_VECTOR_ACTION = ("action_dim", "action_low", "action_high")


class Traits(Adapter):
    def recognises(self, env: object) -> bool:
        return any(_has(env, name) for name in ("num_states", "obs_dim", "num_actions", "action_dim", "was_terminated"))

    def adapt(self, env: Any) -> "TraitsEnv":
        return TraitsEnv(env)

    def adapt_indexed(self, env: Any) -> "TraitsEnv | None":
        return TraitsEnv(env, indexed=True) if _has(env, "obs_dim", *_INDEXED_STATE) else None


class TraitsEnv(Forwarding, gymnasium.Env[Any, Any]):
    """Observations are vectors where `env` has them, unless `indexed` asks for the state's number.

    With `legal_action_mask` they are a Dict of "observation" and "action_mask".
    """

    def __init__(self, env: Any, indexed: bool = False) -> None:
        self.env, self._name = env, type(env).__name__
        self._indexed = indexed or not _has(env, "obs_dim")
        self._require("tell a terminal state from a step limit", "was_terminated")
        self._dtype = _float_dtype(getattr(env, "dtype", np.float32))
        self.observation_space, self.action_space = self._observation_space(), self._action_space()
        self._masked = _has(env, "legal_action_mask") and isinstance(self.action_space, spaces.Discrete)
        if self._masked:
            mask = spaces.MultiBinary(self._size("num_actions"))
            self.observation_space = spaces.Dict(observation=self.observation_space, action_mask=mask)
        self._stepper = self._stepping_method()
        self._quietly = {"verbose": False} if takes(getattr(env, self._stepper), "verbose") else {}
        self.render_mode = "rgb_array" if _has(env, "render") else None
        modes = [self.render_mode] if self.render_mode else []
        self.metadata = {"render_modes": modes, "render_fps": getattr(env, "render_fps", 30)}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        env = self.env
        names = ["reset"] if self._indexed else ["reset_obs", "reset"] if _has(env, "get_obs") else ["reset_obs"]
        if not (present := [name for name in names if _has(env, name)]):
            self._require("start an episode", names[0])
        seeded = [name for name in present if takes(getattr(env, name), "seed")]
        name = (seeded or present)[0]
        if seed is not None and not seeded:
            reseed_own_generators(env, seed)
        given = keyword_options(getattr(env, name), options, type(env).__name__)
        result = getattr(env, name)(**given, **({"seed": seed} if seeded else {}))
        return self._observation(result, name), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result = getattr(self.env, self._stepper)(self._action(action), **self._quietly)
        try:
            seen, reward, done = result
            reward, done = float(reward), bool(done)
        except (TypeError, ValueError):
            first = "state" if self._stepper == "step" else "obs"
            raise ContractError(
                f"{self._name}.{self._stepper} must return ({first}, reward, done), with one number as the "
                f"reward, but gave {result!r:.200}."
            ) from None
        terminated = done and bool(self.env.was_terminated())
        return self._observation(seen, self._stepper), reward, terminated, done and not terminated, {}

    @property
    def current_player(self) -> Any:
        """The game's own method. For any other class there is no such attribute."""
        return self.env.current_player

    def terminal_but_not_done(self) -> bool:
        """For the checker, which asks in mid-episode."""
        return bool(self.env.was_terminated())

    def render(self) -> Any:
        return self.env.render() if self.render_mode else None

    def close(self) -> None:
        if _has(self.env, "close"):
            self.env.close()

    def _observation_space(self) -> spaces.Space[Any]:
        if not self._indexed:
            return spaces.Box(-np.inf, np.inf, (self._size("obs_dim"),), self._dtype)
        self._require("be observed (or else obs_dim() and get_obs())", *_INDEXED_STATE)
        return spaces.Discrete(self._size("num_states"))

    def _action_space(self) -> spaces.Space[Any]:
        if not _has(self.env, "action_dim") or (self._indexed and _has(self.env, *_INDEXED_ACTION)):
            self._require("be acted on (or else action_dim(), action_low() and action_high())", *_INDEXED_ACTION)
            return spaces.Discrete(self._size("num_actions"))
        self._require("take vector actions", *_VECTOR_ACTION)
        size, bounds = self._size("action_dim"), (self.env.action_low(), self.env.action_high())
        try:
            low, high = (np.broadcast_to(np.asarray(bound, self._dtype), size) for bound in bounds)
            return spaces.Box(low, high, dtype=self._dtype)
        except (TypeError, ValueError):
            raise ContractError(
                f"{self._name}'s action_low() and action_high() gave {bounds[0]!r} and {bounds[1]!r}. Each must "
                f"be one number or {size}, with low no greater than high."
            ) from None

    def _stepping_method(self) -> str:
        discrete = isinstance(self.action_space, spaces.Discrete)
        scalar = ["step_continuous"] if self.action_space.shape == (1,) else []
        direct = [] if self._indexed else ["step_obs"] if discrete else ["step_continuous_vec", *scalar]
        if present := [name for name in direct if _has(self.env, name)]:
            return present[0]
        needed = ["step", *["action_from_index"] * discrete, *["get_obs"] * (not self._indexed)]
        self._require("take a step" + (f" (or else {direct[0]}())" if direct else ""), *needed)
        return "step"

    def _action(self, action: Any) -> Any:
        if isinstance(self.action_space, spaces.Discrete):
            return self.env.action_from_index(int(action)) if self._stepper == "step" else int(action)
        vector = np.array(action, self._dtype)
        if self._stepper == "step_continuous":
            return vector.item()
        kind = getattr(self.env, "ActionType", None)
        wrapped = self._stepper == "step" and isinstance(kind, type) and issubclass(kind, ContAction)
        return kind(vector) if wrapped and kind else vector

    def _observation(self, result: Any, method: str) -> Any:
        if self._indexed:
            index = self.env.state_to_index(result)
            try:
                seen: Any = operator.index(index)
            except TypeError:
                raise ContractError(
                    f"{self._name}.state_to_index must give an int, but gave {index!r:.80} for the state that "
                    f"{method} returned, which was {result!r:.80}."
                ) from None
        else:
            seen = np.array(self.env.get_obs() if method in ("reset", "step") else result, self._dtype)
        if self._masked:
            return {"observation": seen, "action_mask": np.array(self.env.legal_action_mask(), np.int8)}
        return seen

    def _size(self, name: str) -> int:
        size = getattr(self.env, name)()
        if not isinstance(size, int | np.integer) or size < 1:
            raise ContractError(f"{self._name}.{name}() gave {size!r}. It must give a positive int, also before reset.")
        return int(size)

    def _require(self, purpose: str, *names: str) -> None:
        if missing := [f"{name}()" for name in names if not _has(self.env, name)]:
            raise ContractError(f"{self._name} needs the method {' and '.join(missing)} to {purpose}.")


def _has(env: Any, *names: str) -> bool:
    return all(callable(getattr(env, name, None)) for name in names)


@functools.cache
def _float_dtype(declared: Any) -> Any:
    return np.dtype(declared).type if np.dtype(declared).kind == "f" else np.float32
