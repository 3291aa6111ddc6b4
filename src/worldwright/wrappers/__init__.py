"""Wrappers. Around a `ww.Env`, each is a `ww.Env` that still compiles.

The reward and Ant wrappers also take a Gymnasium environment, and are then Gymnasium wrappers.
"""

from worldwright.wrappers._ant import AntFlippedWrapper, AntNoWallFlippedWrapper
from worldwright.wrappers._base import Wrapper
from worldwright.wrappers._randomize import Randomize
from worldwright.wrappers._rewards import AffineRewWrapper, LogRewWrapper
from worldwright.wrappers._spaces import Flatten, FrameStack, RescaleAction
from worldwright.wrappers._time import ActionRepeat, TimeLimit

__all__ = [
    "ActionRepeat",
    "AffineRewWrapper",
    "AntFlippedWrapper",
    "AntNoWallFlippedWrapper",
    "Flatten",
    "FrameStack",
    "LogRewWrapper",
    "Randomize",
    "RescaleAction",
    "TimeLimit",
    "Wrapper",
]
