"""The traits of a stateful environment. The design follows noeira (MIT, DenisLabs)."""

from abc import abstractmethod
from typing import Any, Protocol, runtime_checkable

from numpy.typing import ArrayLike


@runtime_checkable
class State(Protocol):
    """Any value that can be copied and compared, such as a frozen dataclass or a NamedTuple."""


@runtime_checkable
class Action(Protocol):
    """Any value that `step` takes."""


@runtime_checkable
class Env(Protocol):
    """What every environment has.

    The attributes `dtype` (of vectors; float32 by default), `StateType` and `ActionType` are optional.
    """

    @abstractmethod
    def reset(self) -> Any:
        """Start an episode and give its first state. It may take an optional `seed`."""

    @abstractmethod
    def step(self, action: Any, /) -> tuple[Any, float, bool]:
        """Give `(state, reward, done)`. `done` is true for any ending. It may take an optional `verbose`."""

    @abstractmethod
    def get_state(self) -> Any:
        """The current state."""

    @abstractmethod
    def was_terminated(self) -> bool:
        """Whether the last step reached a terminal state. False if only the step limit ended the episode."""

    def close(self) -> None:
        """Free whatever the environment holds."""
        return


@runtime_checkable
class DiscreteStateEnv(Env, Protocol):
    """Its states can be numbered."""

    @abstractmethod
    def num_states(self) -> int: ...

    @abstractmethod
    def state_to_index(self, state: Any, /) -> int:
        """From 0 to `num_states() - 1`."""


@runtime_checkable
class ContinuousStateEnv(Env, Protocol):
    """It is observed as a vector."""

    @abstractmethod
    def obs_dim(self) -> int: ...

    @abstractmethod
    def get_obs(self) -> ArrayLike:
        """float[obs_dim]: the current observation."""

    def reset_obs(self) -> ArrayLike:
        """Start an episode and give its first observation."""
        self.reset()
        return self.get_obs()


@runtime_checkable
class DiscreteActionEnv(Env, Protocol):
    """Its actions can be numbered."""

    @abstractmethod
    def num_actions(self) -> int: ...

    @abstractmethod
    def action_from_index(self, index: int, /) -> Any:
        """What `step` takes for the action with this number."""


@runtime_checkable
class ContinuousActionEnv(Env, Protocol):
    """Its action is a vector within bounds."""

    @abstractmethod
    def action_dim(self) -> int: ...

    @abstractmethod
    def action_low(self) -> ArrayLike:
        """One number, or one for each dimension."""

    @abstractmethod
    def action_high(self) -> ArrayLike:
        """One number, or one for each dimension."""


@runtime_checkable
class Saveable(Protocol):
    """Its state can be saved and restored."""

    @abstractmethod
    def save_state(self) -> Any:
        """A copy of everything that determines the future, whether the episode is over included."""

    @abstractmethod
    def load_state(self, snapshot: Any, /) -> None: ...


@runtime_checkable
class RenderableEnv(Protocol):
    """It can be drawn. `ww.rollout(env)` shows the pictures in a window, or saves them as a GIF."""

    @abstractmethod
    def render(self) -> ArrayLike:
        """uint8[height, width, 3]: a picture of the current state."""


@runtime_checkable
class DiscreteEnv(DiscreteStateEnv, DiscreteActionEnv, Protocol):
    """Numbered states and actions: what tabular agents need."""


@runtime_checkable
class BoxDiscreteActionEnv(ContinuousStateEnv, DiscreteActionEnv, Protocol):
    """Vector observations and numbered actions."""

    def step_obs(self, index: int, /) -> tuple[ArrayLike, float, bool]:
        """Take the action with this number, giving `(obs, reward, done)`."""
        _, reward, done = self.step(self.action_from_index(index))
        return self.get_obs(), reward, done


@runtime_checkable
class BoxContinuousActionEnv(ContinuousStateEnv, ContinuousActionEnv, Protocol):
    """Vector observations and vector actions. With one dimension it may also have `step_continuous(x)`."""

    @abstractmethod
    def step_continuous_vec(self, action: Any, /) -> tuple[ArrayLike, float, bool]:
        """Take float[action_dim], giving `(obs, reward, done)`."""


TerminationAwareEnv = BoxContinuousActionEnv


@runtime_checkable
class TwoPlayerDiscreteEnv(BoxDiscreteActionEnv, Protocol):
    """A game in turns. The reward is for whoever just moved, and the observation for whoever moves next."""

    @abstractmethod
    def current_player(self) -> int:
        """0 or 1."""

    @abstractmethod
    def legal_action_mask(self) -> ArrayLike:
        """bool[num_actions]: true where a move is allowed."""

    @abstractmethod
    def game_result(self) -> int:
        """0 while unfinished, 1 if player 0 won, 2 if player 1 won, 3 for a draw."""
