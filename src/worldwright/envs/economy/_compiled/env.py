"""The compiled economy as a `ww.Env`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.env import Env
from worldwright.envs.economy._compiled import _state as layout
from worldwright.envs.economy._compiled._calls import drawn_start, observed, stepped
from worldwright.envs.economy._compiled._metrics import metrics_of
from worldwright.envs.economy._compiled._plan import plan_of
from worldwright.envs.economy._compiled._state import CELL, COUNTS, NUMBERS, TOTALS, WORKER, World, column, fields
from worldwright.envs.economy._framework.entities import SOURCE
from worldwright.envs.economy._framework.environment import make_env_instance
from worldwright.envs.economy._framework.parallel import PLANNER
from worldwright.envs.economy._framework.parallel import WORKER as WORKERS
from worldwright.envs.economy._scenarios.kinds import LayoutFromFile
from worldwright.envs.economy._scenarios.layouts import STONE, WATER, WOOD
from worldwright.envs.economy.saez import FIRST_ELASTICITY, SAMPLES

_TUTORIAL_COMPONENTS = [
    ("Build", {"skill_dist": "pareto", "payment_max_skill_multiplier": 3}),
    ("ContinuousDoubleAuction", {"max_num_orders": 5}),
    ("Gather", {}),
]


class GatherTradeBuild(Env):
    """Any economy of the built-in scenarios and components, compiled. It takes `make_env_instance`'s options.

    Groups: "worker", with `n_agents`, and "planner". Spaces, observations and rewards are those of the Python
        form through `ww.to_pettingzoo`, so a policy trained on either plays on both.
    Ends: only at `episode_length`, by truncation. `restart` carries the count of episodes, the warm-up and
        Saez's history.
    Info: the metrics.
    Without `components`, it is the economy of Foundation's tutorial, on a map of ours: Build with Pareto skills,
    an auction and Gather, 10 coin each, and skills and corners fixed by rank.

    Costs, payments, regrowth, utility's parameters and `fixed_bracket_rates` are traced attributes.
    """

    render_fps = 10
    has_constant_features = True  # tells the checker that some are so by design, such as equal skills

    def __init__(self, scenario_name: str = LayoutFromFile.name, **options: Any) -> None:
        if "components" not in options:
            corners = {"fixed_four_skill_and_loc": True} if scenario_name == LayoutFromFile.name else {}
            options = {"components": _TUTORIAL_COMPONENTS, "starting_agent_coin": 10} | corners | options
        economy = make_env_instance(scenario_name, **{"n_agents": 4, "world_size": [25, 25]} | options)
        parallel = economy.to_pettingzoo()
        self._plan = plan_of(economy, parallel.reset()[0])
        self.groups, self.max_steps = {WORKERS: economy.n_agents, PLANNER: 1}, economy.episode_length
        self.observation_space = {WORKERS: parallel.observation_space("0"), PLANNER: parallel.observation_space("p")}
        self.action_space = {WORKERS: parallel.action_space("0"), PLANNER: parallel.action_space("p")}
        for part in (economy, *economy.components):
            for name in (*NUMBERS.names, "starting_agent_coin", "fixed_bracket_rates"):
                if (value := getattr(part, name, None)) is not None:
                    setattr(self, name, np.array(value, np.float32) if isinstance(value, list) else value)

    def initial(self, key: jax.Array) -> World:
        return self._started(self._blank(key))

    def restart(self, world: World, key: jax.Array) -> World:
        def carried(old: jax.Array, record: Any, *names: str) -> jax.Array:
            return jnp.where(np.isin(record.names, names), old, 0)

        new, lasting_rows = self._blank(key), np.isin(layout.BRACKET_ROWS, [layout.RATE, layout.AVERAGE_RATE])
        counts = carried(world.counts, COUNTS, "completions", "rewarded_steps", "samples")
        finished = world.counts[column(COUNTS, "time")] >= self._plan.rule.steps
        return self._started(
            new._replace(
                brackets=jnp.where(lasting_rows[:, None], world.brackets, new.brackets),
                samples=world.samples,
                counts=counts + finished * np.isin(COUNTS.names, ["completions"]),
                totals=carried(world.totals, TOTALS, "elasticity", "earlier_elasticity"),
            )
        )

    def transition(self, world: World, action: dict[str, jax.Array], key: jax.Array) -> World:
        return stepped(self._plan, world, self._numbers(), (action[WORKERS], action[PLANNER]), key)

    def observe(self, world: World) -> dict[str, Any]:
        workers, planner = observed(self._plan, world, jnp.float32(self._number("payment")))
        return {WORKERS: workers, PLANNER: planner}

    def reward(self, world: World, action: dict[str, jax.Array], next_world: World) -> dict[str, jax.Array]:
        return {
            WORKERS: next_world.workers[:, column(WORKER, "reward")],
            PLANNER: next_world.totals[column(TOTALS, "reward")][None],
        }

    def info(self, world: World, action: dict[str, jax.Array], next_world: World) -> dict[str, jax.Array]:
        return metrics_of(self._plan, next_world)

    def render(self, world: World) -> np.ndarray:
        from worldwright.envs.economy.pictures import draw_economy

        cells, maps = fields(np.asarray(world.cells), CELL), {}
        for name, kind in (("Stone", STONE), ("Wood", WOOD), ("Water", WATER)):
            maps[name + SOURCE] = cells["kind"] == kind
            maps[name] = (cells["kind"] == kind) * (1 if kind == WATER else cells["stock"])
        maps["House"] = {"owner": cells["house"] - 2, "health": cells["house"] > 0}
        states = [
            {"loc": [int(w["row"]), int(w["col"])], "inventory": {"Coin": w["coin"]}, "escrow": {"Coin": w["escrow"]}}
            for w in (fields(worker, WORKER) for worker in np.asarray(world.workers))
        ]
        return draw_economy({name: maps[name] for name in self._plan.channels}, states)

    def _number(self, name: str) -> Any:
        return getattr(self, name, 0.0)  # an option that this economy lacks is never read

    def _numbers(self) -> jax.Array:
        return jnp.array([self._number(name) for name in NUMBERS.names], np.float32)

    def _started(self, world: World) -> World:
        return stepped(self._plan, world, self._numbers())

    def _blank(self, key: jax.Array) -> World:
        """A first episode's world, before its tax baselines and utilities are known."""
        plan, rule, goods = self._plan, self._plan.rule, len(layout.GOODS)
        cells, workers = np.zeros((1, 1, len(CELL)), np.int16), np.zeros((plan.n, len(WORKER)), np.float32)
        if plan.layout is not None:
            cells, workers = drawn_start(plan, key)
        own = fields(workers, WORKER)
        own["build_payment"] *= self._number("payment")
        own |= {"coin": self._number("starting_agent_coin"), "skill": np.array(plan.wages)}
        brackets = [np.zeros(len(plan.cutoffs))] * len(layout.BRACKET_ROWS)
        brackets[layout.CUTOFF] = np.array(plan.cutoffs)
        brackets[layout.FIXED_RATE] = self._number("fixed_bracket_rates")
        return World(
            cells=cells,
            workers=jnp.stack(jnp.broadcast_arrays(*own.values()), axis=1, dtype=np.float32),
            holdings=np.zeros((plan.n, goods, len(layout.HOLDING)), np.float32),
            orders=np.zeros((goods, max(1, plan.n * rule.most_orders), len(layout.ORDER)), np.int32),
            history=np.zeros((goods, plan.prices), np.float32),
            brackets=jnp.stack(jnp.broadcast_arrays(*brackets), dtype=np.float32),
            samples=np.zeros((2, SAMPLES if rule.saez else 1), np.float32),
            counts=np.zeros(len(COUNTS), np.int32),
            totals=np.float32(FIRST_ELASTICITY) * np.isin(TOTALS.names, ["elasticity", "earlier_elasticity"]),
        )
