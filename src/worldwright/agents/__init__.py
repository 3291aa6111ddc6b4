"""Learning algorithms. Give `ww.train` one's name, or an instance that holds your settings."""

from worldwright.agents._ppo import PPO

__all__ = ["PPO"]
