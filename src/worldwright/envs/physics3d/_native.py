"""MuJoCo's C engine as a JAX function of one row. Under `vmap`, its threaded batch takes all rows at once.

Every call loads the whole state and saves it again, so the simulators hold nothing between calls.
"""

import contextlib
import copy
import functools
import math
import threading
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from worldwright.envs.physics3d._layout import BODY_FORCES, SUBTREE_MOTION, WHOLE_STATE, Layout
from worldwright.native.cores import usable_cores
from worldwright.native.host import broadcast_rows, call_host
from worldwright.native.rows import RowMapper

# On meeting a bad number, MuJoCo counts one of these and quietly starts again from the model's defaults.
_BAD_NUMBERS = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADCTRL) + 1)


def run(
    layout: Layout, substeps: int, sync: bool, changes: dict[str, jax.Array], row: jax.Array, bits: jax.Array
) -> list[jax.Array]:
    """`[row, bits, failed]` after `substeps` steps."""
    names, ranks = tuple(changes), [1, 1, *(value.ndim for value in changes.values())]

    def fill(inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        mapped = outputs[-1].shape  # `failed` has no axes of its own
        if count := math.prod(mapped):
            given = [broadcast_rows(x, mapped, rank) for x, rank in zip(inputs, ranks, strict=True)]
            results = [y.reshape(count, *y.shape[len(mapped) :]) for y in outputs]
            simulators = _simulators(layout, names, count)
            with simulators.lock, np.errstate(all="ignore"):
                simulators.load(*given)
                simulators.advance(substeps, sync)
                simulators.save(*results)

    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in (row, bits, jnp.zeros((), bool))]
    return call_host(fill, shapes, [row, bits, *changes.values()])


class _Simulators:
    """Holds `count` simulations, whose models may differ in the fields `varied`."""

    def __init__(self, layout: Layout, varied: tuple[str, ...], count: int) -> None:
        self.lock, self._layout = threading.Lock(), layout
        self._by_row = any(name in BODY_FORCES + SUBTREE_MOTION for name in layout.derived)
        self._batch = Batch(layout.model.mj_model, count, min(count, usable_cores()))
        self._varied = [self._batch.expand(name) for name in varied]
        self._fields = np.zeros((count, layout.fields_size))
        self._failed = np.zeros(count, bool)
        self._bound = {} if self._by_row else {name: self._batch.bind(name) for name in layout.derived}
        self._mapper = RowMapper(self._advance_slice, [jax.ShapeDtypeStruct((), bool)], [])
        self._substeps, self._sync = 0, False
        self._idle: list[tuple[Any, ...]] = []  # not thread-local: freeing MuJoCo's objects as a thread ends crashes

    def load(self, row: np.ndarray, bits: np.ndarray, *constants: np.ndarray) -> None:
        state, written = self._batch.state, row[:, : self._layout.state_size]
        state[:] = np.ascontiguousarray(bits).view(np.float64)
        # A number that no hook has written to keeps its double precision.
        np.copyto(state, written, where=state.astype(row.dtype) != written)
        stale = np.zeros(len(row), bool)
        for held, wanted in zip(self._varied, constants, strict=True):
            stale |= (held != wanted).reshape(len(row), -1).any(axis=1)
            held[:] = wanted
        if self._varied and stale.any():
            with contextlib.suppress(SimulationError):  # the step will fail too, and be counted
                self._batch.set_const(stale)

    def advance(self, substeps: int, sync: bool) -> None:
        batch, places = self._batch, self._layout.places
        if self._by_row:
            self._substeps, self._sync = substeps, sync
            self._mapper.fill([], [self._failed])
            return
        batch.warning[:] = 0
        with contextlib.suppress(SimulationError):  # `status` says which rows
            if substeps:
                batch.step(nstep=substeps, stage=mujoco.mjtStage.mjSTAGE_VEL if sync else mujoco.mjtStage.mjSTAGE_NONE)
            else:
                batch.forward()
        self._failed[:] = batch.warning[:, _BAD_NUMBERS, 1].any(axis=1) | (batch.status != 0)
        for name, values in self._bound.items():
            self._fields[:, places[name]] = values.reshape(len(values), -1)

    def save(self, row: np.ndarray, bits: np.ndarray, failed: np.ndarray) -> None:
        layout, fields = self._layout, self._fields
        fields[:, : layout.state_size] = self._batch.state
        bits[:], failed[:] = self._batch.state.view(np.uint32), self._failed
        row[:, : layout.fields_size] = fields
        if layout.tracked:
            row[:, layout.fields_size :] = fields[:, layout.tracked_columns] - row[:, layout.tracked_columns]

    def _advance_slice(self, start: int, stop: int, *_: object) -> None:
        """Step rows one by one. MuJoCo's batch cannot compute body forces, and copying its data out costs 10%."""
        substeps, sync, states, layout = self._substeps, self._sync, self._batch.state, self._layout
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace()
        model, data, views, bad_numbers = workspace
        subtrees = any(name in SUBTREE_MOTION for name in layout.derived)
        for row in range(start, stop):
            if self._varied:
                self._batch.get_model(row, model)
            try:
                mujoco.mj_setState(model, data, state := states[row], WHOLE_STATE)
                if substeps:
                    mujoco.mj_step(model, data, substeps)
                    mujoco.mj_rnePostConstraint(model, data)
                    if sync:
                        mujoco.mj_step1(model, data)
                    mujoco.mj_getState(model, data, state, WHOLE_STATE)
                else:
                    mujoco.mj_forward(model, data)
                    data.cacc[:] = data.cfrc_int[:] = data.cfrc_ext[:] = 0  # as in Gymnasium, until the first step
                if subtrees:
                    mujoco.mj_subtreeVel(model, data)
                failed = any(bad_numbers.tolist())
            except mujoco.FatalError:
                failed = True
            for rows, values in views:
                rows[row] = values
            self._failed[row] = failed
            if failed:
                mujoco.mj_resetData(model, data)
        self._idle.append(workspace)

    def _new_workspace(self) -> tuple[Any, ...]:
        layout = self._layout
        model = copy.copy(layout.model.mj_model) if self._varied else layout.model.mj_model
        data = mujoco.MjData(model)
        views = [(self._fields[:, layout.places[name]], getattr(data, name).reshape(-1)) for name in layout.derived]
        return model, data, views, data.warning.number[_BAD_NUMBERS]


_simulators = functools.lru_cache(maxsize=16)(_Simulators)
