"""`Source`: whatever the user gave as an environment, resolved once. It imports no JAX."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from worldwright.core.errors import UsageError, WorldwrightError
from worldwright.core.hooks import hook
from worldwright.core.reflection.copying import faithful_copy
from worldwright.core.stateful import authored
from worldwright.sources.adapters import ADAPTERS, adapted, adapter_for, is_environment, spec_of
from worldwright.sources.adapters.base import Recipe, is_instance
from worldwright.sources.local import files_read
from worldwright.sources.make import GYM_PREFIX, GYMNAX_PREFIX, absolute, as_json, builder, make, opener_of, target_of
from worldwright.sources.spec import EnvSpec

BATCH_MEMBERS = ("num_envs", "groups", "env", "observation_space", "action_space", "reset", "step", "update", "close")


class Origin(NamedTuple):
    """What building an environment showed."""

    cls: type  # that its author wrote
    data_files: list[str]  # the user's own that it read, as it named them


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """How to build an environment, and what it is. Nothing is built until it is asked for.

    For a list or a batch, all but `rows` and `batch` describe the first row.
    """

    given: Any  # a string for `ww.make`, a class, a function, or an instance
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    rows: tuple["Source", ...] = ()  # for a list: each row's own source
    batch: Any = None  # the batch, if the user gave one
    by_index: bool = False  # whether it is observed as `spec.indexed` describes

    @property
    def is_instance(self) -> bool:
        """Whether the user gave an environment that is already built."""
        given = self.given
        return not isinstance(given, str | type) and (hasattr(given, "step") or not callable(given))

    @property
    def first(self) -> "Source":
        """One environment: the first of a list or a batch, or else this one."""
        if self.batch is not None:
            return dataclasses.replace(self, batch=None)
        return self.rows[0] if self.rows else self

    def construct(self, render_mode: str | None = None) -> Any:
        """A new instance, as its author wrote it. A stateful instance that the user gave is copied."""
        if self.is_instance:
            return self.given if is_instance(self.given, "worldwright.core.env", "Env") else _copy(self.given)
        build = functools.partial(make, self.given) if isinstance(self.given, str) else self.given
        if render_mode and self._may_take_render_mode():
            try:
                return build(**{**self.arguments, "render_mode": render_mode})
            except TypeError as error:  # its **kwargs went to something that takes none
                if "render_mode" not in str(error):
                    raise
        return build(**self.arguments)

    def build(self, render_mode: str | None = None) -> Any:
        """A new instance as a `ww.Env`, a `gymnasium.Env` or a `pettingzoo.ParallelEnv`."""
        return _rendering(adapted(self.construct(render_mode), self.by_index), render_mode)

    def borrow(self, render_mode: str | None = None) -> Any:
        """As `build`, but an instance that the user gave is not copied, and a `ww.Env` is built only once."""
        if not self.spec.stateful:
            return self._example
        return (
            _rendering(adapted(self.given, self.by_index), render_mode) if self.is_instance else self.build(render_mode)
        )

    def factory(self) -> Callable[[], Any]:
        """`build`, in a form that can be sent to a worker process."""
        return functools.partial(_build, self.given, dict(self.arguments), self.by_index, list(ADAPTERS))

    @functools.cached_property
    def spec(self) -> EnvSpec:
        """What the environment is. A stateful one that was built to find this out is closed again."""
        if self.rows:
            return self.first.spec
        if self.batch is not None:
            return spec_of_batch(self.batch)
        spec = spec_of(self._authored)
        if spec.stateful and not self.is_instance and (close := hook(vars(self).pop("_authored"), "close")):
            close()
        return (self.by_index and spec.indexed) or spec

    @property
    def origin(self) -> Origin:
        """Where one environment comes from."""
        if self.rows or self.batch is not None:
            return self.first.origin
        if self.is_instance:
            return Origin(type(authored(self.given)), [])
        _ = self.spec  # finding it builds an instance
        return vars(self)["_origin"]

    @functools.cached_property
    def recipe(self) -> Recipe:
        """How a stored run can build it again."""
        if self.rows or self.batch is not None:
            return Recipe(None, {})
        if self.is_instance:
            return adapter_for(self.given).recipe(self.given)
        target = self.given if isinstance(self.given, str) else target_of(self.given)
        with contextlib.suppress(TypeError, ValueError):
            return Recipe(target, as_json(self.arguments))
        return Recipe(None, {})

    @property
    def name(self) -> str:
        """For people: its id, or the name of its data file or class."""
        target = self.given if isinstance(self.given, str) and not self.rows else self.recipe.target
        if target and opener_of(target):
            return Path(target).stem
        if target and (target.startswith((GYM_PREFIX, GYMNAX_PREFIX)) or not (":" in target or target.endswith(".py"))):
            return target
        return self.spec.name

    def indexed(self, wanted: bool = True) -> "Source":
        """As a tabular agent sees it, if that is `wanted` and differs. A batch stays as it was built."""
        if not wanted or self.batch is not None or not self.spec.indexed:
            return self
        return dataclasses.replace(self, by_index=True, rows=tuple(row.indexed() for row in self.rows))

    def copied(self) -> "Source":
        """This source, but with a copy of any stateful instance that the user gave, so that theirs is left alone."""
        return dataclasses.replace(self, given=self.construct) if self.is_instance and self.spec.stateful else self

    @functools.cached_property
    def _authored(self) -> Any:
        if self.is_instance:
            return self.given
        with files_read(self.arguments.values()) as names:
            env = self.construct()
        vars(self)["_origin"] = Origin(type(authored(env)), names)
        return env

    @functools.cached_property
    def _example(self) -> Any:
        return self.first._example if self.rows else adapted(self._authored)

    def _may_take_render_mode(self) -> bool:
        if isinstance(self.given, str) and self.given.startswith(GYM_PREFIX):
            return True
        parameters = inspect.signature(builder(self.given) if isinstance(self.given, str) else self.given).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        return "render_mode" in parameters or (takes_any and self.spec.stateful)


def resolve(env: Any, arguments: Mapping[str, Any] | None = None) -> Source:
    """The source of an instance, a function that builds one, what `ww.make` takes, a list of those, or a batch."""
    if isinstance(env, list | tuple) and not is_environment(env):
        if not env:
            raise UsageError("The list of environments is empty. Give at least one.")
        rows = tuple(resolve(row, arguments) for row in env)
        return dataclasses.replace(rows[0], rows=rows)
    if isinstance(env, Source):
        source = dataclasses.replace(env, arguments={**env.arguments, **arguments}) if arguments else env
    elif is_batch(env):
        source = Source(env.env, dict(arguments or {}), batch=env)
    else:
        source = Source(absolute(env) if isinstance(env, str | Path) else env, dict(arguments or {}))
    if arguments and source.is_instance:
        raise UsageError("Arguments were given for an environment that is already built. Give its class or id.")
    return source


def is_batch(value: object) -> bool:
    """Whether `value` has all that the manual asks of a `ww.Batch`."""
    return not isinstance(value, type) and all(hasattr(type(value), n) or hasattr(value, n) for n in BATCH_MEMBERS)


def spec_of_batch(envs: Any) -> EnvSpec:
    """The spec that one of our batches declares. For one of the user's: its spaces, and the hooks of its `env`."""
    with contextlib.suppress(AttributeError, NotImplementedError):
        if isinstance(envs.spec, EnvSpec):
            return envs.spec
    spaces = {"observation_space": envs.observation_space, "action_space": envs.action_space, "groups": envs.groups}
    with contextlib.suppress(WorldwrightError):  # its `env` may be of no style that we know
        return dataclasses.replace(spec_of(envs.env), **spaces, can_look_ahead=False)
    return EnvSpec(**spaces, name=type(envs.env).__name__)


def _build(given: Any, arguments: dict[str, Any], by_index: bool, adapters: list[Any]) -> Any:
    return adapted(Source(given, arguments).construct(), by_index, adapters)


def _rendering(env: Any, render_mode: str | None) -> Any:
    """`env`, set to a render mode that its constructor could not be given. A `ww.Env` has no modes."""
    if render_mode and hasattr(type(env), "metadata") and getattr(env, "render_mode", None) != render_mode:
        for inner in (getattr(env, "unwrapped", env), authored(env)):
            with contextlib.suppress(AttributeError):
                inner.render_mode = render_mode
    return env


def _copy(env: Any) -> Any:
    try:
        return faithful_copy(env)
    except Exception as error:
        raise UsageError(
            f"This {type(env).__name__} cannot be copied for each row ({error}). Give a function that builds "
            "one instead, such as `lambda: MyEnv()`."
        ) from error
