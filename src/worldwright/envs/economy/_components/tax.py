"""An income tax in brackets, paid back in equal shares."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.values import MAX_COUNT, choice, flag, positive_number, real_number, sequence, whole_number
from worldwright.envs.economy import formulas, saez
from worldwright.envs.economy._components._shared import EventLogging
from worldwright.envs.economy._framework.agents import MOBILE, PLANNER, AgentIndex
from worldwright.envs.economy._framework.component import component_registry

MODELS = ("model_wrapper", "us-federal-single-filer-2018-scaled", "fixed-bracket-rates", "saez")
LEARNED, US_FEDERAL, FIXED, SAEZ = MODELS
_SPACINGS, _WEIGHTINGS = ("us-federal", "linear", "log"), ("inverse_income", "uniform")
_US_CUTOFFS = (0, 9700, 39475, 84200, 160725, 204100, 510300)  # dollars, for a single filer
_US_RATES = (0.10, 0.12, 0.22, 0.24, 0.32, 0.35, 0.37)
_MAX_BRACKETS, _FINEST_RATE = 100, 0.001
_LASTING = ["_local_saez_buffer", "_global_saez_buffer", "_saez_ready", "_average_rates", "_rates"]
_LASTING += ["_elasticity", "_earlier_elasticity"]


@component_registry.add
class PeriodicBracketTax(EventLogging):
    """Taxes each period's income, at rates set by the planner, by a fixed schedule or by Saez's formula.

    Only coin in the inventory can be taken: escrow is safe, and a shortfall is forgiven.
    """

    name = "PeriodicBracketTax"
    component_type = "PeriodicTax"
    required_entities = ("Coin",)
    agent_subclasses = (MOBILE, PLANNER)

    def __init__(
        self,
        *args: Any,
        disable_taxes: bool = False,
        tax_model: str = LEARNED,
        period: int = 100,
        rate_min: float = 0.0,
        rate_max: float = 1.0,
        rate_disc: float = 0.05,
        n_brackets: int = 5,
        top_bracket_cutoff: float = 100,
        usd_scaling: float = 1000.0,
        bracket_spacing: str = "us-federal",
        fixed_bracket_rates: Sequence[float] | None = None,
        pareto_weight_type: str = "inverse_income",
        saez_fixed_elas: float | None = None,
        tax_annealing_schedule: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.disable_taxes = flag(disable_taxes, "disable_taxes")
        self.tax_model = choice(tax_model, "tax_model", MODELS, any_case=True)
        self.period = whole_number(period, "period", 1, MAX_COUNT)
        self.rate_min = 0.0 if disable_taxes else real_number(rate_min, "rate_min", 0, 1)
        self.rate_max = 0.0 if disable_taxes else real_number(rate_max, "rate_max", self.rate_min, 1)
        self.rate_disc = real_number(rate_disc, "rate_disc", _FINEST_RATE, 1)
        self.n_disc_rates = math.floor((self.rate_max - self.rate_min) / self.rate_disc + 1e-9) + 1
        self.disc_rates = [min(self.rate_min + i * self.rate_disc, self.rate_max) for i in range(self.n_disc_rates)]
        self._planned = self.tax_model == LEARNED and not disable_taxes
        if self._planned and self.n_disc_rates < 2:
            raise UsageError(f"{self.name}'s rate_disc leaves the planner one level from rate_min to rate_max.")

        self.bracket_spacing = choice(bracket_spacing, "bracket_spacing", _SPACINGS, any_case=True)
        self.bracket_cutoffs = self._cutoffs(n_brackets, top_bracket_cutoff, usd_scaling)
        self.n_brackets = len(self.bracket_cutoffs)
        whole_parts = [f"{int(cutoff):03d}" for cutoff in self.bracket_cutoffs]
        self._labels = [f"{part}_{i}" if part in whole_parts[:i] else part for i, part in enumerate(whole_parts)]
        self._subspaces = [f"TaxIndexBracket_{label}" for label in self._labels]
        self.fixed_bracket_rates = self._fixed_rates(fixed_bracket_rates)
        self.pareto_weight_type = choice(pareto_weight_type, "pareto_weight_type", _WEIGHTINGS, any_case=True)
        self.saez_fixed_elas = None if saez_fixed_elas is None else real_number(saez_fixed_elas, "saez_fixed_elas", 0)
        self.tax_annealing_schedule = None
        if tax_annealing_schedule is not None:
            pair = sequence(tax_annealing_schedule, "tax_annealing_schedule", 2, "[warmup, slope]")
            self.tax_annealing_schedule = [real_number(x, "tax_annealing_schedule") for x in pair]

        self.reset_saez_buffers()
        self._elasticity = self._earlier_elasticity = saez.FIRST_ELASTICITY  # now, and before its latest update
        self._average_rates = self._rates = [0.0] * self.n_brackets
        self.additional_reset_steps()

    @property
    def curr_marginal_rates(self) -> np.ndarray:
        """float[brackets]: the rates in force."""
        return np.array(self._rates)

    def marginal_rate(self, income: float) -> float:
        return formulas.marginal_rate(income, self.bracket_cutoffs, self._rates)

    def taxes_due(self, income: float) -> float:
        return formulas.tax_due(income, self.bracket_cutoffs, self._rates)

    def get_local_saez_buffer(self) -> list[list[float]]:
        """This economy's latest `[income, marginal rate]` samples, oldest first."""
        return self._local_saez_buffer

    def set_global_saez_buffer(self, global_saez_buffer: Sequence[Sequence[float]]) -> None:
        """Samples pooled from several economies, which the formula uses ahead of the local ones."""
        pairs = [sequence(pair, "Saez sample", 2, "[income, marginal rate]") for pair in global_saez_buffer]
        self._global_saez_buffer = [[float(income), float(rate)] for income, rate in pairs]

    def reset_saez_buffers(self) -> None:
        """Forget all samples, so that rates are random until there are enough again."""
        self._local_saez_buffer: list[list[float]] = []
        self._global_saez_buffer, self._saez_ready = [], False

    def get_n_actions(self, agent_cls_name: str) -> list[tuple[str, int]] | int:
        planning = agent_cls_name == PLANNER and self._planned
        return [(name, self.n_disc_rates) for name in self._subspaces] if planning else 0

    def get_additional_state_fields(self, agent_cls_name: str) -> dict[str, Any]:
        return {}

    def additional_reset_steps(self) -> None:
        super().additional_reset_steps()
        self.tax_cycle_pos = 1
        self._baselines = self._coin()
        self._last_incomes = self._last_rates = [0.0] * self.n_agents
        self._cap = self.rate_max * self._share(self.world.completions)
        self._levels_open = self._levels(self.world.completions)
        if self.tax_model == SAEZ:  # the first observation still shows the last episode's rates
            self._shown_rates, self._rates = self._capped(self._rates), self._capped(self._average_rates)
        else:
            fixed = self.fixed_bracket_rates
            self._shown_rates = self._rates = self._capped(fixed) if fixed else [self.rate_min] * self.n_brackets

    def component_step(self) -> None:
        if self.tax_cycle_pos == 1:
            if self._planned:
                actions = [self.world.planner.get_component_action(self.name, name) for name in self._subspaces]
                chosen = zip(actions, self._rates, strict=True)
                self._rates = [self.disc_rates[a - 1] if 0 < a <= self._levels_open else old for a, old in chosen]
            elif self.tax_model == SAEZ:
                self._rates = self._saez_rates()
            self._shown_rates = self._rates
        if self.tax_cycle_pos >= self.period:
            self._collect()
            self.tax_cycle_pos = 0
        self.tax_cycle_pos += 1

    def generate_observations(self) -> dict[AgentIndex, dict[str, Any]]:
        position, incomes = self.tax_cycle_pos, [income / self.period for income in self._last_incomes]
        common = {
            "is_tax_day": float(position >= self.period),
            "is_first_day": float(position == 1),
            "tax_phase": position / self.period,
            "last_incomes": sorted(incomes),
            "curr_rates": list(self._shown_rates),
        }
        obs: dict[AgentIndex, dict[str, Any]] = {"p": common}
        for i, (coin, last_rate) in enumerate(zip(self._coin(), self._last_rates, strict=True)):
            rate = self.marginal_rate(coin - self._baselines[i])
            obs[i] = common | {"marginal_rate": rate}
            obs[f"p{i}"] = {"last_income": incomes[i], "last_marginal_rate": last_rate, "curr_marginal_rate": rate}
        return obs

    def generate_masks(self, completions: int = 0) -> dict[AgentIndex, Any]:
        if not self._planned:
            return {}
        mask = np.zeros(self.n_disc_rates, np.float32)
        if self.tax_cycle_pos == 1:
            mask[: self._levels(completions)] = 1
        return {"p": dict.fromkeys(self._subspaces, mask)}

    def get_metrics(self) -> dict[str, Any]:
        days = list(self._events.values())
        bills = [[day[str(i)] for day in days] for i in range(self.n_agents)]
        everyones = [bill for own in bills for bill in own]
        brackets = [formulas.bracket_of(bill["income"], self.bracket_cutoffs) for bill in everyones]
        metrics = {}
        for i, label in enumerate(self._labels):
            metrics[f"avg_bracket_rate/{label}"] = _mean([day["schedule"][i] for day in days])
            metrics[f"bracket_occupancy/{label}"] = brackets.count(i) / max(1, len(brackets))
        if self.disable_taxes:
            return metrics
        metrics["avg_effective_tax_rate"] = _mean([bill["effective_rate"] for bill in everyones])
        metrics["total_collected_taxes"] = float(sum(bill["tax_paid"] for bill in everyones))
        coin = self._coin()
        for who, own in (("poorest", bills[coin.index(min(coin))]), ("richest", bills[coin.index(max(coin))])):
            earned = sum(max(0.0, bill["income"]) for bill in own)
            metrics[f"avg_tax_rate/{who}"] = sum(bill["tax_paid"] for bill in own) / max(0.001, earned)
        if self.tax_model == SAEZ:
            metrics["saez/estimated_elasticity"] = self._earlier_elasticity
        return metrics

    def get_dense_log(self) -> list[Any] | None:
        return None if self.disable_taxes else super().get_dense_log()

    def _cutoffs(self, n_brackets: int, top_bracket_cutoff: float, usd_scaling: float) -> list[float]:
        if self.bracket_spacing == "us-federal":
            return [cutoff / positive_number(usd_scaling, "usd_scaling") for cutoff in _US_CUTOFFS]
        n = whole_number(n_brackets, "n_brackets", 2, _MAX_BRACKETS)
        top = real_number(top_bracket_cutoff, "top_bracket_cutoff", 10)
        if self.bracket_spacing == "linear":
            return np.linspace(0, top, n).tolist()
        # As powers of two, rounding and all: it shows in Foundation's names, where 10 may be bracket 009.
        return [0.0, *np.logspace(np.log2(top / 2 ** (n - 2)), np.log2(top), n - 1, base=2).tolist()]

    def _fixed_rates(self, given: Sequence[float] | None) -> list[float] | None:
        if self.tax_model == US_FEDERAL:
            if self.bracket_spacing != "us-federal":
                raise UsageError(f"{self.name}'s tax_model {US_FEDERAL!r} needs bracket_spacing='us-federal'.")
            return list(_US_RATES)
        if self.tax_model != FIXED:
            return None
        rates = sequence(given, "fixed_bracket_rates", self.n_brackets, f"{self.n_brackets} rates, one a bracket")
        return [real_number(rate, "fixed_bracket_rates", 0, 1) for rate in rates]

    def _coin(self) -> list[float]:
        return [agent.total_endowment("Coin") for agent in self.world.agents]

    def _share(self, completions: int) -> float:
        schedule = self.tax_annealing_schedule
        return 1.0 if schedule is None else formulas.annealed_share(completions, *schedule)

    def _levels(self, completions: int) -> int:
        return formulas.levels_allowed(self._share(completions), self.rate_min, self.rate_disc, self.n_disc_rates)

    def _capped(self, rates: Sequence[float]) -> list[float]:
        return [min(rate, self._cap) for rate in rates]

    def _saez_rates(self) -> list[float]:
        samples = self._global_saez_buffer + self._local_saez_buffer
        self._saez_ready = bool(samples) and (self._saez_ready or len(samples) >= saez.SAMPLES)
        if not self._saez_ready:
            return self.world.rng.uniform(min(self.rate_min, self._cap), self._cap, self.n_brackets).tolist()
        incomes, rates = zip(*samples, strict=True)
        self._earlier_elasticity = self._elasticity
        self._elasticity = saez.updated_elasticity(self._elasticity, incomes, rates)
        elasticity = self._elasticity if self.saez_fixed_elas is None else self.saez_fixed_elas
        cutoffs, counts, by_bin = self.bracket_cutoffs, [0.0] * (saez.BINS + 1), [0.0] * (saez.BINS + 1)
        saez.rates_by_bin(incomes, cutoffs[-1], elasticity, self.pareto_weight_type == "uniform", counts, by_bin)
        new = self._capped([max(saez.bracket_rate(i, cutoffs, by_bin), self.rate_min) for i in range(self.n_brackets)])
        self._average_rates = [0.99 * old + 0.01 * rate for old, rate in zip(self._average_rates, new, strict=True)]
        return new

    def _collect(self) -> None:
        agents = self.world.agents
        incomes = [coin - baseline for coin, baseline in zip(self._coin(), self._baselines, strict=True)]
        rates = [self.marginal_rate(income) for income in incomes]
        paid = [min(self.taxes_due(z), agent.inventory["Coin"]) for z, agent in zip(incomes, agents, strict=True)]
        lump_sum = sum(paid) / self.n_agents
        day: dict[str, Any] = {"schedule": list(self._rates), "cutoffs": list(self.bracket_cutoffs)}
        for agent, income, rate, tax in zip(agents, incomes, rates, paid, strict=True):
            agent.inventory["Coin"] = agent.inventory["Coin"] - tax + lump_sum
            bill = {"income": income, "tax_paid": tax, "marginal_rate": rate, "effective_rate": tax / max(1e-6, income)}
            day[str(agent.idx)] = bill | {"lump_sum": lump_sum}
        self._events[self.world.timestep] = day
        self._baselines, self._last_incomes, self._last_rates = self._coin(), incomes, rates
        if self.tax_model == SAEZ:
            self._local_saez_buffer += [[income, rate] for income, rate in zip(incomes, rates, strict=True)]
            del self._local_saez_buffer[: -saez.SAMPLES]

    def _history(self) -> Any:
        return copy.deepcopy({name: getattr(self, name) for name in _LASTING})

    def _restore(self, history: Any) -> None:
        vars(self).update(copy.deepcopy(history))


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values) if values else math.nan
