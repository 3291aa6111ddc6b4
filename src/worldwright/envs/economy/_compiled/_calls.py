"""The kernel's three calls, as JAX functions of one economy: draw a start, step, and observe."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.keys import two_words
from worldwright.core.types import PyTree
from worldwright.envs.economy._compiled._jit import entry
from worldwright.envs.economy._compiled._observing import observe_rows
from worldwright.envs.economy._compiled._plan import N_SLOTS, Fields, Observed, Plan
from worldwright.envs.economy._compiled._state import CELL, NUMBERS, RECORDS, WORKER, World, as_records
from worldwright.envs.economy._compiled._stepping import Scratch, step_rows
from worldwright.envs.economy._scenarios.layouts import STONE, WATER, WOOD, split_starts
from worldwright.envs.economy._scenarios.wood_and_stone import no_room
from worldwright.envs.economy.saez import BINS
from worldwright.envs.economy.skills import build_skills, gather_bonuses, pay_multiples
from worldwright.native.rows import map_rows

_Shape = jax.ShapeDtypeStruct


class _Arrays(NamedTuple):
    """One group's observations, or their shapes."""

    vector: Any
    mask: Any
    map: Any
    idx_map: Any


@functools.partial(jax.jit, static_argnums=0)
def drawn_start(plan: Plan, key: jax.Array) -> list[jax.Array]:
    """A new map's `cells` and `workers`, whose payments are multiples of the base. The Python form's code draws it."""

    def body(start: int, stop: int, index: np.ndarray, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        for output in outputs:
            output[start:stop] = 0
        cells, workers = as_records(outputs[0], CELL), as_records(outputs[1], WORKER)
        for row in range(start, stop):
            _draw(plan, np.random.default_rng(inputs[0][index[0, row]]), cells[row], workers[row])

    shapes = [_Shape((*plan.size, len(CELL)), np.int16), _Shape((plan.n, len(WORKER)), np.float32)]
    return map_rows(body, shapes, [jax.random.key_data(key)])


def _draw(plan: Plan, rng: np.random.Generator, cells: np.ndarray, workers: np.ndarray) -> None:
    assert plan.layout is not None
    cells["kind"] = kinds = plan.layout.draw(rng)
    cells["stock"] = (kinds == STONE) | (kinds == WOOD)
    workers["bonus_gather_prob"] = gather_bonuses(rng, plan.gather_skills, plan.n)
    ranks: Any = plan.ranks
    if plan.split:
        water_row, ranked, above = plan.split
        ranks = np.column_stack([ranked, split_starts(rng, kinds, water_row, above)])
    if len(ranks):
        skills, rows, columns = rng.permutation(ranks).T
        multiples = pay_multiples(skills, plan.pay_multiplier)
    else:
        if len(free := np.flatnonzero(kinds != WATER)) < plan.n:
            raise no_room(plan.n, plan.size)
        rows, columns = np.divmod(rng.choice(free, plan.n, replace=False), plan.size[1])
        skills, multiples = build_skills(rng, plan.build_skills, plan.n, plan.pay_multiplier)
    workers["row"], workers["col"], workers["build_skill"], workers["build_payment"] = rows, columns, skills, multiples
    cells["agent"][rows.astype(int), columns.astype(int)] = np.arange(plan.n) + 2


@functools.partial(jax.jit, static_argnums=0)
def stepped(
    plan: Plan, world: World, numbers: jax.Array, actions: PyTree = None, key: jax.Array | None = None
) -> World:
    """The world after the workers' and the planner's `actions`. Without them, a new episode is set up."""
    starting = actions is None
    workers, planner = (np.zeros(plan.n), np.zeros(1)) if starting else actions
    seed = np.zeros(2, np.uint32) if key is None else two_words(key)
    given = [numbers, workers.reshape(plan.n, -1).astype(np.int32), planner.reshape(-1).astype(np.int32), seed]

    def body(start: int, stop: int, index: np.ndarray, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        rows = index[:, start:stop]
        for before, own, after in zip(inputs, rows, outputs, strict=False):
            before.take(own, axis=0, out=after[start:stop], mode="clip")
        worlds = tuple(as_records(after[start:stop], record) for after, record in zip(outputs, RECORDS, strict=True))
        numbers, workers, planner, seeds = (inputs[j][rows[j]] for j in range(len(world), len(inputs)))
        own = (as_records(numbers, NUMBERS), workers, planner, seeds.view(np.uint64)[:, 0].copy())
        if (row := entry(step_rows)(starting, plan.arrays, worlds, own, tuple(_scratch(plan)))) >= 0:
            raise UsageError(
                f"GatherTradeBuild got an action that is out of range in row {start + row}: the workers' are "
                f"{workers[row].squeeze().tolist()} and the planner's is {planner[row].tolist()}. See its action_space."
            )

    return World(*map_rows(body, [_Shape(x.shape, x.dtype) for x in world], [*world, *given]))


def _scratch(plan: Plan) -> Scratch:
    return Scratch(
        np.empty((plan.n, N_SLOTS), np.int64),
        np.empty(len(plan.cutoffs), np.int64),
        np.zeros(max(plan.n, math.prod(plan.size)), np.int64),
        np.empty((4, max(plan.n, BINS + 1))),
        np.empty(1, np.uint64),
    )


@functools.partial(jax.jit, static_argnums=0)
def observed(plan: Plan, world: World, payment: jax.Array) -> tuple[dict[str, Any], dict[str, Any]]:
    """The workers' observations and the planner's, each with the agent axis first."""
    n = plan.n
    # The planner's axis is there from the start: adding it afterwards makes XLA copy its maps at every step.
    shapes = [*_shapes(plan.worker, n), *_shapes(plan.planner, 1), _Shape((n, _length(plan.view)), np.float32)]
    each = len(_Arrays._fields)

    def body(start: int, stop: int, index: np.ndarray, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        worlds = tuple(as_records(array, record) for array, record in zip(inputs, RECORDS, strict=False))
        sizes = [(n + 1, 4 * plan.prices), 2 + 2 * plan.prices, n]
        scratch = tuple(np.empty(size, np.float32) for size in sizes)
        shares = [output[start:stop] for output in outputs]
        seen = (*shares[:each], *(share[:, 0] for share in shares[each:-1]), shares[-1])
        raw = tuple(part.reshape(stop - start, -1).view(np.uint8) for part in seen)
        entry(observe_rows)(plan.arrays, index[:, start:stop].copy(), worlds, inputs[-1], seen, raw, scratch)

    *seen, views = map_rows(body, shapes, [*world, payment])
    workers, planner = _Arrays(*seen[:each]), _Arrays(*seen[each:])
    each_view = [views[i : i + 1] for i in range(n if plan.view else 0)]
    of_workers = {f"p{i}": view if plan.flatten else _split(plan.view, view) for i, view in enumerate(each_view)}
    return _named(workers, plan.worker, plan.flatten), _named(planner, plan.planner, plan.flatten) | of_workers


def _shapes(observed: Observed, agents: int) -> _Arrays:
    channels, *window = observed.map_shape or (1, 1, 1)
    return _Arrays(
        vector=_Shape((agents, _length(observed.fields)), np.float32),
        mask=_Shape((agents, observed.mask_size), np.int8),
        map=_Shape((agents, channels, *window), np.float32),
        idx_map=_Shape((agents, 2, *window), np.int16),
    )


def _named(arrays: _Arrays, observed: Observed, flatten: bool) -> dict[str, jax.Array]:
    obs = _split(observed.fields, arrays.vector)
    obs = {"flat": arrays.vector, "time": obs["time"]} if flatten else obs
    maps = {"world-map": arrays.map, "world-idx_map": arrays.idx_map} if observed.map_shape else {}
    return obs | {"action_mask": arrays.mask} | maps


def _length(fields: Fields) -> int:
    return max(1, sum(math.prod(shape) for _, shape in fields))


def _split(fields: Fields, vector: jax.Array) -> dict[str, jax.Array]:
    edges = itertools.pairwise([0, *itertools.accumulate(math.prod(shape) for _, shape in fields)])
    return {key: vector[:, a:b].reshape(-1, *shape) for (key, shape), (a, b) in zip(fields, edges, strict=True)}
