"""The hosted batch: stateful Python environments that compiled code reaches through a callback."""

import dataclasses
import functools
import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state

from worldwright.batching.hosted._snapshots import ROOT
from worldwright.batching.hosted._workers import Local, Worker
from worldwright.batching.hosted.shard import Facts, build, probe
from worldwright.batching.lookahead import Lookahead, Move
from worldwright.batching.protocol import Step
from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import Static
from worldwright.core.keys import as_key
from worldwright.core.spaces.plain import covering
from worldwright.core.spaces.traced import conform, shapes_of
from worldwright.native.cores import usable_cores
from worldwright.native.host import call_host, host_errors
from worldwright.sources.teams import CUT, Standing, by_group

_SECONDS_WORTH_A_WORKER = 400e-6  # a few times the cost of a message each way
_TICKET = jax.ShapeDtypeStruct((2,), np.uint32)
# Compiled programs are cached for ever, so they find a batch by number and never keep one alive.
_hosts: weakref.WeakValueDictionary[int, "_Host"] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_UNTRACED = get_opaque_trace_state()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class HostedState:
    """Stands for the state inside the Python objects, and orders the calls that change it."""

    ticket: Any  # uint32[2]: the batch's number, and how many calls it has had


class _Host:
    """The live side of a hosted batch."""

    def __init__(self, factories: Sequence[Callable[[], Any]], workers: int | None, facts: Facts | None) -> None:
        self.number, self._calls = next(_numbers), 0
        self._shards: list[Local | Worker] = []
        self.close = weakref.finalize(self, _close_all, self._shards)
        _hosts[self.number] = self
        self.env = build(factories[0])
        # With workers asked for, an environment that may crash is never stepped in this process.
        facts = None if workers else facts or probe(self.env)
        if facts is None:
            self._spread(factories, workers or 1, first_here=False)
        else:
            worthwhile = int(facts.step_seconds * len(factories) / _SECONDS_WORTH_A_WORKER)
            count = 1 if workers == 0 else max(1, min(usable_cores(), worthwhile))
            try:
                self._spread(factories, count, first_here=True)
            except Exception:
                if count == 1:
                    raise
                _close_all(self._shards)  # nobody asked for workers, and this environment cannot travel to one
                self._spread(factories, 1, first_here=True)
        if facts is None:
            self._shards[0].request("probe")
            facts = self._shards[0].reply()
        self.info_names: tuple[str, ...] = facts.info_names
        self.turns: bool = facts.turns
        self.workers = sum(isinstance(shard, Worker) for shard in self._shards)

    def _spread(self, factories: Sequence[Callable[[], Any]], count: int, first_here: bool) -> None:
        """Build the rows in `count` shards. All are workers, but for the first if `first_here`."""
        self._shards.clear()
        count = min(count, len(factories))
        edges = [i * len(factories) // count for i in range(count + 1)]
        for start, stop in reversed(list(itertools.pairwise(edges))):
            kind = Local if start == 0 and first_here else Worker
            self._shards.insert(0, kind(factories[start:stop], range(start, stop)))
        self.row_spaces = [pair for pairs in self._ask("spaces", lambda rows: ()) for pair in pairs]

    def reset(self, key: np.ndarray) -> list[np.ndarray]:
        def seeds(rows: range) -> tuple[list[int]]:
            return ([int(np.random.SeedSequence([*key.tolist(), row]).generate_state(1)[0] >> 1) for row in rows],)

        obs = _joined(self._ask("reset", seeds))
        return [self._ticket(), *obs]

    def step(self, ticket: np.ndarray, *actions: np.ndarray) -> list[np.ndarray]:
        self._redeem(ticket)
        replies = self._ask("step", lambda r: ([a[r.start : r.stop] for a in actions], self.info_names))
        return [self._ticket(), *_joined(replies)]

    def update(self, ticket: np.ndarray, attributes: dict[str, Any]) -> np.ndarray:
        self._redeem(ticket)
        try:
            self._ask("update", lambda rows: (attributes,))
        except UsageError:
            self._calls -= 1  # nothing changed, so the caller's state is still the latest
            raise
        return self._ticket()

    def save(self, ticket: np.ndarray) -> list[np.ndarray]:
        self._ask("save", lambda rows: (), changes=False)
        return [np.full(len(self.row_spaces), ROOT)]

    def try_moves(self, *given: np.ndarray) -> list[np.ndarray]:
        return _joined(self._ask("try_moves", lambda r: tuple(x[r.start : r.stop] for x in given), changes=False))

    def ask_first(self, question: Callable[..., list[np.ndarray]], arguments: Any) -> list[np.ndarray]:
        self._shards[0].request("ask_first", question, *arguments)
        return self._shards[0].reply()

    def disown(self) -> None:
        """Leave the environments open when this ends."""
        self.close.detach()
        self.close = weakref.finalize(self, _close_all, [])

    def _ticket(self) -> np.ndarray:
        return np.array([self.number, self._calls % 2**32], np.uint32)

    def _redeem(self, ticket: np.ndarray) -> None:
        number, calls = ticket.tolist()
        if number != self.number:
            raise UsageError("This state belongs to another hosted batch. Use the one that this batch's reset gave.")
        if calls != self._calls % 2**32:
            raise UsageError(
                "This state is not the hosted batch's latest. Python environments cannot go back: pass on the "
                "state that the last reset, step or update gave, or reset the batch."
            )

    def _ask(self, method: str, arguments: Callable[[range], tuple[Any, ...]], changes: bool = True) -> list[Any]:
        if not self.close.alive:
            raise UsageError("This hosted batch is closed. Build a new one with ww.batch.")
        self._calls += changes
        for shard in self._shards:
            shard.request(method, *arguments(shard.rows))
        replies, errors = [], []
        for shard in self._shards:
            try:
                replies.append(shard.reply())
            except Exception as error:  # the other replies must still be read, or they would answer the next call
                errors.append(error)
            except BaseException:
                self.close()
                raise
        if errors:
            raise errors[0]
        return replies


@jax.tree_util.register_pytree_node_class
class HostedBatch:
    """A batch of stateful Python environments. Only its latest state can be stepped."""

    _stateful = True  # its state cannot be saved, so a resumed run starts fresh episodes

    def __init__(
        self, factories: Sequence[Callable[[], Any]], workers: int | None = None, facts: Facts | None = None
    ) -> None:
        """`workers` is the number of processes; None chooses from the `facts`, which a short trial finds."""
        self._host = host = _Host(factories, workers, facts)
        row_shapes = [[shapes_of(space, groups=groups) for space in pair] for *pair, groups in host.row_spaces]
        for row, shapes in enumerate(row_shapes):
            if shapes != row_shapes[0]:
                raise UsageError(
                    f"Environment {row} has the spaces {host.row_spaces[row][:2]}, but environment 0 has "
                    f"{host.row_spaces[0][:2]}. A batch needs equal shapes, dtypes and agents."
                )
        *spaces, groups = zip(*host.row_spaces, strict=True)
        self._plan = Static((*map(covering, spaces), len(factories), host.info_names, groups[0], host.turns))
        self._number: Any = np.uint32(host.number)

    @property
    def env(self) -> Any:
        return _find(self._number).env

    @property
    def workers(self) -> int:
        """How many worker processes it runs."""
        return _find(self._number).workers

    @property
    def observation_space(self) -> Any:
        return self._plan.value[0]

    @property
    def action_space(self) -> Any:
        return self._plan.value[1]

    @property
    def num_envs(self) -> int:
        return self._plan.value[2]

    @property
    def groups(self) -> Mapping[str, int] | None:
        return self._plan.value[4]

    def reset(self, key: jax.Array) -> tuple[Any, HostedState]:
        return _settled(_reset, self._plan, self._number, as_key(key))

    def step(self, state: HostedState, actions: Any) -> tuple[HostedState, Step]:
        if not isinstance(state, HostedState):
            raise UsageError("step(state, actions) takes the state that this batch last gave, then the actions.")
        actions = conform(actions, self.action_space, "batch of actions", (self.num_envs,), self.groups)
        if get_opaque_trace_state() == _UNTRACED:
            return _step_directly(self._plan, self._number, state.ticket, *jax.tree.leaves(actions))
        return _settled(_step, self._plan, self._number, state, actions)

    def update(self, state: HostedState, /, **attributes: Any) -> HostedState:
        leaves, structure = jax.tree.flatten(attributes)
        traced = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
        constants = [None if i in traced else leaf for i, leaf in enumerate(leaves)]
        slots = list(traced)

        def update(host: _Host, ticket: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
            given = {i: np.array(value)[()] for i, value in zip(slots, values, strict=True)}
            return [
                host.update(ticket, jax.tree.unflatten(structure, [given.get(i, c) for i, c in enumerate(constants)]))
            ]

        inputs = [state.ticket, *traced.values()]
        if any(isinstance(x, jax.core.Tracer) for x in [self._number, *inputs]):
            return HostedState(*_call(update, _TICKET, self._number, inputs))
        return HostedState(jnp.asarray(update(_find(self._number), *map(np.asarray, inputs))[0]))

    def _ask(self, question: Callable[..., list[np.ndarray]], shapes: Any, *arguments: Any) -> list[jax.Array]:
        """`question(env, *arguments)` of the first row's live environment, which it must not change."""
        leaves, structure = jax.tree.flatten(arguments)

        def ask(host: _Host, *values: np.ndarray) -> list[np.ndarray]:
            return host.ask_first(question, jax.tree.unflatten(structure, [np.array(x) for x in values]))

        return _call(ask, shapes, self._number, leaves)

    def _lookahead(self, state: HostedState | None) -> Lookahead:
        """For trying moves from where a Saveable game's rows stand. It lasts until the next is made."""
        space, rows = self.observation_space, self.num_envs
        obs, numbers = shapes_of(space, (rows,)), jax.ShapeDtypeStruct((rows, 5), np.float32)

        def step(positions: jax.Array, actions: jax.Array, key: jax.Array) -> tuple[jax.Array, Move]:
            *seen, results = _call(_Host.try_moves, (obs, numbers), self._number, [positions, actions])
            reward, *flags, positions = results.T
            move = Move(jax.tree.unflatten(jax.tree.structure(obs), seen), reward, *(flag != 0 for flag in flags))
            return positions.astype(np.int32), move

        # The ticket goes unread, but makes this call wait for the step that gave it.
        ticket = jnp.zeros(2, np.uint32) if state is None else state.ticket
        (root,) = _call(_Host.save, jax.ShapeDtypeStruct((rows,), np.int32), self._number, [ticket])
        return Lookahead(root, step, self.action_space, compiled=False)

    def close(self) -> None:
        _find(self._number).close()

    def tree_flatten(self) -> tuple[tuple[Any], Static]:
        return (self._number,), self._plan

    @classmethod
    def tree_unflatten(cls, plan: Static, children: tuple[Any]) -> Self:
        batch = object.__new__(cls)
        batch._plan, (batch._number,) = plan, children
        return batch


def hosting(game: Any) -> HostedBatch:
    """A batch of one row, to look ahead in a stateful game that is its caller's: it is neither reset nor closed."""
    envs = HostedBatch([lambda: game], 0, Facts((), 0.0, True))
    envs._host.disown()
    return envs


@functools.partial(jax.jit, static_argnums=0)
def _reset(plan: Static, number: jax.Array, key: jax.Array) -> tuple[Any, HostedState]:
    obs, structure = jax.tree.flatten(shapes_of(plan.value[0], (plan.value[2],), plan.value[4]))
    ticket, *obs = _call(_Host.reset, [_TICKET, obs], number, [jax.random.key_data(key)])
    return jax.tree.unflatten(structure, obs), HostedState(ticket)


@functools.lru_cache(maxsize=64)
def _step_shapes(plan: Static, real: np.dtype) -> tuple[list[jax.ShapeDtypeStruct], Any]:
    """What `_Host.step` gives, flattened."""
    space, _, rows, info_names, groups, turns = plan.value
    obs, numbers = shapes_of(space, (rows,), groups), jax.ShapeDtypeStruct((rows, 3 + len(info_names) + turns), real)
    standing = jax.ShapeDtypeStruct((rows, len(Standing._fields), sum(groups.values())), real) if groups else None
    return jax.tree.flatten((_TICKET, obs, obs, numbers, standing))


@functools.partial(jax.jit, static_argnums=0)
def _step(plan: Static, number: jax.Array, state: HostedState, actions: Any) -> tuple[HostedState, Step]:
    shapes, structure = _step_shapes(plan, jax.dtypes.canonicalize_dtype(float))
    results = _call(_Host.step, shapes, number, [state.ticket, *jax.tree.leaves(actions)])
    return _as_step(plan, *structure.unflatten(results))


def _step_directly(plan: Static, number: Any, *inputs: Any) -> tuple[HostedState, Step]:
    """`_step` for values that are at hand. Going into JAX and out again would cost more than cheap steps do."""
    shapes, structure = _step_shapes(plan, jax.dtypes.canonicalize_dtype(float))
    results = _find(number).step(*map(np.asarray, inputs))
    return _as_step(plan, *structure.unflatten([x.astype(s.dtype) for x, s in zip(results, shapes, strict=True)]))


def _as_step(
    plan: Static, ticket: Any, obs: Any, final_obs: Any, numbers: Any, standing: Any
) -> tuple[HostedState, Step]:
    info_names, groups, turns = plan.value[3:]
    reward, terminated, truncated, *readings = numbers.T
    passed = readings.pop() != 0 if turns else None
    info = dict(zip(info_names, readings, strict=True))
    step = Step(obs, reward, terminated != 0, truncated != 0, final_obs, info, passed=passed)
    if groups:
        reward, *flags = standing.swapaxes(0, 1)
        own = Standing(by_group(reward, groups), *(by_group(flag != 0, groups) for flag in flags))
        info = step.info | {CUT: own.truncated}
        step = dataclasses.replace(step, reward=own.reward, info=info, alive=own.alive, acted=own.acted)
    return HostedState(ticket), step


def _call(method: Callable[..., list[np.ndarray]], shapes: Any, number: Any, inputs: list[Any]) -> list[jax.Array]:
    def fill(values: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        if values[0].ndim:
            raise UsageError("A hosted batch cannot be used under vmap. Make one batch with more rows.")
        for output, result in zip(outputs, method(_find(values[0]), *values[1:]), strict=True):
            output[...] = result

    return call_host(fill, jax.tree.leaves(shapes), [number, *inputs], side_effect=True)


def _settled(fn: Callable[..., Any], *args: Any) -> Any:
    """Outside `jit`, wait for the result, so that the environment's own exception reaches the caller."""
    with host_errors():
        result = fn(*args)
        first = jax.tree.leaves(result)[0]
        if not isinstance(first, jax.core.Tracer):
            first.block_until_ready()
        return result


def _find(number: Any) -> _Host:
    if (host := _hosts.get(int(number))) is None:
        raise UsageError("This hosted batch no longer exists. Keep a reference to it while you use its state.")
    return host


def _joined(shards: list[list[np.ndarray]]) -> list[np.ndarray]:
    return shards[0] if len(shards) == 1 else [np.concatenate(parts) for parts in zip(*shards, strict=True)]


def _close_all(shards: list[Local | Worker]) -> None:
    for shard in shards:
        shard.close()
