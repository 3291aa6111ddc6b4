"""The kernel's taxes."""

import numpy as np

from worldwright.envs.economy._compiled import _state as layout
from worldwright.envs.economy._compiled._jit import jitable
from worldwright.envs.economy._compiled._state import CUTOFF, RATE, SHOWN_RATE, Record, World
from worldwright.envs.economy.formulas import annealed_share, bracket_of, levels_allowed, marginal_rate, tax_due
from worldwright.envs.economy.saez import SAMPLES, bracket_rate, rates_by_bin, updated_elasticity
from worldwright.native.generators import uniform


@jitable
def coin_of(worker: Record) -> float:
    """Inventory plus escrow, rounded as the state would hold it."""
    return worker.coin + worker.escrow


@jitable
def _share(counts: Record, rules: Record) -> float:
    return annealed_share(counts.completions, rules.warmup, rules.slope) if rules.annealed else 1.0


@jitable
def open_levels(counts: Record, rules: Record) -> int:
    """How many levels the planner may choose from in this episode."""
    return levels_allowed(_share(counts, rules), rules.rate_min, rules.rate_disc, rules.levels)


@jitable
def start_tax_episode(world: World, rules: Record) -> None:
    """Set the baselines and the rates for a new episode."""
    brackets, cap = world.brackets, rules.rate_max * _share(world.counts, rules)
    for i in range(len(world.workers)):
        world.workers[i].baseline = coin_of(world.workers[i])
    for b in range(brackets.shape[1]):
        earlier = min(brackets[RATE, b], cap)
        wanted = brackets[layout.AVERAGE_RATE if rules.saez else layout.FIXED_RATE, b]
        brackets[RATE, b] = rules.rate_min if rules.planned else min(wanted, cap)
        brackets[SHOWN_RATE, b] = earlier if rules.saez else brackets[RATE, b]


@jitable
def tax(world: World, rules: Record, chosen: np.ndarray, rng: np.ndarray, scratch: np.ndarray) -> None:
    brackets, position = world.brackets, (world.counts.time - 1) % rules.period + 1
    if position == 1:
        if rules.saez:
            _set_saez_rates(world, rules, rng, scratch)
        for b in range(brackets.shape[1]):
            if rules.planned and 0 < chosen[b] <= open_levels(world.counts, rules):
                brackets[RATE, b] = min(rules.rate_min + (chosen[b] - 1) * rules.rate_disc, rules.rate_max)
            brackets[SHOWN_RATE, b] = brackets[RATE, b]
    if position == rules.period:
        _collect(world, rules)


@jitable
def _set_saez_rates(world: World, rules: Record, rng: np.ndarray, scratch: np.ndarray) -> None:
    brackets, totals, cap = world.brackets, world.totals, rules.rate_max * _share(world.counts, rules)
    if world.counts.samples < SAMPLES:
        least = min(rules.rate_min, cap)
        for b in range(brackets.shape[1]):
            brackets[RATE, b] = least + (cap - least) * uniform(rng)
        return
    incomes, rates, cutoffs = world.samples[0], world.samples[1], brackets[CUTOFF]
    counts, by_bin = scratch[0], scratch[1]
    totals.earlier_elasticity = totals.elasticity
    totals.elasticity = updated_elasticity(totals.elasticity, incomes, rates)
    elasticity = totals.elasticity if rules.fixed_elasticity < 0 else rules.fixed_elasticity
    rates_by_bin(incomes, 1.0 * cutoffs[len(cutoffs) - 1], elasticity, rules.uniform_weights, counts, by_bin)
    for b in range(len(cutoffs)):
        brackets[RATE, b] = min(max(bracket_rate(b, cutoffs, by_bin), rules.rate_min), cap)
        brackets[layout.AVERAGE_RATE, b] = 0.99 * brackets[layout.AVERAGE_RATE, b] + 0.01 * brackets[RATE, b]


@jitable
def _collect(world: World, rules: Record) -> None:
    brackets, counts, revenue = world.brackets, world.counts, 0.0
    cutoffs, rates = brackets[CUTOFF], brackets[RATE]
    for i in range(len(world.workers)):
        worker = world.workers[i]
        income = 1.0 * (coin_of(worker) - worker.baseline)
        paid = min(tax_due(income, cutoffs, rates), worker.coin)
        revenue += paid
        worker.coin -= paid
        worker.last_income, worker.last_rate = income, marginal_rate(income, cutoffs, rates)
        worker.tax_paid += paid
        worker.taxable_income += max(income, 0.0)
        world.totals.effective_rates += paid / max(1e-6, income)
        brackets[layout.OCCUPANCY, bracket_of(income, cutoffs)] += 1
        if rules.saez:
            slot = counts.samples % SAMPLES
            world.samples[0, slot], world.samples[1, slot] = income, worker.last_rate
            counts.samples = SAMPLES if counts.samples + 1 == 2 * SAMPLES else counts.samples + 1  # it stays full
    for i in range(len(world.workers)):
        world.workers[i].coin += revenue / len(world.workers)
        world.workers[i].baseline = coin_of(world.workers[i])
    for b in range(len(cutoffs)):
        brackets[layout.RATE_SUM, b] += rates[b]
    counts.collections += 1


@jitable
def redistribute(workers: np.ndarray) -> None:
    total = 0.0
    for i in range(len(workers)):
        total += coin_of(workers[i])
    for i in range(len(workers)):
        workers[i].coin = total / len(workers) - workers[i].escrow
