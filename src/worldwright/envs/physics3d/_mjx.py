"""MJX, MuJoCo's engine in JAX, as a function of one row."""

import copy
import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from worldwright.core.errors import UsageError
from worldwright.envs.physics3d._layout import BODY_FORCES, STATE, SUBTREE_MOTION, Layout
from worldwright.envs.physics3d.model import ModelDefFromXML, set_constants
from worldwright.native.host import broadcast_rows, call_host

# By default a GPU multiplies float32 matrices with ten bits of mantissa, which is too few for a solver.
FULL_PRECISION = functools.partial(jax.default_matmul_precision, "highest")
_DERIVED_CONSTANTS = (
    *("body_subtreemass", "body_invweight0", "dof_invweight0", "dof_M0", "tendon_invweight0", "tendon_length0"),
    *("actuator_acc0", "geom_rbound", "geom_aabb", "eq_data"),
)


@functools.lru_cache(maxsize=16)
def on_device(model: ModelDefFromXML) -> tuple[mjx.Model, mjx.Data]:
    """MJX's model, and its data in the default state."""
    own = copy.copy(model.mj_model)
    if own.opt.solver == mujoco.mjtSolver.mjSOL_PGS:  # MJX lacks it; all solvers seek the same optimum
        own.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    try:
        with jax.ensure_compile_time_eval():
            return mjx.put_model(own, impl="jax"), mjx.make_data(own, impl="jax")
    except NotImplementedError as error:
        raise UsageError(f'MJX cannot run {model.name}: {str(error).rstrip(".")}. Use engine="mujoco".') from None


def run(layout: Layout, substeps: int, sync: bool, changes: dict[str, jax.Array], row: jax.Array) -> jax.Array:
    """The row after `substeps` steps."""
    with FULL_PRECISION():
        return _run(layout, substeps, sync, changes, row)


def _run(layout: Layout, substeps: int, sync: bool, changes: dict[str, jax.Array], row: jax.Array) -> jax.Array:
    model, data = on_device(layout.model)
    model = model.tree_replace({name: value for name, value in changes.items() if holds(model, name)})
    given = {name: (row[layout.places[name]], getattr(data, name)) for name in STATE}
    data = data.replace(**{name: new.reshape(old.shape).astype(old.dtype) for name, (new, old) in given.items()})
    if substeps:
        data = jax.lax.fori_loop(0, substeps, lambda _, data: _as_typed(step(model, data), data), data)
        if any(name in BODY_FORCES for name in layout.derived):
            data = mjx.rne_postconstraint(model, data)
        if sync:
            data = mjx.sensor_pos(model, mjx.fwd_position(model, data))
            data = mjx.sensor_vel(model, mjx.fwd_velocity(model, data))
    else:
        data = mjx.forward(model, data).replace(qacc_warmstart=data.qacc_warmstart)
    if any(name in SUBTREE_MOTION for name in layout.derived):
        data = mjx.subtree_vel(model, data)
    for name, place in layout.places.items():
        owner = data if name in data.__dataclass_fields__ else data._impl  # as MJX's own warning advises
        row = row.at[place].set(0 if name in BODY_FORCES and not substeps else getattr(owner, name).ravel())
    return row.at[layout.fields_size :].set(0)


def step(model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """`mjx.step`, except that an actuator at its force limit gives `implicitfast` no damping, as in MuJoCo."""
    if model.opt.integrator != mjx.IntegratorType.IMPLICITFAST or not model.actuator_forcelimited.any():
        return mjx.step(model, data)
    data, (low, high) = mjx.forward(model, data), model.actuator_forcerange.T
    free = ~(model.actuator_forcelimited.astype(bool) & ((data.actuator_force <= low) | (data.actuator_force >= high)))
    gains = {name: getattr(model, name).at[:, 2].multiply(free) for name in ("actuator_gainprm", "actuator_biasprm")}
    return mjx.implicit(model.replace(**gains), data)


def with_derived_constants(model: ModelDefFromXML, changes: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """`changes` with what `mj_setConst` derives from them. MJX has no such function, so the host is asked."""
    base, held = model.mj_model, on_device(model)[0]
    wanted = [name for name in _DERIVED_CONSTANTS if holds(held, name) and getattr(base, name).size]
    names, ranks = tuple(changes), [value.ndim for value in changes.values()]

    def fill(inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        mapped = outputs[0].shape[:-1]
        own, data = copy.copy(base), mujoco.MjData(base)
        given = [broadcast_rows(x, mapped, rank) for x, rank in zip(inputs, ranks, strict=True)]
        for row, *values in zip(np.ndindex(mapped), *given, strict=True):
            set_constants(own, data, dict(zip(names, values, strict=True)))
            for name, output in zip(wanted, outputs, strict=True):
                output[row] = getattr(own, name).ravel()

    shapes = [jax.ShapeDtypeStruct((getattr(base, name).size,), jnp.result_type(float)) for name in wanted]
    results = call_host(fill, shapes, jax.lax.stop_gradient(list(changes.values())))
    return changes | {name: x.reshape(getattr(held, name).shape) for name, x in zip(wanted, results, strict=True)}


def holds(model: mjx.Model, name: str) -> bool:
    """Whether MJX's model has this field as an array that may be traced. Colours and the like it has not."""
    owner, name = (model.opt, name.removeprefix("opt.")) if name.startswith("opt.") else (model, name)
    return name in owner.__dataclass_fields__ and isinstance(getattr(owner, name), jax.Array)


def _as_typed(new: mjx.Data, old: mjx.Data) -> mjx.Data:
    return jax.tree.map(lambda a, b: a.astype(b.dtype), new, old)
