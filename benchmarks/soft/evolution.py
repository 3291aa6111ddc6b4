"""Evolve with the defaults until the aim is met, and leave the results in a folder.

Usage: evolution.py TASK FOLDER
"""

import json
import sys

import worldwright as ww

WALKING = 10.0
GAIN = 2  # on the other tasks, over the first generation's best


def main(task, folder):
    first = ww.evolve(task, out=folder, generations=1).history[0]["best"] if task != "Walker-v0" else None
    result = ww.evolve(task, out=folder, target=WALKING if first is None else GAIN * first)
    history = result.history
    print(json.dumps({"first": history[0]["best"], "best": result.best_return, "generations": len(history)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
