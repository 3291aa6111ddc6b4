"""A market for each collectible resource."""

import bisect
import math
import operator
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from worldwright.core.values import MAX_COUNT, real_number, whole_number
from worldwright.envs.economy._components._shared import EventLogging, read_only
from worldwright.envs.economy._framework.agents import MOBILE, AgentIndex
from worldwright.envs.economy._framework.component import component_registry
from worldwright.envs.economy.formulas import HISTORY_DECAY

HIGHEST_PRICE = 1000
BID, ASK = 0, 1
_KEYS = ["market_rate", "price_history"]
_KEYS += [f"{whose}_{side}" for whose in ("my", "available", "full") for side in ("bids", "asks")]


class Order(NamedTuple):
    """An offer for one unit. The best sorts first."""

    rank: int  # an ask's price, or a bid's negated
    placed: int  # the auction's clock
    agent: int
    price: int


class Book:
    """One resource's open orders."""

    def __init__(self, component: str, resource: str, n_agents: int, prices: int) -> None:
        self.sub_names = f"Buy_{resource}", f"Sell_{resource}"
        self.subspaces = [(BID, f"{component}.Buy_{resource}"), (ASK, f"{component}.Sell_{resource}")]
        self.keys = [f"{key}-{resource}" for key in _KEYS]
        self.sides: tuple[list[Order], list[Order]] = ([], [])  # bids and asks, the best first
        self.counts = np.zeros((2, n_agents + 1, prices), np.float32)  # each agent's, then everybody's
        self.open = [0] * n_agents
        self.history = np.zeros(prices)

    def add(self, side: int, agent: int, price: int, clock: int) -> None:
        bisect.insort(self.sides[side], Order(price if side == ASK else -price, clock, agent, price))
        self.counts[side, agent, price] += 1
        self.counts[side, -1, price] += 1
        self.open[agent] += 1

    def remove(self, side: int, order: Order) -> None:
        del self.sides[side][bisect.bisect_left(self.sides[side], order)]
        self.counts[side, order.agent, order.price] -= 1
        self.counts[side, -1, order.price] -= 1
        self.open[order.agent] -= 1

    def match(self) -> list[tuple[Order, Order]]:
        """Take out the bids and asks that cross, in the order in which they trade."""
        (bids, asks), pairs = self.sides, []
        for bid in list(bids):
            if not asks or bid.price < asks[0].price:
                break
            ask = next((ask for ask in asks if ask.agent != bid.agent), None)
            if ask is not None and ask.price <= bid.price:
                self.remove(BID, bid)
                self.remove(ASK, ask)
                pairs.append((bid, ask))
        return pairs


@component_registry.add
class ContinuousDoubleAuction(EventLogging):
    """Agents place bids and asks for single units, which wait in escrow until they cross or expire.

    A trade is at the older order's price, and nobody trades with itself.
    """

    name = "ContinuousDoubleAuction"
    component_type = "Trade"
    required_entities = ("Coin", "Labor")
    agent_subclasses = (MOBILE,)

    def __init__(
        self,
        *args: Any,
        max_bid_ask: int = 10,
        order_labor: float = 0.25,
        order_duration: int = 50,
        max_num_orders: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.max_bid_ask = whole_number(max_bid_ask, "max_bid_ask", 1, HIGHEST_PRICE)
        self.order_labor = max(0.0, real_number(order_labor, "order_labor"))
        self.order_duration = whole_number(order_duration, "order_duration", 1, MAX_COUNT)
        most = self.order_duration if max_num_orders is None else max_num_orders
        self.max_num_orders = whole_number(most, "max_num_orders", 1, MAX_COUNT)
        self.commodities = list(self.world.maps.resources)
        self._prices = self.max_bid_ask + 1
        self._first = list(read_only(np.tri(self._prices + 1, self._prices, -1)))  # mask k allows the first k prices
        self.additional_reset_steps()

    def get_n_actions(self, agent_cls_name: str) -> list[tuple[str, int]] | None:
        names = [f"{verb}_{resource}" for resource in self.commodities for verb in ("Buy", "Sell")]
        return [(name, self.max_bid_ask + 1) for name in names] if agent_cls_name == MOBILE else None

    def get_additional_state_fields(self, agent_cls_name: str) -> dict[str, Any]:
        return {}

    def additional_reset_steps(self) -> None:
        super().additional_reset_steps()
        self._books = {
            resource: Book(self.name, resource, self.n_agents, self._prices) for resource in self.commodities
        }
        self._clock = 0

    @property
    def bids(self) -> dict[str, list[dict[str, int]]]:
        """Each resource's open bids, the best first."""
        return self._listed(BID, "buyer", "bid")

    @property
    def asks(self) -> dict[str, list[dict[str, int]]]:
        """Each resource's open asks, the best first."""
        return self._listed(ASK, "seller", "ask")

    def component_step(self) -> None:
        # All orders are placed before any trade pays out. Only a new order can make the book cross.
        for resource in [resource for resource in self.commodities if self._place_orders(resource)]:
            for bid, ask in self._books[resource].match():
                self._settle(resource, bid, ask)
        self._clock += 1
        expired = self._clock - self.order_duration
        for resource, book in self._books.items():
            for side, orders in enumerate(book.sides):
                for order in [order for order in orders if order.placed < expired]:
                    book.remove(side, order)
                    held = ("Coin", order.price) if side == BID else (resource, 1)
                    self.world.agents[order.agent].escrow_to_inventory(*held)

    def generate_observations(self) -> dict[AgentIndex, dict[str, Any]]:
        n = self.n_agents
        obs: list[dict[str, Any]] = [{} for _ in range(n + 1)]
        for book in self._books.values():
            rate_key, history_key, my_bids, my_asks, bids, asks, all_bids, all_asks = book.keys
            recent, counts = book.history.tolist(), book.counts
            rate = sum(map(operator.mul, recent, range(len(recent)))) / max(0.001, sum(recent))
            table = np.empty((5, n + 1, len(recent)), np.float32)  # everybody gets rows of their own
            table[:2], table[2:4], table[4] = counts, counts[:, n:] - counts, book.history * self.inv_scale
            rows = list(table.reshape(-1, len(recent)))
            for i in range(n):
                seen = obs[i]
                seen[my_bids], seen[my_asks], seen[bids], seen[asks], seen[history_key] = rows[i :: n + 1]
                seen[rate_key] = rate
            seen = obs[n]
            seen[all_bids], seen[all_asks], _, _, seen[history_key] = rows[n :: n + 1]
            seen[rate_key] = rate
        return dict(zip([*range(n), "p"], obs, strict=True))

    def generate_masks(self, completions: int = 0) -> dict[AgentIndex, Any]:
        masks: dict[AgentIndex, Any] = {i: {} for i in range(self.n_agents)}
        first, prices = self._first, self._prices
        for resource, book in self._books.items():
            buy, sell = book.sub_names
            for i, agent in enumerate(self.world.agents):
                inventory, room = agent.state["inventory"], book.open[i] < self.max_num_orders
                affordable = min(prices, math.floor(inventory["Coin"]) + 1)
                masks[i][buy] = first[affordable if room and affordable > 0 else 0]
                masks[i][sell] = first[prices if room and inventory[resource] >= 1 else 0]
        return masks

    def get_metrics(self) -> dict[str, Any]:
        trades, prices = self._recorded(), defaultdict(list)
        for trade in trades:
            prices[f"{trade['seller']}/Sell{trade['commodity']}"].append(trade["price"])
            prices[f"{trade['buyer']}/Buy{trade['commodity']}"].append(trade["price"])
        metrics: dict[str, Any] = {}
        for key in (f"{i}/{v}{r}" for i in range(self.n_agents) for r in self.commodities for v in ("Sell", "Buy")):
            mean = sum(prices[key]) / len(prices[key]) if prices[key] else math.nan
            metrics |= {f"{key}/{name}": mean for name in ("price", "cost", "income")}
            metrics[f"{key}/n_sales"] = len(prices[key])
        return metrics | {"n_trades": len(trades)}

    def _place_orders(self, resource: str) -> bool:
        """Take this step's orders for one resource, and say whether there were any."""
        book, placed = self._books[resource], False
        book.history *= HISTORY_DECAY
        for agent in self.world.agents:
            for side, subspace in book.subspaces:
                if (action := agent.action[subspace]) and book.open[agent.idx] < self.max_num_orders:
                    good, amount = ("Coin", action - 1) if side == BID else (resource, 1)
                    if agent.inventory[good] >= amount:
                        agent.inventory_to_escrow(good, amount)
                        agent.endogenous["Labor"] += self.order_labor
                        book.add(side, agent.idx, action - 1, self._clock)
                        placed = True
        return placed

    def _settle(self, resource: str, bid: Order, ask: Order) -> None:
        buyer, seller = self.world.agents[bid.agent], self.world.agents[ask.agent]
        price = bid.price if bid.placed < ask.placed else ask.price
        seller.escrow[resource] -= 1
        buyer.inventory[resource] += 1
        buyer.escrow["Coin"] -= bid.price
        buyer.inventory["Coin"] += bid.price - price
        seller.inventory["Coin"] += price
        self._books[resource].history[price] += 1
        sides = self._described(bid, "buyer", "bid") | self._described(ask, "seller", "ask")
        self._record({"commodity": resource, **sides, "price": price, "cost": price, "income": price})

    def _described(self, order: Order, role: str, kind: str) -> dict[str, int]:
        return {role: order.agent, kind: order.price, f"{kind}_lifetime": self._clock - order.placed}

    def _listed(self, side: int, role: str, kind: str) -> dict[str, list[dict[str, int]]]:
        return {name: [self._described(o, role, kind) for o in book.sides[side]] for name, book in self._books.items()}
