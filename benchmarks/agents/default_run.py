"""One run with no option but the seed and any minutes, and its greedy result on other episodes.

Usage: default_run.py TASK SEED [MINUTES [AGENT]], where TASK is an id or the name of a task in the corpus.
"""

import json
import sys
import time

BEGAN = time.monotonic()


def main(task, seed, minutes="0", agent=None):
    from corpus_scores import CORPUS, RETURNS, score

    import worldwright as ww

    env = f"{CORPUS / task}.py:Task" if task in RETURNS else task
    left = max(float(minutes) - (time.monotonic() - BEGAN) / 60, 1e-3) if float(minutes) else None
    run = ww.train(env, agent, seed=int(seed), minutes=left)
    seconds = time.monotonic() - BEGAN
    result = ww.evaluate(env, run.policy, 1000 if task in RETURNS else 100, seed=1000)
    figures = {"seconds": seconds, "steps": run.steps, "return": result.mean_return}
    print(json.dumps(result.info | figures | ({"score": score(task, result.mean_return)} if task in RETURNS else {})))


if __name__ == "__main__":
    main(*sys.argv[1:])
