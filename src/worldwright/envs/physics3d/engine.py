"""Physics as a pure function of one row of numbers, on either engine."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from types import ModuleType

import jax
import jax.numpy as jnp
import mujoco

from worldwright.core.errors import UsageError, suggest
from worldwright.core.fingerprint import Static
from worldwright.envs.physics3d import _native
from worldwright.envs.physics3d._layout import Layout
from worldwright.envs.physics3d._mjx_limits import changes_motion, ignored_features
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

    def with_derived_constants(self, changes: Changes) -> Changes:
        """`changes` with the constants that follow from them, where the engine does not work those out itself."""
        if self.name == "mujoco" or not changes or self.layout.requests:
            return changes
        return _mjx().with_derived_constants(self.model, changes)


@functools.partial(jax.jit, static_argnums=(0, 1))
def run(engine: Engine, substeps: int, changes: Changes, row: jax.Array, bits: jax.Array) -> tuple[jax.Array, ...]:
    """`(row, bits, blown_up)` after some physics steps. With 0, only the derived fields are updated."""
    if engine.name == "mujoco":
        row, bits, failed = _native.run(engine.layout, substeps, engine.sync_kinematics, changes, row, bits)
    else:
        row, failed = _mjx().run(engine.layout, substeps, engine.sync_kinematics, changes, row), jnp.zeros((), bool)
    return row, bits, failed | ~(jnp.abs(row) < mujoco.mjMAXVAL).all()


def wants_mjx(name: str) -> bool:
    """MJX is the C engine's twin. Unlike other twins, it can also be refused, by naming "mujoco"."""
    return name != "mujoco" and uses_twin("jax" if name == "mjx" else "auto")


def choose_engine(name: str, model: ModelDefFromXML, draw_constants: Callable[[], Changes]) -> str:
    """The engine that `name` means for this model on this machine, or an error if it cannot run it.

    `draw_constants` gives what `reset_model` changes in one episode.
    """
    if name not in ENGINES:
        raise UsageError(f"There is no engine {name!r}.{suggest(str(name), ENGINES)} Use one of {ENGINES}.")
    if wants_mjx(name):
        constants = draw_constants()
        try:
            _require_mjx_is_right(model, Static(jax.device_get(constants), tuple(constants)))
            return "mjx"
        except UsageError as error:
            if name == "mjx":
                raise
            warnings.warn(f"The physics will run on the CPU. {error}", stacklevel=3)
    # MuJoCo keeps the state of these two outside the state that it can save and load.
    if model.mj_model.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_SLEEP):
        raise UsageError(f'{model.name} lets bodies sleep, which a batch cannot follow. Remove sleep="enable" from it.')
    if model.mj_model.flex_ipc.any() or model.mj_model.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_IPC):
        raise UsageError(
            f"{model.name} has IPC contacts, which a batch cannot follow. "
            "Remove `ipc` from its flexes' <contact>, and from its <flag>."
        )
    return "mujoco"


@functools.lru_cache(maxsize=16)
def _require_mjx_is_right(model: ModelDefFromXML, constants: Static) -> None:
    cure = 'Use engine="mujoco".'
    if ignored := list(ignored_features(model.mj_model, constants.value)):
        raise UsageError(f"MJX would simulate {model.name} wrongly: it ignores {', and '.join(ignored)}. {cure}")
    held, _ = _mjx().on_device(model)
    if lacking := [field for field in constants.value if changes_motion(field) and not _mjx().holds(held, field)]:
        raise UsageError(
            f"MJX would simulate {model.name} wrongly: it ignores what reset_model does to {', '.join(lacking)}. {cure}"
        )
    from worldwright.envs.physics3d._agreement import disagreement

    if found := disagreement(model, constants.value):
        raise UsageError(f"MJX does not simulate {model.name} as MuJoCo does: {found}. {cure}")


def _mjx() -> ModuleType:
    try:
        from worldwright.envs.physics3d import _mjx  # it takes a second to import
    except ImportError as error:
        raise UsageError(f"The MJX engine needs its package: pip install mujoco-mjx ({error}).") from None
    return _mjx
