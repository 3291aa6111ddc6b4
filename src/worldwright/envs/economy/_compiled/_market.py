"""The kernel's auction."""

import numpy as np

from worldwright.envs.economy._compiled._jit import jitable
from worldwright.envs.economy._compiled._plan import BUY, SELL
from worldwright.envs.economy._compiled._state import Record, World
from worldwright.envs.economy.formulas import HISTORY_DECAY

_FILLED = -1  # the agent of an order that has traded


@jitable
def open_orders(counts: Record, good: int) -> int:
    return counts.wood_orders if good else counts.stone_orders


@jitable
def auction(world: World, rules: Record, numbers: Record, choices: np.ndarray, aside: np.ndarray) -> None:
    stone, wood = _place(world, rules, numbers, choices, 0), _place(world, rules, numbers, choices, 1)
    for good in range(2):
        length = wood if good else stone
        if length > open_orders(world.counts, good):  # only a new order can make the book cross
            _match(world, good, length, aside)
        kept = _expire(world, rules, good, length)
        if good:
            world.counts.wood_orders = kept
        else:
            world.counts.stone_orders = kept


@jitable
def _place(world: World, rules: Record, numbers: Record, choices: np.ndarray, good: int) -> int:
    """Add this step's orders for one good, and give the book's new length."""
    length = open_orders(world.counts, good)
    for price in range(world.history.shape[1]):
        world.history[good, price] *= HISTORY_DECAY
    for i in range(len(world.workers)):
        worker, holding = world.workers[i], world.holdings[i, good]
        for slot in range(BUY, SELL + 1):
            price = choices[i, slot + 2 * good] - 1
            if price < 0 or holding.orders >= rules.most_orders:
                continue
            if slot == BUY and worker.coin >= price:
                worker.coin -= price
                worker.escrow += price
            elif slot == SELL and holding.inventory >= 1:
                holding.inventory -= 1
                holding.escrow += 1
            else:
                continue
            order = world.orders[good, length]
            order.agent, order.is_bid, order.price, order.placed = i, slot == BUY, price, world.counts.time
            length += 1
            holding.orders += 1
            worker.labor += numbers.order_labor
    return length


@jitable
def _match(world: World, good: int, length: int, aside: np.ndarray) -> None:
    book = world.orders[good]
    for i in range(len(world.workers)):
        aside[i] = 0
    while True:
        best_bid, highest, lowest = -1, -1, world.history.shape[1]
        for k in range(length):
            if book[k].agent != _FILLED:
                if not book[k].is_bid:
                    lowest = min(lowest, book[k].price)
                elif book[k].price > highest and not aside[book[k].agent]:
                    best_bid, highest = k, book[k].price
        if highest < lowest:
            return
        bid, best_ask, lowest = book[best_bid], -1, highest + 1
        for k in range(length):
            if not book[k].is_bid and book[k].price < lowest and book[k].agent != _FILLED:  # noqa: SIM102
                if book[k].agent != bid.agent:
                    best_ask, lowest = k, book[k].price
        if best_ask < 0:
            aside[bid.agent] = 1
            continue
        ask = book[best_ask]
        price = bid.price if bid.placed < ask.placed else ask.price
        buyer, bought, sold = world.workers[bid.agent], world.holdings[bid.agent, good], world.holdings[ask.agent, good]
        buyer.escrow -= bid.price
        buyer.coin += bid.price - price
        world.workers[ask.agent].coin += price
        bought.inventory += 1
        bought.orders -= 1
        bought.bought += 1
        bought.spent += price
        sold.escrow -= 1
        sold.orders -= 1
        sold.sold += 1
        sold.earned += price
        world.history[good, price] += 1
        bid.agent = ask.agent = _FILLED


@jitable
def _expire(world: World, rules: Record, good: int, length: int) -> int:
    """Refund the orders that have expired, close the gaps, and give the book's new length."""
    book, kept = world.orders[good], 0
    for k in range(length):
        order = book[k]
        if order.agent == _FILLED:
            continue
        if world.counts.time - order.placed < rules.order_duration:
            book[kept] = order
            kept += 1
            continue
        worker, holding = world.workers[order.agent], world.holdings[order.agent, good]
        holding.orders -= 1
        if order.is_bid:
            worker.escrow -= order.price
            worker.coin += order.price
        else:
            holding.escrow -= 1
            holding.inventory += 1
    return kept
