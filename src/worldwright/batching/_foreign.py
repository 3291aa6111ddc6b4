"""A batch that its user wrote, with only the members in the manual, as a whole `Batch`."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.batching.goals import GoalSteps, relabel_stateful
from worldwright.batching.protocol import Batch, Step, static_spec
from worldwright.core.fingerprint import Static
from worldwright.core.types import PyTree
from worldwright.native.host import call_host
from worldwright.sources.source import spec_of_batch
from worldwright.sources.spec import EnvSpec


def adopted(envs: Any) -> Batch:
    """`envs` itself if it is one of ours, and otherwise wrapped."""
    ours = Batch in type(envs).__mro__ and type(envs).spec is not Batch.spec
    return envs if ours else ForeignBatch(envs)


@jax.tree_util.register_pytree_node_class
class ForeignBatch(Batch):
    """It is a pytree even if the batch inside is not. That one is then compiled in, and known by its identity."""

    def __init__(self, envs: Any) -> None:
        spec = spec_of_batch(envs)
        self._envs, self._python_hooks = envs, spec.stateful
        self._spec = static_spec(dataclasses.replace(spec, stateful=False))

    @property
    def env(self) -> Any:
        return self._envs.env

    @property
    def num_envs(self) -> int:
        return self._envs.num_envs

    @property
    def spec(self) -> EnvSpec:
        return self._spec.value

    def reset(self, key: jax.Array) -> tuple[PyTree, Any]:
        return self._envs.reset(key)

    def step(self, state: Any, actions: PyTree) -> tuple[Any, Step]:
        return self._envs.step(state, actions)

    def update(self, state: Any, /, **attributes: Any) -> Any:
        return self._envs.update(state, **attributes)

    def relabel(self, state: Any, rows: jax.Array, steps: GoalSteps) -> tuple[jax.Array, jax.Array]:
        if not self._python_hooks:
            return super().relabel(state, rows, steps)
        (leaves, structure), env = jax.tree.flatten(steps), self.env

        def fill(inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
            outputs[0][...], outputs[1][...] = relabel_stateful(env, jax.tree.unflatten(structure, inputs))

        shapes = [jax.ShapeDtypeStruct(rows.shape, kind) for kind in (jnp.float32, bool)]
        reward, terminated = call_host(fill, shapes, leaves)
        return reward, terminated

    def tree_flatten(self) -> tuple[tuple[Any], tuple[Static, Static, bool]]:
        traced = jax.tree_util.is_tree_node(type(self._envs))
        constant = Static(None) if traced else Static(self._envs, key=id(self._envs))
        return (self._envs if traced else None,), (constant, self._spec, self._python_hooks)

    @classmethod
    def tree_unflatten(cls, static: tuple[Static, Static, bool], children: tuple[Any]) -> Self:
        batch = object.__new__(cls)
        (constant, batch._spec, batch._python_hooks), (traced,) = static, children
        batch._envs = traced if constant.value is None else constant.value
        return batch
