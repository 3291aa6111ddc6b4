"""One environment of any style, stepped from Python."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from worldwright.batching.compiled.stepper import Stepper, seed_bits
from worldwright.core.advance import Outcome, advance, begin, first_mask, player_of
from worldwright.core.env import Env
from worldwright.core.errors import ContractError
from worldwright.core.hooks import hook
from worldwright.core.keys import key_from_bits
from worldwright.core.options import with_options
from worldwright.core.precision.states import check_state
from worldwright.core.pytree import with_jax_arrays
from worldwright.core.spaces.mapping import array_space, encoded, needs_encoding
from worldwright.core.spaces.masks import with_mask
from worldwright.core.spaces.plain import ARRAY_SPACES, leaf_spaces, mask_of, to_numpy
from worldwright.core.spaces.traced import conform_action, shapes_of
from worldwright.core.stateful import authored, vector_reward
from worldwright.core.types import PyTree
from worldwright.core.validate import check_hooks, validate
from worldwright.drawing.animation import as_frame, as_rgb
from worldwright.playing.actors import Actor
from worldwright.sources.batched import MaskReader
from worldwright.sources.source import Source
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import as_one, by_group

Picture = Callable[[], np.ndarray]  # gives uint8[height, width, 3], of the moment at which it was made


class Player:
    """Values go in and come out as NumPy arrays. With groups they have the agent axis."""

    env: Any
    spec: EnvSpec
    mask: PyTree = None  # for the latest observation, where the environment gives it outside that

    @property
    def state(self) -> PyTree:
        """A `ww.Env`'s own state; None for a stateful environment."""
        return None

    @property
    def draws(self) -> bool:
        """Whether `picture` works."""
        raise NotImplementedError

    @property
    def instance(self) -> Any:
        """The environment as its author wrote it."""
        return authored(self.env)

    def reset(self, seed: int, options: Mapping[str, Any] | None = None) -> PyTree:
        """Start afresh, as `env.reset(jax.random.key(seed))` or Gymnasium's `reset(seed=seed)` does."""
        raise NotImplementedError

    def checked(self, action: PyTree, where: str) -> PyTree:
        """`action` as `step` takes it, or an error that begins with `where`."""
        space = self.spec.action_space
        narrowed = conform_action(action := jax.device_get(action), space, where, groups=self.spec.groups)
        return to_numpy(action, space) if self.spec.stateful else narrowed

    def shown_to(self, actor: Actor, obs: PyTree) -> PyTree:
        """The latest observation as `actor` takes it: as it was given, or in arrays, or as a batch would show it."""
        if not actor.traceable and actor.is_users_function:
            return obs
        obs, mask = encoded(self._arrays, obs) if self._arrays is not None else obs, self.mask
        if mask is None and actor.expects_mask:
            mask = self._all_legal()
        return obs if actor.is_users_function else with_mask(obs, mask, self.spec.groups)

    @functools.cached_property
    def _arrays(self) -> Any:
        """The array space of its observations, where they are not arrays already."""
        space = array_space(self.spec.observation_space)
        return space if needs_encoding(space) and not self.spec.groups else None

    def _all_legal(self) -> PyTree:
        spec = self.spec
        shapes = shapes_of(spec.batched(masked=True).observation_space, groups=spec.groups)
        masks = {group: mask_of(shapes[group]) for group in spec.groups} if spec.groups else mask_of(shapes)
        return jax.tree.map(lambda mask: np.ones(mask.shape, mask.dtype), masks)

    def step(self, action: PyTree) -> Outcome:
        raise NotImplementedError

    def mover(self) -> int:
        """In a game, who is to move."""
        raise NotImplementedError

    def position(self) -> dict[str, Any]:
        """What a searching actor's `act` takes, to try moves from here."""
        raise NotImplementedError

    def text(self) -> str | None:
        """What the `render_text` hook shows, if there is one."""
        raise NotImplementedError

    def picture(self) -> Picture:
        raise NotImplementedError


@contextlib.contextmanager
def open_player(source: Source, jit: bool = True, render_mode: str | None = None) -> Iterator[Player]:
    """A player of one environment of `source`. An instance that the user gave is played itself, and left open."""
    source = source.first
    if not source.spec.stateful:
        yield FunctionalPlayer(source.borrow(), source.spec, jit)
        return
    env = as_one(source.build(render_mode) if render_mode else source.borrow())
    with contextlib.closing(env) if render_mode or not source.is_instance else contextlib.nullcontext():
        yield StatefulPlayer(env, source.spec)


class FunctionalPlayer(Player):
    """Plays a `ww.Env`: compiled, or else operation by operation, so that `print` works in its hooks."""

    def __init__(self, env: Env, spec: EnvSpec, jit: bool) -> None:
        (validate if jit else check_hooks)(env)
        self._built, self.spec, self._jit = env, spec, jit
        self._use(env)
        self._state: PyTree = None
        self._stepped = False

    @property
    def state(self) -> PyTree:
        if self._state is None and self._stepper:  # unpacking it costs more than a step
            self._state = self._stepper.state
        return self._state

    @property
    def draws(self) -> bool:
        return "render" in self.spec.hooks

    def _use(self, env: Env) -> None:
        self.env, self._stepper = env, Stepper(env, brief=True) if self._jit else None
        holds_tables = not self._jit and any(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(env))
        self._eager = with_jax_arrays(env) if holds_tables else env  # so that its hooks see what compiled ones do

    def reset(self, seed: int, options: Mapping[str, Any] | None = None) -> PyTree:
        if (env := with_options(self._built, options)) is not self.env:
            self._use(env)
        if self._stepper:
            first, self._state = self._stepper.reset(seed_bits(seed)), None
            obs, self.mask = first.obs, first.mask
        else:
            obs, self._state = begin(self._eager, key_from_bits(seed_bits(seed)))
            self.mask = first_mask(self._eager, self._state)
        return _on_host(obs)

    def step(self, action: PyTree) -> Outcome:
        if self._stepper:
            self._state, outcome = None, self._stepper.step(action)
        else:
            self._state, outcome = advance(self._eager, self._state, action)
            outcome = _on_host(outcome)
            if not self._stepped:
                self._stepped = True
                check_state(self.env, (self._state, outcome.obs))
        self.mask = outcome.mask
        return outcome

    def mover(self) -> int:
        return int(player_of(self._eager, self.env.world_of(self.state)))

    def position(self) -> dict[str, Any]:
        return {"state": self.state, "env": self.env}

    def text(self) -> str | None:
        describe = hook(self.env, "render_text")
        return describe and describe(jax.device_get(self.env.world_of(self.state)))

    def picture(self) -> Picture:
        env, state = self.env, self.state
        return lambda: draw(env, state)


class StatefulPlayer(Player):
    """Plays a Gymnasium environment or a `Team`, which can be drawn only as it goes."""

    def __init__(self, env: Any, spec: EnvSpec) -> None:
        self.env, self.spec, self._masks = env, spec, MaskReader(env, spec)
        self._gives_arrays = all(isinstance(leaf, ARRAY_SPACES) for leaf in leaf_spaces(spec.observation_space))

    @property
    def draws(self) -> bool:
        return self.env.render_mode == "rgb_array"

    def reset(self, seed: int, options: Mapping[str, Any] | None = None) -> PyTree:
        obs, info = self.env.reset(seed=seed, **({"options": copy.deepcopy(dict(options))} if options else {}))
        self.mask = self._masks.read(info)
        return self._copied(obs)

    def step(self, action: PyTree) -> Outcome:
        spec = self.spec
        mover = self.mover() if spec.turns else None
        obs, reward, terminated, truncated, info = self.env.step(copy.deepcopy(action))
        self.mask = self._masks.read(info)
        if np.ndim(reward):
            raise ContractError(f"{spec.name}'s {vector_reward(reward)}")
        reward, alive, acted = float(reward), None, None
        if spec.groups:
            standing = self.env.standing
            reward, alive, acted = (
                by_group(np.array(x), spec.groups) for x in (standing.reward, standing.alive, standing.acted)
            )
        return Outcome(
            obs=self._copied(obs),
            reward=reward,
            terminated=bool(terminated),
            truncated=bool(truncated and not terminated),
            info=dict(info),
            alive=alive,
            acted=acted,
            mask=self.mask,
            passed=self.mover() != mover if spec.turns else None,
        )

    def mover(self) -> int:
        return int(hook(self.env, "current_player")())

    def position(self) -> dict[str, Any]:
        return {"state": self.env}

    def text(self) -> str | None:
        describe = hook(authored(self.env), "render_text")
        return describe and describe()

    def picture(self) -> Picture:
        frame = as_frame(as_rgb(self.env.render()), self.spec.name)
        return lambda: frame

    def _copied(self, obs: PyTree) -> PyTree:
        return to_numpy(obs, self.spec.observation_space) if self._gives_arrays else copy.deepcopy(obs)


def draw(env: Env, state: PyTree) -> np.ndarray:
    """uint8[height, width, 3]: the picture that `env.render` draws of a state."""
    return as_frame(hook(env, "render")(jax.device_get(env.world_of(state))), type(env).__name__)


def _on_host(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[()], tree)
