"""Learning algorithms. Give `ww.train` one's name, or an instance that holds your settings."""

from typing import TYPE_CHECKING

from worldwright.core.lazy import lazy_exports

if TYPE_CHECKING:
    from worldwright.agents.algorithms.alphazero import AlphaZero as AlphaZero
    from worldwright.agents.algorithms.ddpg import DDPG as DDPG
    from worldwright.agents.algorithms.dqn import DQN as DQN
    from worldwright.agents.algorithms.muzero import MuZero as MuZero
    from worldwright.agents.algorithms.ppo import PPO as PPO
    from worldwright.agents.algorithms.rainbow import Rainbow as Rainbow
    from worldwright.agents.algorithms.sac import SAC as SAC
    from worldwright.agents.algorithms.td3 import TD3 as TD3
    from worldwright.agents.search.tree_search import TreeSearch as TreeSearch
    from worldwright.agents.tabular.direct import MonteCarloAgent as MonteCarloAgent
    from worldwright.agents.tabular.direct import QLearningAgent as QLearningAgent
    from worldwright.agents.tabular.direct import SarsaAgent as SarsaAgent
    from worldwright.agents.tabular.history import TrainingHistory as TrainingHistory
    from worldwright.agents.tabular.monte_carlo import MonteCarlo as MonteCarlo
    from worldwright.agents.tabular.q_learning import QLearning as QLearning
    from worldwright.agents.tabular.sarsa import Sarsa as Sarsa
    from worldwright.agents.tabular.tile_coding import TileCoding as TileCoding

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "algorithms.alphazero": ["AlphaZero"],
        "algorithms.ddpg": ["DDPG"],
        "tabular.direct": ["MonteCarloAgent", "QLearningAgent", "SarsaAgent"],
        "algorithms.dqn": ["DQN"],
        "tabular.history": ["TrainingHistory"],
        "tabular.monte_carlo": ["MonteCarlo"],
        "algorithms.muzero": ["MuZero"],
        "algorithms.ppo": ["PPO"],
        "tabular.q_learning": ["QLearning"],
        "algorithms.rainbow": ["Rainbow"],
        "algorithms.sac": ["SAC"],
        "tabular.sarsa": ["Sarsa"],
        "algorithms.td3": ["TD3"],
        "tabular.tile_coding": ["TileCoding"],
        "search.tree_search": ["TreeSearch"],
    },
)
