"""The kernel's step: decode the actions, run the components in order, and work out rewards."""

from typing import NamedTuple

import numpy as np

from worldwright.envs.economy import formulas
from worldwright.envs.economy._compiled._jit import jitable, sort
from worldwright.envs.economy._compiled._land import build, gather, regrow
from worldwright.envs.economy._compiled._market import auction
from worldwright.envs.economy._compiled._plan import AUCTION, BUILD, GATHER, N_SLOTS, REDISTRIBUTION, TAX, WORKING
from worldwright.envs.economy._compiled._state import Arrays, Record, World
from worldwright.envs.economy._compiled._taxes import coin_of, redistribute, start_tax_episode, tax

EQUAL_PRODUCTIVITY, WEIGHTED_COIN = range(2)  # places in formulas.WELFARE_KINDS


class Scratch(NamedTuple):
    """Working memory, which one thread uses for row after row."""

    choices: np.ndarray  # int64[n, N_SLOTS]
    rates: np.ndarray  # int64[brackets]: the planner's choices
    ints: np.ndarray  # int64[agents or cells, whichever are more]
    floats: np.ndarray  # float64[4, agents or Saez's bins, whichever are more]
    rng: np.ndarray  # uint64[1]


def step_rows(starting: bool, plan: Arrays, worlds: Arrays, given: Arrays, scratch: Arrays) -> int:
    """Change each row of `worlds` in place, and give the first whose action is out of range, or -1.

    With `starting`, nobody acts: a new episode gets its tax baselines and its starting utilities.
    """
    (rules, order, subspaces), (numbers, actions, planner_actions, seeds), work = plan, given, Scratch(*scratch)
    cells, workers, holdings, orders, history, brackets, samples, counts, totals = worlds
    for row in range(len(cells)):
        held = (cells[row], workers[row], holdings[row], orders[row], history[row], brackets[row], samples[row])
        world = World(*held, counts[row], totals[row])
        if starting:
            start_tax_episode(world, rules[0])
        elif _decode(rules[0], subspaces, actions[row], work.choices) and _decode_planner(
            rules[0], planner_actions[row], work.rates
        ):
            work.rng[0] = seeds[row]
            _advance(world, rules[0], order, numbers[row], work)
        else:
            return row
        _update_rewards(world, rules[0], numbers[row], work.floats)
    return -1


@jitable
def _decode(rules: Record, subspaces: np.ndarray, actions: np.ndarray, choices: np.ndarray) -> bool:
    """Fill `choices` from int[n, subspaces or 1], and say whether all were in range."""
    for i in range(len(actions)):
        for slot in range(N_SLOTS):
            choices[i, slot] = 0
        left = actions[i, 0]
        for s in range(len(subspaces)):
            slot, size = subspaces[s, 0], subspaces[s, 1]
            left = actions[i, s] if rules.multi_action else left
            if 0 < left <= size:
                choices[i, slot], left = left, 0
            elif left > size and not rules.multi_action:
                left -= size
            elif left:
                return False
        if left:
            return False
    return True


@jitable
def _decode_planner(rules: Record, action: np.ndarray, rates: np.ndarray) -> bool:
    if not rules.planned:
        return action[0] == 0
    for b in range(len(rates)):
        rates[b] = action[b] if rules.planner_multi_action else action[0] - b * rules.levels
        if rules.planner_multi_action and not 0 <= rates[b] <= rules.levels:
            return False
    return rules.planner_multi_action != 0 or 0 <= action[0] <= len(rates) * rules.levels


@jitable
def _advance(world: World, rules: Record, order: np.ndarray, numbers: Record, work: Scratch) -> None:
    world.counts.time += 1
    for k in range(len(order)):
        if order[k] == BUILD:
            build(world, numbers, work.choices)
        elif order[k] == AUCTION:
            auction(world, rules, numbers, work.choices, work.ints)
        elif order[k] == GATHER:
            gather(world, numbers, work.choices, work.rng, work.ints)
        elif order[k] == TAX:
            tax(world, rules, work.rates, work.rng, work.floats)
        elif order[k] == REDISTRIBUTION:
            redistribute(world.workers)
        elif world.counts.time > 1 or not rules.rests_first:
            _work(world.workers, work.choices)
    regrow(world.cells, rules, numbers, work.rng, work.ints)


@jitable
def _work(workers: np.ndarray, choices: np.ndarray) -> None:
    for i in range(len(workers)):
        worker, hours = workers[i], choices[i, WORKING]
        if hours:
            worker.labor = hours
            worker.coin += hours * worker.skill
            worker.production += hours * worker.skill


@jitable
def _update_rewards(world: World, rules: Record, numbers: Record, floats: np.ndarray) -> None:
    """Bring utilities and welfare up to date. A reward is the change in one, as the state holds it."""
    n, counts, totals = len(world.workers), world.counts, world.totals
    coin, utilities, incomes, ascending = floats[0][:n], floats[1][:n], floats[2][:n], floats[3][:n]
    cost = _labor_cost(rules, numbers, counts.completions, counts.rewarded_steps)
    productivity = earned = 0.0
    for i in range(n):
        worker = world.workers[i]
        coin[i] = ascending[i] = coin_of(worker)
        incomes[i] = worker.production if rules.works and not rules.has_map else coin[i]
        if rules.linear_utility:
            utilities[i] = formulas.linear_utility(coin[i], 1.0 * worker.labor, 1.0 * numbers.labor_exponent, cost)
        else:
            utilities[i] = formulas.isoelastic_utility(coin[i], 1.0 * worker.labor, 1.0 * numbers.isoelastic_eta, cost)
        worker.reward, worker.utility = np.float32(utilities[i]) - worker.utility, utilities[i]
        productivity += coin[i]
        earned += worker.reward
    sort(ascending)
    equal = formulas.equality(ascending)
    totals.productivity, totals.equality = productivity, equal
    totals.equal_productivity = formulas.equal_productivity(equal, productivity, n, 1.0)
    totals.weighted_coin = formulas.poverty_weighted(coin, incomes)
    totals.weighted_utility = formulas.poverty_weighted(utilities, incomes)
    welfare = totals.weighted_coin if rules.welfare == WEIGHTED_COIN else totals.weighted_utility
    if rules.welfare == EQUAL_PRODUCTIVITY:
        weight = 1.0 - numbers.mixing_weight_gini_vs_coin
        welfare = np.float32(formulas.equal_productivity(equal, productivity, n, weight))
    totals.reward, totals.welfare = welfare - totals.welfare, welfare
    if counts.time > 0 and earned > 0 and counts.rewarded_steps < 2**31 - 1:
        counts.rewarded_steps += 1
    finished = counts.completions + int(counts.time >= rules.steps)
    totals.labor_cost = _labor_cost(rules, numbers, finished, counts.rewarded_steps)


@jitable
def _labor_cost(rules: Record, numbers: Record, completions: int, rewarded_steps: int) -> float:
    if not rules.has_map:
        return numbers.labor_cost
    count = 1.0 * (rewarded_steps if rules.auto_warmup else completions)
    return numbers.energy_cost * formulas.labor_weight(count, numbers.energy_warmup_constant)
