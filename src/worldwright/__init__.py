"""Write a reinforcement-learning environment once; get it checked, batched, compiled, trained and drawn."""

from typing import TYPE_CHECKING

from worldwright.core.lazy import lazy_exports
from worldwright.sources.registry import register_builtins

if TYPE_CHECKING:
    from worldwright.agents.policy import Policy as Policy
    from worldwright.batching.batch import batch as batch
    from worldwright.batching.protocol import Batch as Batch
    from worldwright.batching.protocol import Step as Step
    from worldwright.checker.check import check as check
    from worldwright.checker.report import Finding as Finding
    from worldwright.checker.report import Report as Report
    from worldwright.core.env import Env as Env
    from worldwright.core.env import State as State
    from worldwright.core.errors import WorldwrightError as WorldwrightError
    from worldwright.export.gymnasium import to_gymnasium as to_gymnasium
    from worldwright.export.pettingzoo import to_pettingzoo as to_pettingzoo
    from worldwright.export.vector import to_gymnasium_vector as to_gymnasium_vector
    from worldwright.native.kernel import kernel as kernel
    from worldwright.playing.compare import Comparison as Comparison
    from worldwright.playing.evaluate import Evaluation as Evaluation
    from worldwright.playing.evaluate import evaluate as evaluate
    from worldwright.playing.rollout import Episode as Episode
    from worldwright.playing.rollout import rollout as rollout
    from worldwright.runs.compare import compare as compare
    from worldwright.runs.evolution.evolve import Evolution as Evolution
    from worldwright.runs.evolution.evolve import evolve as evolve
    from worldwright.runs.load import load as load
    from worldwright.runs.record import Record as Record
    from worldwright.runs.train import Run as Run
    from worldwright.runs.train import train as train
    from worldwright.sources.make import make as make
    from worldwright.sources.registry import register as register
    from worldwright.sources.registry import registered as registered

__version__ = "0.1.0"

# Nothing loads until it is used, so the command line and worker processes start without JAX.
__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "agents.policy": ["Policy"],
        "batching.batch": ["batch"],
        "playing.evaluate": ["Evaluation", "evaluate"],
        "batching.protocol": ["Batch", "Step"],
        "playing.rollout": ["Episode", "rollout"],
        "checker.check": ["check"],
        "checker.report": ["Finding", "Report"],
        "core.env": ["Env", "State"],
        "core.errors": ["WorldwrightError"],
        "native.kernel": ["kernel"],
        "sources.make": ["make"],
        "sources.registry": ["register", "registered"],
        "export.gymnasium": ["to_gymnasium"],
        "export.pettingzoo": ["to_pettingzoo"],
        "export.vector": ["to_gymnasium_vector"],
        "runs.evolution.evolve": ["Evolution", "evolve"],
        "playing.compare": ["Comparison"],
        "runs.compare": ["compare"],
        "runs.load": ["load"],
        "runs.record": ["Record"],
        "runs.train": ["Run", "train"],
    },
)

register_builtins()
