"""The kernel's rules for the map: moving, gathering, building and regrowth."""

import math

import numpy as np

from worldwright.envs.economy._compiled._jit import jitable
from worldwright.envs.economy._compiled._plan import BUILDING, MOVING
from worldwright.envs.economy._compiled._state import Record, World
from worldwright.envs.economy._scenarios.layouts import LAND, STONE, WATER, WOOD
from worldwright.native.generators import uniform


@jitable
def target_of(worker: Record, move: int) -> tuple[int, int]:
    """The cell that a move leads to: 1 to 4 are left, right, up and down."""
    return int(worker.row) + int(move == 4) - int(move == 3), int(worker.col) + int(move == 2) - int(move == 1)


@jitable
def can_enter(cells: np.ndarray, r: int, c: int, i: int) -> bool:
    if r < 0 or r >= cells.shape[0] or c < 0 or c >= cells.shape[1]:
        return False
    cell = cells[r, c]
    return (cell.kind != WATER) & (cell.agent == 0) & ((cell.house == 0) | (cell.house == i + 2))


@jitable
def can_build(world: World, i: int) -> bool:
    holdings, cell = world.holdings, world.cells[int(world.workers[i].row), int(world.workers[i].col)]
    return (holdings[i, 0].inventory >= 1) & (holdings[i, 1].inventory >= 1) & (cell.kind == LAND) & (cell.house == 0)


@jitable
def gather(world: World, numbers: Record, choices: np.ndarray, rng: np.ndarray, turns: np.ndarray) -> None:
    cells, workers, holdings = world.cells, world.workers, world.holdings
    for i in range(len(workers)):
        other = int(uniform(rng) * (i + 1))
        turns[i] = turns[other]
        turns[other] = i
    for turn in range(len(workers)):
        i = turns[turn]
        worker = workers[i]
        cell = cells[int(worker.row), int(worker.col)]
        r, c = target_of(worker, choices[i, MOVING])
        if choices[i, MOVING] and can_enter(cells, r, c, i):
            cell.agent = 0
            cell = cells[r, c]
            cell.agent, worker.row, worker.col = i + 2, r, c
            worker.labor += numbers.move_labor
        if cell.stock > 0:
            cell.stock -= 1
            holdings[i, cell.kind - 1].inventory += 1 + int(uniform(rng) < worker.bonus_gather_prob)
            worker.labor += numbers.collect_labor


@jitable
def build(world: World, numbers: Record, choices: np.ndarray) -> None:
    cells, workers, holdings = world.cells, world.workers, world.holdings
    for i in range(len(workers)):
        if choices[i, BUILDING] and can_build(world, i):
            worker = workers[i]
            holdings[i, 0].inventory -= 1
            holdings[i, 1].inventory -= 1
            cells[int(worker.row), int(worker.col)].house = i + 2
            worker.coin += worker.build_payment
            worker.labor += numbers.build_labor
            worker.builds += 1


@jitable
def regrow(cells: np.ndarray, rules: Record, numbers: Record, rng: np.ndarray, grown: np.ndarray) -> None:
    """Regrow resources. Geometric skips between candidate cells replace a draw for every cell."""
    height, width = cells.shape
    stone, wood = numbers.stone_regen_weight * rules.stone_health, numbers.wood_regen_weight * rules.wood_health
    most = min(1.0, max(stone, wood))  # of any cell's chance
    if not most > 0:
        return
    scale, place, count = 1 / math.log1p(-most), -1, 0
    while True:
        place += 1 + int(min(math.log(1 - uniform(rng)) * scale, 1e9))
        if place >= height * width:
            break
        r, c = place // width, place % width
        kind = cells[r, c].kind
        if kind == STONE:
            weight, reach, health = numbers.stone_regen_weight, rules.stone_halfwidth, rules.stone_health
        elif kind == WOOD:
            weight, reach, health = numbers.wood_regen_weight, rules.wood_halfwidth, rules.wood_health
        else:
            continue
        near = 0
        for i in range(max(r - reach, 0), min(r + reach + 1, height)):
            for j in range(max(c - reach, 0), min(c + reach + 1, width)):
                near += max(cells[i, j].stock, 1) if cells[i, j].kind == kind else 0
        side = 2 * reach + 1
        if cells[r, c].stock < health and uniform(rng) * most * side * side < weight * near:
            grown[count] = place
            count += 1
    for i in range(count):
        cells[grown[i] // width, grown[i] % width].stock += 1
