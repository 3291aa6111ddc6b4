"""Physics as pure functions of one row, on either engine."""

import dataclasses
import functools
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from worldwright.core.errors import UsageError, suggest
from worldwright.envs.physics3d import _native
from worldwright.envs.physics3d._layout import Layout
from worldwright.envs.physics3d.data import Data
from worldwright.envs.physics3d.model import ModelDefFromXML
from worldwright.native.backend import uses_twin

ENGINES = ("auto", "mujoco", "mjx")
Changes = dict[str, jax.Array]  # the model's fields that a row has altered


@dataclasses.dataclass(frozen=True)
class Engine:
    layout: Layout
    name: str  # "mujoco" or "mjx"
    frame_skip: int
    sync_kinematics: bool

    @property
    def model(self) -> ModelDefFromXML:
        return self.layout.model

    def data_from(self, row: np.ndarray) -> Data:
        """The data that holds this row of float64."""
        exact = row[: self.layout.state_size if self.name == "mujoco" else 0]
        moved = jnp.zeros(len(self.layout.tracked_columns))
        return Data(jnp.asarray(row, float), jnp.asarray(exact.view(np.uint32)), moved, None, self.layout)

    def with_consequences(self, changes: Changes) -> Changes:
        """`changes` with the constants that follow from them, where the engine does not work those out itself."""
        if self.name == "mujoco" or not changes or self.layout.requests:
            return changes
        return _mjx().with_consequences(self.model, changes)

    def forward(self, changes: Changes, data: Data) -> Data:
        return self.run(changes, data, 0)[0] if self.layout.derived else data

    def run(self, changes: Changes, data: Data, substeps: int) -> tuple[Data, jax.Array]:
        """The data after some physics steps, or with 0 its derived fields alone; and whether it blew up."""
        if self.layout.requests:
            return data, jnp.zeros((), bool)
        row, bits, failed = _run(self, substeps, changes, data._row, data._bits)
        return dataclasses.replace(data, _row=row, _bits=bits), failed

    def with_movement(self, before: Data, after: Data) -> Data:
        """`after`, knowing how far its tracked fields are from `before`."""
        columns, size = self.layout.tracked_columns, self.layout.fields_size
        moved = (after._row[columns] - before._row[columns]) + (after._row[size:] - before._row[size:])
        return dataclasses.replace(after, _moved=moved)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(engine: Engine, substeps: int, changes: Changes, row: jax.Array, bits: jax.Array) -> tuple[jax.Array, ...]:
    if engine.name == "mujoco":
        row, bits, failed = _native.run(engine.layout, substeps, engine.sync_kinematics, changes, row, bits)
    else:
        row, failed = _mjx().run(engine.layout, substeps, engine.sync_kinematics, changes, row), jnp.zeros((), bool)
    return row, bits, failed | ~(jnp.abs(row) < mujoco.mjMAXVAL).all()


def wants_mjx(name: str) -> bool:
    """MJX is the C engine's twin. Unlike other twins, it can also be refused, by naming "mujoco"."""
    return name != "mujoco" and uses_twin("jax" if name == "mjx" else "auto")


def choose_engine(name: str, model: ModelDefFromXML) -> str:
    """The engine that `name` means for this model on this machine, or an error if it cannot run it."""
    if name not in ENGINES:
        raise UsageError(f"There is no engine {name!r}.{suggest(str(name), ENGINES)} Use one of {ENGINES}.")
    if wants_mjx(name):
        try:
            _mjx().on_device(model)
            return "mjx"
        except UsageError as error:
            if name == "mjx":
                raise
            warnings.warn(f"The physics will run on the CPU. {error}", stacklevel=3)
    if model.mj_model.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_SLEEP):
        raise UsageError(f'{model.name} lets bodies sleep, which a batch cannot follow. Remove sleep="enable" from it.')
    return "mujoco"


def _mjx() -> Any:
    try:
        from worldwright.envs.physics3d import _mjx  # it takes a second to import
    except ImportError as error:
        raise UsageError(f"The MJX engine needs its package: pip install mujoco-mjx ({error}).") from None
    return _mjx
