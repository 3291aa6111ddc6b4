"""Learning algorithms. Give `ww.train` one's name, or an instance that holds your settings."""

from typing import TYPE_CHECKING

from worldwright.core._lazy import lazy_exports

if TYPE_CHECKING:
    from worldwright.agents._alphazero import AlphaZero as AlphaZero
    from worldwright.agents._ddpg import DDPG as DDPG
    from worldwright.agents._direct import MonteCarloAgent as MonteCarloAgent
    from worldwright.agents._direct import QLearningAgent as QLearningAgent
    from worldwright.agents._direct import SarsaAgent as SarsaAgent
    from worldwright.agents._dqn import DQN as DQN
    from worldwright.agents._history import TrainingHistory as TrainingHistory
    from worldwright.agents._monte_carlo import MonteCarlo as MonteCarlo
    from worldwright.agents._muzero import MuZero as MuZero
    from worldwright.agents._ppo import PPO as PPO
    from worldwright.agents._q_learning import QLearning as QLearning
    from worldwright.agents._rainbow import Rainbow as Rainbow
    from worldwright.agents._sac import SAC as SAC
    from worldwright.agents._sarsa import Sarsa as Sarsa
    from worldwright.agents._td3 import TD3 as TD3
    from worldwright.agents._tile_coding import TileCoding as TileCoding
    from worldwright.agents._tree_search import TreeSearch as TreeSearch

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "_alphazero": ["AlphaZero"],
        "_ddpg": ["DDPG"],
        "_direct": ["MonteCarloAgent", "QLearningAgent", "SarsaAgent"],
        "_dqn": ["DQN"],
        "_history": ["TrainingHistory"],
        "_monte_carlo": ["MonteCarlo"],
        "_muzero": ["MuZero"],
        "_ppo": ["PPO"],
        "_q_learning": ["QLearning"],
        "_rainbow": ["Rainbow"],
        "_sac": ["SAC"],
        "_sarsa": ["Sarsa"],
        "_td3": ["TD3"],
        "_tile_coding": ["TileCoding"],
        "_tree_search": ["TreeSearch"],
    },
)
