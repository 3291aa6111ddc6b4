"""What training produces: a pytree that maps one observation to an action."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax

from worldwright.core.env import Env
from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import Static
from worldwright.core.keys import as_key
from worldwright.core.spaces.plain import to_numpy
from worldwright.core.spaces.traced import conform
from worldwright.core.types import Groups, PyTree, Space
from worldwright.playing.actors import Actor
from worldwright.sources.spec import EnvSpec


class Spaces(NamedTuple):
    """What a policy keeps of its environment. With groups, each space is a dict of one agent's by group."""

    observation: Space
    action: Space
    groups: Groups


class Policy(eqx.Module, Actor):
    """A way of acting, with its normaliser, masks and action scaling inside.

    It takes one observation, so map it over a batch with `jax.vmap`. Outside compiled code its actions
    are NumPy values, ready for any Gymnasium environment.
    """

    _spaces: Static = eqx.field(static=True)  # of `Spaces`

    @property
    def observation_space(self) -> Any:
        return self._spaces.value.observation

    @property
    def action_space(self) -> Any:
        return self._spaces.value.action

    @property
    def _groups(self) -> Groups:
        return self._spaces.value.groups

    def __call__(self, obs: PyTree) -> PyTree:
        """The greedy action for one observation."""
        return self.act(obs, self.initial_state())[0]

    def initial_state(self) -> PyTree:
        """The memory with which an episode begins; None for a policy that has none."""
        return None

    def act(self, obs: PyTree, memory: PyTree = None, key: jax.Array | None = None) -> tuple[PyTree, PyTree]:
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

    def _with_rules(self, env: Env) -> Self:
        """This policy, keeping the game that it was made for, if it searches by the rules."""
        return self

    def _checked(self, obs: PyTree) -> PyTree:
        return conform(obs, self.observation_space, "observation given to the policy", groups=self._groups)

    def _choose(self, obs: PyTree, memory: PyTree, key: jax.Array | None) -> tuple[PyTree, PyTree]:
        """`(action, memory)` for one observation that has been checked. It is compiled."""
        raise NotImplementedError


def spaces_of(spec: EnvSpec) -> Static:
    """The `Spaces` of a new policy."""
    return Static(Spaces(spec.observation_space, spec.action_space, spec.groups))


@jax.jit
def _choose(policy: Policy, obs: PyTree, memory: PyTree, key: jax.Array | None) -> tuple[PyTree, PyTree]:
    return policy._choose(obs, memory, key)
