"""Everything static about a compiled economy, read from the Python economy that has the same options."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from worldwright.core.errors import UsageError
from worldwright.envs.economy import formulas
from worldwright.envs.economy._compiled._state import Record
from worldwright.envs.economy._components.auction import ContinuousDoubleAuction
from worldwright.envs.economy._components.build import Build
from worldwright.envs.economy._components.gather import Gather
from worldwright.envs.economy._components.labor import SimpleLabor
from worldwright.envs.economy._components.redistribution import WealthRedistribution
from worldwright.envs.economy._components.tax import SAEZ, PeriodicBracketTax
from worldwright.envs.economy._scenarios.kinds import LayoutFromFile, MultiZone, Quadrant, SplitLayout, Uniform
from worldwright.envs.economy._scenarios.layouts import Layout
from worldwright.envs.economy._scenarios.one_step import LINEAR, OneStepEconomy
from worldwright.envs.economy._scenarios.wood_and_stone import WoodAndStone

COMPONENTS = (Build, ContinuousDoubleAuction, Gather, PeriodicBracketTax, WealthRedistribution, SimpleLabor)
BUILD, AUCTION, GATHER, TAX, REDISTRIBUTION, LABOR = range(len(COMPONENTS))
_SCENARIOS = (LayoutFromFile, SplitLayout, Uniform, Quadrant, MultiZone, OneStepEconomy)

# A worker's action, once decoded, is one choice for each of these. Good g is bought at BUY + 2 g.
BUILDING, MOVING, WORKING, BUY, SELL = range(5)
_SLOTS = ["Build", "Gather", "SimpleLabor"]
_SLOTS += [f"ContinuousDoubleAuction.{verb}_{good}" for good in ("Stone", "Wood") for verb in ("Buy", "Sell")]
N_SLOTS = len(_SLOTS)

_WHOLE = (
    "steps time_unit multi_action planner_multi_action welfare has_map linear_utility auto_warmup reach sees_all "
    "planner_sees_map channels house_channel water_channel stone_halfwidth wood_halfwidth stone_health wood_health "
    "builds gathers trades taxes works order_duration most_orders period planned levels saez uniform_weights "
    "annealed rests_first"
)
_REAL = "inv_scale rate_min rate_max rate_disc warmup slope fixed_elasticity skill_unit"
RULES = np.dtype([(name, "i8") for name in _WHOLE.split()] + [(name, "f8") for name in _REAL.split()])
Fields = tuple[tuple[str, tuple[int, ...]], ...]  # keys and shapes, in the order of a flat observation


class Observed(NamedTuple):
    """One agent's observation."""

    fields: Fields
    map_shape: tuple[int, ...] | None
    mask_size: int


@dataclasses.dataclass(frozen=True)
class Plan:
    """It is hashable, so that economies with equal plans share their compilations."""

    rules: bytes  # one RULES record
    order: tuple[int, ...]  # of the components
    subspaces: tuple[tuple[int, int], ...]  # a worker's: the slot, and how many actions it has
    n: int
    size: tuple[int, int]
    layout: Layout | None
    channels: tuple[str, ...]
    prices: int
    cutoffs: tuple[float, ...]
    bracket_labels: tuple[str, ...]
    taxes_disabled: bool
    gather_skills: str
    build_skills: str
    pay_multiplier: float
    wages: tuple[float, ...]
    ranks: tuple[tuple[float, int, int], ...]  # for fixed_four_skill_and_loc: each rank's skill, row and column
    split: (
        tuple[int, tuple[float, ...], tuple[bool, ...]] | None
    )  # the water's row; each rank's skill, and if it is above
    flatten: bool
    worker: Observed
    planner: Observed
    view: Fields  # what the planner sees of each worker

    @functools.cached_property
    def rule(self) -> Record:
        """`rules`, to be read by attribute."""
        return np.frombuffer(self.rules, RULES).view(np.recarray)[0]

    @functools.cached_property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """`rules`, `order` and `subspaces`, as the kernel takes them."""
        subspaces = np.array(self.subspaces, np.int64).reshape(-1, 2)
        return np.frombuffer(self.rules, RULES).copy(), np.array(self.order, np.int64), subspaces


def plan_of(economy: Any, example: dict[str, Any]) -> Plan:
    """The plan of a Python economy, given an observation of it with flat masks."""
    for part, ours in ((economy, _SCENARIOS), *((component, COMPONENTS) for component in economy.components)):
        if type(part) not in ours:
            raise UsageError(
                f"GatherTradeBuild compiles only the built-in scenarios and components, which {part.name} "
                f"({type(part).__name__}) is not. Build this economy with make_env_instance: ww.train takes that too."
            )
    by_class = {type(component): component for component in economy.components}
    build, auction, gather, tax, _, labor = (by_class.get(cls) for cls in COMPONENTS)
    has_map, channels = not isinstance(economy, OneStepEconomy), tuple(economy.world.maps.keys())
    if not has_map and (unplaced := build or auction or gather):
        raise UsageError(f"GatherTradeBuild cannot run {unplaced.name} in {economy.name}, which has no map.")

    rules: Record = np.zeros(1, RULES).view(np.recarray)
    rules.steps, rules.time_unit, rules.inv_scale = economy.episode_length, economy._time_unit, economy.inv_scale
    rules.multi_action, rules.planner_multi_action = economy.multi_action_mode_agents, economy.multi_action_mode_planner
    rules.welfare, rules.has_map = formulas.WELFARE_KINDS.index(economy.planner_reward_type), has_map
    rules.builds, rules.gathers, rules.trades = bool(build), bool(gather), bool(auction)
    rules.taxes, rules.works = bool(tax), bool(labor)
    if has_map:
        _read_map_rules(rules, economy, channels)
    else:
        rules.linear_utility = economy.agent_reward_type == LINEAR
    if auction:
        rules.order_duration = min(auction.order_duration, economy.episode_length)
        rules.most_orders = min(auction.max_num_orders, 2 * (rules.order_duration[0] + 1))  # more cannot be open
    if tax:
        _read_tax_rules(rules, tax)
    if labor:
        rules.rests_first, rules.skill_unit = labor.mask_first_step, labor.payment_max_skill_multiplier

    def fields(index: str) -> Fields:
        packager = economy._packager
        return tuple((key, packager.fields[index][key].shape) for key in packager.joined.get(index, ()))

    def observed(index: str) -> Observed:
        obs = example[index]
        return Observed(fields(index), obs["world-map"].shape if "world-map" in obs else None, len(obs["action_mask"]))

    fixed = getattr(economy, "fixed_four_skill_and_loc", False)
    ranks = zip(economy._ranked_skills.tolist(), economy._ranked_locs, strict=True) if fixed else ()
    is_split = isinstance(economy, SplitLayout)
    return Plan(
        rules=rules.tobytes(),
        order=tuple(COMPONENTS.index(cls) for cls in by_class),
        subspaces=tuple((_SLOTS.index(name), size) for name, size in economy.world.agents[0]._sizes.items()),
        n=economy.n_agents,
        size=tuple(economy.world_size) if has_map else (1, 1),
        layout=economy._layout if has_map else None,
        channels=channels,
        prices=auction.max_bid_ask + 1 if auction else 1,
        cutoffs=tuple(map(_single_precision, tax.bracket_cutoffs)) if tax else (0.0,),
        bracket_labels=tuple(tax._labels) if tax else (),
        taxes_disabled=not tax or tax.disable_taxes,
        gather_skills=gather.skill_dist if gather else "none",
        build_skills=build.skill_dist if build else "none",
        pay_multiplier=build.payment_max_skill_multiplier if build else 1.0,
        wages=tuple(labor.skills.tolist()) if labor else (0.0,),
        ranks=tuple((skill, *loc) for skill, loc in ranks),
        split=(economy.water_row, tuple(economy._ranked_skills), tuple(economy._above)) if is_split else None,
        flatten=economy._flatten_observations,
        worker=observed("0"),
        planner=observed("p"),
        view=fields("p0"),
    )


def _single_precision(cutoff: float) -> float:
    """The nearest float32, but a cutoff of 20.000000000000004 must stay above an income of 20."""
    nearest = np.float32(cutoff)
    return float(np.nextafter(nearest, np.float32(np.inf)) if 0 < cutoff - float(nearest) < 1e-12 * cutoff else nearest)


def _read_map_rules(rules: Record, economy: WoodAndStone, channels: tuple[str, ...]) -> None:
    rules.auto_warmup, rules.reach = economy.energy_warmup_method == "auto", economy._reach
    rules.sees_all, rules.planner_sees_map = economy._full_observability, economy._planner_gets_spatial_info
    rules.channels = len(channels)
    rules.house_channel, rules.water_channel = (channels.index(c) if c in channels else -1 for c in ("House", "Water"))
    rules.stone_halfwidth, rules.wood_halfwidth = economy.stone_regen_halfwidth, economy.wood_regen_halfwidth
    rules.stone_health, rules.wood_health = economy.stone_max_health, economy.wood_max_health


def _read_tax_rules(rules: Record, tax: PeriodicBracketTax) -> None:
    rules.period, rules.planned, rules.levels = tax.period, tax._planned, tax.n_disc_rates
    rules.rate_min, rules.rate_max, rules.rate_disc = tax.rate_min, tax.rate_max, tax.rate_disc
    rules.saez, rules.uniform_weights = tax.tax_model == SAEZ, tax.pareto_weight_type == "uniform"
    rules.fixed_elasticity = -1 if tax.saez_fixed_elas is None else tax.saez_fixed_elas
    if tax.tax_annealing_schedule:
        rules.annealed, (rules.warmup, rules.slope) = True, tax.tax_annealing_schedule
