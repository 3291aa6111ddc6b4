"""Check, batch, train and draw one published environment, as its package gives it. Usage: one_published.py SOURCE"""

import json
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import worldwright as ww
from worldwright.cli import main
from worldwright.playing.film import film
from worldwright.sources.source import resolve

BRIEFLY = "--steps 512 --num-envs 4 --rollout-steps 32 --eval-episodes 2 --no-check"


def try_out(source):
    report = ww.check(source)
    envs = ww.batch(source, 2)
    obs, _ = envs.reset(jax.random.key(0))
    assert all(len(leaf) == 2 for leaf in jax.tree.leaves(obs))
    envs.close()
    assert main(["train", source, "--out", "run", *BRIEFLY.split()]) == 0
    assert np.isfinite(ww.evaluate(source, ww.load("run"), 2, max_steps=20).mean_return)
    assert Image.open("run/episode.gif").size
    failed = "rendering failed" in film(resolve(source), None, 0, max_steps=2).remark
    return {
        "findings": [[finding.kind, finding.severity, finding.seen] for finding in report.findings],
        "agent": json.loads(Path("run/run.json").read_bytes())["agent"],
        "picture": "failed" if failed else "its own" if "render" in envs.spec.hooks else "plotted",
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(try_out(sys.argv[1])))
