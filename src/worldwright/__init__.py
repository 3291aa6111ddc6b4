"""Write a reinforcement-learning environment once; get it checked, batched, compiled, trained and drawn."""

from typing import TYPE_CHECKING

from worldwright.core._lazy import lazy_exports
from worldwright.core._registry import register_builtins

if TYPE_CHECKING:
    from worldwright.agents._policy import Policy as Policy
    from worldwright.batching._batch import batch as batch
    from worldwright.batching._evaluate import Evaluation as Evaluation
    from worldwright.batching._evaluate import evaluate as evaluate
    from worldwright.batching._protocol import Batch as Batch
    from worldwright.batching._protocol import Step as Step
    from worldwright.batching._rollout import Episode as Episode
    from worldwright.batching._rollout import rollout as rollout
    from worldwright.checker._check import check as check
    from worldwright.checker._report import Finding as Finding
    from worldwright.checker._report import Report as Report
    from worldwright.core._env import Env as Env
    from worldwright.core._env import State as State
    from worldwright.core._errors import WorldwrightError as WorldwrightError
    from worldwright.core._kernel import kernel as kernel
    from worldwright.core._make import make as make
    from worldwright.core._registry import register as register
    from worldwright.core._registry import registered as registered
    from worldwright.export._gymnasium import to_gymnasium as to_gymnasium
    from worldwright.export._pettingzoo import to_pettingzoo as to_pettingzoo
    from worldwright.export._vector import to_gymnasium_vector as to_gymnasium_vector
    from worldwright.runs._evolution._evolve import Evolution as Evolution
    from worldwright.runs._evolution._evolve import evolve as evolve
    from worldwright.runs._load import load as load
    from worldwright.runs._record import Record as Record
    from worldwright.runs._train import Run as Run
    from worldwright.runs._train import train as train

__version__ = "0.1.0"

# Nothing loads until it is used, so the command line and worker processes start without JAX.
__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "agents._policy": ["Policy"],
        "batching._batch": ["batch"],
        "batching._evaluate": ["Evaluation", "evaluate"],
        "batching._protocol": ["Batch", "Step"],
        "batching._rollout": ["Episode", "rollout"],
        "checker._check": ["check"],
        "checker._report": ["Finding", "Report"],
        "core._env": ["Env", "State"],
        "core._errors": ["WorldwrightError"],
        "core._kernel": ["kernel"],
        "core._make": ["make"],
        "core._registry": ["register", "registered"],
        "export._gymnasium": ["to_gymnasium"],
        "export._pettingzoo": ["to_pettingzoo"],
        "export._vector": ["to_gymnasium_vector"],
        "runs._evolution._evolve": ["Evolution", "evolve"],
        "runs._load": ["load"],
        "runs._record": ["Record"],
        "runs._train": ["Run", "train"],
    },
)

register_builtins()
