"""A digest of each agent's weights after a short training. Usage: weights.py SOURCE_FOLDER

It uses public names alone, so that it runs on the release too.
"""

import hashlib
import json
import sys
from pathlib import Path

import jax
import numpy as np

import worldwright as ww

CASES = [("sac", "Pendulum-v1", 3000), ("q-learning", "FrozenLake-v1", 50_000)]


def digest(agent, task, steps):
    """The arrays are sorted by their bytes, since their names and order may differ between releases."""
    run = ww.train(task, agent, steps, seed=1, out=agent, eval_episodes=0, progress=False, check=False)
    arrays = sorted(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(run.policy))
    assert arrays, f"The policy of {agent} has no arrays"
    return hashlib.sha256(b"".join(arrays)).hexdigest()


if __name__ == "__main__":
    assert Path(ww.__file__).is_relative_to(sys.argv[1]), f"Imported {ww.__file__}, not the source in {sys.argv[1]}"
    print(
        json.dumps({"digests": {f"{agent}, {task}, {n:,} steps": digest(agent, task, n) for agent, task, n in CASES}})
    )
