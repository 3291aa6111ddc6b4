"""The wood-and-stone scenarios."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.values import MAX_COUNT, flag, positive_number, real_number, whole_number
from worldwright.envs.economy._framework.environment import scenario_registry
from worldwright.envs.economy._scenarios import layouts
from worldwright.envs.economy._scenarios.wood_and_stone import WoodAndStone
from worldwright.envs.economy.skills import BUILD_PARETO, pay_multiples, ranked_skills

_MAX_HEALTH = 10_000


@scenario_registry.add
class LayoutFromFile(WoodAndStone):
    """The same map in every episode, from a text file of W (wood), S (stone) and @ (water).

    With `fixed_four_skill_and_loc`, each quarter of the agents by skill starts in a corner of its own.
    """

    name = "layout_from_file/simple_wood_and_stone"
    required_entities = ("Wood", "Stone", "Water")

    def __init__(
        self,
        *args: Any,
        env_layout_file: str | Path = layouts.DEFAULT_LAYOUT,
        resource_regen_prob: float = 0.01,
        fixed_four_skill_and_loc: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._layout = layout = layouts.read_layout(env_layout_file, (self.world_size[0], self.world_size[1]))
        self.resource_regen_prob = real_number(resource_regen_prob, "resource_regen_prob", 0, 1)
        self.fixed_four_skill_and_loc = flag(fixed_four_skill_and_loc, "fixed_four_skill_and_loc")
        if self.fixed_four_skill_and_loc:
            self._ranked_skills = self._skills_by_rank("fixed_four_skill_and_loc")
            self._ranked_locs = _corner_starts(self.n_agents, layout.draw())

    @property
    def resource_regen_prob(self) -> float:
        return self.wood_regen_weight

    @resource_regen_prob.setter
    def resource_regen_prob(self, chance: float) -> None:
        self.wood_regen_weight = self.stone_regen_weight = chance

    def additional_reset_steps(self) -> None:
        if self.fixed_four_skill_and_loc:
            self._deal(self._ranked_locs)
        super().additional_reset_steps()

    def _skills_by_rank(self, needed_by: str) -> np.ndarray:
        if not any(c.shorthand == "Build" and getattr(c, "skill_dist", "") == "pareto" for c in self.components):
            raise UsageError(f"{needed_by} needs the component Build, with skill_dist='pareto'.")
        return ranked_skills(self.n_agents, BUILD_PARETO)

    def _deal(self, starts: list[tuple[int, int]]) -> None:
        """Give the ranks of skill, from the lowest, and their starts to the agents at random."""
        build = self.get_component("Build")
        payments = build.payment * pay_multiples(self._ranked_skills, build.payment_max_skill_multiplier)
        for rank, agent in enumerate(self.world.get_random_order_agents()):
            skill, payment = float(self._ranked_skills[rank]), float(payments[rank])
            agent.state.update(loc=list(starts[rank]), build_skill=skill, build_payment=payment)


@scenario_registry.add
class SplitLayout(LayoutFromFile):
    """A layout that a row of water cuts in two. Skills are fixed by rank, and the rank says on which side one starts.

    In `skill_rank_of_top_agents`, 0 is the most skilled.
    """

    name = "split_layout/simple_wood_and_stone"

    def __init__(
        self, *args: Any, water_row: int | None = None, skill_rank_of_top_agents: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        (height, _), n = self.world_size, self.n_agents
        if self.fixed_four_skill_and_loc:
            raise UsageError(f"{self.name} places the agents itself. Leave out fixed_four_skill_and_loc.")
        if height < 3:
            raise UsageError(f"{self.name} needs a row on each side of the water. Give world_size at least 3 rows.")
        self.water_row = whole_number(height // 2 if water_row is None else water_row, "water_row", 1, height - 2)
        given = 0 if skill_rank_of_top_agents is None else skill_rank_of_top_agents
        ranks = {whole_number(rank, "skill_rank_of_top_agents", 0, n - 1) for rank in np.ravel(given).tolist()}
        if not 0 < len(ranks) < n:
            raise UsageError(f"skill_rank_of_top_agents must leave somebody on each side, but is {given!r:.80}.")
        self.skill_rank_of_top_agents = sorted(ranks)
        self._ranked_skills, self._above = self._skills_by_rank(self.name), [n - 1 - i in ranks for i in range(n)]
        self._layout = layouts.flooded(self._layout, self.water_row)  # type: ignore[arg-type]
        land = self._layout.draw() != layouts.WATER
        if land[: self.water_row].sum() < len(ranks) or land[self.water_row :].sum() < n - len(ranks):
            raise UsageError(f"One side of water_row={self.water_row} has less land than agents. Move it.")

    def additional_reset_steps(self) -> None:
        rng = self.world.rng
        self._deal(layouts.split_starts(rng, self._layout.draw(rng), self.water_row, self._above))
        super().additional_reset_steps()


def _corner_starts(n: int, kinds: np.ndarray) -> list[tuple[int, int]]:
    """Where each rank of skill starts, from the lowest."""
    (height, width), groups = kinds.shape, [4 * rank // n for rank in range(n)]
    starts: list[tuple[int, int]] = []
    for rank, group in enumerate(groups):
        down, across = divmod(rank - groups.index(group), 4)
        r, c = height - 1 - down if group in (1, 3) else down, width - 1 - across if group in (0, 3) else across
        if not (0 <= r < height and 0 <= c < width) or kinds[r, c] == layouts.WATER or (r, c) in starts:
            raise UsageError(
                f"fixed_four_skill_and_loc would start an agent at [{r}, {c}], which is water, taken or off the map. "
                "Clear the corners of the layout, enlarge world_size, or lower n_agents."
            )
        starts.append((r, c))
    return starts


@scenario_registry.add
class Uniform(WoodAndStone):
    """A new map in every episode, with wood towards the bottom and stone towards the top."""

    name = "uniform/simple_wood_and_stone"

    def __init__(
        self,
        *args: Any,
        starting_wood_coverage: float = 0.025,
        wood_regen_halfwidth: int = 0,
        wood_regen_weight: float = 0.01,
        wood_max_health: int = 1,
        wood_clumpiness: float = 0.35,
        starting_stone_coverage: float = 0.025,
        stone_regen_halfwidth: int = 0,
        stone_regen_weight: float = 0.01,
        stone_max_health: int = 1,
        stone_clumpiness: float = 0.5,
        gradient_steepness: float = 8,
        checker_source_blocks: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.wood_regen_halfwidth = whole_number(wood_regen_halfwidth, "wood_regen_halfwidth", 0, 3)
        self.stone_regen_halfwidth = whole_number(stone_regen_halfwidth, "stone_regen_halfwidth", 0, 3)
        self.wood_regen_weight = real_number(wood_regen_weight, "wood_regen_weight", 0, 1)
        self.stone_regen_weight = real_number(stone_regen_weight, "stone_regen_weight", 0, 1)
        self.wood_max_health = whole_number(wood_max_health, "wood_max_health", 1, _MAX_HEALTH)
        self.stone_max_health = whole_number(stone_max_health, "stone_max_health", 1, _MAX_HEALTH)
        wood = positive_number(starting_wood_coverage, "starting_wood_coverage")
        stone = positive_number(starting_stone_coverage, "starting_stone_coverage")
        coverages = tuple(given / math.prod(self.world_size) if given >= 1 else given for given in (wood, stone))
        if sum(coverages) >= 0.5:
            raise UsageError(
                f"starting_wood_coverage and starting_stone_coverage come to {sum(coverages):.0%} of the cells. "
                "Keep them under half."
            )
        wood = real_number(wood_clumpiness, "wood_clumpiness", 0, 1)
        stone = real_number(stone_clumpiness, "stone_clumpiness", 0, 1)
        self._layout = layouts.GradientLayout(
            size=(self.world_size[0], self.world_size[1]),
            coverages=coverages,
            clumpiness=(wood, stone),
            steepness=real_number(gradient_steepness, "gradient_steepness", 1),
            checkered=flag(checker_source_blocks, "checker_source_blocks"),
        )


@scenario_registry.add
class Quadrant(Uniform):
    """A new map in every episode, parted by water, with wood towards the top and stone towards the left."""

    name = "quadrant/simple_wood_and_stone"
    required_entities = ("Wood", "Stone", "Water")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._layout = layouts.QuadrantLayout(**dataclasses.asdict(self._layout))


@scenario_registry.add
class MultiZone(Uniform):
    """A new map in every episode, with zones of wood, of stone and of both at random places."""

    name = "multi_zone/simple_wood_and_stone"

    def __init__(
        self,
        *args: Any,
        num_partitions_row: int = 8,
        num_partitions_col: int = 8,
        num_wood_zones: int = 6,
        num_stone_zones: int = 6,
        num_wood_and_stone_zones: int = 4,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        rows = whole_number(num_partitions_row, "num_partitions_row", 1, 1000)
        columns = whole_number(num_partitions_col, "num_partitions_col", 1, 1000)
        wood = whole_number(num_wood_zones, "num_wood_zones", 0, MAX_COUNT)
        stone = whole_number(num_stone_zones, "num_stone_zones", 0, MAX_COUNT)
        both = whole_number(num_wood_and_stone_zones, "num_wood_and_stone_zones", 0 if wood and stone else 1, MAX_COUNT)
        if wood + stone + both > rows * columns:
            raise UsageError(
                f"{wood + stone + both} zones do not fit in num_partitions_row by num_partitions_col, {rows * columns}."
            )
        shared = dataclasses.asdict(self._layout)
        self._layout = layouts.ZonedLayout(**shared, partitions=(rows, columns), zones=(wood, stone, both))
