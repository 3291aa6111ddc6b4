"""Domain randomisation: attributes that are drawn afresh for each episode."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.batching.compiled.stacking import blueprint_of, full_name, require_read
from worldwright.core.env import Env, start
from worldwright.core.errors import UsageError
from worldwright.core.keys import split
from worldwright.core.types import PyTree
from worldwright.wrappers._base import StatefulWrapper, WrapperState, stepped


class Drawn(NamedTuple):
    """The world of a `Randomize`: hooks need the episode's attributes too."""

    world: PyTree
    attributes: dict[str, jax.Array]


class Randomize(StatefulWrapper):
    """Draws traced attributes of `env` again at each reset, as in `Randomize(env, gravity=(5.0, 15.0))`.

    A pair `(low, high)` draws each entry uniformly; a function of a key draws as you like. The episode's
    values are in `state.drawn`. The pairs are traced, so `update(state, ranges={"gravity": (1, 20)})` works.
    """

    def __init__(self, env: Env, /, **ranges: tuple[Any, Any] | Callable[[jax.Array], Any]) -> None:
        super().__init__(env)
        blueprint, values = blueprint_of(env)
        self.ranges = {
            name: _checked(name, given, values[full_name(blueprint, name)]) for name, given in ranges.items()
        }
        for name in ranges:
            require_read(blueprint, values, name, [full_name(blueprint, name)])

    def world_of(self, state: WrapperState) -> Drawn:
        return Drawn(self.env.world_of(state.inner), state.drawn)

    def _begin(self, key: jax.Array, previous: PyTree) -> tuple[Any, Any, Any]:
        blueprint, values = blueprint_of(self.env)
        episode_key, *keys = split(key, len(self.ranges) + 1)
        drawn = {}
        for key, (name, given) in zip(keys, self.ranges.items(), strict=True):
            own = jnp.asarray(values[full_name(blueprint, name)])
            value = given(key) if callable(given) else jax.random.uniform(key, own.shape, own.dtype, *given)
            if jnp.shape(value) != own.shape:
                raise UsageError(f"Randomize drew `{name}` with shape {jnp.shape(value)}, but it has {own.shape}.")
            drawn[name] = jnp.asarray(value, own.dtype)
        return *start(self._with(drawn), episode_key, previous), drawn

    def _advance(self, state: WrapperState, action: PyTree) -> tuple[WrapperState, PyTree]:
        return stepped(self._with(state.drawn), state, action)

    @property
    def _cannot_follow(self) -> Collection[str]:
        return ("initial",)  # the attributes are drawn in `reset`

    def _inner_env(self, world: Drawn | None) -> Env:
        return self.env if world is None else self._with(world.attributes)

    def _inner_world(self, world: Drawn) -> PyTree:
        return world.world

    def _outer_world(self, inner: PyTree, before: Drawn) -> Drawn:
        return before._replace(world=inner)

    def _with(self, drawn: dict[str, jax.Array]) -> Env:
        blueprint, values = blueprint_of(self.env)
        return blueprint.build(values | {full_name(blueprint, name): value for name, value in drawn.items()})


def _checked(name: str, given: Any, own: Any) -> Any:
    if callable(given):
        return given
    try:
        low, high = (np.asarray(end, float) for end in given)
        fits = np.broadcast_shapes(low.shape, high.shape, np.shape(own)) == np.shape(own)
    except (TypeError, ValueError):
        fits = False
    if not (fits and np.isfinite(high - low).all() and (low <= high).all() and jnp.result_type(own).kind == "f"):
        raise UsageError(
            f"Randomize got {name}={given!r:.80}. Give a finite (low, high) that fits the attribute's shape "
            f"{np.shape(own)}, if it holds floats; or a function from a key to a value."
        )
    return low[()], high[()]
