"""Two-player games. The reward is for whoever just moved, and the observation for whoever moves next."""

from worldwright.envs.games._games import ConnectFour, TicTacToe

__all__ = ["ConnectFour", "TicTacToe"]
