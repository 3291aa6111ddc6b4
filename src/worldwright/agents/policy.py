"""What training produces: a pytree that maps one observation to an action."""

import contextlib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.env import Env
from worldwright.core.errors import ContractError, UsageError
from worldwright.core.fingerprint import Static
from worldwright.core.keys import as_key
from worldwright.core.spaces.mapping import encoded
from worldwright.core.spaces.masks import as_declared, checked_mask, masked_space, with_mask, without_mask
from worldwright.core.spaces.plain import MASK, map_space, mask_entries, mask_of, to_numpy
from worldwright.core.spaces.traced import conform, shapes_of
from worldwright.core.types import Groups, PyTree, Space
from worldwright.playing.actors import Actor
from worldwright.sources.spec import EnvSpec


class Spaces(NamedTuple):
    """What a policy keeps of its environment. With groups, each space is a dict of one agent's by group."""

    observation: Space  # of arrays; a mask from outside the observation is no part of it, and no network sees that
    action: Space
    groups: Groups
    masked: bool  # whether it was trained under such a mask


class Label(Static):
    """A policy's `Spaces`, with what training knows of it besides. That is not hashed, so it causes no compilation."""

    __slots__ = ()

    def save(self, policy: "Policy", path: Path) -> None:
        raise NotImplementedError


class Policy(eqx.Module, Actor):
    """A way of acting, with its normaliser, masks and action scaling inside.

    It takes one observation, or a batch of them along a first axis. Outside compiled code its actions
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

    @property
    def expects_mask(self) -> bool:
        """Whether it was trained under a mask from `info` or `action_masks`, which it should then be given."""
        return self._spaces.value.masked

    def __call__(self, obs: PyTree, *, action_mask: PyTree = None) -> PyTree:
        """The greedy action for an observation. Give `action_mask` where the mask is no part of the observation."""
        return self.act(obs, None, action_mask=action_mask)[0]

    def initial_state(self) -> PyTree:
        """The memory with which an episode begins; None for a policy that has none."""
        return None

    def act(
        self, obs: PyTree, memory: PyTree = None, key: jax.Array | None = None, *, action_mask: PyTree = None
    ) -> tuple[PyTree, PyTree]:
        """`(action, memory)` for an observation, or a batch. With a key the action is drawn; without, it is greedy."""
        try:
            obs, choose = self._checked(obs, action_mask), _choose
        except ContractError:
            if not (rows := self._rows_in(obs)):
                raise
            obs, choose = self._checked_rows(obs, action_mask, rows), _choose_rows
        if self.expects_mask and all(mask_of(x) is None for x in (obs.values() if self._groups else [obs])):
            warnings.warn(
                "This policy was trained under an action mask, and without one it may choose a forbidden action. "
                'Call it as policy(obs, action_mask=info["action_mask"]), or with env.action_masks().',
                stacklevel=3,
            )
        action, memory = choose(self, obs, memory, None if key is None else as_key(key))
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(action))
        return action if traced else to_numpy(action, self.action_space), memory

    def save(self, path: str | Path) -> None:
        """Write the policy as one safetensors file, which `ww.load` opens."""
        if not isinstance(self._spaces, Label):
            raise UsageError("Only a policy from ww.train, ww.load or a callback's record can be saved.")
        self._spaces.save(self, Path(path).expanduser())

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

    def _checked(self, obs: PyTree, mask: PyTree = None) -> PyTree:
        if not (groups := self._groups):
            return checked_observation(obs, mask, self.observation_space, self.action_space)
        if not all(isinstance(x, Mapping) for x in (obs, {} if mask is None else mask)) or set(obs) != set(groups):
            raise ContractError(f"Give the policy a dict of observations, and of any masks, by group: {list(groups)}.")
        return {
            g: checked_observation(obs[g], mask and mask.get(g), self.observation_space[g], self.action_space[g], n)
            for g, n in groups.items()
        }

    def _rows_in(self, obs: PyTree) -> int | None:
        """The size of the batch that `obs` is, if each of its arrays has just one axis too many."""

        def rows(space: Any, value: Any) -> int | None:
            shape = np.shape(value)
            return shape[0] if len(shape) == len(space.shape) + 1 + bool(self._groups) else None

        with contextlib.suppress(ContractError, ValueError, TypeError, KeyError):
            space = self.observation_space
            bare = (
                {g: without_mask(obs[g], space[g])[0] for g in self._groups}
                if self._groups
                else without_mask(obs, space)[0]
            )
            (size,) = set(jax.tree.leaves(map_space(rows, space, bare), lambda x: x is None))
            return size
        return None

    def _checked_rows(self, obs: PyTree, mask: PyTree, rows: int) -> PyTree:
        if self._groups:
            return jax.vmap(self._checked)(obs, mask)
        return checked_observation(obs, mask, self.observation_space, self.action_space, rows)

    def _seen(self, obs: PyTree) -> PyTree:
        """One agent's checked observation as an element of `observation_space`, which a mask may have joined."""
        return as_declared(obs, self.observation_space)

    def _batched_shapes(self) -> PyTree:
        """The shapes of one observation from the batch that it trains on."""
        space = self.observation_space
        space = masked_space(space, self.action_space, self._groups) if self.expects_mask else space
        return shapes_of(space, groups=self._groups)

    def _choose(self, obs: PyTree, memory: PyTree, key: jax.Array | None) -> tuple[PyTree, PyTree]:
        """`(action, memory)` for one observation that has been checked. It is compiled."""
        raise NotImplementedError


def checked_observation(
    obs: PyTree,
    mask: PyTree,
    space: Space,
    actions: Space,
    agents: int | None = None,
    where: str = "observation given to the policy",
) -> PyTree:
    """An observation as a batch shows it, from that form or the environment's own. `mask` replaces any in it."""
    obs, joined = without_mask(obs, space)
    mask, lead = joined if mask is None else mask, (agents,) if agents else ()
    if mask is not None and mask_of(space) is not None and isinstance(obs, Mapping):
        obs, mask = {**obs, MASK: mask}, None
    obs = conform(encoded(space, obs), space, where, lead)
    if mask is None:
        return obs
    xp = jnp if any(isinstance(part, jax.core.Tracer) for part in jax.tree.leaves(mask)) else np
    return with_mask(obs, checked_mask(mask, actions, xp, agents) if mask_entries(actions) else xp.asarray(mask))


def spaces_of(spec: EnvSpec) -> Static:
    """The `Spaces` of a new policy."""
    return Static(Spaces(spec.observation_space, spec.action_space, spec.groups, spec.masked))


@jax.jit
def _choose(policy: Policy, obs: PyTree, memory: PyTree, key: jax.Array | None) -> tuple[PyTree, PyTree]:
    return policy._choose(obs, memory, key)


@jax.jit
def _choose_rows(policy: Policy, obs: PyTree, memory: PyTree, key: jax.Array | None) -> tuple[PyTree, PyTree]:
    keys = None if key is None else jax.random.split(key, len(jax.tree.leaves(obs)[0]))
    return jax.vmap(policy._choose)(obs, memory, keys)
