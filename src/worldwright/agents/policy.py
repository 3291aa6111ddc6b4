"""What training produces: a pytree that maps one observation to an action."""

from pathlib import Path
from typing import Any

import equinox as eqx
import jax

from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import Static
from worldwright.core.keys import as_key
from worldwright.core.spaces.plain import to_numpy
from worldwright.core.spaces.traced import conform
from worldwright.sources.requirements import Task


class Policy(eqx.Module):
    """A way of acting, with its normaliser, masks and action scaling inside.

    It takes one observation, so map it over a batch with `jax.vmap`. Outside compiled code its actions
    are NumPy values, ready for any Gymnasium environment.
    """

    _spaces: Static = eqx.field(static=True)

    @property
    def observation_space(self) -> Any:
        return self._spaces.value[0]

    @property
    def action_space(self) -> Any:
        return self._spaces.value[1]

    def __call__(self, obs: Any) -> Any:
        """The greedy action for one observation."""
        return self.act(obs, self.initial_state())[0]

    def initial_state(self) -> Any:
        """The memory with which an episode begins; None for a policy that has none."""
        return None

    def act(self, obs: Any, memory: Any = None, key: jax.Array | None = None) -> tuple[Any, Any]:
        """`(action, memory)` for one observation. With a key the action is drawn; without, it is greedy."""
        action, memory = _choose(self, self._checked(obs), memory, None if key is None else as_key(key))
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(action))
        return action if traced else to_numpy(action, self.action_space), memory

    def export(self, path: str | Path) -> None:
        """Write the greedy policy as an ONNX model, which maps a batch of raw observations to actions."""
        try:
            from worldwright.agents.onnx.export import export
        except ModuleNotFoundError as error:
            raise UsageError("Exporting a policy needs the onnx package: pip install onnx.") from error
        export(self, Path(path).expanduser())

    def _checked(self, obs: Any) -> Any:
        return conform(obs, self.observation_space, "observation given to the policy", groups=self._spaces.value[2])

    def _choose(self, obs: Any, memory: Any, key: jax.Array | None) -> tuple[Any, Any]:
        raise NotImplementedError


def spaces_of(task: Task) -> Static:
    """What a policy keeps of its task."""
    return Static(tuple(task[:3]))


@jax.jit
def _choose(policy: Policy, obs: Any, memory: Any, key: jax.Array | None) -> tuple[Any, Any]:
    return policy._choose(obs, memory, key)
