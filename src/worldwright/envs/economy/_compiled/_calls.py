"""The kernel's three calls, as JAX functions of one economy: draw a start, step, and observe."""

import functools
import itertools
import math
from typing import Any

import jax
import numpy as np

from worldwright.core.errors import UsageError
from worldwright.envs.economy._compiled._jit import entry
from worldwright.envs.economy._compiled._observing import observe_rows
from worldwright.envs.economy._compiled._plan import N_SLOTS, Fields, Plan
from worldwright.envs.economy._compiled._state import CELL, NUMBERS, RECORDS, WORKER, World, as_records
from worldwright.envs.economy._compiled._stepping import Room, step_rows
from worldwright.envs.economy._scenarios.layouts import STONE, WATER, WOOD
from worldwright.envs.economy._scenarios.wood_and_stone import no_room
from worldwright.envs.economy.saez import BINS
from worldwright.envs.economy.skills import build_skills, gather_bonuses, pay_multiples
from worldwright.native.rows import map_rows

_Shape = jax.ShapeDtypeStruct


@functools.partial(jax.jit, static_argnums=0)
def drawn_start(plan: Plan, key: jax.Array) -> list[jax.Array]:
    """A new map's `cells` and `workers`, whose payments are multiples of the base. The Python form's code draws it."""

    def body(start: int, stop: int, index: np.ndarray, inputs: list[Any], outputs: list[Any]) -> None:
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
    if plan.ranks:
        skills, rows, columns = rng.permutation(plan.ranks).T
        multiples = pay_multiples(skills, plan.pay_multiplier)
    else:
        if len(free := np.flatnonzero(kinds != WATER)) < plan.n:
            raise no_room(plan.n, plan.size)
        rows, columns = np.divmod(rng.choice(free, plan.n, replace=False), plan.size[1])
        skills, multiples = build_skills(rng, plan.build_skills, plan.n, plan.pay_multiplier)
    workers["row"], workers["col"], workers["build_skill"], workers["build_payment"] = rows, columns, skills, multiples
    cells["agent"][rows.astype(int), columns.astype(int)] = np.arange(plan.n) + 2


@functools.partial(jax.jit, static_argnums=0)
def stepped(plan: Plan, world: World, numbers: jax.Array, actions: Any = None, key: Any = None) -> World:
    """The world after the workers' and the planner's `actions`. Without them, a new episode is opened."""
    opening = actions is None
    workers, planner = (np.zeros(plan.n), np.zeros(1)) if opening else actions
    seed = np.zeros(2, np.uint32) if opening else jax.random.key_data(key)[-2:]
    given = [numbers, workers.reshape(plan.n, -1).astype(np.int32), planner.reshape(-1).astype(np.int32), seed]

    def body(start: int, stop: int, index: np.ndarray, inputs: list[Any], outputs: list[Any]) -> None:
        rows = index[:, start:stop]
        for before, own, after in zip(inputs, rows, outputs, strict=False):
            before.take(own, axis=0, out=after[start:stop], mode="clip")
        worlds = tuple(as_records(after[start:stop], record) for after, record in zip(outputs, RECORDS, strict=True))
        numbers, workers, planner, seeds = (inputs[j][rows[j]] for j in range(len(world), len(inputs)))
        own = (as_records(numbers, NUMBERS), workers, planner, seeds.view(np.uint64)[:, 0].copy())
        if (row := entry(step_rows)(opening, plan.arrays, worlds, own, tuple(_room(plan)))) >= 0:
            raise UsageError(
                f"GatherTradeBuild got an action that is out of range in row {start + row}: the workers' are "
                f"{workers[row].squeeze().tolist()} and the planner's is {planner[row].tolist()}. See its action_space."
            )

    return World(*map_rows(body, [_Shape(x.shape, x.dtype) for x in world], [*world, *given]))


def _room(plan: Plan) -> Room:
    return Room(
        np.empty((plan.n, N_SLOTS), np.int64),
        np.empty(len(plan.cutoffs), np.int64),
        np.zeros(max(plan.n, math.prod(plan.size)), np.int64),
        np.empty((4, max(plan.n, BINS + 1))),
        np.empty(1, np.uint64),
    )


@functools.partial(jax.jit, static_argnums=0)
def observed(plan: Plan, world: World, payment: jax.Array) -> tuple[dict[str, Any], dict[str, Any]]:
    """The workers' observations and the planner's, each with the agent axis first."""
    n, (own, planners, view) = plan.n, (max(1, _edges(fields)[-1]) for fields in plan.seen)
    shapes = []
    # The planner's axis is there from the start: adding it afterwards makes XLA copy its maps at every step.
    for agents, length, mask, maps in zip((n, 1), (own, planners), plan.mask_sizes, plan.map_shapes, strict=True):
        channels, *window = maps or (1, 1, 1)
        shapes += [_Shape((agents, length), np.float32), _Shape((agents, mask), np.int8)]
        shapes += [_Shape((agents, channels, *window), np.float32), _Shape((agents, 2, *window), np.int16)]
    shapes.append(_Shape((n, view), np.float32))

    def body(start: int, stop: int, index: np.ndarray, inputs: list[Any], outputs: list[Any]) -> None:
        worlds = tuple(as_records(array, record) for array, record in zip(inputs, RECORDS, strict=False))
        sizes = [(n + 1, 4 * plan.prices), 2 + 2 * plan.prices, n]
        scratch = tuple(np.empty(size, np.float32) for size in sizes)
        shares = [output[start:stop] for output in outputs]
        seen = (*shares[:4], *(share[:, 0] for share in shares[4:8]), shares[8])
        raw = tuple(part.reshape(stop - start, -1).view(np.uint8) for part in seen)
        entry(observe_rows)(plan.arrays, index[:, start:stop].copy(), worlds, inputs[-1], seen, raw, scratch)

    *seen, views = map_rows(body, shapes, [*world, payment])
    workers, planner = _named(plan, 0, *seen[:4]), _named(plan, 1, *seen[4:])
    for i in range(n if plan.seen[2] else 0):
        planner[f"p{i}"] = views[i : i + 1] if plan.flatten else _split(plan.seen[2], views[i : i + 1])
    return workers, planner


def _named(plan: Plan, who: int, vector: Any, mask: Any, things: Any, people: Any) -> dict[str, Any]:
    obs = _split(plan.seen[who], vector)
    obs = {"flat": vector, "time": obs["time"]} if plan.flatten else obs
    return (
        obs | {"action_mask": mask} | ({"world-map": things, "world-idx_map": people} if plan.map_shapes[who] else {})
    )


def _edges(fields: Fields) -> list[int]:
    return [0, *itertools.accumulate(math.prod(shape) for _, shape in fields)]


def _split(fields: Fields, vector: Any) -> dict[str, Any]:
    spans = zip(fields, itertools.pairwise(_edges(fields)), strict=True)
    return {key: vector[:, start:stop].reshape(-1, *shape) for (key, shape), (start, stop) in spans}
