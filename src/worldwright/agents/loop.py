"""The collect-and-update loop that every agent runs in, on any batch."""

import dataclasses
import functools
import operator
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jax.tree_util import Partial
from jax.typing import ArrayLike

from worldwright.agents.agent import Agent, Forked, Learner, StepContext, TracedAgent, Transition
from worldwright.agents.defaults import TaskProfile
from worldwright.agents.policy import Policy
from worldwright.agents.teams.learner import for_groups
from worldwright.agents.teams.returns import first_returns, group_readings
from worldwright.agents.types import Array
from worldwright.batching.protocol import Batch, Step, row_rewards, row_scalars
from worldwright.core.errors import RunError
from worldwright.core.keys import fold_in, key_from_bits, split
from worldwright.core.naming import stored
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.types import PyTree
from worldwright.core.xla_options import QUICKLY, UNOPTIMISED
from worldwright.native.backend import on_cpu
from worldwright.native.cores import usable_cores
from worldwright.native.fused.calls import fused
from worldwright.sources.infos import Totals

_RESET_KEY, _COLLECT_KEY, _UPDATE_KEY = 1, 2, 3  # streams of an iteration's randomness
_CHECKED_FOR_NAN = ("observation", "reward")


@stored("obs", "state", "returns", "lengths", "second_to_move", "group_returns")
class Rows(NamedTuple):
    """The environments' state, and the totals of their episodes under way."""

    obs: PyTree
    state: PyTree
    returns: jax.Array  # float[B]; in a game, for the player who began
    lengths: jax.Array  # int32[B]
    second_to_move: jax.Array | None  # bool[B], in a game: the player who did not begin is to move
    group_returns: dict[str, jax.Array]  # float[B] each, where there are several groups


class _Clock(NamedTuple):
    """An iteration's place in the run. All its randomness follows from this, so resuming repeats it."""

    bits: Array  # uint32[2]: the seed and the iteration's number
    steps: Array  # float[]: environment steps taken so far
    total_steps: Array  # float[]: planned in all

    def context(self, key: jax.Array, envs: Batch, rows: Rows, more_steps: ArrayLike = 0) -> StepContext:
        steps = jnp.add(self.steps, more_steps)
        progress = jnp.minimum(steps / self.total_steps, 1)
        return StepContext(key, steps, progress, (rows.lengths == 0).all(), envs, rows.state)

    def key(self, stream: int) -> jax.Array:
        return fold_in(key_from_bits(self.bits), stream)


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


class _Collected(NamedTuple):
    learner: Learner
    rows: Rows  # without the environment's attributes, which a program would copy to return them
    rollout: PyTree  # [T, ...]: what the agent's `_after_step` returned
    totals: _Sums
    non_finite_rows: jax.Array  # int32[2]: the first row with a non-finite observation, and reward; or -1


class _Pending(NamedTuple):
    """An update whose jobs are under way."""

    forks: PyTree  # the learner that it began from, without them
    results: list[PyTree]  # of the first jobs
    running: list[Future[PyTree]]  # the others


class NonFiniteError(RunError):
    """A NaN or an infinity appeared."""


class Loop:
    """Training under way. `learner` and `rows` hold everything that changes."""

    _pending: _Pending | None

    def __init__(self, envs: Batch, agent: Agent, policy: Policy, seed: int, steps: int, iteration: int = 0) -> None:
        """Compile, and start every row on an episode. `envs` must be a pytree, as `open_batch` gives."""
        self.envs, self.seed, self.iteration = envs, seed, iteration
        self.agent = agent = agent.for_task(TaskProfile(envs.spec))._specialized(envs.spec)
        self.steps_per_iteration = envs.num_envs * agent.rollout_steps
        self.iterations = -(-steps // self.steps_per_iteration)
        # Between calls every device holds everything, so a resumed run meets the very same program.
        self._sharding = None if envs.mesh is None else NamedSharding(envs.mesh, PartitionSpec())
        start, collect, update, job, join = _programs(self._sharding)
        self._agent = agents = TracedAgent.of(for_groups(agent, envs.spec))
        clock, forks = self._clock(), on_cpu() and envs.mesh is None
        self._first_policy = policy = jax.tree.map(np.array, policy)

        # The programs compile on two cores at once, and JAX 0.10 never caches one that holds a callback.
        with ThreadPoolExecutor(3) as pool:
            starting = start.lower(agents, self.envs, policy, clock)
            compiling = [pool.submit(starting.compile, UNOPTIMISED)]
            learner, rows = self._shapes(starting.out_info)
            collecting = collect.lower(agents, self.envs, learner, rows, clock)
            compiling.append(pool.submit(collecting.compile, agent._collect_options))
            rollout = self._shapes(collecting.out_info.rollout)
            updating = update.lower(agents, self.envs, learner, rows, rollout, clock, forks)
            compiling.append(pool.submit(updating.compile, agent._update_options))
            forked, results = self._shapes(updating.out_info[0]), []
            for shapes in _jobs_in(forked):
                compiling.append(pool.submit((working := job.lower(shapes)).compile, agent._update_options))
                results.append(self._shapes(working.out_info))
            self._join = join.lower(_without_jobs(forked), results).compile(QUICKLY) if results else None
            self._start, self._collect, self._update, *self._jobs = (program.result() for program in compiling)
        self.restart(iteration)

    def restart(self, iteration: int = 0) -> None:
        """Begin from the first policy, with every row at the start of an episode."""
        self.iteration, self._pending = iteration, None
        started = self._start(self._agent, self.envs, self._first_policy, self._clock())
        self.learner, self.rows = jax.block_until_ready(started)

    @property
    def steps(self) -> int:
        """Environment steps taken so far."""
        return self.iteration * self.steps_per_iteration

    def policy(self) -> Policy:
        """A copy of the current policy: the learner's own arrays are overwritten by the next iteration."""
        return jax.device_put(jax.tree.map(np.array, self.learner.policy))

    def placed(self, tree: PyTree) -> PyTree:
        """`tree` on the devices where the loop keeps its state. An array that is there stays the same object."""

        def place(leaf: Array) -> Array:
            there = isinstance(leaf, jax.Array) and self._sharding in (None, leaf.sharding)
            return leaf if there else jax.device_put(leaf, self._sharding)

        return jax.tree.map(place, tree)

    def update_env(self, attributes: dict[str, Any]) -> None:
        """Change the environment's attributes from the next step on."""
        before: Any = jax.tree.structure(self.rows.state)
        state = self.envs.update(self.rows.state, **attributes)
        if before != jax.tree.structure(state):
            raise RunError("A value per row can be set in training only where the rows differed from the start.")
        self.rows = self.rows._replace(state=self.placed(state))

    def iterate(self) -> Totals:
        """Collect one rollout and learn from it. Where the agent `lags`, that learning ends in the next call."""
        clock = self._clock()
        collected: _Collected = self._collect(self._agent, self.envs, self.learner, self.rows, clock)
        attributes = self.envs.split_state(self.rows.state)[1]
        self.rows = collected.rows._replace(state=self.envs.join_state(collected.rows.state, attributes))
        self.learner = collected.learner
        totals = self._settled()
        forked, metrics, finite = self._update(
            self._agent, self.envs, self.learner, self.rows, collected.rollout, clock
        )
        self.learner, jobs = _map_forks(lambda fork: fork.learner, forked), _jobs_in(forked)
        for part, row in zip(_CHECKED_FOR_NAN, np.asarray(collected.non_finite_rows).tolist(), strict=True):
            if row >= 0:
                raise NonFiniteError(
                    f"The environment gave a NaN or infinite {part} in row {row}, soon after step {self.steps:,}. "
                    "Look for a division by zero, a log or root of a negative number, or a state that blows up."
                )
        self._require_finite(finite)
        if jobs:
            calls = [functools.partial(_run_to_end, *pair) for pair in zip(self._jobs, jobs, strict=True)]
            lags = self.agent.lags and self.iteration + 1 < self.iterations
            # XLA keeps the order of one thread's programs, so each job needs a thread. This one takes the first.
            others = [_threads(os.getpid()).submit(call) for call in calls[not lags :]]
            self._pending = _Pending(_without_jobs(forked), [] if lags else [calls[0]()], others)
            totals |= {} if lags else self._settled()
        self.iteration += 1
        return totals | collected.totals.fetch() | metrics.fetch()

    def _settled(self) -> Totals:
        """Wait for any jobs, and put their results into the learner."""
        if self._pending is None or self._join is None:
            return {}
        (forks, results, running), self._pending = self._pending, None
        forks = _map_forks(lambda fork, own: dataclasses.replace(fork, learner=own), forks, self.learner)
        self.learner, metrics, finite = self._join(forks, results + [job.result() for job in running])
        self._require_finite(finite)
        return metrics.fetch()

    def _require_finite(self, finite: jax.Array) -> None:
        if not finite:
            raise NonFiniteError(
                f"The policy's weights became NaN or infinite soon after step {self.steps:,}. Lower the "
                "learning rate, or scale down the rewards and observations."
            )

    def _clock(self) -> _Clock:
        steps = (np.array(n * self.steps_per_iteration, np.float32) for n in (self.iteration, self.iterations))
        return _Clock(np.array([self.seed, self.iteration], np.uint32), *steps)

    def _shapes(self, tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=self._sharding), tree)


@functools.cache
def _programs(sharding: NamedSharding | None) -> tuple[jax.stages.Wrapped, ...]:
    jit = functools.partial(jax.jit, **({"out_shardings": sharding} if sharding else {}))
    # The learner is donated, so that a replay buffer inside it is updated in place.
    collect, update = jit(_collect, donate_argnums=2), jit(_update, donate_argnums=2, static_argnums=6)
    return jit(_start), collect, update, jit(_job), jit(_join)


@functools.cache
def _threads(process_id: int) -> ThreadPoolExecutor:
    """One pool per process, so that a fork gets its own."""
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="worldwright-update")


def _run_to_end(program: jax.stages.Compiled, job: Partial) -> PyTree:
    return jax.block_until_ready(program(job))


def _is_fork(node: object) -> bool:
    return isinstance(node, Forked)


def _map_forks(function: Callable[..., PyTree], tree: PyTree, *like: PyTree) -> PyTree:
    """`tree` with `function` of each `Forked` in it, and of what `like` holds in its place. `like` has the rest."""
    return jax.tree.map(lambda *x: function(*x) if _is_fork(x[0]) else x[-1], tree, *like, is_leaf=_is_fork)


def _jobs_in(tree: PyTree) -> list[Partial]:
    return [job for node in jax.tree.leaves(tree, _is_fork) if _is_fork(node) for job in node.jobs]


def _without_jobs(tree: PyTree) -> PyTree:
    return _map_forks(lambda fork: dataclasses.replace(fork, jobs=(None,) * len(fork.jobs)), tree)


def _start(agent: TracedAgent, envs: Batch, policy: PyTree, clock: _Clock) -> tuple[Learner, Rows]:
    obs, state = envs.reset(clock.key(_RESET_KEY))

    def info_shapes() -> PyTree:
        _, step = jax.eval_shape(envs.step, state, shapes_of(envs.action_space, (envs.num_envs,), envs.groups))
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), step.info)

    learner = agent.value._new_learner(policy, envs.num_envs, info_shapes)
    second = jnp.zeros(envs.num_envs, bool) if envs.spec.turns else None
    totals = jnp.zeros(envs.num_envs), jnp.zeros(envs.num_envs, jnp.int32)
    return learner, Rows(obs, state, *totals, second, first_returns(envs))


def _collect(given: TracedAgent, envs: Batch, learner: PyTree, rows: Rows, clock: _Clock) -> _Collected:
    run = _runner(agent := given.value, envs)

    def one_step(carry: tuple[PyTree, Rows], given: tuple[jax.Array, Array]) -> tuple[tuple[PyTree, Rows], PyTree]:
        (learner, rows), ((act_key, learn_key), elapsed) = carry, given
        learner, actions, extras = run(
            lambda: agent._act(learner, rows.obs, clock.context(act_key, envs, rows, elapsed))
        )
        state, step = envs.step(rows.state, actions)
        return run(lambda: noted(learner, rows, state, step, extras, clock.context(learn_key, envs, rows, elapsed)))

    def noted(learner: PyTree, rows: Rows, state: PyTree, step: Step, extras: PyTree, context: StepContext) -> PyTree:
        learner, kept = agent._after_step(learner, _transition(rows.obs, extras, step), context)
        earned, second = row_rewards(step), rows.second_to_move
        if second is not None and step.passed is not None:
            earned, second = jnp.where(second, -earned, earned), (second ^ step.passed) & ~step.done
        returns, lengths = rows.returns + earned, rows.lengths + 1
        non_finite = jnp.stack([_non_finite((rows.obs, step.final_obs), envs), _non_finite(step.reward, envs)])
        by_group, readings = group_readings(agent, rows.group_returns, step)
        readings |= _readings(step, returns, lengths)
        returns, lengths = jnp.where(step.done, 0, returns), jnp.where(step.done, 0, lengths)
        return (learner, Rows(step.obs, state, returns, lengths, second, by_group)), (kept, readings, non_finite)

    keys = split(clock.key(_COLLECT_KEY), 2 * agent.rollout_steps).reshape(-1, 2)
    elapsed = np.arange(agent.rollout_steps, dtype=np.float32) * envs.num_envs
    (learner, rows), (rollout, readings, non_finite) = jax.lax.scan(one_step, (learner, rows), (keys, elapsed))
    by_time = non_finite.swapaxes(0, 1).reshape(len(_CHECKED_FOR_NAN), -1)
    first_rows = jnp.where(by_time.any(axis=1), by_time.argmax(axis=1) % envs.num_envs, -1)
    rows = rows._replace(state=envs.split_state(rows.state)[0])
    return _Collected(learner, rows, rollout, _Sums.of(readings), first_rows)


def _update(
    given: TracedAgent, envs: Batch, learner: Learner, rows: Rows, rollout: PyTree, clock: _Clock, forks: bool
) -> tuple[PyTree, _Sums, jax.Array]:
    """`(learner, metrics, whether its policy is finite)`. If it `forks`, the learner may be or hold `Forked` ones."""
    agent = given.value

    def update() -> tuple[PyTree, _Sums, jax.Array]:
        context = clock.context(clock.key(_UPDATE_KEY), envs, rows)
        after, metrics = (agent._fork if forks else agent._after_rollout)(learner, rollout, context)
        return after, _Sums.of(metrics), jnp.array(True) if _jobs_in(after) else _is_finite(after)

    return _runner(agent, envs)(update)


def _runner(agent: Agent, envs: Batch) -> Callable[[Callable[[], PyTree]], PyTree]:
    return fused if agent._fuses and envs.mesh is None else operator.call


def _job(job: Partial) -> PyTree:
    return fused(job)


def _join(forks: PyTree, results: list[PyTree]) -> tuple[Learner, _Sums, jax.Array]:
    remaining, metrics = iter(results), {}

    def join(path: tuple[Any, ...], node: PyTree) -> PyTree:
        if not _is_fork(node):
            return node
        learner, own = node.join(node.learner, *(next(remaining) for _ in node.jobs))
        groups = [key.key for key in path if isinstance(key, jax.tree_util.DictKey)]
        metrics.update({"/".join([name, *groups]): value for name, value in own.items()})
        return learner

    learner = jax.tree.map_with_path(join, forks, is_leaf=_is_fork)
    return learner, _Sums.of(metrics), _is_finite(learner)


def _is_finite(learner: Learner) -> jax.Array:
    return jnp.isfinite(jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(learner.policy)])).all()


def _transition(obs: PyTree, extras: PyTree, step: Step) -> Transition:
    active = jnp.ones_like(step.terminated) if step.acted is None else step.acted
    outcome = (step.reward, step.terminated, step.truncated, step.final_obs, step.info)
    return Transition(obs, extras, *outcome, active, step.alive, step.passed)


def _readings(step: Step, returns: jax.Array, lengths: jax.Array) -> dict[str, jax.Array]:
    """float[B] by metric, with NaN where a row has nothing to report."""
    scalars = row_scalars(step)
    at_end = {"return": returns, "length": lengths} | {f"final/{name}": x for name, x in scalars.items()}
    always = {f"info/{name}": x for name, x in scalars.items()}
    return {name: jnp.where(step.done, x, jnp.nan) for name, x in at_end.items()} | always


def _non_finite(tree: PyTree, envs: Batch) -> jax.Array:
    """bool[B]: whether a row holds a NaN or an infinity."""
    flags = [~jnp.isfinite(leaf.reshape(envs.num_envs, -1)).all(axis=1) for leaf in jax.tree.leaves(tree)]
    return functools.reduce(jnp.logical_or, flags)
