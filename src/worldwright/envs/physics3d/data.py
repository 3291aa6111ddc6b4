"""What hooks see of one simulation: MuJoCo's fields, under MuJoCo's names, as JAX arrays."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from worldwright.core.errors import ContractError, UsageError, suggest
from worldwright.core.types import PyTree
from worldwright.envs.physics3d._layout import DERIVED, STATE, Layout
from worldwright.envs.physics3d.engine import Changes, Engine, run
from worldwright.envs.physics3d.model import ModelDefFromXML

# By kind of object: what its fields' names begin with.
_PREFIXES = {"body": "body", "joint": "jnt", "geom": "geom", "site": "site", "camera": "cam", "sensor": "sensor"}
_PREFIXES |= {"actuator": "actuator", "tendon": "tendon"}
_COUNTS = {"body": "nbody", "joint": "njnt", "camera": "ncam", "actuator": "nactuator"}
# An actuator may have several controls and several outputs, so these fields are not indexed by its id.
_BY_CONTROL = ("ctrl", "ctrllimited", "ctrlrange")
_BY_OUTPUT = ("length", "velocity", "force", "gear", "acc0", "length0", "lengthrange")
_OF_A_BODY = ("xpos", "xquat", "xmat", "xipos", "ximat", "cinert", "cvel", "cacc", "cfrc_", "subtree_", "xfrc_")
OPTIONS = ("gravity", "wind", "magnetic", "density", "viscosity", "impratio")


class NoSuchField(ContractError, AttributeError):
    """An attribute error too, so that `hasattr` and copying work."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Data:
    """One simulation: `data.qpos`, `data.xpos`, `data.site("tip").xpos` and so on, as on `mujoco.MjData`.

    `extra` is yours: any pytree that `reset` puts there, such as a target, stays for the episode.
    """

    _row: jax.Array  # float[columns], as `_layout` says
    _bits: jax.Array  # uint32[2 * state]: the state in the C engine's double precision; empty for MJX
    _moved: jax.Array  # float[tracked columns]
    extra: PyTree
    _layout: Layout = dataclasses.field(metadata={"static": True})

    def __getattr__(self, name: str) -> Any:
        if name in _PREFIXES:
            return functools.partial(_Named, self._layout.model, self._of_object, name)
        if name not in STATE and name not in DERIVED:
            raise NoSuchField(f"The data has no field `{name}`.{suggest(name, [*STATE, *DERIVED])}")
        layout = self._layout
        if name in layout.places:
            return self._row[..., layout.places[name]].reshape((*self._row.shape[:-1], *layout.shape(name)))
        if layout.requests is None:
            raise NoSuchField(f"No hook reads data.{name}, so it is not kept. Add {name!r} to the config's `fields`.")
        layout.requests.read.add(name)
        return jnp.zeros(layout.shape(name))

    def change(self, name: str) -> jax.Array:
        """How far a field moved in the last step. Unlike a difference of floats, it is as precise far from 0."""
        value, layout = getattr(self, name), self._layout
        if layout.requests is not None:
            layout.requests.tracked.add(name)
            return jnp.zeros_like(value)
        if name not in layout.tracked:
            raise ContractError(f"No hook asks for data.change({name!r}), so it is not kept.")
        sizes = [math.prod(layout.shape(field)) for field in layout.tracked]
        start = sum(sizes[: (index := layout.tracked.index(name))])
        return self._moved[..., start : start + sizes[index]].reshape(value.shape)

    def replace(self, **fields: Any) -> Self:
        """A copy with other values for `extra` or for fields of the state: qpos, qvel, ctrl, mocap_pos, ..."""
        row, extra = jnp.asarray(self._row), fields.pop("extra", self.extra)
        for name, value in fields.items():
            if name not in STATE:
                raise ContractError(
                    f"data.{name} cannot be set.{suggest(name, STATE)} These can: {', '.join(STATE)} and extra."
                )
            value = _fitted(value, self._layout.shape(name), f"data.{name}")
            row = row.at[self._layout.places[name]].set(value.ravel().astype(row.dtype))
        return dataclasses.replace(self, _row=row, extra=extra)

    def _of_object(self, kind: str, id: int, name: str) -> Any:
        m = self._layout.model.mj_model
        if kind == "sensor" and name == "data":
            return self.sensordata[m.sensor_adr[id] : m.sensor_adr[id] + m.sensor_dim[id]]
        if kind == "joint" and name == "qpos":
            return self.qpos[_span(m.jnt_qposadr, id, m.nq)]
        if kind == "joint" and name.startswith("q"):
            return getattr(self, name)[_span(m.jnt_dofadr, id, m.nv)]
        bare = {"body": _OF_A_BODY, "joint": ("xanchor", "xaxis"), "actuator": ("ctrl",)}.get(kind, ())
        prefix = "ten" if kind == "tendon" else _PREFIXES[kind]
        return getattr(self, name if name.startswith(bare) else f"{prefix}_{name}")[_place(m, kind, id, name)]

    def __repr__(self) -> str:
        return f"Data(qpos={self.qpos}, qvel={self.qvel}, ...)" if hasattr(self._row, "reshape") else "Data(...)"


@dataclasses.dataclass(frozen=True, repr=False)
class Model:
    """One row's constants: `model.body_mass`, `model.opt.gravity`, `model.body("torso").id`, as on `mujoco.MjModel`."""

    _engine: Engine
    _changes: Changes  # by field; options are named as in "opt.gravity"

    @property
    def dt(self) -> float:
        """The seconds from one action to the next."""
        return self._engine.frame_skip * self._engine.model.mj_model.opt.timestep

    @property
    def opt(self) -> "_Attributes":
        return _Attributes(lambda name: self._field(f"opt.{name}"))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _PREFIXES:
            return functools.partial(_Named, self._engine.model, self._of_object, name)
        return self._field(name)

    def replace(self, **fields: Any) -> Self:
        """A copy with other values for arrays of floats, such as `body_mass`, or for options, such as `gravity`."""
        from mujoco.batch import MODEL_FIELDS

        changes = dict(self._changes)
        for name, value in fields.items():
            field = f"opt.{name}" if name in OPTIONS else name
            if field not in MODEL_FIELDS or (old := jnp.asarray(self._field(field))).dtype.kind != "f":
                raise ContractError(
                    f"model.{name} cannot differ between rows.{suggest(name, {*MODEL_FIELDS, *OPTIONS} - {name})} "
                    f"Arrays of floats can, except those of meshes and textures, and so can {', '.join(OPTIONS)}."
                )
            changes[field] = _fitted(value, old.shape, f"model.{name}").astype(old.dtype)
        return dataclasses.replace(self, _changes=changes)

    def forward(self, data: Data) -> Data:
        """`data` with its derived fields, such as `xpos`, brought up to date with its state."""
        return simulate(self, data, 0)[0] if self._engine.layout.derived else data

    def _field(self, name: str) -> Any:
        if name in self._changes:
            return self._changes[name]
        owner = self._engine.model.mj_model.opt if name.startswith("opt.") else self._engine.model.mj_model
        if (value := getattr(owner, name.removeprefix("opt."), None)) is None:
            raise NoSuchField(f"The model has no field `{name}`.{suggest(name, dir(owner))}")
        # Counts and addresses stay in NumPy, so that they can be used in slices and loops.
        return jnp.asarray(value, float) if isinstance(value, np.ndarray) and value.dtype.kind == "f" else value

    def _of_object(self, kind: str, id: int, name: str) -> Any:
        m = self._engine.model.mj_model
        if kind == "joint" and not hasattr(m, f"jnt_{name}") and hasattr(m, f"dof_{name}"):
            return self._field(f"dof_{name}")[_span(m.jnt_dofadr, id, m.nv)]
        return self._field(f"{_PREFIXES[kind]}_{name}")[_place(m, kind, id, name)]


class _Attributes:
    def __init__(self, read: Callable[[str], Any]) -> None:
        self._read = read

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._read(name)


class _Named(_Attributes):
    """One body, joint, site or the like."""

    def __init__(self, model: ModelDefFromXML, read: Callable[[str, int, str], Any], kind: str, key: str | int) -> None:
        names = names_of(model.mj_model, kind)
        if key not in (names if isinstance(key, str) else range(len(names))) or key == "":
            known = ", ".join(filter(None, names)) or "none with a name"
            raise UsageError(f"{model.name} has no {kind} {key!r}.{suggest(str(key), names)} It has: {known:.500}.")
        self.id = names.index(key) if isinstance(key, str) else int(key)
        super().__init__(functools.partial(read, kind, self.id))


def data_from(engine: Engine, row: np.ndarray) -> Data:
    """The data that holds this row of float64."""
    exact = row[: engine.layout.state_size if engine.name == "mujoco" else 0]
    moved = jnp.zeros(len(engine.layout.tracked_columns))
    return Data(jnp.asarray(row, float), jnp.asarray(exact.view(np.uint32)), moved, None, engine.layout)


def simulate(model: Model, data: Data, substeps: int) -> tuple[Data, jax.Array]:
    """The data after some physics steps, and whether it blew up. While hooks are first traced, nothing runs."""
    if model._engine.layout.requests:
        return data, jnp.zeros((), bool)
    row, bits, blown_up = run(model._engine, substeps, model._changes, data._row, data._bits)
    return dataclasses.replace(data, _row=row, _bits=bits), blown_up


def with_movement(before: Data, after: Data) -> Data:
    """`after`, with the change in its tracked fields since `before`."""
    columns, size = after._layout.tracked_columns, after._layout.fields_size
    moved = (after._row[columns] - before._row[columns]) + (after._row[size:] - before._row[size:])
    return dataclasses.replace(after, _moved=moved)


def names_of(model: mujoco.MjModel, kind: str) -> list[str]:
    """The names of all objects of one kind, by id. One without a name has ''."""
    return [getattr(model, kind)(id).name for id in range(getattr(model, _COUNTS.get(kind, f"n{kind}")))]


def _place(model: mujoco.MjModel, kind: str, id: int, name: str) -> int | slice:
    """Where an object's entries are in one of its fields."""
    if kind != "actuator" or name not in _BY_CONTROL + _BY_OUTPUT:
        return id
    part = "ctrl" if name in _BY_CONTROL else "out"
    first, count = (int(getattr(model, f"actuator_{part}{end}")[id]) for end in ("adr", "num"))
    return first if count == 1 else slice(first, first + count)


def _span(starts: np.ndarray, id: int, total: int) -> slice:
    return slice(int(starts[id]), int(starts[id + 1]) if id + 1 < len(starts) else total)


def _fitted(value: ArrayLike, shape: tuple[int, ...], name: str) -> jax.Array:
    value = jnp.asarray(value)
    if value.ndim and value.shape != shape[-value.ndim :]:
        raise ContractError(f"{name} has shape {shape}, but was given shape {value.shape}.")
    return jnp.broadcast_to(value, shape)
