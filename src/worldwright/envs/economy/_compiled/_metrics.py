"""A compiled economy's metrics, under the Python form's names."""

import jax
import jax.numpy as jnp

from worldwright.envs.economy._compiled import _state as layout
from worldwright.envs.economy._compiled._plan import Plan
from worldwright.envs.economy._compiled._state import COUNTS, GOODS, HOLDING, TOTALS, WORKER, World, column, fields


def metrics_of(plan: Plan, world: World) -> dict[str, jax.Array]:
    """Where the Python form has a key for each agent, this has one array, with the index left out of its name.

    A mean of nothing is 0 here, where the Python form has NaN.
    """
    rule, totals, counts = plan.rule, fields(world.totals, TOTALS), fields(world.counts, COUNTS)
    workers, holdings = fields(world.workers, WORKER), fields(world.holdings, HOLDING)
    coin = workers["coin"] + workers["escrow"]
    metrics = {
        "social/productivity": totals["productivity"],
        "social/equality": totals["equality"],
        "social_welfare/coin_eq_times_productivity": totals["equal_productivity"],
        "social_welfare/inv_income_weighted_utility": totals["weighted_utility"],
        "util/p": totals["welfare"],
    }
    for kind, values in (("endow/{}Coin", coin), ("endogenous/{}Labor", workers["labor"])):
        metrics |= {kind.format(""): values, kind.format("avg_agent/"): values.mean()}
    metrics |= {"util": workers["utility"], "util/avg_agent": workers["utility"].mean()}
    if rule.has_map:
        metrics["social_welfare/inv_income_weighted_coin_endow"] = totals["weighted_coin"]
        metrics |= {f"endow/{good}": (holdings["inventory"] + holdings["escrow"])[:, g] for g, good in enumerate(GOODS)}
        metrics |= {"labor/weighted_cost": totals["labor_cost"], "labor/warmup_integrator": counts["rewarded_steps"]}
    if rule.builds:
        houses = jnp.count_nonzero(world.cells[..., column(layout.CELL, "house")])
        metrics |= {"Build/n_builds": workers["builds"], "Build/total_builds": houses}
    if rule.trades:
        metrics["Trade/n_trades"] = holdings["bought"].sum()
        for g, good in enumerate(GOODS):
            for verb, units, paid in (("Buy", "bought", "spent"), ("Sell", "sold", "earned")):
                metrics[f"Trade/{verb}{good}/n_sales"] = sales = holdings[units][:, g]
                metrics[f"Trade/{verb}{good}/price"] = holdings[paid][:, g] / jnp.maximum(sales, 1)
    days = jnp.maximum(counts["collections"], 1)
    for b, label in enumerate(plan.bracket_labels):
        metrics[f"PeriodicTax/avg_bracket_rate/{label}"] = world.brackets[layout.RATE_SUM, b] / days
        metrics[f"PeriodicTax/bracket_occupancy/{label}"] = world.brackets[layout.OCCUPANCY, b] / (days * plan.n)
    if not plan.taxes_disabled:
        metrics["PeriodicTax/avg_effective_tax_rate"] = totals["effective_rates"] / (days * plan.n)
        metrics["PeriodicTax/total_collected_taxes"] = workers["tax_paid"].sum()
        rates = workers["tax_paid"] / jnp.maximum(workers["taxable_income"], 0.001)
        metrics["PeriodicTax/avg_tax_rate/poorest"] = rates[coin.argmin()]
        metrics["PeriodicTax/avg_tax_rate/richest"] = rates[coin.argmax()]
        if rule.saez:
            metrics["PeriodicTax/saez/estimated_elasticity"] = totals["earlier_elasticity"]
    return metrics
