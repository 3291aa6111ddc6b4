"""Traits for authors who write a whole batch by hand, on one float32[B, STATE_SIZE] array."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    from jax import Array


class _DeviceEnv(Protocol):
    STATE_SIZE: int
    OBS_DIM: int

    @abstractmethod
    def reset(self, key: "Array", /, *args: Any, **kwargs: Any) -> "Array":
        """float32[B, STATE_SIZE]: a start for every row. Write `reset(key, n_envs)` to be told B."""

    @abstractmethod
    def step(self, states: "Array", actions: "Array", key: "Array", /) -> "tuple[Array, Array, Array, Array, Array]":
        """`(states, obs[B, OBS_DIM], reward[B], done[B], terminated[B])`. It restarts nothing."""


@runtime_checkable
class GPUDiscreteEnv(_DeviceEnv, Protocol):
    """Pure JAX functions of the whole batch, with actions int32[B].

    Optional: `observe(states)`, by default the first OBS_DIM entries of each row, and
    `reset_where(states, done, key)`, by default the flagged rows of a new `reset`.
    """

    NUM_ACTIONS: int


@runtime_checkable
class GPUContinuousEnv(_DeviceEnv, Protocol):
    """As `GPUDiscreteEnv`, with actions float32[B, ACTION_DIM].

    They lie from -1 to 1 unless it has `action_low()` and `action_high()`.
    """

    ACTION_DIM: int
