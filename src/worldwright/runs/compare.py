"""`ww.compare`: runs, saved policies and functions on the same episodes."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from worldwright.core.errors import UsageError, users_frames_first
from worldwright.playing.compare import Comparison, compare_policies
from worldwright.playing.evaluate import Match
from worldwright.runs.load import policy_named
from worldwright.runs.train import Run
from worldwright.sources.source import resolve


def compare(
    env: Any,
    policies: Mapping[str, Any],
    episodes: int = 100,
    seed: int = 0,
    *,
    options: Sequence[Mapping[str, Any]] | None = None,
    sample: bool = False,
    max_steps: int | None = None,
    opponent: Any = None,
    compile: bool | None = None,
) -> Comparison:
    """Play several policies on the same episodes, and say which is better and by how much.

    Args:
        env: as for `ww.evaluate`, and so are the arguments after `policies`.
        policies: by name: a policy, a function, a `Run`, what `ww.load` opens, "FILE.py:function", or None for
            random play.
    """
    if not isinstance(policies, Mapping) or len(policies) < 2 or not all(isinstance(name, str) for name in policies):
        raise UsageError('compare takes two or more policies by name, as in {"ppo": run, "rule": heuristic}.')
    match = Match.checked(None, opponent, episodes, seed, sample, max_steps, options, compile)
    opened = {
        name: x.policy if isinstance(x, Run) else policy_named(x) if isinstance(x, str | Path) else x
        for name, x in policies.items()
    }
    with users_frames_first():
        result = compare_policies(resolve(env), opened, match)
    if not result.paired:
        warnings.warn(
            f"{result.name} does not repeat an episode from its seed, so this comparison is not paired, and needs "
            "more episodes. ww.check says why.",
            stacklevel=2,
        )
    return result
