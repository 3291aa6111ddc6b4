"""What MJX accepts and then ignores. It does not import MJX."""

from collections.abc import Collection, Iterator

import mujoco
import numpy as np

_FLUID = ("opt.density", "opt.viscosity", "opt.wind")


def ignored_features(model: mujoco.MjModel, varied: Collection[str]) -> Iterator[str]:
    """Those of the model, and of the fields that `reset_model` changes, each by name."""
    fluid = bool(model.opt.density or model.opt.viscosity or model.opt.wind.any())
    varied_fluid = [name for name in _FLUID if name in varied]
    disabled = [group for group in range(31) if model.opt.disableactuator >> group & 1]
    present = {
        "actuator delays": model.actuator_history[:, 0].any(),
        "sensor delays and intervals": model.sensor_history[:, 0].any() or model.sensor_interval.any(),
        "disabled actuator groups": np.isin(model.actuator_group, disabled).any(),
        "actuator damping": model.actuator_damping.any() or model.actuator_dampingpoly.any(),
        "actuator armature": model.actuator_armature.any(),
        "the ellipsoid fluid model": model.geom_fluid[:, 0].any() and (fluid or varied_fluid),
        "the noslip solver": model.opt.noslip_iterations,
        "contact adhesion": model.geom_adhesion.any() or model.pair_adhesion.any(),
        "surface velocity": model.geom_surfacevel.any(),
        "plugins": model.nplugin,
    }
    yield from (feature for feature, used in present.items() if used)

    # MJX leaves these forces out of its program where the model's own value is zero.
    jointed = model.jnt_type[model.dof_jntid] != mujoco.mjtJoint.mjJNT_FREE
    zero = {
        "dof_frictionloss": ("friction loss", not model.dof_frictionloss[jointed].all()),
        "tendon_frictionloss": ("friction loss", not model.tendon_frictionloss.all()),
        "body_gravcomp": ("gravity compensation", not model.body_gravcomp.any()),
        **{name: (name.removeprefix("opt."), not fluid) for name in _FLUID},
    }
    for field, (feature, is_zero) in zero.items():
        if field in varied and is_zero:
            yield f"{feature} that reset_model moves away from zero ({field.removeprefix('opt.')})"


def changes_motion(field: str) -> bool:
    """False for a field that only pictures or the user's own hooks read."""
    return not (
        field.endswith(("_rgba", "_user", "_width", "_noise"))
        or field.startswith(("mat_", "light_", "cam_", "key_", "numeric_", "tuple_"))
    )
