"""The kernel's observations. Vectors are written in the order of their keys, as flattening would join them."""

from typing import NamedTuple

import numpy as np

from worldwright.envs.economy._compiled._jit import jitable, sort
from worldwright.envs.economy._compiled._land import can_build, can_enter, target_of
from worldwright.envs.economy._compiled._market import open_orders
from worldwright.envs.economy._compiled._plan import BUILDING, BUY, MOVING, WORKING
from worldwright.envs.economy._compiled._state import CUTOFF, RATE, SHOWN_RATE, Arrays, Record, World
from worldwright.envs.economy._compiled._taxes import coin_of, open_levels
from worldwright.envs.economy._scenarios.layouts import LAND, WATER
from worldwright.envs.economy.formulas import PRODUCTIVITY_UNIT, marginal_rate


class Shared(NamedTuple):
    """The features that several agents see."""

    book: np.ndarray  # [n + 1, ask or bid, good, price], flat, with everybody's orders last
    market: np.ndarray  # each good's rate, then each good's history
    incomes: np.ndarray  # [n], sorted


def observe_rows(
    plan: Arrays, index: np.ndarray, worlds: Arrays, payments: np.ndarray, seen: Arrays, raw: Arrays, scratch: Arrays
) -> None:
    """Write each row's observations to `seen`, whose bytes are `raw`. Row r's array j is `worlds[j][index[j, r]]`."""
    (rules, _, subspaces), shared = plan, Shared(*scratch)
    cells, workers, holdings, orders, history, brackets, samples, counts, totals = worlds
    vectors, masks, things, people, planner_vector, planner_mask, all_things, all_people, views = seen
    for row in range(len(vectors)):
        for j in range(len(raw)):  # row by row, so that it is still in the cache when it is written
            blank = raw[j][row]
            for k in range(len(blank)):
                blank[k] = 0
        at = index[:, row]
        held = (cells[at[0]], workers[at[1]], holdings[at[2]], orders[at[3]], history[at[4]], brackets[at[5]])
        world = World(*held, samples[at[6]], counts[at[7]], totals[at[8]])
        _shared_features(world, rules[0], shared)
        _worker_vectors(world, rules[0], payments[at[9]], shared, vectors[row], views[row])
        _planner_vector(world, rules[0], shared, planner_vector[row])
        _worker_masks(world, rules[0], subspaces, masks[row])
        _planner_mask(world, rules[0], planner_mask[row])
        if rules[0].has_map:
            _maps(world, rules[0], things[row], people[row], all_things[row], all_people[row])


@jitable
def _shared_features(world: World, rules: Record, shared: Shared) -> None:
    book, market, incomes = shared
    n, prices = len(world.workers), world.history.shape[1]
    if rules.trades:
        for i in range(n + 1):
            for k in range(4 * prices):
                book[i, k] = 0
        for good in range(2):
            for k in range(open_orders(world.counts, good)):
                order = world.orders[good, k]
                place = (2 * order.is_bid + good) * prices + order.price
                book[order.agent, place] += 1
                book[n, place] += 1
            turnover = volume = 0.0
            for price in range(prices):
                turnover += price * world.history[good, price]
                volume += world.history[good, price]
                market[2 + good * prices + price] = world.history[good, price] * rules.inv_scale
            market[good] = turnover / max(0.001, volume)
    if rules.taxes:
        for i in range(n):
            incomes[i] = world.workers[i].last_income / rules.period
        sort(incomes)


@jitable
def _put(out: np.ndarray, at: int, values: np.ndarray) -> int:
    place = out[at:]
    for k in range(len(values)):
        place[k] = values[k]
    return at + len(values)


@jitable
def _tax_calendar(world: World, rules: Record, incomes: np.ndarray, out: np.ndarray, at: int) -> int:
    """curr_rates, is_first_day, is_tax_day and last_incomes."""
    position = world.counts.time % rules.period + 1
    at = _put(out, at, world.brackets[SHOWN_RATE])
    out[at], out[at + 1] = position == 1, position >= rules.period
    return _put(out, at + 2, incomes)


@jitable
def _worker_vectors(
    world: World, rules: Record, payment: float, shared: Shared, vectors: np.ndarray, views: np.ndarray
) -> None:
    n, time, (book, market, incomes) = len(world.workers), world.counts.time, shared
    for i in range(n):
        worker, out, view, at, shown = world.workers[i], vectors[i], views[i], 0, 0
        if rules.builds:
            out[0], out[1], at = worker.build_payment / (payment if payment else 1.0), worker.build_skill, 2
        if rules.trades:
            available, everyones, own = out[at:], book[n], book[i]
            for k in range(len(own)):
                available[k] = everyones[k] - own[k]
            at = _put(out, at + len(own), market[:2])
            at = _put(out, _put(out, at, own), market[2:])
        if rules.gathers:
            out[at], at = worker.bonus_gather_prob, at + 1
        if rules.taxes:
            at = _tax_calendar(world, rules, incomes, out, at)
            rate = marginal_rate(coin_of(worker) - worker.baseline, world.brackets[CUTOFF], world.brackets[RATE])
            out[at], out[at + 1], at = rate, (time % rules.period + 1) / rules.period, at + 2
            view[0], view[1], view[2], shown = rate, worker.last_income / rules.period, worker.last_rate, 3
        if rules.works:
            out[at], at = worker.skill / rules.skill_unit, at + 1
        out[at], at = time / rules.time_unit, at + 1
        if rules.has_map:
            out[at] = worker.coin * rules.inv_scale
            out[at + 1] = world.holdings[i, 0].inventory * rules.inv_scale
            out[at + 2] = world.holdings[i, 1].inventory * rules.inv_scale
            if not rules.sees_all:
                out[at + 3], out[at + 4] = worker.col / world.cells.shape[1], worker.row / world.cells.shape[0]
                _put(view, shown, out[at : at + (5 if rules.planner_sees_map else 3)])


@jitable
def _planner_vector(world: World, rules: Record, shared: Shared, out: np.ndarray) -> None:
    at, n, time, (book, market, incomes) = 0, len(world.workers), world.counts.time, shared
    if rules.trades:
        at = _put(out, _put(out, at, book[n]), market)
    if rules.taxes:
        at = _tax_calendar(world, rules, incomes, out, at)
        out[at], at = (time % rules.period + 1) / rules.period, at + 1
    out[at] = time / rules.time_unit  # on a map, the rest is the planner's inventory, which stays empty
    if not rules.has_map:
        out[at + 1], out[at + 2] = world.totals.equality, world.totals.productivity / n / PRODUCTIVITY_UNIT


@jitable
def _worker_masks(world: World, rules: Record, subspaces: np.ndarray, masks: np.ndarray) -> None:
    for i in range(len(masks)):
        worker, at = world.workers[i], 1
        masks[i, 0] = 1
        for s in range(len(subspaces)):
            slot, size, allowed = subspaces[s, 0], subspaces[s, 1], 0  # the first `allowed` actions are
            if rules.multi_action:
                masks[i, at - 1] = 1
            if slot == BUILDING:
                allowed = int(can_build(world, i))
            elif slot == MOVING:
                for move in range(1, size + 1):
                    r, c = target_of(worker, move)
                    masks[i, at + move - 1] = can_enter(world.cells, r, c, i)
            elif slot == WORKING:
                allowed = size if world.counts.time > 0 or not rules.rests_first else 0
            else:
                holding = world.holdings[i, (slot - BUY) // 2]
                if holding.orders < rules.most_orders and (slot - BUY) % 2:
                    allowed = size if holding.inventory >= 1 else 0
                elif holding.orders < rules.most_orders and worker.coin >= 0:
                    allowed = int(min(worker.coin, size - 1.0)) + 1
            for k in range(allowed):
                masks[i, at + k] = 1
            at += size + rules.multi_action


@jitable
def _planner_mask(world: World, rules: Record, mask: np.ndarray) -> None:
    mask[0] = 1
    if rules.planned:
        allowed = open_levels(world.counts, rules) if world.counts.time % rules.period == 0 else 0
        for b in range(world.brackets.shape[1]):
            at = 1 + b * (rules.levels + rules.planner_multi_action)
            if rules.planner_multi_action:
                mask[at - 1] = 1
            for k in range(allowed):
                mask[at + k] = 1


@jitable
def _maps(
    world: World, rules: Record, things: np.ndarray, people: np.ndarray, all_things: np.ndarray, all_people: np.ndarray
) -> None:
    if rules.planner_sees_map:
        _window(world.cells, rules, 0, 0, -1, all_things, all_people)
    for i in range(len(world.workers)):
        top, left = int(world.workers[i].row) - rules.reach, int(world.workers[i].col) - rules.reach
        top, left = (0, 0) if rules.sees_all else (top, left)
        _window(world.cells, rules, top, left, i + 2, things[i], people[i])


@jitable
def _window(
    cells: np.ndarray, rules: Record, top: int, left: int, observer: int, things: np.ndarray, people: np.ndarray
) -> None:
    """The part of the map whose corner is `[top, left]`. Most cells are empty, and are passed over."""
    channels, house, water = rules.channels, rules.house_channel, rules.water_channel
    first, last = max(left, 0), min(left + things.shape[2], cells.shape[1])
    for r in range(max(top, 0), min(top + things.shape[1], cells.shape[0])):
        y, line = r - top, cells[r][first:last]
        if len(things) > channels:
            inside = things[channels, y][first - left :]
            for k in range(len(line)):
                inside[k] = 1
        for k in range(len(line)):
            cell, x = line[k], first - left + k
            if not (cell.kind | cell.house | cell.agent):
                continue
            if cell.kind == WATER:
                things[water, y, x] = 1
            elif cell.kind != LAND:
                things[cell.kind - 1, y, x] = cell.stock
                things[channels - 3 + cell.kind, y, x] = 1
            if cell.house:
                things[house, y, x] = 1
                people[0, y, x] = 1 if cell.house == observer else cell.house
            people[1, y, x] = 1 if cell.agent == observer else cell.agent
