"""The collect-and-update loop that every agent runs in, on any batch."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from worldwright.agents.agent import Agent, Moment, Transition
from worldwright.agents.groups import for_task
from worldwright.agents.policy import Policy
from worldwright.batching.batch import as_argument
from worldwright.batching.protocol import Batch, Step, row_rewards, row_scalars
from worldwright.core.errors import RunError
from worldwright.core.fingerprint import Static
from worldwright.core.keys import fold_in, key_from_bits, split
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.stateful import has_turns
from worldwright.core.xla_options import UNOPTIMISED
from worldwright.sources.requirements import Task

Totals = dict[str, tuple[float, float]]  # by metric: the sum of its readings, and how many there were
_SUSPECTS = ("observation", "reward")


class Rows(NamedTuple):
    """Where the environments stand."""

    obs: Any
    state: Any
    returns: jax.Array  # float[B]: of each row's episode so far
    lengths: jax.Array  # int32[B]
    second: Any = None  # bool[B], in a game: the player who did not begin is to move. Returns are the other's.


class Clock(NamedTuple):
    """An iteration's place in the run. All its randomness follows from this, so resuming repeats it."""

    bits: Any  # uint32[2]: the seed and the iteration's number
    steps: Any  # float[2]: environment steps taken so far, and planned in all

    def moment(self, key: jax.Array, more_steps: Any = 0) -> Moment:
        steps = self.steps[0] + more_steps
        return Moment(key, steps, jnp.minimum(steps / self.steps[1], 1))

    def key(self, purpose: int) -> jax.Array:
        return fold_in(key_from_bits(self.bits), purpose)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Sums:
    """Totals as one array, which is quicker to compile and to fetch than one for each metric."""

    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    sums: jax.Array  # float[names, 2]

    @classmethod
    def of(cls, readings: dict[str, jax.Array]) -> "_Sums":
        """From arrays of one size, in which NaN means no reading."""
        table = jnp.stack([jnp.ravel(x) for x in readings.values()]) if readings else jnp.zeros((0, 1))
        present = jnp.isfinite(table)
        return cls(tuple(readings), jnp.stack([jnp.where(present, table, 0), present], axis=1).sum(axis=2))

    def fetch(self) -> Totals:
        return dict(zip(self.names, np.asarray(self.sums).tolist(), strict=True))


class NotFinite(RunError):
    """A NaN or an infinity appeared."""


def task_of(envs: Batch) -> Task:
    """What an agent may know about a batch."""
    return Task(envs.observation_space, envs.action_space, envs.groups, envs.env)


class Loop:
    """Training under way. `learner` and `rows` hold everything that changes."""

    def __init__(self, envs: Batch, agent: Agent, policy: Policy, seed: int, steps: int, iteration: int = 0) -> None:
        """Compile, and start every row on an episode."""
        self.envs, self.seed, self.iteration = envs, seed, iteration
        self.agent = agent._fitted(task_of(envs))
        self.steps_per_iteration = envs.num_envs * agent.rollout_steps
        self.iterations = -(-steps // self.steps_per_iteration)
        self._argument = as_argument(envs)
        mesh = getattr(envs, "_mesh", None)
        # Between calls every device holds everything, so a resumed run meets the very same program.
        self._sharding = None if mesh is None else NamedSharding(mesh, PartitionSpec())
        start, collect, update = _programs(self._sharding)
        plan = Static((for_task(self.agent, task_of(envs)), agent.rollout_steps, has_turns(envs.env)))
        clock = self._clock()
        policy = jax.tree.map(np.array, policy)

        # Three programs compile on two cores at once, and JAX 0.10 never caches one that holds a callback.
        with ThreadPoolExecutor(3) as pool:
            starting = start.lower(plan, self._argument, policy, clock)
            jobs = [pool.submit(starting.compile, UNOPTIMISED)]
            learner, rows = self._shapes(starting.out_info)
            collecting = collect.lower(plan, self._argument, learner, rows, clock)
            jobs.append(pool.submit(collecting.compile, agent._collect_options))
            kept = self._shapes(collecting.out_info[2])
            jobs.append(
                pool.submit(
                    update.lower(plan, self._argument, learner, rows, kept, clock).compile, agent._update_options
                )
            )
            begin, self._collect, self._update = (job.result() for job in jobs)
        self.learner, self.rows = jax.block_until_ready(begin(self._argument, policy, clock))

    @property
    def steps(self) -> int:
        """Environment steps taken so far."""
        return self.iteration * self.steps_per_iteration

    def policy(self) -> Policy:
        """A copy of the current policy: the learner's own arrays are overwritten by the next iteration."""
        return jax.device_put(jax.tree.map(np.array, self.learner.policy))

    def placed(self, tree: Any) -> Any:
        """`tree` on the devices where the loop keeps its state."""
        return jax.device_put(tree, self._sharding)

    def update_env(self, attributes: dict[str, Any]) -> None:
        """Change the environment's attributes from the next step on."""
        before: Any = jax.tree.structure(self.rows.state)
        state = self.envs.update(self.rows.state, **attributes)
        if before != jax.tree.structure(state):
            raise RunError("A value per row can be set in training only where the rows differed from the start.")
        self.rows = self.rows._replace(state=self.placed(state))

    def iterate(self) -> Totals:
        """Collect one rollout and learn from it."""
        clock = self._clock()
        self.learner, self.rows, kept, totals, faults = self._collect(self._argument, self.learner, self.rows, clock)
        self.learner, metrics, sound = self._update(self._argument, self.learner, self.rows, kept, clock)
        for suspect, row in zip(_SUSPECTS, np.asarray(faults).tolist(), strict=True):
            if row >= 0:
                raise NotFinite(
                    f"The environment gave a NaN or infinite {suspect} in row {row}, soon after step {self.steps:,}. "
                    "Look for a division by zero, a log or root of a negative number, or a state that blows up."
                )
        if not sound:
            raise NotFinite(
                f"The policy's weights became NaN or infinite soon after step {self.steps:,}. Lower the "
                "learning rate, or scale down the rewards and observations."
            )
        self.iteration += 1
        return totals.fetch() | metrics.fetch()

    def _clock(self) -> Clock:
        steps = np.array([self.steps, self.iterations * self.steps_per_iteration], np.float32)
        return Clock(np.array([self.seed, self.iteration], np.uint32), steps)

    def _shapes(self, tree: Any) -> Any:
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=self._sharding), tree)


@functools.cache
def _programs(sharding: NamedSharding | None) -> tuple[Any, Any, Any]:
    jit = functools.partial(jax.jit, static_argnums=0, **({"out_shardings": sharding} if sharding else {}))
    # The learner is donated, so that a replay buffer inside it is updated in place.
    return jit(_start), jit(_collect, donate_argnums=2), jit(_update, donate_argnums=2)


def _start(plan: Static, envs: Batch, policy: Policy, clock: Clock) -> tuple[Any, Rows]:
    obs, state = envs.reset(clock.key(1))

    def info_shapes() -> Any:
        actions = shapes_of(envs.action_space, (envs.num_envs,), envs.groups)
        return jax.eval_shape(lambda *given: jax.tree.map(lambda x: x[0], envs.step(*given)[1].info), state, actions)

    task = Task(envs.observation_space, envs.action_space, envs.groups, None, info_shapes)
    learner = plan.value[0]._new_learner(task, policy, envs.num_envs, clock.key(0))
    second = jnp.zeros(envs.num_envs, bool) if plan.value[2] else None
    return learner, Rows(obs, state, jnp.zeros(envs.num_envs), jnp.zeros(envs.num_envs, jnp.int32), second)


def _collect(plan: Static, envs: Batch, learner: Any, rows: Rows, clock: Clock) -> tuple[Any, ...]:
    agent, length, turns = plan.value

    def one_step(carry: tuple[Any, Rows], given: tuple[jax.Array, jax.Array]) -> tuple[tuple[Any, Rows], Any]:
        (learner, rows), (keys, elapsed) = carry, given
        now = clock.moment(keys[0], elapsed)._replace(fresh=(rows.lengths == 0).all(), envs=(envs, rows.state))
        learner, actions, note = agent._act(learner, rows.obs, now)
        state, step = envs.step(rows.state, actions)
        active = jnp.ones(envs.num_envs, bool) if step.acted is None else step.acted
        outcome = (step.reward, step.terminated, step.truncated, step.final_obs, step.info)
        transition = Transition(rows.obs, note, *outcome, active, step.alive, step.passed)
        learner, kept = agent._after_step(learner, transition, now._replace(key=keys[1]))
        earned = jnp.where(rows.second, -step.reward, step.reward) if turns else row_rewards(step)
        returns, lengths = rows.returns + earned, rows.lengths + 1
        second = (rows.second ^ step.passed) & ~step.done if turns else None
        broken = jnp.stack([_not_finite((rows.obs, step.final_obs), envs), _not_finite(step.reward, envs)])
        rows = Rows(step.obs, state, jnp.where(step.done, 0, returns), jnp.where(step.done, 0, lengths), second)
        return (learner, rows), (kept, _readings(step, returns, lengths), broken)

    schedule: Any = (
        split(clock.key(2), 2 * length).reshape(length, 2),
        np.arange(length, dtype=np.float32) * envs.num_envs,
    )
    (learner, rows), (kept, readings, broken) = jax.lax.scan(one_step, (learner, rows), schedule)
    by_time = broken.swapaxes(0, 1).reshape(len(_SUSPECTS), -1)
    faults = jnp.where(by_time.any(axis=1), by_time.argmax(axis=1) % envs.num_envs, -1)
    return learner, rows, kept, _Sums.of(readings), faults


def _update(plan: Static, envs: Batch, learner: Any, rows: Rows, kept: Any, clock: Clock) -> tuple[Any, ...]:
    now = clock.moment(clock.key(3))._replace(envs=(envs, rows.state))
    learner, metrics = plan.value[0]._after_rollout(learner, kept, now)
    sound = jnp.isfinite(jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(learner.policy)])).all()
    return learner, _Sums.of(metrics), sound


def _readings(step: Step, returns: jax.Array, lengths: jax.Array) -> dict[str, jax.Array]:
    """float[B] by metric, with NaN where a row has nothing to report."""
    scalars = row_scalars(step)
    at_end = {"return": returns, "length": lengths} | {f"final/{name}": x for name, x in scalars.items()}
    always = {f"info/{name}": x for name, x in scalars.items()}
    if isinstance(step.reward, dict):
        always |= {f"reward/{g}": r.mean(axis=1, where=step.acted[g]) for g, r in step.reward.items()}
    return {name: jnp.where(step.done, x, jnp.nan) for name, x in at_end.items()} | always


def _not_finite(tree: Any, envs: Batch) -> jax.Array:
    """bool[B]: whether a row holds a NaN or an infinity."""
    flags = [~jnp.isfinite(leaf.reshape(envs.num_envs, -1)).all(axis=1) for leaf in jax.tree.leaves(tree)]
    return functools.reduce(jnp.logical_or, flags)
